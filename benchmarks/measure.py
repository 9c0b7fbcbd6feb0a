"""Timing a whole process, with its children."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import psutil

TORCHLEAN = str(Path(sys.executable).with_name("torchlean"))


class Measurement(NamedTuple):
    seconds: float
    megabytes: float
    """The peak, sampled at each `interval`, of all its processes' resident memory added up."""
    output: str
    killed: bool


def measure(command: list[str], limit: float | None = None, interval: float = 0.05) -> Measurement:
    peak, killed, ended = 0, False, threading.Event()
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)

        def watch() -> None:
            nonlocal peak, killed
            while not ended.wait(interval):
                with contextlib.suppress(psutil.Error):
                    root = psutil.Process(process.pid)
                    family = [root, *root.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                if limit is not None and time.monotonic() - started > limit:
                    killed = True
                    process.kill()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            process.wait()
            seconds = time.monotonic() - started
        finally:
            ended.set()
            watcher.join()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        return Measurement(seconds, peak / 1e6, output.read().decode(errors="replace"), killed)
