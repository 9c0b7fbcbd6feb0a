"""A graph as primitives: composites expanded, constants folded, and equal terms shared."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from torchlean._types import Array, Shape
from torchlean.backends._native._convolutions import rearranged
from torchlean.backends._native._instructions import is_elementwise, is_plain, is_reduction
from torchlean.backends._native._kernel import Foreign, Kernel
from torchlean.ir._graph import CONSTANT, INPUT, Graph
from torchlean.ops._op import OPS, Attributes, Op
from torchlean.ops._pointwise import Pointwise
from torchlean.ops._random import MIX_ROUNDS, mix
from torchlean.ops._value import Value
from torchlean.storage._scalars import FLOAT32, DType, convert

VIEW, ELEMENTWISE, REDUCTION, CALL = "view", "elementwise", "reduction", "call"
_VIEWS = ("reshape", "transpose", "broadcast", "slice", "windows", "detach")
_OWN_KERNELS = {"matmul": "f", "overlap_add": "f", "scatter_add": "f"} | dict.fromkeys(
    ("gather", "place", "concat"), "buif"
)


class _Xor(Pointwise):
    """Only the hash of `uniform` needs it, so it has no name among the ops."""

    function = np.bitwise_xor


_OPS = {**OPS, "xor": _Xor()}
_UINT32 = np.dtype(np.uint32)


class Quantity(Value):
    """`role` says how it is computed: one of the names above, or else the op's own."""

    __slots__ = (
        "attributes",
        "dtype",
        "kernel",
        "op",
        "operands",
        "role",
        "shape",
        "terms",
        "value",
    )
    dtype: np.dtype

    def __init__(self, terms: "Quantities", op: str, shape: Shape, dtype: DType) -> None:
        self.terms, self.op, self.role = terms, op, op
        self.shape, self.dtype = shape, np.dtype(dtype)
        self.operands: Sequence[Quantity] = ()
        self.attributes: Attributes = {}
        self.value: Array | None = None
        self.kernel: Kernel = _OPS[op].evaluate if op in _OPS else _OPS["detach"].evaluate
        terms.order.append(self)

    def _emit(self, op: str, operands: Sequence[Self], attributes: Mapping[str, Any]) -> Any:
        return self.terms.apply(op, operands, attributes)

    def _constant(self, values: Any, dtype: DType) -> Any:
        return self.terms.constant(convert(values, dtype))


class Quantities:
    def __init__(self, graph: Graph, foreign: Foreign) -> None:
        self.order: list[Quantity] = []
        self.kept: list[Quantity] = []
        """Those that get memory of their own, if they are needed at all."""
        self._foreign = dict(foreign)
        self._known: dict[Any, Quantity] = {}
        made: list[Quantity] = []
        for index, node in enumerate(graph.nodes):
            if node.op == INPUT:
                made.append(Quantity(self, INPUT, node.shape, np.dtype(node.dtype)))
            elif node.op == CONSTANT:
                made.append(self.constant(graph.values[index]))
            else:
                made.append(self.apply(node.op, [made[i] for i in node.inputs], node.attributes))
        self.inputs = [made[index] for index in graph.inputs]
        self.outputs = [made[index] for index in graph.outputs]

    def constant(self, value: Array) -> Quantity:
        key = value.shape, value.dtype.name, value.tobytes() if value.size <= 64 else id(value)
        if key not in self._known:
            term = self._known[key] = Quantity(self, CONSTANT, value.shape, value.dtype)
            term.value = value
        return self._known[key]

    def copy(self, term: Quantity) -> Quantity:
        """A term of its own, even if it has an equal."""
        return self._primitive("detach", [term], {})

    def _stored(self, term: Quantity) -> Quantity:
        self.kept.append(term.detach())
        return self.kept[-1]

    def apply(self, op: str, operands: Sequence[Quantity], attributes: Attributes) -> Quantity:
        key = op, tuple(map(id, operands)), tuple(sorted(attributes.items()))
        if key not in self._known:
            self._known[key] = self._new(op, operands, attributes)
        return self._known[key]

    def _new(self, op: str, operands: Sequence[Quantity], attributes: Attributes) -> Quantity:
        if op not in self._foreign:
            if op == "uniform":
                return _uniform(operands[0], attributes["shape"])
            expanded = None if self._foreign else rearranged(op, operands, attributes, self._stored)
            if expanded is None:
                expanded = _OPS[op].expand(operands, attributes)
            if expanded is not None:
                return expanded
        term = self._primitive(op, operands, attributes)
        values = [operand.value for operand in operands if operand.value is not None]
        if len(values) < len(operands) or term.numel() > 4096 or term.op == "custom":
            return term
        with np.errstate(all="ignore"):
            return self.constant(np.array(term.kernel(values, attributes), order="C"))

    def _primitive(self, op: str, operands: Sequence[Quantity], attributes: Attributes) -> Quantity:
        # Worked out anew, since kernels write where these say.
        shape = _OPS[op].shape([operand.shape for operand in operands], attributes)
        dtype = _OPS[op].dtype([operand.dtype for operand in operands], attributes)
        term = Quantity(self, op, shape, dtype)
        term.operands, term.attributes = operands, attributes
        term.kernel = self._foreign.get(op, term.kernel)
        term.role = CALL if op in self._foreign else _role(term)
        return term


def has_kernel(op: Op, dtypes: Sequence[np.dtype], attributes: Attributes) -> bool:
    """Whether a primitive would be compiled, for any values of its operands."""
    source, result = dtypes[0], op.dtype(dtypes, attributes)
    if op.name.startswith("shift") or not (isinstance(result, np.dtype) and is_plain(result)):
        return False
    is_own = op.name in _VIEWS or source.kind in _OWN_KERNELS.get(op.name, "")
    return is_own or is_elementwise(op.name, source, result)


def _role(term: Quantity) -> str:
    source, last = term.operands[0].dtype, term.operands[-1]
    if not is_plain(term.dtype):
        return CALL
    if term.op in _VIEWS:
        return VIEW
    if term.op.startswith("shift"):
        # LLVM leaves a shift by the whole width or more undefined.
        places = int(last.value.item()) if last.value is not None and last.numel() == 1 else -1
        if not 0 <= places < 8 * source.itemsize:
            return CALL
    if is_elementwise(term.op, source, term.dtype):
        return ELEMENTWISE
    if is_reduction(term.op, source):
        return REDUCTION
    return term.op if source.kind in _OWN_KERNELS.get(term.op, "") else CALL


def _uniform(key: Quantity, shape: Shape) -> Quantity:
    """The op's hash. Its first round does not depend on the key, so it is a table."""

    def shifted(words: Quantity, places: int) -> Quantity:
        return words._op("shift_right", words._like(places))

    def mixed(words: Quantity) -> Quantity:
        for places, factor in MIX_ROUNDS:
            words = words._op("xor", shifted(words, places)) * factor
        return words

    table = key._constant(mix(np.arange(math.prod(shape), dtype=_UINT32)).reshape(shape), _UINT32)
    hashed = mixed(mixed(table + key.to(_UINT32))._op("xor", shifted(key, 32).to(_UINT32)))
    return shifted(hashed, 8).to("int32").to(FLOAT32) * 2.0**-24
