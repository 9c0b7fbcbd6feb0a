"""The part of Python that kernels are written in.

A kernel computes on integers, float32 numbers and `Lanes`: vectors that hold one row in each lane.
It has `if`, `while`, `for … in range`, `break`, `continue` and `return`. What it calls is inlined,
unless that is a kernel too. No index is checked.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias, TypeVar

import numpy as np

from torchlean._llvm import host
from torchlean._types import Array

LANES = host().vector_bytes // 2
"""Two registers a vector: each weight that is loaded then serves both."""
BLOCK = host().registers // 4
"""Vectors that are summed into at once. They fill half of the registers."""

Lanes: TypeAlias = Annotated[Any, "lanes"]
Ints: TypeAlias = Annotated[Any, "i32*"]
Words: TypeAlias = Annotated[Any, "int*"]
Bytes: TypeAlias = Annotated[Any, "i8*"]
Floats: TypeAlias = Annotated[Any, "float*"]
Vectors: TypeAlias = Annotated[Any, "lanes*"]
"""`vectors[i]` is a whole vector, and `vectors[i, lane]` one number."""
Matrices: TypeAlias = Annotated[Any, "float**"]
"""A list of `Floats`."""

AnyFunction = TypeVar("AnyFunction", bound=Callable[..., Any])
KERNELS: set[Callable[..., Any]] = set()


def kernel(function: AnyFunction) -> AnyFunction:
    """It is compiled once. It takes numbers, the types above, and dataclasses of them."""
    KERNELS.add(function)
    return function


def unrolled(count: int) -> range:
    """A loop or a list over this is written out, so its items can stay in registers."""
    return range(count)


def lanes(value: float) -> Lanes:
    return np.full(LANES, value, np.float32)


def lane_numbers() -> Lanes:
    return np.arange(LANES, dtype=np.float32)


def fma(one: Lanes, other: Lanes, addend: Lanes) -> Lanes:
    return one * other + addend


def vectors(count: int) -> Array:
    """Room for so many, aligned to cache lines. Pages that are never written cost nothing."""
    room = np.empty((count + 1) * LANES + 16, np.float32)
    first = -room.ctypes.data % 64 // 4
    return room[first : first + count * LANES].reshape(count, LANES)
