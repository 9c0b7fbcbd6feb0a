"""Importing a PyTorch module. PyTorch and the runtime are imported late."""

import importlib.util
from typing import Any

from torchlean._errors import InputError
from torchlean._extras import needs
from torchlean.api._graph import Graph


def from_torch(module: Any, *examples: Any) -> Graph:
    """The graph of a `torch.nn.Module`, for inputs of the examples' shapes and types.

    Its present parameters and buffers become constants, under their names. The examples may be
    PyTorch's tensors, ours or NumPy arrays. Call `.eval()` first if it has dropout or BatchNorm.
    """
    if importlib.util.find_spec("torch") is None:
        raise InputError(f"from_torch {needs('PyTorch', 'torch')}")
    from torchlean.interop._import import import_module

    return Graph._traced(import_module(module, examples))
