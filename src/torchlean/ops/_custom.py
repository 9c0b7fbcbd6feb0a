"""An op that the user defines. It can be run and traced, but not bounded or saved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._op import Attributes, Op, Use
from torchlean.ops._value import V
from torchlean.storage._scalars import convert, type_of


@dataclass(frozen=True)
class Definition:
    name: str
    forward: Callable[..., Any]
    vjp: Callable[..., Sequence[Any]] | None


class Custom(Op):
    name = "custom"
    storable = False

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        return tuple(attributes["shape"])

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        definition, declared = attributes["definition"], list(attributes["shape"])
        result = convert(definition.forward(*operands), type_of(operands[0]))
        if list(result.shape) != declared:
            raise InputError(f"{definition.name} gave shape {list(result.shape)}, not {declared}")
        return result

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V | None:
        definition = use.attributes["definition"]
        if definition.vjp is None:
            raise InputError(f"{definition.name} has no derivative; give it a vjp")
        found: V | None = definition.vjp(cotangent, *use.operands)[position]
        return found
