"""Where x ← step(x) can go: a box for each step, proposed by samples and proved by the checker.

The graph runs several steps in a row, which keeps what a box would forget. Each run of that length
is a region of the property, and starts from the box in which the run before it ends.
"""

import math
from collections import defaultdict
from contextlib import suppress
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._allowed import POSITIVE_COUNT
from torchlean._budget import Budget
from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._limits import MAX_REACH_STEPS
from torchlean._meter import LIMITS
from torchlean._types import Array, Semantics
from torchlean.api._arguments import Model
from torchlean.api._numbers import exact, spread
from torchlean.checker._judge import Judge
from torchlean.floats._rounding import BINARY64
from torchlean.ir._property import Clause
from torchlean.proofs._probe import samples
from torchlean.proofs._proof import Box, Proof, above, below, text_of, unsafe
from torchlean.proofs._subject import Asking, Subject, finished
from torchlean.views._view import BLUE, GREEN, ORANGE, Picture

_SAMPLES = 1024
_SHORTEST_RUN = 8
_PADDING = 0.04  # of a box's width, on each side, at first
_FLOOR = 0.1  # of the first box's width: a box is padded as if it had so much at least
_WRAPPING = 1.5  # times the width of the sampled states: more, and the runs are made longer
_ATTEMPT_SHARE, _GROWTH, _MOST_PADDING = 0.6, 4, 3.0


def reach(
    step: Model,
    lower: Any,
    upper: Any,
    *,
    steps: int,
    safe: Any = None,
    semantics: Semantics = "auto",
    timeout: float = TIMEOUT_SECONDS,
    workers: int | None = None,
    example: Any = None,
) -> Proof:
    """That from any start in the box, `steps` rounds of x ← step(x) stay in `safe`: (low, high).

    The figures `lower` and `upper` have a row for the start and one for each step: a box that holds
    every state then. They are infinite where the proof is not established. A counterexample is a
    start from which a state leaves `safe`. `step` may also be a function of a tensor.
    """
    POSITIVE_COUNT.require("steps", steps)
    if steps > MAX_REACH_STEPS:
        raise tl.InputError(f"steps may be {MAX_REACH_STEPS:,} at most, not {steps:,}")
    asking, subject = Asking(semantics, timeout, workers), Subject(step, lower, upper, example)
    if subject.outputs != subject.size:
        raise tl.InputError(f"step takes {subject.size} numbers, but gives {subject.outputs}")
    tube = _Tube(subject, int(steps), _safe_ends(safe, subject))
    with subject.named():
        graph, prop, certificate, reason = _settled(tube, asking)
    boxes = tube.boxes.copy()
    if certificate is None:
        boxes[1:] = [[-math.inf], [math.inf]]
    low, high = map(text_of, tube.limits)
    what = "a box for each step" if safe is None else f"the box from {low} to {high}"
    words = f"from a start {subject.where}, {steps:,} steps stay in {what}, {asking.words(graph)}"
    start = None if tube.escape is None else tube.escape.reshape(subject.shape)
    figures = {"lower": boxes[:, 0], "upper": boxes[:, 1]}
    picture = Picture(partial(_draw, tube, boxes), (7, 1 + 1.6 * min(subject.size, 4)))
    established = certificate is not None
    return Proof(established, words, reason, figures, start, graph, prop, certificate, picture)


def _safe_ends(safe: Any, subject: Subject) -> Array:
    """(2, inputs), exact or infinite."""
    pair = (None, None) if safe is None else safe
    if not hasattr(pair, "__len__") or getattr(pair, "shape", None) == () or len(pair) != 2:
        raise tl.InputError(f"safe must be a pair (low, high), not {safe!r}")
    given = zip(pair, (-math.inf, math.inf), strict=True)
    ends = (exact("safe", none if end is None else end, finite=False) for end, none in given)
    both = np.array([spread("safe", end, subject.shape) for end in ends])
    if (both[0] > both[1]).any() or (both[0] == math.inf).any() or (both[1] == -math.inf).any():
        raise tl.InputError("the low end of safe exceeds its high end; are they swapped?")
    return both


