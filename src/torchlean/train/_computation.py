"""What a model did to its input, as steps that each have an interval rule."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from torchlean._errors import InputError
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS, Attributes, Op, Use
from torchlean.runtime._recording import LISTENERS, listening
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import DType
from torchlean.train._interval_rules import rule_for
from torchlean.train._operation import Operation


class _Dependents:
    """A tape that follows comparisons too: a mask made from the input is no constant."""

    def __init__(self, sources: Sequence[Tensor]) -> None:
        self.made: dict[int, Operation] = {}
        self._followed = set(map(id, sources))

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with listening((*LISTENERS.tapes, self), LISTENERS.tracer):
            return function(*arguments)

    def follows(self, operands: Sequence[Tensor], result: DType) -> bool:
        return not self._followed.isdisjoint(map(id, operands))

    def record(self, op: Op, use: Use[Tensor]) -> None:
        self.made[id(use.result)] = self._operation(op, use)
        self._followed.add(id(use.result))

    def instead(self, op: Op, operands: Sequence[Tensor], attributes: Attributes) -> Tensor | None:
        if op.bounded_as is Kind.NORM and 0 in attributes["axes"]:
            return self._with_fixed_statistics(operands, attributes)
        if op.has_vjp or not op.pointwise:
            return None if op.has_vjp else op.expand(operands, attributes)
        # An activation's own facts bound it more tightly than the comparisons that make it up.
        with self._not_listening():
            result = operands[0]._emit(op.name, operands, attributes)._twin()
        self.record(op, Use(operands, attributes, result))
        return result

    def reading(self, value: Tensor) -> None:
        pass

    def _not_listening(self) -> AbstractContextManager[None]:
        return listening(tuple(t for t in LISTENERS.tapes if t is not self), LISTENERS.tracer)

    def _with_fixed_statistics(self, operands: Sequence[Tensor], attributes: Attributes) -> Tensor:
        """They are the unperturbed batch's, and keep their derivative (Shi et al., 2021)."""
        x, weight, bias = operands
        row = 1, *x.shape[1:]

        def average(values: Tensor) -> Tensor:
            # In two stages: one long sum loses digits that the choice of a slope would show.
            return values.mean(0, True).mean(attributes["axes"], True)

        with self._not_listening():
            mean = average(x)
            factor = (average((x - mean.expand(row)).square()) + attributes["eps"]).rsqrt()
        scale: Tensor = weight * factor
        return x * scale.expand(row) + (bias - mean * scale).expand(row)

    def _operation(self, op: Op, use: Use[Tensor]) -> Operation:
        varying = (at for at, item in enumerate(use.operands) if id(item) in self._followed)
        return Operation(op, use, tuple(varying))


class Computation:
    """Runs `function` once, at `x`. Dropout's masks and the batch's statistics then stay fixed."""

    def __init__(self, function: Callable[[Tensor], Any], x: Tensor) -> None:
        self.input = x._twin()
        self._tape = _Dependents([self.input])
        self.output = self._tape.run(function, self.input)

    def producer(self, value: Tensor) -> Operation | None:
        return self._tape.made.get(id(value))

    def leading_to(self, result: Tensor) -> list[Operation]:
        """In order."""
        return list(_simplified(self._tape, result))


def _simplified(tape: _Dependents, result: Tensor) -> Iterator[Operation]:
    needed = {id(result)}
    for key, operation in reversed(tape.made.items()):
        if key in needed:
            needed.update(map(id, operation.use.operands))
    for key, operation in tape.made.items():
        if key not in needed:
            continue
        if rule_for(operation):
            yield operation
        else:
            yield from _expansion(operation)


def _expansion(operation: Operation) -> Iterator[Operation]:
    op, use, varying = operation
    tape = _Dependents([use.operands[at] for at in varying])
    same = tape.run(op.expand, use.operands, use.attributes)
    if same is None:
        raise InputError(f"interval training through {op.name} is not supported")
    yield from _simplified(tape, same)
    is_varying = tape.follows([same], same.dtype)
    copy = Use((same,), {"shape": same.shape}, use.result)
    yield Operation(OPS["reshape"], copy, (0,) * is_varying)
