"""Limits hold for the whole call. How closely is measured by benchmarks/limits.py."""

import itertools
import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from models import DEMO, graph, mlp, mlp_model, model, node, prop, random_layers, vnnlib
from workspace import output, refusal, torchlean

import torchlean as tl
from torchlean import _deadline, _memory, _meter
from torchlean._budget import Budget
from torchlean._pool import available_cores
from torchlean._worker import Worker
from torchlean.ops._execute import run_float32

FILES = f"{DEMO}/brake.onnx {DEMO}/within_40m.vnnlib"
pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.fixture
def clock(monkeypatch):
    """A second passes each time that the clock is read, so a timeout counts the ticks."""
    counting = type("time", (), {"monotonic": itertools.count().__next__})
    for module in (_deadline, _meter):
        monkeypatch.setattr(module, "time", counting)


def write(name, contents):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())


@pytest.fixture(params=["many nodes", "many choices"])
def slow_to_read(request, empty_folder):
    """Each fails at its very end, so any other answer comes from a limit that held before."""
    chain = [node("Relu", f"x{at or ''}", f"x{at + 1}") for at in range(500)]
    choices = [f"(or (<= Y_0 {k}) (>= Y_0 {k + 1}))" for k in range(10)]
    if request.param == "many nodes":
        write("m.onnx", model([*chain, node("Unheard", "x500")], (1,)))
        write("p.vnnlib", vnnlib([0], [1], 1))
    else:
        write("m.onnx", model([node("Relu", "x")], (2,)))
        write("p.vnnlib", vnnlib([0], [1], 1, *choices))
    with pytest.raises(tl.InputError, match=r"Unheard|does not fit"):
        tl.verify("m.onnx", "p.vnnlib")


@pytest.mark.usefixtures("slow_to_read", "clock")
def test_time_runs_out_while_reading():
    result = tl.verify("m.onnx", "p.vnnlib", timeout=400)
    assert (result.verdict, "being read" in result.reason) == ("timeout", True)
    assert result.seconds < 410
    assert "Time ran out" in refusal("bounds m.onnx p.vnnlib --timeout 400")
    assert "Time ran out" in refusal("check m.onnx p.vnnlib absent.cert --timeout 400")


@pytest.mark.usefixtures("clock")
def test_time_runs_out_while_lowering():
    chain = [node("Relu", f"x{at or ''}", f"x{at + 1}") for at in range(500)]
    network = graph([*chain, node("Floor", "x500")], (2,))
    assert tl.verify(network, prop([0, 0], [1, 1], 2), timeout=700).verdict == "timeout"
    with pytest.raises(tl.InputError, match="Time ran out"):
        tl.bounds(network, [0, 0], [1, 1], timeout=700)
    with pytest.raises(tl.InputError, match="Time ran out before the first example"):
        tl.certify(network, [[0, 1]], [1], 0.1, timeout=700)


def test_a_limit_is_an_error_and_no_rejection():
    output(f"verify {FILES} --certificate p.cert")
    assert "Time ran out" in refusal(f"check {FILES} p.cert --timeout 1e-9")
    assert "memory limit" in refusal(f"check {FILES} p.cert --max-memory 0.01")
    assert "memory limit" in refusal(f"bounds {FILES} --max-memory 0.01")
    assert output(f"check {FILES} p.cert --timeout 100 --max-memory 1").startswith("accepted")


def test_lean_is_stopped_at_the_limit(lean, monkeypatch):
    output(f"verify {FILES} --certificate p.cert")
    write("sleeper", "#!/bin/sh\nexec sleep 600\n")
    Path("sleeper").chmod(0o700)
    monkeypatch.setattr("torchlean.lean._replay.executable", lambda _: "./sleeper")
    assert "Time ran out" in refusal(f"check {FILES} p.cert --lean --timeout 1")


def test_a_model_too_large_for_the_limit_is_refused_with_what_it_needs():
    write("m.onnx", mlp_model(random_layers(0, (2, 2500, 2500, 2))))
    claim = prop([0, 0], [0, 0], 2, "(>= Y_0 1e6)")
    result = tl.verify("m.onnx", claim, max_memory=0.25)
    assert result.verdict == "unknown"
    assert "before the search" in result.reason
    assert "GB at least" in result.reason
    with pytest.raises(tl.InputError, match=r"memory limit .* GB at least"):
        tl.certify("m.onnx", [[0, 0]], [0], 0, max_memory=0.25)
    assert tl.verify("m.onnx", claim, max_memory=0.6).verdict == "unsat"


def test_growth_that_no_estimate_foresaw_costs_a_worker_and_then_the_job(monkeypatch):
    monkeypatch.setattr("torchlean._pool._SOLO_SECONDS", 0)
    budget, used = Budget(60, 2, 1e9), {None: 80e6}
    monkeypatch.setattr(_memory, "resident_bytes", lambda pid=None: used.get(pid, 600e6))
    with budget.running():
        budget.pool._ready_workers()
        budget.cap.require(0)
        assert budget.plan.workers == 2
        used[None] = 500e6
        budget.cap.require(0)
        assert (budget.plan.workers, budget.pool._workers) == (1, [])
        with pytest.raises(_memory.OutOfMemory):
            budget.cap.require(600e6)