class _Tube:
    """The boxes that are proposed."""

    def __init__(self, subject: Subject, steps: int, safe: Array) -> None:
        self.subject, self.steps, self.safe = subject, steps, safe
        inward = zip(safe, (BINARY64.up, BINARY64.down), strict=True)
        self.limits = np.array(
            [[e if abs(e) == math.inf else f(e) for e in row] for row, f in inward]
        )
        self.padding, self.run = _PADDING, min(_SHORTEST_RUN, steps)
        self.boxes = np.tile([subject.low, subject.high], (steps + 1, 1, 1))
        """(steps + 1, 2, inputs)"""
        self.escape: Array | None = None
        self._count = min(_SAMPLES, subject.probe.rows)
        self._found: defaultdict[int, list[Array]] = defaultdict(list)
        """By step: states there that led out of an earlier proposal."""

    def states(self, starts: Array, count: int) -> Array:
        """(count, starts, inputs)"""
        return np.array([starts := self.subject.probe.values(starts) for _ in range(count)])

    def starts(self, at: int) -> Array:
        low, high = self.boxes[at]
        return np.vstack([samples(low, high, self._count), *self._found[at]]).clip(low, high)

    def note(self, point: Array) -> None:
        for at in range(0, self.steps, self.run):
            low, high = self.boxes[at]
            if np.allclose(point.clip(low, high), point, rtol=1e-6, atol=0):
                self._found[at].append(point.astype(float))

    def leaving(self) -> tuple[int, Array] | None:
        """The first step at which a sampled state is not safe, and its start."""
        starts = self.starts(0)
        for at, states in enumerate(self.states(starts, self.steps), 1):
            with np.errstate(invalid="ignore"):
                beyond = np.maximum(self.limits[0] - states, states - self.limits[1]).max(1)
            if (beyond > 0).any():
                return at, starts[np.nanargmax(beyond)]
        return None

    def propose(self) -> bool:
        """With the shortest runs that lose little. False if the states are not all finite."""
        whole = self._padded(self.states(self.starts(0), self.steps))
        if not np.isfinite(whole).all():
            return False
        widest = _WRAPPING * np.diff(whole, axis=1) + _FLOOR * np.diff(self.boxes[0], axis=0)
        while self.run < self.steps and not self._chained(widest):
            self.run = min(2 * self.run, self.steps)
        if self.run == self.steps:
            self.boxes[1:] = whole.clip(*self.limits)
        return True

    def _chained(self, widest: Array) -> bool:
        for at in range(0, self.steps, self.run):
            boxes = self._padded(self.states(self.starts(at), min(self.run, self.steps - at)))
            is_safe = (self.limits[0] <= boxes) & (boxes <= self.limits[1])
            if not (is_safe & (np.diff(boxes, axis=1) <= widest[at : at + len(boxes)])).all():
                return False
            self.boxes[at + 1 : at + 1 + len(boxes)] = boxes
        return True

    def _padded(self, states: Array) -> Array:
        low, high = states.min(1), states.max(1)
        with np.errstate(all="ignore"):
            first, size = self.subject.high - self.subject.low, np.abs(states).max((1, 2))[:, None]
            least = _FLOOR * first + 1e-3 * size + 1e-12
            room = self.padding * np.maximum(high - low, least)
            return np.stack([low - room, high + room], 1)

    def graph(self, length: int) -> tl.Graph:
        state = self.subject.fresh_input()
        return finished(*(state := self.subject.on(state) for _ in range(length)))

    def claim(self, graph: tl.Graph) -> tl.Property:
        cases = []
        for at in range(0, self.steps, self.run):
            ends = [(Fraction(low), Fraction(high)) for low, high in self.boxes[at].T]
            start: Box = ends if at else self.subject.box
            cases.append((start, _outside(self.boxes[at + 1 : at + 1 + self.run])))
        return unsafe(graph, *cases)


def _outside(boxes: Array) -> list[Clause]:
    """Of (steps, 2, inputs), for the outputs of as many steps."""
    sides = zip((below, above), np.moveaxis(boxes, 1, 0), strict=True)
    ends = ((side, *pair) for side, row in sides for pair in enumerate(row.flat))
    return [(side(at, Fraction(end)),) for side, at, end in ends if abs(end) != math.inf]


def _settled(
    tube: _Tube, asking: Asking
) -> tuple[tl.Graph, tl.Property, tl.Certificate | None, str]:
    subject = tube.subject
    corners = np.array(subject.box, object).T
    if (is_out := (corners < tube.safe[0]) | (corners > tube.safe[1])).any():
        tube.escape = np.where(is_out[0], corners[0], corners[1]).astype(float)
        graph = finished(subject.fresh_input())
        prop = unsafe(graph, (subject.box, _outside(tube.safe[None])))
        return graph, prop, None, "The counterexample is outside safe from the start."
    while True:
        if leaving := tube.leaving():
            at, start = leaving
            graph = tube.graph(at)
            prop = unsafe(graph, (subject.box, _outside(np.tile(tube.safe, (at, 1, 1)))))
            judge = Judge(graph, prop, asking.semantics, Budget(asking.left))
            with suppress(*LIMITS), judge.budget.running():
                judge.submit_point(0, start)
            if (witness := judge.witness) is not None:
                tube.escape, state = witness.inputs, text_of(witness.outputs[-subject.size :])
                return graph, prop, None, f"From the counterexample, step {at:,} leads to {state}."
        if not tube.propose():
            graph = tube.graph(1)
            return graph, unsafe(graph, (subject.box, [()])), None, "A state overflows, or is NaN."
        graph, before = tube.graph(tube.run), tube.boxes.copy()
        is_last = tube.padding > _MOST_PADDING
        prop = tube.claim(graph)
        result = asking.ask(graph, prop, asking.moment(1 if is_last else _ATTEMPT_SHARE))
        if result.certificate is not None:
            return graph, prop, result.certificate, "The checker accepted the certificate."
        if result.witness is not None:
            tube.note(result.witness.inputs)
            if tube.leaving() and not leaving:
                continue
            if tube.propose() and not np.array_equal(before, tube.boxes) and asking.left:
                continue
        if is_last or not asking.left:
            rounding = "A state comes within rounding error of the edge of safe."
            return graph, prop, None, result.reason if result.witness is None else rounding
        tube.padding *= _GROWTH


def _draw(tube: _Tube, boxes: Array, figure: Any) -> None:
    starts = tube.starts(0)[:40] if tube.escape is None else tube.escape[None].astype(float)
    paths, steps = np.vstack([starts[None], tube.states(starts, tube.steps)]), np.arange(len(boxes))
    panels = figure.subplots(min(tube.subject.size, 4), squeeze=False, sharex=True)[:, 0]
    for axis, axes in enumerate(panels):
        if np.isfinite(boxes).all():
            axes.fill_between(steps, *boxes[:, :, axis].T, color=GREEN, alpha=0.3, linewidth=0)
        axes.plot(
            steps, paths[..., axis], color=BLUE if tube.escape is None else ORANGE, linewidth=0.6
        )
        for end in tube.limits[np.isfinite(tube.limits[:, axis]), axis]:
            axes.axhline(end, color="black", linestyle="--", linewidth=0.8)
        axes.set(ylabel=f"x[{axis}]")
    panels[0].set(title="green: the proved boxes; dashed: safe")
    panels[-1].set(xlabel="step")
