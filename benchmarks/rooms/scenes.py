"""The labelled clips as a ceiling camera would send them. Encoding is slow, so they are kept."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.falls.clips import Clip, Condition
from benchmarks.rooms.camera import h264

LEAD_IN_S = 1.5  # of a fall's scene, before the fall starts
_KEY_FRAME_EVERY_S = 2
_BITS_A_PIXEL = 0.15  # 2 Mbit/s at 720p and 15 frames a second
_SENSOR_NOISE = 1.5


@dataclass(frozen=True)
class Scenes:
    folder: Path
    height: int
    fps: int

    def still(self, clip: Clip, at_s: float = 0) -> bytes:
        def frames() -> list[Image.Image]:
            return self._played(clip, at_s, 1) * (_KEY_FRAME_EVERY_S * self.fps)

        return self._kept(f"{clip.path.stem}-still-{at_s:g}", frames)

    def moving(self, clip: Clip, from_s: float = 0, seconds: int = 6) -> bytes:
        """With its last picture held, if it is short."""
        name = f"{clip.path.stem}-{from_s:g}-{seconds}"
        return self._kept(name, lambda: self._played(clip, from_s, seconds * self.fps))

    def _played(self, clip: Clip, from_s: float, count: int) -> list[Image.Image]:
        times, pictures = zip(*clip.frames(Condition(self.fps)), strict=True)
        shown = np.searchsorted(times, from_s + (np.arange(count) + 0.5) / self.fps) - 1
        size = self.height * 16 // 9, self.height
        return [ImageOps.pad(Image.fromarray(pictures[at].pixels), size) for at in shown]

    def _kept(self, name: str, frames: Callable[[], Iterable[Image.Image]]) -> bytes:
        path = self.folder / f"{name}-{self.height}p{self.fps}.h264"
        if not path.exists():
            shape = self.height, self.height * 16 // 9, 1
            noise = np.random.default_rng(0).normal(0, _SENSOR_NOISE, (7, *shape)).astype(np.int16)
            noisy = (
                Image.fromarray((frame + noise[index % 7]).clip(0, 255).astype(np.uint8))
                for index, frame in enumerate(map(np.asarray, frames()))
            )
            rate = str(round(shape[0] * shape[1] * self.fps * _BITS_A_PIXEL))
            gap = str(_KEY_FRAME_EVERY_S * self.fps)
            self.folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(h264(noisy, self.fps, g=gap, b=rate, maxrate=rate, bufsize=rate))
        return path.read_bytes()
