"""Running a graph by each op's plain meaning."""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from torchlean._meter import reserve, ticking
from torchlean._types import Array
from torchlean.ir._graph import Graph
from torchlean.ops._op import OPS

IN_ORDER = "each sum taken left to right, without fused multiply-add"
REFERENCE_EXECUTION = f"float32, {IN_ORDER}"
_FRACTION_BYTES = 160


def run_float32(graph: Graph, inputs: Array) -> Array:
    """The reference execution, from flat inputs to flat outputs. Each node has its own type."""
    with np.errstate(all="ignore"):
        return _run(graph, inputs, np.asarray)


def run_exact(graph: Graph, inputs: Array) -> Array:
    """The same in exact fractions, which is thousands of times slower."""
    return _run(graph, _fractions(inputs), _fractions)


def is_rational(graph: Graph) -> bool:
    """Whether `run_exact` gives its real meaning."""
    ops = (OPS[node.op] for node in graph.nodes if node.inputs)
    return all(op.rational or op.moves_only for op in ops)


def _fractions(values: Array) -> Array:
    reserve(_FRACTION_BYTES * values.size)
    exact = [Fraction(value) for value in ticking(values.ravel().tolist())]
    return np.array(exact, object).reshape(values.shape)


def _run(graph: Graph, inputs: Array, convert: Callable[[Array], Array]) -> Array:
    nodes = [graph.nodes[index] for index in graph.inputs]
    parts = np.split(inputs, np.cumsum([node.size for node in nodes])[:-1])
    shaped = [part.reshape(node.shape) for part, node in zip(parts, nodes, strict=True)]
    if inputs.dtype != object:
        shaped = [part.astype(node.dtype) for part, node in zip(shaped, nodes, strict=True)]
    return np.concatenate([output.ravel() for output in run_nodes(graph, shaped, convert)])


def run_nodes(
    graph: Graph, inputs: Sequence[Array], convert: Callable[[Array], Array] = np.asarray
) -> list[Array]:
    """`convert` is applied to the float constants."""
    values = dict(zip(graph.inputs, inputs, strict=True))
    values |= {i: convert(v) if v.dtype.kind == "f" else v for i, v in graph.values.items()}
    with np.errstate(all="ignore"):
        for index, node in enumerate(ticking(graph.nodes)):
            if index not in values:
                operands = [values[parent] for parent in node.inputs]
                values[index] = np.asarray(OPS[node.op].evaluate(operands, node.attributes))
    return [values[index] for index in graph.outputs]
