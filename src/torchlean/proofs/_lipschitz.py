"""A Lipschitz constant over a box: a bound on the norm of the traced Jacobian."""

import itertools
import math
from decimal import ROUND_CEILING
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import torchlean as tl
from torchlean._allowed import POSITIVE
from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._types import Array
from torchlean.api._arguments import Model
from torchlean.api._made_graphs import require_bounded
from torchlean.proofs._derivable import obstacle_in
from torchlean.proofs._probe import Probe
from torchlean.proofs._proof import Box, Proof, above, at_most, text_of, unsafe
from torchlean.proofs._real_graphs import traced
from torchlean.proofs._subject import Asking, Subject, halvings
from torchlean.views._view import BLUE, GREEN, GREY, Picture

_NORMS: dict[Any, float] = {1: 1, 2: 2, math.inf: math.inf, "1": 1, "2": 2, "inf": math.inf}
_USED = 0.98  # of the tolerance
_FIRST_SHARE = 0.88  # of the time; the rest is for a larger constant, if that fails
_SPANS = np.geomspace(1, 1e-7, 8)  # of the longest that fits the box, between a pair's points
_MOST_LINES = 16  # rows or columns that are traced by choice
_MOST_SIGNED_SUMS = 128
_OWN_ROUNDING = 1e-9  # of a norm's sum in float64
_FLAT = 1e-9  # the constant that is claimed where no slope was found
_UNATTAINED = "The derivative is steeper at a kink, or in a sliver, than between any pair found."


class _Pair(NamedTuple):
    slope: float
    """At most the true one between its points."""
    points: Array


def lipschitz(
    model: Model,
    lower: Any,
    upper: Any,
    *,
    norm: float | str = 2,
    tol: float = 0.05,
    timeout: float = TIMEOUT_SECONDS,
    workers: int | None = None,
    example: Any = None,
) -> Proof:
    """That ‖f(a) − f(b)‖ ≤ L·‖a − b‖ in the box, for the real function, in `norm`: 1, 2 or inf.

    L is the figure `upper`. The figure `lower` is the slope between the two points of `pair`, and
    the proof is established if L is within the share `tol` of it. Otherwise both still hold.
    A model that may jump in the box, or that uses `detach`, gets no finite L.
    """
    POSITIVE.require("tol", tol)
    if not isinstance(norm, int | float | str | np.number) or norm not in _NORMS:
        raise tl.InputError(f"norm must be 1, 2 or inf, not {norm!r}")
    asking, subject = Asking("real", timeout, workers), Subject(model, lower, upper, example)
    subject.require_few_outputs()
    until = asking.moment(_FIRST_SHARE)
    if not (subject.low < subject.high).any():
        raise tl.InputError("the box is a single point, so there is no slope in it")
    with subject.named():
        slopes = _Slopes(subject, _NORMS[norm])
        reason = obstacle_in("the model", subject.graph, subject.box)
        pair = slopes.steepest(asking)
        claimed, bound, certificate = pair.slope, math.inf, None
        if not reason:
            pair, claimed, result = _tight(slopes, pair, float(tol), asking, until)
            certificate = result.certificate
            reason = result.reason if certificate is None else _UNATTAINED
            bound = claimed if certificate else slopes.first_bound(asking)
        if certificate is None and bound < math.inf:
            base = pair.slope
            slacks = halvings(bound - base, claimed - base)
            if found := asking.tightest(slopes.graph, lambda s: slopes.claim(base + s), slacks):
                bound = claimed = base + found[0]
                certificate = found[1].certificate
    established = bound <= max(pair.slope * (1 + tol), _FLAT) and certificate is not None
    if established:
        reason = "The checker accepted the certificate."
    elif bound < math.inf:
        reason = f"The figures hold, but are further apart than tol allows. {reason}"
    words = (
        f"{subject.where}, the real outputs move by at most {text_of(bound, ROUND_CEILING)} times "
        f"as much as the inputs, in norm {slopes.norm:g}, and that is within {100 * tol:g}% of a "
        "slope attained"
    )
    figures = {"lower": pair.slope, "upper": bound, "pair": pair.points.reshape(2, *subject.shape)}
    picture = Picture(partial(_draw, slopes, pair.slope, bound))
    prop = slopes.claim(claimed)
    return Proof(
        established, words, reason, figures, None, slopes.graph, prop, certificate, picture
    )


