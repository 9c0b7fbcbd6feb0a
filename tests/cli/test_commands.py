import json
import shutil

import numpy as np
import pytest
from models import DEMO, mlp_model, model, node, vnnlib
from oracle import reproduces

from torchlean.cli._main import run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder with the demo and some bad files."""
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    files = {
        "det.onnx": model([node("Det", "x", name="gate")], (2,)),
        "ratio.onnx": model([node("Div", "x z")], (2,), {"z": 0.0}),
        "nan.onnx": mlp_model([([[np.nan, 0], [0, 0]], [0, 0])]),
        "huge.onnx": mlp_model([([[3e38, 0], [0, 0]], [0, 0])]),
        "narrow.vnnlib": vnnlib([0], [1], 2).encode(),
        "empty.vnnlib": vnnlib([0, 2], [1, 1], 2).encode(),
        "open.vnnlib": vnnlib([0, 0], [1, 1], 2).replace("(<= X_1", "(<= X_0").encode(),
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    return lambda line: (run(line.split()), *capsys.readouterr())


def test_prove_then_check(cli):
    status, out, err = cli("verify brake.onnx within_40m.vnnlib --certificate p.cert --device cpu")
    assert (status, out.splitlines()[0], err) == (0, "unsat", "")
    assert "float32" in out
    status, out, _ = cli("check brake.onnx within_40m.vnnlib p.cert")
    assert (status, out.splitlines()[0]) == (0, "accepted")
    status, out, _ = cli("check brake.onnx within_50m.vnnlib p.cert")
    assert (status, out.splitlines()[0]) == (2, "rejected")


def test_a_real_proof_says_that_it_is_one(cli):
    cli("verify brake.onnx within_40m.vnnlib --certificate p.cert --semantics real")
    assert "nothing about float32" in cli("check brake.onnx within_40m.vnnlib p.cert")[1]


def test_a_counterexample(cli, tmp_path):
    status, out, _ = cli("verify brake.onnx within_50m.vnnlib --certificate p.cert")
    assert (status, out.splitlines()[0]) == (2, "sat")
    assert "X_1 = " in out
    assert not (tmp_path / "p.cert").exists()
    status, out, _ = cli("verify brake.onnx within_50m.vnnlib --json --no-attack")
    answer = json.loads(out)
    assert list(answer) == ["verdict", "semantics", "seconds", "reason", "witness", "covers"]
    assert (status, answer["verdict"], answer["witness"]["robust"]) == (2, "sat", True)
    assert reproduces(DEMO / "brake.onnx", DEMO / "within_50m.vnnlib", answer["witness"]["inputs"])


def test_undecided(cli):
    status, out, _ = cli("verify brake.onnx within_40m.vnnlib --timeout 1e-9 --json")
    assert (status, json.loads(out)["verdict"], json.loads(out)["witness"]) == (3, "timeout", None)


def test_an_empty_region_warns(cli):
    status, out, err = cli("verify brake.onnx empty.vnnlib")
    assert (status, out.splitlines()[0]) == (0, "unsat")
    assert err.startswith("warning: The input region is empty")
    assert "X_1" in err


def test_bounds(cli):
    status, out, _ = cli("bounds brake.onnx within_40m.vnnlib --json --method alpha-crown")
    found = json.loads(out)
    assert status == 0
    assert found["upper"][1] < found["lower"][0] < found["upper"][0]
    assert (
        f"Y_0 in [{found['lower'][0]}, "
        in cli("bounds brake.onnx within_40m.vnnlib --method alpha-crown")[1]
    )
    assert json.loads(cli("bounds huge.onnx within_40m.vnnlib --json")[1])["upper"] == [None, None]


def test_inspect_and_help(cli):
    assert "X_0 to X_1: 'gap_and_speed', float32 [1, 2]" in cli("inspect brake.onnx")[1]
    for command in (
        "verify",
        "check",
        "bounds",
        "suite",
        "inspect",
        "view",
        "data",
        "data burgers",
    ):
        status, out, _ = cli(f"{command} --help")
        assert (status, out.split()[0]) == (0, "Usage:")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("data", "Missing command"),
        ("--seed 1 verify", "takes its own flags"),
        ("verify brake.onnx", "Missing argument 'PROPERTY'"),
        ("verify brake.onnx within_40m.vnnlib --fast", "--fast"),
        ("verify brake.onnx within_40m.vnnlib --timeout nan", "not a positive number"),
        ("verify brake.onnx within_40m.vnnlib --workers 0", "--workers"),
        ("verify brake.onnx within_40m.vnnlib --device banana", "unknown device"),
        ("verify brake.onnx within_40m.vnnlib --certificate no/p.cert", "there is no folder no"),
        (
            "verify brake.onnx within_40m.vnnlib --certificate brake.onnx",
            "an input of this command",
        ),
        ("verify absent.onnx within_40m.vnnlib", "absent.onnx: cannot be read"),
        ("verify within_40m.vnnlib brake.onnx", "within_40m.vnnlib: not an ONNX model"),
        ("verify brake.onnx brake.onnx", "brake.onnx: it is not text"),
        ("verify det.onnx within_40m.vnnlib", "det.onnx: node 'gate' (Det)"),
        ("verify ratio.onnx within_40m.vnnlib", "ratio.onnx: node 'y' (div)"),
        ("verify nan.onnx within_40m.vnnlib", "'w0' holds NaN"),
        ("verify brake.onnx narrow.vnnlib", "narrow.vnnlib: the property does not fit the model"),
        ("verify brake.onnx open.vnnlib", "open.vnnlib: X_1 is unbounded"),
        ("check brake.onnx within_40m.vnnlib brake.onnx", "brake.onnx: not a certificate"),
        ("bounds brake.onnx empty.vnnlib", "empty.vnnlib: the input region is empty"),
        ("suite instances.csv", "--out"),
        ("suite within_40m.vnnlib --out r.csv", "within_40m.vnnlib: line 1"),
        ("suite instances.csv --out instances.csv", "an input of this command"),
        ("inspect .", "cannot be read"),
    ],
)
def test_bad_input_gets_one_line_and_status_1(cli, line, message):
    status, out, err = cli(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_a_crash_does_not_read_as_a_verdict(cli, monkeypatch):
    monkeypatch.setattr("torchlean.checker._replay._visit", lambda *_: 1 / 0)
    status, out, err = cli("verify brake.onnx within_40m.vnnlib")
    assert (status, out, err) == (1, "", "error: ZeroDivisionError: division by zero\n")
