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
    count, allowed = x.shape[axis], None if masked is None else 1.0 - masked
    if masked is not None:
        if masked.all(axis).any():
            raise InputError("all the scores of a row are masked, so it gives NaN")
        # A masked score gives way to one of its row that is not, and then gets no weight.
        places = numbered(x.shape)
        x = x.flatten()[
            np.where(masked, np.where(masked, -1, places).max(axis, keepdims=True), places)
        ]
    if count > 1 and x.numel() * count <= _MOST_PAIRS:
        # 1 / (1 + Σ exp(rival − own)) needs no product of two unknowns.
        rivals = (np.arange(count) + np.arange(1, count)[:, None]) % count
        last = x.transpose(axis, -1)
        terms = (last[..., rivals] - last.unsqueeze(-2)).clamp(max=_LARGEST_GAP).exp()
        if allowed is not None:
            terms = terms * allowed.swapaxes(axis, -1)[..., rivals]
        total = (terms.sum(-2) + 1).settled(partial(between, 1, math.inf))
        real = to_the(total, -1).transpose(axis, -1)
        real = real if allowed is None else real * allowed
    else:
        _, weights, total = _shifted(x, axis, allowed)
        real = weights * to_the(total, -1)
    return real.settled(partial(_softmax_error, axis + 1, count), x, real)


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
