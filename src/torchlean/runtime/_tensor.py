"""The Tensor, and the one path by which every op reaches the tapes, the tracer and a kernel."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, Self, cast

import numpy as np

from torchlean._display import Displayed
from torchlean._errors import InputError, located
from torchlean._types import Array, Shape
from torchlean.backends._capsule import names_device
from torchlean.backends._dispatch import Prepared, move, prepare_op
from torchlean.ops._op import OPS, Op, Use
from torchlean.runtime._habits import Habits
from torchlean.runtime._recording import LISTENERS
from torchlean.storage._scalars import DType, convert, kind, type_name
from torchlean.storage._storage import Storage, adopt

_NO_VALUES = "a traced tensor has no values to read or to branch on; use where() to choose"


class Untraceable(InputError):
    """A function does something that a graph cannot hold."""


class Tensor(Habits, Displayed):
    """An immutable array on a flat row-major `Storage`. Make one with `torchlean.tensor`."""

    __slots__ = ("__weakref__", "_cell", "_storage", "dtype", "shape")

    def __init__(self, storage: Storage | None, shape: Shape, dtype: DType) -> None:
        self._storage, self.shape, self.dtype = storage, shape, dtype
        self._cell: Any = None

    @property
    def storage(self) -> Storage:
        if self._storage is None:
            raise Untraceable(_NO_VALUES)
        return self._storage

    @property
    def device(self) -> str:
        return "cpu" if self._storage is None else self._storage.device

    def to(self, dtype: Any) -> Self:
        """The same values in another scalar type, or on a device: "cpu", or "cuda" or "gpu"."""
        if not names_device(dtype):
            return super().to(dtype)
        if self._storage is None:
            return self  # a graph is the same on every device
        storage = move(self._storage, self.shape, dtype)
        if storage is self._storage:
            return self
        moved = type(self)(storage, self.shape, self.dtype)
        use: Use[Tensor] = Use((self,), {"shape": self.shape}, moved)
        if LISTENERS.tracer is not None:
            LISTENERS.tracer.record(OPS["reshape"], use)
        for tape in LISTENERS.tapes:
            if tape.follows(use.operands, self.dtype):
                tape.record(OPS["reshape"], use)
        return moved

    def cpu(self) -> Self:
        return self.to("cpu")

    def _emit(self, op: str, operands: Sequence[Self], attributes: Mapping[str, Any]) -> Self:
        shapes, dtypes, storages = _unzipped(operands)
        definition, shape, dtype, run = _outline(op, shapes, dtypes, *attributes.items())
        tapes, tracer = LISTENERS.tapes, LISTENERS.tracer
        if tapes:
            tapes = tuple([tape for tape in tapes if tape.follows(operands, dtype)])
            for tape in reversed(tapes):
                if (other := tape.instead(definition, operands, attributes)) is not None:
                    return cast(Self, other)
        storage = None
        for given in storages:
            if given is None:
                if tracer is None:
                    raise Untraceable(_NO_VALUES)
                break
        else:
            storage = run(storages, attributes)
        result = type(self)(storage, shape, dtype)
        if tapes or tracer is not None:
            use: Use[Tensor] = Use(operands, attributes, result)
            if tracer is not None:
                tracer.record(definition, use)
            for tape in tapes:
                tape.record(definition, use)
        return result

    def _unified(self, *others: Any) -> list[Self]:
        if len(others) == 1:  # the usual cases, which need no promotion
            (other,), dtype = others, self.dtype
            if type(other) is type(self) and other.dtype is dtype:
                return [self, other]
            if type(other) in (float, int) and kind(dtype) == "f":
                return [self, self._constant(other, dtype)]
        elif all(type(other) is type(self) and other.dtype is self.dtype for other in others):
            return [self, *others]
        return super()._unified(*others)

    def _constant(self, values: Any, dtype: DType) -> Self:
        if type(values) in (float, int, bool) and not isinstance(dtype, type):
            return type(self)(_number(values, values == 0 and repr(values), dtype), (), dtype)
        if isinstance(values, type(self)):
            return values.to(dtype)
        return self._around(convert(values, dtype), dtype)

    @classmethod
    def _around(cls, array: Array, dtype: DType) -> Self:
        """Without a copy: `array` is contiguous, and nobody will write to it."""
        return cls(adopt(array.reshape(-1), dtype), array.shape, dtype)

    def _twin(self) -> Self:
        """An equal tensor that a tape can tell from this one."""
        return self._op("reshape", shape=self.shape)

    def numpy(self) -> Array:
        """A read-only view of the values, downloaded if need be. Copy it to change it."""
        if any(tape.follows([self], self.dtype) for tape in LISTENERS.tapes):
            raise InputError("NumPy would lose this tensor's derivative; call detach() first")
        return self._values()

    def _values(self) -> Array:
        return self.storage._elements().reshape(self.shape)

    def tolist(self) -> Any:
        return self._taken_out().tolist()

    def item(self) -> Any:
        if self.numel() != 1:
            raise InputError(f"a tensor of shape {list(self.shape)} is not one number")
        return self._taken_out().item()

    def _taken_out(self) -> Array:
        for tape in LISTENERS.tapes:
            tape.reading(self)
        return self._values()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        # A consumer may ignore the read-only flag, so it shares memory only if it insists.
        shared = options.get("copy") is False
        return (self.numpy() if shared else self.numpy().copy()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError("a tensor is a value and cannot be changed; use where() or cat()")

    def __reduce__(self) -> tuple[Any, ...]:
        return self._around, (self._values(), self.dtype)

    def __deepcopy__(self, memo: Any) -> Self:
        return type(self)(self.storage, self.shape, self.dtype)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        scalar = f"dtype={type_name(self.dtype)}"
        if self._storage is None:
            return f"tensor(<traced>, shape={self.shape}, {scalar})"
        values = np.array2string(self._values(), separator=", ", prefix="tensor(")
        shape = "" if math.prod(self.shape) else f", shape={self.shape}"
        device = "" if self.device == "cpu" else f", device={self.device!r}"
        return f"tensor({values}{shape}, {scalar}{device})"


def _unzipped(operands: Sequence[Tensor]) -> Any:
    """Their shapes, types and storages. Spelled out, since every op comes through here."""
    if len(operands) == 1:
        (a,) = operands
        return (a.shape,), (a.dtype,), (a._storage,)
    if len(operands) == 2:
        a, b = operands
        return (a.shape, b.shape), (a.dtype, b.dtype), (a._storage, b._storage)
    return zip(*[(item.shape, item.dtype, item._storage) for item in operands], strict=True)


@lru_cache(maxsize=2048)
def _outline(
    name: str, shapes: tuple[Shape, ...], dtypes: tuple[DType, ...], *attributes: tuple[str, Any]
) -> tuple[Op, Shape, DType, Prepared]:
    op, named = OPS[name], dict(attributes)
    with located(name):
        shape, dtype = op.shape(shapes, named), op.dtype(dtypes, named)
    return op, shape, dtype, prepare_op(op, shapes, dtypes, named, dtype)


@lru_cache(maxsize=512, typed=True)
def _number(value: float, which_zero: object, dtype: np.dtype[Any]) -> Storage:
    return adopt(convert(value, dtype).reshape(1), dtype)
