"""Each threat on linear models, whose true radius is known, and against forged certificates."""

import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from models import mlp, random_layers
from scipy.optimize import linprog, minimize

import torchlean as tl
from torchlean._budget import Budget
from torchlean.api._arguments import problem
from torchlean.checker._goal import Goal
from torchlean.checker._judge import Judge
from torchlean.ir._graph import graph_digest
from torchlean.ir._property import property_digest
from torchlean.ops._execute import run_float32
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._lowering import lower

SEMANTICS = ["float32", "real"]
X = np.float32([[0.25, 0.75], [0.5, 0.5]])
W = np.float32([[3, -4], [0, -12]])  # its L1, L2 and largest norms are 19, 13 and 12


@pytest.fixture(autouse=True)
def _pixels_as_a_ball(monkeypatch, request):
    if "as_boxes" not in request.node.name:
        monkeypatch.setattr("torchlean.api._threats._FEW_BOXES", 0)


def leading_by(margin, weights=W, x=X):
    """Class 0 leads by margin + weights·(input − x)."""
    bias = margin - np.float64(weights).ravel() @ np.float64(x).ravel()
    return mlp([(np.stack([weights.ravel(), 0 * weights.ravel()], 1), [bias, 0])])


WAVE = tl.custom("wave", np.sin)


def shifted(x, p):
    return x + p[0] * tl.tensor(np.float32([[1, 0], [0, 0]])) + p[1]


def size(threat, radius):
    return ([-radius, 0], [radius, radius]) if callable(threat) else radius


# Contrast moves x by d·(x − 0.5), which W weighs as −1.75 d. `shifted` costs 3 + 13 for each unit.
RADII = {"linf": 1 / 19, "l2": 1 / 13, "l1": 1 / 12, "brightness": 1 / 13, "contrast": 1 / 1.75}
RADII[shifted] = 1 / 16


def distance(threat, moves):
    if threat == "l2":
        return sum(move**2 for move in moves)
    return (sum if threat == "l1" else max)(map(abs, moves))


@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.parametrize("threat", RADII)
def test_just_below_and_just_above_the_true_radius(threat, semantics):
    model, radius = leading_by(1), RADII[threat]
    below, above = (
        tl.robustness(X, 0, size(threat, share * radius), threat=threat) for share in (0.99, 1.01)
    )
    proved, refuted = (tl.verify(model, prop, semantics=semantics) for prop in (below, above))
    assert (proved.verdict, refuted.verdict) == ("unsat", "sat")
    assert tl.check(model, below, proved.certificate)
    assert not tl.check(model, above, proved.certificate)

    inputs, parameters = refuted.witness.inputs, refuted.witness.parameters
    own, other = run_float32(model, inputs)
    assert own <= other
    if parameters is None:
        moves = [
            Fraction(float(a)) - Fraction(float(b)) for a, b in zip(inputs, X.flat, strict=True)
        ]
        assert distance(threat, moves) <= Fraction(repr(1.01 * radius)) ** (1 + (threat == "l2"))
    else:
        assert np.abs(parameters).max() <= 1.01 * radius
        d = parameters[0]
        made = {"brightness": X + d, "contrast": 0.5 + (1 + d) * (X - 0.5)}.get(threat)
        made = X + d * np.float32([[1, 0], [0, 0]]) + parameters[1] if made is None else made
        assert np.allclose(inputs, made.ravel(), atol=1e-6)
    assert "<img" in tl.views.show(refuted)._repr_html_()


IMAGE = np.full((4, 5), 0.5, np.float32)
SCATTERED = np.float32([[9, 0, 0, 0, -7], [0, 1, 2, -3, 0], [0, -2, 4, 4, 0], [8, 0, 1, 0, 6]])


@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.parametrize(
    ("threat", "margin", "radius"),
    # The best pixels cost 4.5, 8.5, 12; the best squares 4.5, 6.5, 10.
    [("pixels", 8.4, 2), ("pixels", 8.6, 3), ("patch", 6.4, 2), ("patch", 6.6, 3), ("patch", 4, 1)],
)
def test_one_pixel_below_the_true_size(threat, margin, radius, semantics):
    model = leading_by(margin, SCATTERED, IMAGE)
    below, above = (tl.robustness(IMAGE, 0, n, (0, 1), threat=threat) for n in (radius - 1, radius))
    proved, refuted = (tl.verify(model, prop, semantics=semantics) for prop in (below, above))
    assert (proved.verdict, refuted.verdict) == ("unsat", "sat")
    assert tl.check(model, below, proved.certificate)
    changed = np.argwhere(refuted.witness.inputs.reshape(4, 5) != IMAGE)
    assert (len(changed) if threat == "pixels" else np.ptp(changed, axis=0).max() + 1) <= radius
    assert 0 <= refuted.witness.inputs.min() <= refuted.witness.inputs.max() <= 1


