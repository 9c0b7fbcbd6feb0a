"""Plain interval arithmetic in software binary128, for margins below the bound pass's allowance.

An exact result stays exact here, so it can show 0 ≤ 0. It is slow, and takes the box whole.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.floats import Interval, binary128
from torchlean.floats._rounding import as_fraction
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property
from torchlean.ops._op import OPS

Ends = tuple[list[Fraction], list[Fraction]]

_MOST_WEIGHTS = 20_000
_BY_ARITHMETIC = ("add", "sub", "neg", "mul", "div", "matmul", "gemm", "conv", "sum")
_FUNCTIONS: dict[str, Callable[[Any], Interval]] = {
    **{name: getattr(Interval, name) for name in ("exp", "log", "tanh", "sin", "cos")},
    "sigmoid": lambda x: 1 / ((-x).exp() + 1),
    "relu": lambda x: Interval(*(max(end, binary128(0)) for end in (x.lower, x.upper))),
}


def _intervals(lower: Any, upper: Any) -> Array:
    each = np.frompyfunc(lambda low, high: Interval(low, high, dtype=binary128), 2, 1)
    return np.asarray(each(lower, upper), object)


def enclosure(graph: Graph, lower: Sequence[Fraction], upper: Sequence[Fraction]) -> Ends | None:
    """Of the real outputs. None if the graph is large, has another op, or may be undefined."""
    if len(graph.inputs) != 1 or sum(v.size for v in graph.values.values()) > _MOST_WEIGHTS:
        return None
    if not all(np.isfinite(value).all() for value in graph.values.values()):
        return None
    values = {i: _intervals(v, v) if v.dtype.kind == "f" else v for i, v in graph.values.items()}
    for index, node in enumerate(graph.nodes):
        if index in graph.inputs:
            values[index] = _intervals(lower, upper).reshape(node.shape)
        elif node.inputs:
            found = _applied(node.op, [values[i] for i in node.inputs], node.attributes)
            if (
                found is None
                or not np.isfinite([(float(x.lower), float(x.upper)) for x in found.flat]).all()
            ):
                return None
            values[index] = found
    outputs = [item for index in graph.outputs for item in values[index].flat]
    return [as_fraction(x.lower) for x in outputs], [as_fraction(x.upper) for x in outputs]


def _applied(op: str, operands: list[Array], attributes: Any) -> Array | None:
    if op in _FUNCTIONS:
        try:
            return np.asarray(np.frompyfunc(_FUNCTIONS[op], 1, 1)(*operands), object)
        except InputError:
            return None
    if op not in _BY_ARITHMETIC and not OPS[op].moves_only:
        return None
    found = np.asarray(OPS[op].evaluate(operands, attributes), object)
    # Padding is a plain 0.
    return np.asarray(found + Interval(0, dtype=binary128), object)


def excludes(graph: Graph, prop: Property) -> bool:
    """True only if no real input of the property reaches its unsafe set."""
    for region in prop._regions:
        if region.crossed_input() is not None:
            continue
        outputs = enclosure(graph, region.lower, region.upper)
        if outputs is None:
            return False
        if not region.excluded({"X": (region.lower, region.upper), "Y": outputs}):
            return False
    return True
