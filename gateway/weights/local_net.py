"""An ONNX file as a `Net`, for running the steps without Triton."""

from pathlib import Path

import onnxruntime

from gateway.geometry.arrays import Net


def local_net(onnx: Path | bytes) -> Net:
    """On one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
    (pixels,) = session.get_inputs()
    names = [output.name for output in session.get_outputs()]
    return lambda batch: dict(zip(names, session.run(None, {pixels.name: batch}), strict=True))
