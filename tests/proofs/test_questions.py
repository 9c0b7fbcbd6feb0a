"""Each question where the answer is known, and with its claim made slightly false."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from arithmetic import greatest_least_output
from models import graph as onnx_graph
from models import mlp, mlp_model, node, random_layers
from workspace import torchlean

import torchlean as tl
from torchlean import proofs
from torchlean.formats._query import read_query
from torchlean.ir._graph import graph_digest
from torchlean.ir._property import property_digest
from torchlean.ops._execute import run_float32
from torchlean.proofs._proof import above, unsafe
from torchlean.proofs._real_graphs import sampler

pytestmark = pytest.mark.usefixtures("impatient")
QUICK = {"workers": 1, "timeout": 60}
W = np.float32([[3, 1], [-4, 2], [0.5, 0]])
LINEAR = mlp([(W, [1, 0])])
CUBE = [-1] * 3, [1] * 3
PADDED = torch.nn.MaxPool1d(3, padding=1)
LAYERS = random_layers(7, [3, 8, 8, 1])


def proved(proof):
    assert proof.established, proof.reason
    assert proof.counterexample is None
    assert tl.check(proof.graph, proof.prop, proof.certificate)
    return proof


def refuted(proof):
    assert (proof.established, proof.certificate) == (False, None)
    return proof.counterexample


def forged(true, false):
    """A true claim's certificate, for a false one about the same graph."""
    return tl.check(
        true.graph, false, replace(true.certificate, _property_digest=property_digest(false))
    )


def run(model, *points):
    return np.array([run_float32(model, np.ravel(point)) for point in points], float)


@pytest.mark.parametrize("semantics", ["float32", "real"])
def test_the_range_agrees_with_a_mixed_integer_solver(semantics):
    negated = [*LAYERS[:-1], tuple(-part for part in LAYERS[-1])]
    most, least = (
        greatest_least_output(layers, *np.array(CUBE), [0]) for layers in (LAYERS, negated)
    )
    proof = proved(proofs.output_range(mlp(LAYERS), *CUBE, semantics=semantics, **QUICK))
    assert -least - 1e-3 <= proof.figures["lower"][0] <= -least
    assert most <= proof.figures["upper"][0] <= most + 1e-3
    false = unsafe(proof.graph, ([(-1, 1)] * 3, [(above(0, most - 1e-3),)]))
    assert not forged(proof, false)


def test_the_range_finds_a_needle():
    def needle(x):
        return (1 - 1e4 * (x - 0.3).abs().sum()).relu()

    proof = proved(proofs.output_range(needle, [0, 0], [1, 1], tol=0.01, semantics="real", **QUICK))
    assert 1 <= proof.figures["upper"][0] <= 1.01


def test_a_tolerance_below_rounding_leaves_a_range_that_holds():
    proof = proofs.output_range(LINEAR, *CUBE, tol=1e-9, **QUICK)
    assert not proof
    assert "only within" in proof.reason
    assert (proof.figures["lower"] <= [-6.5, -3]).all()
    assert np.allclose(proof.figures["upper"], [8.5, 3], atol=1e-4)


@pytest.mark.parametrize("norm", [1, 2, np.inf, "inf"])
@pytest.mark.parametrize("weights", [W, W.T, W[:, :1], W[:1]], ids=["3x2", "2x3", "3x1", "1x2"])
def test_a_linear_models_constant_is_its_norm(weights, norm):
    model, true = (
        mlp([(weights, np.zeros(weights.shape[1]))]),
        np.linalg.norm(np.float64(weights.T), float(norm)),
    )
    proof = proved(proofs.lipschitz(model, -1, 1, norm=norm, tol=0.01, **QUICK))
    assert (
        true * (1 - 1e-6) <= proof.figures["lower"] <= true <= proof.figures["upper"] <= true * 1.01
    )


