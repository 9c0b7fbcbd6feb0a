"""Softmax and its logarithm, in several steps.

Each envelope is derived in docs/guarantees.md, "Ops of several steps".
"""

import math
from functools import partial

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.ops._curve import BUDGETED_MAGNITUDE
from torchlean.ops._shapes import numbered
from torchlean.relaxation._choices import largest
from torchlean.relaxation._flow import Facts, Flow, between
from torchlean.relaxation._functions import to_the
from torchlean.relaxation._roundoff import u, unless_overflow

_LARGEST_GAP = 40.0  # between two scores, beyond which the smaller has no weight to speak of
_MOST_PAIRS = 20_000


def _shifted(x: Flow, axis: int, allowed: Array | None = None) -> tuple[Flow, Flow, Flow]:
    """The scores less their maximum, their exponentials, and the sum of those."""
    shifted = (x - largest(x, (axis,))).settled(partial(between, -math.inf, 0))
    weights = shifted.exp() if allowed is None else shifted.exp() * allowed
    return shifted, weights, weights.sum(axis, True).settled(partial(between, 1, x.shape[axis]))


def softmax(x: Flow, axis: int, masked: Array | None = None) -> Flow:
    n, allowed = x.shape[axis], None
    if masked is not None:
        x, allowed = _without_masked(x, axis, masked), 1.0 - masked
    if n > 1 and x.numel() * n <= _MOST_PAIRS:
        real = _by_rivals(x, axis, allowed)
    else:
        _, weights, total = _shifted(x, axis, allowed)
        real = weights * to_the(total, -1)
    return real.settled(partial(_softmax_error, axis + 1, n), x, real)


def _without_masked(x: Flow, axis: int, masked: Array) -> Flow:
    """A masked score gives way to one of its row that is not. Later it gets no weight."""
    if masked.all(axis).any():
        raise InputError("all the scores of a row are masked, so it gives NaN")
    places = numbered(x.shape)
    substitute = np.where(masked, -1, places).max(axis, keepdims=True)
    return x.flatten()[np.where(masked, substitute, places)]


def _by_rivals(x: Flow, axis: int, allowed: Array | None) -> Flow:
    """1 / (1 + Σ exp(rival − own)), which needs no product of two unknowns."""
    n = x.shape[axis]
    rivals = (np.arange(n) + np.arange(1, n)[:, None]) % n
    own = x.transpose(axis, -1)
    gaps = own[..., rivals] - own.unsqueeze(-2)
    terms = gaps.clamp(max=_LARGEST_GAP).exp()
    if allowed is not None:
        terms = terms * allowed.swapaxes(axis, -1)[..., rivals]
    total = (terms.sum(-2) + 1).settled(partial(between, 1, math.inf))
    real = to_the(total, -1).transpose(axis, -1)
    return real if allowed is None else real * allowed


def _softmax_error(axis: int, n: int, x: Interval, y: Interval) -> Facts:
    E = u * (1 + (2 * n + 24) * np.clip(y.upper, 0, 1))
    largest_score = x.magnitude().max(axis, keepdims=True)
    return between(0, 1)._replace(
        error=_within_budgets(E, largest_score, n), approximation=math.exp(-_LARGEST_GAP)
    )


def log_softmax(x: Flow, axis: int) -> Flow:
    shifted, _, total = _shifted(x, axis)
    return (shifted - total.log()).settled(partial(_log_softmax_error, axis + 1, x.shape[axis]), x)


def _log_softmax_error(axis: int, n: int, x: Interval) -> Facts:
    largest_score = x.magnitude().max(axis, keepdims=True)
    E = u * (2 * n + 24 + 12 * math.log(n) + 6 * largest_score)
    return between(-math.inf, 0)._replace(error=_within_budgets(E, largest_score, n))


def _within_budgets(E: Array, largest_score: Array, n: int) -> Array:
    """E holds while the budget of exp does, and while n·u is small."""
    return unless_overflow(E, largest_score + 2.0**108 * n, limit=BUDGETED_MAGNITUDE)
