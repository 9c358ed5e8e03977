"""A user's own `multitask`: red patches are faces, green ones bodies and blue ones furniture.

A patch in the corner makes it answer NaN (yellow), fail (magenta) or take a second (cyan).
The second lasts for as long as a test holds the model.
"""

import time
from pathlib import Path

import cv2
import numpy as np
import triton_python_backend_utils as triton

ROWS = {
    "face_bboxes": [4],
    "face_scores": [1],
    "face_keypoints": [5, 3],
    "face_classifications": [],
    "body_bboxes": [4],
    "body_joints_keypoints": [12, 3],
    "body_scores": [1],
    "body_action_scores": [5],
    "body_fall_scores": [2],
    "body_classifications": [],
    "body_type_scores": [3],
    "furniture_bboxes": [4],
    "furniture_keypoints": [8, 3],
    "furniture_scores": [2],
    "furniture_classifications": [],
}


def patches(frame, channel):
    lit = (frame > 0.57) & (frame <= 1.01)
    mask = lit[channel] & (lit.sum(axis=0) == 1)
    stats = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:129, :4]
    return np.c_[stats[:, :2], stats[:, :2] + stats[:, 2:]]


def fill(frame, out, request_id):
    faces, bodies, furniture = (patches(frame, channel) for channel in range(3))
    out["face_bboxes"][: len(faces)] = faces
    out["face_scores"][: len(faces)] = 0.97
    out["face_classifications"][: len(faces)] = 1
    for row, box in enumerate(faces):
        out["face_keypoints"][row] = [*box[:2], 0.9]
    out["body_bboxes"][: len(bodies)] = bodies
    out["body_scores"][: len(bodies)] = 0.8
    out["body_action_scores"][: len(bodies)] = [0.1, 0.6, 0.1, 0.1, 0.1]
    for row, (x1, y1, x2, y2) in enumerate(bodies):
        out["body_fall_scores"][row] = [0.9, 0.1] if x2 - x1 > y2 - y1 else [0.1, 0.9]
    out["furniture_bboxes"][: len(furniture)] = furniture
    out["furniture_scores"][: len(furniture)] = [0.3, 0.7]
    out["furniture_classifications"][: len(furniture)] = 1

    on_canvas = (np.abs(frame[:, 2, 12] - 40 / 255) < 0.002).all()
    mark = tuple(frame[:, 2, 2] > 0.99) if on_canvas else None
    if mark == (True, True, False):
        out["body_bboxes"][0, 2] = np.inf
        out["body_action_scores"][:] = out["face_keypoints"][:] = np.nan
        out["furniture_scores"][:] = -np.inf
    if mark == (True, False, True):
        raise RuntimeError(f"secret failure in /internal/path, request id: {request_id}")
    if mark == (False, True, True):
        time.sleep(1)
        while Path(f"{Path(__file__).resolve().parents[2]}-hold").exists():
            time.sleep(0.05)


class TritonPythonModel:
    def execute(self, requests):
        responses = []
        for request in requests:
            frames = triton.get_input_tensor_by_name(request, "images").as_numpy()
            request_id = request.request_id()
            outputs = {
                name: np.zeros((len(frames), 128, *shape), np.float32 if shape else np.int32)
                for name, shape in ROWS.items()
            }
            for index, frame in enumerate(frames):
                fill(frame, {name: tensor[index] for name, tensor in outputs.items()}, request_id)
            tensors = [triton.Tensor(name, tensor) for name, tensor in outputs.items()]
            responses.append(triton.InferenceResponse(tensors))
        return responses