@pytest.mark.parametrize("activation", [torch.nn.Tanh, torch.nn.ReLU, torch.nn.GELU])
def test_a_networks_constant_against_pytorch(activation):
    torch.manual_seed(1)
    model = torch.nn.Sequential(torch.nn.Linear(2, 8), activation(), torch.nn.Linear(8, 1))
    proof = proved(proofs.lipschitz(model, [-2, -1], [2, 1], **QUICK))
    points = ((torch.rand(20_000, 2) * 2 - 1) * torch.tensor([2, 1])).requires_grad_()
    steepest = torch.autograd.grad(model(points).sum(), points)[0].norm(dim=1).max().item()
    assert steepest <= proof.figures["upper"] <= 1.05 * proof.figures["lower"]
    a, b = pair = torch.tensor(proof.figures["pair"])
    slope = model.double()(pair).diff(dim=0).norm() / (a - b).norm()
    assert slope.item() == pytest.approx(proof.figures["lower"], rel=1e-3)
    false = unsafe(proof.graph, ([(-2, 2), (-1, 1)], [(above(0, (0.99 * steepest) ** 2),)]))
    assert not forged(proof, false)


def test_a_fixed_input_has_no_part_in_a_slope():
    proof = proved(proofs.lipschitz(LINEAR, [-1, 0.5, -1], [1, 0.5, 1], norm=1, **QUICK))
    assert proof.figures["lower"] == pytest.approx(4)


def test_a_constant_function():
    assert (
        proved(proofs.lipschitz(lambda x: (x - 5).relu(), [0], [1], **QUICK)).figures["upper"]
        < 1e-8
    )


MISLEADING = {
    "jump": lambda x: x - 1e-6 * x.sign(),
    "detach": lambda x: x - 1e-9 * x.detach(),
    "floor": lambda x: x + 0 * (x > 0.5).to("float32"),
}


@pytest.mark.parametrize("name", MISLEADING)
def test_a_derivative_that_may_mislead_is_refused(name):
    constant = proofs.lipschitz(MISLEADING[name], [-1], [1], **QUICK)
    rising = proofs.monotone(MISLEADING[name], [-1], [1], feature=0, **QUICK)
    assert (constant.established, rising.established) == (False, False)
    assert constant.figures["upper"] == np.inf
    assert all(("detach" if name == "detach" else "jump") in p.reason for p in (constant, rising))


def test_a_slope_where_there_is_no_value_proves_nothing():
    assert not proofs.monotone(lambda x: x.log(), [-2], [-1], feature=0, decreasing=True, **QUICK)
    assert not proofs.lipschitz(lambda x: x.log(), [-2], [-1], workers=1, timeout=1)


def test_a_fall_at_a_jump_is_a_counterexample():
    low, high = refuted(proofs.monotone(lambda x: x - 2 * x.sign(), [-1], [1], feature=0, **QUICK))
    assert low <= 0 <= high


@pytest.mark.parametrize("decreasing", [False, True])
def test_monotone_just_within_and_just_beyond(decreasing):
    def model(share):
        return lambda x: (x[0] + share * x[1] * (40 * x[0]).sin() / 40) * (-1 if decreasing else 1)

    true, false = (
        proofs.monotone(model(share), [0, 0], [1, 1], feature=0, decreasing=decreasing, **QUICK)
        for share in (0.99, 1.01)
    )
    proved(true)
    a, b = refuted(false)
    assert (a[0] < b[0], a[1] == b[1]) == (True, True)
    assert b[0] - a[0] + 1.01 * a[1] * (np.sin(40 * b[0]) - np.sin(40 * a[0])) / 40 < 0


@pytest.mark.parametrize("last", ["Identity", "Sigmoid", "LeakyRelu", "Elu"])
def test_positive_weights_are_monotone_even_where_flat(last):
    def model(tilt):
        first, second = np.abs(np.random.default_rng(0).normal(size=(2, 4, 4)))
        first[1:] *= -1
        first[0, 2], second[:, 0] = tilt, [0, 0, 1, 0]
        nodes = [node("MatMul", "x a", "z"), node("Relu", "z", "h"), node("MatMul", "h b", "o")]
        return onnx_graph([*nodes, node(last, "o")], (1, 4), {"a": first, "b": second})

    true = proved(proofs.monotone(model(0), -1, 1, feature=0, **QUICK))
    assert refuted(proofs.monotone(model(-1e-4), -1, 1, feature=0, **QUICK)) is not None
    false = proofs.monotone(model(-1e-4), -1, 1, feature=0, **QUICK)
    names = {"_graph_digest": graph_digest(false.graph)}
    assert not tl.check(false.graph, false.prop, replace(true.certificate, **names))


