"""Graphs whose real meaning is exactly what was written, although their constants are float32."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ir._graph import INPUT, Node
from torchlean.relaxation._lowering import lower
from torchlean.search._advice import step_values

_ROWS = 4096
_DIVISORS = 2**100, 5**10, 2**10, 2, 5


def float32_parts(values: Array) -> list[Array]:
    """They add up to these float64 values exactly, and share their signs, for intervals' sake."""
    parts, rest = list[Array](), np.asarray(values, np.float64)
    if not (np.abs(rest) <= BINARY32.largest).all():
        raise tl.InputError("a number is not finite, or is beyond float32")
    while not parts or rest.any():
        part = rest.astype(np.float32)
        parts.append(np.where(np.abs(part) > np.abs(rest), np.nextafter(part, np.float32(0)), part))
        if ((parts[-1] == 0) & (rest != 0)).any():
            raise tl.InputError("a number has digits below the least float32")
        rest = rest - parts[-1]
    return parts


def linear(x: tl.Tensor, weight: Array, bias: Array) -> tl.Tensor:
    """x·weightᵀ + bias, for float64 numbers."""
    first, *others = (x @ tl.tensor(part.T) for part in float32_parts(weight))
    return sum(map(tl.tensor, float32_parts(bias)), sum(others, first))


def times(x: tl.Tensor, factor: Fraction) -> tl.Tensor:
    """For any decimal."""
    rest, denominator = factor.as_integer_ratio()
    if max(abs(rest), denominator) >= 2**127:
        raise tl.InputError(f"the number {float(factor):g} has too many digits")
    products: list[tl.Tensor] = []
    while rest or not products:
        products.append(x * (part := BINARY32.nearest(Fraction(rest))))
        rest -= int(part)
    total = sum(products[1:], products[0])
    for divisor in _DIVISORS:
        while denominator % divisor == 0:
            total, denominator = total / float(divisor), denominator // divisor
    assert denominator == 1
    return total


def called(model: Callable[..., Any], x: tl.Tensor) -> tl.Tensor:
    """On one flat input, whatever shape of one row the model takes; flat."""
    shape = model.nodes[model.inputs[0]].shape if isinstance(model, tl.Graph) else (1, -1)
    if isinstance(model, tl.Graph) and model.input_size != len(x):
        raise tl.InputError(f"the model has {model.input_size} inputs, and {len(x)} are needed")
    output: tl.Tensor = model(x.reshape(shape)).reshape(-1)
    return output


def scalar(model: Callable[..., Any], x: tl.Tensor) -> tl.Tensor:
    output = called(model, x)
    if len(output) != 1:
        raise tl.InputError(f"the model has {len(output)} outputs, and one is needed")
    return output[0]


def traced(function: Callable[[tl.Tensor], tl.Tensor], inputs: int) -> tl.Graph:
    """With each repeated term once: every derivative runs the network anew."""
    graph = tl.trace(function, tl.zeros(inputs))
    nodes: list[Node] = []
    values, numbers, known = dict[int, Array](), list[int](), dict[object, int]()
    for index, node in enumerate(graph.nodes):
        node = replace(node, inputs=tuple(numbers[parent] for parent in node.inputs))
        value = (
            graph.values[index].tobytes() if index in graph.values else index * (node.op == INPUT)
        )
        key = node.op, node.inputs, node.shape, node.dtype, repr(node.attributes), value
        numbers.append(known.setdefault(key, len(nodes)))
        if numbers[-1] == len(nodes):
            values |= {len(nodes): graph.values[index]} if index in graph.values else {}
            nodes.append(node)
    merged = tl.Graph(tuple(nodes), tuple(numbers[i] for i in graph.outputs), values)
    # Tracing it again puts the nodes in the order that a file keeps.
    return tl.trace(merged, tl.zeros(inputs))


def sampler(graph: tl.Graph) -> Callable[[Array], Array]:
    """From rows of inputs to rows of outputs, in float64. It proves nothing."""
    program = lower(graph, "real")

    def sample(points: Array) -> Array:
        parts = (points[at : at + _ROWS] for at in range(0, len(points), _ROWS))
        with np.errstate(all="ignore"):
            return np.concatenate([step_values(program, part)[program.output] for part in parts])

    return sample
