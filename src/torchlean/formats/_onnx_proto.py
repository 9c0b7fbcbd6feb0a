"""ONNX's protocol buffers, as Python values."""

import functools
import importlib.machinery
import importlib.util
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from torchlean._errors import InputError
from torchlean._limits import MAX_SIZE
from torchlean._meter import reserve
from torchlean._types import Array

# TensorProto.DataType: the NumPy type, and the field that holds values not stored as raw bytes.
_TYPES = {
    1: ("float32", "float_data"),
    2: ("uint8", "int32_data"),
    3: ("int8", "int32_data"),
    4: ("uint16", "int32_data"),
    5: ("int16", "int32_data"),
    6: ("int32", "int32_data"),
    7: ("int64", "int64_data"),
    9: ("bool", "int32_data"),
    10: ("float16", "int32_data"),
    11: ("float64", "double_data"),
    12: ("uint32", "uint64_data"),
    13: ("uint64", "uint64_data"),
    16: ("float32", "int32_data"),
}
STRING, BFLOAT16 = 8, 16
DETACHED = "torchlean: no derivative flows through this node"
"""The description of an Identity that stands for `detach`."""

# AttributeProto.AttributeType: the field that holds the value.
_ATTRIBUTE_FIELDS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 6: "floats", 7: "ints", 8: "strings"}


@functools.cache
def messages() -> Any:
    """The module of ONNX's message classes, if possible without the package around it.

    `import onnx` takes longer than all of a small proof. The module's place is not public, so a
    test holds it to the public classes, and without it the package is imported after all.
    """
    package = None if "onnx" in sys.modules else importlib.util.find_spec("onnx")
    folders = package and package.submodule_search_locations
    spec = folders and importlib.machinery.PathFinder.find_spec("onnx.onnx_ml_pb2", folders)
    if not spec or spec.loader is None:
        return importlib.import_module("onnx")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def parse_model(data: bytes) -> Any:
    reserve(len(data))
    try:
        model = messages().ModelProto.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise InputError("not an ONNX model, or a damaged one") from None
    if not model.graph.output:
        raise InputError("not an ONNX model: it has no graph with an output")
    return model


def element_type(code: int) -> np.dtype:
    if code not in _TYPES:
        names = {number: name for name, number in messages().TensorProto.DataType.items()}
        raise InputError(f"type {names.get(code, str(code)).lower()} is not supported")
    return np.dtype(_TYPES[code][0])


def type_code(dtype: str) -> int:
    for code, (name, _) in _TYPES.items():
        if name == dtype:
            return code
    raise InputError(f"{dtype} cannot be written in this format")


def make_tensor(value: Array, name: str = "") -> Any:
    data = value.astype(value.dtype.newbyteorder("<")).tobytes()
    code = type_code(value.dtype.name)
    return messages().TensorProto(name=name, dims=value.shape, data_type=code, raw_data=data)


def make_attribute(name: str, value: Any) -> Any:
    field = {float: "f", int: "i", bool: "i", str: "s", np.ndarray: "t"}.get(type(value), "ints")
    (code,) = (code for code, known in _ATTRIBUTE_FIELDS.items() if known == field)
    stored: Any = {"f": float, "i": int, "s": str.encode, "t": make_tensor, "ints": list}[field]
    return messages().AttributeProto(name=name, type=code, **{field: stored(value)})


def external_file(tensor: Any, folder: Path) -> Path:
    """Its path may not leave the folder. A link there may, as in a model hub's cache."""
    name = next((entry.value for entry in tensor.external_data if entry.key == "location"), "")
    with _reading(name):
        base = folder.resolve()
        path = Path(os.path.normpath(base / name))
        if not (path.is_relative_to(base) or path.resolve().is_relative_to(base)):
            raise InputError(f"its weights are in '{name}', outside the model's folder")
        if not path.is_file():
            raise InputError(f"its weights are in '{name}', which is not a file beside the model")
    return path


@contextmanager
def _reading(name: object) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, TypeError, OverflowError, RuntimeError):
        raise InputError(f"its weights cannot be read from {name!r}") from None


def _external_bytes(tensor: Any, folder: Path | None, size: int) -> bytes:
    if folder is None:
        raise InputError(
            "weights in an external file are supported only for initializers of a file"
        )
    path = external_file(tensor, folder)
    entries = {entry.key: entry.value for entry in tensor.external_data}
    with _reading(path.name), path.open("rb") as file:
        file.seek(int(entries.get("offset", 0)))
        length = min(int(entries.get("length", size)), size + 1, path.stat().st_size)
        reserve(length)
        return bytes(file.read(length))


def tensor_value(tensor: Any, folder: Path | None = None) -> Array:
    """Read-only. `folder` is the model's, and external weights are looked for there."""
    is_bfloat16 = tensor.data_type == BFLOAT16  # the upper half of a float32
    dtype = np.dtype(np.uint16) if is_bfloat16 else element_type(tensor.data_type)
    size = math.prod(tensor.dims) * dtype.itemsize
    raw = None
    if tensor.data_location == tensor.EXTERNAL:
        raw = _external_bytes(tensor, folder, size)
    elif tensor.HasField("raw_data"):
        reserve(min(size, MAX_SIZE))
        raw = tensor.raw_data
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError
        if raw is not None:
            flat = np.frombuffer(raw, dtype.newbyteorder("<")).astype(dtype, copy=False)
        elif dtype == np.float16:
            flat = np.array(tensor.int32_data, np.uint16).view(dtype)
        else:
            flat = np.array(getattr(tensor, _TYPES[tensor.data_type][1]), dtype)
        flat = (flat.astype(np.uint32) << 16).view(np.float32) if is_bfloat16 else flat
        flat.setflags(write=False)
        return flat.reshape(tuple(tensor.dims))
    except (ValueError, OverflowError):
        raise InputError(f"its data does not fill its shape {list(tensor.dims)}") from None


def attribute_value(attribute: Any) -> Any:
    if attribute.type not in _ATTRIBUTE_FIELDS:
        raise InputError(f"the attribute '{attribute.name}' has a type that is not supported")
    field = _ATTRIBUTE_FIELDS[attribute.type]
    value = getattr(attribute, field)
    if field == "t":
        return tensor_value(value)
    return tuple(value) if field in ("floats", "ints", "strings") else value
