#!/bin/sh
# For the image: makes a virtual environment with the project's dependencies, less what never runs.
set -eu
venv=$1
cd "$(dirname "$0")"

python -m venv "$venv"
python -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >wanted.txt
"$venv/bin/pip" install --no-cache-dir --no-compile -c constraints.txt -r wanted.txt
# Only PyTriton's Python needs these, and we use nothing of it but the server.
"$venv/bin/pip" uninstall --yes pyzmq sh setuptools

version=$(python -c 'import sysconfig; print(sysconfig.get_python_version())')
cd "$venv/lib/python$version/site-packages"
# Triton's stubs for other versions of Python, and the whole Python that one of them links.
find pytriton/tritonserver/python_backend_stubs -mindepth 1 -maxdepth 1 ! -name "$version" \
    -exec rm -r {} +
rm -f nvidia_pytriton.libs/libpython3-*.13.so*
# A second copy of ONNX Runtime, for C programs, and the conversion tools that we never call.
rm -rf onnxruntime/capi/libonnxruntime.so* onnxruntime/transformers/models onnxruntime/quantization
rm -rf cv2/data/*.xml onnx/backend/test
find . -type d -name tests -prune -exec rm -r {} +
find . -type f \( -name '*.pyi' -o -name '*.pyx' -o -name '*.[ch]' -o -name '*.a' \) -delete

# Some wheels ship with debugging symbols. Those that auditwheel patched do not survive `strip`.
apt-get update -qq
apt-get install -qq --no-install-recommends binutils >/dev/null
find . -name '*.so' -size +1M | while read -r library; do
    readelf --dynamic "$library" | grep -q 'R.*PATH' || strip --strip-debug "$library"
done

python -m compileall -q .
