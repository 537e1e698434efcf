#!/usr/bin/env bash
# Counts the instructions that a Cortex-A53 runs for a second of audio, ours and YAMNet's. Run `make test-arm` first.
# Usage: tests/arm/count.sh QEMU YAMNET.tflite. QEMU is a qemu-aarch64 from 9 on that takes plugins, as conda-forge's
# qemu-execve-aarch64 does and Debian's does not.
set -euo pipefail
qemu=$(realpath "$1") yamnet=$(realpath "$2")
cd "$(dirname "$0")/../.."

python=${PYTHON:-.venv/bin/python}
arm=${XDG_CACHE_HOME:-$HOME/.cache}/soundpost-arm/trixie
export OPENBLAS_NUM_THREADS=1

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cc -O2 -shared -fPIC -o "$work/count.so" tests/arm/count.c
"$python" -m pip install --quiet --disable-pip-version-check --no-compile --no-deps --target "$work/packages" \
    --only-binary :all: --python-version 3.13 --platform=manylinux{2014,_2_{17,24,26,27,28,34}}_aarch64 ai-edge-litert soxr
"$python" -m tests.arm.compare record "$work"

PYTHONPATH=$arm/packages:$work/packages:edge SOUNDPOST_CACHE_DIR=$arm/kernels "$qemu" -plugin "$work/count.so" \
    -cpu cortex-a53 -L "$arm/root" -E PYTHONHOME="$arm/root/usr" "$arm/root/usr/bin/python3" -m tests.arm.count "$work" "$yamnet"