@pytest.mark.parametrize("semantics", ["float32", "real"])
def test_insensitive_just_within_and_just_beyond(semantics):
    # Inputs 0 and 2 move the first output by (3 + 0.5)·2.
    true, false = (
        proofs.insensitive(LINEAR, *CUBE, features=[0, -1], atol=atol, semantics=semantics, **QUICK)
        for atol in (7.01, 6.99)
    )
    a, b = refuted(false)
    assert a[1] == b[1]
    assert np.ptp(run(LINEAR, a, b), axis=0).max() > 6.99
    assert not forged(proved(true), false.prop)


def test_an_input_that_a_wide_network_hardly_reads():
    layers = random_layers(0, [30, 40, 40, 2])
    layers[0][0][5] *= 1e-3
    proved(proofs.insensitive(mlp(layers), -1, 1, features=5, atol=0.01, **QUICK))


@pytest.mark.parametrize("semantics", ["float32", "real"])
def test_equivalent_just_within_and_just_beyond(semantics):
    (first, bias), *rest = LAYERS
    other = [(first, bias + np.float32([0.01] + [0] * 7)), *rest]
    grid = np.array(list(itertools.product(np.linspace(-1, 1, 21), repeat=3)))
    values = [grid, grid]
    for number, pair in enumerate(zip(LAYERS, other, strict=True)):
        values = [
            (np.maximum(v, 0) if number else v) @ w + b
            for v, (w, b) in zip(values, pair, strict=True)
        ]
    gap = np.abs(values[0] - values[1]).max()
    true, false = (
        proofs.equivalent(
            mlp(LAYERS), mlp(other), *CUBE, atol=s * gap, semantics=semantics, **QUICK
        )
        for s in (1.2, 0.99)
    )
    point = refuted(false)
    assert np.abs(run(mlp(LAYERS), point) - run(mlp(other), point)).max() > 0.98 * gap
    assert not forged(proved(true), false.prop)


@pytest.mark.parametrize("activation", ["Relu", "Tanh", "Sigmoid", "Sin"])
@pytest.mark.parametrize("semantics", ["float32", "real"])
@pytest.mark.parametrize("noise", [0, 1e-3, 0.3])
def test_bounds_on_differences_hold_and_are_tight(activation, semantics, noise):
    def model(layers):
        nodes, constants = [], {}
        for i, (weight, bias) in enumerate(layers):
            constants |= {f"w{i}": weight, f"b{i}": bias}
            nodes += [node("Gemm", f"{f'h{i}' if i else 'x'} w{i} b{i}", f"z{i}")]
            nodes += [node(activation, f"z{i}", f"h{i + 1}" if i < 2 else "y")]
        return tl.Graph._around(onnx_graph(nodes, (1, 6), constants))

    random, layers = np.random.default_rng(0), random_layers(1, [6, 12, 12, 3])
    a, b = (
        model(layers),
        model([tuple(v + noise * random.normal(size=v.shape) for v in layer) for layer in layers]),
    )
    graph = tl.trace(lambda x: (a(x) - b(x))._op("note_twins"), np.zeros((1, 6), "f4"))
    differences = run(graph, *random.uniform(-1.5, 1.5, (200, 6)).clip(-1, 1))
    for method in ("crown", "alpha-crown"):
        lower, upper = tl.bounds(graph, [-1] * 6, [1] * 6, method=method, semantics=semantics)
        room = 1e-6 * (semantics == "real")
        assert ((lower - room <= differences) & (differences <= upper + room)).all()
        assert (upper - lower).max() <= 80 * noise + 1e-4


def test_the_same_top_class():
    def shifted(by):
        return mlp([(np.eye(3), [0, by, 0])])

    box = [0.6, 0, 0], [1, 0.5, 0.2]
    proved(proofs.equivalent(shifted(0), shifted(0.09), *box, **QUICK))
    point = refuted(proofs.equivalent(shifted(0), shifted(0.11), *box, **QUICK))
    assert (run(shifted(0), point).argmax(), run(shifted(0.11), point).argmax()) == (0, 1)


def test_two_networks_in_a_query_are_bounded_as_twins(empty_folder):

    Path("m.onnx").write_bytes(mlp_model(random_layers(0, [20, 40, 40, 1])))
    ends = (
        f"(assert (and (>= X[0,{i}] -1.0) (<= X[0,{i}] 1.0) (== X[0,{i}] U[0,{i}])))"
        for i in range(20)
    )
    Path("q.vnnlib").write_text(
        "(vnnlib-version <2.0>)"
        "(declare-network f (declare-input X float32 [1,20]) (declare-output Y float32 [1,1]))"
        "(declare-network g (equal-to f)"
        "(declare-input U float32 [1,20]) (declare-output V float32 [1,1]))"
        f"{''.join(ends)} (assert (> (- Y[0,0] V[0,0]) 0.01))"
    )

    query = read_query("q.vnnlib", Path("m.onnx"))
    assert tl.verify(query.graph, query.prop, **QUICK).certificate.leaves == 1


