"""The program that the search runs: the checker's, with convolutions in machine code."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from torchlean._types import Array, Semantics
from torchlean.ir._graph import Graph
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._convolution import Convolution
from torchlean.relaxation._lowering import lower
from torchlean.relaxation._program import Arithmetic, Program
from torchlean.relaxation._rule import Rule
from torchlean.search._arithmetic import FAST
from torchlean.search._windows import pixels_read

_HUGE = 2**22  # elements of one row's windows
_FEW_ROWS = 8
_WORTH_COMPILING = 10**7  # elements of windows that take NumPy about as long


def lower_for_search(graph: Graph, semantics: Semantics, arithmetic: Arithmetic = FAST) -> Program:
    program = lower(graph, semantics, arithmetic)
    steps = (step._replace(rule=_with_kernels(step.rule)) for step in program.steps)
    return replace(program, steps=tuple(steps))


def _with_kernels(rule: Rule) -> Rule:
    if not isinstance(rule, Affine) or not rule.is_local:
        return rule
    parts = [
        _Compiled(**part.__getstate__()) if isinstance(part, Convolution) else part
        for part in rule.parts
    ]
    compiled = copy.copy(rule)  # which keeps a wider envelope
    compiled.parts = tuple(parts)
    return compiled


@dataclass(frozen=True, eq=False, kw_only=True)
class _Compiled(Convolution):
    """In float32, once it has done much work."""

    _work: list[int] = field(default_factory=lambda: [0])
    """Elements of windows so far, here and in the restrictions of this map."""

    def _in_blocks(self, to_image: bool, rows: Array, weights: Array) -> Array:
        if rows.dtype == np.float32 and weights is self.weights and isinstance(rows, np.ndarray):
            self._work[0] += len(rows) * math.prod(self._windows)
            # Its vectors run along the rows: on a few huge ones it is slow and cannot be stopped.
            is_lopsided = len(rows) < _FEW_ROWS and math.prod(self._windows) > _HUGE
            if self._work[0] > _WORTH_COMPILING and not is_lopsided:
                return (self._spreading if to_image else self._gathering)(rows)
        return super()._in_blocks(to_image, rows, weights)

    @cached_property
    def _reads(self) -> Array:
        return pixels_read(self)

    @cached_property
    def _by_tap(self) -> Array:
        return self.weights.reshape(*self.weights.shape[:2], -1, self._reads.shape[1])

    @cached_property
    def _gathering(self) -> Callable[[Array], Array]:
        from torchlean.search._stencil import Stencil

        return Stencil(self._reads, math.prod(self._image[2:]), self._by_tap.transpose(0, 3, 2, 1))

    @cached_property
    def _spreading(self) -> Callable[[Array], Array]:
        from torchlean.search._stencil import Stencil

        readers = np.full((math.prod(self._image[2:]), self._reads.shape[1]), -1)
        position, tap = np.nonzero(self._reads >= 0)
        readers[self._reads[position, tap], tap] = position
        return Stencil(readers, len(self._reads), self._by_tap.transpose(0, 3, 1, 2))