@pytest.mark.parametrize("workers", [8, 1000])
def test_many_workers_become_as_many_as_fit(workers):
    kernels = np.random.default_rng(0).normal(size=(2, 24, 24, 3, 3)) / 20
    layers = [node("Conv", "x a", "z", pads=[1] * 4), node("Relu", "z", "r")]
    layers += [node("Conv", "r b", "c", pads=[1] * 4), node("GlobalAveragePool", "c")]
    network = graph(layers, (1, 24, 40, 40), dict(zip("ab", kernels, strict=True)))
    x = np.ones((2, 24, 40, 40), "f4")
    label = run_float32(network, x[0].ravel()).argmax()
    limits = {"workers": workers, "max_memory": 0.7, "timeout": 100}
    assert tl.certify(network, x, [label] * 2, 1e-4, **limits).certified.all()
    assert tl.verify(network, tl.robustness(x[0], label, 1e-4), **limits).verdict == "unsat"


@pytest.fixture
def killed(monkeypatch, busy_workers):
    """The first worker to get a task is killed."""
    victims, submit = [], Worker.submit

    def fatal(worker, function, *arguments):
        if not victims and hasattr(worker, "_started"):
            victims.append(worker)
            os.kill(worker.pid, signal.SIGKILL)
        return submit(worker, function, *arguments)

    monkeypatch.setattr(Worker, "submit", fatal)
    return victims


@pytest.mark.parametrize("job", ["verify", "check", "certify"])
def test_a_killed_workers_share_is_done_again(job, request):
    network = mlp(random_layers(0, (5, 14, 14, 2)))
    x = np.float32(np.random.default_rng(0).choice([-1, 1], (200, 5)))
    claim = prop(
        [-1] * 5, [1] * 5, 2, f"(>= Y_0 {max(run_float32(network, row)[0] for row in x) + 0.1})"
    )
    certificate = tl.verify(network, claim, workers=1).certificate
    alone = tl.certify(network, x[:6], [0] * 6, 0.01, workers=1).verdicts
    victims = request.getfixturevalue("killed")
    if job == "verify":
        assert tl.verify(network, claim, workers=2).verdict == "unsat"
    elif job == "check":
        request.getfixturevalue("monkeypatch").setattr(
            "torchlean.api._arguments.available_cores", lambda: 2
        )
        assert tl.check(network, claim, certificate)
    else:
        assert tl.certify(network, x[:6], [0] * 6, 0.01, workers=2).verdicts == alone
    assert victims


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(("flag", "start"), [("", "unsat\n"), ("--json", '{"verdict": "unsat"')])
def test_a_full_disk_does_not_cost_the_verdict(flag, start):
    status, printed, error = torchlean(f"verify {FILES} --certificate /dev/full {flag}")
    assert (status, printed.startswith(start), "/dev/full" in printed) == (1, True, False)
    assert "No space left" in error


OVERLAPPING = f"""
import threading
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
import torchlean as tl
from torchlean.api import _verify

def threads():
    return [pool["num_threads"] for pool in threadpool_info()]

def held(judge, *rest):
    inside[judge.semantics].set()
    (first_ended if judge.semantics == "real" else inside["real"]).wait()
    return decide(judge, *rest)

inside, first_ended = {{"auto": threading.Event(), "real": threading.Event()}}, threading.Event()
before, decide, _verify.decide = threads(), _verify.decide, held
with ThreadPoolExecutor(2) as pool:
    first = pool.submit(tl.verify, *{FILES.split()})
    inside["auto"].wait()
    during = threads()
    second = pool.submit(tl.verify, *{FILES.split()}, semantics="real")
    first.result(), first_ended.set(), second.result()
    print(before, during, threads())
"""


@pytest.mark.skipif(available_cores() < 2, reason="BLAS has only one thread to begin with")
def test_calls_that_overlap_leave_blas_as_it_was():
    """The first to start is the first to end."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    command = [sys.executable, "-c", OVERLAPPING]
    assert subprocess.check_output(command, env=environment, timeout=60) == b"[2] [1] [2]\n"


@pytest.mark.parametrize(
    ("x", "eps", "warns"),
    [
        (np.uint8([[200, 3]]), 0.03, True),
        (np.float32([[200, 3]]), 0.03, True),
        (np.uint8([[200, 3]]), 8, False),
        (np.uint8([[1, 0]]), 0.03, False),
        (np.float32([[200.5, 3]]), 0.03, False),
    ],
)
def test_a_radius_in_other_units_than_the_pixels_gets_a_warning(x, eps, warns):
    with warnings.catch_warnings(record=True, action="always") as said:
        tl.certify(mlp([(np.eye(2), [0, 0])]), x, [0], eps)
        tl.robustness(x[0], 0, eps)
    assert ["units of x" in str(item.message) for item in said] == [True, True] * warns


def test_names_from_a_file_cannot_steer_a_terminal():
    escape = "\x1b]0;title\x07\x9b2J"
    write("named.onnx", model([node("Relu", "x", escape, name=escape)], (1,), outputs=escape))
    write("undefined.onnx", model([node("Relu", "x")], (1,), outputs=escape))
    shown = output("inspect named.onnx") + refusal("inspect undefined.onnx")
    shown += output(f"verify {FILES} --certificate '{escape}'")
    with pytest.raises(tl.InputError) as caught:
        tl.load("undefined.onnx")
    assert shown.count("title") >= 3
    assert not set(shown + str(caught.value)) & set("\x1b\x07\x9b")
