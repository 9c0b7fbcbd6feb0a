"""The search's inner loop on the card."""

import numpy as np
import pytest
from models import DEMO
from objectives import drawn_objectives, swept

import torchlean as tl
from torchlean import nn
from torchlean.cli._main import run
from torchlean.search import _device, _plain
from torchlean.search._ascent import ascend, evaluate

pytestmark = pytest.mark.usefixtures("cuda")

CONVOLUTIONAL = nn.Sequential(
    *(nn.Conv2d(1, 3, 3, 2), nn.ReLU(), nn.Residual(nn.Conv2d(3, 3, 3, padding=1))),
    *(nn.MaxPool2d(2), nn.Flatten(), nn.Linear(12, 9), nn.ReLU(), nn.Linear(9, 2)),
)
ATTENTION = nn.Sequential(nn.TransformerEncoderLayer(4, 2, 6, 0, "gelu"), nn.Tanh())


def rows_of(model, shape):
    random = np.random.default_rng(0)
    bounds = swept(tl.trace(model.initialize(0), np.zeros(shape, "f4")), random, 2, 0.02)
    asked = drawn_objectives(bounds, random, rows=8, depth=4)
    return bounds, _plain._rows(bounds, asked, _plain._cuts_by_step(bounds, asked))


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
        plain = ascend(bounds, rows, 5, np.inf, np.zeros(8))[1].bound
        bounds.budget.device = "cuda"
        np.testing.assert_allclose(
            ascend(bounds, rows, 5, np.inf, np.zeros(8))[1].bound, plain, 1e-2, 1e-2
        )


def test_no_matrix_of_a_relu_network_leaves_the_card(monkeypatch):
    bounds, rows = rows_of(CONVOLUTIONAL, (1, 1, 9, 9))
    view, place = _device.on_card(bounds)
    ranks, download = [], _device._device.download
    monkeypatch.setattr(_device._device, "download", lambda t: ranks.append(t.ndim) or download(t))
    assert isinstance(evaluate(view, rows, place).values[0], _device.OnCard)
    assert set(ranks) == {1}


@pytest.mark.parametrize(("name", "status"), [("within_40m", 0), ("within_50m", 2)])
def test_verdicts(name, status):
    files = [str(DEMO / "brake.onnx"), str(DEMO / f"{name}.vnnlib")]
    assert run(["verify", *files, "--device", "cuda", "--no-attack"]) == status
