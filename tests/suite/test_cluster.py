"""Suites that are interrupted, and suites on a local Dask cluster."""

import csv
import os
import shutil
import signal
import time

import numpy as np
import onnx
import pytest
from models import DEMO, mlp_model, model, node, random_layers, vnnlib

import torchlean as tl
from torchlean.cli._main import run
from torchlean.suite import _cluster, _run

pytest.importorskip("distributed")
from distributed import Client, LocalCluster

ROWS = ["brake.onnx,within_40m.vnnlib,30", "brake.onnx,within_50m.vnnlib,30"]
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 60}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as running:
        yield running


def launch(folder, rows, *options):
    (folder / "rows.csv").write_text("\n".join(rows))
    return run(["suite", "rows.csv", "--out", "r.csv", *options])


def verdicts(folder):
    return [row["verdict"] for row in csv.DictReader((folder / "r.csv").read_text().splitlines())]


@pytest.mark.parametrize(("change", "redone"), [("nothing", 2), ("semantics", 4), ("model", 4)])
def test_a_stopped_run_goes_on_where_it_was(folder, monkeypatch, change, redone):
    run_here, asked = _run.run_here, []

    def stopped(waiting, *rest):
        asked.append(len(waiting))
        for count, item in enumerate(run_here(waiting, *rest)):
            if len(asked) == 1 and count == 2:
                raise KeyboardInterrupt
            yield item

    monkeypatch.setattr(_run, "run_here", stopped)
    assert launch(folder, ROWS * 2, "--workers=1") == 130
    assert verdicts(folder) == ["unsat", "sat"]
    with (folder / "r.csv").open("a") as file:
        file.write("brake.onnx,within_40m.vnnlib,sat,0.1,,cut sho")
    if change == "model":
        os.utime("brake.onnx", (0, 0))
    assert launch(folder, ROWS * 2, *["--semantics=real"] * (change == "semantics")) == 0
    assert (asked, verdicts(folder)) == ([4, redone], ["unsat", "sat"] * 2)
    assert not list(folder.glob("*.unfinished"))


def test_a_killed_workers_rows_are_done_again(folder, cluster, monkeypatch):
    solve, marker = _cluster.solve, folder / "killed"

    def dying(row, *rest):
        if row == 2 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return solve(row, *rest)

    monkeypatch.setattr(_cluster, "_solve", dying)
    options = ["--scheduler", cluster.scheduler_address, "--certificates", "proofs"]
    assert launch(folder, ROWS * 3, *options) == 0
    assert marker.exists()
    assert verdicts(folder) == ["unsat", "sat"] * 3
    assert tl.check("brake.onnx", "within_40m.vnnlib", next((folder / "proofs").iterdir()))


def test_one_instance_is_shared_and_survives_a_killed_worker(folder, cluster, monkeypatch):
    layers = random_layers(np.random.default_rng(0), [4, 30, 30, 30, 1])
    (folder / "hard.onnx").write_bytes(mlp_model(layers))
    points = np.random.default_rng(0).choice([-1, -0.5, 0, 0.5, 1], (3000, 4)).astype("f4")
    outputs = tl.load("hard.onnx")(points).numpy()
    box = "".join(f"(declare-const X_{i} Real)(assert (<= -1 X_{i} 1))" for i in range(4))
    limit = outputs.max() + 0.1 * np.ptp(outputs)
    (folder / "hard.vnnlib").write_text(f"{box}(declare-const Y_0 Real)(assert (>= Y_0 {limit}))")
    with Client(cluster, set_as_default=False) as client:
        client.wait_for_workers(2)
        victim = min(client.run(os.getpid).values())
    submit, sent = _cluster.Pool.submit, []

    def counted(self, *task):
        sent.append(submit(self, *task))
        if len(sent) == 2:
            time.sleep(0.2)
            os.kill(victim, signal.SIGKILL)
        return sent[-1]

    monkeypatch.setattr(_cluster.Pool, "submit", counted)
    monkeypatch.setattr("torchlean._pool._SOLO_SECONDS", 0)
    assert (
        launch(folder, ["hard.onnx,hard.vnnlib,100"], "--scheduler", cluster.scheduler_address) == 0
    )
    assert len(sent) > 2
    assert verdicts(folder) == ["unsat"]


