"""Named tensors and a header, in safetensors."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from torchlean._errors import InputError
from torchlean._files import FilePath, write_bytes
from torchlean._types import Array
from torchlean.formats._container import as_pairs, require_version
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import kind, type_name
from torchlean.train._log import parsed_json

WEIGHTS, CHECKPOINT = "torchlean-weights", "torchlean-checkpoint"
VERSION = 1

_HEADER = "torchlean"
"""One entry, because safetensors writes several in an order that changes from run to run."""

_TYPES = {"BOOL": "?", "C64": "<c8"} | {
    f"{letter.upper()}{8 * size}": f"<{letter}{size}"
    for letter, sizes in (("f", (2, 4, 8)), ("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)))
    for size in sizes
}


def write_tensors(path: FilePath, tensors: Mapping[str, Tensor], header: dict[str, Any]) -> None:
    """A complex tensor gets a last axis of two: safetensors has no complex128."""
    arrays, paired = {}, []
    for name, value in tensors.items():
        if kind(value.dtype) == "O":
            raise InputError(f"'{name}' holds {type_name(value.dtype)}, which cannot be saved")
        arrays[name] = as_pairs(value.numpy())
        if kind(value.dtype) == "c":
            paired.append(name)
    text = json.dumps(header | {"version": VERSION, "complex": paired})
    write_bytes(path, safetensors.numpy.save(arrays, {_HEADER: text}))


def decode_tensors(data: bytes) -> tuple[dict[str, Array], dict[str, Any]]:
    """The header is empty if someone else wrote the file."""
    try:
        entries = safetensors.deserialize(data)  # type: ignore[no-untyped-call, unused-ignore]
    except safetensors.SafetensorError:
        raise InputError("not a file of weights, or a damaged one") from None
    metadata = parsed_json(data[8 : 8 + int.from_bytes(data[:8], "little")]).get("__metadata__")
    header = parsed_json((metadata or {}).get(_HEADER, "{}"))
    if not isinstance(header, dict) or header.get("format", WEIGHTS) not in (WEIGHTS, CHECKPOINT):
        raise InputError("not a file of weights: a safetensors file of another kind")
    require_version("a file", header.get("version", VERSION), VERSION)
    arrays = {name: _array(name, entry) for name, entry in entries}
    try:
        for name in header.get("complex", []):
            pairs = arrays[name]
            arrays[name] = pairs.view(f"<c{2 * pairs.itemsize}").squeeze(-1)
    except (KeyError, TypeError, ValueError):
        raise InputError("its list of complex tensors is damaged") from None
    return arrays, header


def _array(name: str, entry: dict[str, Any]) -> Array:
    if entry["dtype"] == "BF16":  # the upper half of a float32
        words = np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16
        return words.view(np.float32).reshape(entry["shape"])
    if entry["dtype"] not in _TYPES:
        raise InputError(f"'{name}' has type {entry['dtype']}, which cannot be read")
    return np.frombuffer(entry["data"], _TYPES[entry["dtype"]]).reshape(entry["shape"])
