"""What the clouds' dialects share: reading their JSON, and what they need of our faces."""

import asyncio
import json
from collections.abc import Callable, Mapping
from typing import Literal, TypeVar

from fastapi import Response
from pydantic import BaseModel, ValidationError

from gateway.api.reading.text import off_the_loop, parse_json
from gateway.api.responses import BoundedResponse
from gateway.errors import InvalidBody, UnknownModel
from gateway.options import quoted
from gateway.results import Analysis, Emotion, Face, Point

Json = dict[str, object]
Message = TypeVar("Message", bound=BaseModel)

Name = TypeVar("Name")
Feeling = Literal[
    "neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear", "other"
]
# A model card may spell its labels as adjectives.
_SPELLINGS: dict[Feeling, tuple[str, ...]] = {
    "neutral": ("neutral", "calm"),
    "happiness": ("happiness", "happy", "joy"),
    "surprise": ("surprise", "surprised"),
    "sadness": ("sadness", "sad"),
    "anger": ("anger", "angry"),
    "disgust": ("disgust", "disgusted"),
    "fear": ("fear", "fearful"),
}
_FEELINGS = {label: feeling for feeling, labels in _SPELLINGS.items() for label in labels}


async def parsed(body: bytes, kind: type[Message]) -> Message:
    try:
        return await off_the_loop(lambda text: kind.model_validate(parse_json(text)), body)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = quoted(".".join(map(str, fault["loc"]))) if fault["loc"] else "The body"
        reason = _REASONS.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
        raise InvalidBody(f"{place} is wrong: {reason.replace('Input', 'it', 1)}.") from None


async def answered(
    translate: Callable[[], Json], media_type: str, headers: Mapping[str, str] | None = None
) -> Response:
    """On a thread, since a crowd's landmarks are many."""
    text = await asyncio.to_thread(lambda: json.dumps(translate(), separators=(",", ":")))
    return BoundedResponse(text, headers=headers, media_type=media_type)


_REASONS = {
    "missing": "it is missing",
    "extra_forbidden": "there is no such field",
    "model_type": "it should be an object",
}


def faces_of(analysis: Analysis) -> list[Face]:
    """These protocols have no `null` and no warnings, and an empty list would say "nobody"."""
    if analysis.faces is None:
        raise UnknownModel("This gateway's model has no outputs for faces.")
    return analysis.faces


def points_of(face: Face, our_names: Mapping[Name, str]) -> dict[Name, Point]:
    """Those that the face has, under the other service's names."""
    ours = (face.mesh_points or {}) | (face.landmarks or {})
    return {theirs: point for theirs, name in our_names.items() if (point := ours.get(name))}


def feelings(emotion: Emotion | None) -> dict[Feeling, float]:
    """Labels that neither cloud has become `other`, with the highest of their scores."""
    scores: dict[Feeling, float] = {}
    for label, score in emotion.scores.items() if emotion else ():
        feeling = _FEELINGS.get(label.lower(), "other")
        scores[feeling] = max(score, scores.get(feeling, score))
    return scores
