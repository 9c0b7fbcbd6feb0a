import csv
import gzip
import os
import shutil

import pytest
from models import DEMO

import torchlean as tl
from torchlean.cli._main import run
from torchlean.suite._instances import read_instances


@pytest.fixture
def suite(tmp_path):
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    (tmp_path / "packed.onnx.gz").write_bytes(gzip.compress((DEMO / "brake.onnx").read_bytes()))

    def launch(rows, *options):
        (tmp_path / "rows.csv").write_text(rows)
        status = run(
            ["suite", str(tmp_path / "rows.csv"), "--out", str(tmp_path / "r.csv"), *options]
        )
        return status, list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))

    return launch


def test_results_come_in_order_with_their_certificates(suite, tmp_path):
    rows = "packed.onnx,within_40m.vnnlib,30.0\nbrake.onnx,within_50m.vnnlib,30\n" * 2
    status, results = suite(rows, "--certificates", str(tmp_path / "proofs"), "--semantics", "real")
    assert status == 0
    assert list(results[0])[:4] == ["onnx", "vnnlib", "verdict", "seconds"]
    assert [(row["onnx"], row["verdict"]) for row in results] == [
        ("packed.onnx", "unsat"),
        ("brake.onnx", "sat"),
    ] * 2
    assert len(list((tmp_path / "proofs").iterdir())) == 2
    checked = tl.check(
        DEMO / "brake.onnx",
        DEMO / "within_40m.vnnlib",
        tmp_path / "proofs" / results[2]["certificate"],
    )
    assert (checked.accepted, checked.semantics) == (True, "real")


def test_an_error_costs_only_its_row(suite, capsys):
    status, results = suite(
        "absent.onnx,within_40m.vnnlib,30\nbrake.onnx,within_40m.vnnlib,30\n", "--workers", "1"
    )
    assert (status, [row["verdict"] for row in results]) == (1, ["error", "unsat"])
    assert "absent.onnx: cannot be read" in capsys.readouterr().err


def test_the_option_replaces_each_rows_timeout(suite):
    row = "brake.onnx,within_40m.vnnlib,1e-9\n"
    assert suite(row)[1][0]["verdict"] == "timeout"
    assert suite(row, "--timeout", "30")[1][0]["verdict"] == "unsat"


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")
def test_a_row_that_hangs_is_stopped(suite, tmp_path, monkeypatch):
    monkeypatch.setattr("torchlean.suite._run._GRACE_SECONDS", 1)
    os.mkfifo(tmp_path / "silent.onnx")
    _, results = suite(
        "silent.onnx,within_40m.vnnlib,0.1\nbrake.onnx,within_40m.vnnlib,30\n", "--workers", "1"
    )
    assert [row["verdict"] for row in results] == ["timeout", "unsat"]


def test_a_header_blank_rows_and_missing_timeouts(tmp_path):
    (tmp_path / "rows.csv").write_text(
        '\ufeffonnx,vnnlib,timeout\r\n\r\n"a,b.onnx", p.vnnlib\r\n,,\r\n', "utf-8"
    )
    assert [row[:3] for row in read_instances(tmp_path / "rows.csv")] == [
        ("a,b.onnx", "p.vnnlib", 300)
    ]


@pytest.mark.parametrize(
    ("text", "message"), [("", "no instance"), ("a,b,1\na,b,soon", "line 2: the timeout 'soon'")]
)
def test_a_bad_list(tmp_path, text, message):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(tl.InputError, match=message):
        read_instances(tmp_path / "rows.csv")
