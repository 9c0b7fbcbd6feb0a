"""The unsafe set, in exact arithmetic: a union of boxes, each with a union of conjunctions."""

import copy
import hashlib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeAlias

from torchlean._errors import InputError
from torchlean._meter import tick, ticking
from torchlean.floats._rounding import BINARY32
from torchlean.ir._graph import Graph

if TYPE_CHECKING:
    from torchlean.ir._ball import Ball


class Constant(NamedTuple):
    """An exact number, and how far it moves if the literals behind it are rounded to float32."""

    value: Fraction
    drift: Fraction

    @classmethod
    def of(cls, value: Fraction, drift: Fraction = Fraction(0)) -> "Constant":
        """`drift` is raised, if need be, to what rounding `value` itself would cost."""
        rounded = BINARY32.nearest(value)
        if math.isinf(rounded):
            # Every finite float32 compares with this as it does with infinity.
            rounded = math.copysign(2.0**BINARY32.max_exponent, rounded)
        return cls(value, max(drift, abs(Fraction(rounded) - value)))

    def negated(self) -> "Constant":
        return Constant(-self.value, self.drift)

    def plus(self, other: "Constant") -> "Constant":
        return Constant.of(self.value + other.value, self.drift + other.drift)

    def times(self, other: "Constant") -> "Constant":
        product = self.value * other.value
        farthest = (abs(self.value) + self.drift) * (abs(other.value) + other.drift)
        return Constant.of(product, farthest - abs(product))

    def over(self, other: "Constant") -> "Constant":
        if abs(other.value) <= other.drift:
            raise InputError("division by a number that is zero, or rounds to zero in float32")
        quotient = self.value / other.value
        farthest = (abs(self.value) + self.drift) / (abs(other.value) - other.drift)
        return Constant.of(quotient, farthest - abs(quotient))


class Variable(NamedTuple):
    side: Literal["X", "Y"]
    position: int

    def __str__(self) -> str:
        return f"{self.side}_{self.position}"


Numbers: TypeAlias = Sequence[Fraction] | Sequence[float]
Ends: TypeAlias = Mapping[str, tuple[Numbers, Numbers]]
"""The lower and the upper values of the variables of side X, and of side Y."""


class Constraint(NamedTuple):
    """Σ coefficient·variable ≤ bound, or < bound if strict. Terms are sorted by variable."""

    terms: tuple[tuple[Variable, Constant], ...]
    bound: Constant
    strict: bool

    @property
    def on_inputs_only(self) -> bool:
        return all(variable.side == "X" for variable, _ in self.terms)

    def excluded(self, ends: Ends, rounding: bool = False) -> bool:
        """Whether it fails, exactly, for all values between the finite `ends`.

        With `rounding`, it must also fail however its constants are rounded to float32.
        """
        least = -self.bound.value - rounding * self.bound.drift
        for (side, position), (value, drift) in ticking(self.terms):
            reach = [Fraction(end[position]) for end in ends[side]]
            least += min(value * end - rounding * drift * abs(end) for end in reach)
        return least >= 0 if self.strict else least > 0


Clause: TypeAlias = tuple[Constraint, ...]


class Region(NamedTuple):
    """A closed input box. A point in it is unsafe if it meets every constraint of some clause."""

    lower: tuple[Fraction, ...]
    upper: tuple[Fraction, ...]
    clauses: tuple[Clause, ...]
    reach: tuple[tuple[int, bool, Fraction], ...] = ()
    """Ends that rounding their literals moves outward: the input, whether upper, and to where."""
    ball: "Ball | None" = None
    """If there is one, the region is only that part of the box which lies in it."""

    def crossed_input(self) -> int | None:
        """An input whose lower bound exceeds its upper one, which makes the box empty."""
        pairs = enumerate(zip(ticking(self.lower), self.upper, strict=True))
        # The ends of a fixed input are often one object, and fractions are slow to compare.
        return next((i for i, (low, high) in pairs if low is not high and low > high), None)

    def excluded(self, ends: Ends) -> bool:
        """Whether every clause has a constraint that fails for all values between the `ends`."""
        return all(any(item.excluded(ends) for item in clause) for clause in self.clauses)

    def require_ordered(self) -> None:
        index = self.crossed_input()
        if index is not None:
            raise InputError(
                f"lower exceeds upper at input {index} "
                f"({float(self.lower[index])} > {float(self.upper[index])}); are they swapped?"
            )


