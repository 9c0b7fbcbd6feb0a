"""The unsafe set, in exact arithmetic: a union of boxes, each with a union of conjunctions."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from torchlean._errors import InputError
from torchlean.floats._rounding import BINARY32
from torchlean.ir._graph import Graph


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
        for (side, position), (value, drift) in self.terms:
            reach = [Fraction(end[position]) for end in ends[side]]
            least += min(value * end - rounding * drift * abs(end) for end in reach)
        return least >= 0 if self.strict else least > 0


Clause: TypeAlias = tuple[Constraint, ...]


class Region(NamedTuple):
    """A closed input box. A point in it is unsafe if it meets every constraint of some clause."""

    lower: tuple[Fraction, ...]
    upper: tuple[Fraction, ...]
    clauses: tuple[Clause, ...]

    def crossed_input(self) -> int | None:
        """An input whose lower bound exceeds its upper one, which makes the box empty."""
        pairs = enumerate(zip(self.lower, self.upper, strict=True))
        return next((index for index, (low, high) in pairs if low > high), None)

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

    def __post_init__(self) -> None:
        if not self._regions:
            raise InputError("a property needs at least one input region")
        merged: list[Region] = []
        for region in sorted(self._regions):
            self._validate(region)
            if merged and merged[-1][:2] == region[:2]:
                region = region._replace(clauses=merged.pop().clauses + region.clauses)
            merged.append(region)
        canonical = tuple(
            region._replace(clauses=tuple(sorted({tuple(sorted(set(c))) for c in region.clauses})))
            for region in merged
        )
        object.__setattr__(self, "_regions", canonical)

    def __repr__(self) -> str:
        return (
            f"<Property: {self.input_size} inputs, {self.output_size} outputs, "
            f"{len(self._regions)} regions>"
        )

    def _validate(self, region: Region) -> None:
        if not len(region.lower) == len(region.upper) == self.input_size:
            raise InputError(f"a region needs bounds for exactly {self.input_size} inputs")
        if not region.clauses:
            raise InputError("a region needs at least one clause")
        sizes = {"X": self.input_size, "Y": self.output_size}
        for constraint in (constraint for clause in region.clauses for constraint in clause):
            variables = [variable for variable, _ in constraint.terms]
            if variables != sorted(set(variables)):
                raise InputError("a constraint's variables must be sorted and distinct")
            for variable in variables:
                if not 0 <= variable.position < sizes[variable.side]:
                    raise InputError(f"{variable} is out of range")


def require_fit(graph: Graph, prop: Property) -> None:
    if (prop.input_size, prop.output_size) != (graph.input_size, graph.output_size):
        raise InputError(
            f"the property does not fit the model: it declares {prop.input_size} inputs and "
            f"{prop.output_size} outputs, but the model has {graph.input_size} and "
            f"{graph.output_size}"
        )


def property_digest(prop: Property) -> str:
    """SHA-256 of the property's exact numbers. Stored certificates depend on it."""
    digest = hashlib.sha256(f"{prop.input_size} {prop.output_size}\n".encode())
    for region in prop._regions:
        lines = ["box " + " ".join(map(str, region.lower + region.upper))]
        for clause in region.clauses:
            lines.append("clause")
            for terms, bound, strict in clause:
                left = " ".join(f"{variable} {c.value} {c.drift}" for variable, c in terms)
                lines.append(f"{left} {'<' if strict else '<='} {bound.value} {bound.drift}")
        digest.update("".join(line + "\n" for line in lines).encode())
    return digest.hexdigest()
