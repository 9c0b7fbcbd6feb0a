"""Running a function of ours as one compiled graph, in the middle of eager code."""

from collections.abc import Callable, Sequence
from operator import attrgetter

import numpy as np

from torchlean.backends._dispatch import is_plain_route
from torchlean.backends._native._engine import Call, compile_call
from torchlean.runtime._recording import LISTENERS
from torchlean.runtime._tensor import Tensor
from torchlean.runtime._trace import trace_graph
from torchlean.storage._storage import Packed, adopt

_CALLS_BEFORE_COMPILING = 3
_OUTLINE = attrgetter("shape", "dtype", "_storage.__class__")


class Fused:
    """`function` depends on its tensors alone, and reads no value. The bits stay the same.

    It is compiled once it has had the same shapes and types a few times in a row.
    """

    def __init__(self, function: Callable[[Sequence[Tensor]], list[Tensor]]) -> None:
        self._function = function
        self._outlines: list[tuple[object, object, type]] = []
        self._calls = 0
        self._call: Call | None = None
        self._results: list[tuple[tuple[int, ...], np.dtype]] = []

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        if LISTENERS.tapes or LISTENERS.tracer is not None or not is_plain_route():
            return self._function(inputs)
        if (outlines := list(map(_OUTLINE, inputs))) != self._outlines:
            self._call, self._calls, self._outlines = None, 0, outlines
        if self._call is None:
            self._calls += 1
            is_packed = all(holder is Packed for *_, holder in outlines)
            if (
                self._calls <= _CALLS_BEFORE_COMPILING
                or not is_packed
                or 0 in map(Tensor.numel, inputs)
            ):
                return self._function(inputs)
            graph = trace_graph(self._function, [tuple(inputs)])
            nodes = [graph.nodes[index] for index in graph.outputs]
            self._results = [(node.shape, np.dtype(node.dtype)) for node in nodes]
            self._call = compile_call(graph)
        arrays = self._call([item.storage._elements() for item in inputs])
        made = zip(arrays, self._results, strict=True)
        return [Tensor(adopt(array, dtype), shape, dtype) for array, (shape, dtype) in made]
