#!/usr/bin/env bash
# VNN-COMP: run_instance.sh v1 CATEGORY ONNX VNNLIB RESULT TIMEOUT. The category is not looked at.
set -euo pipefail
[[ ${1:-} == v1 && $# == 6 ]] || { echo "error: expected v1 and five more arguments" >&2; exit 1; }
exec "${TORCHLEAN_PYTHON:-$(dirname "$0")/../.venv/bin/python}" -m torchlean.cli._competition -- "${@:3}"
