"""Layers and functions that rearrange a tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchlean.nn._checks import Sizes, as_shape, require, require_choice, require_counts
from torchlean.nn._module import Module
from torchlean.ops._shapes import normal_axis
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import kind, type_name

_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(input: Any, pad: Sequence[int], mode: str = "constant", value: Any = None) -> Tensor:
    """`pad` holds before and after for the last axis, then the one ahead of it. Negatives crop."""
    x = tensor(input)
    require_choice("pad", ("constant", *_NUMPY_MODES), mode=mode)
    fits = len(pad) % 2 == 0 and len(pad) <= 2 * x.ndim
    require("pad", fits, f"{list(pad)} is not a pair for each last axis of {list(x.shape)}")
    require("pad", mode == "constant" or not value, f"mode {mode} takes no value")
    pairs = [(int(a), int(b)) for a, b in zip(pad[-2::-2], pad[::-2], strict=True)]
    axes, added = range(-len(pairs), 0), [(max(a, 0), max(b, 0)) for a, b in pairs]
    if mode == "constant":
        x = x._padded(added, 0 if value is None else value)
    for axis, grown, (before, after) in zip(axes, added, pairs, strict=True):
        size = x.shape[axis]
        if mode != "constant" and any(grown):
            most = {"reflect": size - 1, "circular": size}.get(mode, max(grown) if size else 0)
            require("pad", max(grown) <= most, f"{mode} cannot add {max(grown)} to size {size}")
            sources = np.pad(np.arange(size), grown, _NUMPY_MODES[mode])
            x = x[(..., sources, *[slice(None)] * (-axis - 1))]
        x = x.narrow(axis, max(-before, 0), x.shape[axis] + min(before, 0) + min(after, 0))
    return x


def one_hot(input: Any, num_classes: int) -> Tensor:
    """int64 rows with a 1 at each index. An index out of range is an error."""
    require_counts("one_hot", num_classes=num_classes)
    labels = as_indices("one_hot", input)
    classes = tensor(np.arange(num_classes))
    # Looking the labels up checks their range, in a traced graph too.
    checked = classes.gather(0, labels.flatten()).reshape(*labels.shape, 1)
    return (checked == classes).to("int64")


def as_indices(owner: object, input: Any) -> Tensor:
    found = tensor(input)
    problem = f"indices must be integers, not {type_name(found.dtype)}"
    require(owner, kind(found.dtype) in "iu", problem)
    return found.to("int64")


def unbind(x: Tensor) -> list[Tensor]:
    """The rows. By halves, since the derivative of each slice is as large as its source."""
    if len(x) < 2:
        return [x.reshape(x.shape[1:])] * len(x)
    return unbind(x[: len(x) // 2]) + unbind(x[len(x) // 2 :])


class Identity(Module):
    """Returns its input."""

    def forward(self, input: Any) -> Any:
        return input


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        return input.flatten(self.start_dim, self.end_dim)


class Unflatten(Module):
    """Splits one axis into several."""

    def __init__(self, dim: int, unflattened_size: Sequence[int]) -> None:
        self.dim = dim
        self.unflattened_size = as_shape(self, "unflattened_size", unflattened_size, -1)

    def forward(self, input: Tensor) -> Tensor:
        axis = normal_axis(self.dim, input.ndim)
        return input.reshape(*input.shape[:axis], *self.unflattened_size, *input.shape[axis + 1 :])


class Reshape(Module):
    """Gives each row of the batch this shape."""

    def __init__(self, shape: Sizes) -> None:
        self.shape = as_shape(self, "shape", shape, -1)

    def forward(self, input: Tensor) -> Tensor:
        return input.reshape(*input.shape[:1], *self.shape)


class Sum(Module):
    """Adds along `dim`, or everything."""

    def __init__(self, dim: Sizes | None = None, keepdim: bool = False) -> None:
        self.dim, self.keepdim = dim, keepdim

    def forward(self, input: Tensor) -> Tensor:
        return input.sum(self.dim, self.keepdim)
