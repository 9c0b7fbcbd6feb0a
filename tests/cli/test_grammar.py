"""What all the example commands have in common."""

import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
from workspace import losses, output, refusal, torchlean

from torchlean.cli._catalogue import EXAMPLES, GROUPS
from torchlean.cli._top_level import torchlean as program

pytestmark = pytest.mark.usefixtures("empty_folder")


def numbers(text):
    return re.findall(r"-?\d+\.\d{6}", text)


def test_the_list_is_the_specifications(data):
    specification = (data.parent / "spec/commands.md").read_text()
    section = specification[specification.index("## 3.") : specification.index("## 4.")]
    names = re.findall(r"^(?:\| )?`([a-z0-9_]+)`", section, re.M)
    assert output("--list").split() == [
        n for n in dict.fromkeys(names) if n not in ("smoke", "karpathy")
    ]


def test_the_top_level_help():
    printed = output("--help")
    assert printed.startswith("TorchLean runnable examples\n")
    assert printed.index("torchlean verify model.onnx") < printed.index("quickstart_tensors")
    assert (len(GROUPS), len(EXAMPLES)) == (9, 41)
    assert all(f"\n  {name} - " in printed for name in program.commands)
    assert output("-h") == output("--choose --device cpu -h") == printed
    assert torchlean("") == torchlean("--choose") == (1, printed, "")
    assert torchlean("--choose mlpp") == (1, "", f"Unknown example: mlpp\n\n{printed}")


def test_help_loads_no_library():
    code = "from torchlean.cli._main import run; run(['chargpt', '-h']); run(['data', '-h'])"
    ran = subprocess.run(
        [sys.executable, "-c", f"{code}; import sys; sys.exit('numpy' in sys.modules)"]
    )
    assert ran.returncode == 0


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_command_has_its_help_and_its_presets_parse(name):
    printed = output(f"{name} --steps=x --choose -h")
    assert printed.startswith(f"Usage: torchlean {name} ")
    runtime = printed[printed.index("Runtime:") :]
    assert ("--device" in runtime) == EXAMPLES[name].support.cuda
    assert ("--arithmetic" in runtime) == (len(EXAMPLES[name].support.arithmetics) > 1)
    for preset in EXAMPLES[name]._presets:
        assert EXAMPLES[name].make_context(name, ["--preset", preset]).params["preset"] == preset


def test_flags_win_over_a_preset():
    settings = EXAMPLES["chargpt"].make_context("", ["--width=12", "--preset", "karpathy"]).params
    assert (settings["width"], settings["seq_len"], settings["prompt"]) == (12, 256, "\n")


@pytest.mark.parametrize(
    ("line", "key", "value"),
    [
        ("--lr 1.", "lr", 1),
        ("--lr=2.5E-3", "lr", 0.0025),
        ("--ascii-only", "ascii_only", True),
        ("--ascii-only FaLsE --steps 1", "ascii_only", False),
        ("--ascii-only --steps 1", "ascii_only", True),
        ("--prompt=--a=b", "prompt", "--a=b"),
        ("--log Disabled", "log", None),
    ],
)
def test_spellings(line, key, value):
    assert EXAMPLES["gpt2"].make_context("", line.split()).params[key] == value


def test_every_arithmetic_and_execution_prints_the_same_numbers():
    plain = numbers(output("quickstart_mlp --steps 30 --seed 7"))
    for flags in ("--arithmetic ieee", "--execution=typed-graph --device auto"):
        assert numbers(output(f"-- {flags} quickstart_mlp -- --steps=30 --seed=7")) == plain
    assert numbers(output("quickstart_mlp --steps 30")) != plain


def test_the_backend_is_shown():
    printed = output("quickstart_mlp --steps=1 --arithmetic=ieee --show-backend")
    assert "gemm: ieee.gemm provider=ieee trust=checked" in printed
    assert "provider=reference" not in printed
    assert "arithmetic=ieee scalar=IEEE32" in printed


@pytest.mark.parametrize(
    ("typed", "device", "asked"),
    [
        ("", "cpu", 1),
        ("\n", "cpu", 1),
        ("x\n1\n", "cpu", 2),
        ("CUDA\n", "cuda", 1),
        ("2\n", "cuda", 1),
    ],
)
def test_the_chooser(monkeypatch, pretend_cuda, typed, device, asked):
    pretend_cuda("cpu")
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    printed = output("--choose quickstart_mlp --steps 1")
    assert printed.startswith("TorchLean runtime chooser\nRuntime device:\n  1) CPU\n  2) CUDA\n")
    assert printed.count("Select device [1]: ") == asked
    assert printed.count("Please choose 1/cpu or 2/cuda.") == asked - 1
    assert f"(device={device})" in printed


