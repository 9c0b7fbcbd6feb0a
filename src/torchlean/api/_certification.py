"""What `certify` found."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from torchlean._display import Displayed
from torchlean._types import Array
from torchlean.api._threats import Function
from torchlean.api._verify import Verdict
from torchlean.checker._witness import Witness


class Details(NamedTuple):
    """What its report shows as well."""

    claim: str
    model: str
    digest: str
    labels: Array
    proved: Array | None
    """The largest radius proved of each example, or −1; None where the threat has no radius."""
    searched: int
    """How far other radii than eps were looked for."""
    is_whole: bool


@dataclass(frozen=True, eq=False, repr=False)
class Certification(Displayed):
    """What `certify` found. Each sequence has one entry for each example."""

    eps: Any
    """A float; an array if each example has its own, or of the two ends of a function's box."""
    semantics: str
    seconds: float
    verdicts: tuple[Verdict, ...]
    """As `verify`'s: "unsat" is certified, "sat" has a witness, and the others decide nothing."""
    predictions: Array
    """The first class with the highest score, in the reference float32 execution."""
    correct: Array
    """Whether the label alone scores highest in that execution."""
    witnesses: tuple[Witness | None, ...]
    radii: Array | None
    """If asked for: the largest radius that was proved, 0 if none was, and infinite if the proof
    covers all that `clip` allows."""
    threat: str = "linf"
    """Its name, or "function"."""
    _details: Details | None = None
    covers: tuple[str, ...] = ()
    """As in a Result."""

    @property
    def certified(self) -> Array:
        return np.array([verdict == "unsat" for verdict in self.verdicts])

    @property
    def clean_accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def certified_accuracy(self) -> float:
        return float(self.certified.mean())

    @property
    def _under(self) -> str:
        kind = f"{self.threat} " * (self.threat != "linf")
        if self.threat == Function.name:
            return "under a function"
        return f"at their own {kind}radii" if np.ndim(self.eps) else f"at {kind}radius {self.eps:g}"

    def __repr__(self) -> str:
        undecided = sum(verdict not in ("unsat", "sat") for verdict in self.verdicts)
        return (
            f"<Certification of {len(self.verdicts):,} examples {self._under} in "
            f"{self.semantics}: {self.clean_accuracy:.1%} correct, "
            f"{self.certified_accuracy:.1%} certified, {undecided:,} undecided>"
        )