@dataclass(frozen=True, repr=False)
class Property:
    """The inputs and outputs that must not occur: the property holds if none can.

    Regions, clauses and constraints are kept sorted and distinct, so that a certificate
    does not depend on the order in which a file lists them.
    """

    input_size: int
    output_size: int
    _regions: tuple[Region, ...]
    _digest: str = field(default="", init=False, compare=False)

    def __post_init__(self) -> None:
        if not self._regions:
            raise InputError("a property needs at least one input region")
        for region in ticking(self._regions):
            self._validate_region(region)
        constraints, rank = _ranked(self._regions)
        for constraint in ticking(constraints):
            self._validate_constraint(constraint)
        ordered = sorted(self._regions, key=lambda region: _Ticking(region[:2]))
        merged = (
            _merged(list(alike), constraints, rank)
            for _, alike in itertools.groupby(ticking(ordered), lambda region: region[:2])
        )
        object.__setattr__(self, "_regions", tuple(merged))

    def _posed(self, model: Graph) -> tuple[Graph, "Property"]:
        """What the checker is asked about this model. A threat may add nodes before it."""
        return model, self

    @property
    def _input_shapes(self) -> list[tuple[int, ...]]:
        """To trace a module with, the likeliest first."""
        return [(1, self.input_size), (self.input_size,)]

    def _shown(self, witness: Any) -> Any:
        """A confirmed witness, in the terms in which the question was asked."""
        return witness

    def _known_by(self, digest: str) -> Self:
        """The same property, which certificates name by the digest of its nominal drifts."""
        named = copy.copy(self)
        object.__setattr__(named, "_digest", digest)
        return named

    def __repr__(self) -> str:
        return (
            f"<Property: {self.input_size} inputs, {self.output_size} outputs, "
            f"{len(self._regions)} regions>"
        )

    def _validate_region(self, region: Region) -> None:
        if not len(region.lower) == len(region.upper) == self.input_size:
            raise InputError(f"a region needs bounds for exactly {self.input_size} inputs")
        if not region.clauses:
            raise InputError("a region needs at least one clause")
        if region.ball is not None:
            region.ball.require_fit(region.lower, region.upper)
            if len(self._regions) > 1:
                raise InputError("a property with a ball can have no other region")

    def _validate_constraint(self, constraint: Constraint) -> None:
        sizes = {"X": self.input_size, "Y": self.output_size}
        variables = [variable for variable, _ in constraint.terms]
        if variables != sorted(set(variables)):
            raise InputError("a constraint's variables must be sorted and distinct")
        for variable in variables:
            if not 0 <= variable.position < sizes[variable.side]:
                raise InputError(f"{variable} is out of range")


class _Ticking:
    """A key for sorting, since comparing fractions is slow enough to pass a deadline."""

    __slots__ = ("item",)

    def __init__(self, item: tuple[Any, ...]) -> None:
        self.item = item

    def __lt__(self, other: "_Ticking") -> bool:
        tick()
        return self.item < other.item


def _ranked(regions: Sequence[Region]) -> tuple[list[Constraint], dict[int, int]]:
    """The distinct constraints in order, and each one's place by its id.

    Many clauses share a few constraints, which are slow to hash and to compare.
    """
    clauses = ticking(clause for region in regions for clause in region.clauses)
    shared = {id(constraint): constraint for clause in clauses for constraint in clause}
    distinct, rank = list[Constraint](), dict[int, int]()
    for constraint in ticking(sorted(shared.values(), key=_Ticking)):
        if not distinct or distinct[-1] != constraint:
            distinct.append(constraint)
        rank[id(constraint)] = len(distinct) - 1
    return distinct, rank


def _merged(alike: list[Region], constraints: list[Constraint], rank: dict[int, int]) -> Region:
    """Of regions with one box."""
    clauses = ticking(clause for region in alike for clause in region.clauses)
    ranked = {tuple(sorted({rank[id(constraint)] for constraint in clause})) for clause in clauses}
    spelled = tuple(tuple(map(constraints.__getitem__, ranks)) for ranks in ticking(sorted(ranked)))
    reach = sorted({end for region in alike for end in region.reach})
    return Region(alike[0].lower, alike[0].upper, spelled, tuple(reach), alike[0].ball)


def require_fit(graph: Graph, prop: Property) -> None:
    require_sizes(graph, prop.input_size, prop.output_size)


def require_sizes(graph: Graph, inputs: int, outputs: int) -> None:
    if (inputs, outputs) != (graph.input_size, graph.output_size):
        raise InputError(
            f"the property does not fit the model: it declares {inputs} inputs and "
            f"{outputs} outputs, but the model has {graph.input_size} and {graph.output_size}"
        )


def property_digest(prop: Property) -> str:
    """SHA-256 of the property's exact numbers. Stored certificates depend on it."""
    if prop._digest:
        return prop._digest
    digest = hashlib.sha256(f"{prop.input_size} {prop.output_size}\n".encode())
    texts: dict[int, str] = {}  # by id: regions share most of their ends
    for region in prop._regions:
        ends = ticking(region.lower + region.upper)
        box = " ".join([texts.get(id(end)) or texts.setdefault(id(end), str(end)) for end in ends])
        digest.update(f"box {box}\n".encode())
        if region.ball is not None:
            digest.update(f"{region.ball.text()}\n".encode())
        for clause in region.clauses:
            lines = ["clause"]
            for terms, bound, strict in ticking(clause):
                left = " ".join(f"{variable} {c.value} {c.drift}" for variable, c in terms)
                lines.append(f"{left} {'<' if strict else '<='} {bound.value} {bound.drift}")
            digest.update("".join(line + "\n" for line in lines).encode())
    return digest.hexdigest()
