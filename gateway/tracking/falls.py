"""One person's alarms. A fall is a quick descent to the floor, and no coming back up."""

from gateway.results import Box, EventType, ImageInfo
from gateway.tracking.descent import Descent, Descents, Observation
from gateway.tracking.rest import Sleeper

# In statures. Tuned on the clips that `benchmarks.falls` does not set aside.
_QUICK_DROP = 0.41  # sitting down is up to 0.35, and kneeling down on purpose up to 0.4
_QUICK_DROP_TO_FLAT = 0.38  # from a chair there is less height to lose
_FLOOR_CLEARANCE = 0.45  # a squat keeps the head at 0.48 or more
_SPRAWLED_CLEARANCE = 0.57  # a high camera makes a body on the floor look taller
_COLLAPSED_HEIGHT, _CRUMPLED_HEIGHT = 0.65, 0.38  # a squat's box is 0.42 or more
_DROP_OFF_A_BED, _SUNK_OFF_A_BED = 0.1, 0.13  # rolling over in bed is up to 0.07
_UP_HEIGHT = 0.65

_STAYS_FLAT_S = 1.1
_STAYS_LOW_S = 1.7  # in any other shape, they may be picking something up
_STAYS_OFF_A_BED_S = 0.3  # nobody stumbles out of bed and straight back in
_ON_FLOOR_S = 20.0
_UP_AGAIN_S = 1.0
_SURE_SIGHTINGS = 3


def is_fall(descent: Descent) -> bool:
    if descent.off_a_bed:
        quick = descent.drop >= _DROP_OFF_A_BED
        return quick and descent.sunk >= _SUNK_OFF_A_BED and descent.ago_s >= _STAYS_OFF_A_BED_S
    sprawled = descent.flat or descent.shapeless or descent.least_height <= _CRUMPLED_HEIGHT
    quick = descent.drop >= (_QUICK_DROP_TO_FLAT if descent.flat else _QUICK_DROP)
    collapsed = sprawled or descent.least_height <= _COLLAPSED_HEIGHT
    near_floor = descent.clearance <= (_SPRAWLED_CLEARANCE if sprawled else _FLOOR_CLEARANCE)
    low = (near_floor or descent.vanished) and not descent.leaving
    stayed = descent.ago_s >= (_STAYS_FLAT_S if descent.flat else _STAYS_LOW_S)
    return quick and collapsed and low and stayed


class FallWatch:
    def __init__(self, image: ImageInfo, *, by_shape: bool) -> None:
        # Our fall score is only a rule on one frame, so the track's own history may overrule it.
        # A model that learned its score is taken at its word.
        self._by_shape = by_shape
        self._descents = Descents(image)
        self._down_since: float | None = None
        self._up_since: float | None = None
        self._stature = 0.0
        self._down_sightings = self._up_sightings = 0
        self.sleeper = Sleeper()
        self.last: Observation | None = None
        self.raised: set[EventType] = set()
        self.score = 0.0

    @property
    def lying(self) -> bool:
        return self.last is not None and self.last.lying

    @property
    def is_down(self) -> bool:
        """On the floor, by enough evidence to go on believing it while they are unseen."""
        return bool(self.raised) or self._down_sightings >= _SURE_SIGHTINGS

    def see(self, box: Box, lying: float, time: float, *, resting: bool) -> None:
        """`lying` is this frame's own score, and `resting` says that the box is on a bed."""
        self.last = now = Observation(time, box, lying >= 0.5, resting, detected=True)
        self._descents.add(now)
        if now.lying and not resting:
            if self._down_since is None:
                self._down_since, self._stature = time, max(box.width, box.height)
            self._down_sightings += 1
            self._up_since, self.score = None, lying
        elif now.lying or not self.raised or self._is_up(box):  # on a bed, or upright
            if self._up_since is None:
                self._up_since, self._up_sightings = time, 0
            self._up_sightings += 1
            self.score = lying if now.lying else 1 - lying
        else:  # sitting on the floor is not yet getting up
            self._up_since = None

    def see_pixels(self, box: Box, time: float, *, resting: bool) -> None:
        """Changed pixels show where they are, but not who it is, so they end no alarm."""
        self.last = Observation(
            time, box, self.lying and box.width > box.height, resting, detected=False
        )
        self._descents.add(self.last)

    def _is_up(self, box: Box) -> bool:
        tall = box.height > box.width and box.height >= _UP_HEIGHT * self._stature
        return tall or not self._by_shape

    def events(self, time: float) -> list[EventType]:
        """Time passes, whether or not the person is seen."""
        if self._up_since is not None and time - self._up_since >= _UP_AGAIN_S:
            self._up_since = None
            if self._up_sightings >= 2 and self._get_up():  # one odd frame proves nothing
                return ["recovered"]
        due: list[EventType] = []
        if "fall" not in self.raised and (descent := self._fall(time)):
            due.append("fall")
            self._down_since = (
                time - descent.ago_s if self._down_since is None else self._down_since
            )
            self._stature, self._up_since = descent.stature, None
            self.score = max(self.score if self.lying else 0, min(0.5 + descent.drop / 2, 1))
        if self.sleeper.in_bed and self._down_since is not None and not (self.raised or due):
            self._down_since = time  # the wait for `on_floor` begins once that is in doubt
        long_down = self._down_since is not None and time - self._down_since >= _ON_FLOOR_S
        if long_down and self.is_down and self._up_since is None and "on_floor" not in self.raised:
            due.append("on_floor")
        self.raised.update(due)
        return due

    def _fall(self, time: float) -> Descent | None:
        if self.last is None or self.last.resting or not (self._by_shape or self.lying):
            return None
        return next(filter(is_fall, self._descents.steepest(time)), None)

    def _get_up(self) -> bool:
        """Whether that ends an alarm."""
        alarmed, self.raised = bool(self.raised), set()
        self._down_since, self._down_sightings = None, 0
        if alarmed:
            self._descents.forget()
        return alarmed
