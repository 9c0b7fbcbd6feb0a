"""Making and joining tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchlean._allowed import COUNT
from torchlean._errors import InputError
from torchlean.backends._capsule import device_name
from torchlean.ops._custom import Definition
from torchlean.ops._shapes import broadcast
from torchlean.ops._value import concatenate
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import FLOAT32, FLOAT64, INT64, convert, default_type, scalar_type
from torchlean.storage._storage import Storage

Size = int | Sequence[int]

float32, float64, int64, long = FLOAT32, FLOAT64, INT64, INT64


def tensor(values: Any, dtype: Any = None, device: str | None = None) -> Tensor:
    """A copy of nested lists, an array or anything with DLPack; or a vector on a `Storage`.

    Python floats make float32. `dtype` is a NumPy type, its name, or any class of numbers, such
    as Fraction. `device` is "cpu", or "cuda" or "gpu".
    """
    if device is not None:
        return tensor(values, dtype).to(device_name(device))
    if isinstance(values, Storage):
        values = Tensor(values, (len(values),), values.dtype)
    if isinstance(values, Tensor):
        return values if dtype is None else values.to(dtype)
    if isinstance(values, list | tuple) and any(isinstance(item, Tensor) for item in values):
        # Through NumPy, their derivatives would be lost.
        return tensor(stack(values), dtype)
    if hasattr(values, "__dlpack__") and not isinstance(values, np.ndarray):
        values = np.from_dlpack(values.detach().cpu() if hasattr(values, "detach") else values)
    chosen = default_type(values) if dtype is None else scalar_type(dtype)
    return Tensor._around(convert(values, chosen), chosen)


def full(shape: Size, value: Any, dtype: Any = None, device: str | None = None) -> Tensor:
    """`value` in every place."""
    return tensor(value, dtype, device).expand(shape)


def zeros(*shape: Size, dtype: Any = "float32", device: str | None = None) -> Tensor:
    """Zeros of a shape, given as sizes or as one tuple."""
    return tensor(0, dtype, device).expand(*shape)


def ones(*shape: Size, dtype: Any = "float32", device: str | None = None) -> Tensor:
    """Ones of a shape, given as sizes or as one tuple."""
    return tensor(1, dtype, device).expand(*shape)


def full_like(input: Any, fill_value: Any, *, dtype: Any = None) -> Tensor:
    """`fill_value`, with the shape, the type and the device of `input`."""
    like = tensor(input)
    return full(like.shape, fill_value, like.dtype if dtype is None else dtype, like.device)


def zeros_like(input: Any, *, dtype: Any = None) -> Tensor:
    """Zeros, with the shape, the type and the device of `input`."""
    return full_like(input, 0, dtype=dtype)


def ones_like(input: Any, *, dtype: Any = None) -> Tensor:
    """Ones, with the shape, the type and the device of `input`."""
    return full_like(input, 1, dtype=dtype)


def arange(*limits: float, dtype: Any = None, device: str | None = None) -> Tensor:
    """As `range`: a stop, or a start, a stop and perhaps a step."""
    return tensor(np.arange(*limits), dtype or default_type(sum(limits)), device)


def linspace(
    start: float, end: float, steps: int, *, dtype: Any = "float32", device: str | None = None
) -> Tensor:
    """So many evenly spaced numbers, with both ends."""
    COUNT.require("steps", steps)
    return tensor(np.linspace(start, end, steps), dtype, device)


def eye(n: int, *, dtype: Any = "float32", device: str | None = None) -> Tensor:
    """The identity matrix."""
    COUNT.require("n", n)
    return tensor(np.eye(n, dtype=int), dtype, device)


def cat(tensors: Sequence[Any], dim: int = 0) -> Tensor:
    """Join along an axis that they have."""
    if not len(tensors):
        raise InputError("there are no tensors to join")
    return concatenate([tensor(item) for item in tensors], dim)


def stack(tensors: Sequence[Any], dim: int = 0) -> Tensor:
    """Join along a new axis."""
    return cat([tensor(item).unsqueeze(dim) for item in tensors], dim)


def where(condition: Any, chosen: Any, otherwise: Any) -> Tensor:
    """`chosen` where the Boolean `condition` is true, and `otherwise` elsewhere."""
    return tensor(condition)._choose(chosen, otherwise)


def complex(real: Any, imag: Any) -> Tensor:
    """real + i·imag."""
    return tensor(real)._floating()._binary("complex", imag)


def custom(
    name: str,
    forward: Callable[..., Any],
    vjp: Callable[..., Sequence[Any]] | None = None,
    shape: Callable[..., Sequence[int]] = broadcast,
) -> Callable[..., Tensor]:
    """An op of your own, which can be run, differentiated and traced, but not bounded or saved.

    `forward(*arrays)` computes it in NumPy, in the operands' common type. `shape(*shapes)` gives
    the result's shape. `vjp(cotangent, *tensors)` returns a cotangent for each operand.
    """
    definition = Definition(name, forward, vjp)

    def apply(*operands: Any) -> Tensor:
        first, *rest = tensor(operands[0])._unified(*operands[1:])
        declared = tuple(shape(first.shape, *(item.shape for item in rest)))
        return first._op("custom", *rest, definition=definition, shape=declared)

    return apply
