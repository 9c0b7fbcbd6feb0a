"""Properties that carry their threat, in files; and modules that need an example."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from models import DEMO, mlp_model
from readers import damaged
from workspace import torchlean

import torchlean as tl
from torchlean import nn

X = [[0.9, 0.1], [0.2, 0]]
THREATS = {
    "linf": [[0.1, 0.2], [0, 0.1]],
    **{"l2": 0.3, "l1": 0.3, "pixels": 0, "patch": 0, "brightness": 0.1, "contrast": 0.1},
    (lambda x, p: x * p): (0.5, 1),
}


@pytest.fixture(autouse=True)
def _model(empty_folder):
    Path("m.onnx").write_bytes(mlp_model([(np.eye(4), np.zeros(4))]))


@pytest.mark.parametrize("threat", THREATS)
def test_a_saved_threat_is_the_same_claim(threat):
    prop = tl.robustness(X, 0, THREATS[threat], (0, 1), threat=threat)
    tl.save(prop, "p.property.gz")
    assert tl.load("p.property.gz") == prop
    assert torchlean("verify m.onnx p.property.gz --certificate p.cert")[0] == 0
    assert tl.check("m.onnx", prop, "p.cert")
    assert torchlean("check m.onnx p.property.gz p.cert")[0] == 0


def test_vnnlib_is_written_only_where_it_holds_the_claim():
    with pytest.raises(tl.InputError, match=r"p\.vnnlib: VNN-LIB cannot hold .*'l2'.*\.property"):
        tl.save(tl.robustness(X, 0, 0.1, threat="l2"), "p.vnnlib")
    assert not Path("p.vnnlib").exists()
    patch = tl.robustness(X, 0, 1, (0, 1), classes=4, threat="patch")
    tl.save(patch, "p.vnnlib")
    tl.save(tl.load("p.vnnlib"), "plain.property")
    assert tl.load("plain.property") == patch


def test_the_command_gives_a_witnesss_parameters():
    tl.save(tl.robustness(X, 0, 2, threat="contrast"), "p.property")
    witness = json.loads(torchlean("verify m.onnx p.property --json")[1])["witness"]
    assert (len(witness["inputs"]), witness["parameters"][0] <= -1) == (4, True)
    assert "parameters = [-" in torchlean("verify m.onnx p.property --picture w.html")[1]


@pytest.mark.parametrize("threat", ["l2", "patch", list(THREATS)[-1]])
def test_damage_is_an_input_error(threat):
    tl.save(tl.robustness(X, 0, THREATS[threat], (0, 1), threat=threat), path := Path("p.property"))
    whole, chance, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(300):
        path.write_bytes(damaged(whole, chance))
        try:
            tl.load(path)
        except tl.InputError:
            refused += 1
    assert refused > 200


def test_an_example_gives_a_module_its_shape():
    model, example = nn.Sequential(nn.Conv1d(2, 2, 1), nn.Flatten()), np.zeros((1, 2, 1), "f4")
    claim = tl.PropertyBuilder([0, 0], [1, 1], 2)
    prop = claim.always(claim.y[0] < 100)
    with pytest.raises(tl.InputError, match="example="):
        tl.verify(model, prop)
    certificate = tl.verify(model, prop, example=example).certificate
    assert tl.check(model, prop, certificate, example=example)
    tl.save(model, "module.graph", example=example)
    assert tl.check("module.graph", prop, certificate)
    ranges = tl.numerical_certificate(model, [0, 0], [1, 1], example=example)
    assert ranges.check(model, example=example)


def test_a_timeout_has_figures_and_a_picture(monkeypatch):
    def out_of_time(*_, **__):
        raise OutOfTime

    from torchlean._deadline import OutOfTime

    monkeypatch.setattr("torchlean.checker._judge.Judge.submit_proof", out_of_time)
    line = f"verify {DEMO}/brake.onnx {DEMO}/within_40m.vnnlib --json --picture t.png"
    status, out, _ = torchlean(line)
    answer = json.loads(out)
    assert (status, answer["progress"]["stage"]) == (3, "checking")
    assert "while the checker replayed" in answer["reason"]
    assert "%" not in answer["reason"]
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")
