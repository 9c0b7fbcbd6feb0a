"""Compiling kernels, keeping their code, and calling it."""

import ctypes
import dataclasses
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from torchlean._llvm import address_of, link_all, optimized, target
from torchlean._types import Array
from torchlean.backends._generated._cache import cached, fingerprint, is_cached

_DTYPES = {
    "i8*": np.uint8,
    "i32*": np.int32,
    "int*": np.int64,
    "float*": np.float32,
    "lanes*": np.float32,
}


@cache
def cache_key() -> str:
    folder = Path(__file__).parent
    constants = (folder.parent / name for name in ("_objectives.py", "_schedule.py"))
    sources = [*sorted(folder.glob("*.py")), *constants]
    return fingerprint(target(), *(source.read_bytes() for source in sources))


def object_code(entries: list[Callable[..., Any]]) -> bytes:
    from torchlean.search._engine._translation import translate

    return optimized(translate(entries), "", vectorize=False)


def linked(entries: list[Callable[..., Any]], code: bytes) -> list[Callable[..., int]]:
    """Each takes integers and `Record.address`es, and lets other threads run."""
    addresses = link_all(code, [entry.__name__ for entry in entries])
    return [
        ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * entry.__code__.co_argcount)(address)
        for entry, address in zip(entries, addresses, strict=True)
    ]


def is_stored() -> bool:
    return is_cached(cache_key())


def load(entries: list[Callable[..., Any]]) -> list[Callable[..., int]]:
    return linked(entries, cached(cache_key(), lambda: object_code(entries)))


class Record:
    """A dataclass as kernels read it: a word for each field. It keeps the arrays alive."""

    def __init__(self, value: Any) -> None:
        self.value, self._kept = value, list[Any]()
        fields = dataclasses.fields(value)
        self._names = [field.name for field in fields]
        self._words = np.array([self._word(f.type, getattr(value, f.name)) for f in fields])
        self.address = address_of(self._words)

    def __getitem__(self, name: str) -> int:
        """An integer, as a kernel left it."""
        return int(self._words[self._names.index(name)])

    def _word(self, annotation: Any, value: Any) -> int:
        if annotation is int:
            return int(value)
        if annotation is float:
            return int(np.float32(value).view(np.uint32))
        if isinstance(value, Record):
            self._kept.append(value)
            return value.address
        (kind,) = annotation.__metadata__
        if kind == "float**":
            self._kept.append(np.array([_address(item, np.float32) for item in value], np.int64))
            return address_of(self._kept[-1])
        return _address(value, _DTYPES[kind])


def _address(array: Array, dtype: type) -> int:
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise TypeError(f"a kernel needs a contiguous array of {dtype.__name__}")
    return address_of(array)
