"""The installed command, as a process with workers."""

import os
import select
import signal
import subprocess
import sys
import time

import psutil
import pytest
from models import mlp_model, random_layers, vnnlib

pty = pytest.importorskip("pty")

VERIFY = "verify m.onnx p.vnnlib --workers 3 --certificate out.cert"
SUITE = "suite rows.csv --workers 2 --out out.csv"


@pytest.fixture
def start(tmp_path):
    (tmp_path / "m.onnx").write_bytes(mlp_model(random_layers(0, (200, 100, 100, 100, 1))))
    (tmp_path / "p.vnnlib").write_text(vnnlib([-1] * 200, [1] * 200, 1, "(>= Y_0 9)"))
    (tmp_path / "rows.csv").write_text("m.onnx,p.vnnlib,60\n" * 2)
    started = []

    def launch(line, stderr=subprocess.PIPE):
        command = [sys.executable, "-m", "torchlean", *line.split()]
        environment = os.environ | {"TERM": "xterm"}
        # A shell's background jobs inherit an ignored SIGINT.
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(
            psutil.Popen(
                command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, stderr=stderr
            )
        )
        signal.signal(signal.SIGINT, before)
        return started[-1]

    yield launch
    for process in started:
        if process.poll() is None:
            process.kill()
            process.communicate()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def busy_workers(process):
    eventually(lambda: sum(child.cpu_times().user > 0.5 for child in process.children()) == 2)
    return process.children(recursive=True)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("line", [VERIFY, SUITE])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_stops_every_worker_and_leaves_no_file(start, tmp_path, line, number):
    process = start(line)
    workers = busy_workers(process)
    process.send_signal(number)
    out, err = process.communicate(timeout=30)
    if number == signal.SIGINT:
        assert (process.returncode, out, err.strip()) == (130, b"", b"interrupted")
    eventually(lambda: all(map(has_ended, workers)))
    made = {path.name for path in tmp_path.iterdir()} - {"m.onnx", "p.vnnlib", "rows.csv"}
    assert not made


def test_a_killed_worker_is_replaced_and_the_search_goes_on(start):
    process = start(VERIFY + " --timeout 60")
    (victim := busy_workers(process)[0]).kill()
    eventually(lambda: victim not in process.children())
    assert victim not in busy_workers(process)
    assert process.poll() is None


def test_a_killed_worker_costs_a_suite_only_its_row(start, tmp_path):
    process = start(SUITE + " --timeout 5")
    busy_workers(process)[0].kill()
    out, _ = process.communicate(timeout=60)
    assert process.returncode == 1
    assert b"1 timeout, 1 error" in out


def test_progress_shows_on_a_terminal_only(start):
    screen, terminal = pty.openpty()
    start(VERIFY, terminal)
    shown = bytearray()

    def showing():
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return b"searching: " in shown

    eventually(showing)
    out, err = start(VERIFY + " --timeout 2").communicate(timeout=60)
    assert (out.split()[0], err) == (b"timeout", b"")
    os.close(screen)
    os.close(terminal)
