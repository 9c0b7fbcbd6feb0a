"""The primitives that add many terms, as a `sum` of the same terms in the same order.

This is for arithmetics that define only `add`, `mul` and `sum`. A total that starts from +0 is
never −0, so the zeros that fill the tables change no bit.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from torchlean._types import Array
from torchlean.ops._indexing import slice_ranges
from torchlean.ops._linalg import MatMul, as_matrices
from torchlean.ops._op import Attributes
from torchlean.ops._selection import require_in_range
from torchlean.ops._value import V, concatenate
from torchlean.ops._windows import OverlapAdd, offsets

_PRODUCTS_AT_ONCE = 2**20


def unrolled(
    op: str, operands: Sequence[V], attributes: Attributes, read: Callable[[V], Array]
) -> V | None:
    """None for any other op. `read` gives the values of a tensor of indices."""
    if op == "matmul":
        return _matmul(*operands)
    if op == "overlap_add":
        return _overlap_add(operands[0], attributes)
    if op == "scatter_add":
        return _scatter_add(operands[0], read(operands[1]), attributes["rows"])
    return None


def _matmul(left: V, right: V) -> V:
    shape = MatMul().shape([left.shape, right.shape], {})
    rows, columns = as_matrices(left.shape, right.shape)
    left, right = left.reshape(rows).unsqueeze(-1), right.reshape(columns).unsqueeze(-3)
    step = max(_PRODUCTS_AT_ONCE // max(math.prod(shape), 1), 1)
    total: list[V] = []
    for first in range(0, max(rows[-1], 1), step):
        terms = (..., slice(first, first + step), slice(None))
        total = [concatenate([*total, left[terms] * right[terms]], -2).sum(-2, True)]
    return total[0].reshape(shape)


def _overlap_add(windows: V, attributes: Attributes) -> V:
    shape = OverlapAdd().shape([windows.shape], attributes)
    zero = windows._like(0)
    total = zero.expand(shape)
    for offset, (_, *target) in offsets(windows.shape, attributes):
        ranges = slice_ranges(shape, (*[slice(None)] * (len(shape) - len(target)), *target))
        total = total + windows[offset]._op("place", zero, shape=shape, ranges=ranges)
    return total


def _scatter_add(values: V, indices: Array, rows: int) -> V:
    require_in_range(indices, rows)
    batch, count, width = values.shape
    targets = (np.arange(batch)[:, None] * rows + indices.astype(np.int64)).ravel()
    order = np.argsort(targets, kind="stable")
    turn = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    # Row 0 of the terms is zero. Each turn adds the next term of every target that has one left.
    terms = concatenate([values._like(np.zeros((1, width))), values.reshape(batch * count, width)])
    total = values._like(0).expand(batch * rows, width)
    for now in range(turn.max(initial=-1) + 1):
        picks = np.zeros(batch * rows, np.int64)
        picks[targets[order[turn == now]]] = order[turn == now] + 1
        total = total + terms[picks]
    return total.reshape(batch, rows, width)
