"""A photo's colours in sRGB, which the nets learned from and a file with no profile is shown in."""

import io
import re
from functools import cache, lru_cache

import cv2
import numpy as np
from PIL import Image, ImageCms

from gateway.geometry.arrays import Array, Pixels

_LARGEST_PROFILE = 4 << 20
_SAMPLES = Image.fromarray(
    np.indices((6, 6, 6), np.uint8).reshape(3, 36, 6).transpose(1, 2, 0) * 51
)
# HEIF, AVIF and PNG may name their colours by the numbers of H.273, in place of a profile.
_CODES = {"AVIF": rb"colrnclx\0(.)\0(.)", "PNG": rb"\0\0\0\x04cICP(.)(.)"}
_HEADER_BYTES = 1 << 16
_PQ, _HLG = 16, 18
_BT709 = (0.64, 0.33), (0.3, 0.6), (0.15, 0.06)
_WIDE = {
    9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046)),  # BT.2020
    12: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),  # Display P3
}
_D65 = 0.3127, 0.329
_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000  # of BT.2408
_KNEE = 0.75  # of white: brighter light is squeezed into what is left
_STEPS = 4095
_ROWS_AT_ONCE = 64


@lru_cache(maxsize=8)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:  # viewers too pass over one that is damaged, or for another mode
        return None
    if mode != "RGB":
        return transform
    change = cv2.absdiff(np.asarray(transform.apply(_SAMPLES)), np.asarray(_SAMPLES))
    return transform if np.median(change) or change.mean() > 1 else None


def profile_transform(profile: object, mode: str) -> ImageCms.ImageCmsTransform | None:
    """`None` where there is nothing to convert. Most profiles are sRGB by another name."""
    if isinstance(profile, bytes) and 0 < len(profile) <= _LARGEST_PROFILE:
        return _transform(profile, mode)
    return None


def stated_codes(image: Image.Image, data: bytes) -> tuple[int, int] | None:
    """The primaries and the transfer curve, if they are wide or HDR."""
    if nclx := image.info.get("nclx_profile"):
        codes = nclx["color_primaries"], nclx["transfer_characteristics"]
    elif (pattern := _CODES.get(image.format or "")) and (
        found := re.search(pattern, data[:_HEADER_BYTES], re.DOTALL)
    ):
        codes = ord(found[1]), ord(found[2])
    else:
        return None
    return codes if codes[0] in _WIDE or codes[1] in (_PQ, _HLG) else None


def by_codes(pixels: Pixels, primaries: int, transfer: int) -> Pixels:
    """FFmpeg's scaler can do this too, but takes 2 s to make its table for each kind of file."""
    to_xyz = _to_xyz(_WIDE.get(primaries, _BT709))
    to_srgb = np.linalg.solve(_to_xyz(_BT709), to_xyz)
    shown = np.empty_like(pixels)
    for top in range(0, len(pixels), _ROWS_AT_ONCE):
        rows = slice(top, top + _ROWS_AT_ONCE)
        light: Array = cv2.LUT(pixels[rows], _light_of_shades(transfer))
        if transfer == _HLG:  # it holds the scene's light, and leaves the contrast to the screen
            light *= cv2.transform(light, to_xyz[1:2])[..., None] ** 0.2
        light = cv2.transform(light, to_srgb)
        if transfer in (_PQ, _HLG):
            light = light * _dimming(np.maximum.reduce(cv2.split(light)))[..., None]
        shown[rows] = _shades_of_light()[(light.clip(0, 1) * _STEPS + 0.5).astype(np.uint16)]
    return shown


def _dimming(brightest: Array) -> Array:
    """One factor for a pixel's three channels, so that it keeps its hue."""
    over = np.maximum(brightest - _KNEE, 0)
    dimming: Array = (_KNEE + over / (1 + over / (1 - _KNEE))) / (_KNEE + over)
    return dimming


def _to_xyz(corners: tuple[tuple[float, float], ...]) -> Array:
    colours = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*corners, _D65)]).T
    matrix: Array = colours[:, :3] * np.linalg.solve(colours[:, :3], colours[:, 3])
    return matrix


@cache
def _light_of_shades(transfer: int) -> Array:
    """With white at 1. The curves are those of BT.2100, and else sRGB's."""
    shade = np.linspace(0, 1, 256, dtype=np.float32)
    if transfer == _PQ:
        root = shade ** (32 / 2523)
        share = (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (
            8192 / 1305
        )
        return np.asarray(share * np.float32(10_000 / _WHITE_NITS))
    if transfer == _HLG:
        bright = (np.exp((shade - 0.55991073) / 0.17883277) + 0.28466892) / 12
        gain = (_HLG_PEAK_NITS / _WHITE_NITS) ** (1 / 1.2)
        return np.asarray(np.where(shade <= 0.5, shade**2 / 3, bright) * np.float32(gain))
    return np.where(shade <= 0.04045, shade / 12.92, ((shade + 0.055) / 1.055) ** 2.4)


@cache
def _shades_of_light() -> Array:
    light = np.linspace(0, 1, _STEPS + 1)
    shade = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.asarray(np.rint(shade * 255), np.uint8)
