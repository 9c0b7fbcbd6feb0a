"""Rewriting a graph in the ops that another system has."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ir._graph import Graph
from torchlean.ops._builder import GraphBuilder, Symbol
from torchlean.ops._indexing import as_slices
from torchlean.ops._op import OPS, Attributes
from torchlean.ops._shapes import numbered
from torchlean.storage._scalars import BOOL, INT64

Rewrite: TypeAlias = Callable[[str, Sequence[Symbol], Attributes], Symbol | None]
"""An op in other ops, which are rewritten in turn; None if it can stay."""


def lowered(graph: Graph, rewrite: Rewrite) -> Graph:
    builder = _Rewriter(rewrite)
    sources = (graph.nodes[index] for index in graph.inputs)
    inputs = [builder.input(node.shape, node.name, node.dtype) for node in sources]
    return builder.finish(builder.inline(graph, inputs))


class _Rewriter(GraphBuilder):
    def __init__(self, rewrite: Rewrite) -> None:
        super().__init__()
        self._rewrite = rewrite

    def apply(self, op_name: str, inputs: Sequence[int], name: str = "", **attributes: Any) -> int:
        other = self._rewrite(op_name, [Symbol(self, index) for index in inputs], attributes)
        return super().apply(op_name, inputs, name, **attributes) if other is None else other.index


def simplified(op: str, operands: Sequence[Symbol], attributes: Attributes) -> Symbol:
    """The op's own expansion, or an equivalent of a primitive that other systems lack."""
    if op in _EQUIVALENTS:
        return _EQUIVALENTS[op](*operands, **attributes)
    expanded = OPS[op].expand(operands, attributes)
    if expanded is None:
        hint = "; for dropout, trace the model after .eval()" if op == "uniform" else ""
        raise InputError(f"it cannot be written in this format{hint}")
    return expanded


def is_padding(attributes: Attributes) -> bool:
    """Whether a `place` keeps its operand in one piece."""
    return all(step == 1 for _, _, step in attributes["ranges"])


def padding_of(attributes: Attributes) -> list[tuple[int, int]]:
    axes = zip(attributes["shape"], attributes["ranges"], strict=True)
    return [(start, size - start - count) for size, (start, count, _) in axes]


def unreached(kernel: Shape, attributes: Attributes) -> Shape:
    """The `output_padding` of a `conv_transpose`: what lies beyond its last window."""
    columns = (attributes[name] for name in ("size", "dilation", "stride", "padding"))
    axes = zip(kernel, *columns, strict=True)
    return tuple((n + sum(pads) - (k - 1) * d - 1) % stride for k, n, d, stride, pads in axes)


def connective(
    builder: GraphBuilder | Graph, inputs: Sequence[int]
) -> tuple[str, list[int]] | None:
    """The "not", "and" or "or" that a `where` stands for, with its operands."""
    condition, chosen, otherwise = inputs
    values = (builder.values.get(index) for index in (chosen, otherwise))
    truths = [
        v.item() if v is not None and v.dtype == bool and not v.ndim else None for v in values
    ]
    if truths == [False, True]:
        return "not", [condition]
    if truths[1] is False:
        return "and", [condition, chosen]
    return ("or", [condition, otherwise]) if truths[0] else None


def _taken(x: Symbol, axis: int, indices: Array) -> Symbol:
    flat = tuple(indices.ravel().tolist())
    return x._op("take", axis=axis, indices=flat, index_shape=indices.shape)


def _place(x: Symbol, fill: Symbol, *, shape: Shape, ranges: Any) -> Symbol:
    """Each axis gains one filler at its end, and every gap takes that."""
    for axis, part in enumerate(as_slices(ranges)):
        count = x.shape[axis]
        source = np.full(shape[axis], count)
        source[part] = np.arange(count)
        if source.tolist() != list(range(count)):
            filler = fill.expand(*x.shape[:axis], 1, *x.shape[axis + 1 :])
            x = _taken(x._op("concat", filler, axis=axis), axis, source)
    return x


def _window_positions(size: Shape, attributes: Attributes) -> Array:
    return OPS["windows"].evaluate([numbered(size)], attributes)


def _windows(x: Symbol, **attributes: Any) -> Symbol:
    axis = x.ndim - len(attributes["kernel"])
    return _taken(x.flatten(axis), axis, _window_positions(x.shape[axis:], attributes))


def _overlap_add(x: Symbol, *, size: Shape, **steps: Any) -> Symbol:
    axis = x.ndim - 2 * len(size)
    positions = _window_positions(size, {"kernel": x.shape[axis : -len(size)], **steps})
    terms = x.reshape(1, -1, positions.size).mT
    total = terms._op(
        "scatter_add", x._constant(positions.reshape(1, -1), INT64), rows=math.prod(size)
    )
    return total.mT.reshape(*x.shape[:axis], *size)


def _top_k_mask(x: Symbol, *, k: int) -> Symbol:
    """One round for each winner. A sort might order equals in any way."""
    positions = x._constant(np.arange(x.shape[-1]), INT64)
    least, chosen = x.min(-1, True), x._constant(False, BOOL).expand(x.shape)
    for _ in range(k):
        best = x == least.where(chosen, x).max(-1, True)
        chosen = chosen | (positions == (best & ~chosen).to("int32").argmax(-1, True))
    return chosen


def _remainder(a: Symbol, b: Symbol) -> Symbol:
    """From the remainder of the magnitudes, on which every convention agrees."""
    magnitude = abs(a) % abs(b)
    truncated = (-magnitude).where(a < 0, magnitude)
    return truncated.where((magnitude == 0) | ((a < 0) == (b < 0)), truncated + b)


def _floor_divide(a: Symbol, b: Symbol) -> Symbol:
    # The quotient is whole but for rounding, where a / b could round up to the next integer.
    return ((a - a % b) / b + 0.5).floor()


def _boolean_where(condition: Symbol, chosen: Symbol, otherwise: Symbol) -> Symbol:
    return (condition & chosen) | (~condition & otherwise)


_EQUIVALENTS: dict[str, Callable[..., Symbol]] = {
    "floor_divide": _floor_divide,
    "overlap_add": _overlap_add,
    "place": _place,
    "remainder": _remainder,
    "shift_left": lambda x, places: x * 2**places,
    "shift_right": lambda x, places: x // 2**places,
    "top_k_mask": _top_k_mask,
    "where": _boolean_where,
    "windows": _windows,
}


class Names:
    """Hands out each name once. A later claimant gets a number after it."""

    def __init__(self) -> None:
        self._claims: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        name = wanted = wanted.encode(errors="replace").decode()
        while name in self._claims:
            self._claims[wanted] += 1
            name = f"{wanted}_{self._claims[wanted]}"
        self._claims[name] = 0
        return name
