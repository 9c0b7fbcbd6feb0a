import re

import pytest

from torchlean.cli._main import run


def output(capsys, *arguments):
    assert run(arguments) == 0
    return capsys.readouterr().out


def numbers(text):
    return re.findall(r"-?\d+\.\d{6}", text)


def test_the_mlp_learns(capsys):
    printed = output(capsys, "quickstart_mlp")
    assert printed.startswith("[TorchLean] arithmetic: native binary32\n")
    assert printed.endswith("quickstart_mlp: ok\n")
    before, after = re.search(r"steps=200 .*Float32 loss=(\S+) -> (\S+)", printed).groups()
    assert float(after) < 0.01 < float(before)
    assert abs(float(re.search(r"\ntrained\(heldout\) = (\S+)", printed)[1]) - 0.2) < 0.1


def test_every_arithmetic_and_execution_prints_the_same_numbers(capsys):
    plain = numbers(output(capsys, "quickstart_mlp", "--steps", "30", "--seed", "7"))
    for flags in (["--arithmetic", "ieee"], ["--execution=typed-graph", "--device", "auto"]):
        assert (
            numbers(output(capsys, "--", *flags, "quickstart_mlp", "--", "--steps=30", "--seed=7"))
            == plain
        )
    assert numbers(output(capsys, "quickstart_mlp", "--steps", "30")) != plain


def test_the_backend_is_shown(capsys):
    printed = output(capsys, "quickstart_mlp", "--steps=1", "--arithmetic=ieee", "--show-backend")
    assert "gemm: ieee.gemm provider=ieee trust=checked" in printed
    assert "provider=reference" not in printed
    assert "arithmetic=ieee scalar=IEEE32" in printed


def test_on_a_gpu(cuda, capsys):
    assert "(device=cuda)" in output(capsys, "quickstart_mlp", "--steps=2", "--device=cuda")


def test_help_wins_over_a_bad_argument(capsys):
    assert "Runtime:\n  --device" in output(capsys, "quickstart_mlp", "--steps=x", "-h")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--steps 1 --steps=2", "--steps: duplicate flag"),
        ("--steps", "--steps: expected a value"),
        ("--steps two", "--steps: expected a natural number, got `two`"),
        ("--steps 0", "--steps must be > 0"),
        ("--rollout 8 --step 1", "unexpected arguments: [--rollout, 8, --step, 1]"),
        ("--device rocm", "device `rocm` has no maintained runtime profile"),
        ("--device banana", "unknown device banana (known targets: cpu | cuda | rocm"),
        ("--arithmetic complex", "supervised training supports native or IEEE arithmetic"),
        ("--arithmetic ieee --device cuda", "`--arithmetic ieee` runs on the CPU only"),
        ("--execution lazy", "--execution: expected eager | typed-graph"),
    ],
)
def test_refusals(capsys, arguments, message):
    assert run(["quickstart_mlp", *arguments.split()]) == 1
    printed, error = capsys.readouterr()
    assert error.startswith(f"error: quickstart_mlp: {message}")
    assert not printed
