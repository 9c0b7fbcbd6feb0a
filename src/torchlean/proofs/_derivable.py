"""Whether an argument from a function's traced derivatives says anything about the function.

`x − 2·sign(x)` has slope 1 wherever it has one, and falls. A kink does no harm to a first
derivative: along any path the traced one is right almost everywhere, and has the right integral.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._types import Array
from torchlean.ir._graph import Graph
from torchlean.ops._activations import GELU_CUBIC, GELU_SLOPE
from torchlean.ops._builder import GraphBuilder, Symbol
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS
from torchlean.proofs._proof import Box
from torchlean.proofs._real_graphs import float32_parts, scalar

Function = Callable[..., Any]

_KINKS_AT_ZERO = {Kind.RELU, Kind.LEAKY_RELU, Kind.ELU, Kind.MAGNITUDE}
_KINKS_AT_A_TIE = {Kind.LARGER, Kind.SMALLER}
_KINKS = {*_KINKS_AT_ZERO, *_KINKS_AT_A_TIE, Kind.LARGEST, Kind.WINDOW_LARGEST}
_COMPARISONS = {Kind.LESS, Kind.AT_MOST, Kind.EQUAL}


def obstacle(name: str, function: Function, box: Box, order: int = 1) -> str:
    """Why its traced derivatives up to this order cannot be relied on in the box, or nothing."""
    return obstacle_in(name, _graph_of(function, len(box)), box, order)


def obstacle_in(name: str, graph: Graph, box: Box, order: int = 1) -> str:
    """The same, for a graph of one flat input."""
    for index in _suspects(graph, order):
        op = OPS[graph.nodes[index].op]
        if op.detaches:
            return (
                f"Nothing is proved: {name} uses detach, so its traced derivative is not its own."
            )
        if not _keeps_to_one_side(graph, index, box):
            is_kink = op.bounded_as in _KINKS
            fault = "a kink, where it has no second derivative" if is_kink else "a jump"
            advice = "" if is_kink else " Write a mere kink with relu, abs, clamp or maximum."
            return f"Nothing is proved: at {graph._label(index)}, {name} may have {fault}.{advice}"
    return ""


def _graph_of(function: Function, size: int) -> tl.Graph:
    return tl.trace(partial(scalar, function), tl.zeros(size))


def _suspects(graph: Graph, order: int) -> Iterator[int]:
    varying = set(graph.inputs)
    for index, node in enumerate(graph.nodes):
        if varying.isdisjoint(node.inputs):
            continue
        varying.add(index)
        op = OPS[node.op]
        if op.bounded_as in _KINKS:
            is_smooth = op.curve_for(node.attributes) is not None
            harmless = order < 2 or is_smooth or _only_in_powers(graph, index)
        elif op.bounded_as is Kind.CAST:
            source = graph.nodes[node.inputs[0]].dtype
            harmless = source == "bool" or ("float" in source and "float" in node.dtype)
        else:
            harmless = op.smooth or (op.moves_only and not op.detaches)
        if not harmless:
            yield index


def _only_in_powers(graph: Graph, index: int) -> bool:
    """A ReLU is 0 at its kink, so its square has a continuous derivative."""
    if graph.nodes[index].op != "relu" or index in graph.outputs:
        return False
    powers = {index}
    for at, node in enumerate(graph.nodes):
        if node.op == "mul" and powers.issuperset(node.inputs):
            powers.add(at)
        elif index in node.inputs:
            return False
    return True


def _keeps_to_one_side(graph: Graph, index: int, box: Box) -> bool:
    """Whether the box is clear of the place at which this node switches."""
    node, builder = graph.nodes[index], GraphBuilder()
    flat = [builder.input((len(box),))]
    operands = builder.inline(Graph(graph.nodes[:index], node.inputs, _before(graph, index)), flat)
    first, *_, last = (Symbol(builder, operand) for operand in [operands[0], *operands])
    kind = OPS[node.op].bounded_as
    if kind in (*_KINKS_AT_A_TIE, *_COMPARISONS):
        switch = first - last
    elif kind in (*_KINKS_AT_ZERO, Kind.GATE) or node.dtype == "bool":
        switch = last
    else:
        return False
    lower, upper = tl.bounds(builder.finish([switch.index]), *_outward(box), semantics="real")
    return bool(((lower > 0) | (upper < 0)).all())


def _before(graph: Graph, index: int) -> dict[int, Array]:
    return {at: value for at, value in graph.values.items() if at < index}


def _outward(box: Box) -> tuple[Array, Array]:
    lower, upper = np.array(box, float).T
    return np.nextafter(lower, -np.inf), np.nextafter(upper, np.inf)


def takes_a_logarithm(function: Function, size: int) -> bool:
    """Its derivative is finite even where the function is undefined."""
    return any(node.op == "log" for node in _graph_of(function, size).nodes)


def with_exact_slopes(function: Function, size: int, order: int = 1) -> Function:
    """The same function. A traced derivative would round the constants of erf's and of GELU's."""
    graph = _graph_of(function, size)
    return function if (exact := exact_slopes_in(graph, order)) is graph else exact


def exact_slopes_in(graph: tl.Graph, order: int = 1) -> tl.Graph:
    rewritten = ("erf", "gelu")[:order]
    if not any(node.op in rewritten for node in graph.nodes):
        return graph
    builder = _ExactSlopes(rewritten)
    flat = builder.input((graph.input_size,))
    return tl.Graph._around(builder.finish(builder.inline(graph, [flat])))


class _ExactSlopes(GraphBuilder):
    def __init__(self, rewritten: Sequence[str]) -> None:
        super().__init__()
        self._rewritten = rewritten

    def apply(self, op_name: str, inputs: Sequence[int], name: str = "", **attributes: Any) -> int:
        if op_name not in self._rewritten:
            return super().apply(op_name, inputs, name, **attributes)
        if op_name == "gelu":
            return _gelu(Symbol(self, inputs[0]), **attributes).index
        erf, slope = Symbol(self, super().apply("erf", inputs, name)), 2 / math.sqrt(math.pi)
        # A term that is 0, and whose derivative is what rounding takes from erf's.
        return (erf + (erf - erf.detach()) * (slope / float(np.float32(slope)) - 1)).index


def _gelu(x: Symbol, approximate: str) -> Symbol:
    if approximate == "tanh":
        return x * (_scaled(x, GELU_SLOPE) + _scaled(x * x * x, GELU_CUBIC)).sigmoid()
    return x * (0.5 + 0.5 * _scaled(x, math.sqrt(0.5)).erf())


def _scaled(x: Symbol, factor: float) -> Symbol:
    first, *others = (x * part for part in float32_parts(np.array(factor)))
    return sum(others, first)
