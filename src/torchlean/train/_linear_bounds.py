"""CROWN's backward pass, in tensor ops. Through a linear op it is the op's own derivative.

*Weights* on a tensor have one more, leading, axis, for several linear functions at once. They
weigh its change from the value that it had when the model ran, so no bias needs to be carried. Each
example owns an equal run of a tensor's elements. Where an op mixes examples, or has no rule here,
the pass stops at the interval of its result.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._kind import Kind
from torchlean.ops._op import Op, Use
from torchlean.ops._windows import unfold
from torchlean.runtime._functions import stack
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import kind
from torchlean.train._interval_rules import Known
from torchlean.train._lines import Line, lines_around
from torchlean.train._operation import Ends, Operation

_LINEAR = (Kind.LAYOUT, Kind.GATHER, Kind.SIGNED_SUM, Kind.SUMMATION, Kind.CAST, Kind.CHOICE)
_PARTIAL_SUMS = 64
"""Vectors never divide one sum, so a long one is faster as many."""


def largest(
    weights: Tensor, result: Tensor, operations: Sequence[Operation], source: Tensor, known: Known
) -> Tensor:
    """Upper bounds (functions, examples) on the weighted sums of each example's `result`."""
    backward = _Backward(weights, result, operations, known)
    for operation in reversed(operations):
        backward.undo(operation)
    backward.stop_at(source)
    return backward.total


class _Backward:
    def __init__(
        self, weights: Tensor, result: Tensor, operations: Sequence[Operation], known: Known
    ) -> None:
        self._producers = {id(operation.use.result): operation for operation in operations}
        self._known, (self._count, self._examples) = known, weights.shape[:2]
        self._weights = {id(result): weights}
        self.total = (weights * result).sum(2)

    def undo(self, operation: Operation) -> None:
        """Move the weights from its result to its operands."""
        op, use, varying = operation
        weights = self._weights.get(id(use.result))
        if weights is None:
            return
        ends = [self._known[id(use.operands[at])] for at in varying]
        is_real = all(kind(end.lower.dtype) == "f" for end in ends)
        if not (varying and is_real and _keeps_examples_apart(operation, self._examples)):
            self.stop_at(use.result)
        elif _is_linear(operation):
            for at in varying:
                self._weigh(use.operands[at], _transposed(operation, at, weights))
        elif op.bounded_as is Kind.PRODUCT:
            self._product(use, weights, *ends)
        elif op.bounded_as is Kind.WINDOW_LARGEST:
            self._largest_in_window(operation, weights, *ends)
        elif len(varying) == 1 and (lines := lines_around(operation, *ends)):
            self._between(use.operands[varying[0]], weights, *lines)
        else:
            self.stop_at(use.result)

    def stop_at(self, value: Tensor) -> None:
        if (weights := self._weights.get(id(value))) is not None:
            lower, upper = self._known[id(value)]
            self._add(weights * (upper - value).where(weights > 0, lower - value))

    def _between(self, operand: Tensor, weights: Tensor, below: Line, above: Line) -> None:
        self._add(_by_sign(weights, above.gap, below.gap))
        slopes = [above.slope, below.slope]
        # A scale before it, as BatchNorm's, costs less on the slopes than on all the weights.
        while (made := self._producers.get(id(operand))) and _only_rescales(made):
            slopes = [_derivative(made, made.varying[0], slope) for slope in slopes]
            operand = made.use.operands[made.varying[0]]
        self._weigh(operand, _by_sign(weights, *slopes))

    def _product(self, use: Use[Tensor], weights: Tensor, left: Ends, right: Ends) -> None:
        """The tangent plane at the box's centre. It is off by the radii's product at most."""
        x, y = use.operands
        off_at_the_point = (x - left.centre()) * (y - right.centre())
        self._add(weights.abs() * (left.radius() * right.radius()) - weights * off_at_the_point)
        self._weigh(x, weights * right.centre())
        self._weigh(y, weights * left.centre())

    def _largest_in_window(self, operation: Operation, weights: Tensor, ends: Ends) -> None:
        """It is at least the element with the largest lower end; just that, if none rivals it."""
        op, ((x,), attributes, result), _ = operation
        found, kernel = self._known[id(result)], attributes["kernel"]
        axes = range(-2 * len(kernel), -len(kernel))
        windows = unfold(ends.upper.detach(), kernel, attributes, -math.inf)
        floor = found.lower.reshape(
            *x.shape[: -len(kernel)], *[1] * len(kernel), *result.shape[-len(kernel) :]
        )
        follows = (weights < 0) | ((windows >= floor).sum(axes) == 1)
        at_lower = Use((ends.lower.detach(),), attributes, found.lower.detach())
        moved = _transposed(Operation(op, at_lower, (0,)), 0, weights.where(follows, 0))
        self._add(weights * (found.upper.masked_fill(follows, 0) - result))
        self._add(moved * x)
        self._weigh(x, moved)

    def _weigh(self, value: Tensor, weights: Tensor) -> None:
        aligned = (self._count, *[1] * (weights.ndim - 1 - value.ndim), *value.shape)
        weights = weights._summed_to(aligned).reshape(self._count, *value.shape)
        earlier = self._weights.get(id(value))
        self._weights[id(value)] = weights if earlier is None else earlier + weights

    def _add(self, terms: Tensor) -> None:
        each = terms.numel() // (self._count * self._examples)
        split = terms.reshape(self._count, self._examples, -1, math.gcd(each, _PARTIAL_SUMS))
        self.total = self.total + split.sum(2).sum(2).to(self.total.dtype)


