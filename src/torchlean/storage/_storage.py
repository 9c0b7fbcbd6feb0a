"""A flat row-major buffer that behaves as a value."""

import threading
from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.storage._history import History
from torchlean.storage._scalars import DType, same_type, scalar_type, type_name
from torchlean.storage._values import identical, natural, position, scalar

T = TypeVar("T")

_OWN: dict[type, type["Storage"]] = {}
_LOCK = threading.RLock()
"""Held from deciding that a buffer may be read or written until that is done."""
_MOST_RESERVED = 2**20
"""Capacity cannot be observed, not even by running out of memory."""


class Storage:
    """The elements of a tensor. No operation changes what another holder sees.

    Machine types are packed, and any other scalar sits in an array of objects. To give a scalar
    type a buffer of its own, write `class X(Storage, scalar=T)` with `allocate`, `read` and
    `write`: every storage and tensor of T made afterwards is on it.
    """

    __slots__ = ("_flat", "_history", "_size", "_stamp", "dtype")

    device = "cpu"
    dtype: DType
    _flat: Array | None
    _history: History | None
    _size: int
    _stamp: int

    def __init_subclass__(cls, scalar: type | None = None) -> None:
        if scalar is None:
            return
        if not isinstance(scalar_type(scalar), type):
            raise InputError(f"{type_name(scalar_type(scalar))} already has a packed storage")
        hooks = ("allocate", "read", "write")
        missing = [name for name in hooks if getattr(cls, name) is getattr(Storage, name)]
        if missing:
            raise InputError(f"{cls.__name__} must define {' and '.join(missing)}")
        _OWN[scalar] = cls

    def __init__(self, *arguments: Any, **options: Any) -> None:
        raise InputError("make a Storage with Storage.empty, Storage.of_array or Storage.of_fn")

    def allocate(self, capacity: int) -> Any:
        """For a subclass to define: a mutable buffer with room for so many scalars."""
        raise NotImplementedError

    def read(self, buffer: Any, index: int) -> Any:
        """For a subclass to define: the scalar last written at `index`."""
        raise NotImplementedError

    def write(self, buffer: Any, index: int, value: Any) -> None:
        """For a subclass to define: put a scalar at `index`, or raise and change nothing."""
        raise NotImplementedError

    @staticmethod
    def empty(dtype: Any, capacity: int = 0) -> "Storage":
        """No elements. `capacity` is a hint."""
        dtype = scalar_type(dtype)
        chosen = _OWN.get(dtype, Generic) if isinstance(dtype, type) else Packed
        return chosen._blank(dtype, min(natural(capacity, "a capacity"), _MOST_RESERVED))

    @staticmethod
    def of_array(values: Iterable[Any], dtype: Any) -> "Storage":
        """A copy of a flat sequence."""
        dtype = scalar_type(dtype)
        if isinstance(values, np.ndarray) and values.ndim == 1 and same_type(values.dtype, dtype):
            return adopt(values.copy(), dtype)
        items = (scalar(value, dtype) for value in values)
        return adopt(np.fromiter(items, object if isinstance(dtype, type) else dtype), dtype)

    @staticmethod
    def of_fn(size: int, function: Callable[[int], Any], dtype: Any) -> "Storage":
        """function(0), …, function(size − 1), called in that order."""
        return Storage.of_array(map(function, range(natural(size, "a size"))), dtype)

    def __len__(self) -> int:
        return self._size

    def get(self, index: int) -> Any:
        """A negative index is an error."""
        at = position(index, self._size)
        with _LOCK:
            return self.read(self._current().buffer, at)

    def to_array(self) -> list[Any]:
        """A new list of the elements."""
        with _LOCK:
            buffer = self._current().buffer
            return [self.read(buffer, at) for at in range(self._size)]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.to_array())

    def foldl(self, step: Callable[[T, Any], T], init: T) -> T:
        """step(… step(step(init, first), second) …, last)."""
        return reduce(step, self.to_array(), init)

    def push(self, value: Any) -> "Storage":
        """With one more element at the end."""
        value = scalar(value, self.dtype)
        with _LOCK:
            history = self._with_room(1)
            self.write(history.buffer, self._size, value)
            history.used += 1
            return self._newest(history)

    def set(self, index: int, value: Any) -> "Storage":
        """With one element replaced."""
        at, value = position(index, self._size), scalar(value, self.dtype)
        with _LOCK:
            history = self._current()
            if not history.may_overwrite(self._size):
                history = self._copied(history, self._size)
            before = self.read(history.buffer, at)
            self.write(history.buffer, at, value)
            history.undo.append((at, before))
            return self._newest(history)

    def copy_at(self, index: int, out: "Storage") -> "Storage":
        """`out`, followed by this storage's element at `index`."""
        at = position(index, self._size)
        return self.append_slice(at, at + 1, out)

    def append_slice(self, start: int, stop: int, out: "Storage") -> "Storage":
        """`out`, followed by this storage's elements from `start` up to `stop` or its end."""
        if not isinstance(out, Storage) or not same_type(out.dtype, self.dtype):
            raise InputError(f"out must be a storage of {type_name(self.dtype)}")
        start, stop = natural(start, "start"), min(natural(stop, "stop"), self._size)
        if start >= stop:
            return out
        with _LOCK:
            piece = self._slice(self._current().buffer, start, stop)
            history = out._with_room(stop - start)
            out._fill(history.buffer, out._size, piece)
            history.used += stop - start
            return out._newest(history)

    def gather(self, size: int, index: Callable[[int], int]) -> "Storage":
        """The elements at index(0), …, index(size − 1)."""
        places = [position(index(k), self._size) for k in range(natural(size, "a size"))]
        with _LOCK:
            return adopt(self._picked(self._current().buffer, places), self.dtype)

    def __eq__(self, other: object) -> bool:
        """By bits: a NaN equals itself, and −0 differs from +0."""
        if not isinstance(other, Storage):
            return NotImplemented
        if not same_type(self.dtype, other.dtype) or len(self) != len(other):
            return False
        if isinstance(self.dtype, type) or self.dtype.char in "gG":  # long doubles have padding
            return all(map(identical, self, other))
        return self._elements().tobytes() == other._elements().tobytes()

    def __hash__(self) -> int:
        return hash((type_name(self.dtype), self._size))

    def __reduce__(self) -> tuple[Any, ...]:
        return adopt, (self._elements(), self.dtype)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} storage of {self._size} {type_name(self.dtype)}>"

    def _elements(self) -> Array:
        """Flat, read-only and never changed afterwards."""
        elements = np.fromiter(self.to_array(), object, self._size)
        elements.setflags(write=False)
        return elements

    @classmethod
    def _blank(cls, dtype: DType, capacity: int) -> "Storage":
        blank = object.__new__(cls)
        blank.dtype = dtype
        return blank._newest(History(blank.allocate(capacity), capacity, 0))

    def _newest(self, history: History) -> "Storage":
        made = object.__new__(self._host_class())
        made.dtype, made._flat, made._history = self.dtype, None, history
        made._size, made._stamp = history.used, len(history.undo)
        return made

    def _host_class(self) -> type["Storage"]:
        return type(self)

    def _current(self) -> History:
        """A history whose buffer starts with this value's elements, as they are now."""
        history = self._history
        if history is None:
            history = History(self._elements(), self._size, self._size, frozen=True)
        elif self._stamp != len(history.undo):
            later, history = history.undo[self._stamp :], self._copied(history, self._size)
            for at, before in reversed(later):
                if at < self._size:
                    self.write(history.buffer, at, before)
        self._history, self._stamp = history, len(history.undo)
        return history

    def _with_room(self, count: int) -> History:
        history = self._current()
        if history.may_append(self._size, count):
            return history
        return self._copied(history, max(2 * self._size, self._size + count, 8))

    def _copied(self, history: History, capacity: int) -> History:
        buffer = self.allocate(capacity)
        self._fill(buffer, 0, self._slice(history.buffer, 0, self._size))
        return History(buffer, capacity, self._size)

    def _slice(self, buffer: Any, start: int, stop: int) -> Array:
        return self._picked(buffer, range(start, stop))

    def _picked(self, buffer: Any, places: Iterable[int]) -> Array:
        return np.fromiter((self.read(buffer, at) for at in places), object)

    def _fill(self, buffer: Any, start: int, values: Array) -> None:
        for at, value in enumerate(values, start):
            self.write(buffer, at, scalar(value, self.dtype))


