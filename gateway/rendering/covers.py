"""Paints ovals over heads. Each is filled from so few colours that no sharpening can undo it."""

import math
from collections.abc import Iterable

import numpy as np
from PIL import Image

from gateway.geometry.arrays import Array
from gateway.options import BlurStyle
from gateway.results import Cover

# An oval is opaque to its edge, and fades out beyond that, over this share of its radius.
_FADE = {BlurStyle.SOFT: 0.22, BlurStyle.PIXELATE: 0.04, BlurStyle.SOLID: 0.04}
_PIXELATE_CELLS = 5  # across the oval, of which the face is about two thirds
_SOFT_MARGIN = 0.15  # of each side of a patch; without it, a bright sky would tint the cover
# It mixes each cell with its neighbours, so a moving cover does not shimmer.
_BLEND = Image.Resampling.BILINEAR
_LARGEST_MASK_PX = 512  # a larger one is enlarged from this


def hide(image: Image.Image, covers: Iterable[Cover], style: BlurStyle, scale: float = 1) -> None:
    """`scale` is the image's size over that of the picture in which the covers were found."""
    # Likely heads go on top, so that no stray oval's edge crosses them.
    for cover in sorted(covers, key=lambda c: (c.score >= 0.5, -c.width * c.height)):
        _paint(image, cover, style, scale)


def _paint(image: Image.Image, cover: Cover, style: BlurStyle, scale: float) -> None:
    x, y = cover.x * scale, cover.y * scale
    radii = max(cover.width * scale / 2, 1), max(cover.height * scale / 2, 1)
    cos, sin = math.cos(math.radians(cover.roll)), math.sin(math.radians(cover.roll))
    fade = max(_FADE[style], 1 / min(radii))
    across = math.hypot(radii[0] * cos, radii[1] * sin) * (1 + fade)
    down = math.hypot(radii[0] * sin, radii[1] * cos) * (1 + fade)
    left, top = max(math.floor(x - across), 0), max(math.floor(y - down), 0)
    right, bottom = min(math.ceil(x + across), image.width), min(math.ceil(y + down), image.height)
    if left >= right or top >= bottom:
        return
    patch = image.crop((left, top, right, bottom))

    def offsets(start: float, length: int) -> Array:
        count = min(length, _LARGEST_MASK_PX)
        return (start + (np.arange(count) + 0.5) * length / count).astype(np.float32)

    dx, dy = offsets(left - x, patch.width)[None], offsets(top - y, patch.height)[:, None]
    radius = np.hypot((dx * cos + dy * sin) / radii[0], (dy * cos - dx * sin) / radii[1])
    depth = np.clip((1 + fade - radius) / fade, 0, 1)
    opacity = np.rint(255 * depth * depth * (3 - 2 * depth)).astype(np.uint8)
    mask = Image.fromarray(opacity).resize(patch.size, Image.Resampling.BILINEAR)
    image.paste(_fill(patch, 2 * min(radii), style), (left, top), mask)


def _fill(patch: Image.Image, oval_width: float, style: BlurStyle) -> Image.Image:
    if style == BlurStyle.SOLID:
        return Image.new(patch.mode, patch.size)
    if style == BlurStyle.PIXELATE:
        columns, rows = (max(int(side / oval_width * _PIXELATE_CELLS), 1) for side in patch.size)
        return patch.resize((columns, rows), _BLEND).resize(patch.size, Image.Resampling.NEAREST)
    left, top = (side * _SOFT_MARGIN for side in patch.size)
    middle = left, top, patch.width - left, patch.height - top
    return patch.resize((2, 2), _BLEND, middle).resize(patch.size, _BLEND)
