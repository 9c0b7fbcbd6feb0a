"""Running the command line in this process, and small stand-ins for the examples' data."""

import contextlib
import io
import re
import shlex
from pathlib import Path

import numpy as np
from PIL import Image

from torchlean.cli._main import run
from torchlean.data._loaders import save_csv, save_npy

VERSE = "First Citizen: speak.\nAll: speak, speak!\n" * 40


def torchlean(line):
    """Its exit status, its standard output and its standard error."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = run(shlex.split(line))
    return status, out.getvalue(), err.getvalue()


def output(line):
    status, printed, error = torchlean(line)
    assert status == 0, error
    return printed


def refusal(line):
    status, _, error = torchlean(line)
    assert status == 1
    assert error.count("\n") == 1
    return error


def number(name, text):
    """The last one printed after this name."""
    return float(re.findall(rf"(?<![a-z]){re.escape(name)} ?= ?(-?[\d.]+)", text)[-1])


def losses(text):
    return tuple(map(float, re.search(r"loss=(\S+) -> (\S+)", text).groups()))


def prepare_data():
    """Easy problems, in the files that the examples look for under the current folder."""
    random, real = np.random.default_rng(0), Path("data/real")
    output("data samples")
    output("data burgers --solve")
    x = random.random((60, 7))
    header = [*(f"x{n}" for n in range(1, 8)), "y"]
    save_csv(real / "auto_mpg/auto_mpg.csv", header, np.column_stack([x, x[:, 0] ** 2 - x[:, 1]]))
    waves = 0.5 + 0.4 * np.sin(np.arange(512)[:, None, None] + np.arange(25)[:, None])
    save_npy(real / "household_power/household_power_X.npy", waves[:, :-1])
    save_npy(real / "household_power/household_power_Y.npy", waves[:, 1:])
    labels = np.arange(200) % 3
    colours = 0.2 * random.random((200, 3, 32, 32)) + 0.7 * np.eye(3)[labels, :, None, None]
    save_npy(real / "cifar10/cifar10_train_X.npy", colours)
    save_npy(real / "cifar10/cifar10_train_y.npy", labels)
    (real / "text").mkdir()
    (real / "text/tiny_shakespeare.txt").write_text(VERSE)
    (real / "text/tinystories_valid.txt").write_text("Once, “hello”.\n" * 20)
    Path("photos").mkdir()
    Image.new("RGB", (70, 50), "orange").save("photos/one.png")
    target = real / "imagenet64/imagenet64_train_X.npy"
    output(f"data image-folder --input photos --height 64 --width 64 --x-output {target}")
