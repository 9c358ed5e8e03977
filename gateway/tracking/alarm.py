"""One person's alarm. It opens once they are confirmed to be down, and ends only when they are seen
up, or when a person closes it.
"""

import math
from dataclasses import replace

from gateway.results import Box, Event, EventType, ImageInfo
from gateway.tracking.descent import Descent, Descents, Observation
from gateway.tracking.judge import fall_probability, is_plain_in_pixels, must_stay_s
from gateway.tracking.rest import Sleeper

_ON_FLOOR_S = 20.0
_UP_AGAIN_S, _SEEN_UP_S, _UP_HEIGHT = 1.0, 0.5, 0.65
_SUSPECTED_FOR_S = 10.0  # then it is left to `on_floor`
_CONFIRMED_FOR_S = 10.0
_LOOK_AHEAD_S = 0.4  # so that the look is done when the wait is
_RISEN, _CLEARLY, _PIXELS_BELIEF = 0.12, 0.75, 0.55
_LEAST_DROP, _MOVED = 0.25, 0.15
_FIRST_GAP_S, _GAP_GROWTH, _LONGEST_GAP_S, _GAP_IN_MOTION_S = 0.35, 1.7, 15.0, 1.0


class Alarm:
    def __init__(self, image: ImageInfo, *, by_shape: bool, looks_closer: bool) -> None:
        # Our fall score is only a rule on one frame, so the track's own history may overrule it.
        # A model that learned its score is taken at its word.
        self._by_shape, self._looks_closer = by_shape, looks_closer
        self.descents = Descents(image)
        self.sleeper = Sleeper()
        self.last: Observation | None = None
        self.is_open = False
        self.opened_at = -math.inf
        self._raised: set[EventType] = set()  # since they were last up
        self._suspect: Descent | None = None
        self._down: Observation | None = None  # when they came to lie where they are
        self._confirmed: Observation | None = None
        self._up_since: float | None = None
        self._up_until = -math.inf
        self._stature = 0.0
        self.looked_at, self._gap_s = -math.inf, _FIRST_GAP_S

    @property
    def lying(self) -> bool:
        return self.last is not None and self.last.lying

    @property
    def is_down(self) -> bool:
        """On the floor, by enough evidence to go on believing it while they are unseen."""
        return self.is_open or self._confirmed is not None

    @property
    def is_pending(self) -> bool:
        return self._suspect is not None

    def take_up(self, box: Box, time: float) -> None:
        """Makes it an alarm that was open in an earlier stream."""
        self.last = self._down = Observation(time, box, lying=True, resting=False, down=1)
        self.is_open, self._raised, self._stature = True, {"fall"}, max(box.width, box.height)

    def take_over(self, other: "Alarm") -> None:
        """The open alarm of another track on the same person."""
        self.is_open, self._stature = True, max(self._stature, other._stature)

    def close(self) -> None:
        """By hand. Lying on raises nothing twice, but a new fall does."""
        self.is_open = False
        self._raised.discard("fall")
        self.descents.forget()

    def see(self, now: Observation) -> None:
        self.last = now
        if not now.detected:  # changed pixels show where someone may be, and no more
            return
        is_close = now.is_close or not self._looks_closer
        is_low = now.lying or (self._by_shape and self._is_crumpled(now))
        if is_low and (not now.resting or self._lies_where_they_fell(now)):
            self._up_since = None
            if self._down is None or _are_apart(self._down.box, now.box):
                self._down = now
                self._stature = max(self.descents.stature, now.box.width, now.box.height)
            if is_close:
                self._confirmed = now
        elif now.lying or not self.is_open or self._is_up(now):  # on a bed, or upright
            if self._up_since is None:
                self._up_since = now.time
            self._up_until = now.time
        else:  # sitting on the floor is not yet getting up
            self._up_since = None

    def _lies_where_they_fell(self, now: Observation) -> bool:
        """So a slight shift over the edge of a rest place is not getting into bed."""
        if not (self.is_open and self._down):
            return False
        return math.dist(self._down.box.corners, now.box.corners) < _MOVED * self._stature

    def _is_crumpled(self, now: Observation) -> bool:
        """It starts with a drop and clear joints, or anyone who leans over a table would be."""
        if self.is_pending or self._down:
            return now.down >= 0.5
        drops = (descent.drop for descent in self.descents.steepest(now.time))
        return now.down > _CLEARLY and max(drops, default=0) >= _LEAST_DROP

    def _is_up(self, now: Observation) -> bool:
        is_tall = now.box.height > max(now.box.width, _UP_HEIGHT * self._stature)
        return (is_tall and now.down < 0.5) or not self._by_shape

    def wants_a_look(self, time: float, *, is_last: bool) -> bool:
        """To confirm that they are down, or that nobody is down where they seem to be up."""
        if not self._looks_closer:
            return False
        if (fall := self._suspect) and not self._is_confirmed(fall.landed_s):
            is_due = time - fall.landed_s >= must_stay_s(fall) - _LOOK_AHEAD_S
            return is_last or (is_due and self.may_look(time, is_moving=True))
        if self.is_open and self._up_since is not None:
            return self.looked_at < self._up_since
        if self._down is None or "on_floor" in self._raised:
            return False
        is_due = time - self._down.time >= _ON_FLOOR_S - _LOOK_AHEAD_S
        is_unsure = not self._is_confirmed(time - _CONFIRMED_FOR_S)
        return is_due and is_unsure and self.may_look(time, is_moving=False)

    def may_look(self, time: float, *, is_moving: bool) -> bool:
        """Looks are costly, so those that follow each other come ever further apart."""
        gap_s = min(self._gap_s, _GAP_IN_MOTION_S) if is_moving else self._gap_s
        return time - self.looked_at >= gap_s

    def looked(self, time: float) -> None:
        is_fresh = time - self.looked_at > 2 * self._gap_s + _GAP_IN_MOTION_S
        self._gap_s = _FIRST_GAP_S if is_fresh else min(self._gap_s * _GAP_GROWTH, _LONGEST_GAP_S)
        self.looked_at = time

    def events(self, track_id: int, time: float, *, is_last: bool) -> list[Event]:
        """Time passes, whether or not the person is seen. After the last frame, no more will."""

        def event(kind: EventType, score: float, started_s: float | None = None) -> Event:
            started_s = None if started_s is None else round(started_s, 3)
            said = {"time_s": round(time, 3), "score": round(score, 4), "started_s": started_s}
            return Event(type=kind, track_id=track_id, **said)

        if self._has_got_up(time) and self.last:
            was_open = self.is_open
            self._start_afresh()
            if was_open:
                return [event("recovered", self.last.down if self.lying else 1 - self.last.down)]
        due = []
        self._suspect = fall = self._suspected_fall(time)
        if fall and (down := self._seen_down(fall, time, is_last=is_last)):
            due.append(event("fall", min(fall_probability(fall), down.down), fall.started_s))
            if self._raised and not self.is_open:  # the last alarm was closed by hand
                self._raised, self._down = set(), None
            self._down, self._confirmed = self._down or down, down
            self._suspect, self._stature, self._up_since = None, fall.stature, None
        if self.sleeper.in_bed and self._down and not (self._raised or due):
            self._down = self._confirmed = None  # the wait begins once that is in doubt
        if self._is_long_down(time) and self._confirmed:
            due.append(event("on_floor", self._confirmed.down))
        if due:
            self._raised.update(each.type for each in due)
            self.is_open, self.opened_at = True, self.opened_at if self.is_open else time
        return due

    def _seen_down(self, fall: Descent, time: float, *, is_last: bool) -> Observation | None:
        """What confirms the fall, once they have stayed down."""
        has_stayed = time - fall.landed_s >= must_stay_s(fall) or (is_last and not self._up_since)
        if self._is_confirmed(fall.landed_s):
            return self._confirmed if has_stayed else None
        is_still_there = self.last and self.last.time == time and not self.last.detected
        if self.last and is_still_there and is_plain_in_pixels(fall, time):
            return replace(self.last, down=_PIXELS_BELIEF)
        return None

    def _is_confirmed(self, since: float) -> bool:
        return self._confirmed is not None and self._confirmed.time >= since

    def _is_long_down(self, time: float) -> bool:
        if self._down is None or self._up_since is not None or "on_floor" in self._raised:
            return False
        is_sure = self._is_confirmed(time - _CONFIRMED_FOR_S if not self.is_open else -math.inf)
        return time - self._down.time >= _ON_FLOOR_S and is_sure

    def _suspected_fall(self, time: float) -> Descent | None:
        last, held = self.last, self._suspect
        if "fall" in self._raised or not last or last.resting or not (self._by_shape or last.lying):
            return None
        best = max(self.descents.steepest(time), key=fall_probability, default=None)
        if best and fall_probability(best) >= 0.5:
            # As its start leaves the window, the same descent seems later and less steep.
            if held and best.started_s < held.landed_s:
                drop = max(best.drop, held.drop)
                return replace(best, drop=drop, started_s=held.started_s, landed_s=held.landed_s)
            return best
        if held is None or time - held.landed_s > _SUSPECTED_FOR_S:
            return None
        return held if last.box.y1 > held.top - _RISEN * held.stature else None

    def _has_got_up(self, time: float) -> bool:
        if self._up_since is None or time - self._up_since < _UP_AGAIN_S:
            return False
        # One odd frame proves nothing, and a passer-by must not end an alarm.
        if self._up_until - self._up_since <= _SEEN_UP_S * self.is_open:
            self._up_since = None
            return False
        return not (self.is_open and self._looks_closer and self.looked_at < self._up_since)

    def _start_afresh(self) -> None:
        if self._raised:
            self.descents.forget()
        self.is_open, self._raised = False, set()
        self._down = self._confirmed = self._up_since = None


def _are_apart(one: Box, other: Box) -> bool:
    """So someone who keeps moving, as on a camera that lies on its side, is not on the floor."""
    return min(one.x2 - other.x1, other.x2 - one.x1, one.y2 - other.y1, other.y2 - one.y1) < 0
