"""Why a search decided nothing, how far it came, and what would help."""

import math
from collections.abc import Callable
from typing import Any, Self

from torchlean._types import Semantics
from torchlean.api._wording import need, stopped
from torchlean.checker._judge import Judge
from torchlean.search._solver import Progress

_SPACING = 1.02  # of the times that a trail keeps
_CLEAR = 0.05  # of what rounding costs: by so much the real bound must pass 0
_NEARLY = 0.99
_WITHIN_REACH = 30  # times the time spent


class Trail:
    """The course of a search."""

    def __init__(self, judge: Judge, report: Callable[[Progress], None]) -> None:
        self._deadline, self._report = judge.budget.deadline, report
        self.is_in_ball = judge.prop._regions[0].ball is not None
        self.marks: list[tuple[float, Progress]] = []
        self.was_checking = False
        """The search was over, and the checker at work."""

    def __getstate__(self) -> dict[str, Any]:
        return {"marks": self.marks, "was_checking": self.was_checking}  # a Result is pickled

    def note(self, progress: Progress) -> None:
        self.was_checking = progress.stage == "checking"
        if not self.marks or self._deadline.elapsed > _SPACING * self.marks[-1][0]:
            self.marks.append((self._deadline.elapsed, progress))
        self._report(progress)

    def ended(self, outcome: Progress) -> Self:
        self.marks.append((self._deadline.elapsed, outcome))
        return self

    def figures(self) -> dict[str, Any]:
        """A bound is None where no open case has one yet."""
        last = self.marks[-1][1]
        is_known = math.isfinite(last.bound) and math.isfinite(last.rounding)
        return {
            "stage": "checking" if self.was_checking else "searching",
            "cases": last.cases,
            "closed": last.share,
            "bound": last.bound if is_known else None,
            "rounding": last.rounding if is_known else None,
        }

    def seconds_needed(self, now: Progress) -> float:
        """In all, if the tree went on closing as in the later half of the time."""
        elapsed = self._deadline.elapsed
        earlier = [mark for mark in self.marks if mark[0] <= elapsed / 2]
        then, share = (earlier[-1][0], earlier[-1][1].share) if earlier else (0.0, 0.0)
        pace = (now.share - share) / (elapsed - then)
        return elapsed + (1 - now.share) / pace if pace > 0 else math.inf

    def advice(self, now: Progress) -> str:
        if is_blocked(now):
            return "Try a wider margin, or real semantics to leave rounding aside."
        if (needed := self.seconds_needed(now)) < _WITHIN_REACH * self._deadline.elapsed:
            return (
                f"Try a longer timeout: at its latest pace the search needs {needed:.2g} s in all, "
                "and its last cases are usually slower."
            )
        if now.cases <= 1 and not math.isfinite(now.bound):
            return "The first bound was not finished, so try a longer timeout."
        return "Try a smaller input region, a wider margin, or a much longer timeout."


def too_close(semantics: Semantics, progress: Progress, trail: Trail) -> str:
    start = "No proof and no counterexample: at some inputs the margin to the unsafe set is"
    ended = f"The search stopped {_so_far(progress)}.{_best_bound(progress)}"
    if trail.is_in_ball and not is_blocked(progress):
        cause = "with no neuron left to split, the bound over the ball is still too loose"
        return f"No proof and no counterexample: {cause}. {ended} Try a smaller eps."
    if semantics == "real":
        cause = "too small, or the values too large, for float64"
        return f"{start} {cause}. {ended} Try a wider margin."
    return (
        f"{start} within float32 rounding error, or a value may overflow or be NaN. {ended} "
        "Try a wider margin, or real semantics to leave rounding aside."
    )


def out_of_time(progress: Progress, trail: Trail) -> str:
    if trail.was_checking:
        return (
            f"Time ran out while the checker replayed a proof of {_cases(progress)}, which counts "
            "only once it is accepted. Try twice the timeout."
        )
    return f"Time ran out {_so_far(progress)}.{_shortfall(progress)} {trail.advice(progress)}"


def out_of_memory(progress: Progress, limit: Exception) -> str:
    if not progress.cases:
        return stopped(limit, "before the search")
    start = f"The memory limit was reached {_so_far(progress)}."
    return f"{start}{_shortfall(progress)}{need(limit)} Try a higher limit."


def is_blocked(progress: Progress) -> bool:
    """Whether the claim would be proved, or nearly, but for rounding.

    A relaxation's bound can be exactly 0 in very many cases, which is no fault of rounding.
    """
    without = progress.bound + progress.rounding
    is_nearly = progress.share >= _NEARLY and without > -progress.rounding
    return is_nearly or without > _CLEAR * progress.rounding


def _best_bound(progress: Progress) -> str:
    if not math.isfinite(progress.bound):
        return ""
    return f" The best bound on the margin is {progress.bound:.3g}, and a proof needs it above 0."


def _shortfall(progress: Progress) -> str:
    cost = f" Rounding costs {progress.rounding:.2g} of it" + (
        ", so it is the main obstacle."
        if is_blocked(progress)
        else "; the bound would not pass without that, so it is not the main obstacle."
    )
    return _best_bound(progress) and _best_bound(progress) + cost


def _cases(progress: Progress) -> str:
    return f"{progress.cases:,} case{'s' * (progress.cases != 1)}"


def _so_far(progress: Progress) -> str:
    if progress.share >= 1:
        return f"after {_cases(progress)}, with no proof that the checker accepts"
    # Rounded down, so that an unfinished search never reads as 100%.
    percent = int(progress.share * 1000) / 10
    return f"after {_cases(progress)}, with {percent}% of the search tree closed"