TURN = np.float32(0.95 * np.array([[np.cos(0.7), -np.sin(0.7)], [np.sin(0.7), np.cos(0.7)]]))


@pytest.mark.parametrize("semantics", ["float32", "real"])
def test_reach_just_within_and_just_beyond(semantics):
    step = mlp([(TURN, [0, 0])])
    powers = [np.linalg.matrix_power(np.float64(TURN), k) for k in range(21)]
    extents = np.array([np.abs(power).sum(0) for power in powers])
    true, false = (
        proofs.reach(step, [-1, -1], [1, 1], steps=20, safe=(-s, s), semantics=semantics, **QUICK)
        for s in extents.max() * np.array([1.01, 0.99])
    )
    lower, upper = map(proved(true).figures.get, ("lower", "upper"))
    assert upper.shape == (21, 2)
    assert ((lower <= -extents) & (extents <= upper) & (upper <= 1.6 * extents + 0.2)).all()
    assert max(np.abs(refuted(false) @ power).max() for power in powers) > 0.99 * extents.max()
    assert np.isinf(false.figures["upper"][1:]).all()


def test_a_long_horizon_is_cut_into_runs():
    proof = proved(
        proofs.reach(lambda x: 0.8 * x + 0.1 * x.sin() + 0.1, [0], [1], steps=203, **QUICK)
    )
    assert len(proof.prop._regions) > 5
    states = np.linspace(0, 1, 50)
    for low, high in zip(proof.figures["lower"], proof.figures["upper"], strict=True):
        assert low <= states.min() <= states.max() <= high
        states = 0.8 * states + 0.1 * np.sin(states) + 0.1
    assert high - low < 0.1


def test_reach_finds_a_start_that_samples_miss():
    def step(x):
        return 0.5 * x + 2 * (1 - 1e4 * (x - 0.3).abs().sum()).relu()

    start = refuted(proofs.reach(step, [0, 0], [1, 1], steps=3, safe=(-1, 1.5), **QUICK))
    assert max((start := step(tl.tensor(start)).numpy()).max() for _ in range(3)) > 1.5


def test_a_start_that_is_not_safe():
    assert refuted(proofs.reach(lambda x: 0 * x, [0, 0], [1, 2], steps=1, safe=(0, 1.5)))[1] == 2


