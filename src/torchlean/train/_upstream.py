"""The two checkpoint forms of TorchLean's Lean library. They hold tensors in order, unnamed."""

import math
import re
from typing import Any

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import decoded
from torchlean._limits import MAX_RANK
from torchlean._types import Array
from torchlean.formats._json import parsed_json, require_version

_MAGIC = b"TLSF32B"
_OPENS_AN_OBJECT = re.compile(rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*\{")
_REAL_TAGS = {"torchlean_state_bits_v1": 8, "torchlean_state_float32_bits_v1": 4}
_TAGS = {tag: np.dtype(f"f{size}") for tag, size in _REAL_TAGS.items()} | {
    f"torchlean_state_complex_v1({tag})": np.dtype(f"c{2 * size}")
    for tag, size in _REAL_TAGS.items()
}


def decode_upstream(data: bytes) -> list[Array] | None:
    """None if the data is in neither form."""
    if data.startswith(_MAGIC):
        return _binary(data)
    # Safetensors starts with a length, whose upper half is zero.
    if b"\0\0\0\0" not in data[:8] and _OPENS_AN_OBJECT.match(data):
        return _json(parsed_json(decoded(data)))
    return None


def _binary(data: bytes) -> list[Array]:
    position = len(_MAGIC)

    def take(dtype: str, count: int) -> Array:
        nonlocal position
        start, position = position, position + count * np.dtype(dtype).itemsize
        if position > len(data):
            raise InputError("the file ends too early")
        return np.frombuffer(data, dtype, count, start)

    def word() -> int:
        return int(take("<u8", 1)[0])

    require_version("a binary32 checkpoint", word(), 1)
    arrays = []
    for number in range(word()):
        with located(f"tensor {number}"):
            shape = take("<u8", word()).tolist()
            arrays.append(_shaped(take("<f4", word()), shape))
    if position != len(data):
        raise InputError(f"{len(data) - position} bytes follow the last tensor")
    return arrays


def _json(document: Any) -> list[Array]:
    if not isinstance(document, dict):
        raise InputError("it must be a JSON object")
    tag, state = document.get("format"), document.get("state")
    if not isinstance(tag, str) or tag not in _TAGS:
        raise InputError(f"a checkpoint of unknown format {tag!r}")
    if not isinstance(state, list):
        raise InputError("'state' must be a list")
    arrays = []
    for number, entry in enumerate(state):
        with located(f"tensor {number}"):
            arrays.append(_from_bits(entry, _TAGS[tag]))
    return arrays


def _from_bits(entry: Any, dtype: np.dtype[Any]) -> Array:
    if not (isinstance(entry, dict) and isinstance(words := entry.get("values"), list)):
        raise InputError("it has no list of values")
    if dtype.kind == "c":
        if not all(isinstance(pair, list) and len(pair) == 2 for pair in words):
            raise InputError("a complex value must be a pair")
        words = [word for pair in words for word in pair]
    bits = np.finfo(dtype).bits
    if not _are_words(words, bits):
        raise InputError(f"its values must be unsigned integers of {bits} bits")
    return _shaped(np.array(words, f"uint{bits}").view(dtype), entry.get("shape"))


def _are_words(items: Any, bits: int) -> bool:
    limit = 2**bits
    return isinstance(items, list) and all(type(n) is int and 0 <= n < limit for n in items)


def _shaped(flat: Array, shape: Any) -> Array:
    if not _are_words(shape, 63) or len(shape) > MAX_RANK:
        raise InputError("its shape is damaged")
    if math.prod(shape) != flat.size or math.prod(filter(None, shape)) >= 2**56:
        raise InputError(f"{flat.size} values do not make shape {shape}")
    return flat.reshape(shape)
