"""Separating a formula's input boxes from its other constraints."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from torchlean._errors import InputError
from torchlean._limits import MAX_EXPANDED_COMPARISONS
from torchlean._meter import ticking
from torchlean.ir._property import Clause, Constant, Constraint, Property, Region


class Side(NamedTuple):
    input: int
    is_upper: bool
    end: Fraction
    says_all: bool
    """Whether the closed side, rounded outward for float32, can replace the constraint."""
    reach: Fraction | None = None
    """Where it may end once its literals are rounded, if that is further out."""


Conjunction: TypeAlias = tuple[Constraint | Side, ...]
"""A plain bound on an input may be given as the side that it is, which is much quicker."""


class _Conjunction(NamedTuple):
    lower: dict[int, Fraction]
    upper: dict[int, Fraction]
    rest: Clause
    reach: dict[tuple[int, bool], Fraction]

    def joined(self, constraints: Conjunction) -> "_Conjunction":
        lower, upper, rest = dict(self.lower), dict(self.upper), list(self.rest)
        reach = dict(self.reach)
        for constraint in ticking(constraints):
            side = box_side(constraint)
            if side is not None:
                ends, tighter = (upper, min) if side.is_upper else (lower, max)
                known, key = ends.get(side.input), side[:2]
                if side.reach is not None or key in reach:
                    own = side.end if side.reach is None else side.reach
                    reach[key] = own if known is None else tighter(own, reach.get(key, known))
                ends[side.input] = side.end if known is None else tighter(side.end, known)
            if isinstance(constraint, Constraint) and (side is None or not side.says_all):
                rest.append(constraint)
        return _Conjunction(lower, upper, tuple(rest), reach)

    def region(
        self, size: int, input_name: Callable[[int], str], clauses: tuple[Clause, ...]
    ) -> Region:
        for name, ends in (("lower", self.lower), ("upper", self.upper)):
            if len(ends) < size:
                index = next(index for index in range(size) if index not in ends)
                raise InputError(
                    f"{input_name(index)} is unbounded: it has no {name} bound of its own"
                )
        lower, upper = (tuple(map(ends.__getitem__, range(size))) for ends in self[:2])
        reach = tuple((index, is_upper, end) for (index, is_upper), end in self.reach.items())
        return Region(lower, upper, clauses, reach)


def box_side(constraint: Constraint | Side) -> Side | None:
    if isinstance(constraint, Side):
        return constraint
    terms, bound, strict = constraint
    if len(terms) != 1 or terms[0][0].side != "X":
        return None
    variable, coefficient = terms[0]
    is_upper = coefficient.value > 0
    if abs(coefficient.value) <= coefficient.drift:
        return None
    if abs(coefficient.value) == 1 and not coefficient.drift and bound == Constant.of(bound.value):
        return Side(variable.position, is_upper, bound.value / coefficient.value, not strict)
    # The box must also hold what the constraint admits with its constants rounded.
    end = bound.over(coefficient)
    reach = end.value + end.drift if is_upper else end.value - end.drift
    return Side(variable.position, is_upper, reach, not strict and not end.drift)


def require_few_comparisons(count: int) -> None:
    if count > MAX_EXPANDED_COMPARISONS:
        raise InputError(
            f"the formula expands to more than {MAX_EXPANDED_COMPARISONS:,} comparisons"
        )


def build_property(
    inputs: int,
    outputs: int,
    common: Conjunction,
    choices: Sequence[Conjunction],
    input_name: Callable[[int], str] = "X_{}".format,
) -> Property:
    """The property `common and (choices[0] or choices[1] or ...)`."""
    shared = _Conjunction({}, {}, (), {}).joined(common)
    in_shared_box, regions = [], []
    own_box = [any(map(box_side, choice)) for choice in ticking(choices)]
    require_few_comparisons(len(choices) * len(shared.rest) + 2 * inputs * sum(own_box))
    for choice, has_own in ticking(zip(choices, own_box, strict=True)):
        if has_own:
            conjunction = shared.joined(choice)
            regions.append(conjunction.region(inputs, input_name, (conjunction.rest,)))
        else:
            in_shared_box.append(
                shared.rest + tuple(c for c in choice if isinstance(c, Constraint))
            )
    if in_shared_box:
        regions.append(shared.region(inputs, input_name, tuple(in_shared_box)))
    return Property(inputs, outputs, tuple(regions))
