"""A place where PyTorch keeps tensors, and the storage that wraps one."""

import math
from functools import lru_cache
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.storage._storage import Packed, Storage

TORCH_TYPES: dict[Any, torch.dtype] = {
    np.dtype(name): getattr(torch, name)
    for name in (
        *("bool", "uint8", "int8", "int16", "int32", "int64"),
        *("float16", "float32", "float64", "complex64", "complex128"),
    )
}


def _settle_mkl() -> None:
    """If threads make its first call together, one may get an inexact kernel (pytorch #188792)."""
    for name, dtype in product(("sqrt", "exp", "log", "tanh", "erf", "sin", "cos"), "fd"):
        getattr(torch, name)(torch.from_numpy(np.ones(1, dtype)))


_settle_mkl()


def open_device(name: str) -> torch.device:
    if name != "cuda":
        return torch.device(name)
    if not torch.cuda.is_available():
        built = torch.version.cuda is not None
        why = "no GPU was found" if built else "this build of PyTorch is for the CPU only"
        raise InputError(f"CUDA is unavailable: {why}")
    return torch.device("cuda", torch.cuda.current_device())


class OnDevice(Packed):
    """Around a strided torch tensor that nobody will write to. Reading it downloads it."""

    __slots__ = ("device", "tensor")

    def __init__(self, tensor: torch.Tensor, dtype: np.dtype[Any], device: str) -> None:
        self.tensor, self.dtype, self.device = tensor, dtype, device
        self._flat, self._history, self._size = None, None, tensor.numel()

    def _elements(self) -> Array:
        if self._flat is None:
            flat = download(self.tensor).reshape(-1)
            flat.setflags(write=False)
            self._flat = flat
        return self._flat

    def _host_class(self) -> type[Storage]:
        return Packed


def download(tensor: torch.Tensor) -> Array:
    return tensor.contiguous().cpu().numpy()


class Device:
    def __init__(self, name: str) -> None:
        self.name, self.handle = name, open_device(name)
        self._number = lru_cache(maxsize=256)(self._from_bytes)

    def upload(self, array: Array) -> torch.Tensor:
        """On the CPU it shares the memory of `array`, which is contiguous."""
        if array.size <= 1:
            return self._number(array.tobytes(), array.dtype, array.shape)
        return torch.from_numpy(_seemingly_writable(array)).to(self.handle)

    def tensor(self, storage: Storage, shape: Shape) -> torch.Tensor:
        if isinstance(storage, OnDevice) and storage.device == self.name:
            held = storage.tensor
            return held if held.shape == shape else held.reshape(shape)
        return self.upload(storage._elements().reshape(shape))

    def _from_bytes(self, data: bytes, dtype: np.dtype[Any], shape: Shape) -> torch.Tensor:
        array = np.frombuffer(data, dtype, math.prod(shape)).reshape(shape)
        return torch.from_numpy(array.copy()).to(self.handle)


def _seemingly_writable(array: Array) -> Array:
    """PyTorch has no read-only tensors, and warns of each read-only array."""
    interface = dict(array.__array_interface__)
    interface["data"] = interface["data"][0], False
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
