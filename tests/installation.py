"""Install torchlean as a user would, outside the checkout, and use it. `make test-install`."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROBLEM = "demo/brake.onnx demo/within_40m.vnnlib"
MAIN_JOB = """
import importlib.util, numpy as np, torchlean as tl
assert importlib.util.find_spec("torch") is None and "site-packages" in tl.__file__
x = np.float32(np.random.default_rng(0).random((64, 2)))
model = tl.nn.MLP(2, 8, 2)
tl.Trainer(model, tl.nn.cross_entropy, tl.optim.Adam(0.1)).fit(x, x.argmax(1), steps=100)
tl.save(tl.trace(model, x[:1]), "m.onnx")
prop = tl.robustness([0.9, 0.1], 0, 0.02, classes=2)
assert tl.check("m.onnx", prop, tl.verify("m.onnx", prop).certificate)
from torchlean.lean._executable import sources
assert (sources() / "Spec.lean").is_file()
"""
# Each command, its exit status, and something that it prints.
COMMANDS = [
    (f"verify {PROBLEM} --certificate proof.cert", 0, "unsat"),
    (f"check {PROBLEM} proof.cert", 0, "accepted"),
    ("verify all", 0, "Established:"),
    ("view proof.cert --out p.png", 1, "pip install 'torchlean[examples]'"),
    ("quickstart_mlp --device cuda", 1, "pip install 'torchlean[torch]'"),
    ("suite demo/instances.csv --out r.csv --scheduler x", 1, "pip install 'torchlean[cluster]'"),
    ("ppo_pong_ram", 1, "pip install 'torchlean[atari]'"),
]


def run(folder, *command, status=0, printing=""):
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if ran.returncode != status or printing not in ran.stdout + ran.stderr:
        sys.exit(f"{command} ended with {ran.returncode}:\n{ran.stdout}{ran.stderr}")


def install_and_use(source, folder):
    shutil.copytree(ROOT / "demo", folder / "demo")
    run(folder, sys.executable, "-m", "venv", "env")
    run(folder, "env/bin/python", "-m", "pip", "install", "--no-compile", source)
    run(folder, "env/bin/python", "-c", MAIN_JOB)
    for line, status, printing in COMMANDS:
        run(folder, "env/bin/torchlean", *line.split(), status=status, printing=printing)
    run(folder, "env/bin/torchlean-vnnlib", "--name", printing="torchlean")
    print(f"ok: {source}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run(scratch, sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
        (wheel,) = Path(scratch).glob("*.whl")
        install_and_use(wheel, Path(scratch, "wheel"))
        install_and_use(f"git+{ROOT.as_uri()}", Path(scratch, "git"))
