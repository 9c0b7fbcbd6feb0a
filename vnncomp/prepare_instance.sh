#!/usr/bin/env bash
# VNN-COMP: prepare_instance.sh v1 CATEGORY ONNX VNNLIB. Nothing needs preparing.
[[ ${1:-} == v1 ]] || { echo "error: expected the version v1" >&2; exit 1; }
