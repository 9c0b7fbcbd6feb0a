"""From a function to a Graph."""

import inspect
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean.ir._graph import Graph
from torchlean.ops._builder import GraphBuilder
from torchlean.ops._op import Op, Use
from torchlean.runtime._cell import Draft, Stateful, overlaid
from torchlean.runtime._functions import tensor
from torchlean.runtime._recording import listening
from torchlean.runtime._tensor import Tensor, Untraceable
from torchlean.runtime._trees import leaves, substituted
from torchlean.storage._scalars import is_discrete, type_name


class Tracer:
    """Inputs, and all that depends on them, are tensors without values."""

    def __init__(self) -> None:
        self.builder = GraphBuilder()
        self.names: dict[int, str] = {}
        self.layers: dict[int, str] = {}
        """The path of each part of the traced module, by its id."""
        # By identity. The reference tells a tensor from a later one at the same address.
        self._nodes: dict[int, tuple[weakref.ref[Tensor], int]] = {}

    def input(self, example: Tensor, name: str) -> Tensor:
        blank = Tensor(None, example.shape, example.dtype)
        self._remember(blank, self.builder.input(blank.shape, name, _machine_type(blank)))
        return blank

    def node(self, value: Tensor) -> int:
        reference, index = self._nodes.get(id(value), (None, -1))
        if reference is None or reference() is not value:
            _machine_type(value)
            index = self.builder.constant(value._values(), self.names.get(id(value), ""))
            self._remember(value, index)
        return index

    def record(self, op: Op, use: Use[Tensor]) -> None:
        """Float arithmetic on constants stays in the graph: folding it would hide a rounding."""
        result = use.result
        exact = all(is_discrete(item.dtype) for item in (*use.operands, result))
        if result._storage is not None and (exact or not result.numel()):
            return
        _machine_type(result)
        inputs = [self.node(operand) for operand in use.operands]
        if op.name == "reshape" and result.shape == use.operands[0].shape:
            self._remember(result, inputs[0])
            return
        try:
            name = self._name_for(op)
            self._remember(result, self.builder.apply(op.name, inputs, name, **use.attributes))
        except InputError as error:
            raise Untraceable(f"{op.name}: {error}") from None

    def _name_for(self, op: Op) -> str:
        """After the innermost layer that is running. Asking the stack costs eager calls nothing."""
        frame = inspect.currentframe() if self.layers else None
        while frame is not None:
            if frame.f_code.co_name == "__call__" and id(frame.f_locals.get("self")) in self.layers:
                return f"{self.layers[id(frame.f_locals['self'])]}/{op.name}"
            frame = frame.f_back
        return ""

    def _remember(self, value: Tensor, index: int) -> None:
        self._nodes[id(value)] = weakref.ref(value), index


def trace_graph(function: Callable[..., Any], examples: Sequence[Any]) -> Graph:
    """The leaves of `examples` become the inputs, and those of the result the outputs.

    Whatever the function writes to a module's parameters and buffers is undone.
    """
    tracer = Tracer()
    if isinstance(function, Stateful):
        tracer.names = {id(cell.value): name for name, cell in function._named_cells().items()}
        parts = getattr(function, "named_modules", tuple)()
        tracer.layers = {id(part): path for path, part in parts if path}
    examples = as_arguments(examples)
    given = leaves(examples)
    names = [f"input{number}" for number in range(len(given))] if given[1:] else ["input"]
    blanks = list(map(tracer.input, given, names))
    with substituted(examples, blanks) as arguments, listening((), tracer), overlaid(Draft()):
        outputs = leaves(function(*arguments))
    return tracer.builder.finish([tracer.node(output) for output in outputs])


def as_arguments(items: Sequence[Any]) -> list[Any]:
    """At the top, a list of numbers is one tensor."""
    return [tensor(item) if _is_numbers(item) else item for item in items]


def _is_numbers(item: Any) -> bool:
    if isinstance(item, list):
        return bool(item) and all(map(_is_numbers, item))
    return isinstance(item, int | float | complex)


def _machine_type(value: Tensor) -> str:
    if not isinstance(value.dtype, np.dtype):
        raise Untraceable(f"a graph holds machine types only, not {type_name(value.dtype)}")
    return value.dtype.name
