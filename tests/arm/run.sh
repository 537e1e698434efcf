#!/usr/bin/env bash
# Runs the audio path, the features and the detector as an emulated Cortex-A53, and compares them with this machine's.
# Usage: tests/arm/run.sh [bookworm|trixie]. PYTHON is an interpreter that has Soundpost with its dev extra.
set -euo pipefail
cd "$(dirname "$0")/../.."

suite=${1:-trixie}
python=${PYTHON:-.venv/bin/python}
arm=${XDG_CACHE_HOME:-$HOME/.cache}/soundpost-arm/$suite
export OPENBLAS_NUM_THREADS=1

tests/arm/make-root.sh "$arm" "$suite" binutils
if [[ ! -d $arm/packages ]]; then
    version=$("$arm/python" -c 'import sys; print(*sys.version_info[:2], sep=".")')
    "$python" -m pip install --quiet --disable-pip-version-check --no-compile --target "$arm/packages" \
        --only-binary :all: --python-version "$version" --platform=manylinux{2014,_2_{17,24,26,27,28,34}}_aarch64 \
        msgspec numba numpy safetensors
fi

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
"$python" -m tests.arm.compare record "$work"

mkdir "$work/bin"
for tool in ld objdump; do
    cat >"$work/bin/$tool" <<EOF
#!/bin/sh
exec "$arm/qemu/usr/bin/qemu-aarch64" -L "$arm/root" "$arm/root/usr/bin/$tool" "\$@"
EOF
    chmod +x "$work/bin/$tool"
done
export PYTHONPATH=$arm/packages:edge SOUNDPOST_CACHE_DIR=$arm/kernels
echo "Compiling and running under QEMU takes several minutes. Kernels that have not changed are kept."
PATH=$work/bin:$PATH "$arm/python" -m tests.arm.compare check "$work"

# This machine's own linker refuses ARM code, so now the kernels load as on a board that has none.
rm "$SOUNDPOST_CACHE_DIR"/*.library
"$arm/python" -m tests.arm.compare check-unlinked "$work"
