"""No certificate may be accepted for a false claim, even with its digests made to match."""

from dataclasses import replace

import numpy as np
import pytest
from arithmetic import greatest_least_output
from hypothesis import given
from hypothesis import strategies as st
from models import graph, mlp, node, prop, random_layers

import torchlean as tl
from torchlean.checker._certificate import HINT_KINDS, LEAF, REFUTATION, TABLE_TYPES, Claims
from torchlean.ir._graph import graph_digest
from torchlean.ir._property import property_digest


@pytest.fixture(autouse=True, params=["python", "both"])
def _checkers(request, monkeypatch):
    """Each test runs again with Lean, which must give the same answer to every certificate."""
    if request.param == "python":
        return
    request.getfixturevalue("lean")
    check = tl.check

    def by_both(*problem):
        outcome = check(*problem)
        assert check(*problem, lean=True).accepted == outcome.accepted
        return outcome

    monkeypatch.setattr(tl, "check", by_both)


def forged(network, claim, tables, semantics="float32"):
    typed = {name: np.asarray(tables[name], dtype) for name, dtype in TABLE_TYPES.items()}
    return tl.Certificate(semantics, graph_digest(network), property_digest(claim), typed)


def by_hand(splits, refutations):
    """`splits` has (position, point) or None for each node; a refutation is (node, hints)."""
    tables = {
        "node.split": [LEAF if split is None else split[0] for split in splits],
        "node.point": [0 if split is None else split[1] for split in splits],
        "node.tighten": [1] * len(splits),
        "claim.node": [at for at, _ in refutations],
        "claim.kind": [REFUTATION] * len(refutations),
        "claim.target": [0] * len(refutations),
        "claim.point": [0] * len(refutations),
    }
    for kind in HINT_KINDS:
        lists = [{"weight": [(0, 1)], **hints}.get(kind, []) for _, hints in refutations]
        tables[f"{kind}.count"] = [len(pairs) for pairs in lists]
        for column, name in enumerate(("position", "value")):
            tables[f"{kind}.{name}"] = [pair[column] for pairs in lists for pair in pairs]
    return tables


@pytest.fixture(scope="module", params=[(2, 12, 12, 1), (110, 8, 8, 1)], ids=["inputs", "neurons"])
def near_miss(request):
    """A proof with splits of a true claim, and a false claim that is nearly the same."""
    layers = random_layers(3, request.param)
    box = np.full(request.param[0], -1.0), np.full(request.param[0], 1.0)
    top = greatest_least_output(layers, *box, [0])
    network = mlp(layers)
    true, false = (prop(*box, 1, f"(>= Y_0 {top + shift:.9f})") for shift in (1e-3, -1e-3))
    certificate = tl.verify(network, true, workers=1).certificate
    assert certificate.leaves > 2
    assert tl.check(network, true, forged(network, true, certificate._tables))
    assert tl.verify(network, false, workers=1).verdict == "sat"
    return network, true, false, certificate


def test_a_certificate_is_tied_to_its_model_and_property(near_miss):
    network, true, false, certificate = near_miss
    assert "another property" in tl.check(network, false, certificate).reason
    other = mlp(random_layers(4, (network.input_size, 3, 1)))
    assert "another model" in tl.check(other, true, certificate).reason
    assert (
        "does not exclude"
        in tl.check(network, false, forged(network, false, certificate._tables)).reason
    )


def test_no_leaf_can_go_without_its_refutation(near_miss):
    network, true, _, certificate = near_miss
    claims = Claims(certificate._tables)
    for dropped in np.flatnonzero(claims.kind == REFUTATION):
        rest = claims.take(np.delete(np.arange(len(claims.kind)), dropped)).tables
        assert not tl.check(network, true, forged(network, true, certificate._tables | rest))


def test_no_leaf_can_be_dropped(near_miss):
    network, _, false, certificate = near_miss
    tables, claims = certificate._tables, Claims(certificate._tables)
    for leaf in np.flatnonzero(tables["node.split"] == LEAF):
        nodes = {name: np.delete(tables[name], leaf) for name in tables if name.startswith("node.")}
        rest = claims.take(np.flatnonzero(claims.node != leaf))
        rest = rest.at(rest.node - (rest.node > leaf)).tables
        assert "missing" in tl.check(network, false, forged(network, false, nodes | rest)).reason


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf, 3e38, -3e38, 0])
@pytest.mark.parametrize("name", ["node.point", *(f"{kind}.value" for kind in HINT_KINDS)])
def test_extreme_values_prove_nothing(near_miss, name, poison):
    network, _, false, certificate = near_miss
    tables = certificate._tables | {name: np.full_like(certificate._tables[name], poison)}
    assert not tl.check(network, false, forged(network, false, tables))


