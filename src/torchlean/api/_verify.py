"""`verify`: prove or refute a property."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, get_args

from torchlean._budget import Budget
from torchlean._deadline import OutOfTime
from torchlean._defaults import MEMORY_GB, TIMEOUT_SECONDS
from torchlean._display import Displayed
from torchlean._files import FilePath
from torchlean._memory import OutOfMemory
from torchlean._meter import LIMITS
from torchlean._types import Array, Resolved, Semantics
from torchlean.api import _undecided as undecided
from torchlean.api import _wording as wording
from torchlean.api._arguments import (
    Model,
    make_budget,
    naming,
    require_choice,
    with_example,
)
from torchlean.api._claims import holds, posed
from torchlean.checker._certificate import Certificate
from torchlean.checker._judge import Judge
from torchlean.checker._witness import Witness
from torchlean.ir._graph import CONSTANT, Graph
from torchlean.ir._property import Property
from torchlean.relaxation._semantics import SATURATION, Claim, resolve
from torchlean.search._solver import Progress, Solver

Verdict: TypeAlias = Literal["unsat", "sat", "unknown", "timeout"]
_STEPS = ("floor", "floor_divide", "remainder", "round")
_FIRST_EFFORT = 3e7  # about a second


@dataclass(frozen=True)
class Result(Displayed):
    """What `verify` found."""

    verdict: Verdict
    """"unsat" if the property holds, "sat" if it is violated; the others decide nothing."""
    semantics: str
    """The arithmetic that was asked for, or the model's own type under `auto`."""
    seconds: float
    reason: str
    """What the verdict means, or why there is none and what to try."""
    witness: Witness | None = None
    """With "sat"."""
    certificate: Certificate | None = None
    """With "unsat"; the checker has accepted it."""
    covers: tuple[str, ...] = ()
    """What the semantics takes in, besides the executions of the graph as it is written."""
    _trail: undecided.Trail | None = field(default=None, repr=False, compare=False)
    """With the others: how far the search came."""

    def __bool__(self) -> bool:
        raise TypeError("a Result is neither true nor false; compare its .verdict with 'unsat'")


def verify(
    model: Model,
    prop: Property | FilePath,
    *,
    semantics: Semantics = "auto",
    timeout: float = TIMEOUT_SECONDS,
    attack: bool = True,
    workers: int | None = None,
    max_memory: float = MEMORY_GB,
    device: str = "cpu",
    example: Any = None,
) -> Result:
    """Decide whether any input in the property's region reaches its unsafe set.

    `model` and `prop` are loaded objects, or paths of a model and a VNN-LIB file. `timeout` is
    in seconds and `max_memory` in GB, both for the whole call. `workers` defaults to the number of
    cores, and is lowered to what fits the memory. Without `attack`, only branch and bound looks
    for counterexamples. With `device="cuda"`, one process searches on the GPU; the checker stays
    on the CPU. A module is traced on `example`, or else for the property's shape.
    """
    budget = make_budget(timeout, workers, max_memory, device)
    return verify_within(budget, with_example(model, example), prop, semantics, attack)


def verify_within(
    budget: Budget,
    model: Model,
    prop: Property | FilePath,
    semantics: Semantics,
    attack: bool = True,
    report: Callable[[Progress], None] = lambda _: None,
) -> Result:
    require_choice("semantics", semantics, Semantics)
    with budget.running():
        try:
            graph, unsafe = posed(model, prop)
            emptiness = wording.emptiness(unsafe)
        except LIMITS as limit:
            return unread(budget, semantics, limit)
        if emptiness:
            warnings.warn(emptiness, stacklevel=3)
        budget.plan.hold_inputs(budget.cap.growth())
        with naming(model):
            result = decide(Judge(graph, unsafe, semantics, budget), attack, report)
            if result.verdict == "unknown" and not budget.cap.ended_the_job:
                with suppress(*LIMITS):
                    result = _with_narrower_claim(result, graph, unsafe, budget)
    if result.verdict == "unsat":
        return replace(result, reason=f"{result.reason} {emptiness}".strip())
    return result


