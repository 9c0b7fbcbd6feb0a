"""The benchmark scripts must notice a wrong answer. Nothing here is timed."""

import shlex
import shutil
import subprocess
import sys

from models import DEMO
from oracle import reproduces

BENCHMARKS = DEMO.parent / "benchmarks"


def script(name, *arguments):
    return subprocess.run(
        [sys.executable, BENCHMARKS / name, *arguments], capture_output=True, text=True
    )


def test_compare_reads_a_peers_result_and_reports_disagreement():
    code = "import sys; open(sys.argv[1], 'w').write('holds')"
    peer = shlex.join([sys.executable, "-c", code, "{result}"])
    run = script("compare.py", DEMO / "instances.csv", "--peer", "optimist", peer)
    assert run.returncode == 1
    assert "| optimist | 2 of 2 |" in run.stdout
    assert "another unsat: 1" in run.stdout


def test_audit_reports_a_contradiction(tmp_path):
    shutil.copytree(DEMO, tmp_path, dirs_exist_ok=True)
    assert script("audit.py", tmp_path / "instances.csv").returncode == 0
    (tmp_path / "expected.csv").write_text(
        "onnx,vnnlib,expected\nbrake.onnx,within_40m.vnnlib,sat\n"
    )
    run = script("audit.py", tmp_path / "instances.csv")
    assert run.returncode == 1
    assert "unsat, but the record says sat" in run.stdout


def test_the_oracle_rejects_a_safe_point_and_one_outside_the_box():
    problem = DEMO / "brake.onnx", DEMO / "within_50m.vnnlib"
    assert [reproduces(*problem, point) for point in ([50, 20], [10, 20], [51, 20])] == [
        True,
        False,
        False,
    ]
