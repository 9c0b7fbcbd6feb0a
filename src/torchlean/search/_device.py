"""NumPy's interface on PyTorch's tensors, so that the bound pass runs on a GPU as it is written.

Whatever is not listed here is done by NumPy, on a copy, and gives an array on the host.
"""

import copy
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

from torchlean._types import Array
from torchlean.backends._aten import _device
from torchlean.ir._interval import Interval
from torchlean.relaxation._pass import BoundPass

_NUMPY_TYPES = {held: dtype for dtype, held in _device.TORCH_TYPES.items()}
_SAME_NAME = (
    *("add", "subtract", "multiply", "divide", "negative", "absolute", "sign", "sqrt", "exp"),
    *(
        "minimum",
        "maximum",
        "less",
        "less_equal",
        "greater",
        "greater_equal",
        "not_equal",
        "matmul",
    ),
)
_UFUNCS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): getattr(torch, name) for name in _SAME_NAME},
    np.vecdot: lambda a, b: (a * b).sum(-1),
}
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.broadcast_to: torch.broadcast_to,
    np.zeros_like: torch.zeros_like,
}


class Card:
    """Keeps its copy of each read-only array, such as a layer's weights, while that lives."""

    def __init__(self, handle: torch.device) -> None:
        self.handle = handle
        self._kept: dict[Any, torch.Tensor] = {}

    def tensor(self, value: Any) -> Any:
        if isinstance(value, OnCard):
            return value.tensor
        if not isinstance(value, np.ndarray | np.generic):
            return value
        owner = value.base if isinstance(value.base, np.ndarray) else value
        if owner.flags.writeable or not value.ndim:
            return torch.from_numpy(np.array(value, order="C")).to(self.handle)
        key = value.__array_interface__["data"][0], value.shape, value.strides, value.dtype
        if key not in self._kept:
            self._kept[key] = torch.from_numpy(np.array(value, order="C")).to(self.handle)
            weakref.finalize(owner, self._kept.pop, key, None)
        return self._kept[key]

    def upload(self, value: Array) -> Any:
        return OnCard(self.tensor(value), self)


@cache
def _card(handle: torch.device) -> Card:
    return Card(handle)


def on_card(bounds: BoundPass) -> tuple[BoundPass, Callable[[Array], Array]]:
    """The same pass with its tables on the card, and the function that puts an array there."""
    upload, view = _card(_device.open_device("cuda")).upload, copy.copy(bounds)
    view.tables = [tuple(map(upload, tables)) for tables in bounds.tables]
    view.slack = list(map(upload, bounds.slack))
    view.bounds = [Interval(*map(upload, bounds.bounds[0])), *bounds.bounds[1:]]
    return view, upload


def _on_host(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_on_host, value))
    return np.asarray(value) if isinstance(value, OnCard) else value


class OnCard(NDArrayOperatorsMixin):
    def __init__(self, tensor: torch.Tensor, card: Card) -> None:
        self.tensor, self._card = tensor, card
        self.shape, self.dtype = tuple(tensor.shape), _NUMPY_TYPES[tensor.dtype]
        self.ndim, self.size, self.itemsize = tensor.ndim, tensor.numel(), self.dtype.itemsize

    def _like(self, tensor: torch.Tensor) -> "OnCard":
        return OnCard(tensor, self._card)

    def _operands(self, values: Any) -> list[torch.Tensor]:
        """Of one type, as NumPy would choose it."""
        dtype = np.result_type(*(getattr(value, "dtype", value) for value in values))
        options: Any = {"dtype": _device.TORCH_TYPES[dtype], "device": self._card.handle}
        return [torch.as_tensor(self._card.tensor(value), **options) for value in values]

    def _key(self, key: Any) -> Any:
        return tuple(map(self._card.tensor, key if isinstance(key, tuple) else (key,)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(_device.download(self.tensor), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **options: Any) -> Any:
        if (ufunc, method) == (np.subtract, "at"):
            target, key, amounts = given
            change = -self._card.tensor(amounts).to(target.tensor.dtype)
            return target.tensor.index_put_(self._key(key), change, accumulate=True)
        (out,) = options.pop("out", [None])
        if method == "__call__" and ufunc in _UFUNCS and not options:
            result: Any = self._like(_UFUNCS[ufunc](*self._operands(given)))
        else:
            result = getattr(ufunc, method)(*_on_host(given), **options)
        if out is not None:
            out[...] = result
        return result if out is None else out

    def __array_function__(self, function: Any, _: Any, given: Any, options: Any) -> Any:
        if function in (np.zeros, np.empty):
            dtype = _device.TORCH_TYPES[np.dtype(given[1])]
            return self._like(torch.zeros(given[0], dtype=dtype, device=self._card.handle))
        if function is np.where:
            chosen, otherwise = self._operands(given[1:])
            return self._like(torch.where(self._operands(given[:1])[0].bool(), chosen, otherwise))
        if function in _FUNCTIONS and not options:
            return self._like(_FUNCTIONS[function](*map(self._card.tensor, given)))
        return function(*_on_host(given), **options)

    def __getitem__(self, key: Any) -> Any:
        """Single entries, which belong to hints, go to the host where the hints are."""
        found = self._like(self.tensor[self._key(key)])
        is_entries = isinstance(key, tuple) and isinstance(key[-1], np.ndarray) and found.ndim == 1
        return np.asarray(found) if is_entries else found

    def __setitem__(self, key: Any, value: Any) -> None:
        given = self._card.tensor(value)
        self.tensor[self._key(key)] = torch.as_tensor(given, device=self._card.handle).to(
            self.tensor.dtype
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> Any:
        if name in ("T", "mT"):
            return self._like(getattr(self.tensor, name))
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def copy(self) -> "OnCard":
        return self._like(self.tensor.clone(memory_format=torch.contiguous_format))

    def reshape(self, *shape: Any) -> "OnCard":
        return self._like(self.tensor.reshape(*shape))

    def sum(self, axis: Any = None, keepdims: bool = False) -> "OnCard":
        return self._like(self.tensor.sum(axis, keepdims))

    def take(self, indices: Array, axis: int) -> "OnCard":
        return self._like(self.tensor[(*[slice(None)] * axis, self._card.tensor(indices))])
