"""The contract passes honest providers, and notices each way of cheating."""

from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from curves import CURVES, op_of
from models import model, node

import torchlean as tl
from torchlean.backends import Capsule, profile
from torchlean.cli._main import run
from torchlean.contract._checks import Examination, arguments, budget_shares
from torchlean.contract._providers import Generated, Tensors
from torchlean.ops._curve import power

TINY = np.finfo(np.float32).tiny


def failures(provider, strict_nan=False):
    findings = Examination(provider, 2000, 0, strict_nan).findings()
    return {finding.check for finding in findings if finding.failures}


def cheating(op, kernel):
    capsule = Capsule(op, "cheat", lambda given, _: kernel(*given))
    return Tensors(replace(profile("cpu").with_module("cheat", [capsule]), allow_external=True))


def cut_to_tf32(values):
    return (values.view("u4") & 0xFFFFE000).view("f4")


def test_the_command_reports_the_level_reached(capsys):
    names = ("reference", "blas", "ieee", "generated")
    assert run(["contract", "--samples=1000", *(f"--provider={name}" for name in names)]) == 0
    printed = capsys.readouterr().out
    assert printed.count("evidence level 2") == 4
    assert "FAIL" not in printed


def test_pytorchs_square_root_is_reported_as_it_is(capsys):
    x = np.random.default_rng(0).random(10**5, np.float32)
    misses = (torch.from_numpy(x).sqrt().numpy() != np.sqrt(x)).any()
    assert run(["contract", "--samples=20000", "--provider=aten"]) == int(misses)
    printed, error = capsys.readouterr()
    assert ("evidence level 1" in printed) == misses
    assert error == "error: the contract is not met by aten (sqrt, sqrt: half an ulp)\n" * int(
        misses
    )


@pytest.mark.parametrize(
    ("op", "kernel", "noticed"),
    [
        ("div", lambda a, b: a * (1 / b), {"div", "div: half an ulp"}),
        ("add", lambda a, b: a + b + 0, {"add"}),
        ("mul", lambda a, b: np.where(abs(a * b) < TINY, 0, a * b), {"no flush-to-zero"}),
        ("sqrt", lambda a: np.nextafter(np.sqrt(a), np.float32(0)), {"sqrt: half an ulp"}),
        ("matmul", lambda a, b: cut_to_tf32(a) @ cut_to_tf32(b), {"no TF32", "fma in products"}),
        ("tanh", lambda a: np.tanh(a) * np.float32(1 + 1e-6), {"tanh: budget"}),
        ("exp", lambda a: np.where(a < -100, np.float32("nan"), np.exp(a)), {"exp: budget"}),
    ],
)
def test_a_faulty_kernel_is_noticed(op, kernel, noticed):
    assert failures(cheating(op, kernel)) >= noticed


def test_contraction_and_truncating_uploads_are_noticed():
    class Fusing(Generated):
        def call(self, function, *operands):
            return function(*(item.astype("f8") for item in operands)).astype("f4")[None]

    class Truncating(Tensors):
        def call(self, function, *operands):
            if operands[0].dtype == np.float64:
                operands = [(operands[0].view("u8") >> 29 << 29).view("f8")]
            return super().call(function, *operands)

    assert failures(Fusing("cpu")) == {"no contraction"}
    assert failures(Truncating(profile("cpu"))) == {"upload"}


def test_nans_agree_unless_strict():
    assert failures(Generated("cpu")) == set()
    assert failures(Generated("cpu"), strict_nan=True) >= {"add", "fma"}


def test_generated_cuda(cuda):
    assert run(["contract", "--device=cuda", "--provider=generated", "--samples=5000"]) == 0


@pytest.mark.gpu
def test_pytorch_on_the_card():
    assert run(["contract", "--device=cuda", "--provider=aten"]) == 0


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--provider=fast", "has no provider fast"), ("--device=tpu", "no maintained runtime")],
)
def test_refusals(flag, message, capsys):
    assert run(["contract", flag]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", CURVES)
def test_other_runtimes_keep_to_the_budgets(name):
    (op, attributes), x = op_of(name), arguments(400_000, np.random.default_rng(0))
    serialised = model([node(op.title(), "x", **attributes)], x.shape, opset=20)
    in_onnx = op not in ("expm1", "log1p")
    results = onnxruntime.InferenceSession(serialised).run(None, {"x": x}) if in_onnx else []
    function = getattr(torch, op, None) or getattr(torch.nn.functional, op)
    function(torch.ones(1))  # a first call on many threads can be inexact; see docs/guarantees.md
    results.append(function(torch.from_numpy(x), **attributes).numpy())
    with np.errstate(all="ignore"):
        results += [getattr(np, op)(x)] if hasattr(np, op) else []
    assert 0.05 < budget_shares(CURVES[name], x, np.array(results)).max() <= 1


@pytest.mark.parametrize(
    "exponent", np.float32([-3, -2, -1, -0.5, 0.3, 0.5, 1.7, 2, 3, 4, 11]).tolist()
)
def test_other_runtimes_keep_to_the_budget_of_a_power(exponent):
    curve, x = power(exponent), arguments(100_000, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        x = x[np.isfinite(x) & (np.abs(x.astype(float) ** exponent) < 1e38)]
        results = [x**exponent, (torch.from_numpy(x) ** exponent).numpy()]
    serialised = model([node("Pow", "x c")], x.shape, {"c": exponent})
    results += onnxruntime.InferenceSession(serialised).run(None, {"x": x})
    results.append((tl.tensor(x) ** exponent).numpy())
    assert 0.01 < budget_shares(curve, x, np.array(results)).max() <= 1
