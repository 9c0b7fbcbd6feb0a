"""One op that depends on a model's input, and intervals of tensors."""

from collections.abc import Mapping
from typing import NamedTuple

from torchlean.ops._curve import Curve, power
from torchlean.ops._kind import Kind
from torchlean.ops._op import Op, Use
from torchlean.runtime._tensor import Tensor


class Ends(NamedTuple):
    lower: Tensor
    upper: Tensor

    def centre(self) -> Tensor:
        return (self.lower + self.upper) * 0.5

    def radius(self) -> Tensor:
        return (self.upper - self.lower) * 0.5

    def nearest(self, point: Tensor | float) -> Tensor:
        return self.lower.clamp(min=point).minimum(self.upper)


class Operation(NamedTuple):
    op: Op
    use: Use[Tensor]
    varying: tuple[int, ...]
    """The positions of the operands that depend on the input."""

    def operands(self, replaced: Mapping[int, Tensor]) -> list[Tensor]:
        return [replaced.get(at, operand) for at, operand in enumerate(self.use.operands)]

    def applied(self, replaced: Mapping[int, Tensor]) -> Tensor:
        """The result, with other operands in some positions."""
        operands = self.operands(replaced)
        return operands[0]._emit(self.op.name, operands, self.use.attributes)

    def at(self, point: Tensor) -> Tensor:
        """The result, with `point` for all that varies."""
        return self.applied(dict.fromkeys(self.varying, point))

    def curve(self) -> Curve | None:
        if self.varying != (0,):
            return None
        if self.op.bounded_as is not Kind.POWER:
            return self.op.curve_for(self.use.attributes)
        exponent = self.use.operands[1]
        is_number = exponent.numel() == 1 and exponent._storage is not None
        return power(float(exponent._values().item())) if is_number else None

    def is_square(self) -> bool:
        operands = self.use.operands
        return self.op.bounded_as is Kind.PRODUCT and operands[0] is operands[1]
