"""Type names that every package uses."""

from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Semantics: TypeAlias = Literal[
    "auto", "float32", "real", "tf32", "float16", "bfloat16", "int8-exact"
]
Resolved: TypeAlias = Literal["float32", "real", "tf32", "float16", "bfloat16", "float64", "int8"]
"""The arithmetic that a result names."""


class Resident:
    """A large object that no longer changes, and so crosses to each worker only once."""
