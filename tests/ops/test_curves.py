"""What is stated of each curve, against 50-digit arithmetic."""

import mpmath
import numpy as np
import pytest
from curves import CURVES

from torchlean.ir._interval import Interval
from torchlean.ops._activations import GELU_CUBIC, GELU_SLOPE
from torchlean.ops._curve import LIBM_ERROR

EXACT = {
    **{name: getattr(mpmath, name) for name in ("exp", "log", "sqrt", "tanh", "erf", "sin", "cos")},
    **{name: getattr(mpmath, name) for name in ("acos", "acosh", "asin", "asinh", "atan", "atanh")},
    **{name: getattr(mpmath, name) for name in ("cosh", "expm1", "log1p", "sinh")},
    "sigmoid": mpmath.sigmoid,
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "elu": lambda x: x if x > 0 else mpmath.expm1(x),
    "gelu": lambda x: x * mpmath.ncdf(x),
    "gelu_tanh": lambda x: x * mpmath.sigmoid(x * (GELU_SLOPE + GELU_CUBIC * x * x)),
}


def domain(name, points):
    if name in ("acos", "asin", "atanh"):
        return np.sin(points) * 0.999
    least = {"log": 0, "sqrt": 0, "log1p": -1, "acosh": 1}.get(name)
    return points if least is None else np.abs(points) + least + 1e-3


@pytest.mark.parametrize("name", CURVES)
def test_values_and_slopes(name):
    curve, points = CURVES[name], domain(name, np.random.default_rng(0).normal(size=40) * 3)
    with mpmath.workdps(50):
        for x in points:
            value, slope = EXACT[name](mpmath.mpf(x)), mpmath.diff(EXACT[name], mpmath.mpf(x))
            allowed = LIBM_ERROR / 16 * max(abs(value), abs(slope * x), abs(slope))
            assert abs(float(curve.value(x)) - value) <= allowed
            assert abs(float(curve.slope(x)) - slope) <= allowed


@pytest.mark.parametrize("name", CURVES)
def test_extremes_lie_at_the_ends_and_the_stated_points(name):
    random, curve = np.random.default_rng(1), CURVES[name]
    ends = np.sort(domain(name, random.normal(size=(2, 300)) * random.choice([1, 8], 300)), 0)
    inside = ends[0] + np.linspace(0, 1, 4001)[:, None] * (ends[1] - ends[0])
    lower, upper = curve.image(Interval(*ends))
    values, slopes = curve.value(inside), np.abs(curve.slope(inside))
    for stated, sampled in (
        (-lower, -values),
        (upper, values),
        (curve.steepest(Interval(*ends)), slopes),
    ):
        np.testing.assert_allclose(stated, sampled.max(0), 1e-4, 1e-4)
        assert (stated >= sampled.max(0) - 1e-13 * np.abs(stated)).all()
