"""A camera's picture with its zones on it, and a grid to read corners from."""

import time
from contextlib import closing

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gateway.cameras.config import CameraConfig
from gateway.cameras.sources.reader import FrameReader
from gateway.errors import InvalidOption, SetupError
from gateway.results import ImageInfo
from gateway.tracking.zones import Zone

_WAIT_S = 20
_COLOURS = {"rest": (50, 215, 75), "ignore": (255, 107, 96)}


def zone_picture(config: CameraConfig) -> Image.Image:
    with closing(FrameReader(config.source, config.fps, config.ca_file)) as source:
        source.start()
        deadline = time.monotonic() + _WAIT_S
        while not (shot := source.take(0.5)):
            if source.ended or time.monotonic() > deadline:
                raise SetupError(f"it gives no picture ({source.fault})")
    try:
        image = Image.fromarray(config.picture_of(shot.frame).pixels)
        size = ImageInfo(width=image.width, height=image.height, format="video")
        zones = config.zones_in(size)
    except InvalidOption as error:
        raise SetupError(str(error)) from None
    _draw(image, zones)
    return image


def _draw(image: Image.Image, zones: list[Zone]) -> None:
    pen, (width, height) = ImageDraw.Draw(image, "RGBA"), image.size
    font = ImageFont.load_default(max(width / 60, 11))

    def write(text: str, x: float, y: float, anchor: str) -> None:
        pen.text((x, y), text, "white", font, anchor, stroke_width=2, stroke_fill="black")

    for share in np.arange(1, 10) / 10:
        x, y = share * width, share * height
        # Outlined, to show on any background.
        for shift, shade in enumerate([(255, 255, 255, 170), (0, 0, 0, 110)]):
            pen.line([(x + shift, 0), (x + shift, height)], shade)
            pen.line([(0, y + shift), (width, y + shift)], shade)
        write(f"{share:g}", x, 4, "ma")
        write(f"{share:g}", 4, y, "lm")
    for zone in zones:
        corners, colour = [(x, y) for x, y in zone.corners], _COLOURS[zone.kind]
        pen.polygon(corners, (*colour, 60))
        pen.line([*corners, corners[0]], colour, max(width // 400, 2), "curve")
        x, y = zone.corners.mean(axis=0)
        write(f"{zone.name} ({zone.kind})", x, y, "mm")
