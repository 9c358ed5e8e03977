"""A net in FP16, for a GPU. Its inputs and outputs keep their types."""

import warnings

import onnx
from onnxruntime.transformers import float16
from onnxruntime.transformers.onnx_model import OnnxModel

# FP16 has three digits, which is too few for positions, and for sums over many numbers.
_KEPT_IN_FP32 = ["Exp", "Sin", "Sqrt", "ArgMax", "Softmax", "LayerNormalization"]


def half(net: bytes) -> onnx.ModelProto:
    with warnings.catch_warnings(action="ignore"):  # of each weight that rounds to nothing
        model: onnx.ModelProto = float16.convert_float_to_float16(
            onnx.load_model_from_string(net),
            keep_io_types=True,
            op_block_list=[*float16.DEFAULT_OP_BLOCK_LIST, *_KEPT_IN_FP32],
        )
    OnnxModel(model).topological_sort()
    return model
