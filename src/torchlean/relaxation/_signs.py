"""Which nodes are never negative, in real numbers or in any execution.

An interval cannot say so of a sum of squares, since its envelope reaches below 0.
"""

from torchlean._meter import ticking
from torchlean.ir._graph import Graph
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS

# However these round, they only move, add, multiply and divide.
_KEEP_THE_SIGN = (
    *(Kind.LAYOUT, Kind.SUMMATION, Kind.PRODUCT, Kind.QUOTIENT, Kind.MATRIX_PRODUCT),
    *(
        Kind.CAST,
        Kind.BFLOAT16,
        Kind.CONVOLUTION,
        Kind.WINDOW_MEAN,
        Kind.SMALLER,
        Kind.LARGEST,
        Kind.WINDOW_LARGEST,
    ),
)


def never_negative(graph: Graph) -> list[bool]:
    found: list[bool] = []
    for index, node in enumerate(ticking(graph.nodes)):
        if node.inputs:
            found.append(_follows(graph, index, [found[parent] for parent in node.inputs]))
        else:
            found.append(index in graph.values and bool((graph.values[index] >= 0).all()))
    return found


def _follows(graph: Graph, index: int, operands: list[bool]) -> bool:
    node = graph.nodes[index]
    op = OPS[node.op]
    kind = op.bounded_as
    if not node.dtype.startswith("float"):  # an integer may wrap around
        return False
    if kind in (Kind.RELU, Kind.MAGNITUDE) or (kind is Kind.PRODUCT and len({*node.inputs}) == 1):
        return True
    if kind is Kind.POWER:
        exponents = graph.values.get(node.inputs[1])
        return operands[0] or (exponents is not None and not (exponents % 2).any())
    if kind is Kind.LARGER:
        return any(operands)
    adds = kind is Kind.SIGNED_SUM and min(op.directions) > 0
    return (adds or kind in _KEEP_THE_SIGN) and all(operands)
