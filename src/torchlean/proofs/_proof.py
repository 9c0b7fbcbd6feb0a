"""A claim as a graph and a property, and what became of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_HALF_EVEN, Context
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._files import FilePath, make_folder
from torchlean._types import Array
from torchlean.api._numbers import exact
from torchlean.ir._property import Clause, Constant, Constraint, Region, Variable
from torchlean.views._view import Picture, Table, View

Box = Sequence[tuple[Fraction, Fraction]]


@dataclass(frozen=True)
class Proof:
    """True exactly if the `claim` was `established`: in real arithmetic, unless it says more."""

    established: bool
    claim: str
    reason: str
    figures: Mapping[str, Any]
    """Numbers or arrays, by name. Those whose names start with `sampled` are not proved."""
    counterexample: Array | None
    """A point, or a pair of them, at which a condition fails, if one was found."""
    graph: tl.Graph = field(repr=False)
    prop: tl.Property = field(repr=False)
    certificate: tl.Certificate | None = field(repr=False)
    """For `torchlean.check(graph, prop, certificate)`."""
    _picture: Picture = field(repr=False)

    def __bool__(self) -> bool:
        return self.established

    def view(self) -> View:
        title = "Proved" if self.established else "Not proved"
        tables = [Table(list(self.figures), [list(map(text_of, self.figures.values()))])]
        parts = self.claim, self.reason, *(tables if self.figures else ())
        return View(title, *parts, picture=self._picture)

    def _repr_html_(self) -> str:
        return self.view()._repr_html_()

    def save(self, folder: FilePath) -> None:
        """Write `model.graph`, `claim.vnnlib`, `proof.cert` if there is one, and `plot.html`."""
        make_folder(place := Path(folder))
        (place / "proof.cert").unlink(missing_ok=True)
        tl.save(self.graph, place / "model.graph")
        tl.save(self.prop, place / "claim.vnnlib")
        if self.certificate is not None:
            self.certificate.save(place / "proof.cert")
        self.view().save(place / "plot.html")


def text_of(values: Any, rounding: str = ROUND_HALF_EVEN) -> str:
    """To six digits. A bound in a claim is rounded outward."""
    short = Context(6, rounding).create_decimal_from_float
    numbers = np.vectorize(lambda value: float(short(value)))(np.asarray(values, float))
    return np.array2string(
        numbers, separator=", ", threshold=12, formatter={"all": "{:.6g}".format}
    )


def concluded(
    claim: str,
    graph: tl.Graph,
    prop: tl.Property,
    result: tl.Result,
    picture: Picture,
    **figures: Any,
) -> Proof:
    reasons = {
        "unsat": "The checker accepted the certificate.",
        "sat": "A condition fails at a point.",
    }
    point = None if result.witness is None else result.witness.inputs
    reason = reasons.get(result.verdict, result.reason)
    established = result.verdict == "unsat"
    return Proof(
        established, claim, reason, figures, point, graph, prop, result.certificate, picture
    )


def decided(
    graph: tl.Graph, prop: tl.Property, obstacle: str, timeout: float, workers: int | None
) -> tl.Result:
    """With an `obstacle`, the graph does not say what was meant, and is not asked."""
    if obstacle:
        return tl.Result("unknown", "real", 0.0, obstacle)
    return tl.verify(graph, prop, semantics="real", timeout=timeout, workers=workers)


def number(name: str, value: Any) -> Fraction:
    """A Python float is read as the decimal that it prints as."""
    found = exact(name, value)
    if found.size != 1:
        raise tl.InputError(f"{name} must be one number")
    return Fraction(found.item())


def box_of(name: str, ends: Any) -> list[tuple[Fraction, Fraction]]:
    pairs = np.atleast_2d(exact(name, ends))
    if (
        pairs.ndim != 2
        or pairs.shape[1] != 2
        or not len(pairs)
        or (pairs[:, 0] > pairs[:, 1]).any()
    ):
        raise tl.InputError(f"{name} must be pairs (lower, upper), each in that order")
    return [(low, high) for low, high in pairs]


def box_text(box: Box) -> str:
    return " x ".join(f"[{float(low)}, {float(high)}]" for low, high in box)


def at_most(terms: Mapping[int, Any], bound: Any, strict: bool = False) -> Constraint:
    """Σ coefficient·output ≤ bound, or < bound; by the outputs' places."""
    pairs = ((Variable("Y", i), Constant.of(Fraction(terms[i]))) for i in sorted(terms) if terms[i])
    return Constraint(tuple(pairs), Constant.of(Fraction(bound)), strict)


def below(output: int, bound: Any) -> Constraint:
    return at_most({output: 1}, bound, strict=True)


def above(output: int, bound: Any) -> Constraint:
    return at_most({output: -1}, -bound, strict=True)


def unsafe(graph: tl.Graph, *cases: tuple[Box, Iterable[Clause]]) -> tl.Property:
    regions = (
        Region(tuple(low for low, _ in box), tuple(high for _, high in box), tuple(clauses))
        for box, clauses in cases
    )
    return tl.Property(graph.input_size, graph.output_size, tuple(regions))


def grid(box: Box, side: int) -> Array:
    """Rows of points over the first two axes, the others being at their middles."""
    ends = np.array(box, float)
    axes = [np.linspace(a, b, side) for a, b in ends[:2]] + list(ends[2:].mean(1, keepdims=True))
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(box))
