"""The graph of a module, ours or PyTorch's. Tracing loads the runtime, which files never need."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from torchlean._errors import InputError, describe
from torchlean._meter import LIMITS
from torchlean._types import Shape
from torchlean.api._graph import trace
from torchlean.api._torch import from_torch
from torchlean.ir._graph import Graph
from torchlean.nn._module import Module


def is_pytorch(model: object) -> bool:
    return any(kind.__module__.startswith("torch.nn") for kind in type(model).__mro__)


def is_module(model: object) -> bool:
    return isinstance(model, Module) or is_pytorch(model)


def module_graph(model: Any, shapes: Sequence[Shape], example: Any) -> Graph:
    kind = type(model).__name__
    if not is_module(model):
        raise InputError(
            f"expected a Graph, a module or a path, not a {kind}; "
            "trace it first, with torchlean.trace(model, example)"
        )
    if example is None and not shapes:
        raise InputError(f"the model, {kind}, has no fixed shape; give one input as example=")
    return graph_for(model, shapes, example)


def graph_for(model: Any, shapes: Sequence[Shape], example: Any) -> Graph:
    """Several inputs of an `example` come as a tuple."""
    if example is None:
        return _for_shapes(model, shapes)
    return graph_of(model, *(example if isinstance(example, tuple) else [example]))


def graph_of(model: Any, *examples: Any) -> Graph:
    """Of a function, or of a module in evaluation mode. The module keeps its own mode."""
    if not is_module(model):
        return trace(model, *examples)
    with _evaluating(model):
        return (from_torch if is_pytorch(model) else trace)(model, *examples)


def _for_shapes(model: Any, shapes: Sequence[Shape]) -> Graph:
    """For an input of the first of these shapes that the model takes."""
    problems = []
    for shape in dict.fromkeys(shapes):
        try:
            return graph_of(model, _zeros(model, shape))
        except LIMITS:
            raise
        except (InputError, RuntimeError, IndexError, ValueError) as error:
            problems.append(f"on an input of shape {list(shape)}: {describe(error)}")
    name = getattr(model, "__name__", type(model).__name__)
    advice = " (if it takes another shape, give one input as example=)" * (len(shapes) > 1)
    raise InputError(f"the model, {name}, fails {problems[0]}{advice}")


def _zeros(model: Any, shape: Shape) -> Any:
    weights = [p for p in model.parameters() if p.is_floating_point()] if is_pytorch(model) else []
    return weights[0].detach().new_zeros(shape) if weights else np.zeros(shape, np.float32)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    try:
        if any(mode for _, mode in modes):
            module.eval()
        yield
    finally:
        for part, mode in modes:
            part.training = mode
