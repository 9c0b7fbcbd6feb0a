"""What a translation read from outside its arguments. It holds while those reads give the same."""

from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from torchlean.floats._float import Float
from torchlean.runtime._tensor import Tensor
from torchlean.storage._values import identical

_BY_VALUE = (int, float, str, range, MethodType, np.generic, Float)


class Captured:
    """A lambda is made anew each time its line runs, so `root` stands for any of the same code."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._reads: dict[Any, tuple[Callable[..., Any], Any, tuple[Any, ...], Any]] = {}
        self.tensor_types: set[np.dtype[Any]] = set()
        """Of the tensors of rank 0 that were read as numbers."""

    def read(self, reader: Callable[..., Any], owner: Any, *keys: Any) -> Any:
        value = reader(owner, *keys)
        source = None if owner is self._root and isinstance(owner, FunctionType) else owner
        self._reads[reader, id(owner), *map(id, keys)] = reader, source, keys, value
        if isinstance(value, Tensor) and not value.shape:
            self.tensor_types.add(value._values().dtype)
            return value._values()[()]
        return value

    def hold_for(self, root: Any) -> bool:
        try:
            for reader, owner, keys, before in self._reads.values():
                now = reader(root if owner is None else owner, *keys)
                if now is not before and not _alike(now, before):
                    return False
        except (LookupError, AttributeError, TypeError, ValueError):
            return False
        return True


def global_of(function: Any, name: str) -> Any:
    scope = function.__globals__
    return scope[name] if name in scope else function.__builtins__[name]


def cell_of(function: FunctionType, index: int) -> Any:
    return (function.__closure__ or ())[index].cell_contents


def default_of(function: FunctionType, name: str) -> Any:
    code = function.__code__
    names = reversed(code.co_varnames[: code.co_argcount])
    positional = dict(zip(names, reversed(function.__defaults__ or ()), strict=False))
    return (positional | (function.__kwdefaults__ or {}))[name]


def _alike(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, tuple):
        return len(one) == len(other) and all(map(_alike, one, other))
    if isinstance(one, Tensor) and not one.shape and not other.shape:
        return _alike(one._values()[()], other._values()[()])
    return one is other or (isinstance(one, _BY_VALUE) and identical(one, other))