class Packed(Storage):
    """A NumPy array of a machine type."""

    __slots__ = ()

    def allocate(self, capacity: int) -> Array:
        return np.empty(capacity, self.dtype)

    def read(self, buffer: Array, index: int) -> Any:
        return buffer[index]

    def write(self, buffer: Array, index: int, value: Any) -> None:
        buffer[index] = value

    def _elements(self) -> Array:
        flat = self._flat
        if flat is None:
            with _LOCK:
                history = self._current()
                history.frozen = True
                flat = history.buffer[: self._size]
                flat.setflags(write=False)
                self._flat = flat
        return flat

    def _slice(self, buffer: Array, start: int, stop: int) -> Array:
        return buffer[start:stop]

    def _picked(self, buffer: Array, places: Iterable[int]) -> Array:
        return buffer[np.fromiter(places, np.intp)]

    def _fill(self, buffer: Array, start: int, values: Array) -> None:
        buffer[start : start + len(values)] = values


class Generic(Packed):
    """A NumPy array of objects."""

    __slots__ = ()

    def allocate(self, capacity: int) -> Array:
        return np.empty(capacity, object)


def adopt(elements: Array, dtype: DType) -> Storage:
    """The storage of `dtype` around a flat contiguous array that nobody will write to."""
    made: Storage
    if not isinstance(dtype, type):
        made = object.__new__(Packed)
    elif dtype in _OWN:
        return _encoded(elements, dtype)
    else:
        made = object.__new__(Generic)
    elements.setflags(False)  # type: ignore[call-arg]  # the keyword costs three times as much
    made.dtype, made._flat, made._history, made._size = dtype, elements, None, elements.size
    return made


def _encoded(elements: Array, dtype: type) -> Storage:
    blank = _OWN[dtype]._blank(dtype, elements.size)
    history = blank._current()
    blank._fill(history.buffer, 0, elements)
    history.used = elements.size
    return blank._newest(history)
