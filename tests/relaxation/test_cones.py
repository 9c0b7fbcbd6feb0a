"""A pass over a cone, and the compiled convolution, give what the plain pass gives."""

import numpy as np
import pytest
from models import prop

import torchlean as tl
from torchlean import nn
from torchlean._budget import Budget
from torchlean.ir._interval import Interval
from torchlean.relaxation import _cone
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._lowering import lower
from torchlean.relaxation._pass import BoundPass, both_sides
from torchlean.search import _compiled
from torchlean.search._compiled import lower_for_search

SHAPE = (1, 2, 20, 17)


def networks():
    block = nn.Sequential(
        nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 4, (1, 3), padding=(0, 1))
    )
    layers = {
        "strided": [
            nn.Conv2d(4, 6, (2, 3), (2, 1), 1, groups=2),
            nn.ReLU(),
            nn.Conv2d(6, 9, 2, dilation=2),
        ],
        "residual": [nn.Residual(block), nn.BatchNorm2d(4)],
        "transposed": [nn.ConvTranspose2d(4, 3, (3, 2), (2, 3), 1, output_padding=1)],
        "pooled": [nn.MaxPool2d(3, 2, 1), nn.Tanh(), nn.AvgPool2d(2, 1, 1)],
    }
    return {
        name: nn.Sequential(nn.Conv2d(2, 4, 3), nn.ReLU(), *middle, nn.ReLU()).initialize(0).eval()
        for name, middle in layers.items()
    }


@pytest.fixture(params=networks())
def graph(request):
    return tl.trace(networks()[request.param], np.zeros(SHAPE, "f4"))


@np.errstate(invalid="ignore")
def test_cones_give_the_bounds_of_the_whole_program(graph, monkeypatch):
    monkeypatch.setattr(_cone, "_LEAST_SIDES", 8)
    program, random = lower(graph, "float32"), np.random.default_rng(0)
    centres = random.normal(size=(2, graph.input_size))
    bounds = BoundPass(program, Boxes(2, {0: Interval(centres - 0.1, centres + 0.1)}), Budget())
    in_cones = 0
    for step in bounds.sweep():
        sides = both_sides(random.random((2, program.steps[step].size)) < 0.05)
        whole = bounds.backward(step, sides.box, bounds.objective(step, sides)).bound
        seen = []
        for view, chosen, local in bounds.portions(step, sides):
            found = view.backward(step, local.box, view.objective(step, local)).bound
            np.testing.assert_allclose(found, whole[chosen], atol=1e-12)
            in_cones += view is not bounds and step > 2
            seen += chosen.tolist()
        assert sorted(seen) == list(range(len(whole)))
    assert in_cones > 3


@pytest.mark.parametrize("rows", [1, 19])
def test_the_compiled_convolution(graph, rows, monkeypatch):
    monkeypatch.setattr(_compiled, "_WORTH_COMPILING", 0)
    program, random = lower_for_search(graph, "real"), np.random.default_rng(0)
    for step in (step for step in program.steps if step.rule.is_local):
        part, source = step.rule.parts[-1], program.steps[step.sources[-1]]
        x, y = (random.normal(size=(rows, item.size)) for item in (source, step))
        np.testing.assert_allclose(
            part.apply(np.float32(x), part.weights), part.apply(x, part.weights), atol=1e-5
        )
        np.testing.assert_allclose(part.transpose(np.float32(y)), part.transpose(y), atol=1e-5)


def test_hints_from_cones_are_replayed_by_the_checker(monkeypatch):
    monkeypatch.setattr(_cone, "_LEAST_SIDES", 8)
    model = nn.Sequential(networks()["strided"], nn.Flatten(), nn.Linear(9 * 8 * 13, 1)).initialize(
        0
    )
    x = np.float32(np.random.default_rng(0).normal(size=SHAPE))
    graph = tl.trace(model, x)
    crown, alpha = (
        tl.bounds(graph, x - 0.1, x + 0.1, method=m)[1].item() for m in ("crown", "alpha-crown")
    )

    unsafe = prop(
        (x - 0.1).ravel(), (x + 0.1).ravel(), 1, f"(>= Y_0 {alpha + (crown - alpha) / 50})"
    )
    result = tl.verify(graph, unsafe, workers=1, timeout=60)
    assert result.verdict == "unsat"
    assert (result.certificate._tables["claim.kind"] < 2).any()
    assert tl.check(graph, unsafe, result.certificate)
