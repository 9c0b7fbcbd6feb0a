"""`verify`: prove or refute a property."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from torchlean._budget import Budget
from torchlean._deadline import OutOfTime
from torchlean._defaults import MEMORY_GB, TIMEOUT_SECONDS
from torchlean._display import Displayed
from torchlean._files import FilePath
from torchlean._memory import OutOfMemory
from torchlean._meter import LIMITS
from torchlean._types import Array, Semantics
from torchlean.api import _undecided as undecided
from torchlean.api import _wording as wording
from torchlean.api._arguments import make_budget, naming, problem, require_choice
from torchlean.checker._certificate import Certificate
from torchlean.checker._judge import Judge
from torchlean.checker._witness import Witness
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property
from torchlean.search._solver import Progress, Solver

Verdict: TypeAlias = Literal["unsat", "sat", "unknown", "timeout"]


@dataclass(frozen=True)
class Result(Displayed):
    """What `verify` found."""

    verdict: Verdict
    """"unsat" if the property holds, "sat" if it is violated; the others decide nothing."""
    semantics: Semantics
    seconds: float
    reason: str
    """What the verdict means, or why there is none and what to try."""
    witness: Witness | None = None
    """With "sat"."""
    certificate: Certificate | None = None
    """With "unsat"; the checker has accepted it."""

    def __bool__(self) -> bool:
        raise TypeError("a Result is neither true nor false; compare its .verdict with 'unsat'")


def verify(
    model: Graph | FilePath,
    prop: Property | FilePath,
    *,
    semantics: Semantics = "float32",
    timeout: float = TIMEOUT_SECONDS,
    attack: bool = True,
    workers: int | None = None,
    max_memory: float = MEMORY_GB,
    device: str = "cpu",
) -> Result:
    """Decide whether any input in the property's region reaches its unsafe set.

    `model` and `prop` are loaded objects, or paths of a model and a VNN-LIB file. `timeout` is
    in seconds and `max_memory` in GB, both for the whole call. `workers` defaults to the number of
    cores, and is lowered to what fits the memory. Without `attack`, only branch and bound looks
    for counterexamples. With `device="cuda"`, one process searches on the GPU; the checker stays
    on the CPU.
    """
    budget = make_budget(timeout, workers, max_memory, device)
    return verify_within(budget, model, prop, semantics, attack)


def verify_within(
    budget: Budget,
    model: Graph | FilePath,
    prop: Property | FilePath,
    semantics: Semantics,
    attack: bool = True,
    report: Callable[[Progress], None] = lambda _: None,
) -> Result:
    require_choice("semantics", semantics, Semantics)
    with budget.running():
        try:
            graph, unsafe = problem(model, prop)
            emptiness = wording.emptiness(unsafe)
        except LIMITS as limit:
            return unread(budget, semantics, limit)
        if emptiness:
            warnings.warn(emptiness, stacklevel=3)
        budget.plan.hold_inputs(budget.cap.growth())
        with naming(model):
            result = decide(Judge(graph, unsafe, semantics, budget), attack, report)
    if result.verdict == "unsat":
        return replace(result, reason=f"{result.reason} {emptiness}".strip())
    return result


def unread(budget: Budget, semantics: Semantics, limit: Exception) -> Result:
    """For a limit that was reached before the search."""
    budget.cap.ended_the_job = not isinstance(limit, OutOfTime)
    reason = wording.stopped(limit, "while the model and the property were being read")
    return Result(
        "unknown" if budget.cap.ended_the_job else "timeout",
        semantics,
        budget.deadline.elapsed,
        reason,
    )


def decide(
    judge: Judge,
    attack: bool = True,
    report: Callable[[Progress], None] = lambda _: None,
    first_try: Array | None = None,
) -> Result:
    """Search, and read the verdict from the judge. `first_try` may be a witness in region 0."""
    budget, semantics = judge.budget, judge.semantics
    solver = Solver(judge, attack, report)
    verdict: Verdict = "unknown"
    try:
        if first_try is None or judge.submit_point(0, first_try) is None:
            solver.solve()
        reason = undecided.too_close(semantics, solver.outcome())
    except OutOfTime:
        verdict, reason = "timeout", undecided.out_of_time(solver.outcome())
    except (OutOfMemory, MemoryError) as limit:
        budget.cap.ended_the_job, reason = True, undecided.out_of_memory(solver.outcome(), limit)

    if judge.witness is not None:
        reason = wording.violated(judge.witness, semantics)
        return Result("sat", semantics, budget.deadline.elapsed, reason, witness=judge.witness)
    if judge.certificate is not None:
        reason = wording.holds(semantics)
        return Result(
            "unsat", semantics, budget.deadline.elapsed, reason, certificate=judge.certificate
        )
    return Result(verdict, semantics, budget.deadline.elapsed, reason)
