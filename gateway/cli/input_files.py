"""The photos and videos under the paths that a user gave, and where each one's copy goes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path

from gateway.cli.file_runs import tell
from gateway.cli.marks import checksum, head_of, mark_of
from gateway.imaging.signatures import (
    JPEG_SUFFIXES,
    PHOTO_SUFFIXES,
    image_format,
    looks_like_text,
    looks_like_video,
)
from gateway.rendering.video_copy import MUXERS
from gateway.system.files import numbered

_VIDEOS = {*MUXERS, ".3gp", ".mts", ".m2ts", ".mpg", ".mpeg", ".flv", ".wmv", ".h264", ".h265"}
_VIDEOS |= {".m2t", ".tod", ".vob", ".asf", ".dav", ".dv", ".mxf", ".ogv"}
_ALSO_TEXT = {".ts", ".mod"}  # programmers use these too
_SOUNDS = {".m4a", ".m4b", ".m4r", ".mka", ".weba", ".wma"}  # they begin as videos do


@dataclass(frozen=True)
class InputFile:
    path: Path
    is_video: bool
    copy: Path | None


def find_input_files(
    paths: list[Path],
    copies: Path | None,
    *,
    videos: bool,
    hides_faces: bool = False,
    kept_suffixes: frozenset[str] = JPEG_SUFFIXES,
) -> list[InputFile]:
    """A copy has its original's name, with `.jpg` or `.mp4` added unless its suffix is one to keep.

    It replaces only an earlier copy of the same original, and never uncovers that one's faces.
    """
    found, passed_over = [], defaultdict(list)
    for given, path, name in ((root, *pair) for root in paths for pair in _under(root, copies)):
        if path == given or not (reason := _why_not(path, videos)):
            found.append((path, name))
        else:
            passed_over[path.suffix.lower(), reason].append(path)
    for (_, reason), (first, *others) in passed_over.items():
        also = f", with {len(others)} more of its kind" if others else ""
        tell(first, f"It is passed over{also}: {reason}.")
    if copies is None:
        return [InputFile(path, _is_video(path), None) for path, _ in found]
    # Where the copies go among the originals, those of an earlier run are found too.
    out, named = copies.resolve(), set(paths)
    earlier = {
        path: mark
        for path, _ in found
        if path not in named and path.resolve().is_relative_to(out) and (mark := mark_of(path))
    }
    taken = {_key(path) for path, _ in found if path not in earlier}
    sources = []
    for path, name in sorted(found, key=lambda pair: pair[0] in earlier):
        if path in earlier:
            if _key(path) in taken or earlier[path].hides_faces or not hides_faces:
                continue  # it is about to be replaced, or is as this run would make it
            taken.add(_key(path))
        is_video = _is_video(path)
        kept, added = (MUXERS, ".mp4") if is_video else (kept_suffixes, ".jpg")
        wanted = copies / (name if name.suffix.lower() in kept else f"{name}{added}")
        copy = _free_name(wanted, path, taken, hides_faces)
        taken.add(_key(copy))
        sources.append(InputFile(path, is_video, copy))
    return sources


def unhidden_copies(folder: Path) -> Iterator[Path]:
    """Our copies in the folder that are not known to have their faces hidden."""
    for path, _ in _under(folder, None):
        if (mark := mark_of(path)) and not mark.hides_faces:
            yield path


def _free_name(wanted: Path, original: Path, taken: set[str], hides_faces: bool) -> Path:
    @cache
    def own_checksum() -> str:
        with suppress(OSError):
            if original.is_file():
                return checksum(original)
        return ""

    def may_replace(path: Path) -> bool:
        mark = mark_of(path)
        if mark is None or (mark.hides_faces and not hides_faces):
            return False
        return mark.original == own_checksum()

    suffix = ".jpg" if wanted.suffix.lower() in JPEG_SUFFIXES else wanted.suffix
    names = chain([wanted], numbered(wanted.with_suffix(f".annotated{suffix}")))
    free = (name for name in names if _key(name) not in taken)
    return next(name for name in free if not os.path.lexists(name) or may_replace(name))


def _key(path: Path) -> str:
    """The same for two names of one file, on a disk that ignores letter case too."""
    return os.path.realpath(path).lower()


def _is_video(path: Path) -> bool:
    """By what it holds; by its name only where that is neither a photo nor a video."""
    head, suffix = head_of(path), path.suffix.lower()
    is_named_so = suffix in _VIDEOS or (suffix in _ALSO_TEXT and not looks_like_text(head))
    return not image_format(head) and (looks_like_video(head) or is_named_so)


def _why_not(path: Path, videos: bool) -> str | None:
    """For a file in a folder. One that was named is tried whatever it is."""
    suffix = path.suffix.lower()
    if suffix in PHOTO_SUFFIXES or path.is_dir():
        return None
    if suffix in _VIDEOS or (suffix not in _SOUNDS and _is_video(path)):
        return None if videos else "the videos in a folder need --videos"
    return "it is no video, and has no photo's extension"


def _under(path: Path, copies: Path | None) -> Iterator[tuple[Path, Path]]:
    """Each file, with its name below `path`."""
    if not path.is_dir():
        yield path, Path(path.name)
        return
    unreadable: list[OSError] = []
    for folder, folders, names in os.walk(path, onerror=unreadable.append):
        skipped = copies and copies.resolve()
        folders[:] = sorted(name for name in folders if Path(folder, name).resolve() != skipped)
        for file in (Path(folder, name) for name in sorted(names)):
            # macOS leaves a "._" file of metadata beside each photo on a memory card.
            if not file.name.startswith("._"):
                yield file, file.relative_to(path)
    for error in unreadable:  # reading it fails again, and is reported like any file
        yield Path(error.filename), Path(Path(error.filename).name)
