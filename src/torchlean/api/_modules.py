"""The graph of a module or a function, ours or PyTorch's. Files never need the runtime."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from torchlean._errors import InputError, describe, located
from torchlean._types import Shape
from torchlean.api._graph import trace
from torchlean.api._torch import from_torch
from torchlean.ir._graph import Graph
from torchlean.nn._module import Module

_MISFITS = (ValueError, RuntimeError, IndexError, TypeError, AttributeError)
"""What a call raises on an input of the wrong shape, or on another library's tensor."""


def _is_pytorch(model: object) -> bool:
    return any(kind.__module__.startswith("torch.nn") for kind in type(model).__mro__)


def module_graph(model: Any, shapes: Sequence[Shape], example: Any) -> Graph:
    kind = type(model).__name__
    if not (isinstance(model, Module) or _is_pytorch(model)):
        raise InputError(
            f"expected a Graph, a module or a path, not a {kind}; "
            "trace it first, with torchlean.trace(model, example)"
        )
    if example is None and not shapes:
        raise InputError(f"the model, {kind}, has no fixed shape; give one input as example=")
    return graph_for(model, shapes, example)


def graph_for(model: Any, shapes: Sequence[Shape], example: Any) -> Graph:
    """On `example`, a tuple for several inputs; or else on the first of the shapes that fits."""
    name = getattr(model, "__name__", type(model).__name__)
    with located(f"the model, {name}"):
        if example is not None:
            return graph_of(model, [example if isinstance(example, tuple) else (example,)])
        choices = [(np.zeros(shape, np.float32),) for shape in dict.fromkeys(shapes)]
        return graph_of(model, choices, " (for another shape, give one input as example=)")


def graph_of(model: Any, choices: Sequence[Sequence[Any]], advice: str = "") -> Graph:
    """On the first of these inputs that it takes. A module is traced in evaluation mode.

    A function may be written with PyTorch's tensors as well as with ours.
    """
    problems = []
    with _evaluating(model):
        for inputs in choices if not _is_pytorch(model) else ():
            try:
                return trace(model, *inputs)
            except _MISFITS as error:
                problems.append(error)
        is_ours = isinstance(model, Module) or any(isinstance(p, InputError) for p in problems)
        for inputs in choices if "torch" in sys.modules and not is_ours else ():
            try:
                # Run first, since a failed export prints pages and names its own parts.
                module, tensors = _tried_in_pytorch(model, inputs)
            except _MISFITS as error:
                problems.append(error)
            else:
                return from_torch(module, *tensors)
    shapes = " and ".join(str(list(np.shape(item))) for item in choices[0])
    raise InputError(f"on an input of shape {shapes}: {describe(problems[0])}{advice}")


def _tried_in_pytorch(model: Any, inputs: Sequence[Any]) -> tuple[Any, list[Any]]:
    import torch

    class Function(torch.nn.Module):
        def forward(self, *arguments: Any) -> Any:
            return model(*arguments)

    module = model if _is_pytorch(model) else Function().eval()
    tensors = [torch.as_tensor(item) for item in inputs]
    if weights := [p for p in module.parameters() if p.is_floating_point()]:
        tensors = [item.to(weights[0]) if item.is_floating_point() else item for item in tensors]
    with torch.no_grad():
        outputs = module(*tensors)
    if not isinstance(outputs, torch.Tensor | tuple | list | dict):
        raise TypeError(f"it gives a {type(outputs).__name__}, and no tensor")
    return module, tensors


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Each part gets its own mode back."""
    is_module = isinstance(model, Module) or _is_pytorch(model)
    modes = [(part, part.training) for part in model.modules()] if is_module else []
    try:
        if any(mode for _, mode in modes):
            model.eval()
        yield
    finally:
        for part, mode in modes:
            part.training = mode
