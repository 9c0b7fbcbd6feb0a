"""From terms to the steps that compute them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.backends._native._fusion import stored_terms
from torchlean.backends._native._loops import Expression, loop_step
from torchlean.backends._native._matmul import matmul_step
from torchlean.backends._native._memory import Buffer, Launch, View
from torchlean.backends._native._panels import Matrix, strided_matrix, tabled_matrix
from torchlean.backends._native._quantities import (
    CALL,
    ELEMENTWISE,
    REDUCTION,
    VIEW,
    Quantities,
    Quantity,
)
from torchlean.backends._native._rows import rows_step
from torchlean.backends._native._transpose import transpose_step
from torchlean.ops._indexing import as_slices
from torchlean.ops._op import OPS
from torchlean.ops._windows import offsets

Layout = Callable[[Array], Array]

_FAR, _OFTEN = 64, 256
"""A left operand whose rows are so scattered, and meet so many columns, is worth a copy."""


@dataclass(frozen=True, eq=False)
class _Path:
    """The layouts between a term and the loop that reads it, nearest first."""

    layout: Layout
    source: Quantity
    rest: "_Path | None"


class _NoView(Exception):
    """Strides cannot express this term's reshaping until it is contiguous."""

    def __init__(self, term: Quantity) -> None:
        self.term = term


