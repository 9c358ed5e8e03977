"""The judge: how likely it is that a body is down, and that a descent was a fall.

Each cue is a margin, in the steps over which it goes from doubtful to likely. The weakest decides.
Lengths are in statures. The numbers were tuned on the clips that `benchmarks.falls` does not set
aside.
"""

import math
from statistics import fmean

from gateway.results import Body, ImageInfo
from gateway.tracking.descent import Descent

_QUICK_DROP = 0.41  # sitting down is up to 0.35, and kneeling down on purpose up to 0.4
_QUICK_DROP_TO_FLAT = 0.38  # from a chair there is less height to lose
_FLOOR_CLEARANCE = 0.45  # a squat keeps the head at 0.48 or more
_SPRAWLED_CLEARANCE = 0.57  # a high camera makes a body on the floor look taller
_COLLAPSED_HEIGHT, _CRUMPLED_HEIGHT = 0.65, 0.38  # a squat's box is 0.42 or more
_DROP_OFF_A_BED, _SUNK_OFF_A_BED = 0.1, 0.13  # rolling over in bed is up to 0.07
_STEP, _BED_STEP = 0.04, 0.02

_STAYS_FLAT_S = 1.1
_STAYS_LOW_S = 1.7  # in any other shape, they may be picking something up
_STAYS_IN_PLACE_S = 2.8
_PLUNGE, _STAYS_UNKNOWN_S = 0.55, 2.2
_STAYS_OFF_A_BED_S = 0.3  # nobody stumbles out of bed and straight back in

_WIDE, _TALL, _SEEN, _UNKNOWN = 1.35, 0.85, 0.2, 0.6
_FAR = 0.14
_UPRIGHT_TILT, _LEAST_TRUNK, _LEAST_LEGS = 40, 0.16, 0.3


def fall_probability(descent: Descent) -> float:
    """If the person then proves to be down, and stays so."""
    if descent.off_a_bed:
        margins = descent.drop - _DROP_OFF_A_BED, descent.sunk - _SUNK_OFF_A_BED
        return _belief(min(margins) / _BED_STEP)
    if descent.leaving:
        return 0
    sprawled = descent.flat or descent.shapeless or descent.least_height <= _CRUMPLED_HEIGHT
    sprawled |= descent.down > _UNKNOWN
    quick = descent.drop - (_QUICK_DROP_TO_FLAT if descent.flat else _QUICK_DROP)
    collapsed = math.inf if sprawled else _COLLAPSED_HEIGHT - descent.least_height
    low = (_SPRAWLED_CLEARANCE if sprawled else _FLOOR_CLEARANCE) - descent.clearance
    return _belief(min(quick, collapsed, math.inf if descent.vanished else low) / _STEP)


def must_stay_s(descent: Descent) -> float:
    if descent.off_a_bed:
        return _STAYS_OFF_A_BED_S
    if descent.flat:
        return _STAYS_FLAT_S
    return _STAYS_IN_PLACE_S if descent.in_place else _STAYS_LOW_S


def is_plain_in_pixels(descent: Descent, time: float) -> bool:
    """No detector knows someone curled up face down. It takes a plunge, and a patch that stays."""
    has_plunged = descent.shapeless and descent.in_mid_room and descent.drop >= _PLUNGE
    return has_plunged and not descent.off_a_bed and time - descent.landed_s >= _STAYS_UNKNOWN_S


def flatness(body: Body) -> float:
    """By the action, which has no discount for beds. A stream judges those better."""
    return body.action.scores.get("lying", 0) if body.action else 0


def lies_far_off(body: Body, image: ImageInfo) -> bool:
    """It is too small for its action to be read, but wide enough to deserve a closer look."""
    box = body.box
    return _WIDE * box.height < box.width < _FAR * max(image.width, image.height)


def down_belief(body: Body, stature: float) -> float:
    """Whoever is not flat is down only if the joints show neither an upright trunk nor legs.

    `stature` is in pixels.
    """
    shape = max(flatness(body), _belief((body.box.width / body.box.height - _WIDE) / 0.1))
    nose, shoulders, hips, ankles = (_seen(body, j) for j in ("nose", "shoulder", "hip", "ankle"))
    signs = []  # of being upright
    if shoulders is not None and hips is not None:
        trunk = hips - shoulders
        tilt = math.degrees(math.atan2(abs(trunk.real), trunk.imag))
        signs.append(min((_UPRIGHT_TILT - tilt) / 8, (trunk.imag / stature - _LEAST_TRUNK) / 0.03))
    elif shoulders is not None and nose is not None:  # the rest is hidden
        neck = shoulders - nose
        signs.append((neck.imag - abs(neck.real)) / stature / 0.02)
    if hips is not None and ankles is not None:
        signs.append(((ankles - hips).imag / stature - _LEAST_LEGS) / _STEP)
    if signs:
        return max(flatness(body), _belief(-max(signs)))
    return max(shape, min(_UNKNOWN, _belief((_TALL - body.box.height / stature) / _STEP)))


def _seen(body: Body, joint: str) -> complex | None:
    """The middle of a pair of joints, unless the net only guesses at them."""
    points = [p for name, p in (body.joints or {}).items() if p and name.endswith(joint)]
    if not points or fmean(point.score for point in points) < _SEEN:
        return None
    return sum(complex(point.x, point.y) for point in points) / len(points)


def _belief(margin: float) -> float:
    return (1 + math.tanh(margin / 2)) / 2
