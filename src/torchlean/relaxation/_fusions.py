"""The kernels that onnxruntime puts in the place of several nonlinear nodes.

Each allowance goes to a node inside the pattern, which nothing else reads if the pattern is fused.
See docs/guarantees.md, "Rewrites".
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.ops._kind import Kind
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._roundoff import TINY, u
from torchlean.relaxation._structure import Structure
from torchlean.relaxation._widened import Share, by_magnitudes, widened

_LOOSE_CONSTANTS = 2.0**-14
"""GELU is recognised by constants that are right to 10⁻⁵ each, and then run with the true ones."""


class Fusions:
    def __init__(self, structure: Structure, short_roundoff: float) -> None:
        self._structure, self._short_roundoff = structure, short_roundoff
        self._flows: dict[int, Flow] = {}
        self._norms = {
            index: found
            for index in range(len(structure.nodes))
            if (found := self._spelled_out_norm(index))
        }
        norms = [i for i in range(len(structure.nodes)) if structure.kind(i) is Kind.NORM]
        means = [mean for mean, _ in self._norms.values()]
        self._reordered = {at for norm in (*norms, *means) for at in self._sums_before(norm)}

    def __call__(self, index: int, operands: Sequence[Flow], result: Flow) -> Flow:
        structure, op = self._structure, self._structure.nodes[index].op
        if op in ("erf", "tanh") and self._is_in_gelu(index):
            result = widened(result, Share(0, _LOOSE_CONSTANTS + 4 * self._short_roundoff))
        elif index in self._reordered:
            result = widened(result, Share(3 * (u + self._short_roundoff)))
        elif index in self._norms:
            mean, spread = self._norms[index]
            count = math.prod(self._counted(mean))
            context = self._flows[mean], self._flows[spread], result
            result = result.settled(partial(_as_one_kernel, count), *context)
        elif op == "matmul" and structure.kind(structure.operands(index)[0]) is Kind.SOFTMAX:
            keys = operands[0].shape[-1]
            result = by_magnitudes(result, operands[1:], partial(_running_maximum, keys))
        self._flows[index] = result
        return result

    def _is_in_gelu(self, index: int) -> bool:
        structure = self._structure
        for use in structure.uses(index):
            numbers = [structure.number(at) for at in structure.nodes[use].inputs]
            is_one = any(number is not None and abs(number - 1) < 1e-2 for number in numbers)
            if structure.nodes[use].op == "add" and is_one:
                return any(structure.kind(later) is Kind.PRODUCT for later in structure.uses(use))
        return False

    def _counted(self, mean: int) -> list[int]:
        node = self._structure.nodes[mean]
        return [self._structure.nodes[node.inputs[0]].shape[a] for a in node.attributes["axes"]]

    def _parent(self, index: int | None, op: str) -> int | None:
        parents = [] if index is None else self._structure.operands(index)
        return next((at for at in parents if self._structure.nodes[at].op == op), None)

    def _spelled_out_norm(self, index: int) -> tuple[int, int] | None:
        """Of (x − μ) / √(v + ε): μ, and v + ε."""
        if self._structure.kind(index) is not Kind.QUOTIENT:
            return None
        mean = self._parent(self._parent(index, "sub"), "mean")
        spread = self._parent(self._parent(index, "sqrt"), "add")
        if mean is None or spread is None or self._parent(spread, "mean") is None:
            return None
        return mean, spread

    def _sums_before(self, norm: int) -> list[int]:
        """A skip, a bias and embeddings are added inside the norm, in an order of its own."""
        outer = self._structure.operands(norm)[0]
        inner = self._parent(outer, "add") if self._structure.nodes[outer].op == "add" else None
        sums = [
            at for at in self._structure.operands(outer) if self._structure.nodes[at].op == "add"
        ]
        return [] if inner is None else [outer, *sums]


def _as_one_kernel(count: int, mean: Interval, spread: Interval, standard: Interval) -> Facts:
    from torchlean.relaxation._norms import norm_error

    one, zero = (Interval(*[np.full((), value, mean.lower.dtype)] * 2) for value in (1, 0))
    return norm_error(count, mean, spread, standard, one, zero)


def _running_maximum(keys: int, y: Array, values: Array) -> Array:
    """As for PyTorch's attention."""
    return np.asarray(math.expm1((4 * keys + 256) * u) * values + TINY + 0 * y)
