"""PyTorch's everyday tensor methods, as short forms of the basic ones."""

import builtins
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from torchlean._errors import InputError
from torchlean.ops._recipes import tiled
from torchlean.ops._shapes import normal_axis
from torchlean.ops._value import Dims, Value, spread_sizes
from torchlean.storage._scalars import BOOL, FLOAT32, FLOAT64, INT64


class _Size(int):
    """NumPy reads `size` as the number of elements, and PyTorch's users call it."""

    shape: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[normal_axis(dim, len(self.shape))]


class Habits(Value):
    __slots__ = ()

    @property
    def size(self) -> _Size:
        """`size()` is the shape, and `size(dim)` one entry of it."""
        size = _Size(self.numel())
        size.shape = self.shape
        return size

    def dim(self) -> int:
        return self.ndim

    def view(self, *shape: int | Sequence[int]) -> Self:
        """As `reshape`."""
        return self.reshape(*shape)

    def view_as(self, other: Any) -> Self:
        return self.reshape(other.shape)

    def expand_as(self, other: Any) -> Self:
        return self.expand(other.shape)

    def contiguous(self) -> Self:
        """Itself: every tensor is."""
        return self

    def clone(self) -> Self:
        """Itself, since nothing can change it."""
        return self

    def t(self) -> Self:
        if self.ndim > 2:
            raise InputError(f"t: it needs at most two axes, not shape {list(self.shape)}")
        return self.T

    def repeat(self, *counts: int | Sequence[int]) -> Self:
        """So many copies along each axis, as `numpy.tile`."""
        times = spread_sizes(counts)
        if len(times) < self.ndim or min(times, default=0) < 0:
            raise InputError(f"repeat: counts {list(times)} do not fit shape {list(self.shape)}")
        return tiled(self, times)

    def tril(self, diagonal: int = 0) -> Self:
        """Zeros above that diagonal of the last two axes."""
        return self.masked_fill(~self._up_to_diagonal(diagonal), 0)

    def triu(self, diagonal: int = 0) -> Self:
        """Zeros below that diagonal of the last two axes."""
        return self.masked_fill(self._up_to_diagonal(diagonal - 1), 0)

    def _up_to_diagonal(self, diagonal: int) -> Any:
        if self.ndim < 2:
            raise InputError(f"a tensor of shape {list(self.shape)} has no diagonal")
        return np.tri(self.shape[-2], self.shape[-1], diagonal, np.bool_)

    def pow(self, exponent: Any) -> Self:
        return self.__pow__(exponent)

    def matmul(self, other: Any) -> Self:
        return self.__matmul__(other)

    def amax(self, dim: Dims = None, keepdim: builtins.bool = False) -> Self:
        return self.max(dim, keepdim)

    def amin(self, dim: Dims = None, keepdim: builtins.bool = False) -> Self:
        return self.min(dim, keepdim)

    def logsumexp(self, dim: Dims, keepdim: builtins.bool = False) -> Self:
        return self._floating()._reduced("logsumexp", dim, keepdim)

    def norm(self, p: Any = 2, dim: Dims = None, keepdim: builtins.bool = False) -> Self:
        """The p-norm of the elements, for a positive `p`, `inf` or "fro". At 0 its slope is 0."""
        p = 2 if p == "fro" else p
        if isinstance(p, str) or not p > 0:
            raise InputError(f'norm: p must be positive or "fro", not {p!r}')
        x = self._floating()
        if p in (1, math.inf):
            return x.abs().sum(dim, keepdim) if p == 1 else x.abs().max(dim, keepdim)
        total = ((x * x.conj()).real if p == 2 else x.abs() ** p).sum(dim, keepdim)
        positive = total.masked_fill(total == 0, 1)
        return (positive.sqrt() if p == 2 else positive ** (1 / p)).masked_fill(total == 0, 0)

    def type_as(self, other: Any) -> Self:
        return self.to(other.dtype)

    def float(self) -> Self:
        return self.to(FLOAT32)

    def double(self) -> Self:
        return self.to(FLOAT64)

    def long(self) -> Self:
        return self.to(INT64)

    def bool(self) -> Self:
        return self.to(BOOL)
