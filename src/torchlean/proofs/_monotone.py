"""That a model's outputs follow one input: the sign of a traced derivative."""

from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._types import Array
from torchlean.api._arguments import Model
from torchlean.api._made_graphs import require_bounded
from torchlean.proofs._derivable import obstacle_in
from torchlean.proofs._probe import samples
from torchlean.proofs._proof import Proof, below, text_of, unsafe
from torchlean.proofs._real_graphs import traced
from torchlean.proofs._subject import Asking, Subject
from torchlean.views._view import GREY, ORANGE, Picture

_LINES, _POINTS = 128, 32
_SPANS = np.geomspace(1, 1e-9, 10)  # of the feature's range, between a pair's points
_FLAT_ADVICE = (
    " Where an output is flat in part of the box, its slope has no margin: that is proved only if "
    "it follows from the signs of the weights."
)


def monotone(
    model: Model,
    lower: Any,
    upper: Any,
    *,
    feature: int,
    decreasing: bool = False,
    timeout: float = TIMEOUT_SECONDS,
    workers: int | None = None,
    example: Any = None,
) -> Proof:
    """That in the box no real output falls, or with `decreasing` rises, as input `feature` rises.

    A counterexample is a checked pair of points that differ in that input alone, the lower first.
    Nothing is proved of a model that may jump in the box, or that uses `detach`.
    """
    asking, subject = Asking("real", timeout, workers), Subject(model, lower, upper, example)
    axis, *others = subject.axes("feature", feature)
    if others:
        raise tl.InputError("feature must be one input")
    if subject.box[axis][0] == subject.box[axis][1]:
        raise tl.InputError(f"input {axis} cannot rise: its lower and upper bounds are the same")
    sign = -1 if decreasing else 1
    with subject.named():
        graph = traced(partial(_slopes, subject.differentiable, axis, sign), subject.size)
        prop = unsafe(graph, (subject.box, [(below(j, 0),) for j in range(subject.outputs)]))
        lines = _lines(subject, axis, min(_LINES, subject.probe.rows // _POINTS + 1))
        pair, certificate = _falling(subject, sign, _likeliest(subject, sign, lines)), None
        reason = "" if pair is not None else obstacle_in("the model", subject.graph, subject.box)
        if pair is None and not reason:
            require_bounded(graph, "the model's derivative")
            result = asking.ask(graph, prop)
            certificate, reason = result.certificate, result.reason + _FLAT_ADVICE
            if result.witness is not None:
                pair = _falling(subject, sign, _around(subject, axis, result.witness.inputs))
                place = text_of(result.witness.inputs)
                reason = f"The traced slope has the wrong sign at {place}, but no pair shows it."
    verb = "rises" if decreasing else "falls"
    if pair is not None:
        low, high = pair[:, axis]
        reason = f"An output {verb} as input {axis} goes from {low:.9g} to {high:.9g}."
    words = f"{subject.where}, no real output {verb} as input {axis} rises"
    return Proof(
        certificate is not None,
        words,
        reason if certificate is None else "The checker accepted the certificate.",
        {},
        None if pair is None else pair.reshape(2, *subject.shape),
        graph,
        prop,
        certificate,
        Picture(partial(_draw, subject, axis, sign, lines[:24], pair)),
    )


def _slopes(function: tl.Graph, axis: int, sign: int, x: tl.Tensor) -> tl.Tensor:
    """Then the values, since a logarithm has a derivative where it has no value."""
    tangent = tl.tensor(np.float32(sign * (np.arange(len(x)) == axis)))
    values, slopes = tl.jvp(function, (x,), (tangent,))
    return tl.cat([slopes, values])._op("note_signs")


def _lines(subject: Subject, axis: int, count: int) -> Array:
    """(lines, points, inputs): only this axis changes along each."""
    lines = samples(subject.low, subject.high, count)[:, None].repeat(_POINTS, 1)
    lines[..., axis] = np.linspace(subject.low[axis], subject.high[axis], _POINTS)
    return lines


def _along(subject: Subject, lines: Array) -> Array:
    return subject.probe.values(lines.reshape(-1, subject.size)).reshape(*lines.shape[:2], -1)


def _likeliest(subject: Subject, sign: int, lines: Array) -> Array:
    """(1, 2, inputs): the two points of one line between which an output falls most."""
    with np.errstate(all="ignore"):
        values = sign * _along(subject, lines)
        falls = np.nan_to_num(np.maximum.accumulate(values, axis=1) - values)
    line, end, output = np.unravel_index(falls.argmax(), falls.shape)
    return lines[line, [values[line, : end + 1, output].argmax(), end]][None]


def _around(subject: Subject, axis: int, x: Array) -> Array:
    """(pairs, 2, inputs), ever closer to x, on each side of it."""
    spans = _SPANS * (subject.high - subject.low)[axis]
    pairs = np.tile(x, (2 * len(spans), 2, 1))
    pairs[::2, 0, axis] -= spans
    pairs[1::2, 1, axis] += spans
    return pairs


def _falling(subject: Subject, sign: int, pairs: Array) -> Array | None:
    """The pair with the largest fall that the checker's bounds make certain."""
    points, lower, upper = (t.reshape(len(pairs), 2, -1) for t in subject.at(np.concatenate(pairs)))
    before, after = (0, 1) if sign > 0 else (1, 0)
    falls = (lower[:, before] - upper[:, after]).max(1)
    return np.asarray(points[falls.argmax()], float) if falls.max() > 0 else None


def _draw(
    subject: Subject, axis: int, sign: int, lines: Array, pair: Array | None, figure: Any
) -> None:
    axes, output = figure.subplots(), 0
    if pair is not None:
        values = subject.probe.values(pair)
        output = int((sign * (values[0] - values[1])).argmax())
        through = np.tile(pair[0], (1, 200, 1))
        through[..., axis] = np.linspace(subject.low[axis], subject.high[axis], 200)
        axes.plot(through[0, :, axis], _along(subject, through)[0, :, output], color=ORANGE)
        axes.plot(pair[:, axis], values[:, output], "o", color=ORANGE)
    axes.plot(lines[0, :, axis], _along(subject, lines)[..., output].T, color=GREY, zorder=1)
    axes.set(xlabel=f"input {axis}", ylabel=f"output {output}", title="with the other inputs fixed")
