"""An image file's bytes to an upright RGB picture."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import cv2
import numpy as np
import pillow_heif
from PIL import Image

from gateway.errors import CorruptImage, GatewayError, MissingImage, TooLarge, UnsupportedFormat
from gateway.geometry.arrays import Pixels
from gateway.imaging import colour, jpeg, metadata, signatures, zeroed_end
from gateway.imaging.picture import Picture, ScaleFor, to_rgb
from gateway.imaging.signatures import is_cut_off

# Not pi-heif, the build without encoders, whose 1.4 crashes the process on damaged metadata.
pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
with suppress(ImportError):  # it has no wheel for Linux on Arm
    import pylibjxl

    pylibjxl.register_pillow()
# We check sizes ourselves. This backstop is for GIF, which allocates while it opens.
Image.MAX_IMAGE_PIXELS = 500_000_000
# Pillow warns of each oddity in a file, which is the client's business and not the log's.
warnings.filterwarnings("ignore", module=r"PIL\.")

_CUT_SHORT = "The {} is cut short, so a few pixels at its bottom are missing or less exact."
_FIRST_ONLY = "The {} holds several pages or frames, and only one was read."


@dataclass(frozen=True)
class PixelLimits:
    baseline_jpeg: int = 250_000_000
    other: int = 64_000_000


class ImageFile:
    """Making one reads only the header, and refuses a file that is no image or too large."""

    def __init__(self, data: bytes, limits: PixelLimits) -> None:
        if not data:
            raise MissingImage("The image is empty: it has 0 bytes.")
        image_format = signatures.image_format(data)
        if image_format is None:
            what = signatures.describe_other(data)
            raise UnsupportedFormat(
                f"The file is {what}. The formats are {signatures.IMAGE_KINDS}."
            )
        if image_format == "JXL" and image_format not in Image.OPEN:
            raise UnsupportedFormat("JPEG XL cannot be read on Linux on Arm; save it as a JPEG.")
        self._data, self._format, self._limits = data, image_format, limits
        with self._named_faults():
            # libheif would paint the missing part rather than fail.
            if image_format == "HEIF" and is_cut_off(io.BytesIO(data)):
                raise EOFError
            header = self._open()
        self._size = header.size
        self._header = header
        is_jpeg = image_format == "JPEG"
        self._reducible = is_jpeg and not header.info.get("progressive")
        # Other formats may keep their orientation behind the pixels.
        self._jpeg_orientation = metadata.orientation(header) if is_jpeg else 1
        limit = limits.baseline_jpeg if self._reducible else limits.other
        if math.prod(self._size) > limit:
            kind = (
                "baseline JPEG" if self._reducible else "progressive JPEG" if is_jpeg else "image"
            )
            raise TooLarge(
                f"The {kind} has {header.width}x{header.height} pixels, and the limit is "
                f"{limit / 1e6:g} megapixels; scale it down."
            )

    @property
    def format(self) -> str:
        return self._format.lower()

    @property
    def _has_more_pictures(self) -> bool:
        """An animation, or pages. A JPEG's others are only previews and maps of the first."""
        with self._named_faults():
            return self._format != "JPEG" and getattr(self._header, "is_animated", False)

    @property
    def plain_jpeg_size(self) -> tuple[int, int] | None:
        """The upright size of a JPEG that any decoder reads as we do; `None` for other files."""
        plain = (
            self._reducible
            and self._header.mode != "CMYK"
            and not colour.profile_transform(
                self._header.info.get("icc_profile"), self._header.mode
            )
            and math.prod(self._size) <= self._limits.other
        )
        return _upright_size(self._size, self._jpeg_orientation) if plain else None

    def decode_cost(self, scale_for: ScaleFor) -> int:
        """The pixels that decoding holds in memory."""
        return math.prod(self._reduced_size(scale_for) if self._reducible else self._size)

    def decode(self, scale_for: ScaleFor) -> Picture:
        with self._named_faults():
            if self._format == "JPEG":
                reduced = self._reduced_size(scale_for)
                pixels, is_short = jpeg.decode(self._data, self._header, reduced)
                orientation, size = self._jpeg_orientation, self._size
            else:
                pixels, orientation = self._decode_whole()
                is_short = zeroed_end.is_short(self._data, self._format)
                size = pixels.shape[1], pixels.shape[0]
        width, height = _upright_size(size, orientation)
        flaws = (_CUT_SHORT.format(self._format),) * is_short
        flaws += (_FIRST_ONLY.format(self._format),) * self._has_more_pictures
        return Picture(_upright(pixels, orientation), width, height, self.format, flaws)

    def _open(self) -> Image.Image:
        page = metadata.main_page(self._data) if self._format == "TIFF" else None
        try:
            image = Image.open(io.BytesIO(self._data), formats=[self._format])
        except (OSError, ValueError):
            self._data = metadata.without_extras(self._data, self._format)
            image = Image.open(io.BytesIO(self._data), formats=[self._format])
        if page:
            image.seek(page)
        return image

    def _reduced_size(self, scale_for: ScaleFor) -> tuple[int, int]:
        """JPEG decodes at a half, a quarter or an eighth for a fraction of the work."""
        wanted = scale_for(*_upright_size(self._size, self._jpeg_orientation))
        width, height = self._size
        divisor = next((d for d in (8, 4, 2) if d * wanted <= 1 and d <= min(self._size)), 1)
        while divisor < 8 and width * height > self._limits.other * divisor**2:
            divisor *= 2
        return math.ceil(width / divisor), math.ceil(height / divisor)

    def _decode_whole(self) -> tuple[Pixels, int]:
        image = self._open()
        try:
            image.load()
        except (OSError, ValueError, SyntaxError):
            if self._format != "PNG":  # the one format with metadata behind its pixels
                raise
            self._data = metadata.without_extras(self._data, self._format)
            (image := self._open()).load()
        # The TIFF, HEIF and JPEG XL decoders turn the picture, and only the last leaves the tag.
        orientation = 1 if self._format == "JXL" else metadata.orientation(image)
        if codes := colour.stated_codes(image, self._data):
            return colour.by_codes(np.asarray(to_rgb(image, None)), *codes), orientation
        return np.asarray(to_rgb(image, image.info.get("icc_profile"))), orientation

    @contextmanager
    def _named_faults(self) -> Iterator[None]:
        try:
            yield
        except GatewayError:
            raise
        except Image.DecompressionBombError as error:
            raise TooLarge("The image has over 1000 megapixels; scale it down.") from error
        except Exception as error:  # each decoder fails in its own way on hostile bytes
            raise CorruptImage(
                f"The {self._format} file is cut off or damaged, or is a variant that cannot be "
                f"read ({len(self._data)} bytes arrived); send the whole file, or save it again."
            ) from error


def _upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    return size[::-1] if orientation >= 5 else size


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    if orientation >= 5:
        pixels = cv2.transpose(pixels)
    flip = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if flip is None else cv2.flip(pixels, flip)
