"""Every op's forward and backward kernels, and generated ones, under NVIDIA's compute-sanitizer."""

import os
import shutil
import subprocess
import sys

import pytest

WORKLOAD = """
import sys
from test_against_pytorch import OP_CASES, our_results
import torchlean as tl
from torchlean import backends

for deterministic, mode in ((False, "typed-graph"), (True, "eager")):
    backends.set_deterministic(deterministic)
    with backends.use(sys.argv[1]):
        for case in OP_CASES.values():
            our_results(case, mode)
device = backends.profile(sys.argv[1]).device
for dtype in ("float32", tl.floats.binary128):
    tl.run(lambda v: v / 3 if v < 5 else v * v, tl.arange(300.0).to(dtype), device=device)
print("the workload finished")
"""


def run_workload(profile, *wrapper):
    # PyTorch's own allocator would hide an overrun inside one of its large blocks.
    settings = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    command = [*wrapper, sys.executable, "-c", WORKLOAD, profile]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    assert "the workload finished" in done.stdout


@pytest.mark.gpu
@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "initcheck", "synccheck"])
def test_the_sanitizer_finds_nothing(tool):
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None:
        pytest.skip("compute-sanitizer is not on the PATH")
    run_workload("checked_cuda", sanitizer, "--tool", tool, "--error-exitcode", "1")


def test_the_workload_runs_on_the_cpu():
    run_workload("aten_cpu")
