"""Buffers, strided views of them, and the steps that read and write these."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from torchlean._llvm import address_of
from torchlean._types import Array, Shape

ALIGNMENT = 64
_TASK_CYCLES = 15_000  # a smaller share is not worth another core's cold cache


class Buffer:
    """It lies `start` bytes into the block of memory numbered `block`, once that is planned."""

    def __init__(self, size: int, dtype: np.dtype) -> None:
        self.size, self.dtype = size, dtype
        self.block, self.start = -1, 0
        self.constant: Array | None = None

    @classmethod
    def holding(cls, constant: Array) -> Self:
        buffer = cls(constant.size, constant.dtype)
        buffer.constant = np.ascontiguousarray(constant).reshape(-1)
        return buffer

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class View(NamedTuple):
    """Offset and strides count elements."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    @classmethod
    def whole(cls, buffer: Buffer, shape: Shape) -> Self:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return cls(buffer, 0, shape, strides)

    def through(self, layout: Callable[[Array], Array]) -> "View":
        """NumPy does the algebra, on bytes that are never touched. `layout` must not copy."""
        blank = np.empty(self.buffer.size, np.uint8)
        seen = layout(np.ndarray(self.shape, np.uint8, blank, self.offset, self.strides))
        return View(self.buffer, address_of(seen) - address_of(blank), seen.shape, seen.strides)

    def array(self, blocks: Sequence[Array]) -> Array:
        buffer, size = self.buffer, self.buffer.dtype.itemsize
        start, strides = buffer.start + self.offset * size, [n * size for n in self.strides]
        return np.ndarray(self.shape, buffer.dtype, blocks[buffer.block], start, strides)


class Address(NamedTuple):
    buffer: Buffer
    offset: int


@dataclass
class Launch:
    """Either compiled code, with the arguments of each independent task, or a Python function."""

    name: str
    reads: Sequence[Buffer]
    writes: Buffer
    code: int = 0
    tasks: list[list[int | Address]] = field(default_factory=list)
    cycles: float = 0
    """A rough estimate."""
    call: Callable[[Sequence[Array]], None] | None = None
    may_fail: bool = False


def task_count(cycles: float, threads: int) -> int:
    """A few for each thread, so that a late one is made up for."""
    worthwhile = int(cycles // _TASK_CYCLES)
    if threads == 1 or worthwhile <= threads:
        return max(1, min(worthwhile, threads))
    return threads * min(4, max(1, worthwhile // (4 * threads)))


def shares(size: int, count: int, unit: int = 1) -> list[tuple[int, int]]:
    """At most `count` starts and lengths that cover `size`, each of `unit` or more if it has."""
    units = max(1, size // unit)
    count = min(count, units)
    cuts = [units * part // count * unit for part in range(count)] + [size]
    return [(cuts[part], cuts[part + 1] - cuts[part]) for part in range(count)]


def allocator(size: int, dtype: np.dtype) -> Callable[[], Array]:
    return partial(np.empty if size * dtype.itemsize < 1 << 14 else _aligned, size, dtype)


def _aligned(size: int, dtype: np.dtype) -> Array:
    """A vector that straddles two cache lines costs two loads."""
    nbytes = size * dtype.itemsize
    raw = np.empty(nbytes + ALIGNMENT, np.uint8)
    skipped = -address_of(raw) % ALIGNMENT
    return raw[skipped : skipped + nbytes].view(dtype)
