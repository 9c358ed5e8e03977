"""A model's inputs: a picture as the tensor that its config asks for, and any others."""

import math
from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np

from gateway.any_model.options import Constant, ModelCard
from gateway.errors import InvalidOption
from gateway.geometry.arrays import Array, Pixels, Tensors
from gateway.imaging.picture import Picture, resized
from gateway.imaging.scaling import scaled
from gateway.triton.client import dtype_of
from gateway.triton.spec import ModelSpec, TensorSpec

_DTYPES = {"UINT8": np.uint8, "FP16": np.float16, "FP32": np.float32}
# As FP32 this is 48 MiB, and Triton refuses an HTTP request over 64.
_MOST_FREE_PIXELS = 2048 * 2048
_LEAST_GREY_SIDE = 8


@dataclass(frozen=True)
class FreeSides:
    """The sizes that a model with free sides can take, from the parameters in its config."""

    most_pixels: int = _MOST_FREE_PIXELS
    side_multiple: int = 1

    @classmethod
    def of(cls, model: ModelSpec) -> Self:
        given = {name: model.parameters.get(name, "") for name in ("most_pixels", "side_multiple")}
        return cls(**{name: max(int(n), 1) for name, n in given.items() if n.isdecimal()})

    def side(self, wanted: float, other: int) -> int:
        step = self.side_multiple
        most = min(self.most_pixels, _MOST_FREE_PIXELS) // other
        return max(min(round(wanted / step), most // step), 1) * step

    def size(self, width: int, height: int) -> tuple[int, int]:
        shrink = min(math.sqrt(min(self.most_pixels, _MOST_FREE_PIXELS) / (width * height)), 1)
        short = self.side(min(width, height) * shrink, 1)
        long = self.side(max(width, height) * shrink, short)
        return (long, short) if width >= height else (short, long)


@dataclass(frozen=True)
class ImageInput:
    tensor: TensorSpec
    options: ModelCard
    rank: int  # with the batch, and any other leading ones
    layout: str  # nchw, nhwc, hw or encoded
    height: int = -1
    width: int = -1
    channels: int = 1
    free: FreeSides = field(default_factory=FreeSides)

    @classmethod
    def of(cls, model: ModelSpec, options: ModelCard) -> Self:
        def refusal(reason: str) -> InvalidOption:
            return InvalidOption(f"'{model.name}' cannot take an image: {reason}.")

        others = [tensor for name, tensor in model.inputs.items() if name not in options.inputs]
        if not others:
            raise refusal("it declares no input for one; give it a config.pbtxt that does")
        needed = [tensor for tensor in others if not tensor.optional] or others
        if len(needed) != 1:
            raise refusal(
                f"it needs {len(needed)} inputs ({', '.join(t.name for t in needed)}); "
                f"[models.{model.name}.inputs] in the model card can give all but the image"
            )
        (tensor,) = needed
        dims, about = tensor.dims, f"its input '{tensor.name}' is {tensor}"
        rank = len(dims) + (model.max_batch_size > 0)
        if _holds_a_file(tensor, options):
            return cls(tensor, options, rank, "encoded")
        if tensor.datatype not in _DTYPES:
            raise refusal(f"{about}, and pixels are UINT8, FP16 or FP32")
        scalings = {"scaling": options.scaling != "none", "mean": options.mean, "std": options.std}
        if tensor.datatype == "UINT8" and any(scalings.values()):
            name = next(name for name, given in scalings.items() if given)
            raise InvalidOption(f"{name} does not apply to '{model.name}', because {about}.")
        if len(dims) == 2 and min(dims) >= _LEAST_GREY_SIDE:
            return cls(tensor, options, rank, "hw", *dims)
        if len(dims) < 3 or any(dim not in (1, -1) for dim in dims[:-3]):
            raise refusal(f"{about}, which is not one image's shape")

        first, middle, last = dims[-3:]
        readings = {"nchw": (middle, last, first), "nhwc": (first, middle, last)}
        declared = options.layout or (tensor.layout or "").lower()
        channels = (1, 3, -1) if declared else (1, 3)
        fits = [
            name
            for name, shape in readings.items()
            if shape[2] in channels and declared in ("", name)
        ]
        if len(fits) == 2 and first == last == 1:
            raise refusal(f"{about}, which is not one image's shape")
        if len(fits) != 1:
            raise refusal(
                f"{about}, with no single side of 1 or 3 channels; the option layout can say"
            )
        height, width, count = readings[fits[0]]
        count = 3 if count == -1 else count
        return cls(tensor, options, rank, fits[0], height, width, count, FreeSides.of(model))

    def size_for(self, width: int, height: int) -> tuple[int, int]:
        """A free side follows the image."""
        if self.width > 0 and self.height > 0:
            return self.width, self.height
        if self.width > 0:
            return self.width, self.free.side(height * self.width / width, self.width)
        if self.height > 0:
            return self.free.side(width * self.height / height, self.height), self.height
        return self.free.size(width, height)

    def scale_for(self, width: int, height: int) -> float:
        wanted = self.size_for(width, height)
        return max(wanted[0] / width, wanted[1] / height)

    def from_file(self, data: bytes) -> tuple[Array, list[str]]:
        """The tensor, and any warning."""
        warnings = [
            f"{name} was not applied, because this model takes the file as it is."
            for name in ("resize", "padding", "scaling", "mean", "std", "channels")
            if name in self.options.model_fields_set
        ]
        if self.tensor.datatype == "BYTES":
            return np.array(data, object).reshape([1] * self.rank), warnings
        return np.frombuffer(data, np.uint8).reshape([1] * (self.rank - 1) + [-1]), warnings

    def from_picture(self, picture: Picture) -> tuple[Array, list[str]]:
        """The tensor, and any warning."""
        size = self.size_for(picture.width, picture.height)
        options = self.options
        pixels = _fitted(picture.pixels, *size, options)
        if self.channels == 1:
            pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]
        values = scaled(pixels, options.scaling)[..., :: -1 if options.channels == "bgr" else 1]
        if options.mean or options.std:
            mean, std = np.array(options.mean or 0, "f4"), np.array(options.std or 1, "f4")
            values = (
                (values - mean.mean()) / std.mean() if self.channels == 1 else (values - mean) / std
            )
        laid_out = {"nchw": values.transpose(2, 0, 1), "nhwc": values, "hw": values[..., 0]}[
            self.layout
        ]
        tensor = np.ascontiguousarray(laid_out, _DTYPES[self.tensor.datatype])
        warnings = []
        if self.width < 0 and self.height < 0 and size != (picture.width, picture.height):
            how = "down " if math.prod(size) < picture.width * picture.height else ""
            warnings.append(f"The image was scaled {how}to {size[0]}x{size[1]} for the model.")
        if options.scaling == "none" and options.mean and max(*options.mean, *options.std, 0) < 1:
            warnings.append("mean looks made for pixels from 0 to 1; if so, add scaling=unit.")
        return tensor.reshape([1] * (self.rank - tensor.ndim) + [*tensor.shape]), warnings


def _holds_a_file(tensor: TensorSpec, options: ModelCard) -> bool:
    single = all(dim in (1, -1) for dim in tensor.dims)
    if tensor.datatype == "BYTES":
        return single
    flat = tensor.dims.count(-1) == 1 or options.layout == "encoded"
    return tensor.datatype == "UINT8" and single and tensor.dims[-1:] == (-1,) and flat


def _within(side: float, most: int) -> int:
    return min(max(round(side), 1), most)


def _fitted(pixels: Pixels, width: int, height: int, options: ModelCard) -> Pixels:
    rows, columns = pixels.shape[:2]
    if options.resize.startswith("letterbox"):
        scale = min(width / columns, height / rows)
        inner = resized(pixels, _within(columns * scale, width), _within(rows * scale, height))
        frame = np.full((height, width, 3), options.padding, np.uint8)
        spare = np.subtract(frame.shape[:2], inner.shape[:2])
        top, left = spare // 2 if options.resize == "letterbox_centred" else (0, 0)
        frame[top : top + inner.shape[0], left : left + inner.shape[1]] = inner
        return frame
    if options.resize == "centre_crop":
        scale = max(width / columns, height / rows)
        kept_columns, kept_rows = _within(width / scale, columns), _within(height / scale, rows)
        left, top = (columns - kept_columns) // 2, (rows - kept_rows) // 2
        pixels = pixels[top : top + kept_rows, left : left + kept_columns]
    return resized(pixels, width, height)


def further_inputs(model: ModelSpec, card: ModelCard, width: int, height: int) -> Tensors:
    tensors = {}
    for name, given in card.inputs.items():
        about = f"The model card gives '{model.name}' an input '{name}'"
        if (spec := model.inputs.get(name)) is None:
            raise InvalidOption(f"{about}, and it has only {', '.join(model.inputs)}.")
        try:
            tensor = _tensor(spec, given, {"width": width, "height": height})
        except (ValueError, OverflowError):
            raise InvalidOption(f"{about} of {given}, which does not fit {spec}.") from None
        tensors[name] = tensor[None] if model.max_batch_size else tensor
    return tensors


def _tensor(spec: TensorSpec, given: Constant | list[Constant], size: dict[str, int]) -> Array:
    listed = given if isinstance(given, list) else [given]
    if spec.datatype == "BYTES":
        values = np.array([str(value).encode() for value in listed], object)
    else:
        exact = np.array([size.get(v, v) if isinstance(v, str) else v for v in listed], np.float64)
        with np.errstate(all="ignore"):
            values = exact.astype(dtype_of(spec.datatype))
        if not np.allclose(values, exact, rtol=1e-3 * spec.datatype.startswith("FP"), atol=0):
            raise ValueError  # a fraction for an integer, or a number out of range
    free = [at for at, side in enumerate(spec.dims) if side < 0]
    shape = [1 if at in free[:-1] else side for at, side in enumerate(spec.dims)]
    if isinstance(given, list):
        return values.reshape(shape)
    return np.full([abs(side) for side in shape], values[0], values.dtype)
