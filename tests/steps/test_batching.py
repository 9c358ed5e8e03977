"""A batch shares calls to the real nets, by Triton's own counts, and changes no answer."""

import numpy as np
import tritonclient.http as http
from PIL import Image

from gateway.contract.inputs import ON_SUSPICION, Controls
from gateway.triton.client import datatype_of
from tests.support.images import CREW
from tests.support.service import FOR_TRITON


def counts(triton):
    """Each net's inputs and runs so far."""
    with http.InferenceServerClient(f"127.0.0.1:{triton.http}") as client:
        models = client.get_inference_statistics(headers=FOR_TRITON)["model_stats"]
    return {m["name"]: np.array([m["inference_count"], m["execution_count"]]) for m in models}


def multitask(triton, frames):
    controls = Controls(retry_turned_below=ON_SUSPICION).tensors()
    tensors = {name: np.stack([row] * len(frames)) for name, row in controls.items()}
    inputs = [
        http.InferInput(name, t.shape, datatype_of(t)).set_data_from_numpy(t)
        for name, t in (tensors | {"images_uint8": np.stack(frames)}).items()
    ]
    with http.InferenceServerClient(f"127.0.0.1:{triton.http}") as client:
        result = client.infer("multitask", inputs, headers=FOR_TRITON)
    return [result.as_numpy(name) for name in ("face_bboxes", "body_joints_keypoints")]


def test_the_frames_of_a_batch_share_calls(api, triton, pose_net):
    frame = np.asarray(Image.open(CREW).resize((720, 405)))
    api.analyze(CREW.read_bytes(), features="faces")  # holds off the idle probe
    start, alone = counts(triton), multitask(triton, [frame])
    middle, together = counts(triton), multitask(triton, [frame] * 3)
    end = counts(triton)

    for net in ("yunet", pose_net):
        one, three = middle[net] - start[net], end[net] - middle[net]
        assert one.all()
        assert three[0] == 3 * one[0]
        assert three[1] < 3 * one[1] or net == "blazepose"  # which takes four crops a call
    for lone, batched in zip(alone, together, strict=True):
        assert lone.any()
        assert (batched == lone).all()
