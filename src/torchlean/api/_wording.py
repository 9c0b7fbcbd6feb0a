"""Verdicts in plain words."""

import math
from typing import TYPE_CHECKING

from torchlean._deadline import OutOfTime
from torchlean._memory import OutOfMemory
from torchlean._types import Semantics
from torchlean.ir._property import Property, Region

if TYPE_CHECKING:
    from torchlean.checker._witness import Witness


def holds(semantics: Semantics) -> str:
    start = "The property holds: no input in its region reaches the unsafe set"
    if semantics == "real":
        return f"{start} in exact real arithmetic. This says nothing about float32."
    return f"{start}, in any float32 execution or in exact arithmetic."


def violated(witness: "Witness", semantics: Semantics) -> str:
    start = "The property is violated: the witness reaches the unsafe set"
    if witness.robust:
        return f"{start} in every float32 execution and in exact arithmetic."
    doubt = "a float32 runtime" if semantics == "real" else "another runtime"
    return (
        f"{start} in {witness.execution}. "
        f"The violation is within rounding error, so {doubt} may not reproduce it."
    )


def stopped(limit: Exception, when: str) -> str:
    if isinstance(limit, OutOfTime):
        return f"Time ran out {when}. Try a longer timeout."
    return f"The memory limit was reached {when}.{need(limit)} Try a higher limit."


def need(limit: Exception) -> str:
    needed = limit.needed if isinstance(limit, OutOfMemory) else 0
    return f" It needs {math.ceil(needed / 1e7) / 100:g} GB at least." if needed else ""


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
        from torchlean.formats._vnnlib_writer import format_number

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
