import csv
import gzip
import json
import os
import shutil

import pytest
from models import DEMO, mlp_model, random_layers, vnnlib
from oracle import reproduces

import torchlean as tl
from torchlean.cli._main import run
from torchlean.suite import _run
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


def listed(tmp_path, text, *options):
    (tmp_path / "rows.csv").write_text(text)
    return [row[:3] for row in read_instances(tmp_path / "rows.csv", *options)]


@pytest.mark.parametrize("first", ["m.onnx;b.vnnlib", "m.onnx b.vnnlib 5", "m.onnx", "m.onnx\tb"])
def test_a_row_with_another_separator_is_no_title(tmp_path, first):
    with pytest.raises(tl.InputError, match="line 1: expected onnx,vnnlib"):
        listed(tmp_path, f"{first}\nm.onnx,a.vnnlib,5\n")


@pytest.mark.parametrize(
    "text",
    [
        "m.onnx,b.vnnlib,5\nm.onnx,a.vnnlib,5,slow; retry\n",
        "m.onnx,b.vnnlib,5,slow; retry\nm.onnx,a.vnnlib,5\n",
        "m.onnx;b.vnnlib;5,0\nm.onnx;a.vnnlib;5;slow, retry\n",
        "Runs of m.onnx in May\nm.onnx,b.vnnlib,5\nm.onnx,a.vnnlib,5\n",
        "onnx,vnnlib,id,timeout\nm.onnx,b.vnnlib,1,5\nm.onnx,a.vnnlib,2,5\n",
        "Seconds;VNNLIB;ONNX\n5;b.vnnlib;m.onnx\n5;a.vnnlib;m.onnx\n",
        "onnx,vnnlib,best_seconds,time_limit\nm.onnx,b.vnnlib,1,5\nm.onnx,a.vnnlib,2,5\n",
        "onnx,vnnlib\nm.onnx,b.vnnlib,5\nm.onnx,a.vnnlib,5\n",
    ],
)
def test_the_same_two_rows(tmp_path, text):
    assert listed(tmp_path, text) == [("m.onnx", "b.vnnlib", 5), ("m.onnx", "a.vnnlib", 5)]


def test_a_column_of_another_name_is_not_the_timeout(tmp_path):
    with pytest.warns(UserWarning, match="no column is named timeout"):
        assert listed(tmp_path, "onnx,vnnlib,id\nm.onnx,a.vnnlib,1\n")[0][2] == 300


def test_what_is_ambiguous_can_be_said(suite, tmp_path):
    with pytest.raises(tl.InputError, match="--decimal"):
        listed(tmp_path, row := "brake.onnx;within_40m.vnnlib;1.200\n")
    assert listed(tmp_path, row, None, ",")[0][2] == 1200
    assert suite("brake.onnx,within_40m.vnnlib,30,a; b\n", "--separator", ",")[0] == 0


def test_each_counterexample_is_kept(suite, tmp_path):
    _, results = suite("brake.onnx,within_50m.vnnlib,30\n" * 2)
    assert len({row["witness"] for row in results}) == 2
    for row in results:
        kept = json.loads((tmp_path / "r.csv.witnesses" / row["witness"]).read_text())
        assert (kept["format"], kept["version"], kept["robust"]) == ("torchlean-witness", 1, True)
        assert reproduces(DEMO / "brake.onnx", DEMO / "within_50m.vnnlib", kept["inputs"])


def test_a_verdict_outlives_its_unwritten_certificate(suite, tmp_path, capsys):
    (tmp_path / "proofs" / "1-brake-within_40m.cert").mkdir(parents=True)
    status, (row,) = suite("brake.onnx,within_40m.vnnlib\n", "--certificates", f"{tmp_path}/proofs")
    assert (status, row["verdict"], row["certificate"]) == (1, "unsat", "")
    assert "cannot be written" in capsys.readouterr().err


def test_names_stay_text_in_the_results(suite, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("=1+1,@a\x1b[2J.vnnlib,5\n")
    assert run(["suite", "rows.csv", "--out", "r.csv"]) == 1
    (row,) = csv.DictReader((tmp_path / "r.csv").read_text().splitlines())
    assert (row["onnx"], row["vnnlib"]) == ("'=1+1", "'@a [2J.vnnlib")
    assert row["reason"].startswith("'=1+1: cannot be read")


def test_a_row_that_lacks_memory_beside_others_is_done_alone(suite, tmp_path, monkeypatch):
    """Its weights take 25 MB, and bounding them about ten times that."""
    (tmp_path / "wide.onnx").write_bytes(mlp_model(random_layers(0, (1, 2500, 2500, 1))))
    (tmp_path / "wide.vnnlib").write_text(vnnlib([0], [0], 1, "(>= Y_0 1e6)"))
    shares, side_by_side = [], _run._side_by_side

    def spied(instances, settings, at_once):
        shares.append((len(instances), at_once))
        return side_by_side(instances, settings, at_once)

    monkeypatch.setattr(_run, "_side_by_side", spied)
    rows = "wide.onnx,wide.vnnlib,60\nbrake.onnx,within_40m.vnnlib,60\n" * 2
    _, results = suite(rows, "--workers", "64", "--max-memory", "0.59")
    assert [row["verdict"] for row in results] == ["unsat"] * 4
    assert shares == [(4, 2), (2, 1)]
