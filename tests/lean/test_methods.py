"""Each method that a certificate may ask for takes Lean as far as it takes Python."""

import numpy as np
import pytest
from arithmetic import greatest_least_output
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
    TABLE_TYPES,
)
from torchlean.ir._graph import graph_digest
from torchlean.ir._property import property_digest

LAYERS = random_layers(1, (3, 12, 12, 1))
NETWORK, BOX = mlp(LAYERS), ([-1] * 3, [1] * 3)

# For each node: its split, its point, its flags, and the kind and the clauses of its claims.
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
    claims = [(at, node[3], clause) for at, node in enumerate(tree) for clause in node[4]]
    names = "node.split", "node.point", "node.tighten", "claim.node", "claim.kind", "claim.target"
    columns = *list(zip(*tree, strict=True))[:3], *zip(*claims, strict=True)
    none, ones = [0] * len(claims), [1] * len(claims)
    tables = dict(zip(names, columns, strict=True)) | {
        "slope.count": none,
        "multiplier.count": none,
    }
    tables |= {"weight.count": ones, "weight.position": none, "weight.value": ones}
    typed = {name: np.array(tables.get(name, []), kind) for name, kind in TABLE_TYPES.items()}
    certificate = tl.Certificate("float32", graph_digest(NETWORK), property_digest(claim), typed)
    return tl.check(NETWORK, claim, certificate, lean=lean).accepted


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
