"""The provider's two entry points. The compiler is imported when something first needs it."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np

from torchlean._types import Array, Shape
from torchlean.backends._native._kernel import Foreign as Foreign
from torchlean.backends._native._kernel import Kernel as Kernel
from torchlean.backends._plan import Plan
from torchlean.ir._graph import Graph
from torchlean.ops._builder import GraphBuilder
from torchlean.ops._op import Attributes, Op

_COMPILED_PRIMITIVES = ("matmul", "sum", "max", "overlap_add", "scatter_add", "uniform")
"""NumPy is quick at the others."""
_SMALL = 8192
_USES_BEFORE_COMPILING = 16


def compile_native(graph: Graph, carried: int, foreign: Foreign) -> Plan:
    from torchlean.backends._native._executable import Executable
    from torchlean.backends._native._plans import NativePlan

    return NativePlan(Executable(graph, carried, foreign), carried)


def run_native(
    op: Op, operands: Sequence[Array], attributes: Attributes, foreign: Foreign
) -> Array:
    """A contiguous array that nobody will write to."""
    kernel = dict(foreign).get(op.name) if foreign else None
    if kernel is None and _may_compile(op):
        outlines = tuple([(operand.shape, operand.dtype) for operand in operands])
        kernel = _kernel(op, outlines, tuple(attributes.items()), foreign)
    with np.errstate(all="ignore"):
        return np.asarray((kernel or op.evaluate)(operands, attributes), order="C")


@cache
def _may_compile(op: Op) -> bool:
    is_composite = type(op).expand is not Op.expand and not op.moves_only
    return is_composite or op.name in _COMPILED_PRIMITIVES


@lru_cache(maxsize=512)
def _kernel(
    op: Op,
    outlines: tuple[tuple[Shape, np.dtype], ...],
    attributes: tuple[Any, ...],
    foreign: Foreign,
) -> Kernel:
    """A small op is compiled only once it is used often. Its bits are the same either way."""
    shape = op.shape([shape for shape, _ in outlines], dict(attributes))
    sizes = [int(np.prod(item)) for item in (shape, *(shape for shape, _ in outlines))]
    if not min(sizes) or any(dtype.kind == "O" for _, dtype in outlines):
        return op.evaluate
    # Only the compiled form hands the parts of a composite op to other providers.
    waiting = 0 if foreign or sum(sizes) > _SMALL else _USES_BEFORE_COMPILING
    compiled: Kernel | None = None

    def kernel(operands: Sequence[Array], attributes: Attributes) -> Array:
        nonlocal waiting, compiled
        if waiting > 0:
            waiting -= 1
            return op.evaluate(operands, attributes)
        compiled = compiled or _compiled(op, operands, attributes, foreign)
        return compiled(operands, attributes)

    return kernel


def _compiled(
    op: Op, examples: Sequence[Array], attributes: Attributes, foreign: Foreign
) -> Kernel:
    from torchlean.backends._native._executable import Executable
    from torchlean.backends._native._plans import run_once

    builder = GraphBuilder()
    inputs = [builder.input(example.shape, "", example.dtype.name) for example in examples]
    graph = builder.finish([builder.apply(op.name, inputs, **attributes)])
    program, shape = Executable(graph, 0, foreign), graph.nodes[graph.outputs[0]].shape
    return lambda operands, _: run_once(program, operands).reshape(shape)
