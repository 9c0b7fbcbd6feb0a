"""Separating a formula's input boxes from its other constraints."""

from fractions import Fraction
from typing import NamedTuple

from torchlean._errors import InputError
from torchlean.ir._property import Clause, Constant, Constraint, Property, Region


class _Conjunction(NamedTuple):
    lower: dict[int, Fraction]
    upper: dict[int, Fraction]
    rest: Clause

    def joined(self, constraints: Clause) -> "_Conjunction":
        lower, upper, rest = dict(self.lower), dict(self.upper), list(self.rest)
        for constraint in constraints:
            side = _box_side(constraint)
            if side is not None:
                ends, tighter = (upper, min) if side.is_upper else (lower, max)
                ends[side.input] = tighter(side.end, ends.get(side.input, side.end))
            if side is None or not side.says_all:
                rest.append(constraint)
        return _Conjunction(lower, upper, tuple(rest))

    def box(self, size: int) -> tuple[tuple[Fraction, ...], tuple[Fraction, ...]]:
        for name, ends in (("lower", self.lower), ("upper", self.upper)):
            if len(ends) < size:
                index = next(index for index in range(size) if index not in ends)
                raise InputError(f"X_{index} is unbounded: it has no {name} bound of its own")
        return tuple(map(self.lower.__getitem__, range(size))), tuple(
            map(self.upper.__getitem__, range(size))
        )


class _Side(NamedTuple):
    input: int
    is_upper: bool
    end: Fraction
    says_all: bool
    """Whether the closed side, rounded outward for float32, can replace the constraint."""


def _box_side(constraint: Constraint) -> _Side | None:
    terms, bound, strict = constraint
    if len(terms) != 1 or terms[0][0].side != "X":
        return None
    variable, coefficient = terms[0]
    is_upper = coefficient.value > 0
    if abs(coefficient.value) <= coefficient.drift:
        return None
    if abs(coefficient.value) == 1 and not coefficient.drift and bound == Constant.of(bound.value):
        return _Side(variable.position, is_upper, bound.value / coefficient.value, not strict)
    # The box must also hold what the constraint admits with its constants rounded.
    end = bound.over(coefficient)
    reach = end.value + end.drift if is_upper else end.value - end.drift
    return _Side(variable.position, is_upper, reach, not strict and not end.drift)


def build_property(inputs: int, outputs: int, common: Clause, choices: list[Clause]) -> Property:
    """The property `common and (choices[0] or choices[1] or ...)`."""
    shared = _Conjunction({}, {}, ()).joined(common)
    in_shared_box, regions = [], []
    for choice in choices:
        if any(map(_box_side, choice)):
            conjunction = shared.joined(choice)
            regions.append(Region(*conjunction.box(inputs), (conjunction.rest,)))
        else:
            in_shared_box.append(shared.rest + choice)
    if in_shared_box:
        regions.append(Region(*shared.box(inputs), tuple(in_shared_box)))
    return Property(inputs, outputs, tuple(regions))
