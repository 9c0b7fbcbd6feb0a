"""Claims that narrow an interval to the runs that matter, and the lemmas that are made of them."""

import numpy as np
import pytest
from arithmetic import greatest_least_output
from hypothesis import given, settings
from hypothesis import strategies as st
from models import mlp, prop, random_layers

import torchlean as tl
from torchlean.checker._certificate import (
    BY_CLAUSE,
    INHERITED,
    LEAF,
    REFUTATION,
    SHAVE_LOWER,
    SHAVE_UPPER,
    TABLE_TYPES,
)
from torchlean.checker._judge import Judge
from torchlean.ir._graph import graph_digest
from torchlean.ir._property import property_digest
from torchlean.search import _strategy
from torchlean.search._engine._driver import kernels

# On [−1, 1], relu(x) − 0.4·(x + 1) rises to 0.2. Up to x = 0.7, it is at most 0.02.
DIP = mlp([([[1, 1]], [0, 1]), ([[1], [-0.4]], [0])])


def accepts(network, claim, tables, lean):
    typed = {name: np.asarray(tables[name], kind) for name, kind in TABLE_TYPES.items()}
    proof = tl.Certificate("float32", graph_digest(network), property_digest(claim), typed)
    return tl.check(network, claim, proof, lean=lean).accepted


@pytest.fixture(params=[False, True], ids=["python", "lean"])
def in_lean(request):
    if request.param:
        request.getfixturevalue("lean")
    return request.param


def shaving_the_input(kind, point, weight, clauses):
    """The root shaves x, and its first half goes on to refute each clause with no hints."""
    count, none = 1 + clauses, [0] * (1 + clauses)
    return {
        "node.split": [BY_CLAUSE, LEAF, LEAF],
        "node.point": [9, 0, 0],
        "node.tighten": [0, 0, INHERITED],
        "claim.node": [0] + [1] * clauses,
        "claim.kind": [kind] + [REFUTATION] * clauses,
        "claim.target": [0, *range(clauses)],
        "claim.point": [point, *none[1:]],
        "weight.count": [1] * count,
        "weight.position": none,
        "weight.value": [weight] + [1] * clauses,
        **{f"{kind}.count": none for kind in ("slope", "multiplier")},
        **{f"{k}.{part}": [] for k in ("slope", "multiplier") for part in ("position", "value")},
    }


@pytest.mark.parametrize(
    ("level", "kind", "point", "weight", "holds"),
    [
        (0.1, SHAVE_UPPER, 0.7001, 1, True),
        (0.1, SHAVE_UPPER, 0.9, 1, False),
        (0.1, SHAVE_UPPER, 0.7001, 0, False),
        (0.1, SHAVE_LOWER, 0.7001, 1, False),
        (0.01, SHAVE_UPPER, -0.5, 1, False),
    ],
)
def test_a_shave_goes_as_far_as_its_clause_and_its_point(
    level, kind, point, weight, holds, in_lean
):
    claim = prop([-1], [1], 1, f"(and (<= (- X_0 (* 0.000001 Y_0)) 0.7) (>= Y_0 {level}))")
    tables = shaving_the_input(kind, point, weight, 1) | {"weight.position": [0, 1]}
    assert accepts(DIP, claim, tables, in_lean) == holds


@pytest.mark.parametrize(("kind", "point"), [(SHAVE_LOWER, 9), (SHAVE_UPPER, -9)])
def test_one_of_two_open_clauses_shaves_nothing(kind, point, in_lean):
    """The first is never met, so it would shave everything off."""
    for unsafe, clauses in (("(>= Y_0 9)", 1), ("(or (>= Y_0 9) (>= Y_0 0.1))", 2)):
        claim, tables = prop([-1], [1], 1, unsafe), shaving_the_input(kind, point, 1, clauses)
        assert claim._regions[0].clauses[0][0].bound.value == -9
        tables["weight.value"][1:] = [0] * clauses  # only an empty box is then refuted
        assert accepts(DIP, claim, tables, in_lean) == (clauses == 1)


@pytest.fixture(scope="module", params=["lemmas", "clause"])
def near_miss(request):
    """A true claim, a false one, and the proof that the search finds."""
    kernels()
    layers = random_layers(3, (110, 10, 10, 10, 1))
    box = np.full(110, -1.0), np.full(110, 1.0)
    top, network = greatest_least_output(layers, *box, [0]), mlp(layers)
    true, false = (prop(*box, 1, f"(>= Y_0 {top + shift:.9f})") for shift in (2e-3, -2e-3))
    outcomes, submit = [], Judge.submit_proof
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Judge, "submit_proof", lambda *given: outcomes.append(submit(*given)) or outcomes[-1]
        )
        if request.param == "clause":  # as if it were large
            patch.setattr(_strategy, "_RETIGHTENING_ELEMENTS", 0)
        tables = tl.verify(network, true, workers=1).certificate._tables
    shaves = tables["claim.kind"] >= SHAVE_LOWER
    assert len(outcomes) == 1
    assert (tables["weight.count"][shaves] == 0).any() == (request.param == "lemmas")
    return network, true, false, tables


def test_a_proof_needs_its_shaves_and_proves_nothing_false(near_miss, in_lean):
    network, true, false, tables = near_miss
    assert accepts(network, true, tables, in_lean)
    assert not accepts(network, false, tables, in_lean)
    idle = np.where(tables["claim.kind"] == SHAVE_LOWER, -1e30, 1e30)
    assert not accepts(network, true, tables | {"claim.point": idle}, in_lean)
    assert not accepts(network, false, tables | {"claim.point": -idle}, in_lean)


@settings(max_examples=25)
@given(st.integers(0, 2**32 - 1))
def test_no_shave_proves_a_false_claim(near_miss, seed):
    (network, _, false, tables), random = near_miss, np.random.default_rng(seed)
    kind = tables["claim.kind"].copy()
    is_turned = (kind != REFUTATION) & (random.random(len(kind)) < 0.1)
    kind[is_turned] = random.choice([SHAVE_LOWER, SHAVE_UPPER], is_turned.sum())
    changed = {"claim.kind": kind, "claim.point": np.where(kind == SHAVE_LOWER, 1e30, -1e30)}
    for name in ("weight.value", "multiplier.value"):
        changed[name] = tables[name] * np.exp(random.normal(0, seed % 3, len(tables[name])))
    assert not accepts(network, false, tables | changed, lean=False)
