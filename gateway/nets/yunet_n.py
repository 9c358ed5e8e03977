"""The larger of the two YuNets, which its makers publish only on GitHub."""

from dataclasses import replace

from gateway.nets import yunet
from gateway.weights.recipes import Recipe, WebFile

SOURCE = WebFile(
    "https://raw.githubusercontent.com/ShiqiYu/libfacedetection.train/"
    "0047ac24afb1a50a0c6105001c89d1b5b805dbf1/onnx/yunet_n_dynamic.onnx",
    "104ee26c71d5c270ce79a6b3dced91c91013260d29a6bf18f9296c5b8c4c2b12",
)
NET = replace(
    yunet.NET,
    variant="yunet_n",
    recipes=(Recipe("yunet_n", SOURCE, yunet.convert),),
    default_in=("accurate", "fast"),
    stand_in=("yunet", "Faces are found by the smaller YuNet, which misses more than YuNet-n."),
)
