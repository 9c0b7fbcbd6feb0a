"""Calling a graph like a function."""

from collections.abc import Callable, Sequence
from typing import Any

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.ir._graph import Graph
from torchlean.runtime._cell import Stateful
from torchlean.runtime._functions import cat, tensor
from torchlean.runtime._replay import interpret
from torchlean.runtime._tensor import Tensor
from torchlean.runtime._trace import as_arguments
from torchlean.runtime._trees import leaves
from torchlean.storage._scalars import promote, same_type, scalar_type, type_name


def call_graph(
    graph: Graph,
    arguments: Sequence[Any],
    sized: Callable[[Sequence[Shape]], Graph | None] | None = None,
) -> list[Tensor]:
    """`sized` may have a graph for other shapes.

    Failing that, a graph for one row, with first axes of size 1, is run on each row of a batch.
    """
    nodes = [graph.nodes[index] for index in graph.inputs]
    if len(arguments) != len(nodes) or any(isinstance(a, dict | Stateful) for a in arguments):
        arguments = leaves(as_arguments(arguments))  # nested, as the examples were
    if len(arguments) != len(nodes):
        raise InputError(f"the graph takes {len(nodes)} inputs, not {len(arguments)}")
    inputs = [_typed(item, node.dtype) for item, node in zip(arguments, nodes, strict=True)]
    found, wanted = [item.shape for item in inputs], [node.shape for node in nodes]
    if found == wanted:
        return interpret(graph, inputs)
    if sized is not None and (other := sized(found)) is not None:
        return interpret(other, inputs)
    rows = found[0][0] if found[0] else 0
    for_one_row = all(graph.nodes[i].shape[:1] == (1,) for i in (*graph.inputs, *graph.outputs))
    if not (rows and for_one_row and found == [(rows, *shape[1:]) for shape in wanted]):
        expected, given = (", ".join(str(list(s)) for s in side) for side in (wanted, found))
        raise InputError(f"the graph takes shape {expected}, not {given}")
    each = [interpret(graph, [item[row : row + 1] for item in inputs]) for row in range(rows)]
    return [cat(column) for column in zip(*each, strict=True)]


def _typed(argument: Any, name: str) -> Tensor:
    value, dtype = tensor(argument), scalar_type(name)
    if not same_type(promote(dtype, value.dtype, weak=True), dtype):
        raise InputError(f"the graph takes {name}, not {type_name(value.dtype)}")
    return value.to(dtype) if isinstance(argument, Tensor) else tensor(argument, dtype)
