"""One ONNX node being read, and the graph that it joins."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._limits import MAX_DERIVED_ELEMENTS, MAX_NODES
from torchlean._meter import reserve, tick, ticking
from torchlean._types import Array, Shape
from torchlean.formats._checked import CheckedBuilder
from torchlean.formats._validation import require_valid
from torchlean.ops._builder import Symbol, is_frozen
from torchlean.ops._indexing import slice_ranges
from torchlean.ops._op import OPS
from torchlean.ops._shapes import normal_axis
from torchlean.storage._scalars import is_discrete

ABSENT = -1
"""In the place of a node's result that is not supported."""
_COPIES = 16
"""Of each stored element, that transposing, slicing and reshaping may make at no charge."""
_LISTED_COST = 8
"""An index in a Python list takes as much memory as this many elements."""


class OnnxBuilder(CheckedBuilder):
    """Integer arithmetic on constants, as on shapes, is exact and leaves no node."""

    reading = ""
    """The name of the ONNX node, which all that is made for it bears."""

    open_shapes: Any = ()
    """Once a slice has computed ends: the `OpenShapes` that follows it."""

    def __init__(self) -> None:
        super().__init__()
        self._room = MAX_DERIVED_ELEMENTS
        self._wide: dict[int, int] = {}

    def widened(self, index: int) -> int:
        """A float16 node in float32; as it was before `narrowed`, if it comes from there."""
        if self.nodes[index].dtype == "float16" and index not in self._wide:
            value = self.values.get(index)
            self._wide[index] = (
                self.apply("cast", [index], to="float32")
                if value is None
                else self.constant(value.astype(np.float32), self.nodes[index].name)
            )
        return self._wide.get(index, index)

    def narrowed(self, index: int) -> int:
        if index == ABSENT or self.nodes[index].dtype != "float32":
            return index
        narrow = self.apply("cast", [index], to="float16")
        self._wide[narrow] = index
        return narrow

    def stored(self, value: Array, name: str = "") -> int:
        """A constant whose elements are in the file."""
        self._room += _COPIES * value.size
        return self.constant(value, name)

    def require_room(self, elements: int) -> None:
        """Before so many are made: a few bytes of a file can ask for any number."""
        if elements > self._room:
            raise InputError(
                f"the constants that reading computes exceed {MAX_DERIVED_ELEMENTS:,} elements"
            )

    def spend(self, elements: int) -> None:
        self.require_room(elements)
        self._room -= elements

    def constant(self, value: Array, name: str = "") -> int:
        self.spend(value.size)
        reserve(0 if is_frozen(value) else value.nbytes)
        return super().constant(value, name or self.reading)

    def apply(self, op_name: str, inputs: Sequence[int], name: str = "", **attributes: Any) -> int:
        tick()
        if len(self.nodes) >= MAX_NODES:
            raise InputError(f"the model has more than {MAX_NODES:,} nodes")
        if all(index in self.values for index in inputs):
            op, values = OPS[op_name], [self.values[index] for index in inputs]
            require_valid(op_name, [self.nodes[index] for index in inputs], attributes)
            types = [value.dtype for value in values]
            exact = all(map(is_discrete, types)) and is_discrete(op.dtype(types, attributes))
            if exact or op.moves_only:
                self.require_room(
                    size := math.prod(op.shape([v.shape for v in values], attributes))
                )
                reserve(size * values[0].itemsize)
            if exact:
                with np.errstate(divide="raise", over="ignore"):
                    return self.constant(np.asarray(op.evaluate(values, attributes)))
        return super().apply(op_name, inputs, self.reading, **attributes)


@dataclass(frozen=True)
class Scope:
    """Of the main graph, a subgraph or a local function."""

    builder: OnnxBuilder
    opsets: dict[str, int]
    functions: dict[tuple[str, str, str], Any]
    ids: dict[str, int]
    bfloat16: set[str]
    """The tensors that have this type."""
    read_nodes: Callable[["Scope", Sequence[Any], Sequence[str]], list[int]]
    depth: int = 0

    def lookup(self, name: str) -> int:
        if self.ids.get(name, ABSENT) == ABSENT:
            raise InputError(f"the tensor '{name}' is not defined, or is of a kind not supported")
        return self.ids[name]


@dataclass(frozen=True)
class Call:
    """An omitted optional input is None."""

    scope: Scope
    inputs: Sequence[int | None]
    attributes: dict[str, Any]
    output_count: int
    opset: int
    description: str

    @property
    def builder(self) -> OnnxBuilder:
        return self.scope.builder

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def input(self, position: int) -> int:
        node = self.inputs[position] if self.has(position) else None
        if node is None:
            raise InputError(f"input {position} is missing")
        return node

    def all_inputs(self) -> list[int]:
        return [self.input(position) for position in range(len(self.inputs))]

    def symbol(self, position: int = 0) -> Symbol:
        return Symbol(self.builder, self.input(position))

    def symbols(self) -> list[Symbol]:
        return [self.symbol(at) for at in range(len(self.inputs)) if self.has(at)]

    def axis(self, default: int | None = None) -> int:
        given = self.attribute("axis") if default is None else self.attributes.get("axis", default)
        return normal_axis(given, len(self.shape()))

    def shape(self, position: int = 0) -> Shape:
        return self.builder.nodes[self.input(position)].shape

    def dtype(self, position: int = 0) -> np.dtype:
        return np.dtype(self.builder.nodes[self.input(position)].dtype)

    def value(self, position: int) -> Array:
        if (value := self.known(self.input(position))) is None:
            raise InputError(f"input {position} is computed, but only a constant is supported")
        return value

    def known(self, index: int) -> Array | None:
        """The value of a node that no input reaches."""
        if index in self.builder.values:
            return self.builder.values[index]
        from torchlean.formats._onnx_static import static_value

        return static_value(self.builder, index, self.builder.spend)

    def integer_value(self, position: int) -> Array:
        if self.dtype(position).kind == "f":
            raise InputError(f"input {position} is a float, but only integers are supported")
        return self.value(position)

    def attribute(self, name: str) -> Any:
        if name not in self.attributes:
            raise InputError(f"the attribute '{name}' is missing")
        return self.attributes[name]

    def number(self, name: str, default: float) -> float:
        return float(self.attributes.get(name, np.float32(default)))

    def text(self, name: str, default: str) -> str:
        value = self.attributes.get(name, default)
        return value.decode() if isinstance(value, bytes) else str(value)

    def integers(
        self, position: int, attribute: str, default: Sequence[int] | None = None
    ) -> list[int]:
        """A list that new opsets pass as an input and old ones as an attribute."""
        if self.has(position):
            values = self.integer_value(position)
            self.builder.spend(_LISTED_COST * values.size)
            reserve(_LISTED_COST * values.nbytes)
            return [int(item) for item in ticking(values.ravel())]
        if default is not None and attribute not in self.attributes:
            return list(default)
        return list(self.attribute(attribute))

    def emit(self, op: str, *inputs: int, **attributes: Any) -> int:
        return self.builder.apply(op, inputs, **attributes)

    def constant(self, value: Any) -> int:
        return self.builder.constant(np.asarray(value))

    def reshaped(self, shape: Sequence[int]) -> int:
        return self.emit("reshape", self.input(0), shape=tuple(shape))

    def sliced(self, parts: dict[int, slice]) -> int:
        key = [parts.get(axis, slice(None)) for axis in range(len(self.shape()))]
        return self.symbol()._sliced(slice_ranges(self.shape(), key)).index


Reader = Callable[[Call], int | list[int]]
