"""Modules in the place of graphs, loaders in the place of arrays, and bounds in bulk."""

import numpy as np
import pytest
import torch
from models import mlp, random_layers

import torchlean as tl
from torchlean import nn

LAYERS = random_layers(2, [3, 8, 6, 2])


@pytest.fixture(scope="module")
def convolutional():
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(1, 2, 3), torch.nn.BatchNorm2d(2), torch.nn.ReLU(), torch.nn.Dropout()
    return torch.nn.Sequential(*layers, torch.nn.Flatten(), torch.nn.Linear(8, 3))


def test_a_pytorch_module_is_taken_for_evaluation_and_keeps_its_mode(convolutional):
    x = torch.rand(4, 1, 4, 4, generator=torch.Generator().manual_seed(1))
    scores = convolutional.eval()(x).detach()
    convolutional.train()
    labels = scores.argmax(1)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, labels), 3)
    assert tl.certify(convolutional, loader, eps=1e-4).certified.all()
    prop = tl.robustness(x[0], labels[0], 1e-4, threat="l2")
    assert tl.check(convolutional, prop, tl.verify(convolutional, prop).certificate)
    lower, upper = tl.bounds(convolutional, x, x, batch=True)
    assert ((lower <= scores.numpy()) & (scores.numpy() <= upper) & (upper - lower < 1e-4)).all()
    assert all(part.training for part in convolutional.modules())


def test_a_module_of_another_shape_asks_for_an_example(convolutional):
    flat = np.zeros(16)
    with pytest.raises(tl.InputError, match=r"Sequential: on an input of shape \[16\].*example="):
        tl.bounds(convolutional, flat, flat)
    assert tl.bounds(convolutional, flat, flat, example=torch.zeros(1, 1, 4, 4))[0].shape == (1, 3)


def test_a_module_of_ours():
    model = nn.Linear(2, 2)
    model.load_state_dict({"weight": np.eye(2), "bias": np.zeros(2)})
    assert [tl.verify(model, tl.robustness([1, 0], 0, e)).verdict for e in (0.4, 0.6)] == [
        "unsat",
        "sat",
    ]
    assert np.allclose(tl.bounds(model, [0, 1], [2, 3]), [[0, 1], [2, 3]], atol=1e-5)


def test_loaders():
    model, x, y = (
        mlp([(np.eye(2), np.zeros(2))]),
        np.float32([[1, 0], [0.3, 0], [0, 1]]),
        np.array([0, 0, 1]),
    )
    for loader in ([(x[:2], y[:2]), (x[2:], y[2:])], zip(x, y, strict=True)):
        assert tl.certify(model, loader, 0.2).verdicts == ("unsat", "sat", "unsat")
    assert tl.certify(model, x, y, [0.6, 0.1, 0.4]).verdicts == ("sat", "unsat", "unsat")
    faults = {
        "y is missing": x,
        "no examples": [],
        "batch 1 of the loader: it must be a pair": [(x, y), x],
        "batch 1 of the loader: its examples have another shape": [(x, y), (x[:, :1], y)],
    }
    for message, loader in faults.items():
        with pytest.raises(tl.InputError, match=message):
            tl.certify(model, loader, eps=0.1)
    with pytest.raises(tl.InputError, match="eps is missing"):
        tl.certify(model, x, y)


@pytest.mark.parametrize("method", ["ibp", "crown", "alpha-crown"])
def test_a_batch_gives_what_its_boxes_do(method, monkeypatch):
    monkeypatch.setattr("torchlean.api._bounds._BATCH_ELEMENTS", 120)
    lows = np.random.default_rng(0).normal(size=(7, 3))
    lows[1], highs = lows[0], lows + np.arange(7)[:, None] / 4
    highs[1] = highs[0]
    together = tl.bounds(mlp(LAYERS), lows, highs, method=method, batch=True)
    alone = [tl.bounds(mlp(LAYERS), *box, method=method) for box in zip(lows, highs, strict=True)]
    assert together[0].shape == (7, 2)
    assert np.allclose(together, np.concatenate(alone, axis=1), rtol=1e-9, atol=1e-9)


def test_a_bad_box_of_a_batch_is_named():
    lows = np.zeros((3, 3))
    with pytest.raises(tl.InputError, match="box 2: lower exceeds upper"):
        tl.bounds(mlp(LAYERS), lows, lows - [[0], [0], [1]], batch=True)
    with pytest.raises(tl.InputError, match="one row for each box"):
        tl.bounds(mlp(LAYERS), lows, lows[:2], batch=True)


@pytest.mark.parametrize("method", ["ibp", "crown", "alpha-crown"])
def test_each_layer_is_enclosed(method):
    found = tl.layer_bounds(mlp(LAYERS), [-1] * 3, [1] * 3, method=method)
    assert list(found) == ["z0", "h1", "z1", "h2", "y"]
    value, values = (
        np.float32(np.random.default_rng(0).uniform(-1.5, 1.5, (5000, 3)).clip(-1, 1)),
        [],
    )
    for weight, bias in LAYERS:
        values += [value @ weight + bias, value := np.maximum(value @ weight + bias, 0)]
    for (lower, upper), value in zip(found.values(), values, strict=False):
        assert lower.shape == (1, value.shape[1])
        assert ((lower <= value) & (value <= upper)).all()
    assert np.allclose(found["z0"][1], np.abs(LAYERS[0][0]).sum(0) + LAYERS[0][1], atol=1e-5)
    assert np.allclose(
        found["y"], tl.bounds(mlp(LAYERS), [-1] * 3, [1] * 3, method=method), atol=0.02
    )


def test_linear_bounds_see_a_layer_cancel():
    graph = tl.trace(lambda x: ((x + 1) - x).exp() * 2, np.zeros(1, np.float32))
    found = tl.layer_bounds(graph, [0], [1], semantics="real")
    assert [name.split("#")[0] for name in found] == ["add", "sub", "exp", "mul"]
    assert np.allclose(list(found.values())[1:], [[[v]] * 2 for v in (1, np.e, 2 * np.e)])


def test_a_function_may_be_written_in_pytorch():
    controller = torch.nn.Linear(2, 2, bias=False).requires_grad_(True)
    controller.load_state_dict({"weight": torch.eye(2) / 2})
    proof = tl.proofs.reach(lambda x: torch.sin(controller(x)), [0, 0], [1, 1], steps=2, workers=1)
    assert 0.23 < proof.figures["upper"][2, 0] < 0.26
    threats = (lambda x, p: torch.clamp(x - p, 0, 1),) * 2
    props = map(lambda t, e: tl.robustness([0.5, 0.0], 0, (0, e), threat=t), threats, (0.49, 0.51))
    assert [tl.verify(controller, prop).verdict for prop in props] == ["unsat", "sat"]
