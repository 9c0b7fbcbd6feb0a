"""What ops apply to: tensors, and the stand-ins on which composite ops are written once."""

import math
from collections.abc import Sequence
from typing import Any, Self, TypeAlias, TypeVar, cast

import numpy as np

from torchlean._errors import InputError, located
from torchlean._types import Shape
from torchlean.ops._indexing import index, slice_ranges
from torchlean.ops._operators import Operators
from torchlean.ops._shapes import normal_axis
from torchlean.storage._scalars import BOOL, INT64, default_type, is_discrete

Dims: TypeAlias = int | Sequence[int] | None


class Value(Operators):
    """Names and arguments follow PyTorch."""

    __slots__ = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def numel(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, key: Any) -> Self:
        with located(f"index into shape {list(self.shape)}"):
            return cast(Self, index(self, key))

    def reshape(self, *shape: int | Sequence[int]) -> Self:
        sizes = spread_sizes(shape)
        known = math.prod(size for size in sizes if size != -1)
        if known and sizes.count(-1) == 1 and self.numel() % known == 0:
            sizes = tuple(self.numel() // known if size == -1 else size for size in sizes)
        return self if sizes == self.shape else self._op("reshape", shape=sizes)

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Self:
        shape = self.shape or (1,)
        first, last = normal_axis(start_dim, len(shape)), normal_axis(end_dim, len(shape)) + 1
        if first >= last:
            raise InputError(f"flatten: axis {start_dim} comes after axis {end_dim}")
        return self.reshape(*shape[:first], math.prod(shape[first:last]), *shape[last:])

    def unsqueeze(self, dim: int) -> Self:
        axis = normal_axis(dim, self.ndim + 1)
        return self.reshape(*self.shape[:axis], 1, *self.shape[axis:])

    def squeeze(self, dim: Dims = None) -> Self:
        axes = self._axes(dim)
        return self.reshape([n for axis, n in enumerate(self.shape) if n != 1 or axis not in axes])

    def permute(self, *dims: int | Sequence[int]) -> Self:
        axes = tuple(normal_axis(dim, self.ndim) for dim in spread_sizes(dims))
        return self if axes == tuple(range(self.ndim)) else self._op("transpose", axes=axes)

    def transpose(self, dim0: int, dim1: int) -> Self:
        axes = list(range(self.ndim))
        one, other = normal_axis(dim0, self.ndim), normal_axis(dim1, self.ndim)
        axes[one], axes[other] = other, one
        return self.permute(axes)

    @property
    def T(self) -> Self:
        return self.permute(range(self.ndim)[::-1])

    @property
    def mT(self) -> Self:
        return self.transpose(-1, -2)

    def expand(self, *shape: int | Sequence[int]) -> Self:
        """Broadcast to `shape`, where −1 keeps a size."""
        sizes = spread_sizes(shape)
        own = ((-1,) * len(sizes) + self.shape)[self.ndim :]
        sizes = tuple(mine if n == -1 else n for n, mine in zip(sizes, own, strict=True))
        return self if sizes == self.shape else self._op("broadcast", shape=sizes)

    def narrow(self, dim: int, start: int, length: int) -> Self:
        axis = normal_axis(dim, self.ndim)
        start += self.shape[axis] if start < 0 else 0
        if not 0 <= start <= start + length <= self.shape[axis]:
            raise InputError(f"{length} from {start} do not fit axis {axis} of {list(self.shape)}")
        key = (slice(None),) * axis + (slice(start, start + length),)
        return self._sliced(slice_ranges(self.shape, key))

    def split(self, sizes: int | Sequence[int], dim: int = 0) -> list[Self]:
        length = self.shape[normal_axis(dim, self.ndim)]
        if isinstance(sizes, int):
            sizes = [min(sizes, length - start) for start in range(0, length, max(sizes, 1))]
        if sum(sizes) != length:
            raise InputError(f"sizes {list(sizes)} do not split axis {dim} of {list(self.shape)}")
        return [self.narrow(dim, sum(sizes[:at]), size) for at, size in enumerate(sizes)]

    def chunk(self, chunks: int, dim: int = 0) -> list[Self]:
        if chunks < 1:
            raise InputError(f"chunk: there must be at least one chunk, not {chunks}")
        return self.split(-(-self.shape[normal_axis(dim, self.ndim)] // chunks), dim)

    def gather(self, dim: int, index: Any) -> Self:
        """The elements that `index` names along `dim`. On other axes the two agree in size."""
        if not isinstance(index, type(self)):
            index = self._constant(index, default_type(index))
        source, picks = self.transpose(dim, -1), index.transpose(dim, -1)
        if source.shape[:-1] != picks.shape[:-1]:
            raise InputError(f"gather: index {list(index.shape)} does not fit {list(self.shape)}")
        rows = math.prod(source.shape[:-1])
        flat = source.reshape(rows, source.shape[-1], 1)
        taken = flat._op("gather", picks.reshape(rows, picks.shape[-1]))
        return taken.reshape(picks.shape).transpose(dim, -1)

    def sum(self, dim: Dims = None, keepdim: bool = False) -> Self:
        counted = self.to(INT64) if is_discrete(self.dtype) else self
        return counted._reduced("sum", dim, keepdim)

    def mean(self, dim: Dims = None, keepdim: bool = False) -> Self:
        return self._floating()._reduced("mean", dim, keepdim)

    def var(self, dim: Dims = None, keepdim: bool = False, *, correction: int = 1) -> Self:
        count = math.prod(self.shape[axis] for axis in self._axes(dim))
        centred = self - self.mean(dim, True)
        return (centred * centred.conj()).real.sum(dim, keepdim) / max(count - correction, 0)

    def std(self, dim: Dims = None, keepdim: bool = False, *, correction: int = 1) -> Self:
        return self.var(dim, keepdim, correction=correction).sqrt()

    def max(self, dim: Dims = None, keepdim: bool = False) -> Self:
        """The values alone, as PyTorch's `amax`: ties share the derivative."""
        return self._reduced("max", dim, keepdim)

    def min(self, dim: Dims = None, keepdim: bool = False) -> Self:
        if is_discrete(self.dtype):
            # Negating would wrap the least integer.
            mirror = self._like(np.array(-1).astype(self.dtype))
            return mirror - (mirror - self).max(dim, keepdim)
        return 0 - (-self).max(dim, keepdim)

    def any(self, dim: Dims = None, keepdim: bool = False) -> Self:
        return self.to(BOOL).sum(dim, keepdim) > 0

    def all(self, dim: Dims = None, keepdim: bool = False) -> Self:
        return ~(~self.to(BOOL)).any(dim, keepdim)

    def argmax(self, dim: int | None = None, keepdim: bool = False) -> Self:
        if dim is None:
            return self.flatten().argmax(0).reshape((1,) * self.ndim if keepdim else ())
        return self._reduced("argmax", dim, keepdim)

    def softmax(self, dim: int = -1) -> Self:
        return self._over_scores("softmax", dim)

    def log_softmax(self, dim: int = -1) -> Self:
        return self._over_scores("log_softmax", dim)

    def _over_scores(self, op: str, dim: int) -> Self:
        axis = normal_axis(dim, self.ndim)
        return self._op(op, axis=axis) if self.shape[axis] else self._floating()

    def _axes(self, dim: Dims) -> tuple[int, ...]:
        if dim is None:
            return tuple(range(self.ndim))
        return tuple(sorted({normal_axis(axis, self.ndim) for axis in spread_sizes([dim])}))

    def _reduced(self, op: str, dim: Dims, keepdim: bool) -> Self:
        axes = self._axes(dim)
        kept = self._op(op, axes=axes) if axes else self
        return kept if keepdim else kept.squeeze(axes)

    def _sliced(self, ranges: tuple[tuple[int, int, int], ...]) -> Self:
        whole = ranges == tuple((0, size, 1) for size in self.shape)
        return self if whole else self._op("slice", ranges=ranges)

    def _padded(self, pads: Sequence[tuple[int, int]], fill: Any = 0) -> Self:
        """`pads` says how much goes before and after each of the last axes."""
        pairs = list(zip([(0, 0)] * (self.ndim - len(pads)) + list(pads), self.shape, strict=True))
        shape = tuple(before + size + after for (before, after), size in pairs)
        ranges = tuple((before, size, 1) for (before, _), size in pairs)
        if shape == self.shape:
            return self
        return self._op("place", self._like(fill), shape=shape, ranges=ranges)

    def _summed_to(self, shape: Shape) -> Self:
        """The transpose of broadcasting from `shape`."""
        aligned = (1,) * (self.ndim - len(shape)) + shape
        axes = [axis for axis, size in enumerate(aligned) if size != self.shape[axis]]
        return self.sum(axes, True).reshape(shape)


V = TypeVar("V", bound=Value)


def concatenate(parts: Sequence[V], dim: int = 0) -> V:
    first, *rest = parts[0]._unified(*parts[1:])
    return first._op("concat", *rest, axis=normal_axis(dim, first.ndim)) if rest else first


def spread_sizes(sizes: Sequence[Any]) -> Shape:
    """From f(2, 3) or f((2, 3))."""
    if len(sizes) == 1 and not isinstance(sizes[0], int | np.integer):
        sizes = sizes[0]
    return tuple(map(int, sizes))
