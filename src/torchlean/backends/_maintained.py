"""The capsules and profiles that we maintain. Every op in the registry gets its capsules here."""

from dataclasses import replace
from functools import cache

from torchlean._errors import InputError
from torchlean.backends._blas import blas_matmul
from torchlean.backends._capsule import ON_THE_TAPE, SUITE, Capsule, Contract, device_name
from torchlean.backends._selection import Profile
from torchlean.ops._composite import Composite
from torchlean.ops._op import OPS

PROFILES = ("checked_cpu", "checked_cuda", "blas_cpu", "aten_cpu", "ieee_cpu")

_OF_DEVICE = {"cpu": "checked_cpu", "cuda": "checked_cuda"}

_SHAPE = Contract("shape", "the operands fit the op", "guard", "the op's shape rule")
_ROW_MAJOR = Contract("layout", "flat and row-major", "guard", "Storage")
_STRIDED = Contract("layout", "strided, and row-major when read", "guard", "Storage")
_NO_VJP = Contract("vjp", "no derivative flows through it", "n/a")
_USERS_CODE = Contract("value", "what the user's function returns", "n/a")


def profile(name: str) -> Profile:
    """A maintained profile, by its name or by its device's."""
    if name in PROFILES:
        return _built(name)
    if not isinstance(name, str) or "_" in name:
        raise InputError(f"unknown profile {name} (maintained: {' | '.join(PROFILES)})")
    device = "cpu" if name == "auto" else device_name(name)
    if device not in _OF_DEVICE:
        raise InputError(
            f"device `{device}` has no maintained runtime profile; "
            "use a programmatic backend profile"
        )
    return _built(_OF_DEVICE[device])


@cache
def _built(name: str) -> Profile:
    if name in ("aten_cpu", "checked_cuda"):
        device = name.partition("_")[2]
        return Profile(name, [("aten", [_aten(op, device) for op in OPS])], device=device)
    if name == "ieee_cpu":
        return Profile(name, [("ieee", [_ieee(op) for op in OPS])])
    reference = ("reference", [_reference(op) for op in OPS])
    return Profile(name, [("blas", _blas()), reference] if name == "blas_cpu" else [reference])


def _capsule(op: str, provider: str, order: str, value: str, layout: Contract) -> Capsule:
    sums = OPS[op].may_sum and not (OPS[op].pointwise or OPS[op].moves_only)
    claim = Contract("value", value, "test", SUITE)
    if op == "custom":
        order, claim = "implementation-defined", _USERS_CODE
    constant = not OPS[op].needs_vjp
    return Capsule(
        op,
        provider,
        trust="checked",
        vjp="none" if constant else "torchlean-tape",
        reduction=order if sums else "n/a",
        contracts=(_SHAPE, layout, claim, _NO_VJP if constant else ON_THE_TAPE),
    )


def _reference(op: str) -> Capsule:
    return _capsule(op, "reference", "fixed-left", "the bits of the op's definition", _ROW_MAJOR)


def _ieee(op: str) -> Capsule:
    value = "the bits of the op's definition, computed in integers"
    return _capsule(op, "ieee", "fixed-left", value, _ROW_MAJOR)


def _blas() -> list[Capsule]:
    def unordered(op: str, provider: str) -> Capsule:
        value = "the op's meaning, with products summed in any order"
        return _capsule(op, provider, "implementation-defined", value, _ROW_MAJOR)

    products = (name for name, op in OPS.items() if isinstance(op, Composite) and op.factors == 2)
    composed = [unordered(name, "torchlean") for name in products]
    return [replace(unordered("matmul", "blas"), kernel=blas_matmul), *composed]


def _aten(op: str, device: str) -> Capsule:
    where = "" if device == "cpu" else " (the same code, run on the CPU)"
    value = f"the op's meaning, to rounding{where}"
    return replace(_capsule(op, "aten", "implementation-defined", value, _STRIDED), device=device)
