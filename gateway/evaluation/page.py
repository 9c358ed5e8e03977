"""One HTML file of the pictures with the most mistakes, with each version's beside the other's."""

from base64 import b64encode
from collections.abc import Mapping
from html import escape
from pathlib import Path

from PIL import Image

from gateway.evaluation.labels import Labels
from gateway.evaluation.scores import Mistakes
from gateway.imaging.photo_decoder import ImageFile, PixelLimits
from gateway.rendering import drawing
from gateway.results import Box

_MOST_PICTURES, _SIDE_PX = 24, 720
MARK = '<meta name="generator" content="vision-gateway evaluate">'
_HEAD = f"""<!doctype html><html lang="en"><meta charset="utf-8">{MARK}
<meta name="viewport" content="width=device-width"><title>The worst pictures</title>
<style>
body {{ font: 16px system-ui; margin: 1rem auto; padding: 0 1rem; max-width: 75rem }}
h2 {{ font-size: 1rem; margin: 2rem 0 .5rem; overflow-wrap: anywhere }}
section {{ display: flex; flex-wrap: wrap; gap: 1rem }}
figure {{ flex: 1 20rem; max-width: 36rem; margin: 0; position: relative }}
img {{ display: block; width: 100% }}
svg {{ position: absolute; top: 0; width: 100%; overflow: visible }}
rect {{ fill: none; stroke: currentColor; stroke-width: 2px; vector-effect: non-scaling-stroke }}
text {{ fill: currentColor; stroke: #000; stroke-width: .2em; paint-order: stroke }}
.missed {{ color: #ffd60a }} .missed rect {{ stroke-dasharray: 6 4 }} .false {{ color: #ff6b60 }}
</style>
<h1>The worst pictures</h1>
<p>A dashed yellow box was labelled and missed. A red one was found, and is not labelled.
Only guesses that score 0.5 or more count here.</p>
"""


def worst_pictures(labels: Labels, by_version: Mapping[str, list[Mistakes]]) -> str:
    counts = [max(map(len, each)) for each in zip(*by_version.values(), strict=True)]
    worst = sorted(filter(counts.__getitem__, range(len(counts))), key=lambda at: -counts[at])
    parts = [_HEAD, "" if worst else "<p>No picture has a mistake.</p>"]
    for at in worst[:_MOST_PICTURES]:
        source, size = _thumbnail(labels.path_of(labels.images[at]))
        parts.append(f"<h2>{escape(labels.images[at].file_name)}</h2><section>")
        parts += [_figure(source, size, version, some[at]) for version, some in by_version.items()]
        parts.append("</section>")
    return "\n".join(parts)


def _thumbnail(path: Path) -> tuple[str, tuple[int, int]]:
    picture = ImageFile(path.read_bytes(), PixelLimits()).decode(
        lambda *sides: _SIDE_PX / max(sides)
    )
    image = Image.fromarray(picture.pixels)
    image.thumbnail((_SIDE_PX, _SIDE_PX))
    jpeg = b64encode(drawing.encode(image, "jpeg")).decode()
    return f"data:image/jpeg;base64,{jpeg}", (picture.width, picture.height)


def _figure(source: str, size: tuple[int, int], version: str, mistakes: Mistakes) -> str:
    marks = [_mark("missed", label, box) for label, box in mistakes.missed]
    marks += [_mark("false", f"{g.label} {g.score:.2f}", g.box) for g in mistakes.false]
    return (
        f'<figure><img alt="" src="{source}">'
        f'<svg viewBox="0 0 {size[0]} {size[1]}" font-size="{size[0] / 40:.1f}">'
        f"{''.join(marks)}</svg>"
        f"<figcaption>Version {escape(version)}: {len(mistakes.missed)} missed, "
        f"{len(mistakes.false)} false</figcaption></figure>"
    )


def _mark(kind: str, text: str, box: Box) -> str:
    place = f'x="{box.x1:.1f}" y="{box.y1:.1f}"'
    rect = f'<rect {place} width="{box.width:.1f}" height="{box.height:.1f}"/>'
    return f'<g class="{kind}">{rect}<text {place} dx=".2em" dy="1em">{escape(text)}</text></g>'
