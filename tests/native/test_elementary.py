"""Our float32 formulas, against float64 libraries."""

import numpy as np
import pytest
from scipy.special import erf, expit

import torchlean as tl

EVERY_BINADE = np.arange(0, 2**32, 1021, dtype=np.uint64).astype(np.uint32).view(np.float32)


@pytest.mark.parametrize(
    ("name", "oracle", "ulps"),
    [("exp", np.exp, 2), ("log", np.log, 2), ("tanh", np.tanh, 2), ("erf", erf, 2)],
)
def test_accuracy(name, oracle, ulps):
    x = np.append(EVERY_BINADE, np.float32([np.inf, -np.inf, -0.0, 1]))
    found = getattr(tl.tensor(x), name)().numpy()
    with np.errstate(all="ignore"):
        exact = oracle(x.astype(float))
        nearest = exact.astype(np.float32)
    finite = np.isfinite(nearest)
    np.testing.assert_array_equal(found[~finite], nearest[~finite])
    error = np.abs(found[finite] - exact[finite]) / np.spacing(np.abs(nearest[finite]))
    assert error.max() <= ulps
    assert (np.signbit(found) == np.signbit(nearest))[finite].all()


def test_sigmoid_keeps_its_relative_accuracy_in_the_tail():
    x = np.linspace(-87, 30, 100_001, dtype=np.float32)
    np.testing.assert_allclose(tl.tensor(x).sigmoid(), expit(x.astype(float)), 3e-7)