@pytest.mark.parametrize("threat", ["pixels", "patch"])
@pytest.mark.parametrize("axis", [0, 2])
def test_the_channels_of_a_position_count_once(threat, axis):
    weights = np.zeros((3, 2, 2), np.float32)
    weights[:, 0, 1], weights[0, 1, 0] = 2, 5
    weights = np.moveaxis(weights, 0, axis)
    x = np.full(weights.shape, 0.5, np.float32)
    prop = tl.robustness(x, 0, 1, (0, 1), threat=threat)
    verdicts = [tl.verify(leading_by(m, weights, x), prop).verdict for m in (3.1, 2.9)]
    assert verdicts == ["unsat", "sat"]


def least_in_ball(threat, weights, x, radius):
    """By SciPy, within [0, 1]."""
    room = np.where(weights > 0, x, 1 - x)
    if threat == "l1":
        return linprog(
            -np.abs(weights), [np.ones(len(x))], [radius], bounds=[(0, r) for r in room]
        ).fun
    if threat == "pixels":
        choices = itertools.combinations(np.abs(weights) * room, int(radius))
        return -max(map(sum, choices))
    inside = {"type": "ineq", "fun": lambda move: radius**2 - move @ move}
    bounds = [(0, r) for r in room]
    return minimize(
        lambda m: -np.abs(weights) @ m, 0 * x, bounds=bounds, constraints=inside, tol=1e-12
    ).fun


@pytest.mark.parametrize(("threat", "radius"), [("l2", 0.9), ("l1", 1.3), ("pixels", 3)])
@pytest.mark.parametrize("seed", range(5))
def test_clip_tightens_a_ball_to_the_true_minimum(threat, radius, seed):
    random = np.random.default_rng(seed)
    x, weights = (
        np.float32(random.choice([0, 0.1, 0.5, 0.9, 1], 9)),
        np.float32(random.normal(size=9)),
    )
    loss = -least_in_ball(threat, np.float64(weights), np.float64(x), radius)
    prop = tl.robustness(x, 0, radius, (0, 1), threat=threat)
    verdicts = [tl.verify(leading_by(s * loss, weights, x), prop).verdict for s in (1.002, 0.998)]
    assert verdicts == ["unsat", "sat"]


@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.parametrize(("threat", "radius"), [("l2", 0.7), ("l1", 1.1), ("pixels", 2)])
def test_bounds_in_a_ball_hold_at_its_points(threat, radius, semantics):
    random, x = np.random.default_rng(0), np.float32([0, 0.3, 1, 0.6, 0.95])
    graph, prop = problem(
        mlp(random_layers(1, [5, 9, 9, 3])), tl.robustness(x, 0, radius, (0, 1), threat=threat)
    )
    goal = Goal(lower(graph, semantics), *prop._regions)
    least, most = goal.enclose(Boxes.around(prop._regions[0], goal.program), Budget()).bounds[
        goal.last
    ]
    moves = random.normal(size=(3000, 5)) ** 3
    if threat == "pixels":
        moves *= 9 * (random.random((3000, 5)).argsort(1) < 2)
    else:
        moves *= 0.9999 * radius / np.linalg.norm(moves, int(threat[1]), axis=1, keepdims=True)
    values = np.clip(x + moves, 0, 1)
    for number, (weight, bias) in enumerate(random_layers(1, [5, 9, 9, 3])):
        values = (np.maximum(values, 0) if number else values) @ weight + bias
    leads = values[:, :1] - values[:, 1:]
    assert ((least <= leads) & (leads <= most)).all()


@pytest.fixture(params=["l2", "l1", "pixels", "patch", "brightness", "contrast"])
def near_miss(request, impatient):
    """A proof for a network, and a false claim that is nearly the same."""
    layers, threat = random_layers(5, [9, 12, 12, 2]), request.param
    x = np.float32(np.random.default_rng(3).random((3, 3)))
    clip = (0, 1) if threat in ("pixels", "patch") else None
    own, other = run_float32(mlp(layers), x.ravel())
    layers[-1][1][0] += other - own + (0.3 if clip else 0.02)
    model = mlp(layers)
    radius = tl.certify(model, x[None], [0], 1, threat=threat, clip=clip, radii=True).radii[0]
    larger = radius + 1 if clip else 1.02 * radius
    true, false = (tl.robustness(x, 0, float(r), clip, threat=threat) for r in (radius, larger))
    assert radius > 0
    assert tl.verify(model, false).verdict == "sat"
    return model, true, false, tl.verify(model, true).certificate


def test_a_forged_certificate_is_rejected(near_miss):
    model, true, false, certificate = near_miss
    assert tl.check(model, true, certificate)
    graph, prop = problem(model, false)
    names = {"_graph_digest": graph_digest(graph), "_property_digest": property_digest(prop)}
    random = np.random.default_rng(0)
    for scale in (0, 0.01, 0.3, 1, 100, 1e30):
        tables = dict(certificate._tables)
        for name in ("slope.value", "multiplier.value", "node.point"):
            noise = scale * random.normal(size=len(tables[name]))
            tables[name] = (tables[name] + noise).astype(tables[name].dtype)
        outcome = tl.check(model, false, replace(certificate, _tables=tables, **names))
        assert not outcome
        assert "another" not in outcome.reason


