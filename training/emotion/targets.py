"""The model-labelled targets: action units from mesh geometry, valence and arousal from votes."""

import numpy as np

from gateway.geometry.arrays import Array, sigmoid

# Pleasure and arousal of each emotion's word, from Russell and Mehrabian (1977), in the order
# of `ferplus.EMOTIONS`. Neutral is the origin.
_POSITIONS = np.array(
    [
        (0, 0),
        (0.81, 0.51),
        (0.40, 0.67),
        (-0.63, -0.27),
        (-0.51, 0.59),
        (-0.60, 0.35),
        (-0.64, 0.60),
    ]
)
# A unit is half on at this many of the neutral faces' deviations from their median.
_HALF_ON = 2.0


def valence_and_arousal(votes: Array) -> Array:
    position: Array = votes / votes.sum(axis=1, keepdims=True) @ _POSITIONS
    return position.astype(np.float32)


def action_units(meshes: Array, neutral: Array) -> Array:
    """[N, 8] from 0 to 1, judged against the meshes that `neutral` marks. NaN with no mesh."""
    movements = _movements(_head_on(meshes))
    low, median, high = np.nanpercentile(movements[neutral], [16, 50, 84], axis=0)
    deviations = (movements - median) / ((high - low) / 2)
    return sigmoid(2 * (deviations - _HALF_ON)).astype(np.float32)


def _head_on(meshes: Array) -> Array:
    """[N, 468, 2] with the head's turn undone: x across, y up, in eye spans."""
    across = meshes[:, 263] - meshes[:, 33]
    span = np.linalg.norm(across, axis=1, keepdims=True)
    across = across / span
    up = meshes[:, 10] - meshes[:, 2]
    up = up - across * (up * across).sum(axis=1, keepdims=True)
    up = up / np.linalg.norm(up, axis=1, keepdims=True)
    flat: Array = meshes @ np.stack([across, up], axis=2) / span[:, None]
    return flat


def _movements(points: Array) -> Array:
    def above(upper: list[int], lower: list[int]) -> Array:
        height: Array = points[:, upper, 1].mean(axis=1) - points[:, lower, 1].mean(axis=1)
        return height

    def apart(right: int, left: int) -> Array:
        width: Array = points[:, left, 0] - points[:, right, 0]
        return width

    inner_brows = above([55, 107, 285, 336], [133, 362])
    outer_brows = above([63, 70, 293, 300], [33, 263])
    eye_opening = above([159, 386], [145, 374])
    cheek_lift = above([50, 101, 280, 330], [33, 133, 263, 362])
    corner_lift = above([61, 291], [0, 13])
    mouth_width = apart(61, 291)
    lip_gap = above([13], [14])
    jaw_drop = above([2], [14, 17]) + lip_gap - mouth_width / 2  # a broad smile parts lips too
    return np.stack(
        [
            inner_brows,
            outer_brows,
            -inner_brows - apart(55, 285),
            cheek_lift - eye_opening,
            above([61, 291], [2]) + mouth_width / 2,
            -corner_lift - lip_gap / 2,
            lip_gap,
            jaw_drop,
        ],
        axis=1,
    )
