"""The scalar IR: blocks of instructions on variables, run once for each element."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from torchlean._types import Array
from torchlean.storage._scalars import BOOL, DType
from torchlean.storage._storage import Storage

COMPARISONS = ("less", "less_equal", "equal")
HOST_ONLY = ("pow", "exp", "log", "sin", "cos", "tan", "tanh", "atan", "log1p", "expm1", "erf")
"""The C library's functions. IEEE 754 leaves their bits open, so no other device has them."""

PATIENCE = 2**31
"""How often one element's loops may repeat."""


class Unsupported(Exception):
    """Code that has no translation. The message says where, once that is known."""


class Variable(NamedTuple):
    number: int
    dtype: DType
    """bool, float32, float64, or a class of `floats.Float`."""


class Instruction(NamedTuple):
    """With a `target`, `op` is one of these, on operands of one type:

        add sub mul div fma neg abs sqrt floor fmod copysign, COMPARISONS, HOST_ONLY, not, cast

    Without one, it is `require` (the element fails unless the operand is true), or it ends a block:
    `jump`, `repeat` (a jump that may close a loop), `branch`, `return` or `fail`.
    """

    op: str
    target: Variable | None = None
    operands: Sequence[Variable] = ()
    blocks: Sequence[int] = ()
    place: str = ""


@dataclass(eq=False)
class Kernel:
    """It starts at block 0. Constants are passed at launch, so new values need no compiling."""

    inputs: list[Variable]
    dtype: DType = BOOL
    constants: dict[Variable, Any] = field(default_factory=dict)
    blocks: list[list[Instruction]] = field(default_factory=list)

    @staticmethod
    def of(op: str, dtype: DType, arity: int) -> "Kernel":
        """One instruction."""
        inputs = [Variable(number, dtype) for number in range(arity)]
        result = Variable(arity, BOOL if op in COMPARISONS else dtype)
        block = [Instruction(op, result, inputs), Instruction("return", None, [result])]
        return Kernel(inputs, result.dtype, blocks=[block])

    def instructions(self) -> Iterator[Instruction]:
        return (item for block in self.blocks for item in block)

    def variables(self) -> list[Variable]:
        targets = (item.target for item in self.instructions() if item.target)
        return list(dict.fromkeys([*self.inputs, *self.constants, *targets]))

    @cached_property
    def may_fail(self) -> bool:
        return any(item.op in ("require", "fail", "repeat") for item in self.instructions())


class Compiled(Protocol):
    def __call__(self, operands: Sequence[Storage], patience: int) -> tuple[Storage, Array | None]:
        """The results, and a mask of the elements that have none, if any can fail."""
