"""Type names that every package uses."""

from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
Semantics: TypeAlias = Literal["float32", "real"]
