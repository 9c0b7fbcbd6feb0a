"""Searching for the verdict, and for the largest radius, of one example."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from torchlean._budget import Budget
from torchlean._errors import located
from torchlean._meter import LIMITS
from torchlean._types import Resident
from torchlean.api._study import (
    FINE_RADII,
    NO_RADII,
    Example,
    Finding,
    Record,
    Refused,
    Study,
    lightened,
)
from torchlean.api._threats import Size
from torchlean.api._verify import Result, decide, unread
from torchlean.checker._judge import Judge

_RADIUS_PRECISION = Fraction(1, 100)
_RADIUS_RANGE = 2**20  # how far the search goes from its first radius, up or down
_FIRST_RADIUS = Fraction(1, 128)  # where eps is 0
_COARSE_STEPS = 8  # into which eps is divided


class Examined(NamedTuple):
    number: int
    record: Record
    is_new: bool
    lacked_memory: bool


@dataclass(frozen=True)
class Examiner(Resident):
    study: Study
    radii: int
    timeout: float
    spent: float
    """Seconds of each example's time that preparing has taken."""
    memory: float
    """In bytes, for one process."""

    def examine(self, portion: list[tuple[Example, Record | None]]) -> list[Examined]:
        """Each example comes with what an earlier run has left of it."""
        return [self._examined(*item) for item in portion]

    def _examined(self, example: Example, earlier: Record | None) -> Examined:
        with located(f"example {example.number}"):
            kept = earlier and self._still_good(example, earlier)
            record, lacked_memory = (kept, False) if kept else self._at_eps(example)
            if record.finding.radii < self.radii:
                record = self._with_radius(example, record)
        light = record._replace(witness=lightened(record.witness), point=None)
        return Examined(example.number, light, record is not kept, lacked_memory)

    def _still_good(self, example: Example, earlier: Record) -> Record | None:
        """A file is no verdict until the checker has replayed it."""
        finding, budget = earlier.finding, Budget(math.inf, 1, self.memory)
        is_open = finding.verdict not in ("unsat", "sat")
        if finding.verdict == "unknown" or (is_open and finding.timeout < self.timeout):
            return None
        try:
            with budget.meter.in_force():
                return self.study.confirmed(example, earlier, budget)
        except (Refused, *LIMITS):
            return None

    def _at_eps(self, example: Example) -> tuple[Record, bool]:
        budget = Budget(self.timeout - self.spent, 1, self.memory)
        prediction, correct = self.study.classified(example)
        result = self._decide(example, example.eps, budget, suspect=not correct)
        finding = Finding(result.verdict, prediction, correct, self.timeout, None, NO_RADII)
        lacked_memory = budget.cap.ended_the_job and result.verdict == "unknown"
        return Record(finding, result.certificate, witness=result.witness), lacked_memory

    def _decide(self, example: Example, eps: Size, budget: Budget, suspect: bool = False) -> Result:
        """A `suspect` example may be its own witness."""
        with budget.meter.in_force():
            try:
                graph, prop = self.study.question(example, eps)
            except LIMITS as limit:
                return unread(budget, self.study.semantics, limit)
            itself = self.study.unchanged(example, graph) if suspect else None
            return decide(Judge(graph, prop, self.study.semantics, budget), first_try=itself)

    def _with_radius(self, example: Example, record: Record) -> Record:
        """Doubling or halving, then bisection. A radius left undecided counts as too large."""
        finding, eps = record.finding, example.eps
        holds, certificate = finding.verdict == "unsat", record.radius_certificate
        proved: Fraction = finding.radius or (eps if holds else Fraction(0))
        failed = None if holds or not eps else eps
        while (finding.correct or holds) and (trial := self._next(example, proved, failed)):
            result = self._decide(example, trial, Budget(self.timeout, 1, self.memory))
            if result.verdict == "unsat":
                proved, certificate = trial, result.certificate
            else:
                failed = trial
        finding = finding._replace(radius=None if certificate is None else proved, radii=self.radii)
        return record._replace(finding=finding, radius_certificate=certificate)

    def _next(self, example: Example, proved: Fraction, failed: Fraction | None) -> Fraction | None:
        """The radius to try, if one is left."""
        threat = self.study.threat
        first = example.eps or (Fraction(1) if threat.is_whole else _FIRST_RADIUS)
        if failed is None:
            is_done = proved >= first * _RADIUS_RANGE or threat.is_saturated(example.x, proved)
            trial = None if is_done or self.radii < FINE_RADII else 2 * proved or first
        elif self.radii < FINE_RADII:
            is_done = failed - proved < Fraction(3, 2) * first / _COARSE_STEPS
            trial = None if is_done else (proved + failed) / 2
        else:
            is_done = failed <= max(proved * (1 + _RADIUS_PRECISION), first / _RADIUS_RANGE)
            trial = None if is_done else (proved + failed) / 2
        if trial is None:
            return None
        trial = Fraction(math.floor(trial)) if threat.is_whole else Fraction(f"{float(trial):.4g}")
        return trial if trial > proved else None
