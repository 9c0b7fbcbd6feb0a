"""Verdicts on derivatives, on both sides of an optimum that is found without the package."""

import itertools

import numpy as np
import pytest
from models import random_layers
from scipy.optimize import linprog

import torchlean as tl
from torchlean.search import _strategy


@pytest.fixture(params=["_on_inputs", "_on_neurons"])
def each_strategy(request, monkeypatch):
    way = getattr(_strategy, request.param)
    monkeypatch.setattr("torchlean.search._solver.strategies", lambda *given: [way(*given)])


def verdicts(graph, lower, upper, optimum, margin, semantics="float32", attack=True):
    """For the claim that output 0 stays under a limit just below, and just above, its optimum."""
    builder = tl.PropertyBuilder(lower, upper, graph.output_size)
    found = []
    for limit in (optimum - margin, optimum + margin):
        prop = builder.always(builder.y[0] < float(limit))
        result = tl.verify(graph, prop, semantics=semantics, attack=attack, workers=1, timeout=60)
        assert result.certificate is None or tl.check(graph, prop, result.certificate)
        found.append(result.verdict)
    return found


def steepest_slope(layers):
    """Along input 0 in the unit box, by trying each pattern of active neurons."""
    (first, first_bias), (second, second_bias), (last, _) = layers
    best = -np.inf
    for pattern in itertools.product([0, 1], repeat=len(first_bias) + len(second_bias)):
        early, late = np.split(np.array(pattern), [len(first_bias)])
        inner = first * early @ second
        slopes = np.hstack([first, inner]).T
        offsets = np.hstack([first_bias, first_bias * early @ second + second_bias])
        signs = 1 - 2 * np.array(pattern)
        slope = (inner * late @ last)[0, 0]
        if slope > best:
            region = linprog([0, 0, 0], signs[:, None] * slopes, -signs * offsets, bounds=(-1, 1))
            best = slope if region.success else best
    return best


@pytest.mark.usefixtures("each_strategy")
@pytest.mark.parametrize(("seed", "semantics"), [(0, "float32"), (1, "real"), (2, "float32")])
def test_the_gradient_of_a_network(seed, semantics):
    layers = random_layers(seed, [3, 4, 4, 1])

    def network(x):
        for weight, bias in layers[:-1]:
            x = (x @ weight + bias).relu()
        return (x @ layers[-1][0]).sum()

    graph = tl.trace(tl.grad(network), [0.0] * 3)
    found = verdicts(graph, [-1] * 3, [1] * 3, steepest_slope(layers), 0.01, semantics, False)
    assert found == ["sat", "unsat"]


@pytest.mark.usefixtures("each_strategy")
@pytest.mark.parametrize("semantics", ["float32", "real"])
def test_the_gradient_of_a_polynomial(semantics):
    # The derivative is x − x³, which is greatest at 1/√3.
    graph = tl.trace(tl.grad(lambda x: (x**2 / 2 - x**4 / 4).sum()), [0.0])
    assert verdicts(graph, [-1], [2], 2 / 27**0.5, 1e-3, semantics) == ["sat", "unsat"]


@pytest.mark.usefixtures("each_strategy")
def test_a_product_of_two_inputs_of_the_graph():
    # Each term, a·b − a² − b² + a, is greatest at a = 2/3 and b = 1/3.
    graph = tl.trace(lambda a, b: a @ b - a @ a - b @ b + a.sum(), [0.0] * 2, [0.0] * 2)
    assert verdicts(graph, [-1] * 4, [1] * 4, 2 / 3, 0.05) == ["sat", "unsat"]
