"""Sizes for an ONNX model's symbolic dimensions."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Protocol

from torchlean._errors import InputError
from torchlean._types import Shape


class Declared(Protocol):
    declared: list[tuple[int | None, ...]]
    named: list[list[str]]


def _names(model: Declared) -> list[list[str | int]]:
    """A dimension without a name is known by its axis, as "axis0"."""
    return [
        [size or name or f"axis{axis}" for axis, (size, name) in enumerate(zip(*pair, strict=True))]
        for pair in zip(model.declared, model.named, strict=True)
    ]


def open_dimensions(model: Declared) -> list[str]:
    return list(dict.fromkeys(x for row in _names(model) for x in row if isinstance(x, str)))


def shapes_with(model: Declared, sizes: Mapping[str, int]) -> list[Shape]:
    """A dimension that is not given counts as 1."""
    known = open_dimensions(model)
    for name, size in sizes.items():
        if name not in known:
            listed = ", ".join(map(repr, known)) or "none"
            raise InputError(f"it has no symbolic dimension {name!r}; it has {listed}")
        if isinstance(size, bool) or not hasattr(size, "__index__") or size < 1:
            raise InputError(f"the size of {name!r} must be a positive integer, not {size!r}")
    rows = _names(model)
    return [tuple(int(sizes.get(x, 1)) if isinstance(x, str) else x for x in row) for row in rows]


def shapes_of_size(model: Declared, total: int) -> Sequence[Shape] | None:
    """For this many input elements, if one dimension can make them up. A batch does so last."""
    first = {row[0] for row in _names(model) if row}
    known = open_dimensions(model)
    wanted = [name for name in known if name not in first] or known
    if len(wanted) > 1:
        raise InputError(
            f"the sizes of {', '.join(map(repr, wanted))} do not follow from {total:,} inputs; "
            "give them with --dim NAME=SIZE, or with dims= in load"
        )

    def elements(size: int) -> int:
        return sum(map(math.prod, shapes_with(model, dict.fromkeys(wanted, size))))

    size = 1 + bisect_left(range(1, total + 1), total, key=elements)
    return shapes_with(model, dict.fromkeys(wanted, size)) if elements(size) == total else None
