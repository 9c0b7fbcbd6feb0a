"""Naming each capsule at its first use."""

from collections.abc import Callable
from contextvars import ContextVar

from torchlean.backends._capsule import Capsule

REPORT: ContextVar[tuple[Callable[[str], object], set[tuple[str, str]]] | None] = ContextVar(
    "report", default=None
)
"""Who is told, and of which capsules and devices they know."""


def announce(capsule: Capsule) -> None:
    listener = REPORT.get()
    if listener is not None:
        tell, known = listener
        if (capsule.name, capsule.device) not in known:
            known.add((capsule.name, capsule.device))
            tell(str(capsule))
