"""How far one class can exceed another over a box, as a training signal that has a derivative."""

from collections.abc import Callable
from functools import cached_property

from torchlean.ops._kind import Kind
from torchlean.ops._notes import Note
from torchlean.runtime._functions import arange
from torchlean.runtime._tensor import Tensor
from torchlean.train._computation import Computation
from torchlean.train._interval_rules import enclose
from torchlean.train._linear_bounds import largest
from torchlean.train._operation import Ends, Operation


class IntervalPass:
    """Runs `function` once, at `x`, and then bounds what it computed over a box."""

    def __init__(self, function: Callable[[Tensor], Tensor], x: Tensor) -> None:
        self._computation = Computation(function, x)
        self.output = self._scores = self._computation.output
        while (made := self._computation.producer(self._scores)) and _keeps_differences(made):
            self._scores = made.use.operands[0]

    @cached_property
    def _operations(self) -> list[Operation]:
        return self._computation.leading_to(self._scores)

    def scores_at(self) -> Callable[[Tensor], Tensor]:
        """The same computation, as a function of another input."""
        operations = self._operations

        def scores(x: Tensor) -> Tensor:
            values = {id(self._computation.input): x}
            for operation in operations:
                operands = operation.use.operands
                moved = {at: values[id(operands[at])] for at in operation.varying}
                values[id(operation.use.result)] = operation.applied(moved)
            return values.get(id(self._scores), self._scores)

        return scores

    def margins(self, lower: Tensor, upper: Tensor, chosen: Tensor) -> Tensor:
        """How far each class can exceed the chosen one, by intervals. `chosen` has one-hot rows."""
        scores = self._scores
        known = enclose(self._operations, self._computation.input, Ends(lower, upper))
        ends = known.get(id(scores), Ends(scores, scores))
        layer = self._last_dense_layer()
        if layer is None:
            return (ends.upper - (ends.lower * chosen).sum(1, True)) * (1 - chosen)
        # Two scores that move together keep their difference, which their own intervals hide.
        hidden, weight = layer
        differences = (weight - (chosen @ weight).unsqueeze(1)).abs()
        spread = (differences * known[id(hidden)].radius().unsqueeze(1)).sum(2)
        centre = ends.centre()
        return centre - (centre * chosen).sum(1, True) + spread

    def linear_margins(self, lower: Tensor, upper: Tensor, chosen: Tensor) -> Tensor:
        """The same by one backward pass of linear bounds, which rest on those intervals."""
        known = enclose(self._operations, self._computation.input, Ends(lower, upper))
        classes = arange(chosen.shape[1], dtype=chosen.dtype)
        if len(classes) == 1 or id(self._scores) not in known:
            return self.margins(lower, upper, chosen)
        ranks = classes[:-1].reshape(-1, 1, 1)
        beyond = (ranks >= (chosen * classes).sum(1, True)).to(chosen.dtype)
        rivals = (ranks + beyond == classes).to(chosen.dtype)
        source = self._computation.input
        found = largest(rivals - chosen, self._scores, self._operations, source, known)
        return (found.unsqueeze(2) * rivals).sum(0)

    def _last_dense_layer(self) -> tuple[Tensor, Tensor] | None:
        """Its input and its weight, if the scores are its result plus a constant."""
        scores = self._scores
        while made := self._computation.producer(scores):
            first, *others = made.varying
            if others:
                break
            if not _only_shifts(made, first):
                weight = None if first else _dense_weight(made)
                return None if weight is None else (made.use.operands[0], weight)
            scores = made.use.operands[first]
        return None


def _only_shifts(operation: Operation, position: int) -> bool:
    """Whether the result is this operand, or its negation, plus the other operands."""
    op, use, _ = operation
    return op.bounded_as is Kind.SIGNED_SUM and use.operands[position].shape == use.result.shape


def _keeps_differences(operation: Operation) -> bool:
    """Whether it only subtracts one number from each row."""
    op, use, _ = operation
    if op.bounded_as is Kind.LOG_SOFTMAX:
        return bool(use.attributes["axis"] == use.result.ndim - 1)
    return isinstance(op, Note)


def _dense_weight(operation: Operation) -> Tensor | None:
    """The matrix (outputs, inputs), if the op applies one to each row of its first operand."""
    op, use, _ = operation
    if op.bounded_as not in (Kind.MATRIX_PRODUCT, Kind.SCALED_MATRIX_PRODUCT):
        return None
    x, weight, *_ = use.operands
    if (x.ndim, weight.ndim) != (2, 2) or use.attributes.get("transpose_a"):
        return None
    weight = weight if use.attributes.get("transpose_b") else weight.T
    scale = use.attributes.get("alpha", 1)
    return weight if scale == 1 else weight * scale
