"""The provider's two entry points."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from torchlean._types import Array
from torchlean.backends._plan import Plan
from torchlean.ir._graph import Graph
from torchlean.ops._op import Attributes, Op

Kernel: TypeAlias = Callable[[Sequence[Array], Attributes], Array]
Foreign: TypeAlias = tuple[tuple[str, Kernel], ...]
"""Ops, by name, that another provider runs: also where a composite op expands into them."""


def run_native(
    op: Op, operands: Sequence[Array], attributes: Attributes, foreign: Foreign
) -> Array:
    """A contiguous array that nobody will write to."""
    with np.errstate(all="ignore"):
        return np.asarray(dict(foreign).get(op.name, op.evaluate)(operands, attributes), order="C")


def compile_native(graph: Graph, carried: int, foreign: Foreign) -> Plan:
    from torchlean.backends._native._interim import Interpreted

    return Interpreted(graph, carried, foreign)
