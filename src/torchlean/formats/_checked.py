"""Building a graph from what a file says."""

from collections.abc import Sequence
from typing import Any

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.formats._validation import require_valid
from torchlean.ops._builder import GraphBuilder
from torchlean.ops._op import OPS, Operand
from torchlean.ops._signature import require_shape


class CheckedBuilder(GraphBuilder):
    """Refuses any node that our own code could not have made."""

    def input(self, shape: Shape, name: str = "", dtype: str = "float32") -> int:
        require_shape(shape)
        return super().input(shape, name, dtype)

    def constant(self, value: Array, name: str = "") -> int:
        require_shape(value.shape)
        if value.dtype == bool and (value.view("uint8") > 1).any():
            raise InputError("a Boolean is neither 0 nor 1")
        return super().constant(value, name)

    def apply(self, op_name: str, inputs: Sequence[int], name: str = "", **attributes: Any) -> int:
        operands = [self.nodes[index] for index in inputs]
        require_valid(op_name, operands, attributes)
        empty = not all(operand.size for operand in operands)
        if empty and not OPS[op_name].takes_empty and not self.folds(op_name, inputs):
            raise InputError("an operand has no elements")
        index = super().apply(op_name, inputs, name, **attributes)
        known = [Operand(self.nodes[at].shape, self.values.get(at)) for at in inputs]
        OPS[op_name].require_constants(known, attributes)
        return index
