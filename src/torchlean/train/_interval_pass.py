"""Interval arithmetic over what a model did, in tensor ops, so that it has a derivative.

It ignores rounding: it is a training signal, and proves nothing.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from torchlean._errors import InputError
from torchlean.ops import _facts as facts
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
        while (made := self._producers.get(id(scores))) and facts.keeps_differences(*made):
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
            if not facts.only_shifts(op, use, first):
                weight = None if first else facts.dense_weight(op, use)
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
    if all(facts.direction(op, at) for at in varying):
        ordered = {at: ends[:: facts.direction(op, at)] for at, ends in varying.items()}
        return _Ends(*(apply(given({at: e[side] for at, e in ordered.items()})) for side in (0, 1)))
    if max(varying) >= facts.factors(op):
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
