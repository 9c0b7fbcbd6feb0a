"""Type names that every package uses."""

from os import PathLike
from typing import Any, Literal, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]
FilePath: TypeAlias = str | PathLike[str]
Semantics: TypeAlias = Literal["float32", "real"]
