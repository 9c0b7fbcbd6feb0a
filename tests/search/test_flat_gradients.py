"""Counterexamples that true gradients do not lead to, confirmed by onnxruntime."""

import numpy as np
import pytest
from models import model, node, vnnlib
from oracle import meets_assertions, run_onnx

import torchlean as tl
from torchlean.formats._vnnlib import parse_vnnlib
from torchlean.search import _prover

SIZE = 200


@pytest.fixture(autouse=True)
def _no_help_from_bounds(monkeypatch):
    monkeypatch.setattr(_prover.Prover, "advance", lambda _: None)


def refuted(nodes, constants, assertion, tmp_path):
    onnx = model(nodes, (1, SIZE), {name: np.float32(value) for name, value in constants.items()})
    (tmp_path / "m.onnx").write_bytes(onnx)
    text = vnnlib([-1] * SIZE, [1] * SIZE, 2, assertion)
    result = tl.verify(tmp_path / "m.onnx", parse_vnnlib(text), timeout=30, workers=1)
    assert result.verdict == "sat"
    return meets_assertions(text, result.witness.inputs, run_onnx(onnx, result.witness.inputs))


def test_behind_signs_and_a_saturated_softmax(tmp_path):
    """Nine in ten of the signs must agree with a secret, which chance never brings about."""
    secret = np.random.default_rng(0).choice([-1, 1], SIZE)
    constants = {"w": 10 * np.stack([secret, 0 * secret], 1), "b": [0, 8 * SIZE], "t": 0.3 * secret}
    nodes = [
        node("Sub", "x t", "d"),
        node("Sign", "d", "s"),
        node("Gemm", "s w b", "z"),
        node("Softmax", "z"),
    ]
    assert refuted(nodes, constants, "(>= Y_0 Y_1)", tmp_path)


@pytest.mark.parametrize("squash", ["Softmax", "Sigmoid", "Tanh"])
def test_behind_a_saturated_output(squash, tmp_path):
    secret = np.random.default_rng(1).choice([-1, 1], SIZE)
    constants = {"w": 10 * np.stack([secret, 0 * secret], 1), "b": [-9 * SIZE, 0]}
    assert refuted(
        [node("Gemm", "x w b", "z"), node(squash, "z")], constants, "(>= Y_0 Y_1)", tmp_path
    )