def test_a_proof_for_a_ball_is_none_for_its_box():
    model, ball = leading_by(1), tl.robustness(X, 0, 0.07, threat="l2")
    certificate, box = tl.verify(model, ball).certificate, tl.robustness(X, 0, 0.07)
    assert "another property" in tl.check(model, box, certificate).reason
    forged = replace(certificate, _property_digest=property_digest(problem(model, box)[1]))
    assert not tl.check(model, box, forged)


@pytest.mark.parametrize("semantics", SEMANTICS)
@pytest.mark.parametrize(
    ("threat", "radius", "moves"),
    [("l2", 0.625, [0.375, 0.5]), ("l1", 0.875, [0.375, 0.5]), ("pixels", 1, [0.375, 0])],
)
def test_a_witness_lies_in_the_ball_exactly(threat, radius, moves, semantics):
    x = np.float32([0.25, 0.25])
    prop = tl.robustness(x, 0, radius, (0, 1), threat=threat)
    judge = Judge(*problem(leading_by(0.1, np.float32([-1, -1]), x), prop), semantics, Budget())
    on_the_edge = x + np.float32(moves)
    assert judge.submit_point(0, np.nextafter(on_the_edge, np.float32(1))) is None
    assert judge.submit_point(0, on_the_edge) is not None


def test_clipping_follows_a_change_of_brightness():
    # Only the dark pixel can still darken, by 0.25.
    model = leading_by(1, np.float32([[3, 0], [0, 0]]))
    verdicts = [
        tl.verify(model, tl.robustness(X, 0, 5, c, threat="brightness")).verdict
        for c in ((0, 1), None)
    ]
    assert verdicts == ["unsat", "sat"]


@pytest.mark.parametrize(
    ("threat", "clip", "radius"),
    [
        ("l2", None, 1 / 13),
        ("l1", None, 1 / 12),
        ("contrast", None, 1 / 1.75),
        ("pixels", (0.2, 0.8), 0),
    ],
)
def test_certify_finds_the_radius(threat, clip, radius):
    found = tl.certify(leading_by(1), X[None], [0], 1, threat=threat, clip=clip, radii=True)
    assert radius / 1.011 <= found.radii[0] <= radius
    assert (found.threat, found.verdicts) == (threat, ("sat",))


@pytest.mark.parametrize(
    ("margin", "pixels", "patch"), [(12.1, 3, 3), (9, 2, 2), (40, np.inf, np.inf)]
)
def test_whole_radii(margin, pixels, patch):
    model = leading_by(margin, SCATTERED, IMAGE)
    for threat, radius in (("pixels", pixels), ("patch", patch)):
        found = tl.certify(model, IMAGE[None], [0], 1, threat=threat, clip=(0, 1), radii=True)
        assert found.radii[0] == radius


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"threat": "l3"}, "threat must be one of 'linf'.* or a function"),
        ({"threat": "l2", "eps": [1, 2]}, "eps must be one number"),
        ({"threat": "l1", "eps": -1}, "negative"),
        ({"threat": "pixels", "eps": 1}, "clip needs both ends"),
        ({"threat": "patch", "eps": 1, "clip": (0, None)}, "clip needs both ends"),
        ({"threat": "patch", "eps": 1.5, "clip": (0, 1)}, "must be whole"),
        ({"threat": "patch", "eps": 1, "clip": (0, 1), "x": np.zeros(5)}, "needs an image"),
        (
            {"threat": "patch", "eps": 1, "clip": (0, 1), "x": np.zeros((120, 120))},
            "14,400 positions",
        ),
        ({"threat": "contrast", "clip": (0, 0.5)}, "outside clip"),
        ({"threat": shifted}, r"a pair \(low, high\)"),
        ({"threat": shifted, "eps": ([0, 1], [1, 0])}, "swapped"),
        ({"threat": shifted, "eps": (0, 1)}, "the threat's function: .*index"),
        ({"threat": lambda x, p: WAVE(x + p), "eps": (0, 1)}, "function cannot be .*: at custom"),
        ({"threat": lambda x, p: x[0], "eps": (0, 1)}, r"gives shape \[2\]"),
        ({"threat": lambda x, p: np.roll(x, 1) + p, "eps": (0, 1)}, "the threat's function"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(tl.InputError, match=message):
        tl.robustness(**{"x": X, "label": 0, "eps": 0.1} | change)


def test_properties_differ_by_their_threat():
    made = [
        tl.robustness(X, 0, 1, (0, 1), threat=name)
        for name in (*list(RADII)[:-1], "pixels", "patch")
    ]
    assert [made.count(prop) for prop in made] == [1] * 7
    assert tl.robustness(X, 0, 1, (0, 1), threat="l2") == made[1]


def test_few_pixels_are_decided_as_boxes():
    # Class 1 wins only halfway between two changes of one pixel each.
    model = tl.trace(lambda v: tl.stack([v[0] * 0 + 0.25, v[0].minimum(v[1])]), np.zeros(2, "f4"))
    props = (tl.robustness([0, 0], 0, count, (0, 1), threat="pixels") for count in (0, 1, 2, 9))
    assert [tl.verify(model, prop).verdict for prop in props] == ["unsat", "unsat", "sat", "sat"]
