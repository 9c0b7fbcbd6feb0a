"""A classifier and its examples, as `certify` needs them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from torchlean._errors import InputError, located
from torchlean._types import Array, Shape
from torchlean.api._arguments import given_graph, naming
from torchlean.api._fitting import for_examples
from torchlean.api._numbers import as_array, exact_radius, spread
from torchlean.api._threats import Size, Threat
from torchlean.ir._graph import Graph
from torchlean.ops._builder import GraphBuilder


def from_loader(loader: Any) -> tuple[Array, Array]:
    """All its batches, joined in the order in which they come."""
    if hasattr(loader, "shape") or not isinstance(loader, Iterable) or isinstance(loader, str):
        raise InputError("y is missing: give the labels, or as x a loader of pairs (x, y)")
    batches = []
    for number, batch in enumerate(loader):
        with located(f"batch {number} of the loader"):
            if not isinstance(batch, tuple | list) or len(batch) != 2:
                raise InputError("it must be a pair (x, y); or give the labels as y")
            inputs, labels = map(as_array, batch)
            # A data set gives its examples one by one.
            inputs, labels = (inputs, labels) if labels.ndim else (inputs[None], labels[None])
            batches.append(examples(inputs.copy(), labels))
            if batches[-1][0].shape[1:] != batches[0][0].shape[1:]:
                raise InputError("its examples have another shape than those before")
    if not batches:
        raise InputError("the loader gives no examples")
    inputs, labels = map(np.concatenate, zip(*batches, strict=True))
    return inputs, labels


def sizes_of(threat: Threat, eps: Any, count: int) -> list[Size]:
    """One for all the examples, or one for each."""
    if not threat.has_radius:
        return [threat.size(eps)]
    radii = exact_radius(eps)
    if radii.size != 1 and radii.squeeze().shape != (count,):
        raise InputError(
            f"eps must be one number, or one for each of the {count:,} examples, "
            f"not of shape {list(radii.shape)}"
        )
    return list(map(threat.size, radii.flat))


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


def classifier(model: Any, example: Shape, mean: Any, std: Any, given: Any = None) -> Graph:
    """The graph from one example to its scores."""
    graph = given_graph(model, [(1, *example), (1, 1, *example), (1, math.prod(example))], given)
    graph = for_examples(model, graph, example)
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
