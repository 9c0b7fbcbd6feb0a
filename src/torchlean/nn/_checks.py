"""Checks of a layer's configuration and input. `owner` is the layer, or a function's name."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.runtime._tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]


def require(owner: object, holds: bool, problem: str) -> None:
    if not holds:
        raise InputError(f"{owner if isinstance(owner, str) else type(owner).__name__}: {problem}")


def require_counts(owner: object, least: int = 1, /, **counts: Any) -> None:
    for name, count in counts.items():
        fits = isinstance(count, Integral) and not isinstance(count, bool) and int(count) >= least
        require(owner, fits, f"{name} must be an integer of at least {least}, not {count!r}")


def require_between(owner: object, low: float, high: float, /, **numbers: Any) -> None:
    for name, number in numbers.items():
        fits = isinstance(number, Real) and math.isfinite(number) and low <= float(number) <= high
        limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        require(owner, fits, f"{name} must be a finite number, {limits}, not {number!r}")


def require_positive(owner: object, /, **numbers: Any) -> None:
    for name, number in numbers.items():
        fits = isinstance(number, Real) and 0 < float(number) < math.inf
        require(owner, fits, f"{name} must be a finite number above 0, not {number!r}")


def require_choice(owner: object, choices: Collection[str], /, **chosen: Any) -> None:
    for name, choice in chosen.items():
        fits = isinstance(choice, str) and choice in choices
        require(owner, fits, f"{name} must be one of {', '.join(choices)}, not {choice!r}")


def require_divides(owner: object, /, **pair: int) -> None:
    (part_name, part), (whole_name, whole) = pair.items()
    require(owner, whole % part == 0, f"{part_name} ({part}) must divide {whole_name} ({whole})")


def require_shape(owner: object, pattern: Sequence[int | str], /, **tensors: Tensor) -> None:
    """In `pattern` a word stands for any size, and a leading "..." for any number of axes."""
    open_ended = tuple(pattern[:1]) == ("...",)
    sizes = pattern[1:] if open_ended else pattern
    for name, item in tensors.items():
        shape = item.shape[max(item.ndim - len(sizes), 0) :] if open_ended else item.shape
        pairs = zip(sizes, shape, strict=False)
        if len(shape) != len(sizes) or any(a != b for a, b in pairs if not isinstance(a, str)):
            wanted = ", ".join(map(str, pattern))
            require(owner, False, f"{name} must have shape [{wanted}], not {list(item.shape)}")


def as_shape(owner: object, name: str, sizes: Sizes, least: int = 1) -> Shape:
    listed = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
    for size in listed:
        require_counts(owner, least, **{name: size})
    return tuple(map(int, listed))


def per_axis(owner: object, name: str, sizes: Sizes, rank: int, least: int = 1) -> Shape:
    """One number for all axes, or one for each."""
    shape = as_shape(owner, name, sizes, least)
    require(owner, len(shape) in (1, rank), f"{name} must have {rank} entries, not {len(shape)}")
    return shape if len(shape) == rank else shape * rank
