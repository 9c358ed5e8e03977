"""python -m benchmarks.accuracy DATA [--url URL] [--only faces --only ...]"""

from pathlib import Path
from typing import Annotated

import httpx
import typer

from benchmarks.accuracy import (
    actions,
    attributes,
    bodies,
    defaults,
    emotions,
    faces,
    fer_peer,
    turns,
)
from benchmarks.accuracy.service import Service

# Each part, and the folder of DATA that it needs.
_PARTS = {
    "faces": ("faces", faces.score_faces),
    "phone-faces": ("faces", faces.score_phone_faces),
    "attributes": ("face_attributes", attributes.score_attributes),
    "covers": ("face_attributes", attributes.score_covers),
    "crowds": ("faces", defaults.score_crowds),
    "false-faces": ("coco", defaults.score_false_faces),
    "fallen": ("more_falls", defaults.score_fallen),
    "groups": ("face_attributes", attributes.score_groups),
    "turned-portraits": ("face_attributes", turns.score_turned_portraits),
    "turned-groups": ("faces", turns.score_turned_groups),
    "bodies": ("coco", bodies.score_bodies),
    "joints": ("coco", bodies.score_joints),
    "emotions": ("emotion", emotions.score_emotions),
    "small-emotions": ("emotion", emotions.score_small_emotions),
    "fer": ("emotion", fer_peer.score_fer),
    "actions": ("falls", actions.score_actions),
}


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False)],
    url: str = "http://127.0.0.1:8080",
    only: Annotated[list[str] | None, typer.Option(help=", ".join(_PARTS))] = None,
    api_key: Annotated[str | None, typer.Option(envvar="GATEWAY_API_KEY")] = None,
    tuning: Annotated[bool, typer.Option(help="Score the halves that are not set aside.")] = False,
) -> None:
    if unknown := set(only or []) - set(_PARTS):
        raise typer.BadParameter(f"no part is called {min(unknown)}", param_hint="--only")
    service = Service(url, api_key, tuning=tuning)
    try:
        model = service.http.get("/v1/models").raise_for_status().json()["models"][0]
    except httpx.HTTPError as error:
        raise SystemExit(f"No service answers at {url} ({error}); start one: make run") from None
    print(f"{model['name']}, face detector {model['face_detector']}")
    for name in only or _PARTS:
        folder, score = _PARTS[name]
        if not (data / folder).is_dir():
            print(f"  skipped {name}: there is no {data / folder}")
            continue
        for measure, value in score(service, data):
            print(f"{value:7.3f}  {measure}", flush=True)


typer.run(main)
