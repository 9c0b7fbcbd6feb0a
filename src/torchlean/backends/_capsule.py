"""One implementation of one op on one device, and what is claimed for it."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from torchlean._allowed import one_of
from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.ops._op import OPS, Attributes

DEVICES = ("cpu", "cuda", "rocm", "metal", "wasm", "tpu", "trainium", "custom", "external")
SLOTS = ("shape", "layout", "value", "vjp")
BUILT_IN = dict.fromkeys(("reference", "ieee", "torchlean"), ("cpu",)) | {"aten": ("cpu", "cuda")}
"""The providers whose code is ours, and the devices that it runs on."""

_EVIDENCE = {
    "guard": "guarded at runtime by",
    "test": "covered by test suite",
    "trusted": "trusted boundary:",
    "n/a": "not applicable",
}


def device_name(name: Any) -> str:
    if name == "gpu":
        return "cuda"
    if name not in DEVICES:
        raise InputError(f"unknown device {name} (known targets: {' | '.join(DEVICES)})")
    return str(name)


def names_device(target: Any) -> bool:
    """Whether an argument of `to` is meant as a device, and not as a scalar type."""
    return isinstance(target, str) and target.partition(":")[0] in (*DEVICES, "gpu")


@dataclass(frozen=True)
class Contract:
    """A claim about a capsule's "shape", "layout", "value" or "vjp".

    `evidence` is "guard", "test", "trusted" or "n/a", and `source` names the guard, the test
    suite or what is trusted.
    """

    subject: str
    claim: str
    evidence: str
    source: str = ""

    def __post_init__(self) -> None:
        one_of(SLOTS).require("subject", self.subject)
        one_of(_EVIDENCE).require("evidence", self.evidence)

    def __str__(self) -> str:
        return f"{self.subject}: {self.claim}; {_EVIDENCE[self.evidence]} {self.source}".rstrip()


SUITE = "tests/test_against_pytorch.py"
ON_THE_TAPE = Contract("vjp", "the op's own rule, on our tape", "test", SUITE)
ASSUMED = (
    Contract("shape", "the op's shape rule and scalar type", "guard", "a check of each result"),
    Contract("layout", "row-major", "guard", "a copy of each result"),
    Contract("value", "the op's meaning", "trusted", "the kernel's author"),
    ON_THE_TAPE,
)


@dataclass(frozen=True)
class Capsule:
    """`kernel(operands, attributes)` takes read-only NumPy arrays and returns one.

    A built-in provider brings its own code. Any other capsule without a kernel is never selected.
    `contracts` are those of shape, layout, value and vjp, in that order.
    """

    op: str
    provider: str
    kernel: Callable[[Sequence[Array], Attributes], Array] | None = None
    _: KW_ONLY
    device: str = "cpu"
    trust: str = "trusted-external"
    vjp: str = "torchlean-tape"
    reduction: str = "implementation-defined"
    contracts: Sequence[Contract] = ASSUMED

    def __post_init__(self) -> None:
        if self.op not in OPS:
            raise InputError(f"there is no op named {self.op!r}")
        object.__setattr__(self, "device", device_name(self.device))
        object.__setattr__(self, "contracts", tuple(self.contracts))
        one_of(("checked", "trusted-external")).require("trust", self.trust)
        one_of(("none", "torchlean-tape", "backend")).require("vjp", self.vjp)
        one_of(("fixed-left", "implementation-defined", "n/a")).require("reduction", self.reduction)
        if self.kernel is not None and not callable(self.kernel):
            raise InputError(f"{self.name}: the kernel must be a function")
        if self.provider in BUILT_IN and self.kernel is not None:
            raise InputError(f"{self.name}: that provider has its own code; name yours otherwise")
        if self.device not in BUILT_IN.get(self.provider, DEVICES):
            raise InputError(f"{self.name}: that provider has no code for {self.device}")

    @property
    def name(self) -> str:
        return f"{self.provider}.{self.op}"

    def __str__(self) -> str:
        head = (
            f"{self.op}: {self.name} provider={self.provider} trust={self.trust} "
            f"vjp={self.vjp} reduction={self.reduction}"
        )
        return "\n  ".join([head, *map(str, self.contracts)])
