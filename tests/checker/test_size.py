"""What a check loads is what a reader has to audit."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from models import DEMO

import torchlean as tl

MOST_LINES = 9000
PROBLEM = [str(DEMO / "brake.onnx"), str(DEMO / "within_40m.vnnlib")]
CHECKS = {
    "command": "from torchlean.cli._main import run; assert run(['check', *sys.argv[1:]]) == 0",
    "python": "import torchlean; assert torchlean.check(*sys.argv[1:])",
}
LISTING = """
ours = {n: m.__file__ for n, m in sys.modules.items() if n.partition(".")[0] == "torchlean"}
print(json.dumps(ours))
"""
TRUSTED = {"checker", "relaxation", "formats", "ops", "ir", "floats", "storage"}


@pytest.mark.parametrize("way", CHECKS)
def test_checking_the_readmes_proof_loads_little_and_no_search(way, tmp_path):
    tl.verify(*PROBLEM).certificate.save(proof := tmp_path / "proof.cert")
    command = [sys.executable, "-c", f"import json, sys; {CHECKS[way]}{LISTING}", *PROBLEM, proof]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    loaded = json.loads(printed.splitlines()[-1])
    packages = {name.split(".")[1] for name in loaded if name.count(".") > 1}
    assert packages - {"api", "cli"} == TRUSTED
    assert not [name for name in loaded if re.search(r"search|writer|export|llvm", name)]
    lines = sum(len(Path(file).read_text("utf-8").splitlines()) for file in loaded.values())
    assert lines <= MOST_LINES
