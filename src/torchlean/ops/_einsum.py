"""Einstein's summation, in layout ops, sums and matrix products."""

import math
import re
from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean.ops._recipes import uncovered
from torchlean.ops._value import V

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_UNNAMED = [chr(code) for code in range(0x100, 0x140)]
"""Labels for the axes of an ellipsis."""


def einsum(equation: str, operands: Sequence[V]) -> V:
    """From left to right. Of over two operands a runtime may choose another order."""
    labels, wanted = _labelled(equation, [operand.ndim for operand in operands])
    total, own = _simplified(operands[0], labels[0], wanted + "".join(labels[1:]))
    for at in range(1, len(operands)):
        later = wanted + "".join(labels[at + 1 :])
        total, own = _contracted(
            total, own, *_simplified(operands[at], labels[at], own + later), later
        )
    result = total.permute([own.index(label) for label in wanted])
    return result if len(operands) < 3 else uncovered(result, "Einsum of three or more tensors")


def _labelled(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks) or not all(map(_TERM.fullmatch, [*terms, right])):
        raise InputError(f"the equation {equation!r} does not fit {len(ranks)} operands")
    spare = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    unnamed = "".join(_UNNAMED[: max(*spare, 0)])
    labels = [
        t.replace("...", unnamed[len(unnamed) - n :]) for t, n in zip(terms, spare, strict=True)
    ]
    once = sorted(label for label in set(left) if label.isalpha() and left.count(label) == 1)
    wanted = right.replace("...", unnamed) if arrow else unnamed + "".join(once)
    is_known = len(set(wanted)) == len(wanted) and set(wanted) <= set("".join(labels))
    if not is_known or list(map(len, labels)) != list(ranks):
        raise InputError(f"the equation {equation!r} does not fit operands of ranks {list(ranks)}")
    return labels, wanted


def _simplified(x: V, labels: str, needed: str) -> tuple[V, str]:
    """With its diagonals taken, and the axes that nothing else needs summed."""
    distinct = "".join(dict.fromkeys(labels))
    if distinct != labels:
        sizes = dict(zip(labels, x.shape, strict=True))
        if tuple(map(sizes.get, labels)) != x.shape:
            raise InputError(f"shape {list(x.shape)} has no diagonal {labels}")
        grid = np.ix_(*(range(sizes[label]) for label in distinct))
        x = x[tuple(grid[distinct.index(label)] for label in labels)]
    gone = [axis for axis, label in enumerate(distinct) if label not in needed]
    return x._reduced("sum", gone, False), "".join(item for item in distinct if item in needed)


def _contracted(a: V, of_a: str, b: V, of_b: str, needed: str) -> tuple[V, str]:
    shared = [label for label in of_a if label in of_b]
    batch, summed = ([x for x in shared if (x in needed) == kept] for kept in (True, False))
    rows, columns = ([x for x in labels if x not in shared] for labels in (of_a, of_b))
    sizes = dict(zip(of_b, b.shape, strict=True))
    sizes |= {x: n for x, n in zip(of_a, a.shape, strict=True) if n != 1 or x not in sizes}

    def as_matrices(x: V, labels: str, *groups: list[str]) -> V:
        order = [label for group in groups for label in group]
        arranged = x.permute([labels.index(label) for label in order])
        whole = arranged.expand([sizes[label] for label in order])
        return whole.reshape([math.prod(sizes[label] for label in group) for group in groups])

    product = as_matrices(a, of_a, batch, rows, summed) @ as_matrices(
        b, of_b, batch, summed, columns
    )
    labels = "".join([*batch, *rows, *columns])
    return product.reshape([sizes[label] for label in labels]), labels
