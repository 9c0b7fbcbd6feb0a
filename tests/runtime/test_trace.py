"""Tracing, and calling the graph. test_derivatives.py traces each kind of derivative."""

import threading
from fractions import Fraction

import numpy as np
import pytest

import torchlean as tl
from torchlean import nn
from torchlean.runtime._replay import Replay

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).initialize(1)


def test_a_graph_keeps_the_weights_it_was_traced_with():
    model = network()
    graph, expected = tl.trace(model, 0 * X), model(X)
    model.initialize(2)
    np.testing.assert_array_equal(graph(X), expected)
    assert (model(X) != expected).all()
    assert {"0.weight", "2.bias"} <= {node.name for node in graph.nodes}


def test_a_graph_for_one_row_runs_on_a_batch_and_under_grad():
    model = network()
    graph = tl.trace(model, X[:1])
    np.testing.assert_array_equal(graph(X), model(X))
    for derivative in tl.grad, tl.hessian:
        found, expected = (
            derivative(lambda x, f=f: f(x).square().sum())(X) for f in (graph, model)
        )
        np.testing.assert_allclose(found, expected, 1e-5, 1e-6)
    np.testing.assert_array_equal(tl.trace(lambda x: 2 * graph(x), 0 * X)(X), 2 * model(X))


def test_nested_examples_and_modules_become_inputs():
    gradient = tl.grad(lambda model, batch: (model(batch["x"]) * batch["scale"]).sum())
    graph = tl.trace(gradient, network(), {"x": 0 * X, "scale": 1.0})
    arguments = network().initialize(5), {"x": X, "scale": 3.0}
    for found, expected in zip(graph(*arguments), gradient(*arguments).values(), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_one_example_given_twice_makes_two_inputs():
    x = tl.tensor([1.0, 2.0])
    difference, first, constant = tl.trace(lambda a, b: (a - b, a, x), x, x)([5, 5], [1, 0])
    assert (difference.tolist(), first.tolist(), constant.tolist()) == ([4, 5], [5, 5], [1, 2])


def test_float_arithmetic_on_constants_is_not_folded():
    graph = tl.trace(lambda x: x + tl.tensor(0.1) * 3 + (tl.tensor(2) * 3), 1.0)
    assert [node.dtype for node in graph.nodes if node.op == "mul"] == ["float32"]


@pytest.mark.parametrize("fails", [False, True])
def test_buffers_are_as_before(fails):
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout(0.5))
    before = {name: cell.value for name, cell in model._named_cells().items()}
    if fails:
        with pytest.raises(tl.InputError):
            tl.trace(lambda x: model(x).item(), X)
    else:
        tl.trace(model, X)
    assert all(cell.value is before[name] for name, cell in model._named_cells().items())


def test_another_thread_computes_while_one_traces():
    model, seen = network(), []

    def function(model, x):
        other = threading.Thread(target=lambda: seen.append(model(X).numpy()))
        other.start()
        other.join()
        return model(x)

    tl.trace(function, model, X)
    np.testing.assert_array_equal(seen[0], model(X))


def test_a_traced_derivative_can_be_bounded():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1)).initialize(0)
    slope = tl.grad(lambda x: model(x).sum())
    lower, upper = tl.bounds(tl.trace(slope, X[:1]), X[:1] - 1, X[:1] + 1)
    points = X[:1] + np.random.default_rng(0).uniform(-1, 1, (200, 3)).astype(np.float32)
    slopes = slope(points).numpy()
    assert np.ptp(slopes, axis=0).all()
    assert ((np.asarray(lower) <= slopes) & (slopes <= np.asarray(upper))).all()


@pytest.mark.parametrize(
    ("function", "example", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, X, "no values"),
        (lambda x: tl.tensor(np.sin(x)), X, "no values"),
        (lambda x: x[x > 0], X, "no values"),
        (lambda x: x[:0], X, "no elements"),
        (lambda x: x * x, tl.tensor([Fraction(1, 3)]), "machine types only, not Fraction"),
        (lambda x: None, X, "at least one output"),
        (lambda x: x @ x, X, r"matmul.*\[5, 3\].*\[5, 3\]"),
    ],
)
def test_what_a_graph_cannot_hold(function, example, message):
    with pytest.raises(tl.InputError, match=message):
        tl.trace(function, example)


def test_a_tensor_that_escaped_a_trace_has_no_values():
    escaped = []
    tl.trace(lambda x: escaped.append(x) or x, X)
    for use in (lambda: escaped[0] + 1, lambda: tl.trace(lambda x: x + escaped[0], X)):
        with pytest.raises(tl.InputError, match="no values"):
            use()


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ((X, X), "takes 1 inputs, not 2"),
        ((X[:4],), r"\[2, 3\], not \[4, 3\]"),
        ((X[:2] * 1j,), "float32, not complex64"),
    ],
)
def test_inputs_that_do_not_fit(inputs, message):
    with pytest.raises(tl.InputError, match=message):
        tl.trace(network(), X[:2])(*inputs)


def test_a_replay_changes_its_state_only_at_a_commit():
    zero, one = tl.zeros(2), tl.ones(2)
    graph = tl.trace(lambda a, b, x: (b, a + x, (a + 10 * b).sum()), zero, zero, zero)
    replay = Replay(graph, [zero, one])
    first = replay.run(5 * one)
    assert replay.run(2 * one)[0].item() == first[0].item() == 20
    replay.commit()
    state = replay.state()
    assert replay.run(one)[0].item() == 42
    replay.commit()
    assert [item.tolist() for item in state] == [[1, 1], [2, 2]]
    with pytest.raises(tl.InputError, match=r"float32 \[2\].*float32 \[3\]"):
        replay.run(tl.ones(3))
