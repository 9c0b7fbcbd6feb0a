"""The examples whose results are known beforehand."""

import ast
import re
import runpy

import numpy as np
import pytest
from workspace import losses, number, output, refusal

pytestmark = pytest.mark.usefixtures("empty_folder")

EXPECTED = {
    "quickstart_tensors": ["[[5, 14], [14, 50]]", "Fraction(2, 3)", "(-2+1j)"],
    "quickstart_autograd": ["= 4.666667", "[0.666667, 1.333333, 2.000000]"],
    "complex_regression 50 new/line.safetensors": ["2.906250", "7.499893+4.749932i", "identical"],
    "dqn_replay": ["stored=2 sampled=4", "mse=0.917800", "huber=0.452500", "soft_update=1.000000"],
    "factorizations": [
        "[PASS] Cholesky",
        "[PASS] QR: Q^T",
        "[PASS-NEG] Cholesky",
        "[PASS-NEG] Q^T",
    ],
    "transcendentals": ["[PASS] d/dx exp(-2x) at 0.5 = -0.735759", "[PASS-NEG] d/dx 3x+1"],
    "autograd_transforms": [
        "x^2 = [[1.000000, 0.000000], [0.000000, -2.400000]]",
        "mean(x^2) = [[1.000000, 0.000000], [0.000000, 1.000000]]",
        "detach = [0.000000, 0.000000]",
        "mixed derivative of tanh at 0 = [0.000000, 0.000000]",
        "third derivative of tanh at 0 = [-2.000000, 0.000000]",
    ],
    "floats_arb_ieee_compare": ["1.64872127070013", "software  [0.707106769, 1.41421366]"],
    "float32_semantics": ["largest difference = 0.000000e+00"],
    "graphspec": ["residual: input[1, 4] -> gemm[1, 4] -> relu[1, 4] -> add[1, 4]", "steps=3"],
    "ir_axis_ops": ["concat[2, 8, 4]", "softmax[2, 3, 4]"],
    "one_semantic_universe --samples 7": ["consistency: 7/7 samples"],
}


@pytest.mark.parametrize("line", EXPECTED)
def test_what_it_prints(line):
    printed = output(line)
    assert [text for text in EXPECTED[line] if text not in printed] == []
    assert output(line) == printed


def listed(name, text):
    return np.array(ast.literal_eval(re.search(rf"{name} ?= ?(\[.*\])", text)[1]))


def test_the_linear_models_gradient():
    printed = output("quickstart_autograd --seed 4")
    residual = listed("prediction", printed).item() - 0.25
    assert number("loss", printed) == pytest.approx(residual**2, abs=1e-5)
    assert listed("weight", printed)[0] == pytest.approx([residual, -2 * residual], abs=1e-5)


def test_softmax_runs_along_the_axis_asked_for():
    assert listed("column", output("ir_axis_ops")).sum() == pytest.approx(1, abs=1e-5)


def test_a_graph_trains_in_software_too():
    before, after = losses(output("graphspec --arithmetic ieee"))
    assert after < before


def test_the_numerical_certificate():
    rows = ["base certificate", "base IEEE replay", "tampered range rejected"]
    rows += ["two-layer MLP certificate", "two-layer MLP IEEE replay"]
    assert output("numerical_certificate").splitlines() == [
        "TorchLean numerical runtime certificate",
        *(f"  ok  {row}" for row in rows),
        "All numerical certificate checks passed.",
    ]


def test_a_failed_check_fails_the_command(monkeypatch):
    monkeypatch.setattr("torchlean.Tensor.exp", lambda x: x)
    assert "a numeric check failed: d/dx exp(x)" in refusal("transcendentals")


def printed_by(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    return np.ravel(ast.literal_eval(capsys.readouterr().out))


@pytest.mark.parametrize(
    "arch", ["mlp", "linear", "sum", "autoencoder", "mha", "mha-mask", "transformer"]
)
def test_the_printed_script_runs_in_pytorch(arch, tmp_path, capsys):
    script = output(f"torch_ir_pytorch --arch {arch} --seed 2 --show-backend")
    (tmp_path / "script.py").write_text(script)
    ours = np.ravel(ast.literal_eval(script.rpartition("result: ")[2]))
    assert printed_by(tmp_path / "script.py", capsys) == pytest.approx(ours, abs=1e-5)


@pytest.mark.parametrize("model", ["mlp", "cnn", "transformer"])
def test_the_round_trip(model, capsys):
    assert "export first" in refusal(f"pytorch_roundtrip --model {model} --action import")
    ours = listed("output", output(f"pytorch_roundtrip --model {model} --seed 1"))
    again = listed("output", output(f"pytorch_roundtrip --model {model} --action import"))
    theirs = printed_by(f"data/examples/pytorch/{model}_with_weights.py", capsys)
    assert (again == ours).all()
    assert theirs == pytest.approx(ours, abs=1e-4)


@pytest.mark.parametrize(
    ("model", "name", "expected"),
    [
        ("mlp", "mlp", [1]),
        ("cnn", "cnn", [0.999962, 0.500014]),
        ("transformer", "transformer_encoder", None),
    ],
)
def test_torchleans_own_weights(data, model, name, expected):
    weights = data / f"torchlean/pytorch_roundtrip/{name}.json"
    line = f"pytorch_roundtrip --action import --weights {weights}"
    found = listed("output", output(f"{line} --model {model}"))
    assert found == pytest.approx(expected, abs=2e-6) if expected else np.isfinite(found).sum() == 2
    assert f"{name}.json" in refusal(f"{line} --model {'cnn' if model == 'mlp' else 'mlp'}")
