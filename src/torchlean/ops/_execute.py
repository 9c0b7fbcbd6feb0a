"""Running a graph by each op's plain meaning."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from torchlean._types import Array
from torchlean.ir._graph import CONSTANT, INPUT, Graph
from torchlean.ops._registry import OPS

REFERENCE_EXECUTION = "float32, each sum taken left to right, without fused multiply-add"


def run_float32(graph: Graph, inputs: Array) -> Array:
    """The reference execution, from flat inputs to flat outputs."""
    with np.errstate(all="ignore"):
        return _run(graph, inputs.astype(np.float32), np.asarray)


def run_exact(graph: Graph, inputs: Array) -> Array:
    """The same in exact fractions, which is thousands of times slower."""
    return _run(graph, _fractions(inputs), _fractions)


def _fractions(values: Array) -> Array:
    exact = [Fraction(value) for value in values.ravel().tolist()]
    return np.array(exact, object).reshape(values.shape)


def _run(graph: Graph, inputs: Array, convert: Callable[[Array], Array]) -> Array:
    values: list[Array] = []
    for index, node in enumerate(graph.nodes):
        if node.op == INPUT:
            values.append(inputs[: node.size].reshape(node.shape))
            inputs = inputs[node.size :]
        elif node.op == CONSTANT:
            values.append(convert(graph.values[index]))
        else:
            operands = [values[parent] for parent in node.inputs]
            values.append(OPS[node.op].evaluate(operands, node.attributes))
    return np.concatenate([values[index].ravel() for index in graph.outputs])
