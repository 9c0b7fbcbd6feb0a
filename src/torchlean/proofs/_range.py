"""The range of a model's outputs over a box."""

from decimal import ROUND_CEILING, ROUND_FLOOR
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._allowed import POSITIVE
from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._types import Array, Semantics
from torchlean.api._arguments import Model
from torchlean.proofs._proof import Proof, above, below, text_of, unsafe
from torchlean.proofs._subject import Asking, Subject, halvings
from torchlean.views._view import BLUE, GREY, Picture

_USED = 0.95  # of the tolerance
_FIRST_SHARE = 0.85  # of the time; the rest is for a wider range, if that fails
_MOST_BARS = 50


def output_range(
    model: Model,
    lower: Any,
    upper: Any,
    *,
    tol: float = 1e-3,
    semantics: Semantics = "auto",
    timeout: float = TIMEOUT_SECONDS,
    workers: int | None = None,
    example: Any = None,
) -> Proof:
    """The range of each output over the box, to within `tol` of values that the model attains.

    The figures `lower` and `upper` have a number for each output, and hold even where the proof is
    not established: then they are wider than `tol` allows. `attained_lower` and `attained_upper`
    are real values at checked points.
    """
    POSITIVE.require("tol", tol)
    asking, subject = Asking(semantics, timeout, workers), Subject(model, lower, upper, example)
    subject.require_few_outputs()
    graph, until = subject.graph, asking.moment(_FIRST_SHARE)
    attained = _attained(subject, asking)

    def claim(slack: float) -> tl.Property:
        least, most = _widened(attained, slack)
        clauses = [(below(j, Fraction(end)),) for j, end in enumerate(least)]
        clauses += [(above(j, Fraction(end)),) for j, end in enumerate(most)]
        return unsafe(graph, (subject.box, clauses))

    if not np.isfinite(attained).all():
        raise tl.InputError("the model's outputs may be infinite or NaN in this box")
    slack = _USED * float(tol)
    with subject.named():
        while (result := asking.ask(graph, claim(slack), until)).witness is not None:
            further = np.fmax(attained, _attained(subject, asking, result.witness.inputs))
            if not (further - attained > slack / 16).any():
                break
            attained = further
    ends, reason = _widened(attained, slack), "The checker accepted the certificate."
    established, certificate = result.verdict == "unsat", result.certificate
    if not established:
        ends = asking.first_bounds(graph, claim(slack))
        gap = float((ends * [[-1], [1]] - attained).max())
        if found := asking.tightest(graph, claim, halvings(gap, slack)):
            slack, certificate = found[0], found[1].certificate
            ends, gap = _widened(attained, slack), slack
        cause = result.reason if result.witness is None else "Rounding moves an output by over tol."
        reason = f"The figures hold, but are only within {gap:.3g} of values attained. {cause}"
        reason = reason if gap < np.inf else f"No finite range was proved. {cause}"
    words = (
        f"{subject.where}, the outputs lie between {text_of(ends[0], ROUND_FLOOR)} and "
        f"{text_of(ends[1], ROUND_CEILING)}, "
        f"{asking.words(graph)}, and come within {float(tol):g} of each end"
    )
    least, most = _widened(attained, 0)
    figures = {"lower": ends[0], "upper": ends[1], "attained_lower": least, "attained_upper": most}
    picture = Picture(partial(_draw, ends, least, most))
    return Proof(
        established, words, reason, figures, None, graph, claim(slack), certificate, picture
    )


def _attained(subject: Subject, asking: Asking, near: Array | None = None) -> Array:
    """(2, outputs): values that −y and y certainly reach."""
    aims = np.kron([[-1.0], [1.0]], np.eye(subject.outputs))
    start = None if near is None else near.astype(float)
    points = subject.probe.highest(aims, subject.low, subject.high, asking.moment(0.2), start)
    _, lower, upper = subject.at(np.unique(points, axis=0))
    return np.array([-upper.min(0), lower.max(0)])


def _widened(attained: Array, slack: float) -> Array:
    return np.asarray((attained + slack) * [[-1], [1]])


def _draw(ends: Array, least: Array, most: Array, figure: Any) -> None:
    axes, shown = figure.subplots(), np.arange(min(len(least), _MOST_BARS))
    finite = np.where(np.isfinite(ends), ends, np.nan)
    axes.vlines(shown, *finite[:, shown], GREY, linewidth=12, label="proved")
    axes.vlines(shown, least[shown], most[shown], BLUE, linewidth=5, label="attained")
    axes.set(xlabel="output", xlim=(-0.5, len(shown) - 0.5))
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.legend()
