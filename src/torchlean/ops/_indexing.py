"""NumPy's indexing, written in ops."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._operators import Operators
from torchlean.ops._shapes import broadcast
from torchlean.storage._scalars import INT64, kind

Ranges: TypeAlias = tuple[tuple[int, int, int], ...]
"""For each axis: the first position, how many are taken, and the step."""


def slice_ranges(shape: Shape, key: Sequence[slice]) -> Ranges:
    whole = [*key, *[slice(None)] * (len(shape) - len(key))]
    taken = (range(size)[part] for size, part in zip(shape, whole, strict=True))
    return tuple((r.start if r else 0, len(r), r.step if len(r) > 1 else 1) for r in taken)


def as_slices(ranges: Ranges) -> tuple[slice, ...]:
    ends = ((start, start + count * step, step) for start, count, step in ranges)
    return tuple(slice(start, stop if stop >= 0 else None, step) for start, stop, step in ends)


def index(value: Any, key: Any) -> Any:
    """`value` is a Value, which is defined with the help of this."""
    parts = _spelled_out(key if isinstance(key, tuple) else (key,), value.shape)
    fancy = any(isinstance(part, np.ndarray | Operators) for part in parts)
    slices: list[slice] = []
    picks: dict[int, Any] = {}
    shape: list[int] = []
    for part in parts:
        if part is None:
            shape.append(1)
            continue
        size = value.shape[len(slices)]
        if isinstance(part, slice):
            slices.append(part)
            shape.append(len(range(size)[part]))
        elif fancy:
            slices.append(slice(None))
            picks[len(shape)] = part if isinstance(part, Operators) else _in_range(part, size)
            shape.append(size)
        else:
            at = int(_in_range(part, size))
            slices.append(slice(at, at + 1))
    basic = value._sliced(slice_ranges(value.shape, slices)).reshape(shape)
    return _pick(basic, picks) if picks else basic


class _MaskAxis(NamedTuple):
    positions: Array
    size: int


def _spelled_out(key: tuple[Any, ...], shape: Shape) -> list[Any]:
    """With positions for masks, and slices for the ellipsis and the axes left out."""
    parts: list[Any] = []
    for part in key:
        if part is None or part is Ellipsis or type(part) is int or isinstance(part, np.integer):
            parts.append(part)
        elif isinstance(part, slice):
            parts.append(_checked(part))
        elif isinstance(part, Operators) and kind(part.dtype) in "iu":
            parts.append(part.to(INT64))
        elif (array := np.asarray(part)).dtype == bool:
            if not array.ndim:
                raise InputError("a mask needs an axis")
            parts.extend(map(_MaskAxis, array.nonzero(), array.shape))
        elif array.dtype.kind in "iu" or not array.size:
            parts.append(array.astype(np.int64))
        else:
            raise InputError(f"an index must be an integer or a mask, not {array.dtype}")
    spare = len(shape) - sum(part is not None and part is not Ellipsis for part in parts)
    gaps = [at for at, part in enumerate(parts) if part is Ellipsis] or [len(parts)]
    if spare < 0 or len(gaps) > 1:
        raise InputError("there are too many indices")
    parts[gaps[0] : gaps[0] + 1] = [slice(None)] * spare
    for part, size in zip((part for part in parts if part is not None), shape, strict=True):
        if isinstance(part, _MaskAxis) and part.size != size:
            raise InputError(f"a mask of size {part.size} does not fit an axis of size {size}")
    return [part.positions if isinstance(part, _MaskAxis) else part for part in parts]


def _checked(part: slice) -> slice:
    try:
        part.indices(0)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError(f"{part} must hold integers, and a step other than 0") from None
    return part


def _in_range(positions: Any, size: int) -> Any:
    array = np.asarray(positions)
    wrong = array[(array < -size) | (array >= size)]
    if wrong.size:
        raise InputError(f"index {wrong[0]} is out of range for an axis of size {size}")
    return np.where(array < 0, array + size, array)


def _pick(value: Any, picks: dict[int, Any]) -> Any:
    axes = list(picks)
    others = [axis for axis in range(value.ndim) if axis not in picks]
    # Adjacent indices leave their axes in place; scattered ones put them first.
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    moved = value.permute(*others[:first], *axes, *others[first:])
    before, after = moved.shape[:first], moved.shape[first + len(axes) :]
    length = math.prod(value.shape[axis] for axis in axes)
    shape = broadcast(*(pick.shape for pick in picks.values()))
    flat: Any = 0
    for axis, pick in picks.items():
        size = value.shape[axis]
        if isinstance(pick, Operators):
            # One out of range must not land in a neighbour's row.
            inside = (pick >= -size) & (pick < size)
            pick = (pick % max(size, 1)).where(inside, length)
        flat = flat * size + pick
    if not isinstance(flat, Operators):
        positions = tuple(np.ravel(flat).tolist())
        merged = moved.reshape(*before, length, *after)
        return merged._op("take", axis=first, indices=positions, index_shape=shape)
    rows, count = math.prod(before), math.prod(shape)
    table = moved.reshape(rows, length, math.prod(after))
    positions = flat.reshape(1, count).expand(rows, count)  # type: ignore[attr-defined]
    return table._op("gather", positions).reshape(*before, *shape, *after)
