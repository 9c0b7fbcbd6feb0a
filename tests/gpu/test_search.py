"""The search's inner loop on the card."""

import numpy as np
import pytest
from models import DEMO

import torchlean as tl
from torchlean import nn
from torchlean._budget import Budget
from torchlean.cli._main import run
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._pass import BoundPass, both_sides
from torchlean.search import _device
from torchlean.search._ascent import ascend, evaluate
from torchlean.search._compiled import lower_for_search
from torchlean.search._rows import cut_columns, side_rows

pytestmark = pytest.mark.usefixtures("cuda")

CONVOLUTIONAL = nn.Sequential(
    *(nn.Conv2d(1, 3, 3, 2), nn.ReLU(), nn.Residual(nn.Conv2d(3, 3, 3, padding=1))),
    *(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 9), nn.ReLU(), nn.Linear(9, 2)),
)
ATTENTION = nn.Sequential(nn.TransformerEncoderLayer(4, 2, 6, 0, "gelu"), nn.Tanh())


def rows_of(model, shape):
    centre = np.float32(np.random.default_rng(0).normal(size=shape))
    program = lower_for_search(tl.trace(model.initialize(0), centre), "float32")
    centres = centre.reshape(1, -1) + np.float32([[0], [0.01]])
    bounds = BoundPass(program, Boxes(2, {0: Interval(centres - 0.02, centres + 0.02)}), Budget())
    for step in bounds.sweep():
        bounds.tighten(step, both_sides(bounds.loose(step)))
    cuts = np.zeros((2, max(span.stop for span in cut_columns(program).values())), np.int8)
    cuts[:, ::5] = 1
    sides = both_sides(np.ones((2, program.steps[program.output].size), bool))
    return bounds, side_rows(bounds, program.output, sides, cuts)


@pytest.mark.parametrize(
    ("model", "shape"), [(CONVOLUTIONAL, (1, 1, 9, 9)), (ATTENTION, (2, 1, 4))]
)
def test_the_same_code_finds_the_same_bounds(model, shape):
    with np.errstate(all="ignore"):
        bounds, rows = rows_of(model, shape)
        view, place = _device.on_card(bounds)
        np.testing.assert_allclose(
            evaluate(view, rows, place).bound, evaluate(bounds, rows).bound, 1e-4, 1e-5
        )
        plain = ascend(bounds, rows, 5, np.inf)[1].bound
        bounds.budget.device = "cuda"
        np.testing.assert_allclose(ascend(bounds, rows, 5, np.inf)[1].bound, plain, 1e-2, 1e-2)


def test_no_matrix_of_a_relu_network_leaves_the_card(monkeypatch):
    bounds, rows = rows_of(CONVOLUTIONAL, (1, 1, 9, 9))
    view, place = _device.on_card(bounds)
    ranks, download = [], _device._device.download
    monkeypatch.setattr(_device._device, "download", lambda t: ranks.append(t.ndim) or download(t))
    assert isinstance(evaluate(view, rows, place).point, _device.OnCard)
    assert set(ranks) == {1}


@pytest.mark.parametrize(("name", "status"), [("within_40m", 0), ("within_50m", 2)])
def test_verdicts(name, status):
    files = [str(DEMO / "brake.onnx"), str(DEMO / f"{name}.vnnlib")]
    assert run(["verify", *files, "--device", "cuda", "--no-attack"]) == status
