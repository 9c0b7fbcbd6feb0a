"""Forward bounds, clipping, inherited intervals, divided clauses, and going on after a refusal."""

import numpy as np
import pytest
from arithmetic import greatest_least_output
from hypothesis import given
from hypothesis import strategies as st
from models import mlp, mlp_model, prop, random_layers
from oracle import run_onnx

import torchlean as tl
from torchlean import nn
from torchlean._budget import Budget
from torchlean.checker._certificate import (
    BY_CLAUSE,
    CLIP,
    HINT_KINDS,
    INHERITED,
    LEAF,
    REFUTATION,
    TABLE_TYPES,
)
from torchlean.checker._clipping import clipped, clips
from torchlean.checker._goal import Goal
from torchlean.checker._judge import Judge
from torchlean.checker._replay import Cases
from torchlean.formats._container import unpack
from torchlean.formats._vnnlib import parse_vnnlib
from torchlean.ir._graph import graph_digest
from torchlean.ir._interval import Interval
from torchlean.ir._property import property_digest
from torchlean.relaxation import _maps, _pass
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._lowering import lower
from torchlean.relaxation._pass import NO_HINTS, BoundPass

IDENTITY = mlp([([[1]], [10]), ([[1]], [-10])])


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def tables(nodes, claims):
    """A node is (split, point, flags), and a claim (node, kind, clause)."""
    columns = dict(
        zip(("node.split", "node.point", "node.tighten"), np.array(nodes).T, strict=True)
    )
    names = "claim.node", "claim.kind", "claim.target"
    columns |= zip(names, np.reshape(claims, (-1, 3)).T, strict=True)
    columns["claim.point"] = [0] * len(claims)
    for kind in HINT_KINDS:
        count = len(claims) * (kind == "weight")
        columns |= {f"{kind}.count": [kind == "weight"] * len(claims)}
        columns |= {f"{kind}.position": [0] * count, f"{kind}.value": [1] * count}
    return {name: np.asarray(columns[name], dtype) for name, dtype in TABLE_TYPES.items()}


def forged(network, claim, given):
    return tl.Certificate("float32", graph_digest(network), property_digest(claim), given)


def accepts(claim, nodes, claims):
    return tl.check(IDENTITY, claim, forged(IDENTITY, claim, tables(nodes, claims))).accepted


def output_bounds(graph, box, forward):
    program = lower(graph, "float32")
    bounds = BoundPass(program, Boxes(len(box.lower), {0: box}), Budget(), forward=forward)
    list(bounds.sweep())
    return bounds.bounds[program.output]


@pytest.mark.parametrize("inputs", [2, 40])
@pytest.mark.parametrize("bend", [tl.relu, tl.tanh, lambda x: x * (x + 1), lambda x: x.softmax(-1)])
def test_forward_bounds_hold_every_run_and_beat_intervals(inputs, bend):
    layers = [nn.Linear(*sizes).initialize(0) for sizes in ((inputs, 9), (9, 8), (8, 3))]
    graph = tl.trace(
        lambda x: layers[2](bend(layers[1](bend(layers[0](x))))), np.zeros((1, inputs), "f4")
    )
    random = np.random.default_rng(0)
    centres = np.float32(random.normal(size=(3, inputs)))
    radii = np.float32(0.1 * random.random((3, inputs)) * (random.random((3, inputs)) < 0.9))
    box = Interval(np.float64(centres - radii), np.float64(centres + radii))
    found, plain = output_bounds(graph, box, True), output_bounds(graph, box, False)
    for _ in range(60):
        points = np.float32(np.where(random.random(centres.shape) < 0.5, *box))
        outputs = np.vstack([graph(point[None]) for point in points])
        assert ((found.lower <= outputs) & (outputs <= found.upper)).all()
    assert (found.upper - found.lower).sum() < 0.9 * (plain.upper - plain.lower).sum()


