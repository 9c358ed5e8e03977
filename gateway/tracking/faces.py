"""Faces from frame to frame: their ids, and their smoothed emotions."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gateway.analysis.pairing import corners
from gateway.geometry import boxes
from gateway.geometry.arrays import Array
from gateway.geometry.boxes import pair_up
from gateway.results import Emotion, Face, TrackedBody, TrackedFace
from gateway.tracking.tracks import Track, Tracker
from gateway.tracking.zones import Zone, unignored

_EMOTION_MEMORY_S = 0.6
_AWAY_S, _MOST_AWAY = 6.0, 256
_FACES_A_SECOND = 8  # a brisk walk, in the face's own length


@dataclass
class _FaceState:
    shown_id: int | None = None
    emotion: Emotion | None = None
    read_at: float = 0.0


class FaceTracks:
    def __init__(self, ids: Iterator[int]) -> None:
        self._ids, self._tracker = ids, Tracker(ids, _FaceState)
        self._last_seen: dict[int, tuple[float, Array]] = {}  # by the id that was shown

    def follow(
        self,
        faces: list[Face],
        body_rows: list[int],
        bodies: list[TrackedBody],
        zones: list[Zone],
        time: float,
    ) -> list[TrackedFace]:
        """A face goes by its body's id, and keeps that id while the body is missed.

        `bodies` are those that are followed, and `body_rows` their places among all found.
        """
        for face in faces:
            kept = face.body_index in body_rows
            face.body_index = body_rows.index(face.body_index or 0) if kept else None
        rows = set(unignored(corners(faces), zones, self._tracker, time))
        faces = [f for row, f in enumerate(faces) if row in rows or f.body_index is not None]
        body_ids = [body.track_id for body in bodies]
        tracks = self._tracker.update(corners(faces), time)
        taken = {body_ids[f.body_index] for f in faces if f.body_index is not None}
        self._recognise_returns(tracks, set(body_ids), time)
        followed = []
        for face, track in zip(faces, tracks, strict=True):
            state = track.state
            if face.body_index is not None:
                state.shown_id = body_ids[face.body_index]
            elif state.shown_id is None or state.shown_id in taken:
                state.shown_id = next(self._ids) if track.id in taken else track.id
            taken.add(state.shown_id)
            self._last_seen[state.shown_id] = time, track.box
            if face.emotion:
                weight = (
                    1 - math.exp((state.read_at - time) / _EMOTION_MEMORY_S) if state.emotion else 1
                )
                face.emotion = _blended(state.emotion or face.emotion, face.emotion, weight)
                state.emotion, state.read_at = face.emotion, time
            followed.append(TrackedFace(**vars(face), track_id=state.shown_id))
        return followed

    def _recognise_returns(
        self, tracks: list[Track[_FaceState]], present: set[int], time: float
    ) -> None:
        """A face that turns away shows again wherever its owner has walked, or fallen, since."""
        recent = [each for each in self._last_seen.items() if time - each[1][0] <= _AWAY_S]
        self._last_seen = dict(sorted(recent, key=lambda each: each[1][0])[-_MOST_AWAY:])
        shown = present | {track.state.shown_id for track in tracks}
        away = [(id_, *seen) for id_, seen in self._last_seen.items() if id_ not in shown]
        new = [track for track in tracks if track.state.shown_id is None]
        if not (away and new):
            return
        ids, times, was = map(np.array, zip(*away, strict=True))
        now = np.array([track.box for track in new])
        sides = np.broadcast_arrays(boxes.long_sides(was)[:, None], boxes.long_sides(now))
        larger, smaller = np.max(sides, axis=0), np.min(sides, axis=0)
        apart = np.linalg.norm(boxes.centres(was)[:, None] - boxes.centres(now), axis=2) / larger
        could_be = (apart <= _FACES_A_SECOND * (time - times[:, None])) & (larger < 2 * smaller)
        costs = [
            (apart[row, column], row, column) for row, column in np.argwhere(could_be).tolist()
        ]
        for row, column in pair_up(costs):
            new[column].state.shown_id = int(ids[row])


def _blended(old: Emotion, new: Emotion, weight: float) -> Emotion:
    def mix(before: float | None, now: float) -> float:
        return now if before is None else round(before + (now - before) * weight, 4)

    scores = {name: mix(old.scores.get(name), now) for name, now in new.scores.items()}
    units = {
        name: mix((old.action_units or {}).get(name), now)
        for name, now in (new.action_units or {}).items()
    }
    return Emotion(
        label=max(scores, key=scores.__getitem__),
        scores=scores,
        valence=None if new.valence is None else mix(old.valence, new.valence),
        arousal=None if new.arousal is None else mix(old.arousal, new.arousal),
        action_units=units or None,
    )