class Steps:
    def __init__(self, terms: Quantities, outputs: Sequence[Quantity], threads: int) -> None:
        self._threads, self._stored = threads, stored_terms(terms.order, outputs, set(terms.kept))
        self._buffers: dict[Quantity, Buffer] = {}
        groups: list[list[Launch]] = []
        # Readers first, since one may find that an operand has to be stored after all.
        for term in reversed(terms.order):
            while term.operands and term in self._stored:
                try:
                    groups.append(self._compute(term, self.whole(term)))
                    break
                except _NoView as failure:
                    self._stored.add(failure.term)
        self.steps = [step for group in reversed(groups) for step in group]

    def whole(self, term: Quantity) -> View:
        if term not in self._buffers:
            blank = Buffer(term.numel(), term.dtype)
            self._buffers[term] = blank if term.value is None else Buffer.holding(term.value)
        return View.whole(self._buffers[term], term.shape)

    def _compute(self, term: Quantity, target: View) -> list[Launch]:
        first, attributes = term.operands[0], term.attributes
        if term.role in (VIEW, ELEMENTWISE):
            expression = Expression()
            self._inline(term, None, expression, {})
            return [self._loop(term, expression, target)]
        if term.role == REDUCTION:
            return [self._reduce(term, target)]
        if term.role == CALL:
            return [self._call(term, target)]
        if term.op == "matmul":
            return [self._matmul(term, target)]
        if term.op == "place":
            inside = target.through(_indexer(as_slices(attributes["ranges"])))
            if inside.shape != first.shape or term.operands[1].numel() != 1:
                raise InputError(f"place: shape {list(first.shape)} does not fit its ranges")
            return [self._copy(term.operands[1], target), self._copy(first, inside)]
        if term.op == "concat":
            axis = attributes["axis"]
            ends = np.cumsum([operand.shape[axis] for operand in term.operands])[:-1]
            return [
                self._copy(operand, target.through(partial(_part, ends, axis, at)))
                for at, operand in enumerate(term.operands)
            ]
        if term.op == "overlap_add":
            return self._overlap_add(term, target)
        values, indices = map(self._view, term.operands)
        if values.shape[2] > 1 and values.strides[2] != 1:
            raise _NoView(first)
        zeroing = [self._zero(term, target)] if term.op == "scatter_add" else []
        return [*zeroing, rows_step(term.op, values, indices, target)]

    def _loop(self, term: Quantity, expression: Expression, target: View) -> Launch:
        name = f"{term.op} {target.shape}, {len(expression.instructions)} instructions"
        is_copy = len(expression.instructions) == len(expression.views) == 1
        turned = is_copy and transpose_step(name, expression.views[0], target, self._threads)
        return turned or loop_step(name, expression, target, self._threads)

    def _copy(self, term: Quantity, target: View) -> Launch:
        expression = Expression()
        self._read(term, _Path(_broadcaster(target.shape), term, None), expression, {})
        return self._loop(term, expression, target)

    def _zero(self, term: Quantity, target: View) -> Launch:
        expression = Expression()
        expression.literal(np.zeros((), term.dtype))
        return self._loop(term, expression, target)

    def _reduce(self, term: Quantity, target: View) -> Launch:
        (source,), expression = term.operands, Expression()
        self._read(source, None, expression, {})
        axes = [axis for axis, size in enumerate(source.shape) if size != term.shape[axis]]
        spread = target.through(_broadcaster(source.shape))
        name = f"{term.op} {source.shape} over {axes}"
        return loop_step(name, expression, spread, self._threads, term.op, axes)

    def _overlap_add(self, term: Quantity, target: View) -> list[Launch]:
        (source,), steps = term.operands, [self._zero(term, target)]
        for in_windows, in_target in offsets(source.shape, term.attributes):
            expression, part = Expression(), target.through(_indexer(in_target))
            if part.shape[-len(in_target) + 1 :] != source.shape[-len(in_target) + 1 :]:
                raise InputError(f"overlap_add: shape {list(source.shape)} does not fit its size")
            added = self._read(source, _Path(_indexer(in_windows), source, None), expression, {})
            expression.add("add", term.dtype, expression.load(part), added)
            steps.append(self._loop(term, expression, part))
        return steps

    def _matmul(self, term: Quantity, target: View) -> Launch:
        left, matrix = self._view(term.operands[0]), self._matrix(term.operands[1])
        if len(left.shape) == 1:
            left = left.through(_indexer(None))
        is_turned = left.strides[-2] == 1 and left.strides[-1] >= _FAR
        if is_turned and matrix.view.shape[-1] >= _OFTEN and term.operands[0] not in self._stored:
            raise _NoView(term.operands[0])
        batch = np.broadcast_shapes(left.shape[:-2], matrix.view.shape[:-2])
        target = View.whole(target.buffer, (*batch, left.shape[-2], matrix.view.shape[-1]))
        left, right = (
            v.through(_broadcaster((*batch, *v.shape[-2:]))) for v in (left, matrix.view)
        )
        return matmul_step(left, matrix._replace(view=right), target, self._threads)

    def _matrix(self, term: Quantity) -> Matrix:
        swap = (*range(term.ndim - 2), term.ndim - 1, term.ndim - 2)
        transposed = term.op == "transpose" and term.attributes["axes"] == swap
        joined = term.operands[0] if transposed else term
        try:
            view = self._view(term)
            found = strided_matrix(view.through(_indexer((..., None))) if term.ndim == 1 else view)
        except _NoView as failure:
            if joined.op != "reshape" or failure.term is not joined.operands[0] or term.ndim == 1:
                raise
            found = tabled_matrix(self._view(failure.term), joined.shape, transposed)
        if found is None:
            raise _NoView(term)
        return found

    def _call(self, term: Quantity, target: View) -> Launch:
        views = [self._view(operand) for operand in term.operands]
        kernel, attributes = term.kernel, term.attributes

        def call(blocks: Sequence[Array]) -> None:
            with np.errstate(all="ignore"):
                target.array(blocks)[...] = kernel([v.array(blocks) for v in views], attributes)

        return Launch(term.op, [view.buffer for view in views], target.buffer, call=call)

    def _view(self, term: Quantity, path: _Path | None = None) -> View:
        """Of a term that is stored, or that only rearranges one."""
        while term not in self._stored:
            if term.role != VIEW:
                raise _NoView(term)
            term, path = term.operands[0], _Path(_layout(term), term.operands[0], path)
        view = self.whole(term)
        while path is not None:
            try:
                view = view.through(path.layout)
            except ValueError:
                if path.source in self._stored:
                    raise
                raise _NoView(path.source) from None
            path = path.rest
        return view

    def _read(
        self, term: Quantity, path: _Path | None, into: Expression, seen: dict[Any, int]
    ) -> int:
        key = id(term), path
        if key not in seen:
            if term.value is not None and term.numel() == 1:
                seen[key] = into.literal(term.value)
            elif term in self._stored:
                seen[key] = into.load(self._view(term, path))
            else:
                seen[key] = self._inline(term, path, into, seen)
        return seen[key]

    def _inline(
        self, term: Quantity, path: _Path | None, into: Expression, seen: dict[Any, int]
    ) -> int:
        operands = []
        for operand in term.operands:
            further = path
            if term.role == VIEW:
                further = _Path(_layout(term), operand, path)
            elif operand.shape != term.shape:
                further = _Path(_broadcaster(term.shape), operand, path)
            operands.append(self._read(operand, further, into, seen))
        return operands[0] if term.role == VIEW else into.add(term.op, term.dtype, *operands)


def _layout(term: Quantity) -> Layout:
    if term.op == "reshape":
        return lambda array: array.reshape(term.shape, copy=False)
    if term.op == "slice":
        return _indexer(as_slices(term.attributes["ranges"]))
    return lambda array: OPS[term.op].evaluate([array], term.attributes)


def _indexer(key: Any) -> Layout:
    # Without an axis left, plain indexing would give a copy.
    return lambda array: array[key] if key != () else array


def _broadcaster(shape: Shape) -> Layout:
    return lambda array: np.broadcast_to(array, shape)


def _part(ends: Array, axis: int, at: int, array: Array) -> Array:
    return np.split(array, ends, axis)[at]
