"""A decoded image, and the ways to its size and its 8-bit RGB."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin

from gateway.geometry.arrays import Pixels
from gateway.geometry.rotation import Rotation

# Given the upright width and height, the least scale at which the pixels are wanted.
ScaleFor = Callable[[int, int], float]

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


def to_rgb(image: Image.Image) -> Image.Image:
    """Alpha is laid on white, and deep grey is scaled rather than clipped."""
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    overlay = image if image.mode == "RGBA" else image.convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(overlay, mask=overlay)
    return white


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
