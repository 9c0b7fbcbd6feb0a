"""`certify`: the robustness of a classifier on a data set."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from torchlean._budget import Budget
from torchlean._defaults import EXAMPLE_SECONDS, MEMORY_GB
from torchlean._errors import InputError, located
from torchlean._meter import LIMITS
from torchlean._types import Array, Resident, Semantics
from torchlean.api._arguments import make_budget, naming, require_choice, within
from torchlean.api._classifier import classifier, examples
from torchlean.api._numbers import exact_clip, exact_radius
from torchlean.api._robustness import box_around, class_count, keeps_label, warn_of_units
from torchlean.api._verify import Result, Verdict, decide, unread
from torchlean.checker._judge import Judge
from torchlean.checker._replay import case_bytes
from torchlean.checker._witness import Witness
from torchlean.ir._graph import Graph
from torchlean.ops._execute import run_float32
from torchlean.relaxation._lowering import lower

_PORTION_SECONDS = 0.05
_LEAST_SECONDS = 0.5  # for reading the model, however short the timeout
_RADIUS_PRECISION = 0.01
_RADIUS_RANGE = 2.0**20  # how far the search goes from its first radius, up or down
_FIRST_RADIUS = 2.0**-7  # where eps is 0


@dataclass(frozen=True, eq=False, repr=False)
class Certification:
    """What `certify` found. Each sequence has one entry for each example."""

    eps: float
    semantics: Semantics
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

    @property
    def certified(self) -> Array:
        return np.array([verdict == "unsat" for verdict in self.verdicts])

    @property
    def clean_accuracy(self) -> float:
        return float(self.correct.mean())

    @property
    def certified_accuracy(self) -> float:
        return float(self.certified.mean())

    def __repr__(self) -> str:
        undecided = sum(verdict not in ("unsat", "sat") for verdict in self.verdicts)
        return (
            f"<Certification of {len(self.verdicts):,} examples at radius {self.eps:g} in "
            f"{self.semantics}: {self.clean_accuracy:.1%} correct, "
            f"{self.certified_accuracy:.1%} certified, {undecided:,} undecided>"
        )


def certify(
    model: Any,
    x: Any,
    y: Any,
    eps: float,
    *,
    clip: Any = None,
    mean: Any = None,
    std: Any = None,
    radii: bool = False,
    semantics: Semantics = "float32",
    timeout: float = EXAMPLE_SECONDS,
    workers: int | None = None,
    max_memory: float = MEMORY_GB,
    progress: Callable[[int, int], object] | None = None,
) -> Certification:
    """Verify `robustness(x[i], y[i], eps, clip)` for each example.

    `model` is a Module, which is traced in evaluation mode, a Graph for one example, or a path.
    With `mean` and `std`, by channel or by element, it reads (x − mean) / std; `eps`, `clip` and
    the witnesses stay in the units of x. `radii` also looks for each example's largest certified
    radius, to within 1%. `timeout` is in seconds, for one example at one radius, with its
    share of reading the model. `progress` is called with the number of examples done and in all.
    """
    require_choice("semantics", semantics, Semantics)
    make_budget(timeout)
    budget = make_budget(math.inf, workers, max_memory)
    radius = exact_radius(eps)
    if radius.size != 1:
        raise InputError(f"eps must be one number, not of shape {list(radius.shape)}")
    clip = exact_clip(clip)
    inputs, labels = examples(x, y)
    warn_of_units(inputs, radius)
    preparing = make_budget(max(timeout * len(labels), _LEAST_SECONDS), 1, max_memory)
    with within(preparing, "before the first example"):
        graph = classifier(model, inputs.shape[1:], mean, std)
        budget.plan.hold_inputs(preparing.cap.growth())
        with naming(model):
            classes = class_count(graph)
            # Each process has the graph, the checker's program, and the search's at half its size.
            weights = sum(value.nbytes for value in graph.values.values())
            budget.plan.hold(weights + 1.5 * (program := lower(graph, semantics)).nbytes)
            budget.plan.fitting(case_bytes(program), 1)
            del program
        if labels.max() >= classes:
            raise InputError(f"y holds label {labels.max()}, but the model has {classes} classes")
        # Fail now, not at the last example.
        for extreme in (inputs.min(0), inputs.max(0)):
            box_around(extreme, 0, clip)

    job = _Job(
        graph,
        radius.item(),
        clip,
        radii,
        semantics,
        timeout,
        budget.deadline.elapsed / len(labels),
        0,
    )
    waiting = list(map(_Example, range(len(labels)), inputs, labels.tolist()))
    found = _examined(job, waiting, budget, progress or (lambda *_: None))
    columns = zip(*(found[number] for number in range(len(labels))), strict=True)
    verdicts, witnesses, predictions, correct, largest, _ = columns
    return Certification(
        float(radius.item()),
        semantics,
        budget.deadline.elapsed,
        verdicts,
        np.array(predictions),
        np.array(correct),
        witnesses,
        np.array(largest) if radii else None,
    )


class _Example(NamedTuple):
    number: int
    x: Array
    label: int


class _Finding(NamedTuple):
    verdict: Verdict
    witness: Witness | None
    prediction: int
    correct: bool
    radius: float
    lacked_memory: bool


def _examined(
    job: "_Job", waiting: list[_Example], budget: Budget, progress: Callable[[int, int], object]
) -> dict[int, _Finding]:
    """An example that lacks memory beside others is done again, alone."""
    every, waiting = waiting, waiting[::-1]
    found: dict[int, _Finding] = {}

    def take() -> list[_Example] | None:
        # Enough to outweigh the exchange with a worker, and few enough to end together.
        count = min(
            _PORTION_SECONDS * len(found) / max(budget.deadline.elapsed, 1e-3), len(waiting) / 8
        )
        return [waiting.pop() for _ in range(max(1, int(count)))] if waiting else None

    processes, room = budget.plan.workers, budget.plan.room_for_processes
    with within(budget, "between the examples"):
        for findings in budget.pool.drain(take, replace(job, memory=room / processes).examine):
            found |= findings
            progress(len(found), len(every))
    if processes > 1:
        with within(budget, "between the examples"):
            cramped = [example for example in every if found[example.number].lacked_memory]
            found |= replace(job, memory=room).examine(cramped)
    return found


@dataclass(frozen=True)
class _Job(Resident):
    """Examples go to the workers whole: most take milliseconds, too few to share out."""

    graph: Graph
    eps: Fraction
    clip: tuple[Array, Array]
    radii: bool
    semantics: Semantics
    timeout: float
    spent: float
    """Seconds of each example's time that preparing has taken."""
    memory: float
    """In bytes, for one process."""

    def examine(self, portion: list[_Example]) -> dict[int, _Finding]:
        return {example.number: self._finding(*example) for example in portion}

    def _finding(self, number: int, x: Array, label: int) -> _Finding:
        budget = Budget(self.timeout - self.spent, 1, self.memory)
        scores = run_float32(self.graph, x.ravel())
        correct = bool((scores[label] > np.delete(scores, label)).all())
        with located(f"example {number}"):
            result = self._decide(x, label, self.eps, budget, suspect=not correct)
            holds = result.verdict == "unsat"
            wanted = self.radii and (correct or holds)
            radius = self._largest_radius(x, label, holds) if wanted else 0.0
        lacked_memory = budget.cap.ended_the_job and result.verdict == "unknown"
        prediction = int(scores.argmax())
        return _Finding(result.verdict, result.witness, prediction, correct, radius, lacked_memory)

    def _decide(
        self, x: Array, label: int, eps: Fraction | float, budget: Budget, suspect: bool = False
    ) -> Result:
        """A `suspect` example may be its own witness."""
        with budget.meter.in_force():
            try:
                prop = keeps_label(box_around(x, eps, self.clip), label, self.graph.output_size)
            except LIMITS as limit:
                return unread(budget, self.semantics, limit)
            judge = Judge(self.graph, prop, self.semantics, budget)
            return decide(judge, first_try=x.ravel() if suspect else None)

    def _largest_radius(self, x: Array, label: int, holds_at_eps: bool) -> float:
        """Doubling or halving, then bisection. A radius left undecided counts as too large."""
        first = float(self.eps) or _FIRST_RADIUS
        proved, failed = 0.0, math.inf
        if self.eps:
            proved, failed = (first, failed) if holds_at_eps else (proved, first)
        while failed > proved * (1 + _RADIUS_PRECISION):
            if proved >= first * _RADIUS_RANGE or failed <= first / _RADIUS_RANGE:
                break
            trial = (proved + failed) / 2 if failed < math.inf else 2 * proved or first
            trial = float(f"{trial:.4g}")
            budget = Budget(self.timeout, 1, self.memory)
            if self._decide(x, label, trial, budget).verdict != "unsat":
                failed = trial
            elif box_around(x, trial, self.clip) == box_around(x, 2 * trial, self.clip):
                return math.inf
            else:
                proved = trial
        return proved
