"""The tests can be run on a GPU host, which brings its own PyTorch and may have no registry."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
ABSENT = ["gmpy2", "flint", "dask", "distributed", "softfloatpy", "gymnasium", "ale_py", "vnnlib"]


def test_the_offline_target_reaches_the_card_without_the_optional_libraries(tmp_path):
    hide = f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))"
    (tmp_path / "sitecustomize.py").write_text(hide)
    done = subprocess.run(
        [
            "make",
            "test-gpu-offline",
            f"PYTHON={sys.executable}",
            "PYTEST_ARGS=-x -p no:cacheprovider",
        ],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert "could not import 'gmpy2'" in done.stdout
    assert "pip install" not in done.stdout
    assert "ERROR collecting" not in done.stdout
    assert re.search(r"ERROR at setup of test_\w+.*\n.*CUDA", done.stdout), done.stdout[-2000:]


def test_no_pin_can_contradict_those_of_pytorchs_cuda_builds():
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    assert [line for line in lines if line.startswith(("nvidia-", "triton", "cuda-toolkit"))] == []
