"""Ops that are bounded in several steps: their real meaning, and then one envelope for all of it.

docs/guarantees.md lists the forms that each envelope covers, and derives it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ops._affine import SAFE_MAGNITUDE
from torchlean.ops._choices import CHOICES, largest
from torchlean.ops._curves import BUDGETED_MAGNITUDE, CURVES, power
from torchlean.ops._flow import Facts, Flow
from torchlean.ops._interpolation import interpolated, taps
from torchlean.ops._maps import numbered
from torchlean.ops._notes import BOUNDED_NOTES
from torchlean.ops._rule import Interval
from torchlean.ops._smooth import Smooth

_U = BINARY32.roundoff
_TINY = 2.0**-124  # covers every underflow, and results that are flushed
_LARGEST_GAP = 40.0  # between two scores, beyond which the smaller has no weight to speak of
_MOST_PAIRS = 20_000


def _unless_overflow(error: Array, *magnitudes: Array, limit: float = SAFE_MAGNITUDE) -> Array:
    for magnitude in magnitudes:
        error = np.where(magnitude < limit, error, np.inf)
    return error


def _within(lower: float, upper: float) -> Facts:
    return Facts(Interval(np.array(lower), np.array(upper)))


def _to_the(x: Flow, exponent: float) -> Flow:
    return x.through(Smooth(power(exponent)))


def _quotient(top: Interval, inverse: Interval) -> Facts:
    size = top.magnitude() * inverse.magnitude()
    error = 2.001 * _U * size + 2.0**-148 * (1 + top.magnitude())
    return Facts(error=_unless_overflow(error, size, inverse.magnitude()))


def _div(top: Flow, bottom: Flow) -> Flow | None:
    if bottom.constant is not None:
        return None
    inverse = _to_the(bottom, -1)
    return (top * inverse).settled(_quotient, top, inverse)


def _budgeted(curve: Any, x: Interval, y: Interval) -> Facts:
    return Facts(error=curve.budget.at(x.magnitude(), y.magnitude()))


def _pow(base: Flow, exponents: Flow) -> Flow:
    distinct = [] if exponents.constant is None else np.unique(exponents.constant).tolist()
    if len(distinct) != 1:
        raise InputError("bounds through pow need one constant exponent")
    (exponent,), base = distinct, base.expand(np.broadcast_shapes(base.shape, exponents.shape))
    real = base * 0 + 1 if exponent == 0 else base if exponent == 1 else _to_the(base, exponent)
    return real.settled(partial(_budgeted, power(exponent)), base, real)


def _scaled_below(alpha: float, relative: float, absolute: float, x: Interval) -> Facts:
    size = abs(alpha) * np.maximum(-x.lower, 0)
    error = np.where(x.lower <= 0, relative * size + absolute * abs(alpha) + _TINY, 0)
    return Facts(error=_unless_overflow(error, size))


def _leaky_relu(x: Flow, alpha: float) -> Flow:
    real = x.relu() * (1 - alpha) + x * alpha
    return real.settled(partial(_monotone_leak, alpha), x).settled(
        partial(_scaled_below, alpha, 2 * _U, 0), x
    )


def _monotone_leak(alpha: float, x: Interval) -> Facts:
    """Rounded products of the ends, moved outward."""
    ends = [np.where(end < 0, alpha * end, end) for end in (*x, np.clip(0, *x))]
    lower, upper = np.minimum.reduce(ends), np.maximum.reduce(ends)
    return Facts(Interval(np.nextafter(lower, -np.inf), np.nextafter(upper, np.inf)))


def _elu(x: Flow, alpha: float) -> Flow:
    unit = x.through(Smooth(CURVES["elu"]))
    real = unit if alpha == 1 else unit * alpha + x.relu() * (1 - alpha)
    return real.settled(partial(_elu_error, alpha), x, real)


def _elu_error(alpha: float, x: Interval, y: Interval) -> Facts:
    error = max(abs(alpha), 1) * CURVES["elu"].budget.at(x.magnitude(), 1) + _U * y.magnitude()
    return Facts(error=error)


def _shifted(x: Flow, axis: int, allowed: Array | None = None) -> tuple[Flow, Flow, Flow]:
    """The scores less their maximum, their exponentials, and the sum of those."""
    shifted = (x - largest(x, (axis,))).settled(partial(_within, -math.inf, 0))
    weights = shifted.exp() if allowed is None else shifted.exp() * allowed
    return shifted, weights, weights.sum(axis, True).settled(partial(_within, 1, x.shape[axis]))


def _softmax(x: Flow, axis: int, masked: Array | None = None) -> Flow:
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
        total = (terms.sum(-2) + 1).settled(partial(_within, 1, math.inf))
        real = _to_the(total, -1).transpose(axis, -1)
        real = real if allowed is None else real * allowed
    else:
        _, weights, total = _shifted(x, axis, allowed)
        real = weights * _to_the(total, -1)
    return real.settled(partial(_softmax_error, axis + 1, count), x, real)


def _softmax_error(axis: int, count: int, x: Interval, y: Interval) -> Facts:
    error = _U * (1 + (2 * count + 24) * np.clip(y.upper, 0, 1))
    reach = x.magnitude().max(axis, keepdims=True) + 2.0**108 * count
    return _within(0, 1)._replace(
        error=_unless_overflow(error, reach, limit=BUDGETED_MAGNITUDE),
        approximation=math.exp(-_LARGEST_GAP),
    )


def _log_softmax(x: Flow, axis: int) -> Flow:
    shifted, _, total = _shifted(x, axis)
    return (shifted - total.log()).settled(partial(_log_softmax_error, axis + 1, x.shape[axis]), x)


def _log_softmax_error(axis: int, count: int, x: Interval) -> Facts:
    reach = x.magnitude().max(axis, keepdims=True)
    error = _U * (2 * count + 24 + 12 * math.log(count) + 6 * reach)
    safe = _unless_overflow(error, reach + 2.0**108 * count, limit=BUDGETED_MAGNITUDE)
    return _within(-math.inf, 0)._replace(error=safe)


def _normalize(x: Flow, weight: Flow, bias: Flow, axes: tuple[int, ...], eps: float) -> Flow:
    count, mean = math.prod(x.shape[axis] for axis in axes), x.mean(axes, True)
    # A step of its own, so that its bounds are tightened before it is squared.
    centred = x - mean
    spread = (centred.square().mean(axes, True) + eps).settled(partial(_within, eps, math.inf))
    limit = math.nextafter(math.sqrt(count), math.inf)
    standard = (centred * _to_the(spread, -0.5)).settled(partial(_within, -limit, limit))
    context = mean, spread, standard, weight, bias
    return (standard * weight + bias).settled(partial(_normalize_error, count), *context)


def _normalize_error(count: int, *context: Interval) -> Facts:
    mean, (least, most), standard, weight, bias = context
    centre, gain = mean.magnitude(), weight.magnitude()
    drift = 16 * (count + 8) * _U * (1 + centre * centre / least) + _TINY / least
    error = gain * (standard.magnitude() + 1) * drift + 4 * _U * bias.magnitude()
    raw = np.sqrt(count * most) + centre
    scaled = (1 + gain) * (1 + raw) * (1 + least**-0.5) + bias.magnitude()
    error = np.where((least > 0) & (drift < 0.5), error + _TINY * scaled, np.inf)
    return Facts(error=_unless_overflow(error, 4 * count * raw * raw, 4 * scaled))


def _interpolate(x: Flow, axis: int, **line: Any) -> Flow:
    left, right, share = taps(x.shape[axis], **line)
    read = left, np.where(share == 0, left, right)
    return interpolated(x, axis, **line).settled(partial(_interpolation_facts, axis + 1, *read), x)


def _interpolation_facts(axis: int, left: Array, right: Array, x: Interval) -> Facts:
    lower = np.minimum(x.lower.take(left, axis), x.lower.take(right, axis))
    upper = np.maximum(x.upper.take(left, axis), x.upper.take(right, axis))
    size, count = x.magnitude().max(axis, keepdims=True), x.lower.shape[axis]
    error = _unless_overflow(8 * (count + 2) * _U * size + _TINY, 4 * size)
    return Facts(Interval(lower, upper), error)


STAGES: dict[str, Callable[..., Flow | None]] = {
    **CHOICES,
    **BOUNDED_NOTES,
    "div": _div,
    "pow": _pow,
    "leaky_relu": _leaky_relu,
    "elu": _elu,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "normalize": _normalize,
    "interpolate": _interpolate,
}
"""Each takes the operands, and the attributes by name. None leaves the op to its `rule`."""