def _by_sign(weights: Tensor, if_positive: Tensor, otherwise: Tensor) -> Tensor:
    """Two products, since the derivative of a choice would store one as large as the weights."""
    return weights.relu() * if_positive + weights.clamp(max=0) * otherwise


def _is_linear(operation: Operation) -> bool:
    op, _, varying = operation
    return op.bounded_as in _LINEAR or (len(varying) == 1 and varying[0] < op.factors)


def _only_rescales(operation: Operation) -> bool:
    op, use, varying = operation
    if not (op.pointwise and len(varying) == 1 and _is_linear(operation)):
        return False
    operand = use.operands[varying[0]]
    return (operand.shape, operand.dtype) == (use.result.shape, use.result.dtype)


def _derivative(operation: Operation, position: int, cotangent: Tensor) -> Tensor:
    found = operation.op.vjp(operation.use, position, cotangent)
    assert found is not None
    return found


def _transposed(operation: Operation, position: int, weights: Tensor) -> Tensor:
    """The op's derivative for each function's weights: in one go, where the op allows it."""
    op, use, varying = operation
    count, shape = len(weights), use.operands[position].shape

    def repeated(value: Tensor) -> Tensor:
        return value.expand(count, *value.shape).flatten(0, 1)

    if op.detaches or op.name == "reshape":
        return weights.reshape(count, *shape)
    if op.pointwise:
        return _derivative(operation, position, weights)
    if not _acts_along_first_axis(operation):
        return stack([_derivative(operation, position, one) for one in weights])
    operands = operation.operands({at: repeated(use.operands[at]) for at in varying})
    taller = Operation(op, Use(operands, use.attributes, repeated(use.result)), varying)
    return _derivative(taller, position, weights.flatten(0, 1)).reshape(count, *shape)


def _acts_along_first_axis(operation: Operation) -> bool:
    """Whether it treats each entry of the first axis alike, however many there are."""
    op, use, varying = operation
    shape, spatial = use.result.shape, len(use.attributes.get("stride", ()))
    if len(shape) <= spatial or any(use.operands[at].shape[:1] != shape[:1] for at in varying):
        return False
    doubled = 2 * shape[0]
    shapes = [
        (doubled, *item.shape[1:]) if at in varying else item.shape
        for at, item in enumerate(use.operands)
    ]
    with suppress(InputError):
        return op.shape(shapes, use.attributes) == (doubled, *shape[1:])
    return False


def _keeps_examples_apart(operation: Operation, examples: int) -> bool:
    op, use, varying = operation
    if op.pointwise or op.bounded_as is Kind.LAYOUT:
        shapes = tuple(operand.shape for operand in use.operands)
        return _keeps_owners(op, shapes, varying, examples, *use.attributes.items())
    is_batched = op.bounded_as is Kind.GATHER or _acts_along_first_axis(operation)
    return is_batched and len(use.result) % examples == 0


@lru_cache(maxsize=256)
def _keeps_owners(
    op: Op, shapes: tuple[Shape, ...], varying: Shape, examples: int, *attributes: tuple[str, Any]
) -> bool:
    """Sends each example's number through the op. A constant's elements are −1."""

    def owners(shape: Shape) -> Array:
        return (
            np.arange(examples, dtype=np.int32).repeat(math.prod(shape) // examples).reshape(shape)
        )

    if any(math.prod(shapes[at]) % examples for at in varying):
        return False
    given = [
        owners(s) if at in varying else np.full(s, -1, np.int32) for at, s in enumerate(shapes)
    ]
    arrived = (
        np.broadcast_arrays(*given) if op.pointwise else [op.evaluate(given, dict(attributes))]
    )
    return all(((found < 0) | (found == owners(found.shape))).all() for found in arrived)
