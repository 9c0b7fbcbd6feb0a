"""Our own files: safetensors, whose header names the kind of file and its version."""

import json
from collections.abc import Mapping

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from torchlean._errors import InputError
from torchlean._types import Array


def pack(kind: str, version: int, tables: Mapping[str, Array], header: Mapping[str, str]) -> bytes:
    arrays = {name: np.asarray(table, order="C") for name, table in tables.items()}
    stamp = {"format": f"torchlean-{kind}", "version": str(version)}
    return safetensors.numpy.save(arrays, stamp | dict(header))


def unpack(kind: str, version: int, data: bytes) -> tuple[dict[str, Array], dict[str, str]]:
    """The tables and the header."""
    try:
        tables = safetensors.numpy.load(data)
        length = int.from_bytes(data[:8], "little")
        header = json.loads(data[8 : 8 + length]).get("__metadata__") or {}
    except (SafetensorError, ValueError, KeyError, TypeError):
        raise InputError(f"not a {kind}, or a damaged one") from None
    if header.get("format") != f"torchlean-{kind}":
        raise InputError(f"not a {kind}: a safetensors file of another kind")
    require_version(f"a {kind}", header.get("version"), str(version))
    return tables, header


def require_version(what: str, found: object, known: object) -> None:
    if found != known:
        raise InputError(f"{what} of version {found}; this torchlean reads version {known}")


def as_pairs(value: Array) -> Array:
    """Complex numbers as a last axis of two floats, since safetensors may have no type for them."""
    return np.stack([value.real, value.imag], -1) if value.dtype.kind == "c" else value
