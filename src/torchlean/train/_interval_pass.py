"""Interval arithmetic over what a model did, in tensor ops, so that it has a derivative.

It ignores rounding: it is a training signal, and proves nothing.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from torchlean._errors import InputError
from torchlean.ops._kind import Kind
from torchlean.ops._op import Op, Use
from torchlean.runtime._recording import LISTENERS, listening
from torchlean.runtime._tape import Tape
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import DType, is_discrete


class _Ends(NamedTuple):
    lower: Tensor
    upper: Tensor

    def centre(self) -> Tensor:
        return (self.lower + self.upper) * 0.5

    def radius(self) -> Tensor:
        return (self.upper - self.lower) * 0.5


class _Dependents(Tape):
    """Comparisons too: a mask made from the input must not pass for a constant."""

    stops_at_detach = False

    def follows(self, operands: Sequence[Tensor], result: DType) -> bool:
        return super().follows(operands, self.inputs[0].dtype)


class IntervalPass:
    """Runs `function` once, at `x`, and then bounds what it computed over a box."""

    def __init__(self, function: Callable[[Tensor], Tensor], x: Tensor) -> None:
        tape = _Dependents([x])
        (self._input,) = tape.inputs
        with listening((*LISTENERS.tapes, tape), LISTENERS.tracer):
            self.output = function(self._input)
        self._producers = {id(use.result): (op, use) for op, use in tape.entries}

    def margins(self, lower: Tensor, upper: Tensor, chosen: Tensor) -> Tensor:
        """How far each class can exceed the chosen one. `chosen` has one-hot rows."""
        scores = self.output
        while (made := self._producers.get(id(scores))) and _keeps_differences(*made):
            scores = made[1].operands[0]
        known = self._enclose(scores, _Ends(lower, upper))
        ends = known.get(id(scores), _Ends(scores, scores))
        layer = self._last_dense_layer(scores)
        if layer is None:
            return (ends.upper - (ends.lower * chosen).sum(1, True)) * (1 - chosen)
        # Two scores that move together keep their difference, which their own intervals hide.
        hidden, weight = layer
        differences = (weight - (chosen @ weight).unsqueeze(1)).abs()
        spread = (differences * known[id(hidden)].radius().unsqueeze(1)).sum(2)
        centre = ends.centre()
        return centre - (centre * chosen).sum(1, True) + spread

    def _varying(self, use: Use[Tensor]) -> list[int]:
        numbered = enumerate(use.operands)
        return [at for at, item in numbered if item is self._input or id(item) in self._producers]

    def _last_dense_layer(self, scores: Tensor) -> tuple[Tensor, Tensor] | None:
        """Its input and its weight, if the scores are its result plus a constant."""
        while made := self._producers.get(id(scores)):
            op, use = made
            first, *others = self._varying(use)
            if others:
                break
            if not _only_shifts(op, use, first):
                weight = None if first else _dense_weight(op, use)
                return None if weight is None else (use.operands[0], weight)
            scores = use.operands[first]
        return None

    def _enclose(self, result: Tensor, box: _Ends) -> dict[int, _Ends]:
        needed = {id(result)}
        for key, (_, use) in reversed(self._producers.items()):
            if key in needed:
                needed.update(map(id, use.operands))
        known = {id(self._input): box}
        for key, (op, use) in self._producers.items():
            if key in needed:
                varying = {at: known[id(use.operands[at])] for at in self._varying(use)}
                known[key] = _through(op, use, varying)
        return known


def _through(op: Op, use: Use[Tensor], varying: dict[int, _Ends]) -> _Ends:
    def apply(operands: Sequence[Tensor]) -> Tensor:
        return operands[0]._emit(op.name, operands, use.attributes)

    def given(values: dict[int, Tensor]) -> list[Tensor]:
        return [values.get(at, operand) for at, operand in enumerate(use.operands)]

    if is_discrete(use.result.dtype):
        raise InputError(
            f"interval training cannot follow a choice made from the input ({op.name}); "
            "write it with relu, maximum or minimum"
        )
    directions = {at: op.direction(at, use.attributes) for at in varying}
    if all(directions.values()):
        ordered = {at: ends[:: directions[at]] for at, ends in varying.items()}
        return _Ends(*(apply(given({at: e[side] for at, e in ordered.items()})) for side in (0, 1)))
    curve = op.curve_for(use.attributes)
    if curve is not None and (curve.domain, curve.period) == ("all", math.inf):
        lower, upper = varying[0]
        turns = (lower.clamp(min=turn).minimum(upper) for turn in curve.turns)
        values = [apply([point]) for point in (lower, upper, *turns)]
        return _Ends(reduce(Tensor.minimum, values), reduce(Tensor.maximum, values))
    if max(varying) >= op.factors:
        raise InputError(f"interval training through {op.name} is not supported")
    centres = given({at: ends.centre() for at, ends in varying.items()})
    radii = {at: ends.radius() for at, ends in varying.items()}
    if len(radii) == 2:
        pairs = [[radii[0], centres[1].abs() + radii[1]], [centres[0].abs(), radii[1]]]
    else:
        pairs = [[radii[at] if at in radii else centres[at].abs() for at in (0, 1)]]
    first, *rest = (apply(pair).abs() for pair in pairs)
    centre, radius = apply(centres), sum(rest, first)
    return _Ends(centre - radius, centre + radius)


def _only_shifts(op: Op, use: Use[Tensor], position: int) -> bool:
    """Whether the result is this operand, or its negation, plus the other operands."""
    return op.bounded_as is Kind.SIGNED_SUM and use.operands[position].shape == use.result.shape


def _keeps_differences(op: Op, use: Use[Tensor]) -> bool:
    """Whether it only subtracts one number from each row."""
    return op.bounded_as is Kind.LOG_SOFTMAX and use.attributes["axis"] == use.result.ndim - 1


def _dense_weight(op: Op, use: Use[Tensor]) -> Tensor | None:
    """The matrix (outputs, inputs), if the op applies one to each row of its first operand."""
    if op.bounded_as not in (Kind.MATRIX_PRODUCT, Kind.SCALED_MATRIX_PRODUCT):
        return None
    x, weight, *_ = use.operands
    if (x.ndim, weight.ndim) != (2, 2) or use.attributes.get("transpose_a"):
        return None
    weight = weight if use.attributes.get("transpose_b") else weight.T
    scale = use.attributes.get("alpha", 1)
    return weight if scale == 1 else weight * scale
