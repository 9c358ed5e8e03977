"""Draws masks, glasses, hands and objects on grey faces.

Shapes are laid out on the face itself: the eyes are at (-0.5, 0) and (0.5, 0), and the middle of
the mouth is at (0, 1).
"""

import cv2
import numpy as np

from gateway.geometry.arrays import Array
from training.emotion.ferplus import SIDE

_FINE = 3  # shapes are drawn this much larger, for smooth edges
_SIZE = SIDE * _FINE
_SHIFT = 4  # OpenCV's bits for fractions of a pixel


class Canvas:
    def __init__(self, face: Array, landmarks: Array, rng: np.random.Generator) -> None:
        self._rng = rng
        self._pixels = cv2.resize(face, (_SIZE, _SIZE), interpolation=cv2.INTER_CUBIC).astype("f4")
        points = landmarks * _FINE
        self._origin = points[:2].mean(axis=0)
        self._axes = np.array([points[1] - points[0], points[3:].mean(axis=0) - self._origin])
        self._skin = float(np.median(face[20:32, 12:36]))

    @property
    def face(self) -> Array:
        pixels = cv2.resize(self._pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        return pixels.clip(0, 255).astype(np.uint8)

    def mask(self) -> None:
        uniform = self._rng.uniform
        peak, half, chin = uniform(0.08, 0.5), uniform(0.8, 1.25), uniform(1.6, 2.1)
        top = peak + uniform(0, 0.3)
        side = [(0.22, peak + 0.04), (half * 0.65, top), (half, top + uniform(-0.05, 0.2))]
        side += [(half * uniform(0.8, 1), 1.2), (half * uniform(0.4, 0.7), chin - 0.1)]
        outline = np.array([(0, peak), *side, (0, chin), *((-x, y) for x, y in side[::-1])])
        level = self._rng.choice([uniform(170, 250), uniform(8, 70), uniform(40, 230)])
        cloth = self._texture(
            level, self._rng.choice([0.03, 0.1, 0.4, 0.9], p=[0.4, 0.35, 0.15, 0.1])
        )
        for _ in range(self._rng.choice([0, 0, 2, 3, 5])):  # pleats
            y, sag = uniform(top + 0.15, chin - 0.3), uniform(-0.12, 0.12)
            pleat = [(-half, y), (-half / 2, y + sag), (half / 2, y + sag), (half, y)]
            cloth *= 1 + self._shape(pleat, uniform(0.02, 0.09), 1.5) * uniform(-0.25, 0.15)
        if self._rng.random() < 0.35:  # a seam
            cloth *= 1 + self._shape([(0, peak), (0, chin)], 0.05, 2) * uniform(-0.3, 0.2)
        if self._rng.random() < 0.2:  # a valve
            valve = self._oval((uniform(-0.6, 0.6), uniform(0.8, 1.2)), 0.2, 0.2)
            cloth += self._shape(valve) * uniform(-70, 70)
        for sign in (-1, 1):
            strap = [(sign * half, top + 0.1), (sign * 1.5, uniform(0, 0.4))]
            self._paint(self._shape(strap, 0.04), level)
        self._paint(self._shape(outline + self._rng.normal(0, 0.04, outline.shape)), cloth)

    def glasses(self, is_dark: bool) -> None:
        uniform = self._rng.uniform
        across, down = uniform(0.29, 0.52), uniform(0.15, 0.38)
        x, y, power = uniform(0.47, 0.58), uniform(-0.04, 0.14), uniform(1.8, 4.5)
        aside = np.array([self._rng.normal(0, 0.06), 0])  # they stand out from a turned face
        lenses = [self._oval((sign * x, y), across, down, power) + aside for sign in (-1, 1)]
        glass = np.maximum(*(self._shape(lens, blur=uniform(0.5, 1.6)) for lens in lenses))
        if is_dark:
            level = self._skin * self._rng.choice([uniform(0.02, 0.3), uniform(0.1, 0.5)])
            lower = self._shape(self._oval((0, y + down + 0.5), 3, 0.5 + down * 0.8), blur=5)
            opacity = min(uniform(0.5, 1.2), 1) * (1 - lower * max(uniform(-0.6, 0.6), 0))
            self._paint(glass * opacity, self._texture(level, uniform(0, 0.7)))
        else:
            self._paint(glass * uniform(0, 0.12), uniform(100, 255))
        for _ in range(self._rng.choice([0, 1, 1, 2, 3])):  # reflections
            at, size = np.array([uniform(-0.3, 0.3), uniform(-0.2, 0.2)]), uniform(0.02, 0.2, 2)
            for sign in (-1, 1):
                place = at + np.array([sign * x, y]) + self._rng.normal(0, 0.05, 2)
                glint = self._shape(self._oval(place, *size), blur=uniform(1, 3))
                self._paint(glint * glass * uniform(0, 0.9) ** 2, 255)
        rim, level = uniform(0.015, 0.09), self._rng.choice([uniform(0, 60), uniform(0, 240)])
        bars = [[(across - x, y - down / 2), (x - across, y - down / 2)]]
        bars += [[(sign * (x + across), y - down / 2), (sign * 1.3, -0.1)] for sign in (-1, 1)]
        for line in (*lenses, *bars):
            self._paint(self._shape(line, rim), level)

    def hand(self, at: tuple[float, float], angle: float) -> None:
        """Four fingers side by side over `at`, which point along the angle, and their palm."""
        uniform = self._rng.uniform
        along = np.array([np.cos(angle), np.sin(angle)])
        across, width = along[::-1] * [-1, 1], uniform(0.19, 0.34)
        skin = self._texture(self._skin * uniform(0.75, 1.25), 0.12)
        knuckles = at - along * uniform(0.3, 0.8)
        palm = [knuckles - along * 0.3, knuckles - along * 2.5]
        self._paint_raised(palm, width * 3.8, skin)
        curl, spread = self._rng.normal(0, 0.15), uniform(0, 0.04)
        for place in (-1.5, -0.5, 0.5, 1.5):
            start = knuckles + across * width * place
            bend = start + along * uniform(0.5, 0.8) + across * (curl + place * spread)
            tip = start + along * uniform(0.95, 1.45) + across * place * spread * 2
            self._paint_raised([start, bend, tip], width, skin * uniform(0.9, 1.1))

    def thing(self, at: tuple[float, float], angle: float) -> None:
        """An arm, a cup, a phone or a scarf: it reaches from `at` out of the face."""
        uniform = self._rng.uniform
        along = np.array([np.cos(angle), np.sin(angle)])
        level = self._rng.choice([self._skin * uniform(0.75, 1.25), uniform(5, 250)])
        ends = [at + along * self._rng.choice([0.1, 0.4, 2]), at - along * 2.5]
        self._paint_raised(ends, uniform(0.6, 1.05), self._texture(level, uniform(0.03, 0.3)))

    def beard(self) -> None:
        """It hides nothing, but is dark where a mask is."""
        uniform = self._rng.uniform
        hair = self._shape(self._oval((0, 1.25), uniform(0.5, 1.1), uniform(0.5, 0.65)), blur=5)
        hair *= 1 - self._shape(self._oval((0, 1.03), 0.36, uniform(0.1, 0.17)), blur=2.5)
        grain = self._rng.normal(1, 0.6, hair.shape).astype("f4")
        self._paint(hair * uniform(0.4, 0.9), self._texture(uniform(10, 200), 0.15) * grain)

    def shade(self) -> None:
        """The shadow of a cap, or of deep-set eyes."""
        uniform = self._rng.uniform
        brim = [self._oval((0, -0.4), 2, uniform(0.5, 0.8))]
        sockets = [self._oval((x, 0), uniform(0.3, 0.45), uniform(0.15, 0.3)) for x in (-0.5, 0.5)]
        depth = uniform(0.15, 0.5)
        for outline in brim if self._rng.random() < 0.5 else sockets:
            self._paint(self._shape(outline, blur=uniform(4, 8)) * depth, 0)

    def _oval(self, at: object, across: float, down: float, power: float = 2) -> Array:
        angles = np.linspace(0, 2 * np.pi, 25)
        circle = np.c_[np.cos(angles), np.sin(angles)]
        oval: Array = np.sign(circle) * abs(circle) ** (2 / power) * [across, down] + np.array(at)
        return oval

    def _shape(self, points: object, width: float = 0, blur: float = 0) -> Array:
        """From 0 to 1: the inside of the outline, or with a width the line itself."""
        shape = np.zeros((_SIZE, _SIZE), np.uint8)
        placed = ((np.array(points) @ self._axes + self._origin) * 2**_SHIFT).astype(np.int32)
        if width:
            thickness = max(round(width * float(np.linalg.norm(self._axes[1]))), 1)
            cv2.polylines(shape, [placed], False, (1,), thickness, shift=_SHIFT)
        else:
            cv2.fillPoly(shape, [placed], (1,), shift=_SHIFT)
        box = (round(blur * 3) | 1,) * 2
        return cv2.blur(shape.astype("f4"), box) if blur else shape.astype("f4")

    def _texture(self, level: float, contrast: float) -> Array:
        """Uneven light, and a pattern of some fineness."""
        light, pattern = (
            cv2.resize(self._rng.normal(0, spread, (cells, cells)).astype("f4"), (_SIZE, _SIZE))
            for spread, cells in ((0.14, 3), (contrast, int(self._rng.integers(5, 40))))
        )
        texture: Array = np.float32(level) * (1 + light + pattern)
        return texture

    def _paint_raised(self, line: object, width: float, surface: Array) -> None:
        """It casts a shadow, and is darker towards its edges."""
        shape, soft = self._shape(line, width), self._shape(line, width, blur=3)
        self._paint(soft * self._rng.uniform(0.2, 0.9), 0)
        self._paint(shape, surface * (1 - self._rng.uniform(0.1, 0.6) * (1 - soft)))

    def _paint(self, opacity: Array, colour: Array | float) -> None:
        self._pixels += opacity * (colour - self._pixels)


def dressed(face: Array, landmarks: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """The face with some things drawn on, and its labels in the order of the net's columns."""
    canvas = Canvas(face, landmarks, rng)
    eyes = rng.choice(["bare", "shade", "glasses", "sunglasses", "hidden"], p=_EYES)
    mouth = rng.choice(["bare", "beard", "beside", "mask", "hidden"], p=_MOUTH)
    cover = canvas.hand if rng.random() < 0.6 else canvas.thing
    if mouth == "beard":
        canvas.beard()
    elif mouth == "mask":
        canvas.mask()
    if eyes == "shade":
        canvas.shade()
    elif eyes in ("glasses", "sunglasses"):
        canvas.glasses(eyes == "sunglasses")
    elif eyes == "hidden":
        cover((0, rng.normal(0, 0.06)), rng.choice([0, np.pi]) + rng.normal(0, 0.12))
    if mouth == "hidden":
        cover((rng.normal(0, 0.1), rng.normal(1.08, 0.08)), rng.uniform(-np.pi - 0.2, 0.2))
    elif mouth == "beside":  # a hand or a phone at the cheek
        cover((rng.choice([-1, 1]) * rng.uniform(1, 1.4), 1), rng.normal(-np.pi / 2, 0.15))
    labels = mouth == "mask", eyes == "sunglasses", mouth in ("mask", "hidden")
    return canvas.face, np.array([*labels, eyes in ("sunglasses", "hidden")], np.float32)


_EYES = 0.48, 0.08, 0.14, 0.26, 0.04
_MOUTH = 0.52, 0.06, 0.07, 0.2, 0.15
