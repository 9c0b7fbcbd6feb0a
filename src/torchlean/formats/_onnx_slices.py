"""Slices whose ends are computed, such as those of `image[x : x + 3] = 0`.

The length of such a slice is open. So its tensor keeps the whole axis, and a `Span` says which
part counts. In a vector of sizes, a span stands as a number that no size can be.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean.formats._onnx_call import Call, OnnxBuilder, Reader
from torchlean.formats._onnx_indexing import scattered_places
from torchlean.ops import _recipes as recipes
from torchlean.ops._builder import Symbol
from torchlean.ops._shapes import normal_axis
from torchlean.storage._scalars import INT64

_FIRST_CODE = 2**40
_ELEMENTWISE = ("Add", "Cast", "Identity", "Mul", "Neg", "Relu", "Sub")
_ON_SIZES = ("Concat", "Gather", "Identity", "Slice", "Squeeze", "Unsqueeze", "Where")
_OPEN = "its shape depends on values, and a graph's shapes are fixed"


class End(NamedTuple):
    node: int | None
    offset: int


class Span(NamedTuple):
    start: End
    stop: End
    size: int


Axes: TypeAlias = Sequence[Span | int]


class OpenShapes:
    def __init__(self, builder: OnnxBuilder) -> None:
        self._builder = builder
        self._axes: dict[int, Axes] = {}
        self._sizes: set[int] = set()
        self._spans: list[Span] = []

    def __contains__(self, index: object) -> bool:
        return index in self._axes or index in self._sizes

    def read(self, op: str, call: Call, plain: Reader) -> int | list[int]:
        """For a node that reads an open tensor, or a Slice that makes one."""
        try:
            return self._read(op, call, plain)
        except _Unfit:
            inputs = [None if index is None else self.closed(index) for index in call.inputs]
            closed = replace(call, inputs=inputs)
            is_open = op == "Slice" and any(call.known(call.input(at)) is None for at in (1, 2))
            if is_open and inputs == list(call.inputs):
                raise InputError(_OPEN) from None
            return self.read(op, closed, plain) if is_open else plain(closed)

    def closed(self, index: int) -> int:
        """The tensor itself, if its length is fixed as long as the slice lies inside the axis."""
        if index in self._sizes:
            raise InputError(_OPEN)
        x = Symbol(self._builder, index)
        for axis, span in enumerate(self._axes.get(index, ())):
            if isinstance(span, Span):
                count = span.stop.offset - span.start.offset
                if span.start.node != span.stop.node or not 0 < count <= span.size:
                    raise InputError(_OPEN)
                rows = x.transpose(axis, 0)
                places = (self._number(span.start) + np.arange(count)).unsqueeze(0)
                taken = rows.reshape(1, span.size, -1)._op("gather", places)
                x = taken.reshape(count, *rows.shape[1:]).transpose(axis, 0)
        return x.index

    def _read(self, op: str, call: Call, plain: Reader) -> int | list[int]:
        if op == "Shape" and not call.attributes:
            codes = [self._code(axis) for axis in self._of(call.input(0))]
            return self._as_sizes(call.constant(np.array(codes, np.int64)))
        if op in ("ConstantOfShape", "Expand", "Reshape"):
            return self._shaped(op, call, plain)
        if not self._sizes.isdisjoint(call.inputs):
            return self._on_sizes(op, call, plain)
        if op == "Slice":
            return self._sliced(call)
        if op == "ScatterND":
            return self._scattered(call)
        axes = self._passed_through(op, call)
        return self._with_axes(plain(call), axes)

    def _passed_through(self, op: str, call: Call) -> Axes:
        operands = [self._of(index) for index in call.all_inputs()]
        axes = list(operands[0])
        if op in _ELEMENTWISE:
            return _broadcast(operands)
        if op == "Unsqueeze":
            added = call.integers(1, "axes")
            for axis in sorted([normal_axis(axis, len(axes) + len(added)) for axis in added]):
                axes.insert(axis, 1)
            return axes
        if op != "Concat":
            raise _Unfit
        along = call.axis()
        lengths = [item[along] for item in operands]
        others = {(*item[:along], *item[along + 1 :]) for item in operands}
        if len(others) > 1 or any(isinstance(length, Span) for length in lengths):
            raise _Unfit
        axes[along] = sum(map(_most, lengths))
        return axes

    def _on_sizes(self, op: str, call: Call, plain: Reader) -> int:
        coded = [index in self._sizes for index in call.inputs]
        # Exporters ask whether a size is −1, which no span is.
        is_sure = op == "Equal" and coded == [True, False] and (call.value(1) < 0).all()
        moves = op in _ON_SIZES and (op in ("Concat", "Where") or not any(coded[1:]))
        made = plain(call) if is_sure or moves else None
        if not isinstance(made, int) or made not in self._builder.values:
            raise InputError(_OPEN)
        return self._as_sizes(made)

    def _shaped(self, op: str, call: Call, plain: Reader) -> int:
        at = int(op != "ConstantOfShape")
        if at and call.input(0) in self._sizes:
            raise InputError(_OPEN)
        is_coded = call.input(at) in self._sizes
        given = call.integers(at, "shape")
        axes = [self._spans[n - _FIRST_CODE] if is_coded and n >= _FIRST_CODE else n for n in given]
        if op == "Expand":
            axes = list(_broadcast([self._of(call.input(0)), axes]))
        elif op == "Reshape":
            axes = list(_reshaped(self._of(call.input(0)), axes))
        sizes = call.constant(np.array(list(map(_most, axes)), np.int64))
        return self._with_axes(plain(replace(call, inputs=[*call.inputs[:at], sizes])), axes)

    def _sliced(self, call: Call) -> int:
        x, axes = call.symbol(), list(self._of(call.input(0)))
        count = call.symbol(1).numel()
        steps = call.integers(4, "steps", [1] * count)
        chosen = [normal_axis(axis, x.ndim) for axis in call.integers(3, "axes", range(count))]
        for number, (axis, step) in enumerate(zip(chosen, steps, strict=True)):
            start, stop = (self._end(call.symbol(at), number) for at in (1, 2))
            if step != 1 or isinstance(axes[axis], Span):
                raise _Unfit
            if start.node is None and stop.node is None:
                x = x[(*[slice(None)] * axis, slice(start.offset, stop.offset))]
                axes[axis] = x.shape[axis]
            else:
                axes[axis] = Span(start, stop, x.shape[axis])
        return self._with_axes(x.index, axes)

    def _end(self, ends: Symbol, number: int) -> End:
        """As a node and a constant, so that ends which are equal compare so."""
        nodes, values = self._builder.nodes, self._builder.values
        index, offset = ends.index, 0
        if nodes[index].op == "concat" and len(nodes[index].inputs) == ends.numel():
            index = nodes[index].inputs[number]
        elif ends.numel() > 1:
            index = ends[number].index
        while index not in values:
            node = nodes[index]
            fixed = [at for at in node.inputs if at in values]
            if node.op not in ("reshape", "add") or len(node.inputs) - len(fixed) != 1:
                return End(index, offset)
            offset += sum(int(values[at].item()) for at in fixed)
            (index,) = (at for at in node.inputs if at not in values)
        return End(None, offset + int(values[index].item()))

    def _scattered(self, call: Call) -> int:
        x, axes = call.symbol(), self._of(call.input(2))
        indexed, depth = self._of(call.input(1))[:-1], call.shape(1)[-1]
        fits = list(axes) == [*indexed, *x.shape[depth:]] and x.index not in self
        if not fits or call.text("reduction", "none") != "none":
            raise _Unfit
        places = self._builder.values.get(scattered_places(call).index)
        if places is None or not recipes.are_distinct(places) or places.max() >= x.numel():
            raise _Unfit
        updates, before = call.symbol(2), x.flatten()[places]
        counts = None
        for axis, span in enumerate(axes):
            if isinstance(span, Span):
                inside = self._inside(span).reshape(-1, *[1] * (len(axes) - axis - 1))
                counts = inside if counts is None else counts & inside
        return recipes.overwritten(x, places, updates.where(counts, before)).index

    def _inside(self, span: Span) -> Symbol:
        start, stop = (self._number(end, span.size) for end in span[:2])
        start, stop = ((end + span.size).where(end < 0, end) for end in (start, stop))
        places = np.arange(span.size)
        return (start <= places) & (stop > places)

    def _number(self, end: End, size: int = 0) -> Symbol:
        if end.node is None:  # it may be as large as an integer can be
            fixed = np.array(min(max(end.offset, -size), size), np.int64)
            return Symbol(self._builder, self._builder.constant(fixed))
        number = Symbol(self._builder, end.node).reshape(()).to(INT64)
        return number + end.offset if end.offset else number

    def _of(self, index: int) -> Axes:
        return self._axes.get(index, self._builder.nodes[index].shape)

    def _code(self, axis: Span | int) -> int:
        if not isinstance(axis, Span):
            return axis
        self._spans.append(axis)
        return _FIRST_CODE + len(self._spans) - 1

    def _as_sizes(self, index: int) -> int:
        if (self._builder.values[index] >= _FIRST_CODE).any():
            self._sizes.add(index)
        return index

    def _with_axes(self, made: int | list[int], axes: Axes) -> int:
        assert isinstance(made, int)
        if not any(isinstance(axis, Span) for axis in axes):
            return made
        own = self._builder.apply("reshape", [made], shape=self._builder.nodes[made].shape)
        self._axes[own] = axes
        return own


class _Unfit(Exception):
    """The op cannot take an open tensor as it is."""


def _most(axis: Span | int) -> int:
    return axis.size if isinstance(axis, Span) else axis


def _broadcast(operands: Sequence[Axes]) -> Axes:
    axes: list[Span | int] = []
    for column in zip_longest(*map(reversed, operands), fillvalue=1):
        if len(distinct := set(column) - {1}) > 1:
            raise _Unfit
        axes.insert(0, distinct.pop() if distinct else 1)
    return axes


def _reshaped(source: Axes, target: Axes) -> Axes:
    """Only axes of size 1 may come and go."""
    own = [axis for axis in source if axis != 1]
    places = [at for at, axis in enumerate(target) if axis != 1]
    pairs = list(zip(places, own, strict=False))
    if len(places) != len(own) or any(target[at] not in (-1, axis) for at, axis in pairs):
        raise _Unfit
    return [dict(pairs).get(at, 1) for at in range(len(target))]
