"""A classifier and its examples, as `certify` needs them."""

import math
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.api._arguments import given_graph, naming
from torchlean.api._numbers import as_array, spread
from torchlean.ir._graph import Graph
from torchlean.ops._builder import GraphBuilder


def examples(x: Any, y: Any) -> tuple[Array, Array]:
    inputs, labels = as_array(x), as_array(y)
    if inputs.ndim < 2 or not inputs.size:
        raise InputError(f"x must hold one example a row, but has shape {list(inputs.shape)}")
    if inputs.dtype.kind not in "fiu" or not np.isfinite(inputs).all():
        raise InputError("x must hold finite real numbers")
    if labels.shape not in ((len(inputs),), (len(inputs), 1)):
        wanted = f"one label for each of the {len(inputs)} examples"
        raise InputError(f"y must hold {wanted}, but has shape {list(labels.shape)}")
    whole = labels.dtype.kind in "fiub" and (labels >= 0) & (labels < 2**31)
    if not np.all(whole) or (labels % 1).any():
        raise InputError("y must hold class numbers: integers from 0 up")
    return inputs, labels.astype(np.int64).ravel()


def classifier(model: Any, example: Shape, mean: Any, std: Any) -> Graph:
    """The graph from one example to its scores."""
    graph = _traced(model, example)
    shapes = [graph.nodes[index].shape for index in graph.inputs]
    # Either may be flat. Otherwise only axes of length 1 may differ: they cannot change the order.
    axes = [tuple(size for size in shape if size != 1) for shape in (example, *shapes)]
    fits = len(shapes) == 1 and graph.input_size == math.prod(example)
    if not fits or (axes[0] != axes[1] and min(map(len, axes)) > 1):
        wanted = ", ".join(str(list(shape)) for shape in shapes)
        with naming(model):
            raise InputError(f"the model takes shape {wanted}, but an example has {list(example)}")
    steps = [
        (op, _by_element(name, values, example).reshape(shapes[0]))
        for op, name, values in (("sub", "mean", mean), ("div", "std", std))
        if values is not None
    ]
    return _preceded(graph, steps) if steps else graph


def _traced(model: Any, example: Shape) -> Graph:
    if isinstance(model, Graph) or not callable(model):
        return given_graph(model)
    # Late, since a model in a file needs no runtime.
    from torchlean.api._graph import trace
    from torchlean.nn._module import Module

    if not isinstance(model, Module):
        return given_graph(model)
    with model._evaluating():
        return trace(model, np.zeros((1, *example), np.float32))


def _by_element(name: str, values: Any, example: Shape) -> Array:
    array = as_array(values)
    if array.dtype.kind in "fiu":
        with np.errstate(over="ignore"):
            array = array.astype(np.float32)
    if array.dtype != np.float32 or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite real numbers")
    if name == "std" and (array <= 0).any():
        raise InputError("std must be positive")
    if array.shape == example[:1]:
        array = array.reshape(-1, *[1] * (len(example) - 1))
    return spread(name, array, example)


def _preceded(graph: Graph, steps: list[tuple[str, Array]]) -> Graph:
    """The normalisation joins the graph, so that the verdicts cover its rounding too."""
    builder = GraphBuilder()
    (source,) = (graph.nodes[index] for index in graph.inputs)
    made = builder.input(source.shape, source.name, source.dtype)
    for op, constant in steps:
        made = builder.apply(op, [made, builder.constant(constant)])
    return builder.finish(builder.inline(graph, [made]))
