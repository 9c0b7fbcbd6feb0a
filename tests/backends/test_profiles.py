import os
import re
import subprocess
import sys
import threading
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch

import torchlean as tl
from torchlean import InputError
from torchlean.backends import Capsule, Contract, Profile, profile, use
from torchlean.ops._op import OPS
from torchlean.runtime._replay import Replay

CPU = profile("cpu")
REFERENCE = CPU.select("matmul")
X = np.float32([[1, 2], [3, 4]])


def doubled(operands, attributes):
    """Wrong on purpose, so that a result shows who made it."""
    return 2 * (operands[0] @ operands[1])


def mine(**fields):
    checked = {"trust": "checked", "contracts": REFERENCE.contracts}
    return Capsule("matmul", "mine", **{"kernel": doubled} | checked | fields)


def replayed(function, *inputs):
    return Replay(tl.trace(function, *inputs)).run(*map(tl.tensor, inputs))[0]


def eager(function, *inputs):
    return function(*map(tl.tensor, inputs))


def python(code, **environment):
    command = [sys.executable, "-c", f"import sys, torchlean as tl\n{code}"]
    return subprocess.check_output(command, env=os.environ | environment, text=True).strip()


@pytest.mark.parametrize("name", ["checked_cpu", "blas_cpu", "aten_cpu", "checked_cuda"])
def test_a_maintained_profile_has_a_checked_capsule_for_every_op(name):
    assert {profile(name).select(op).trust for op in OPS} == {"checked"}


def test_only_ordered_sums_claim_to_be():
    def claims(name):
        return [profile(name).select(op).reduction for op in ("matmul", "conv", "sum", "relu")]

    fixed, free = "fixed-left", "implementation-defined"
    assert claims("checked_cpu") == [fixed, fixed, fixed, "n/a"]
    assert claims("blas_cpu") == [free, free, fixed, "n/a"]
    assert claims("aten_cpu") == [free, free, free, "n/a"]
    assert CPU.with_module("mine", [mine()]).select("gemm").reduction == free
    assert CPU.with_module("mine", [mine(reduction=fixed)]).select("gemm").reduction == fixed


@pytest.mark.parametrize("run", [eager, replayed])
def test_blas_runs_the_products_inside_a_layer(run):
    a, b = np.random.default_rng(0).normal(size=(2, 40, 900)).astype(np.float32)
    with use("blas_cpu"):
        found = run(tl.nn.linear, a, b).numpy()
    ordered = run(tl.nn.linear, a, b).numpy()
    np.testing.assert_allclose(found, ordered, atol=1e-3)
    assert (found != ordered).any()


def test_use_nests_survives_errors_and_belongs_to_one_thread():
    def current():
        with use(None) as found:
            return found.name

    seen = []
    with use("blas_cpu"):
        with pytest.raises(ZeroDivisionError), use("auto"):
            seen.append(current()) or 1 / 0
        thread = threading.Thread(target=lambda: seen.append(current()))
        thread.start()
        thread.join()
        seen.append(current())
    assert [*seen, current()] == ["checked_cpu", "checked_cpu", "blas_cpu", "checked_cpu"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (
            "rocm",
            "device `rocm` has no maintained runtime profile; use a programmatic backend profile",
        ),
        (
            "banana",
            "unknown device banana (known targets: cpu | cuda | rocm | metal | wasm | tpu"
            " | trainium | custom | external)",
        ),
        ("fast_cpu", "unknown profile fast_cpu (maintained: checked_cpu | "),
    ],
)
def test_refused_names(name, message):
    with pytest.raises(InputError, match=re.escape(message)), use(name):
        pass


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("name", ["cuda", "gpu"])
def test_cuda_without_a_card_is_an_error(name):
    for ask in (use(name).__enter__, lambda: tl.tensor(X, device=name), lambda: tl.ones().to(name)):
        with pytest.raises(InputError, match="CUDA is unavailable"):
            ask()


def test_without_pytorch_only_aten_is_refused():
    lines = python("""
sys.modules["torch"] = None
for name in ("checked_cpu", "blas_cpu", "aten_cpu", "cuda"):
    try:
        with tl.backends.use(name):
            print((tl.ones(2) @ tl.ones(2)).item())
    except tl.InputError as error:
        print(error)
""")
    assert lines.splitlines() == [
        *("2.0", "2.0"),
        "the aten provider needs PyTorch: pip install 'torchlean[torch]'",
        "CUDA is unavailable: it needs PyTorch: pip install 'torchlean[torch]'",
    ]


@pytest.mark.parametrize(("text", "on"), [("", False), ("0", False), ("1", True), ("no", True)])
def test_the_environment_starts_determinism_and_the_setter_overrides_it(text, on):
    code = f"b = tl.backends; print(b.is_deterministic()); b.set_deterministic({not on})"
    variable = {"TORCHLEAN_CUDA_DETERMINISTIC_REDUCTIONS": text}
    assert python(f"{code}; print(b.is_deterministic())", **variable) == f"{on}\n{not on}"


TRUSTED_VALUE = Contract("value", "it works", "trusted", "hope")
SHAPE, LAYOUT, VALUE, VJP = REFERENCE.contracts