def _with_narrower_claim(result: Result, graph: Graph, unsafe: Property, budget: Budget) -> Result:
    """Say so if nothing but the rewrites stands in the way of a proof."""
    is_auto = result.semantics == "float32" and result.covers
    if not is_auto or not resolve(graph, "auto").layers(graph):
        return result
    if decide(Judge(graph, unsafe, "float32", budget), attack=False).verdict != "unsat":
        return replace(result, seconds=budget.deadline.elapsed)
    reason = (
        "The property holds for the graph as written, but its margin is within what onnxruntime's "
        "default rewrites may change. To rely on that, verify with float32 semantics, and run the "
        "model with graph_optimization_level = ORT_DISABLE_ALL."
    )
    return replace(result, seconds=budget.deadline.elapsed, reason=reason)


def _remedy(graph: Graph, claim: Claim) -> str:
    if SATURATION not in claim.covers:
        return ""
    from torchlean.relaxation._quantized import has_saturating_weights

    return has_saturating_weights(graph) * (
        " Its signed weights can saturate 16 bits on x86 without VNNI, and the claim allows for "
        "that. Quantise with reduce_range or with unsigned weights, or use int8-exact semantics, "
        "which claim exact 32-bit sums only."
    )


def _search(judge: Judge, solver: Solver, attack: bool) -> None:
    computed = (node for node in judge.graph.nodes if node.op != CONSTANT)
    if not any("int" in node.dtype or node.op in _STEPS for node in computed):
        solver.solve()
        return
    from torchlean.search._stairs_attack import attack_by_values
    from torchlean.search._stairs_prover import prove_by_values

    if (attack and attack_by_values(judge)) or prove_by_values(judge, _FIRST_EFFORT):
        return
    solver.solve()
    if judge.witness is None and judge.certificate is None:
        prove_by_values(judge, 30 * _FIRST_EFFORT)


def unread(budget: Budget, semantics: Semantics, limit: Exception) -> Result:
    """For a limit that was reached before the search."""
    budget.cap.ended_the_job = not isinstance(limit, OutOfTime)
    reason = wording.stopped(limit, "while the model and the property were being read")
    return Result(
        "unknown" if budget.cap.ended_the_job else "timeout",
        semantics if semantics in get_args(Resolved) else "float32",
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
    trail = undecided.Trail(judge, report)
    solver = Solver(judge, attack, trail.note)
    verdict: Verdict = "unknown"
    claim, remedy = resolve(judge.graph, semantics), ""
    try:
        remedy = _remedy(judge.graph, claim)
        if first_try is None or judge.submit_point(0, first_try) is None:
            _search(judge, solver, attack)
        reason = undecided.too_close(semantics, solver.outcome(), trail)
    except OutOfTime:
        verdict, reason = "timeout", undecided.out_of_time(solver.outcome(), trail)
    except (OutOfMemory, MemoryError) as limit:
        budget.cap.ended_the_job, reason = True, undecided.out_of_memory(solver.outcome(), limit)

    result = Result(verdict, claim.name, budget.deadline.elapsed, reason, covers=claim.covers)
    if judge.witness is not None:
        reason = wording.violated(judge.witness, semantics)
        if judge.witness.robust and semantics != "real":
            reason = reason.replace("float32", claim.name)
        return replace(result, verdict="sat", reason=reason, witness=judge.witness)
    if judge.certificate is not None:
        asked = None if semantics == claim.name else semantics
        proof = replace(judge.certificate, semantics=claim.name, _resolved_from=asked)
        return replace(result, verdict="unsat", reason=holds(claim), certificate=proof)
    reason = reason.replace("float32 rounding", f"{claim.name} rounding")
    return replace(result, reason=reason + remedy, _trail=trail.ended(solver.outcome()))
