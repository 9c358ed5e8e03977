"""Each tool as its command is typed, with its own defaults."""

import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.stack import COMMAND
from gateway.options import BlurLevel

NAMES = (*BlurLevel, "deface")


@dataclass(frozen=True)
class Tools:
    url: str
    deface_venv: Path

    def run(self, name: str, files: list[Path], out: Path) -> float:
        """Puts each file's copy in `out`, under the same name, and gives the seconds it took."""
        if name == "deface":
            command = [str(self.deface_venv / "bin/deface"), *map(str, files)]
        else:
            command = self.annotate(files, out, name)
        started = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds = time.perf_counter() - started
        if name == "deface":
            out.mkdir(exist_ok=True)
            for file in files:
                file.with_stem(f"{file.stem}_anonymized").replace(out / file.name)
        return seconds

    def annotate(self, files: list[Path], out: Path, level: str) -> list[str]:
        flags = ["--blur-faces", "--blur-level", level, "--url", self.url]
        return [COMMAND, "annotate", *map(str, files), "--out", str(out), *flags]
