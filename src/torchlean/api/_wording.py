"""Verdicts in plain words."""

import math

from torchlean._meter import OutOfMemory, OutOfTime
from torchlean._types import Semantics
from torchlean.checker._witness import Witness
from torchlean.formats._vnnlib_writer import format_number
from torchlean.ir._property import Property, Region
from torchlean.search._solver import Progress


def holds(semantics: Semantics) -> str:
    start = "The property holds: no input in its region reaches the unsafe set"
    if semantics == "real":
        return f"{start} in exact real arithmetic. This says nothing about float32."
    return f"{start}, in any float32 execution or in exact arithmetic."


def violated(witness: Witness, semantics: Semantics) -> str:
    start = "The property is violated: the witness reaches the unsafe set"
    if witness.robust:
        return f"{start} in every float32 execution and in exact arithmetic."
    doubt = "a float32 runtime" if semantics == "real" else "another runtime"
    return (
        f"{start} in {witness.execution}. "
        f"The violation is within rounding error, so {doubt} may not reproduce it."
    )


def too_close(semantics: Semantics, progress: Progress) -> str:
    start = "No proof and no counterexample: at some inputs the margin to the unsafe set is"
    stopped = f"The search stopped {_so_far(progress)}.{_best_bound(progress)}"
    if semantics == "real":
        cause = "too small, or the values too large, for float64"
        return f"{start} {cause}. {stopped} Try a wider margin."
    return (
        f"{start} within float32 rounding error, or a value may overflow or be NaN. {stopped} "
        "Try a wider margin, or real semantics to leave rounding aside."
    )


def out_of_time(progress: Progress) -> str:
    blocked = _is_blocked(progress)
    advice = "a wider margin or real semantics" if blocked else "a smaller input region"
    return (
        f"Time ran out {_so_far(progress)}.{_shortfall(progress)} Try a longer timeout or {advice}."
    )


def out_of_memory(progress: Progress, limit: Exception) -> str:
    if not progress.cases:
        return stopped(limit, "before the search")
    start = f"The memory limit was reached {_so_far(progress)}."
    return f"{start}{_shortfall(progress)}{_need(limit)} Try a higher limit."


def stopped(limit: Exception, when: str) -> str:
    if isinstance(limit, OutOfTime):
        return f"Time ran out {when}. Try a longer timeout."
    return f"The memory limit was reached {when}.{_need(limit)} Try a higher limit."


def _need(limit: Exception) -> str:
    needed = limit.needed if isinstance(limit, OutOfMemory) else 0
    return f" It needs {math.ceil(needed / 1e7) / 100:g} GB at least." if needed else ""


def _is_blocked(progress: Progress) -> bool:
    return progress.rounding > -progress.bound / 2


def _best_bound(progress: Progress) -> str:
    if not math.isfinite(progress.bound):
        return ""
    return f" The best bound on the margin is {progress.bound:.3g}, and a proof needs it above 0."


def _shortfall(progress: Progress) -> str:
    role = "is" if _is_blocked(progress) else "is not"
    cost = f" Rounding costs {progress.rounding:.2g} of it, so it {role} the main obstacle."
    return _best_bound(progress) and _best_bound(progress) + cost


def _so_far(progress: Progress) -> str:
    # Rounded down, so that an unfinished search never reads as 100%.
    percent = min(int(progress.share * 1000), 999) / 10
    return f"after {progress.cases:,} cases, with {percent}% of the search tree closed"


def emptiness(prop: Property) -> str:
    """A warning if some region holds no input, which is usually a mistake in the file."""
    causes = [cause for region in prop._regions if (cause := _why_empty(region))]
    if not causes:
        return ""
    if len(causes) == len(prop._regions):
        return f"The input region is empty, so nothing about the model is shown: {causes[0]}."
    return f"{len(causes)} of the {len(prop._regions)} input regions are empty: {causes[0]}."


def _why_empty(region: Region) -> str:
    index = region.crossed_input()
    if index is not None:
        lower, upper = format_number(region.lower[index]), format_number(region.upper[index])
        return f"the lower bound of X_{index}, {lower}, exceeds its upper bound, {upper}"
    ends = {"X": (region.lower, region.upper)}
    for clause in region.clauses:
        unmet = next((c for c in clause if c.on_inputs_only and c.excluded(ends)), None)
        if unmet is None:
            return ""
    assert unmet is not None
    names = " and ".join(str(variable) for variable, _ in unmet.terms) or "constants"
    return f"no point of the box meets a comparison of {names}"
