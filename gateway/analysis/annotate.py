"""The picture with its results drawn on, and its faces hidden if asked."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from PIL import Image

from gateway.analysis.analyzer import Analyzer
from gateway.analysis.hiding.search import CoverOptions, find_covers
from gateway.analysis.options import Options
from gateway.analysis.request_image import RequestImage
from gateway.errors import InvalidOption
from gateway.imaging.picture import Picture, full_scale
from gateway.options import BlurStyle
from gateway.rendering import covers, drawing


class AnnotateOptions(CoverOptions, Options):
    blur_faces: bool = False
    """Hide every face."""
    blur_style: BlurStyle = BlurStyle.SOFT
    """What fills each oval: a blend of a few colours, large squares, or black."""
    draw: bool | None = None
    """Draw boxes, skeletons and labels. It is on by default, unless faces are hidden."""

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Neither a bare `?blur_faces` nor a forgotten one may leave faces showing."""
        bare = {"blur_faces": True} if given.get("blur_faces") == "" else {}
        options = super().parse({**given, **bare})
        named = options.model_fields_set
        if named & {"blur_level", "blur_style"} and "blur_faces" not in named:
            raise InvalidOption("blur_level and blur_style hide nothing without blur_faces=true.")
        return options


@dataclass(frozen=True)
class Annotation:
    data: bytes
    media_type: str
    hidden: int | None


async def annotate(
    analyzer: Analyzer, source: RequestImage, options: AnnotateOptions, image_format: str
) -> Annotation:
    found = await find_covers(analyzer.loader, source, options) if options.blur_faces else None
    draws = not options.blur_faces if options.draw is None else options.draw
    analysis = await analyzer.analyze(source, options) if draws else None

    def paint(picture: Picture) -> Annotation:
        canvas = Image.fromarray(picture.pixels)
        if found:
            covers.hide(canvas, found.covers, options.blur_style, canvas.width / picture.width)
        if analysis:
            drawing.draw(canvas, analysis)
        chosen = "png" if max(canvas.size) > 65_500 else image_format  # JPEG's longest side
        hidden = len(found.covers) if found else None
        return Annotation(drawing.encode(canvas, chosen), f"image/{chosen}", hidden)

    return await source.read(full_scale, paint)
