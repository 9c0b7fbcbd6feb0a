"""What a semantics means for one graph. See docs/guarantees.md, "The shipped program"."""

import pkgutil
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, cast

from torchlean._errors import InputError
from torchlean._meter import ticking
from torchlean._types import Resolved, Semantics
from torchlean.ir._graph import CONSTANT, INPUT, Graph
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS
from torchlean.relaxation._flow import Flow

REWRITES = "onnxruntime's default rewrites"
EXACT_SUMS = "integer kernels with exact 32-bit sums"
SATURATION = "integer kernels that saturate at 16 bits"
SHORT_FORMATS = ("tf32", "bfloat16", "float16")

DOTS = (Kind.MATRIX_PRODUCT, Kind.SCALED_MATRIX_PRODUCT, Kind.CONVOLUTION)
_TYPE_OF_KIND = {Kind.BFLOAT16: "bfloat16", Kind.QUANTIZE: "int8", Kind.DEQUANTIZE: "int8"}


class Lower(Protocol):
    def __call__(self, operands: Sequence[Flow], **changed_attributes: Any) -> Flow: ...


Layer: TypeAlias = Callable[[int, Sequence[Flow], Lower], Flow]
"""Lowers the node of this number with the help of the layers within. −1 stands for an output."""


class Claim(NamedTuple):
    name: Resolved
    covers: tuple[str, ...] = ()
    """What an `unsat` holds for, besides executions of the graph as written."""
    short: tuple[str, ...] = ()
    quantised: bool = False

    def layers(self, graph: Graph) -> list[Layer]:
        """The innermost first. A module is loaded only if it has something to add."""
        rewritten = REWRITES in self.covers
        wanted = {
            "_short:ShortFormats": self.short,
            "_quantized:IntegerKernels": self.quantised,
            "_rewrites:Rewrites": rewritten and (self.name != "float32" or _may_fuse(graph)),
        }
        places = (f"{__package__}.{place}" for place in wanted if wanted[place])
        return [pkgutil.resolve_name(place)(graph, self) for place in places]


def resolve(graph: Graph, semantics: Semantics) -> Claim:
    types = _types(graph)
    if semantics == "real":
        return Claim("real", quantised="int8" in types)
    if semantics == "float32":
        if other := min(types.keys() - {"float32"}, key=types.__getitem__, default=None):
            found = f"{graph._label(types[other])} has type {other}"
            raise InputError(f"{found}; float32 semantics are for float32 alone, so use auto")
        return Claim("float32")
    short = tuple(name for name in SHORT_FORMATS if name == semantics or name in types)
    present = (name for name in ("int8", *short, "float64") if name in types)
    name = semantics if semantics in short else next(present, "float32")
    integers = (EXACT_SUMS,) if semantics == "int8-exact" else (EXACT_SUMS, SATURATION)
    covers = (REWRITES, *integers * ("int8" in types))
    return Claim(cast(Resolved, name), covers, short, "int8" in types)


def _types(graph: Graph) -> dict[str, int]:
    """Those that it computes in, each with its first node. Stored weights do not count."""
    found: dict[str, int] = {}
    for index, node in enumerate(graph.nodes):  # which is asked even once time has run out
        if node.inputs and OPS[node.op].bounded_as in _TYPE_OF_KIND:
            found.setdefault(_TYPE_OF_KIND[cast(Kind, OPS[node.op].bounded_as)], index)
        elif node.op != CONSTANT and node.dtype.startswith("float"):
            found.setdefault(node.dtype, index)
        if node.dtype.startswith("complex") or (node.op, node.dtype) == (INPUT, "bool"):
            raise InputError(
                f"{graph._label(index)} has type {node.dtype}, which cannot be bounded"
            )
    return found


def _may_fuse(graph: Graph) -> bool:
    """In a plain sequence of dense layers, the envelope has all that a runtime fuses."""
    readers = Counter(parent for node in graph.nodes for parent in node.inputs)
    has_dot = False
    for index, node in enumerate(ticking(graph.nodes)):
        kind = OPS[node.op].bounded_as if node.inputs else Kind.RELU
        has_dot |= kind in DOTS
        by_element = all(graph.nodes[parent].size > 1 for parent in node.inputs)
        standardises = kind in (Kind.PRODUCT, Kind.QUOTIENT) and by_element and not has_dot
        is_plain = node.op == "reshape" or kind in (*DOTS, Kind.RELU, Kind.SIGNED_SUM)
        if not (is_plain or standardises) or (node.inputs and readers[index] > 1):
            return True
    return False