@pytest.mark.parametrize(
    ("fields", "reason", "permission"),
    [
        ({"kernel": None}, "has no kernel", None),
        ({"device": "tpu"}, "is for tpu", {"device": "tpu"}),
        ({"trust": "trusted-external"}, "is trusted-external", {"allow_external": True}),
        ({"contracts": (LAYOUT, SHAPE, VALUE, VJP)}, "does not have the contracts", None),
        ({"contracts": (SHAPE, LAYOUT, VALUE)}, "does not have the contracts", None),
        (
            {"contracts": (SHAPE, LAYOUT, TRUSTED_VALUE, VJP)},
            "rests on trusted evidence",
            {"allow_external": True},
        ),
        ({"vjp": "none"}, "has no VJP", {"training": False}),
    ],
)
def test_selection_passes_over_what_the_policy_forbids(fields, reason, permission):
    extended = CPU.with_module("mine", [mine(**fields)])
    assert extended.select("matmul") == REFERENCE
    with pytest.raises(InputError, match=f"no capsule for matmul on cpu: mine.matmul {reason}"):
        replace(extended, only="mine").select("matmul")
    if permission:
        assert replace(extended, **permission).select("matmul").name == "mine.matmul"


def test_the_first_capsule_wins_unless_a_provider_is_preferred():
    both = Profile("both", [*CPU.modules, ("mine", [mine()])])

    def chosen(op="matmul", **policy):
        return replace(both, **policy).select(op).provider

    assert [chosen(), chosen(prefer="nobody"), chosen("add", prefer="mine")] == ["reference"] * 3
    assert [chosen(prefer="mine"), chosen(only="mine"), chosen(providers=["mine"])] == ["mine"] * 3


def test_an_added_module_replaces_its_namesake():
    replaced = CPU.with_module("reference", [mine()])
    assert [name for name, _ in replaced.modules] == ["reference"]
    with use(replaced):
        assert (tl.tensor(X) @ X).tolist() == (2 * X @ X).tolist()
        for run in (eager, replayed):
            with pytest.raises(InputError, match="no capsule for add on cpu"):
                run(lambda x: x + x, X)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Profile("p", [("a", []), ("a", [])]), "two modules named `a`"),
        (lambda: Profile("p", [REFERENCE]), "pairs of a name and a list"),
        (lambda: Profile("p", [("a", [doubled])]), "not a Capsule"),
        (lambda: Profile("p", [], prefer="a", only="b"), "not both"),
        (lambda: Capsule("product", "mine", doubled), "no op named 'product'"),
        (lambda: replace(REFERENCE, kernel=doubled), "has its own code"),
        (lambda: replace(REFERENCE, device="cuda"), "no code for cuda"),
        (lambda: mine(trust="proved"), "trust must be one of"),
        (lambda: Contract("speed", "fast", "test"), "subject must be one of"),
        (lambda: tl.backends.set_deterministic("0"), "True or False"),
        (lambda: use("cpu", report=True).__enter__(), "a function such as print"),
    ],
)
def test_refused_descriptions(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize("run", [eager, replayed])
@pytest.mark.parametrize("base", ["checked_cpu", "aten_cpu"])
def test_a_users_kernel_runs_forward_and_our_rule_backward(base, run):
    with use(profile(base).with_module("mine", [mine()])):
        assert run(lambda x: x @ x + 1, X).tolist() == (2 * X @ X + 1).tolist()
        assert run(tl.nn.linear, X, X).tolist() == (2 * X @ X.T).tolist()
        assert run(tl.grad(lambda x: (x @ X).sum()), X).tolist() == [[6, 14]] * 2


def test_a_profile_may_take_one_op_from_aten():
    told = []
    with use(CPU.with_module("aten", [profile("aten_cpu").select("exp")]), report=told.append):
        found = replayed(lambda x: (x @ x).exp(), X / 4)
    np.testing.assert_allclose(found, np.exp(X @ X / 16), 1e-6)
    assert [entry.split()[1] for entry in told] == ["reference.matmul", "aten.exp"]


@pytest.mark.parametrize("run", [eager, replayed])
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda operands, _: operands[0][:1], r"mine.matmul gave float32 \[1, 2\], not float32"),
        (lambda operands, _: operands[0].astype(float), "mine.matmul gave float64"),
        (lambda operands, _: np.matmul(*operands, out=operands[0]), "read-only"),
    ],
)
def test_a_users_kernel_is_guarded(kernel, message, run):
    with use(CPU.with_module("m", [mine(kernel=kernel)])), pytest.raises(ValueError, match=message):
        run(lambda x: (x + 1) @ x, X)


def test_a_users_kernel_may_reuse_its_buffer():
    buffer = np.empty((2, 2), np.float32)
    with use(CPU.with_module("m", [mine(kernel=lambda pair, _: np.matmul(*pair, out=buffer))])):
        first, _ = tl.tensor(X) @ X, tl.tensor(-X) @ X
    assert first.tolist() == (X @ X).tolist()


@pytest.mark.parametrize("run", [eager, replayed])
def test_each_capsule_is_reported_once(run):
    told = []
    with use(None, report=told.append), use("cpu"):
        for _ in range(2):
            run(lambda x: (x @ x @ x).relu(), X)
    run(lambda x: x.exp(), X)
    assert [entry.partition(":")[0] for entry in told] == ["matmul", "relu"]
    head, *contracts = told[0].splitlines()
    assert head == (
        "matmul: reference.matmul provider=reference trust=checked"
        " vjp=torchlean-tape reduction=fixed-left"
    )
    guarded, tested = "guarded at runtime by", "covered by test suite"
    expected = {"shape": guarded, "layout": guarded, "value": tested, "vjp": tested}
    for line, (slot, evidence) in zip(contracts, expected.items(), strict=True):
        assert re.fullmatch(rf"  {slot}: .+; {evidence} .+", line)


@pytest.mark.parametrize("name", ["blas_cpu", "aten_cpu"])
def test_other_scalars_run_on_the_reference_provider(name):
    thirds, told = tl.tensor([Fraction(1, 3)] * 2), []
    with use(name, report=told.append):
        assert (thirds @ thirds).item() == Fraction(2, 9)
    assert "provider=reference" in told[0]
