#!/bin/sh
# On Linux, pip's torch includes several GB of CUDA. uv knows where PyTorch keeps its other builds,
# such as TORCH_BACKEND=cpu. With no backend, or with an index of your own, pip chooses.
set -eu
if [ -n "${TORCH_BACKEND:-}" ] && [ -z "${PIP_EXTRA_INDEX_URL:-}" ]; then
    pip install uv
    uv pip install --system --no-cache --torch-backend "$TORCH_BACKEND" \
        --constraint constraints.txt torch
    pip uninstall --yes uv
else
    pip install --constraint constraints.txt torch
fi
