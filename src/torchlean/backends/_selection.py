"""A profile, and how it chooses among capsules."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Self

from torchlean._errors import InputError
from torchlean.backends._blas import blas_matmul
from torchlean.backends._capsule import BUILT_IN, SLOTS, Capsule, device_name
from torchlean.ops._composite import Composite
from torchlean.ops._op import OPS


@dataclass(frozen=True, eq=False)
class Profile:
    """A policy, and `modules`: pairs of a name and capsules, in the order they are searched.

    The provider `prefer` is tried first; with `only`, no other is. `providers` lists those
    available, if not all are. `allow_external` admits trusted-external capsules and trusted
    evidence. A `training` profile passes over capsules that have no VJP.
    """

    name: str
    modules: Sequence[tuple[str, Sequence[Capsule]]] = field(repr=False)
    _: KW_ONLY
    device: str = "cpu"
    prefer: str | None = None
    only: str | None = None
    providers: Collection[str] | None = None
    allow_external: bool = False
    training: bool = True

    def __post_init__(self) -> None:
        try:
            modules = tuple((name, tuple(capsules)) for name, capsules in self.modules)
        except (TypeError, ValueError):
            raise InputError("modules must be pairs of a name and a list of capsules") from None
        object.__setattr__(self, "modules", modules)
        object.__setattr__(self, "device", device_name(self.device))
        if self.providers is not None:
            object.__setattr__(self, "providers", frozenset(self.providers))
        if self.prefer and self.only:
            raise InputError("give prefer or only, not both")
        names = [name for name, _ in modules]
        for name, capsules in modules:
            if names.count(name) > 1:
                raise InputError(f"profile `{self.name}` has two modules named `{name}`")
            if not all(isinstance(capsule, Capsule) for capsule in capsules):
                raise InputError(f"module `{name}` holds something that is not a Capsule")

    def with_module(self, name: str, capsules: Sequence[Capsule]) -> Self:
        """A profile that searches these first, in place of any module of that name."""
        others = [module for module in self.modules if module[0] != name]
        return replace(self, modules=[(name, capsules), *others])

    def select(self, op: str) -> Capsule:
        """The capsule that runs `op`. If there is none, the error says why."""
        chosen = self._first(op)
        if chosen is None:
            reasons = "; ".join(f"{c.name} {self._objection(c)}" for c in self._candidates(op))
            found = f"profile `{self.name}` has no capsule for {op} on {self.device}"
            raise InputError(f"{found}: {reasons}" if reasons else found)
        ordered = (chosen.provider, chosen.reduction) == ("reference", "fixed-left")
        if ordered and isinstance(OPS[op], Composite) and self._lends_unordered_sums():
            return replace(chosen, provider="torchlean", reduction="implementation-defined")
        return chosen

    def _candidates(self, op: str) -> list[Capsule]:
        found = [capsule for _, module in self.modules for capsule in module if capsule.op == op]
        return sorted(found, key=lambda capsule: capsule.provider != self.prefer)

    def _first(self, op: str) -> Capsule | None:
        return next((c for c in self._candidates(op) if self._objection(c) is None), None)

    def _objection(self, capsule: Capsule) -> str | None:
        if capsule.kernel is None and capsule.provider not in BUILT_IN:
            return "has no kernel"
        if capsule.device != self.device:
            return f"is for {capsule.device}"
        if self.providers is not None and capsule.provider not in self.providers:
            return "is from a provider that is not available"
        if self.only not in (None, capsule.provider):
            return f"is not from {self.only}"
        if capsule.trust != "checked" and not self.allow_external:
            return "is trusted-external, which needs allow_external"
        if tuple(contract.subject for contract in capsule.contracts) != SLOTS:
            return f"does not have the contracts {', '.join(SLOTS)}, in that order"
        if not self.allow_external and any(c.evidence == "trusted" for c in capsule.contracts):
            return "rests on trusted evidence, which needs allow_external"
        if self.training and capsule.vjp == "none" and OPS[capsule.op].needs_vjp:
            return "has no VJP"
        return None

    def _lends_unordered_sums(self) -> bool:
        """Whether a user's kernel, which any composite op may expand into, sums as it likes."""
        return any(
            capsule.kernel is not None
            and capsule.kernel is not blas_matmul  # its module lists the ops that are made of it
            and capsule.reduction == "implementation-defined"
            and self._first(capsule.op) is capsule
            for _, module in self.modules
            for capsule in module
        )
