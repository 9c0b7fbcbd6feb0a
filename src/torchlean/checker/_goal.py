"""Regions of a property, attached to a program as its last step."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from torchlean._budget import Budget
from torchlean._meter import reserve, ticking
from torchlean._types import Array, Resident
from torchlean.ir._interval import Interval
from torchlean.ir._property import Constant, Constraint, Region
from torchlean.relaxation._affine import Affine, Bias
from torchlean.relaxation._boxes import Boxes, rows
from torchlean.relaxation._maps import Product
from torchlean.relaxation._pass import BoundPass, both_sides
from torchlean.relaxation._program import Program, Step

_ALWAYS = Constraint((), Constant.of(Fraction(1)), strict=False)
_MOST_REGIONS, _MOST_CLAUSES = 64, 256


class Goal(Resident):
    """The last step holds left side minus bound of each constraint: positive means not met."""

    def __init__(self, network: Program, *regions: Region) -> None:
        self.regions = regions
        self.entry = 0
        """The step that holds a point of the region, which in a ball is not the box's."""
        if (ball := regions[0].ball) is not None and len(regions) == 1:
            from torchlean.relaxation._ball import ENTRY, confined

            network, self.entry = confined(network, ball), ENTRY
        clauses = [clause or (_ALWAYS,) for region in regions for clause in region.clauses]
        self.owner = np.arange(len(regions)).repeat([len(region.clauses) for region in regions])
        """The region of each clause. A case never has a clause of another region open."""
        self.clauses = np.bincount(self.owner)
        """How many each region has."""
        self.first_clause = np.searchsorted(self.owner, np.arange(len(regions)))
        numbers: dict[Constraint, int] = {}
        reserve(8 * len(clauses) * max(map(len, clauses)))
        self.members = np.full((len(clauses), max(map(len, clauses))), -1)
        """(clauses, places): each clause's constraints, by number, padded with -1."""
        # Clauses share their constraints, which are slow to hash.
        shared = {id(item): item for clause in ticking(clauses) for item in clause}
        by_id = {
            key: numbers.setdefault(item, len(numbers)) for key, item in ticking(shared.items())
        }
        for members, clause in zip(self.members, ticking(clauses), strict=True):
            members[: len(clause)] = [by_id[id(item)] for item in clause]
        self.constraints = tuple(numbers)

        used = {variable.side for item in self.constraints for variable, _ in item.terms}
        sources = {"Y": network.output, **({"X": 0} if "X" in used else {})}
        sizes = {side: network.steps[step].size for side, step in sources.items()}
        rule = _Comparisons(self.constraints, sizes, network.dtype)
        step = Step(rule, tuple(sources.values()), (len(self.constraints),))
        self.program = replace(network, steps=(*network.steps, step))
        self.last = len(network.steps)

    @cached_property
    def cone(self) -> list[Array]:
        """For each step, a mask of the elements that the constraints may depend on."""
        from torchlean.relaxation._cone import reached

        return reached(self.program, self.last)

    def enclose(self, boxes: Boxes, budget: Budget) -> BoundPass:
        """Bound every constraint over each box, with no hints."""
        bounds = BoundPass(self.program, boxes, budget)
        for step in bounds.sweep():
            bounds.tighten(step, both_sides(bounds.loose(step)))
        bounds.tighten(self.last, both_sides(np.ones((boxes.count, len(self.constraints)), bool)))
        return bounds

    def region_of(self, is_open: Array) -> Array:
        """Of each case, given its open clauses."""
        return np.asarray(self.owner[is_open.argmax(1)])

    def refuted_exactly(self, bounds: BoundPass, is_open: Array) -> Array:
        """Of these (boxes, clauses), those with a strict constraint that the intervals exclude.

        A linear bound has an allowance for rounding, so it cannot show that relu(x) < 0 fails.
        """
        strict = np.array([item.strict for item in self.constraints] + [False])
        asked = is_open & strict[self.members].any(1) & (bounds.finite & ~bounds.empty)[:, None]
        refuted = np.zeros_like(is_open)
        intervals = {"X": bounds.bounds[0], "Y": bounds.bounds[self.program.output]}
        for box in np.flatnonzero(asked.any(1)).tolist():
            ends = {
                side: (rows(lower, box).ravel().tolist(), rows(upper, box).ravel().tolist())
                for side, (lower, upper) in intervals.items()
            }
            for clause in np.flatnonzero(asked[box]):
                members = (self.constraints[n] for n in self.members[clause] if strict[n])
                refuted[box, clause] = any(m.excluded(ends, self.program.rounding) for m in members)
        return refuted


def grouped(regions: Sequence[Region]) -> Iterator[range]:
    """Runs of regions that are bounded together, as one goal."""
    first = clauses = 0
    for number, region in enumerate(regions):
        clauses += len(region.clauses)
        if number > first and (number - first == _MOST_REGIONS or clauses > _MOST_CLAUSES):
            yield range(first, number)
            first, clauses = number, len(region.clauses)
    yield range(first, len(regions))


class _Comparisons(Affine):
    """Evaluated exactly. Only the rounding of the property's constants needs an envelope."""

    def __init__(
        self, constraints: Sequence[Constraint], sizes: dict[str, int], dtype: np.dtype
    ) -> None:
        reserve(5 * sum(sizes.values()) * len(constraints) * dtype.itemsize)
        tables = {
            side: np.zeros((2, size, len(constraints)), dtype) for side, size in sizes.items()
        }
        for number, constraint in enumerate(ticking(constraints)):
            for (side, position), coefficient in constraint.terms:
                tables[side][:, position, number] = [float(part) for part in coefficient]
        bounds = np.array([list(map(float, item.bound)) for item in ticking(constraints)], dtype)
        parts = [
            Product(weights=values, roundings=0, input_shape=(1, len(values))).compacted()
            for values, _ in tables.values()
        ]
        super().__init__(parts, [Bias(-bounds[:, 0])], len(constraints), dtype)
        self._drifts = [drifts for _, drifts in tables.values()]
        self._bound_drift = bounds[None, :, 1]

    def envelope(self, inputs: Sequence[Interval], masses: list[Array], image: Interval) -> Array:
        pairs = zip(inputs, self._drifts, strict=True)
        return sum((bounds.magnitude() @ drifts for bounds, drifts in pairs), self._bound_drift)