@pytest.mark.parametrize("seed", range(4))
def test_a_clip_keeps_every_point_that_meets_a_clause(seed):
    layers, random = random_layers(seed, (3, 6, 2)), np.random.default_rng(seed)
    points = np.float32(random.uniform(0, 0.125, (400, 3)))
    model = mlp_model(layers)
    outputs = np.array([run_onnx(model, point) for point in points]).reshape(len(points), -1)
    level = np.quantile(outputs[:, 0], 0.98)
    goal = Goal(
        lower(mlp(layers), "float32"),
        *prop([0] * 3, [0.125] * 3, 2, f"(>= Y_0 {level:.9f})")._regions,
    )
    roots, zero = Cases.roots(goal, 0), np.zeros(1, int)
    bounds = goal.enclose(roots.boxes, Budget())
    found = bounds.combination(goal.last, zero, goal.members, np.ones((1, 1)), NO_HINTS)
    box, is_open = clipped(bounds.bounds[0], roots.open, [clips(bounds, zero, zero, found)])
    meeting = points[outputs[:, 0] >= level]
    assert is_open.all()
    assert ((box.lower <= meeting) & (meeting <= box.upper)).all()
    assert np.prod(box.upper - box.lower) < 0.9 * 0.125**3


def test_a_clip_by_one_clause_leaves_the_others_their_part():
    nodes = [(0, 0.5, 0), (LEAF, 0, 0), (LEAF, 0, 0)]
    claim = prop([0], [1], 1, "(or (>= Y_0 0.75) (<= Y_0 0.25))")
    for clause in (0, 1):
        rest = [(node, REFUTATION, c) for node in (1, 2) for c in (0, 1)]
        assert not accepts(claim, nodes, [(0, CLIP, clause), *rest])


@pytest.mark.parametrize("point", [-1, 0, 0.5, 1])
def test_every_clause_goes_to_one_half(point):
    nodes = [(BY_CLAUSE, point, 0), (LEAF, 0, INHERITED), (LEAF, 0, INHERITED)]
    own = [(1 + (clause > point), REFUTATION, clause) for clause in (0, 1)]
    true, false = (prop([0], [1], 1, f"(or (>= Y_0 2) (<= Y_0 {end}))") for end in (-1, 0.5))
    assert accepts(true, nodes, own)
    assert not accepts(true, nodes, own[:1])
    assert not accepts(true, nodes, own[1:])
    assert not accepts(false, nodes, [(n, REFUTATION, c) for n in (1, 2) for c in (0, 1)])


def two_regions(end):
    boxes = " ".join(f"(and (>= X_0 {low}) (<= X_0 {high}))" for low, high in ((0, 1), (2, end)))
    declared = "(declare-const X_0 Real) (declare-const Y_0 Real)"
    return parse_vnnlib(f"{declared} (assert (or {boxes})) (assert (>= Y_0 4))")


def test_a_case_inherits_from_its_own_root():
    nodes = [(0, 0.5, 0), (0, 2.5, 0), *[(LEAF, 0, INHERITED)] * 4]
    claims = [(node, REFUTATION, 0) for node in range(2, 6)]
    assert accepts(two_regions(3), nodes, claims)
    assert not accepts(two_regions(5), nodes, claims)
    assert not accepts(two_regions(3), [(LEAF, 0, INHERITED)] * 2, [(0, 2, 0), (1, 2, 0)])


@pytest.fixture(scope="module", params=[(2, 12, 12, 2), (110, 8, 8, 2)], ids=["inputs", "neurons"])
def near_miss(request):
    layers = random_layers(3, request.param)
    box = np.full(request.param[0], -1.0), np.full(request.param[0], 1.0)
    top, network = greatest_least_output(layers, *box, [0]), mlp(layers)
    true, false = (
        prop(*box, 2, f"(or (>= Y_0 {top + shift:.9f}) (>= Y_1 1000))") for shift in (1e-3, -1e-3)
    )
    return network, false, tl.verify(network, true, workers=1).certificate._tables


