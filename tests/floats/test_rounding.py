import math
from fractions import Fraction

import numpy as np
import pytest
from arithmetic import rounded
from hypothesis import given
from hypothesis import strategies as st

from torchlean.floats._rounding import BINARY32, BINARY64

# Floats, the midpoints between them, and numbers that are neither.
numbers = st.builds(
    lambda top, bottom, exponent: Fraction(top, bottom) * Fraction(2) ** exponent,
    st.integers(-(2**26), 2**26),
    st.sampled_from([1, 2, 3, 10**9]),
    st.integers(-180, 100),
)


@given(numbers)
def test_nearest_agrees_with_the_hardware(value):
    assert BINARY32.nearest(value) == rounded(value)
    assert BINARY64.nearest(value) == float(value)


@given(numbers, st.sampled_from([(BINARY32, np.float32), (BINARY64, np.float64)]))
def test_directed_rounding_gives_the_neighbours(value, formats):
    grid, kind = formats
    down, up = grid.down(value), grid.up(value)
    assert down <= value <= up
    assert float(kind(down)) == down
    assert up == (down if down == value else float(np.nextafter(kind(down), kind(np.inf))))


@pytest.mark.parametrize("sign", [1, -1])
def test_overflow(sign):
    largest = float(np.finfo(np.float32).max)
    threshold = Fraction(2**128 - 2**103)
    assert BINARY32.nearest(sign * (threshold - 1)) == sign * largest
    assert BINARY32.nearest(sign * threshold) == sign * math.inf
    huge = sign * Fraction(10) ** 400
    ends = sorted([sign * largest, sign * math.inf])
    assert [BINARY32.down(huge), BINARY32.up(huge)] == ends
