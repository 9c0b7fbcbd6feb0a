"""Envelopes as formulas of lean/Spec.lean, found by running their NumPy code on stand-ins.

An envelope holds for all intervals around an execution's values, so it holds for the values
themselves. Lean gets that formula as a hypothesis, and bounds it on its own.
The theorem trusts this.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from torchlean._types import Array, Shape
from torchlean.ir._interval import Interval
from torchlean.lean._nodes import EXACT, STAIRS, Nodes, power
from torchlean.lean._words import floats, listed, nats

_CONSTANT, _NODE, _ADD, _MUL, _NEG, _INV, _MAX, _IF_POSITIVE = range(8)
_UNKNOWN = -1


class Untraceable(Exception):
    """The code does something that no formula can say."""


@dataclass(frozen=True, eq=False)
class Formula(NDArrayOperatorsMixin):
    """One for each element of a tensor. All have one form, and differ in their leaves."""

    nodes: Nodes
    op: int
    operands: tuple["Formula", ...] = ()
    leaf: Array | None = None
    """Constants, or the numbers of nodes."""
    provided: tuple["Formula", ...] = ()
    """It is infinite unless these are positive."""

    dtype = np.dtype(np.float64)

    @classmethod
    def of(cls, nodes: Nodes, numbers: Array) -> Self:
        return cls(nodes, _NODE, leaf=numbers)

    @classmethod
    def lifted(cls, nodes: Nodes, value: Any) -> "Formula":
        if isinstance(value, _Condition):
            return value.choose(1.0, 0.0)
        if isinstance(value, Formula):
            return value
        return cls(nodes, _CONSTANT, leaf=np.asarray(value, np.float64))

    def interval(self) -> Interval:
        return Interval(self, self)  # type: ignore[arg-type]

    def _parts(self) -> Iterator["Formula"]:
        """Operands come before what reads them."""
        for operand in self.operands:
            yield from operand._parts()
        yield self

    def conditions(self) -> list["Formula"]:
        own = [item for part in self._parts() for item in part.provided]
        return list({id(c): c for item in own for c in (*item.conditions(), item)}.values())

    @property
    def is_known(self) -> bool:
        return all(
            part.op != _UNKNOWN and (part.leaf is None or np.isfinite(part.leaf).all())
            for part in self._parts()
        )

    @property
    def shape(self) -> Shape:
        shapes = (part.shape for part in (*self.operands, *self.provided))
        return np.broadcast_shapes(() if self.leaf is None else self.leaf.shape, *shapes)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def _rearranged(self, move: Callable[[Array], Array], shape: Shape) -> "Formula":
        leaf = self.leaf
        return replace(
            self,
            operands=tuple(item._rearranged(move, shape) for item in self.operands),
            provided=tuple(item._rearranged(move, shape) for item in self.provided),
            leaf=move(np.broadcast_to(leaf, shape)) if leaf is not None and leaf.ndim else leaf,
        )

    def reshape(self, *shape: Any) -> "Formula":
        return self._rearranged(lambda leaf: leaf.reshape(*shape), self.shape)

    def astype(self, dtype: Any) -> Self:
        return self

    def numbers(self) -> Array:
        """Of nodes that have these values."""
        if self.op == _NODE and not self.provided:
            return np.asarray(self.leaf)
        if self.conditions():
            raise Untraceable
        writer = Writer(self.nodes, self.shape)
        text = writer.formula(self)
        return self.nodes.formulas(math.prod(self.shape), text, writer.operands).reshape(self.shape)

    def _reduced(self, op: int, axis: int | tuple[int, ...], keepdims: bool) -> "Formula":
        numbers = self.numbers()
        axes = np.lib.array_utils.normalize_axis_tuple(axis, numbers.ndim)
        shape = [1 if at in axes else size for at, size in enumerate(numbers.shape)]
        rows = np.moveaxis(numbers, axes, range(len(axes))).reshape(-1, *shape)
        while len(rows) > 1:  # in pairs, so that no formula is deep
            half = len(rows) // 2
            pair = (Formula.of(self.nodes, part) for part in (rows[:half], rows[half : 2 * half]))
            rows = np.concatenate([_apply(op, *pair).numbers(), rows[2 * half :]])
        return Formula.of(self.nodes, rows[0] if keepdims else rows[0].squeeze(axes))

    def max(self, axis: int | tuple[int, ...], keepdims: bool = False) -> "Formula":
        return self._reduced(_MAX, axis, keepdims)

    def min(self, axis: int | tuple[int, ...], keepdims: bool = False) -> "Formula":
        return _apply(_NEG, _apply(_NEG, self).max(axis, keepdims))

    def sum(self, axis: int | tuple[int, ...], keepdims: bool = False) -> "Formula":
        return self._reduced(_ADD, axis, keepdims)

    def _raised(self, exponent: "Formula") -> "Formula":
        if exponent.op != _CONSTANT or exponent.shape:
            raise Untraceable
        return self._through(power(float(np.asarray(exponent.leaf))))

    def _through(self, op: bytes) -> "Formula":
        made = self.nodes.ops(op, EXACT, self.numbers())
        return Formula.of(self.nodes, made.reshape(self.shape))

    def __array__(self, *arguments: Any, **options: Any) -> Array:
        """So that `np.asarray` passes it through, in a box."""
        box = np.empty((), object)
        box[()] = self
        return box

    def __bool__(self) -> bool:
        raise Untraceable

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc not in _UFUNCS:
            return Formula(self.nodes, _UNKNOWN, (self,))
        return _UFUNCS[ufunc](*(Formula.lifted(self.nodes, unboxed(item)) for item in given))

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        if function is np.clip and not options:
            return np.minimum(np.maximum(given[0], given[1]), given[2])
        if function is np.where and not isinstance(given[0], _Condition):
            mask = Formula.lifted(self.nodes, given[0])
            return _Condition(((mask, True),)).choose(*given[1:])
        return NotImplemented


def unboxed(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and value.dtype == object else value


def _apply(op: int, *operands: Formula) -> Formula:
    return Formula(operands[0].nodes, op, operands)


def _is(value: Formula, number: float) -> bool:
    return value.op == _CONSTANT and not value.shape and value.leaf == number


def _sum(a: Formula, b: Formula) -> Formula:
    return a if _is(b, 0) else b if _is(a, 0) else _apply(_ADD, a, b)


def _difference(a: Formula, b: Formula) -> Formula:
    return a if _is(b, 0) else _sum(a, _apply(_NEG, b))


def _gap(a: Formula, b: Formula) -> Formula:
    """It has the sign of a − b, also where a limit is infinite."""
    if _is(a, math.inf) or _is(b, math.inf):
        return Formula.lifted(a.nodes, -1.0 if _is(b, math.inf) else 1.0)
    return _difference(a, b)


@dataclass(frozen=True, eq=False)
class _Condition(NDArrayOperatorsMixin):
    tests: tuple[tuple[Formula, bool], ...]
    """All of these: a formula, and whether it is to be positive or not."""

    def any(self) -> bool:
        return True

    def choose(self, chosen: Any, otherwise: Any) -> Formula:
        nodes = self.tests[0][0].nodes
        result, other = (Formula.lifted(nodes, unboxed(item)) for item in (chosen, otherwise))
        if _is(other, math.inf):  # asking for a margin only weakens the hypothesis
            margins = (test if positive else _apply(_NEG, test) for test, positive in self.tests)
            return replace(result, provided=(*result.provided, *margins))
        for test, positive in self.tests:
            result = _apply(_IF_POSITIVE, test, *((result, other) if positive else (other, result)))
        return result

    def __bool__(self) -> bool:
        raise Untraceable

    def __array__(self, *arguments: Any, **options: Any) -> Array:
        return Formula.__array__(self)  # type: ignore[arg-type]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *given: Any, **options: Any) -> Any:
        both = [unboxed(item) for item in given]
        if ufunc is np.bitwise_and and all(isinstance(item, _Condition) for item in both):
            return _Condition(both[0].tests + both[1].tests)
        return self.tests[0][0].__array_ufunc__(ufunc, method, *given)

    def __array_function__(self, function: Any, types: Any, given: Any, options: Any) -> Any:
        return self.choose(*given[1:]) if function is np.where else NotImplemented


_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: _sum,
    np.subtract: _difference,
    np.multiply: lambda a, b: _apply(_MUL, a, b),
    np.divide: lambda a, b: _apply(_MUL, a, _apply(_INV, b)),
    np.negative: lambda a: _apply(_NEG, a),
    np.absolute: lambda a: _apply(_MAX, a, -a),
    np.maximum: lambda a, b: _apply(_MAX, a, b),
    np.minimum: lambda a, b: -_apply(_MAX, -a, -b),
    np.power: Formula._raised,
    np.floor: lambda a: a._through(STAIRS["floor"]),
    np.ceil: lambda a: a._through(STAIRS["ceiling"]),
    np.sqrt: lambda a: a**0.5,
    np.greater: lambda a, b: _Condition(((_gap(a, b), True),)),
    np.less: lambda a, b: b > a,
    np.less_equal: lambda a, b: _Condition(((_gap(a, b), False),)),
    np.greater_equal: lambda a, b: b <= a,
}


class Writer:
    """Writes formulas for the elements of one block, and gathers the nodes that they read."""

    def __init__(self, nodes: Nodes, shape: Shape) -> None:
        self._nodes, self._shape = nodes, shape
        self._places: dict[int, int] = {}
        self._leaves: list[Array] = []
        self.operands: list[Array] = []

    def formula(self, formula: Formula) -> bytes:
        if not formula.is_known:
            raise Untraceable
        return listed(map(self._word, formula._parts()))

    def formulas(self, formulas: Sequence[Formula]) -> bytes:
        return listed(map(self.formula, formulas))

    def _word(self, part: Formula) -> bytes:
        if (leaf := part.leaf) is None:
            return nats(part.op)
        if part.op == _CONSTANT and leaf.min() == leaf.max():
            return nats(_CONSTANT) + floats(leaf.min())
        if id(leaf) not in self._places:
            numbers = self._nodes.constants(leaf) if part.op == _CONSTANT else leaf
            self._places[id(leaf)] = len(self.operands)
            self._leaves.append(leaf)  # so that its id is not used again
            self.operands.append(np.broadcast_to(numbers, self._shape).ravel())
        return nats(_NODE, self._places[id(leaf)])


def budgeted(
    nodes: Nodes,
    exact: Array,
    errors: Sequence[Any],
    least: Sequence[Any] = (),
    most: Sequence[Any] = (),
) -> Array:
    """Nodes within the sum of `errors` of these. A range that no formula can say is left out."""

    def lifted(items: Sequence[Any]) -> list[Formula]:
        return [Formula.lifted(nodes, unboxed(item)) for item in items]

    error, writer = reduce(_sum, lifted([0.0, *errors])), Writer(nodes, exact.shape)
    ends = (
        [end for end in lifted(side) if end.is_known and not end.conditions()]
        for side in (least, most)
    )
    lists = [writer.formulas(items) for items in (*ends, error.conditions())]
    return nodes.budgeted(exact, b"".join([*lists, writer.formula(error)]), writer.operands)
