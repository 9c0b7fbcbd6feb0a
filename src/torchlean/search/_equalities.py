"""Floats that meet a clause's equalities between inputs exactly, which no descent would hit."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.ir._property import Constraint

_PROJECTIONS = 12
_DIGITS = (23, 20, 16, 12, 8, 4)  # of the grids that the free inputs are tried on


def equalities(constraints: Sequence[Constraint]) -> dict[Constraint, Constraint]:
    """Each constraint on inputs whose opposite is among them too, with that opposite."""
    closed = {item for item in constraints if item.on_inputs_only and not item.strict}
    return {item: other for item in closed if item.terms and (other := _opposite(item)) in closed}


def _opposite(item: Constraint) -> Constraint:
    terms = tuple((variable, factor.negated()) for variable, factor in item.terms)
    return Constraint(terms, item.bound.negated(), False)


class Plane:
    """The solutions of some equalities in a box. Each row gives one input from the free ones."""

    def __init__(self, equal: Sequence[Constraint], lower: Array, upper: Array) -> None:
        self._lower, self._upper = lower, upper
        self._rows: dict[int, dict[int, Fraction]] = {}
        """By the input that it gives: the factor of each free input, and at −1 the constant."""
        for item in ticking(sorted(equal)):
            row = {variable.position: factor.value for variable, factor in item.terms}
            self._add(row | {-1: -item.bound.value})
        self._axes = sorted({axis for given, row in self._rows.items() for axis in (given, *row)})
        self._axes = [axis for axis in self._axes if axis >= 0]
        place = {axis: number for number, axis in enumerate([*self._axes, -1])}
        table = np.zeros((len(self._rows), len(place)))
        for line, (given, row) in zip(table, self._rows.items(), strict=True):
            line[[place[axis] for axis in (given, *row)]] = [-1, *map(float, row.values())]
        self._matrix, self._constants = table[:, :-1], table[:, -1]
        self._inverse = np.linalg.pinv(self._matrix)

    def _add(self, row: dict[int, Fraction]) -> None:
        """Gauss-Jordan elimination of Σ row = 0, in fractions."""
        for axis in [axis for axis in row if axis >= 0 and self._lower[axis] == self._upper[axis]]:
            row = _substituted(row, axis, {-1: Fraction(float(self._lower[axis]))})
        for given, known in self._rows.items():
            row = _substituted(row, given, known)
        if axes := [axis for axis in row if axis >= 0 and row[axis]]:
            # Dividing by the smallest factor most often leaves whole numbers.
            given = min(axes, key=lambda axis: abs(row[axis]))
            new = {axis: -value / row[given] for axis, value in row.items() if axis != given}
            self._rows = {k: _substituted(old, given, new) for k, old in self._rows.items()}
            self._rows[given] = new

    def along(self, directions: Array) -> Array:
        """The part of each that stays on the plane."""
        found = directions.copy()
        found[:, self._axes] -= directions[:, self._axes] @ self._matrix.T @ self._inverse.T
        return found

    def near(self, points: Array) -> Array:
        """Onto the plane and into the box, in turn."""
        found, part = points.copy(), points[:, self._axes].astype(np.float64)
        for _ in range(_PROJECTIONS):
            part -= (part @ self._matrix.T + self._constants) @ self._inverse.T
            part = np.clip(part, self._lower[self._axes], self._upper[self._axes])
        found[:, self._axes] = part
        return found

    def exactly(self, point: Array) -> Array | None:
        """A nearby float32 point of the box that lies on the plane, if some grid has one."""
        factors = [v for row in self._rows.values() for axis, v in row.items() if axis >= 0]
        multiple = math.lcm(*(factor.denominator for factor in factors))
        _, exponent = math.frexp(float(np.abs(point[self._axes]).max(initial=0)))
        for digits in _DIGITS:
            spacing = multiple * Fraction(2) ** (exponent - digits)
            values = {-1: Fraction(1)}
            for axis in ticking(self._axes):
                count = round(Fraction(float(point[axis])) / spacing)
                count -= count * spacing > float(self._upper[axis])
                count += count * spacing < float(self._lower[axis])
                values[axis] = count * spacing
            for given, row in self._rows.items():
                values[given] = sum((values[axis] * v for axis, v in row.items()), Fraction(0))
            found = point.astype(np.float32)
            found[self._axes] = [float(values[axis]) for axis in self._axes]
            is_exact = all(float(found[axis]) == values[axis] for axis in self._axes)
            if is_exact and ((self._lower <= found) & (found <= self._upper)).all():
                return found
        return None


def _substituted(
    row: dict[int, Fraction], given: int, value: dict[int, Fraction]
) -> dict[int, Fraction]:
    if given not in row:
        return row
    axes = (row.keys() | value.keys()) - {given}
    return {axis: row.get(axis, 0) + row[given] * value.get(axis, 0) for axis in sorted(axes)}
