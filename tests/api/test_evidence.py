"""The folder of evidence, `audit`, the gates and the report."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from models import DEMO, mlp, mlp_model
from workspace import refusal, torchlean

import torchlean as tl
from torchlean.api import _evidence, _examining

IDENTITY = [(np.eye(4), np.zeros(4))]
X = np.float32([[1, 0, 0, 0], [0.5, 0.75, 0, 0], [0.5, 0.25, 0, 0], [0, 0, 0.1, 0.9]])
Y = np.array([0, 1, 2, 3])
CERTIFY = "certify m.onnx --x x.npy --y y.npy --workers 1"


@pytest.fixture
def files(empty_folder):
    Path("m.onnx").write_bytes(mlp_model(IDENTITY))
    np.save("x.npy", X)
    np.save("y.npy", Y)


@pytest.fixture
def folder(files, impatient):
    assert torchlean(f"{CERTIFY} --eps 0.2 --radii --certificates kept")[0] == 0
    return Path("kept")


def resealed(folder):
    """As a forger would, with sums that match."""
    findings = dict(
        map(_evidence.parsed_line, (folder / "results.jsonl").read_bytes().splitlines())
    )
    lines = (_evidence.sum_line(folder, name) for name in _evidence.all_files(findings))
    (folder / "SHA256SUMS").write_bytes(b"".join(lines))
    return tl.audit(folder)


def edit(folder, number, **changes):
    entries = list(map(json.loads, (folder / "results.jsonl").read_text().splitlines()))
    entries[number] |= changes
    (folder / "results.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))


def test_audit_needs_only_the_folder(folder):
    for name in ("m.onnx", "x.npy", "y.npy"):
        Path(name).unlink()
    folder.rename("moved")
    status, out, _ = torchlean("audit moved")
    assert (status, out.splitlines()[0]) == (0, "accepted")
    assert "Certified: 2 of 4 examples. With a counterexample: 2. Undecided: 0." in out
    assert "by at most 0.2 in each element" in out


@pytest.mark.parametrize(
    ("threat", "eps"),
    [
        ("l2", [0.1, 0.3, 0, 0.2]),
        ("l1", 0.3),
        ("pixels", [0, 1, 1, 0]),
        ("patch", [0, 1, 1, 0]),
        ("contrast", [0.5, 1.5, 0.1, 0.5]),
        (lambda x, p: x + p * tl.tensor([1.0, 0, 0, 0]), (0, 0.3)),
    ],
)
@pytest.mark.parametrize("semantics", ["float32", "real"])
def test_each_threat_leaves_evidence(threat, eps, semantics, tmp_path):
    settings = {"threat": threat, "clip": (0, 1), "std": 2, "semantics": semantics}
    found = tl.certify(mlp(IDENTITY), X, Y, eps, certificates=tmp_path, **settings)
    assert found.verdicts == ("unsat", "sat", "sat", "unsat")
    assert tl.audit(tmp_path).semantics == semantics
    assert tl.audit(tmp_path)
    assert "Example 1: class 1" in tl.views.show(found)._repr_html_()


def test_any_missing_or_altered_file_is_noticed(folder):
    paths = [path for path in folder.rglob("*") if path.is_file() and path.name != ".lock"]
    assert len(paths) == 12
    for path in paths:
        whole = path.read_bytes()
        middle = len(whole) // 2
        flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
        for damaged in (None, flipped, whole + b" ", whole[:-1], b""):
            path.unlink(missing_ok=True) if damaged is None else path.write_bytes(damaged)
            status, out, _ = torchlean("audit kept --workers 1")
            assert (status, out.splitlines()[0]) == (2, "rejected"), path
            assert path.name in out
        path.write_bytes(whole)
    assert tl.audit(folder)
    shutil.copy(folder / "certificates/000000.cert", folder / "certificates/000002.cert")
    assert "belongs to no result" in tl.audit(folder).reason


def test_a_false_verdict_with_matching_sums(folder):
    shutil.copy(folder / "certificates/000000.cert", folder / "certificates/000001.cert")
    edit(folder, 1, verdict="unsat")
    assert "Example 1 is not shown: its certificate proves nothing" in resealed(folder).reason


@pytest.mark.parametrize(
    ("number", "changes", "fault"),
    [
        (0, {"radius": "3/5"}, "its certificate proves nothing"),
        (0, {"radius": "-1"}, "negative"),
        (2, {"correct": True}, "prediction"),
    ],
)
def test_a_false_figure_with_matching_sums(folder, number, changes, fault):
    edit(folder, number, **changes)
    outcome = resealed(folder)
    assert not outcome
    assert fault in outcome.reason


@pytest.mark.parametrize("inputs", [X[1].tolist(), [1.0, 0.0, 0.0, 0.0], [0.5]])
def test_a_false_counterexample_with_matching_sums(folder, inputs):
    (folder / "counterexamples/000001.json").write_text(json.dumps({"inputs": inputs}))
    assert "Example 1 is not shown: its counterexample" in resealed(folder).reason


def test_an_example_left_out_with_matching_sums(folder):
    lines = (folder / "results.jsonl").read_text().splitlines(keepends=True)
    (folder / "results.jsonl").write_text("".join(lines[:2] + lines[3:]))
    assert "each of the 4 examples" in resealed(folder).reason


def test_a_real_proof_does_not_pass_for_a_float32_one(folder):
    tl.certify("m.onnx", X, Y, 0.2, certificates="real", semantics="real")
    shutil.copy("real/certificates/000000.cert", folder / "certificates")
    assert "no certificate in" in resealed(folder).reason


def test_what_is_no_evidence(files):
    assert "no such folder" in refusal("audit absent")
    assert "holds no evidence" in refusal("audit .")


def test_other_evidence_is_never_overwritten(folder):
    assert "other examples or settings" in refusal(f"{CERTIFY} --eps 0.3 --certificates kept")
    assert "another model" in refusal(f"{CERTIFY} --eps 0.2 --std 2 --certificates kept")
    np.save("x.npy", X / 2)
    assert "other examples" in refusal(f"{CERTIFY} --eps 0.2 --certificates kept")
    assert tl.audit(folder)
    Path("model.graph").write_text("mine")
    assert "holds a file model.graph" in refusal(f"{CERTIFY} --eps 0.2 --certificates .")


@pytest.fixture
def searches(monkeypatch):
    made, decide = [], _examining.decide
    monkeypatch.setattr(_examining, "decide", lambda *a, **k: made.append(1) or decide(*a, **k))
    return made


def test_a_run_goes_on_after_a_kill(files, searches):
    np.save("x.npy", x := np.tile(X, (60, 1)))
    np.save("y.npy", y := np.tile(Y, 60))
    command = [
        sys.executable,
        "-m",
        "torchlean",
        *f"{CERTIFY} --eps 0.2 --certificates kept".split(),
    ]
    results = Path("kept/results.jsonl")
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (results.exists() and results.stat().st_size > 2000):
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "run it again" in tl.audit("kept").reason
    done = results.read_text().count("\n")
    results.write_text(results.read_text() + '{"example": 2')
    found = tl.certify("m.onnx", x, y, 0.2, certificates="kept", workers=1)
    assert found.verdicts == ("unsat", "sat", "sat", "unsat") * 60
    assert found.witnesses[1].inputs[0] >= found.witnesses[1].inputs[1]
    assert len(searches) == 240 - done
    assert tl.audit("kept", workers=1)


def test_what_a_folder_says_is_replayed_before_it_counts(files, searches):
    settings = {"certificates": (folder := Path("kept")), "workers": 1}
    assert set(tl.certify("m.onnx", X[::3], Y[::3], 0.2, timeout=1e-9, **settings).verdicts) == {
        "timeout"
    }
    assert tl.certify("m.onnx", X[::3], Y[::3], 0.2, **settings).certified.all()
    shutil.rmtree(folder)
    verdicts = tl.certify("m.onnx", X, Y, 0.2, **settings).verdicts
    shutil.copy(folder / "certificates/000000.cert", folder / "certificates/000001.cert")
    edit(folder, 1, verdict="unsat")
    (folder / "certificates/000003.cert").unlink()
    searches.clear()
    assert tl.certify("m.onnx", X, Y, 0.2, **settings).verdicts == verdicts
    assert len(searches) == 2
    assert tl.audit(folder)


def test_on_a_cluster(files, searches):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}
    np.save("x.npy", np.tile(X, (30, 1)))
    np.save("y.npy", np.tile(Y, 30))
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        line = f"{CERTIFY} --eps 0.2 --json --certificates kept"
        status, out, _ = torchlean(f"{line} --scheduler {cluster.scheduler_address}")
    assert (status, json.loads(out)["verdicts"]) == (0, ["unsat", "sat", "sat", "unsat"] * 30)
    assert len(searches) < 120
    assert tl.audit("kept", workers=1)


def test_audit_in_lean(files, lean):
    tl.certify("m.onnx", X, Y, 0.2, certificates="kept")
    status, out, _ = torchlean("audit kept --lean --workers 1")
    assert (status, "Lean checked" in out) == (0, True)
    shutil.copy("kept/certificates/000000.cert", "kept/certificates/000003.cert")
    resealed(Path("kept"))
    assert torchlean("audit kept --lean --workers 1")[0] == 2


@pytest.mark.parametrize(
    ("share", "status"),
    [("0.5", 0), ("50%", 0), ("0", 0), ("0.5001", 2), ("1", 2), ("90", 1), ("nan", 1)],
)
def test_the_least_share(files, share, status):
    assert torchlean(f"{CERTIFY} --eps 0.2 --min-certified {share}")[0] == status


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        ("within_40m.vnnlib --expect unsat", 0),
        ("within_40m.vnnlib --expect sat", 2),
        ("within_50m.vnnlib --expect sat", 0),
        ("within_50m.vnnlib --expect unsat", 2),
        ("within_40m.vnnlib --expect unsat --timeout 1e-9", 2),
        ("within_50m.vnnlib --expect sat --timeout 1e-9", 2),
    ],
)
def test_the_expected_verdict(rest, status, monkeypatch):
    monkeypatch.chdir(DEMO)
    assert torchlean(f"verify brake.onnx {rest}")[0] == status


def test_a_radius_for_each_example_from_a_file(files):
    np.save("eps.npy", [0.6, 0.1, 0, 0.3])
    answer = json.loads(torchlean(f"{CERTIFY} --eps eps.npy --json")[1])
    assert (answer["verdicts"], answer["eps"][0]) == (["sat", "unsat", "sat", "unsat"], 0.6)
    assert "at their own radii" in torchlean(f"{CERTIFY} --eps eps.npy")[1]


def test_the_report(files):
    import base64
    import io

    from PIL import Image

    x = np.zeros((3, 8, 8), np.float32)
    x[:, 0, :2] = [1, 0], [0.5, 0.75], [0.5, 0.25]
    np.save("x.npy", x)
    np.save("y.npy", [0, 1, 1])
    Path("<b>.onnx").write_bytes(mlp_model([(np.eye(64, 2), np.zeros(2))]))
    line = "certify <b>.onnx --x x.npy --y y.npy --eps 0.2 --clip 0 1 --report"
    assert "must end in .html" in refusal(f"{line} r.txt")
    assert "there is no folder" in refusal(f"{line} absent/r.html")
    status, out, _ = torchlean(f"{line} kept/r.html --certificates kept")
    assert (status, "largest" in out, tl.audit("kept").accepted) == (0, False, True)
    page = Path("kept/r.html").read_text()
    assert "&lt;b&gt;.onnx" in page
    assert "<b>.onnx" not in page
    assert not re.search(r"<script|<link|https?:|url\(", page)
    assert "1 of 3 examples are certified" in page
    assert "<tr><td>1</td><td>2</td><td>0</td><td>0</td><td>1</td><td>1</td><td>0.0%</td>" in page
    assert "Example 1: class 1 is taken for 0" in page
    sources = re.findall(r'src="data:image/png;base64,([^"]+)"', page)
    images = [np.array(Image.open(io.BytesIO(base64.b64decode(source)))) for source in sources]
    assert (len(images), page.count("<img"), images[2].shape) == (6, 6, (8, 8, 3))
    assert np.array_equal(images[0] > 0, x[1] > 0)


def test_the_curve_of_a_report():
    found = tl.certify(mlp(IDENTITY), X, Y, 0.2, radii="coarse")
    assert found.radii.tolist() == [0.2, 0.1, 0, 0.2]
    radii, shares = tl.views.show(found)._curve()
    assert (radii.tolist(), shares.tolist()) == ([0, 0.1, 0.2], [0.75, 0.75, 0.5])
