#!/bin/sh
# Puts ONNX Runtime's CUDA build in place of the CPU's. Usage: install-cuda.sh [PYTHON]
set -eu

python=${1:-python3}
version=$("$python" -c 'from importlib.metadata import version; print(version("onnxruntime"))')
echo "Installing ONNX Runtime for the NVIDIA GPU. With CUDA and cuDNN, it takes about 2 GB." >&2
"$python" -m pip install "onnxruntime-gpu[cuda,cudnn]==$version"
# The two builds share one folder, so this one must be the last that was written.
"$python" -m pip install --quiet --force-reinstall --no-deps "onnxruntime-gpu==$version"
