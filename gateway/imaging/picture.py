"""A decoded image, and the ways to its size and its 8-bit RGB."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin

from gateway.geometry.arrays import Pixels
from gateway.geometry.rotation import Rotation
from gateway.imaging.colour import profile_transform

# Given the upright width and height, the least scale at which the pixels are wanted.
ScaleFor = Callable[[int, int], float]

_SAME_SHAPE = 0.98

# Images already run side by side, on threads in the gateway and in instances inside Triton.
cv2.setNumThreads(1)


@dataclass(frozen=True)
class Picture:
    pixels: Pixels  # upright, and possibly fewer than the image has
    width: int
    height: int
    format: str
    warnings: tuple[str, ...] = ()  # of what is wrong with the file
    turn: Rotation | None = None  # from the image as it was sent
    follows_a_cut: bool = False  # in a video

    def turned(self, degrees: int) -> "Picture":
        turn = Rotation(degrees, self.width, self.height)
        pixels, (width, height) = turn.pixels(self.pixels), turn.size
        return replace(self, pixels=pixels, width=int(width), height=int(height), turn=turn)


def full_scale(width: int, height: int) -> float:
    return 1


def resized(image: Pixels, width: int, height: int) -> Pixels:
    # OpenCV's area filter is slow at most ratios, and a linear one averages well up to a half.
    while image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return image if image.shape[:2] == (height, width) else cv2.resize(image, (width, height))


def letterboxed(image: Pixels, width: int, height: int) -> Pixels:
    """For a video that changes its shape midway. A shape that is nearly the same fills the size."""
    rows, columns = image.shape[:2]
    if (columns, rows) == (width, height):
        return image
    scale = min(width / columns, height / rows)
    if scale > max(width / columns, height / rows) * _SAME_SHAPE:
        return resized(image, width, height)
    fitted = resized(image, max(round(columns * scale), 1), max(round(rows * scale), 1))
    down, across = height - fitted.shape[0], width - fitted.shape[1]
    bars = (down // 2, down - down // 2), (across // 2, across - across // 2), (0, 0)
    return np.pad(fitted, bars)


def to_rgb(image: Image.Image, profile: object) -> Image.Image:
    """In sRGB. Alpha is laid on white, and deep grey is scaled rather than clipped."""
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if image.has_transparency_data:
        overlay = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(overlay, mask=overlay)
    elif image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    if transform := profile_transform(profile, image.mode):
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_8_bits(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        tags = getattr(image, "tag_v2", {})
        white = float(2 ** tags.get(TiffImagePlugin.BITSPERSAMPLE, (16,))[0] - 1)
    else:  # 32-bit files do not say where white is, so take the usual value that covers them
        values = np.nan_to_num(values, posinf=0).clip(0)
        peak = float(values.max())
        white = next((usual for usual in (1, 255, 65535) if peak <= usual * 1.05), peak)
    grey = np.minimum(values.astype(np.float32) * (255 / white) + 0.5, 255).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)
