"""A label file in COCO's format, and the pictures that it names."""

import json
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path, PureWindowsPath
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gateway.errors import SetupError
from gateway.weights.convert.detectors import plain_name

Id = int | str


class _Row(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class LabelledImage(_Row):
    id: Id
    file_name: str
    width: int | None = None
    height: int | None = None
    split: str = ""


class Annotation(_Row):
    image_id: Id
    category_id: Id
    bbox: Annotated[list[float], Field(min_length=4, max_length=4)]  # x, y, width, height
    area: float | None = None
    iscrowd: int = 0
    keypoints: list[float] | None = None

    @property
    def corners(self) -> tuple[float, float, float, float]:
        x, y, width, height = self.bbox
        return x, y, x + width, y + height


class _Category(_Row):
    id: Id
    name: str


class _File(_Row):
    images: Annotated[list[LabelledImage], Field(min_length=1)]
    annotations: list[Annotation]
    categories: list[_Category]


class Labels:
    def __init__(self, path: Path, folder: Path | None = None) -> None:
        """The pictures lie in `folder`, or else beside the file, at any depth."""
        try:
            file = _File.model_validate(json.loads(path.read_bytes()))
        except OSError as error:
            raise SetupError(f"Cannot read {path} ({error.strerror}).") from None
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"])) or "it"
            raise SetupError(f"{path} is not in COCO's format: {place}: {fault['msg']}.") from None
        except (ValueError, RecursionError) as error:
            raise SetupError(f"{path} is not JSON: {error}.") from None
        self.images, self._names = file.images, {c.id: plain_name(c.name) for c in file.categories}
        self._by_image: dict[Id, list[Annotation]] = {image.id: [] for image in file.images}
        if len(self._by_image) < len(file.images):
            raise SetupError(f"In {path}, two images have the same id.")
        for each in file.annotations:
            for kind, key, known in (
                ("image", each.image_id, self._by_image),
                ("category", each.category_id, self._names),
            ):
                if key not in known:
                    raise SetupError(f"{path} has a box for the {kind} {key!r}, which it lacks.")
            self._by_image[each.image_id].append(each)
        self.classes = sorted({self.class_of(each) for each in file.annotations})
        self._paths = _found(file.images, folder or path.parent)

    def path_of(self, image: LabelledImage) -> Path:
        return self._paths[image.id]

    def class_of(self, annotation: Annotation) -> str:
        return self._names[annotation.category_id]

    def annotations(self, image: LabelledImage) -> list[Annotation]:
        return [a for a in self._by_image[image.id] if self.class_of(a) in self.classes]

    def only(self, classes: Collection[str]) -> Self:
        if unlabelled := sorted({*map(plain_name, classes)} - {*self.classes}):
            raise SetupError(
                f"Nothing is labelled {unlabelled[0]!r}; only {', '.join(self.classes)}."
            )
        self.classes = sorted(map(plain_name, classes)) or self.classes
        return self


def _found(images: list[LabelledImage], folder: Path) -> dict[Id, Path]:
    """By its path, or else by its name alone, since exports keep the labeller's own folders."""
    paths = {image.id: folder / PureWindowsPath(image.file_name).as_posix() for image in images}
    lost = [image for image in images if not paths[image.id].is_file()]
    by_name = defaultdict(list)
    for path in sorted({*folder.rglob("*.*")} - {*paths.values()}) if lost else ():
        by_name[path.name].append(path)
    for image in lost:
        if len(found := by_name.pop(paths[image.id].name, [])) != 1:
            cause = f"could be {found[0]} or {found[1]}" if found else f"is not in {folder}"
            raise SetupError(f"The labelled image {image.file_name!r} {cause}; see --images.")
        paths[image.id] = found[0]
    return paths