def _tight(
    slopes: "_Slopes", pair: _Pair, tol: float, asking: Asking, until: float
) -> tuple[_Pair, float, tl.Result]:
    """Each witness is a steeper place, from which to look for a steeper pair."""
    least = pair.slope
    while True:
        claimed = max(least * (1 + _USED * tol), _FLAT)
        result = asking.ask(slopes.graph, slopes.claim(claimed), until)
        if result.witness is None:
            return pair, claimed, result
        steeper = slopes.steepest(asking, result.witness.inputs)
        pair = max(pair, steeper, key=lambda item: item.slope)
        seen = float(slopes.norms(result.witness.outputs[None])[0])
        least = pair.slope if pair.slope > least else max(seen, claimed)


class _Slopes:
    """A graph whose first outputs bound the Jacobian's norm.

    In norm 2 with several rows and columns, more inputs give a direction d on the surface of a
    cube, and the outputs are ‖J·d‖² and ‖d‖². The model's own outputs come last, since a logarithm
    has a derivative where it has no value.
    """

    def __init__(self, subject: Subject, norm: float) -> None:
        self.subject, self.norm = subject, norm
        _ = subject.probe  # a fault of the model's own is named as such
        self._function = subject.differentiable
        self._free = np.flatnonzero(subject.low < subject.high)
        fewest = min(subject.outputs, len(self._free))
        self._by_rows = subject.outputs == fewest
        # A sum along one line reads each ReLU's gate once, so its bound stays tight at a kink.
        along = subject.outputs if norm == math.inf else len(self._free)
        if norm != 2 and fewest > 1 and along <= _MOST_LINES:
            self._by_rows = norm == math.inf
        self._directions = fewest if norm == 2 and fewest > 1 else 0
        self.graph = traced(self._outputs, subject.size + self._directions)
        require_bounded(self.graph, "the model's derivative")
        self._count = self.graph.output_size - subject.outputs
        self.box: Box = [*subject.box, *[(Fraction(-1), Fraction(1))] * self._directions]

    def _product(self, x: tl.Tensor, direction: Any) -> tl.Tensor:
        """Of the Jacobian in the free inputs, from the left or from the right."""
        if self._by_rows:
            (row,) = tl.vjp(self._function, x)[1](tl.tensor(direction))
            return row if len(self._free) == len(x) else row[self._free]  # type: ignore[no-any-return]
        places = np.full(len(x), len(self._free))
        places[self._free] = np.arange(len(self._free))
        tangent = tl.cat([tl.tensor(direction), tl.zeros(1)])[places]
        return tl.jvp(self._function, (x,), (tangent,))[1]  # type: ignore[no-any-return]

    def _outputs(self, inputs: tl.Tensor) -> tl.Tensor:
        x = inputs[: self.subject.size]
        if self._directions:
            direction = inputs[self.subject.size :]
            moved = self._product(x, direction)
            sizes = tl.stack([(moved * moved).sum(), (direction * direction).sum()])
        else:
            count = self.subject.outputs if self._by_rows else len(self._free)
            lines = tl.stack([self._product(x, unit) for unit in np.eye(count, dtype=np.float32)])
            if self.norm == 2:
                sizes = (lines * lines).sum(1)
            else:
                sizes = _summed(lines if self._by_rows == (self.norm == math.inf) else lines.T)
        return tl.cat([sizes, self._function(x)])

    def norms(self, outputs: Array) -> Array:
        """Of rows of the graph's outputs."""
        if self._directions:
            return np.asarray(np.sqrt(outputs[:, 0] / np.maximum(outputs[:, 1], 1e-300)))
        largest = outputs[:, : self._count].max(1)
        return np.asarray(np.sqrt(np.abs(largest)) if self.norm == 2 else largest)

    def claim(self, constant: float) -> tl.Property:
        limit = Fraction(constant) ** (2 if self.norm == 2 else 1)
        if not self._directions:
            return unsafe(self.graph, (self.box, [(above(j, limit),) for j in range(self._count)]))
        steeper, one = (at_most({0: -1, 1: limit}, 0, strict=True),), (Fraction(1),) * 2
        axes = range(self.subject.size, len(self.box))
        faces = ([*self.box[:axis], one, *self.box[axis + 1 :]] for axis in axes)
        return unsafe(self.graph, *((face, [steeper]) for face in faces))

    def first_bound(self, asking: Asking) -> float:
        """With no splitting. On the cube's surface, ‖d‖ is at least 1."""
        _, most = asking.first_bounds(self.graph, self.claim(1))
        most = most[: 1 if self._directions else self._count].max()
        return float(np.nextafter(np.sqrt(most), np.inf) if self.norm == 2 else most)

    def steepest(self, asking: Asking, near: Array | None = None) -> _Pair:
        graph, count = self.graph, self._count
        if self._directions:
            graph, count = tl.trace(self._ratio, tl.zeros(len(self.box))), 1
        aims, (low, high) = np.eye(count, graph.output_size), np.array(self.box, float).T
        points = Probe(graph).highest(aims, low, high, asking.moment(0.15), near)
        best = points[np.nan_to_num(self.norms(Probe(self.graph).values(points))).argmax()]
        starts = [best] if near is None else [best, near]
        pairs = (self._pair_at(point[: self.subject.size]) for point in starts)
        return max(pairs, key=lambda pair: pair.slope)

    def _ratio(self, inputs: tl.Tensor) -> tl.Tensor:
        outputs: tl.Tensor = self.graph(inputs)
        return outputs[:1] / (outputs[1:2] + 1e-6)

    def _pair_at(self, x: Array) -> _Pair:
        """Points on the line through x along which the outputs move most."""
        subject, low, high = self.subject, self.subject.low, self.subject.high
        _, rows = subject.probe.slopes(np.tile(x, (subject.outputs, 1)), np.eye(subject.outputs))
        rows, direction = rows[:, self._free], np.zeros(subject.size)
        if self.norm == 1:
            direction[self._free[np.abs(rows).sum(0).argmax()]] = 1
        elif self.norm == 2:
            direction[self._free] = np.linalg.svd(rows, full_matrices=False)[2][0]
        else:
            direction[self._free] = np.copysign(1, rows[np.abs(rows).sum(1).argmax()])
        longest = 1 / (np.abs(direction[self._free]) / (high - low)[self._free]).max()
        halves = longest * _SPANS[:, None] * direction / 2
        middles = np.clip(x, low + np.abs(halves), high - np.abs(halves))
        points, lower, upper = subject.at(np.concatenate([middles - halves, middles + halves]))
        (a, b), (lower_a, lower_b), (upper_a, upper_b) = (
            np.split(t, 2) for t in (points, lower, upper)
        )
        rises = np.maximum(np.maximum(lower_b - upper_a, lower_a - upper_b), 0)
        rise, run = (np.linalg.norm(v.astype(float), self.norm, 1) for v in (rises, b - a))
        found = np.divide(rise, run, out=np.zeros_like(rise), where=run > 0) * (1 - _OWN_ROUNDING)
        best = found.argmax()
        return _Pair(float(found[best]), np.array([a[best], b[best]], float))


def _summed(rows: tl.Tensor) -> tl.Tensor:
    """Numbers whose largest is that of the rows' sums of magnitudes.

    A short row's is its largest sum under any signs, which is linear and so needs no relaxation.
    """
    count, length = rows.shape
    if count * 2**length > _MOST_SIGNED_SUMS:
        return rows.abs().sum(1)
    signs = np.array(list(itertools.product((1, -1), repeat=length)), np.float32)
    return (rows @ tl.tensor(signs.T)).flatten()


def _draw(slopes: _Slopes, attained: float, bound: float, figure: Any) -> None:
    low, high = np.array(slopes.box, float).T
    axes, probe = figure.subplots(), Probe(slopes.graph)
    points = np.random.default_rng(0).uniform(low, high, (min(probe.rows, 4000), len(low)))
    found = slopes.norms(probe.values(points))
    top = 1.05 * (bound if bound < math.inf else attained) or 1
    axes.hist(found[np.isfinite(found)], 60, range=(0, top), color=GREY, label="at random points")
    axes.axvline(attained, color=BLUE, label="attained")
    if bound < math.inf:
        axes.axvline(bound, color=GREEN, label="proved")
    axes.set(xlabel="slope", yticks=[])
    axes.legend()