@given(st.data())
def test_random_edits_prove_nothing(near_miss, data):
    network, _, false, certificate = near_miss
    tables = {name: table.copy() for name, table in certificate._tables.items()}
    for _ in range(data.draw(st.integers(1, 4))):
        name = data.draw(st.sampled_from([name for name in tables if len(tables[name])]))
        table = tables[name]
        index = data.draw(st.integers(0, len(table) - 1))
        edit = data.draw(st.sampled_from(["set", "fill", "scale", "delete", "repeat"]))
        if table.dtype.kind == "f":
            value = data.draw(st.floats(width=32) | st.floats(-3, 3))
        else:
            limits = np.iinfo(table.dtype)
            value = data.draw(
                st.integers(max(limits.min, -2), 150) | st.sampled_from([limits.min, limits.max])
            )
        with np.errstate(all="ignore"):
            if edit in ("delete", "repeat"):
                tables[name] = (
                    np.delete(table, index)
                    if edit == "delete"
                    else np.insert(table, index, table[index])
                )
            elif edit == "scale":
                table *= table.dtype.type(value)
            else:
                table[index if edit == "set" else slice(None)] = value
    assert not tl.check(
        network,
        false,
        forged(network, false, tables, data.draw(st.sampled_from(["float32", "real"]))),
    )


# A spike of height 1 at x = 0.5, and 0 outside [0.25, 0.75]. Its sums have positions 1 to 3.
SPIKE = mlp([([[4, 4, 4]], [-1, -2, -3]), ([[1], [-2], [1]], [0])])


def test_a_gap_between_splits_is_a_case_too():
    splits = [(0, 0.25), None, (0, 0.75), None, None]
    outside = by_hand(splits, [(1, {}), (4, {})])
    everywhere = by_hand(splits, [(1, {}), (3, {}), (4, {})])
    false, true = (prop([0], [1], 1, f"(>= Y_0 {height})") for height in (0.9, 2.1))
    assert tl.check(SPIKE, true, forged(SPIKE, true, everywhere))
    for tables in (outside, everywhere):
        assert "node 3" in tl.check(SPIKE, false, forged(SPIKE, false, tables)).reason


def test_both_halves_hold_the_point_of_the_split():
    false = prop([0], [1], 1, "(>= Y_0 1)")
    tables = by_hand([(0, 0.5), None, None], [(1, {}), (2, {})])
    assert not tl.check(SPIKE, false, forged(SPIKE, false, tables, "real"))


@pytest.mark.parametrize(
    ("splits", "refutations", "problem"),
    [
        ([], [], "missing"),
        ([None], [], "does not exclude"),
        ([None, (0, 0.5), None], [], "cycle"),
        ([(0, 0.5), None], [], "missing"),
        ([(4, 0.0), None, None], [], "neither on an input"),
        ([(99, 0.0), None, None], [], "neither on an input"),
        ([(-3, 0.0), None, None], [], "neither on an input"),
        ([(-2, 0.0), None, None], [], "does not exclude"),
        ([(0, 9.0), None, None], [], "does not exclude"),
        ([None], [(1, {})], "no node"),
        ([None], [(0, {"weight": []})], "does not exclude"),
        ([None], [(0, {"weight": [(0, -1)]})], "negative"),
        ([None], [(0, {"weight": [(1, 1)]})], "no constraint"),
        ([None], [(0, {"slope": [(4, np.nan)]})], "NaN"),
        ([None], [(0, {"slope": [(4, -9), (5, 9), (6, -9)]})], "does not exclude"),
        ([None], [(0, {"multiplier": [(0, 1), (0, 1)]})], "increasing"),
        ([None], [(0, {"multiplier": [(99, 1)]})], "no tensor"),
    ],
)
def test_malformed_and_empty_proofs(splits, refutations, problem):
    false = prop([0], [1], 1, "(>= Y_0 0.9)", "(>= Y_0 0.9)")
    outcome = tl.check(SPIKE, false, forged(SPIKE, false, by_hand(splits, refutations)))
    assert not outcome
    assert problem in outcome.reason


def test_every_clause_and_every_region_needs_its_proof():
    clauses = prop([0], [1], 1, "(or (<= Y_0 -9) (and (<= Y_0 9) (>= Y_0 0.9)))")
    regions = prop([0], [1], 1, "(>= Y_0 0.9)", "(or (<= X_0 0.1) (>= X_0 0.4))")
    for target in (0, 1):
        tables = by_hand([None], [(0, {})]) | {"claim.target": [target]}
        assert not tl.check(SPIKE, clauses, forged(SPIKE, clauses, tables))
    for tables in (by_hand([None], [(0, {})]), by_hand([None, None], [(0, {}), (1, {})])):
        assert not tl.check(SPIKE, regions, forged(SPIKE, regions, tables))


def test_a_real_proof_cannot_be_labelled_float32():
    network = graph([node("Add", "x big", "a"), node("Sub", "a big")], (1,), {"big": [2.0**30]})
    claim = prop([1], [2], 1, "(<= Y_0 0.5)")
    certificate = tl.verify(network, claim, semantics="real").certificate
    assert tl.verify(network, claim).verdict == "sat"
    assert tl.check(network, claim, certificate).semantics == "real"
    assert tl.check(network, claim, certificate)
    assert not tl.check(network, claim, replace(certificate, semantics="float32"))


def test_splits_cannot_hide_an_overflow():
    # 0·∞ is NaN at x = 2, so no split of the overflowing value is on either side of it.
    network = mlp([([[2e38]], [0]), ([[0]], [0])])
    claim = prop([1], [2], 1, "(>= Y_0 1)")
    tables = by_hand([(1, 3e38), None, None], [(1, {}), (2, {})])
    assert tl.check(network, claim, forged(network, claim, tables, "real"))
    assert not tl.check(network, claim, forged(network, claim, tables))
