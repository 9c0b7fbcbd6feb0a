"""Equalities between inputs, which no descent would meet by chance."""

from fractions import Fraction

import numpy as np
import pytest
from models import mlp, random_layers

import torchlean as tl
from torchlean._deadline import OutOfTime

GIVEN = {
    "equal": (lambda x: x[0] == x[1], lambda x: x[0] == x[1]),
    "chain": (lambda x: (x[:10] == x[10:20]).all(), lambda x: x[:10] == x[10:20]),
    "simplex": (lambda x: x.sum() == 1, lambda x: sum(x) == 1),
    "ratio": (
        lambda x: 3 * x[2] == 2 * x[5] + 0.5,
        lambda x: 3 * x[2] == 2 * x[5] + Fraction(1, 2),
    ),
    "decimal": (lambda x: 0.1 * x[0] + 0.3 * x[1] == 0.2, lambda x: x[0] + 3 * x[1] == 2),
}


@pytest.mark.parametrize("semantics", ["float32", "real"])
@pytest.mark.parametrize("name", GIVEN)
def test_the_attack_keeps_to_them(name, semantics, impatient, monkeypatch):
    def no_proving(*_):
        raise OutOfTime

    monkeypatch.setattr("torchlean.search._prover.Prover.advance", no_proving)
    model, claim = mlp(random_layers(0, [30, 40, 40, 1])), tl.PropertyBuilder([0] * 30, [1] * 30, 1)
    level = float(tl.Graph._around(model)(np.full((1, 30), 1 / 30)).item()) + 0.01
    given, holds = GIVEN[name]
    result = tl.verify(
        model, claim.always(claim.y[0] < level, given=given(claim.x)), semantics=semantics
    )
    assert result.verdict == "sat"
    assert holds(list(map(Fraction, result.witness.inputs.tolist())))
