"""A HEIC, AVIF or WebP whose end is zeros, as a broken transfer leaves it.

Their decoders take the zeros for pixels. Noise in their place tells them from padding.
"""

import io
import random
import zlib

from PIL import Image

from gateway.imaging.signatures import stated_end

_FEWEST_ZEROS, _LAST_BYTES = 16, 8
_MOST_LOST = 0.01  # of the bytes. Past it, a person could be in what is lost


def is_short(data: bytes, image_format: str) -> bool:
    """Whether a few pixels are missing. Raises if many are."""
    if image_format not in ("HEIF", "AVIF", "WEBP"):
        return False
    end = min(stated_end(io.BytesIO(data)), len(data))
    if (zeros := end - len(data[:end].rstrip(b"\0"))) < _FEWEST_ZEROS:
        return False

    def with_noise(count: int) -> int | None:
        noisy = data[: end - count] + random.Random(0).randbytes(count) + data[end:]
        try:
            return zlib.crc32(Image.open(io.BytesIO(noisy), formats=[image_format]).tobytes())
        except (OSError, ValueError, RuntimeError, EOFError, SyntaxError):
            return None

    pixels = with_noise(0)
    # WebP writes a plain area as zeros, but then its picture needs the very last of them.
    if with_noise(zeros) == pixels or (
        image_format == "WEBP" and with_noise(_LAST_BYTES) != pixels
    ):
        return False
    if zeros > end * _MOST_LOST:
        raise EOFError
    return True
