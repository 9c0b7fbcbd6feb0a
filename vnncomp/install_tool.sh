#!/usr/bin/env bash
# VNN-COMP: install_tool.sh v1
set -euo pipefail
[[ ${1:-} == v1 ]] || { echo "error: expected the version v1" >&2; exit 1; }
cd "$(dirname "$0")/.."
"${PYTHON:-python3}" -m venv .venv
.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable . onnxruntime
