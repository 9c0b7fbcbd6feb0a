"""Running an op or a graph under the current profile."""

from collections.abc import Sequence

from torchlean._types import Shape
from torchlean.backends._native._engine import compile_native, run_native
from torchlean.backends._plan import Plan
from torchlean.ir._graph import Graph
from torchlean.ops._op import Attributes, Op
from torchlean.storage._scalars import DType
from torchlean.storage._storage import Storage, adopt


def run_op(
    op: Op,
    operands: Sequence[Storage],
    shapes: Sequence[Shape],
    attributes: Attributes,
    dtype: DType,
) -> Storage:
    """`dtype` is the result's."""
    arrays = [item._elements().reshape(shape) for item, shape in zip(operands, shapes, strict=True)]
    return adopt(run_native(op, arrays, attributes, ()).reshape(-1), dtype)


def compile_graph(graph: Graph, carried: int) -> Plan:
    """The first `carried` inputs are state."""
    return compile_native(graph, carried, ())
