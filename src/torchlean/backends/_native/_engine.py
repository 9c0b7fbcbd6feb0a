"""The provider's entry points. The compiler is imported when something first needs it."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from torchlean._types import Array, Shape
from torchlean.backends._native._kernel import Foreign as Foreign
from torchlean.backends._native._kernel import Kernel as Kernel
from torchlean.backends._plan import Plan
from torchlean.ir._graph import Graph
from torchlean.ops._builder import GraphBuilder
from torchlean.ops._op import Attributes, Op

Call: TypeAlias = Callable[[Sequence[Array]], list[Array]]
"""From a graph's inputs to its outputs, which are new and flat."""

_SLOW_IN_NUMPY = ("matmul", "sum", "max", "overlap_add", "scatter_add", "uniform")
_SMALL = 8192
_USES_BEFORE_COMPILING = 16
_ELEMENTS_IN_A_CALL, _ELEMENTS_IN_COMPILING = 16_000, 4_000_000
"""What NumPy loses on a call, and what compiling takes, as the time for so many elements."""


def compile_native(graph: Graph, carried: int, foreign: Foreign) -> Plan:
    from torchlean.backends._native._executable import Executable
    from torchlean.backends._native._plans import NativePlan

    return NativePlan(Executable(graph, carried, foreign), carried)


def compile_call(graph: Graph, foreign: Foreign = ()) -> Call:
    from torchlean.backends._native._executable import Executable
    from torchlean.backends._native._plans import as_call

    return as_call(Executable(graph, 0, foreign))


def run_native(
    op: Op, operands: Sequence[Array], attributes: Attributes, foreign: Foreign
) -> Array:
    """A contiguous array that nobody will write to."""
    if foreign and (kernel := dict(foreign).get(op.name)):
        return _quietly(kernel, operands, attributes)
    shapes, dtypes = (tuple(getattr(o, name) for o in operands) for name in ("shape", "dtype"))
    found = op_kernel(op, shapes, dtypes, tuple(attributes.items()), foreign)
    return found.run(operands, attributes).reshape(found.shape)


class OpKernel:
    """One op on operands of given shapes and types. It runs in NumPy until compiling would pay.

    The bits are the same either way.
    """

    def __init__(
        self,
        op: Op,
        shapes: tuple[Shape, ...],
        dtypes: tuple[np.dtype, ...],
        attributes: tuple[tuple[str, Any], ...],
        foreign: Foreign,
    ) -> None:
        self._op, self._shapes, self._dtypes, self._foreign = op, shapes, dtypes, foreign
        self.shape = op.shape(shapes, dict(attributes))
        self._call: Call | None = None
        is_composite = type(op).expand is not Op.expand and not op.moves_only
        self._is_slow = is_composite or op.name in _SLOW_IN_NUMPY
        self._waiting = self._uses_in_numpy()

    def run(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        """The operands may be flat, and the result is."""
        if self._call is None:
            self._waiting -= 1
            if self._waiting < 0:
                self._call, self._waiting = self._compiled(attributes), math.inf
        if self._call is not None:
            return self._call(operands)[0]
        shaped = list(map(np.ndarray.reshape, operands, self._shapes))
        return _quietly(self._op.evaluate, shaped, attributes).reshape(-1)

    def _uses_in_numpy(self) -> float:
        sizes = list(map(math.prod, (self.shape, *self._shapes)))
        if not min(sizes) or any(dtype.kind == "O" for dtype in self._dtypes):
            return math.inf
        if self._is_slow:
            # Only the compiled form hands the parts of a composite op to other providers.
            return 0 if self._foreign or sum(sizes) > _SMALL else _USES_BEFORE_COMPILING
        if self._foreign or not (self._op.pointwise or self._op.moves_only):
            return math.inf
        return _ELEMENTS_IN_COMPILING / (_ELEMENTS_IN_A_CALL + sum(sizes))

    def _compiled(self, attributes: Attributes) -> Call | None:
        from torchlean.backends._native._quantities import has_kernel

        op, builder = self._op, GraphBuilder()
        if not (self._is_slow or has_kernel(op, self._dtypes, attributes)):
            return None
        outlines = zip(self._shapes, self._dtypes, strict=True)
        inputs = [builder.input(shape, "", dtype.name) for shape, dtype in outlines]
        graph = builder.finish([builder.apply(op.name, inputs, **attributes)])
        return compile_call(graph, self._foreign)


op_kernel = lru_cache(maxsize=2048)(OpKernel)


def _quietly(kernel: Kernel, operands: Sequence[Array], attributes: Attributes) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(kernel(operands, attributes), order="C")
