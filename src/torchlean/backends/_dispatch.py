"""Running an op or a graph under the current profile, or on the device that holds its operands."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.backends._maintained import profile
from torchlean.backends._native._engine import compile_native, op_kernel, run_native
from torchlean.backends._plan import Plan
from torchlean.backends._profile import CURRENT, DEFAULT
from torchlean.backends._report import REPORT, announce
from torchlean.backends._route import Route, route_of
from torchlean.floats._float import is_format
from torchlean.ir._graph import Graph
from torchlean.ops._op import Attributes, Op
from torchlean.storage._scalars import DType, type_name
from torchlean.storage._storage import Packed, Storage, adopt

Prepared: TypeAlias = Callable[[Sequence[Storage], Attributes], Storage]


def is_plain_route() -> bool:
    """Whether the reference provider runs every op, and nobody is told."""
    return CURRENT.get() is DEFAULT and REPORT.get() is None


def prepare_op(
    op: Op,
    shapes: tuple[Shape, ...],
    dtypes: tuple[DType, ...],
    attributes: Attributes,
    dtype: DType,
) -> Prepared:
    """`run_op`, with what the usual case needs worked out once."""

    def anywhere(operands: Sequence[Storage], attributes: Attributes) -> Storage:
        return run_op(op, operands, shapes, attributes, dtype)

    if op.name not in DEFAULT.capsules or any(isinstance(t, type) for t in (*dtypes, dtype)):
        return anywhere
    is_free = op.name in DEFAULT.free
    kernel = op_kernel(op, shapes, dtypes, tuple(attributes.items()), ()).run

    def usually_here(operands: Sequence[Storage], attributes: Attributes) -> Storage:
        arrays = []
        for operand in operands:
            if type(operand) is not Packed:
                return anywhere(operands, attributes)
            arrays.append(operand._elements())
        if not is_plain_route():
            return anywhere(operands, attributes)
        return operands[0] if is_free else adopt(kernel(arrays, attributes), dtype)

    return usually_here


def run_op(
    op: Op,
    operands: Sequence[Storage],
    shapes: Sequence[Shape],
    attributes: Attributes,
    dtype: DType,
) -> Storage:
    """`dtype` is the result's."""
    route, name = CURRENT.get(), op.name
    for operand in operands:
        if operand.device != "cpu":
            route = _reaching(route, operand.device)
    if route.profile.device == "cuda" and any(is_format(item.dtype) for item in operands):
        if not op.moves_only and not _only_places(name, operands):
            from torchlean.backends._generated._gpu import run_in_format

            return run_in_format(name, operands, shapes)
        route = DEFAULT  # whole words are copied where they live
    if route is not DEFAULT:
        route = _able(route, [dtype, *[operand.dtype for operand in operands]])
    if name not in route.capsules or REPORT.get() is not None:
        announce(route.profile.select(name))
    if route.aten is not None:
        return route.aten.run(op, operands, shapes, attributes)
    if name in route.free:
        return operands[0]
    arrays = [item._elements().reshape(shape) for item, shape in zip(operands, shapes, strict=True)]
    return adopt(run_native(op, arrays, attributes, route.foreign).reshape(-1), dtype)


def compile_graph(graph: Graph, carried: int) -> Plan:
    """The first `carried` inputs are state."""
    route = _able(CURRENT.get(), map(np.dtype, {node.dtype for node in graph.nodes}))
    for name in dict.fromkeys(node.op for node in graph.nodes if node.inputs):
        announce(route.profile.select(name))
    if route.aten is not None:
        return route.aten.compile(graph, carried)
    return compile_native(graph, carried, route.foreign)


def move(storage: Storage, shape: Shape, device: str) -> Storage:
    """The same elements on another device."""
    route = route_of(profile(device))
    if storage.device == route.profile.device:
        return storage
    if route.aten is None:
        return adopt(storage._elements(), storage.dtype)
    if not route.aten.holds(storage.dtype):
        raise InputError(f"{route.profile.device} cannot hold {type_name(storage.dtype)}")
    return route.aten.upload(storage, shape)


def _only_places(op: str, operands: Sequence[Storage]) -> bool:
    """A scatter with no index twice, as the derivative of choosing some elements is."""
    return op == "scatter_add" and len(np.unique(operands[1]._elements())) == len(operands[1])


def _reaching(route: Route, device: str) -> Route:
    return route if route.profile.device == device else route_of(profile(device))


def _able(route: Route, dtypes: Iterable[DType]) -> Route:
    """The reference provider takes the scalar types that others have no encoding for."""
    for dtype in dtypes:
        if not (isinstance(dtype, np.dtype) if route.aten is None else route.aten.holds(dtype)):
            device = route.profile.device
            if device != "cpu":
                message = f"{type_name(dtype)} has no encoding on {device}, so it runs on the CPU"
                warnings.warn(message, stacklevel=1)
            return DEFAULT
    return route
