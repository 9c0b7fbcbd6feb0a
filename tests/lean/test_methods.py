"""Each method that a certificate may ask for takes Lean as far as it takes Python."""

import numpy as np
import pytest
from arithmetic import greatest_least_output
from forging import certificate
from models import mlp, prop, random_layers

import torchlean as tl
from torchlean.checker._certificate import (
    BACKWARD,
    BY_CLAUSE,
    CLIP,
    FORWARD,
    IN_CONE,
    INHERITED,
    LEAF,
    REFUTATION,
)

LAYERS = random_layers(1, (3, 12, 12, 1))
NETWORK, BOX = mlp(LAYERS), ([-1] * 3, [1] * 3)

TREES = {
    "forward": [(LEAF, 0, FORWARD, REFUTATION, [0, 1])],
    "cone": [(LEAF, 0, BACKWARD | IN_CONE, REFUTATION, [0, 1])],
    "clip": [(0, 0.3, BACKWARD, CLIP, [0, 1]), *[(LEAF, 0, BACKWARD, REFUTATION, [0, 1])] * 2],
    "inherited": [(1, 0, BACKWARD, CLIP, []), *[(LEAF, 0, INHERITED, REFUTATION, [0, 1])] * 2],
    "by clause": [
        (BY_CLAUSE, 0, FORWARD, CLIP, []),
        (LEAF, 0, BACKWARD, REFUTATION, [0]),
        (LEAF, 0, INHERITED, REFUTATION, [1]),
    ],
}


def accepts(tree, limit, lean=False):
    claim = prop(*BOX, 1, f"(or (>= Y_0 {limit:.9f}) (<= Y_0 -99))")
    return tl.check(NETWORK, claim, certificate(NETWORK, claim, tree), lean=lean).accepted


def least_limit(tree):
    low, high = 0, 16
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (low, middle) if accepts(tree, middle) else (middle, high)
    return high


@pytest.mark.usefixtures("lean")
@pytest.mark.parametrize("name", TREES)
def test_lean_proves_what_the_method_does_and_nothing_false(name):
    tree, top = TREES[name], greatest_least_output(LAYERS, *np.array(BOX, float), [0])
    limit = least_limit(tree)
    assert accepts(tree, limit + 1e-6, lean=True)
    assert not accepts(tree, top - 1e-4, lean=True)
    plain = [(split, point, 0, REFUTATION, clauses) for split, point, _, _, clauses in tree]
    assert name == "inherited" or not accepts(plain, limit + 1e-6, lean=True)  # it only saves work


@pytest.mark.usefixtures("lean")
def test_each_clause_goes_to_one_half():
    root, first, second = TREES["by clause"]
    assert accepts([root, first, second], 16, lean=True)
    assert not accepts([root, second, first], 16, lean=True)
    assert not accepts([root, first, first], 16, lean=True)
