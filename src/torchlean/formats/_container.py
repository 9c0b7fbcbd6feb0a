"""Our files of tensors: safetensors, with a header in JSON."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from torchlean._errors import InputError
from torchlean._limits import MAX_RANK
from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.formats._json import parsed_json, require_version, stamp

_HEADER = "torchlean"
"""One entry, because safetensors writes several in an order that changes from run to run."""
_TYPES = {"BOOL": "?", "C64": "<c8"} | {
    f"{letter.upper()}{8 * size}": f"<{letter}{size}"
    for letter, sizes in (("f", (2, 4, 8)), ("i", (1, 2, 4, 8)), ("u", (1, 2, 4, 8)))
    for size in sizes
}


def pack(kind: str, version: int, tables: Mapping[str, Array], header: Mapping[str, Any]) -> bytes:
    arrays = {name: np.asarray(table, order="C") for name, table in tables.items()}
    return safetensors.numpy.save(
        arrays, {_HEADER: json.dumps(stamp(kind, version) | dict(header))}
    )


def unpack(kind: str, version: int, data: bytes) -> tuple[dict[str, Array], dict[str, Any]]:
    tables, header = unpack_any(f"a {kind}", data)
    if header.get("format") != stamp(kind)["format"]:
        raise InputError(f"not a {kind}: a safetensors file of another kind")
    require_version(f"a {kind}", header.get("version"), version)
    return tables, header


def unpack_any(expected: str, data: bytes) -> tuple[dict[str, Array], dict[str, Any]]:
    """The tables, and the header, which is empty if someone else wrote the file."""
    reserve(len(data))
    try:
        entries = safetensors.deserialize(data)  # type: ignore[no-untyped-call, unused-ignore]
    except safetensors.SafetensorError:
        raise InputError(f"not {expected}, or a damaged one") from None
    metadata = parsed_json(data[8 : 8 + int.from_bytes(data[:8], "little")]).get("__metadata__")
    header = parsed_json((metadata or {}).get(_HEADER, "{}"))
    if not isinstance(header, dict):
        raise InputError(f"not {expected}: a safetensors file of another kind")
    return {name: _array(name, entry) for name, entry in entries}, header


def _array(name: str, entry: dict[str, Any]) -> Array:
    if entry["dtype"] == "BF16":  # the upper half of a float32
        flat = (np.frombuffer(entry["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    elif entry["dtype"] in _TYPES:
        flat = np.frombuffer(entry["data"], _TYPES[entry["dtype"]])
    else:
        raise InputError(f"'{name}' has type {entry['dtype']}, which cannot be read")
    try:
        return flat.reshape(entry["shape"])
    except ValueError:
        raise InputError(f"'{name}' has over {MAX_RANK} axes, or one that is too long") from None


def as_pairs(value: Array) -> Array:
    """Complex numbers as a last axis of two floats, since safetensors may have no type for them."""
    return np.stack([value.real, value.imag], -1) if value.dtype.kind == "c" else value