QUESTIONS = {
    "range": lambda m: proofs.output_range(m, *CUBE),
    "lipschitz": lambda m: proofs.lipschitz(m, *CUBE, norm=1),
    "monotone": lambda m: proofs.monotone(m, *CUBE, feature=0),
    "falls": lambda m: proofs.monotone(m, *CUBE, feature=1),
    "insensitive": lambda m: proofs.insensitive(m, *CUBE, features=[2], atol=1.1),
    "equivalent": lambda m: proofs.equivalent(m, m, *CUBE, atol=1e-3),
    "differs": lambda m: proofs.equivalent(m, mlp([(W, [0, 0])]), *CUBE, atol=0.5),
    "reach": lambda m: proofs.reach(lambda x: x / 2, *CUBE, steps=2, safe=(-1, 1)),
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_saved_proof_is_audited(name, empty_folder):
    tl.save(LINEAR, "m.onnx")
    proof = QUESTIONS[name]("m.onnx")
    proof.save("kept")
    assert proof.established == (name not in ("falls", "differs"))
    assert torchlean("audit kept")[0] == (0 if proof else 2)
    assert "<img" in proof._repr_html_()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: proofs.output_range(LINEAR, [0, 0], [1, 1]), r"lower has shape \[2\]"),
        (lambda: proofs.output_range(LINEAR, 1, 0), "swapped"),
        (lambda: proofs.output_range(LINEAR, 0, np.inf), "upper must hold finite"),
        (lambda: proofs.output_range(LINEAR, 0, 1, tol=0), "tol must be"),
        (lambda: proofs.output_range(LINEAR, 0, 1, timeout=-1), "timeout must be"),
        (lambda: proofs.output_range(lambda x: x.log(), [-2], [-1]), "infinite or NaN"),
        (lambda: proofs.output_range("absent.onnx", 0, 1), "absent.onnx"),
        (lambda: proofs.lipschitz(LINEAR, 0, 1, norm=3), "norm must be"),
        (lambda: proofs.lipschitz(PADDED, [[0] * 4], 1), "^the model's derivative cannot be"),
        (lambda: proofs.lipschitz(LINEAR, 1, 1), "single point"),
        (lambda: proofs.monotone(LINEAR, 0, 1, feature=3), "feature has 3, but the model has 3"),
        (lambda: proofs.monotone(LINEAR, 0, 1, feature="age"), "by their numbers"),
        (lambda: proofs.monotone(LINEAR, 0, [0, 1, 1], feature=0), "cannot rise"),
        (lambda: proofs.insensitive(LINEAR, 0, 1, features=[], atol=1), "by their numbers"),
        (lambda: proofs.insensitive(LINEAR, 0, 1, features=[0], atol=-1), "negative"),
        (lambda: proofs.equivalent(LINEAR, mlp(LAYERS), 0, 1), "the second has 3 and 1"),
        (lambda: proofs.equivalent(mlp(LAYERS), mlp(LAYERS), 0, 1), "give atol"),
        (lambda: proofs.reach(LINEAR, 0, 1, steps=2), "takes 3 numbers, but gives 2"),
        (lambda: proofs.reach(lambda x: x, [0], [1], steps=0), "steps must be"),
        (lambda: proofs.reach(lambda x: x, [0], [1], steps=1, safe=1), "a pair"),
        (lambda: proofs.reach(lambda x: x, [0], [1], steps=1, safe=(1, 0)), "swapped"),
    ],
)
def test_bad_arguments(ask, message):
    with pytest.raises(tl.InputError, match=message):
        ask()


def test_an_altered_proof_is_rejected(tmp_path):
    proofs.output_range(LINEAR, *CUBE).save(tmp_path)
    for name in ("model.graph", "claim.vnnlib", "proof.cert"):
        whole = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(
            whole.replace(b"8.5", b"8.4") if "claim" in name else whole[:-1]
        )
        assert not tl.audit(tmp_path)
        (tmp_path / name).write_bytes(whole)
    assert tl.audit(tmp_path)


@pytest.mark.parametrize("name", ["range", "lipschitz", "monotone", "equivalent", "reach"])
def test_no_time_proves_nothing(name):
    model, none = mlp(random_layers(0, [3, 8, 3])), {"timeout": 1e-9}
    proof = {
        "range": lambda: proofs.output_range(model, *CUBE, **none),
        "lipschitz": lambda: proofs.lipschitz(model, *CUBE, **none),
        "monotone": lambda: proofs.monotone(LINEAR, *CUBE, feature=0, **none),
        "equivalent": lambda: proofs.equivalent(model, model, *CUBE, atol=1, **none),
        "reach": lambda: proofs.reach(model, *CUBE, steps=3, **none),
    }[name]()
    assert refuted(proof) is None
    assert "Time ran out" in proof.reason
    assert "<img" in proof._repr_html_()


CURVED = {
    **{name: getattr(torch.nn, name)() for name in ("GELU", "SELU", "Mish", "Hardswish", "PReLU")},
    **{name: getattr(torch, name) for name in ("erf", "log10", "asin", "exp2", "rsqrt")},
    "GELU by tanh": torch.nn.GELU("tanh"),
    "LayerNorm": torch.nn.LayerNorm(3),
    "power": lambda x: x**-0.3,
}


@pytest.mark.parametrize("name", CURVED)
def test_a_traced_slope_is_that_of_the_real_function(name):
    """A constant rounded to float32 on the way would show at 1e-9."""
    proof = proofs.monotone(CURVED[name], [0.1] * 3, [0.9] * 3, feature=1, timeout=1e-9)
    sample, x, step = sampler(proof.graph), np.array([[0.2, 0.7, 0.4]]), np.array([0, 1e-3, 0])
    values = [sample(x + k * step)[0, 3:] for k in (-2, -1, 1, 2)]
    assert np.abs(sample(x)[0, :3] - np.dot([1, -8, 8, -1], values) / 12e-3).max() < 2e-10