@given(st.integers(0, 2**32 - 1))
def test_no_choice_of_methods_proves_a_false_claim(near_miss, seed):
    (network, false, proof), random = near_miss, np.random.default_rng(seed)
    changed = {name: table.copy() for name, table in proof.items()}
    flags, kind, split = changed["node.tighten"], changed["claim.kind"], changed["node.split"]
    flags[:] = random.integers(16, size=len(flags) if seed % 2 else None)
    flags[0] &= 15 - INHERITED
    kind[(kind == REFUTATION) & (random.random(len(kind)) < 0.7)] = CLIP
    split[(split != LEAF) & (random.random(len(split)) < 0.05)] = BY_CLAUSE
    assert "does not exclude" in tl.check(network, false, forged(network, false, changed)).reason


def test_the_judge_goes_on_only_from_its_own_open_leaves():
    halves = [(0, 0.5, 0), (LEAF, 0, 0), (LEAF, 0, 0)]
    for end, holds in ((2, True), (0.75, False)):
        claim, same = prop([0], [1], 1, f"(>= Y_0 {end})"), np.arange(3)
        judge = Judge(IDENTITY, claim, "float32", Budget())
        assert judge.submit_proof(tables(halves, [(1, REFUTATION, 0)])).refused
        whole = tables(halves, [(1, REFUTATION, 0), (2, REFUTATION, 0)])
        # Node 1 holds the refutation of the other half, and node 0 would pose as the root.
        for moved in (same, same // 2, 0 * same):
            assert judge.submit_proof(whole, moved).accepted == holds
        assert not holds or tl.check(IDENTITY, claim, judge.certificate)


def test_a_malformed_proof_leaves_nothing_to_go_on_from():
    judge = Judge(IDENTITY, prop([0], [1], 1, "(>= Y_0 0.75)"), "float32", Budget())
    assert "missing" in judge.submit_proof(tables([(0, 0.5, 0)], [])).reason
    assert not judge.submit_proof(tables([(LEAF, 0, 0)], []), np.arange(1)).accepted


@pytest.mark.parametrize(("flags", "version"), [(1, 1), (2, 2)])
def test_a_certificate_is_saved_in_the_oldest_version_that_holds_it(flags, version, tmp_path):
    claim, path = prop([0], [1], 1, "(>= Y_0 2)"), tmp_path / "proof.cert"
    forged(IDENTITY, claim, tables([(LEAF, 0, flags)], [(0, REFUTATION, 0)])).save(path)
    assert unpack("certificate", 2, path.read_bytes())[1]["version"] == version
    assert tl.check(IDENTITY, claim, path)


def test_sparse_weights_give_the_dense_bounds(monkeypatch):
    random = np.random.default_rng(0)
    layers = random_layers(0, (4, 90, 80, 2))
    layers[1] = layers[1][0] * (random.random((90, 80)) < 0.02), layers[1][1]
    box = np.full(4, -1.0), np.full(4, 1.0)
    dense = tl.bounds(mlp(layers), *box, method="crown")
    monkeypatch.setattr(_maps, "_SPARSE_FROM", 1000)
    assert "Sparse" in {
        type(p).__name__
        for s in lower(mlp(layers), "real").steps
        for p in getattr(s.rule, "parts", ())
    }
    np.testing.assert_allclose(tl.bounds(mlp(layers), *box, method="crown"), dense, rtol=1e-9)


def test_rows_over_a_few_of_many_constraints_give_the_same_bounds(monkeypatch):
    clauses = " ".join(f"(and (>= Y_{i % 2} {i}) (<= X_0 {i / 64}))" for i in range(40))
    claim = prop([0, 0], [1, 1], 2, f"(or {clauses} (<= Y_1 -9))")
    goal = Goal(lower(mlp(random_layers(0, (2, 5, 2))), "float32"), *claim._regions)
    bounds, members = goal.enclose(Cases.roots(goal, 0).boxes, Budget()), goal.members[::7]
    asked = goal.last, np.zeros(len(members), int), members, np.ones(members.shape), NO_HINTS
    whole = bounds.combination(*asked).bound
    monkeypatch.setattr(_pass, "_MOST_UNUSED", 0)
    assert bounds.focused(goal.last, members)[0] is not bounds
    np.testing.assert_allclose(bounds.combination(*asked).bound, whole, rtol=1e-12)