def test_a_bad_address_is_one_error_and_keeps_the_old_table(folder, capsys):
    (folder / "r.csv").write_text("old")
    assert launch(folder, ROWS, "--scheduler", "nonsense://") == 1
    assert "no Dask scheduler answers" in capsys.readouterr().err
    assert (folder / "r.csv").read_text() == "old"


def stopped_after_one_row(monkeypatch, meanwhile=lambda: None):
    def stopped(*arguments):
        yield next(ends := run_here(*arguments))
        ends.close()
        monkeypatch.setattr(_run, "run_here", run_here)
        meanwhile()
        raise KeyboardInterrupt

    run_here = _run.run_here
    monkeypatch.setattr(_run, "run_here", stopped)


def test_a_second_suite_may_not_write_the_same_table(folder, monkeypatch, capsys):
    (other := folder / "other").mkdir()
    for name in ("brake.onnx", "within_40m.vnnlib"):
        shutil.copy(name.replace("40", "50"), other / name)
    (other / "rows.csv").write_text(ROWS[0])
    second = []
    stopped_after_one_row(
        monkeypatch, lambda: second.append(run(["suite", "other/rows.csv", "--out", "./r.csv"]))
    )
    assert (launch(folder, ROWS, "--workers=1"), second) == (130, [1])
    assert "another suite is writing it" in capsys.readouterr().err
    assert run(["suite", "other/rows.csv", "--out", "r.csv"]) == 0
    assert verdicts(folder) == ["sat"]


def test_a_row_is_redone_if_its_external_weights_have_changed(folder, monkeypatch):
    proto = onnx.load_from_string(model([node("Add", "x w")], [1], {"w": [0.0]}))
    onnx.save(proto, "m.onnx", save_as_external_data=True, location="w.data", size_threshold=0)
    (folder / "p.vnnlib").write_text(vnnlib([0], [1], 1, "(>= Y_0 5)"))
    stopped_after_one_row(monkeypatch)
    assert launch(folder, rows := ["m.onnx,p.vnnlib,30", ROWS[0]], "--workers=1") == 130
    assert verdicts(folder) == ["unsat"]
    before = (folder / "w.data").stat()
    (folder / "w.data").write_bytes(np.float32(9).tobytes())
    os.utime("w.data", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert launch(folder, rows, "--workers=1") == 0
    assert verdicts(folder) == ["sat", "unsat"]


def test_a_scheduler_without_workers_is_named_and_waited_for(folder, monkeypatch):
    said = []
    with LocalCluster(n_workers=0, threads_per_worker=1, **LOCAL) as empty:
        monkeypatch.setattr(
            "torchlean.cli._main._say", lambda line: (said.append(line), empty.scale(1))
        )
        assert launch(folder, ROWS, "--scheduler", empty.scheduler_address) == 0
    assert any("the scheduler has no workers" in line for line in said)
    assert verdicts(folder) == ["unsat", "sat"]


def test_a_shared_search_that_kills_its_workers_costs_only_its_row(folder, cluster, monkeypatch):
    def doomed(pool, *task):
        return pool.client.submit(os._exit, 1, pure=False)

    (folder / "hard.onnx").write_bytes(mlp_model(random_layers(0, (200, 100, 100, 100, 1))))
    (folder / "hard.vnnlib").write_text(vnnlib([-1] * 200, [1] * 200, 1, "(>= Y_0 9)"))
    monkeypatch.setattr(_cluster.Pool, "submit", doomed)
    monkeypatch.setattr(Client, "nthreads", lambda _: {"many": 4})
    cluster.scheduler.allowed_failures = 0
    try:
        rows = ["hard.onnx,hard.vnnlib,100", ROWS[1]]
        assert launch(folder, rows, "--scheduler", cluster.scheduler_address) == 1
    finally:
        cluster.scheduler.allowed_failures = 3
    assert verdicts(folder) == ["error", "sat"]
