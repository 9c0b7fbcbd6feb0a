"""Batches, as pure functions of a seed and a step, so that a resumed run sees the same ones."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import DType, kind, promote

TRAINING, EVALUATION, NOISE = 1, 2, 3
"""Streams of random numbers."""

_ROWS_AT_ONCE = 4096
"""Short epochs are shuffled several at a time: making a generator takes as long as a small step."""


class Form(NamedTuple):
    """How many tensors x and y are: None for a bare one, and for y, 0 for none at all."""

    inputs: int | None
    targets: int | None

    def split(self, parts: Any) -> tuple[Any, Any]:
        cut = 1 if self.inputs is None else self.inputs
        x = parts[0] if self.inputs is None else tuple(parts[:cut])
        return x, parts[cut] if self.targets is None else tuple(parts[cut:]) or None


Batch: TypeAlias = tuple[Form, list[Any]]

_PLAIN = Form(None, None)


def flattened(x: Any, y: Any) -> Batch:
    if not (isinstance(x, tuple) or isinstance(y, tuple) or y is None):
        return _PLAIN, [x, y]
    sides = x, () if y is None else y
    form = Form(*(len(side) if isinstance(side, tuple) else None for side in sides))
    return form, [item for side in sides for item in (side if isinstance(side, tuple) else [side])]


class Converter:
    """Floats that are not in a Tensor take the precision of the model's parameters."""

    def __init__(self, precision: DType) -> None:
        self._precision = np.finfo(precision).dtype if isinstance(precision, np.dtype) else None
        self._types: dict[DType, DType] = {}

    def __call__(self, item: Any) -> Tensor:
        dtype = self._types.get(item.dtype) if type(item) is np.ndarray else None
        if dtype is not None:
            return Tensor._around(item.astype(dtype, "C"), dtype)
        if isinstance(item, Tensor):
            return item
        made = tensor(item)
        dtype = made.dtype
        if self._precision is not None and kind(dtype) in "fc":
            dtype = promote(self._precision, dtype, weak=True)
        if type(item) is np.ndarray and isinstance(dtype, np.dtype):
            self._types[item.dtype] = dtype
        return tensor(item, dtype) if isinstance(item, list) else made.to(dtype)


def row_count(parts: list[Any]) -> int:
    counts = [part.shape[0] if part.shape else 0 for part in parts]
    if not counts or not counts[0] or len(set(counts)) > 1:
        shapes = " and ".join(str(list(part.shape)) for part in parts)
        raise InputError(f"inputs and targets need equally many rows, at least one, not {shapes}")
    return int(counts[0])


def shuffled(x: Any, y: Any, batch_size: int, seed: int) -> Callable[[int], Batch]:
    """Each epoch has an order of its own, and leaves out the rows that fill no whole batch."""
    form, arrays = _arrays(x, y)
    rows = row_count(arrays)
    if rows <= batch_size:
        return lambda step: (form, arrays)
    epochs, per_epoch = max(1, _ROWS_AT_ONCE // rows), rows // batch_size
    known = -1
    picks: Array = np.empty(0, int)

    def batch(step: int) -> Batch:
        nonlocal known, picks
        block, place = divmod(step, epochs * per_epoch)
        if block != known:
            random = np.random.default_rng([seed, TRAINING, block])
            orders = random.permuted(np.tile(np.arange(rows), (epochs, 1)), axis=1)
            known, picks = block, orders[:, : per_epoch * batch_size].reshape(-1, batch_size)
        chosen = picks[place]
        # take() is the faster, but would first copy all of an array that is not contiguous.
        return form, [a.take(chosen, 0) if a.flags.c_contiguous else a[chosen] for a in arrays]

    return batch


def in_order(x: Any, y: Any, batch_size: int) -> Iterator[Batch]:
    form, arrays = _arrays(x, y)
    starts = range(0, row_count(arrays), batch_size)
    return ((form, [array[start : start + batch_size] for array in arrays]) for start in starts)


def drawn(source: Callable[..., Any], y: Any, seed: int, stream: int) -> Callable[[int], Batch]:
    if y is not None:
        raise InputError("a function that makes batches gives the targets too; leave y out")

    def batch(step: int) -> Batch:
        made = source(step, np.random.default_rng([seed, stream, step]))
        if not isinstance(made, tuple):
            return flattened(made, None)
        if len(made) != 2:
            raise InputError(f"a batch must be x, or the pair (x, y), not a tuple of {len(made)}")
        return flattened(*made)

    return batch


def _arrays(x: Any, y: Any) -> tuple[Form, list[Array]]:
    """An array is not copied: it may be a mapped file."""
    form, parts = flattened(x, y)
    return form, [np.asarray(p if isinstance(p, np.ndarray) else tensor(p).numpy()) for p in parts]
