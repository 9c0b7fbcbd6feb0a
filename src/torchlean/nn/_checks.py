"""Checks of a layer's configuration and input. `owner` is the layer, or a function's name."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, TypeAlias

from torchlean._allowed import NOT_NEGATIVE, POSITIVE, UP_TO_ONE, Range, integers, one_of
from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.runtime._tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]


def _name(owner: object) -> str:
    return owner if isinstance(owner, str) else type(owner).__name__


def require(owner: object, holds: bool, problem: str) -> None:
    if not holds:
        raise InputError(f"{_name(owner)}: {problem}")


def _require_all(allowed: Range, owner: object, /, **values: Any) -> None:
    for name, value in values.items():
        allowed.require(f"{_name(owner)}: {name}", value)


require_share, require_not_negative, require_positive = (
    partial(_require_all, allowed) for allowed in (UP_TO_ONE, NOT_NEGATIVE, POSITIVE)
)


def require_counts(owner: object, least: int = 1, /, **counts: Any) -> None:
    _require_all(integers(least), owner, **counts)


def require_choice(owner: object, choices: Collection[str], /, **chosen: Any) -> None:
    _require_all(one_of(choices), owner, **chosen)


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
