"""Why a search decided nothing, and how far it came."""

import math

from torchlean._types import Semantics
from torchlean.api._wording import need, stopped
from torchlean.search._solver import Progress


def too_close(semantics: Semantics, progress: Progress) -> str:
    start = "No proof and no counterexample: at some inputs the margin to the unsafe set is"
    ended = f"The search stopped {_so_far(progress)}.{_best_bound(progress)}"
    if semantics == "real":
        cause = "too small, or the values too large, for float64"
        return f"{start} {cause}. {ended} Try a wider margin."
    return (
        f"{start} within float32 rounding error, or a value may overflow or be NaN. {ended} "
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
    return f"{start}{_shortfall(progress)}{need(limit)} Try a higher limit."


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
