"""`check`: replay a certificate."""

import math
from dataclasses import dataclass
from typing import Any

from torchlean._files import FilePath
from torchlean.api import _wording as wording
from torchlean.api._arguments import (
    Model,
    given_or_read,
    make_budget,
    naming,
    with_example,
    within,
)
from torchlean.api._claims import NARROWER, holds, posed
from torchlean.checker._certificate import Certificate, read_certificate
from torchlean.checker._replay import replay_certificate
from torchlean.ir._property import Property
from torchlean.relaxation._semantics import resolve


@dataclass(frozen=True)
class CheckResult:
    """The checker's answer; true exactly if `accepted`."""

    accepted: bool
    semantics: str
    """The arithmetic that the certificate speaks of."""
    reason: str
    covers: tuple[str, ...] = ()
    """As in a Result."""

    def __bool__(self) -> bool:
        return self.accepted


def check(
    model: Model,
    prop: Property | FilePath,
    certificate: Certificate | FilePath,
    *,
    lean: bool = False,
    timeout: float = math.inf,
    max_memory: float = math.inf,
    example: Any = None,
) -> CheckResult:
    """Replay a certificate against a model and a property, without any search.

    A rejection says that the certificate is no proof, not that the property is violated.
    With `lean`, the checker that is proved in Lean replays it instead. That needs `lake`, and
    builds the checker on first use. Reaching `timeout`, in seconds, or `max_memory`, in GB, is an
    InputError and no rejection. `example` is as for `verify`.
    """
    if lean:
        from torchlean.lean._executable import find_lake
        from torchlean.lean._replay import THEOREM, replay_in_lean

        lake = find_lake()
    budget = make_budget(timeout, max_memory=max_memory)
    with within(budget, "before the certificate was accepted or rejected"):
        graph, unsafe = posed(with_example(model, example), prop)
        proof = given_or_read(certificate, Certificate, read_certificate)
        budget.plan.hold_inputs(budget.cap.growth())
        with naming(model):
            if lean:
                outcome = replay_in_lean(graph, unsafe, proof, lake)
            else:
                outcome = replay_certificate(graph, unsafe, proof, budget)
    claim = resolve(graph, proof._asked)
    if outcome.accepted:
        narrower = NARROWER * (proof._asked == "float32")
        reason = " ".join(filter(None, (holds(claim), narrower, wording.emptiness(unsafe))))
        reason += f" Lean checked this, by the theorem {THEOREM}." if lean else ""
    else:
        reason = f"The certificate proves nothing: {outcome.reason}."
    return CheckResult(outcome.accepted, claim.name, reason, claim.covers)