@pytest.mark.parametrize(
    "line", ["--device cpu quickstart_mlp --steps 1", "dqn_replay", "ir_axis_ops"]
)
def test_when_the_chooser_does_not_ask(line):
    assert "chooser" not in output(f"--choose {line}")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("mlp --steps 1 --steps=2", "--steps: duplicate flag"),
        ("--seed 1 mlp --seed 1", "--seed: duplicate flag"),
        ("mlp --steps", "--steps: expected a value"),
        ("mlp --steps --lr 1", "--steps: expected a value"),
        ("mlp --steps two", "--steps: expected a natural number, got `two`"),
        ("mlp --steps -1", "--steps: expected a natural number, got `-1`"),
        ("mlp --steps 0", "--steps must be > 0"),
        ("mlp --lr x", "--lr: expected a float literal, got `x`"),
        ("mlp --lr nan", "--lr: expected a float literal, got `nan`"),
        ("mlp --lr 1e999", "--lr must be finite and > 0"),
        ("mlp --lr -1", "--lr must be finite and > 0"),
        ("mlp --export m.pt", "--export must be an .onnx file"),
        ("gpt2 --ascii-only x", "--ascii-only: expected true, false, 1, or 0; got `x`"),
        ("chargpt --batch 2", "unexpected arguments: [--batch, 2]"),
        ("chargpt --dropout 1", "--dropout must be in [0, 1)"),
        ("chargpt --heads 5", "--heads must divide --width"),
        ("ppo_gridworld --rollout 8", "unexpected arguments: [--rollout, 8]"),
        ("ppo_cartpole --eval-every 0", "--eval-every must be > 0"),
        ("fno1d_burgers --train-x a.npy", "unexpected arguments: [--train-x, a.npy]"),
        ("text_gpt2 --lr 1", "unexpected arguments: [--lr, 1]"),
        ("complex_regression 1 a b", "unexpected arguments: [b]"),
        ("complex_regression many", "steps: expected a natural number, got `many`"),
        ("quickstart_tensors 1", "unexpected arguments: [1]"),
        (
            "mlp --device rocm",
            "device `rocm` has no maintained runtime profile; use a programmatic",
        ),
        ("--choose mlp --device banana", "unknown device banana (known targets: cpu | cuda | rocm"),
        ("quickstart_mlp --arithmetic complex", "supervised training supports native or IEEE"),
        (
            "quickstart_mlp --arithmetic ieee --device cuda",
            "`--arithmetic ieee` runs on the CPU only",
        ),
        ("cnn --arithmetic ieee", "this program only supports `--arithmetic native`"),
        ("dqn_replay --device cuda", "this program only supports `--device cpu`"),
        ("dqn_replay --execution typed-graph", "this program only supports `--execution eager`"),
        ("mlp --execution lazy", "--execution: expected eager | typed-graph"),
    ],
)
def test_refusals(line, message):
    name = next(word for word in line.split() if word in EXAMPLES)
    assert refusal(line).startswith(f"error: {name}: {message}")
    assert not list(Path().iterdir())


def test_a_missing_gpu_is_an_error(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    ran = subprocess.run(
        [sys.executable, "-m", "torchlean", "quickstart_mlp", "--device=cuda"],
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stdout) == (1, "")
    assert ran.stderr.startswith("error: quickstart_mlp: CUDA is unavailable")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("mlp", "download --auto-mpg"),
        ("lstm_regression", "download --household-power"),
        ("vit", "download --cifar10"),
        ("chargpt", "download --tiny-shakespeare"),
        ("mamba --tinystories-valid", "download --tinystories-valid"),
        ("diffusion", "image-folder"),
        ("fno1d_burgers", "burgers"),
        ("data_csv", "samples"),
    ],
)
def test_missing_data_names_the_command_that_makes_it(line, advice):
    assert f"`torchlean data {advice}" in refusal(line)


def test_logs(workspace, tmp_path):
    output(f"mlp --log {tmp_path}/new/folder/log.json")
    assert (tmp_path / "new/folder/log.json").exists()
    assert "wrote" not in output("mlp --log false")
    assert not Path("false").exists()
    status, printed, error = torchlean(f"mlp --log {tmp_path}/new/folder/log.json/below.json")
    assert status == 1
    assert "cannot be made a folder" in error
    assert "loss" not in printed


def test_a_batch_is_so_many_items(workspace):
    assert losses(output("mlp --batch-size 12")) == losses(output("mlp --batch-size 99"))
    assert losses(output("mlp --batch-size 11")) != losses(output("mlp --batch-size 12"))


def test_divergence_is_one_message(workspace):
    assert "the loss of step" in refusal("mlp --lr 1e30 --steps 9")
