"""The search as a whole: which provers and attacks run, in what order, and when to stop."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from torchlean._budget import Budget, OutOfMemory, OutOfTime
from torchlean._types import Array, Semantics
from torchlean.checker._certificate import Certificate
from torchlean.checker._goal import Goal
from torchlean.checker._program import RIGOROUS, Arithmetic, lower
from torchlean.checker._replay import Replay, replay
from torchlean.checker._witness import Witness, WitnessChecker, inner_box
from torchlean.floats._rounding import BINARY32
from torchlean.ir._graph import Graph, graph_digest
from torchlean.ir._property import Property, Region, property_digest
from torchlean.search._ascent import knob
from torchlean.search._attack import Attack
from torchlean.search._expand import Leads
from torchlean.search._prover import SPLIT_INPUTS, SPLIT_NEURONS, Prover
from torchlean.search._tree import lay_out

# Neither is rigorous. Each leaves a margin, so that the checker seldom refuses a leaf.
FAST = Arithmetic(np.dtype(np.float32), 0.0, 2.0**-22, 2.0**-100, 2.0**126)
PRECISE = RIGOROUS._replace(per_term=2 * RIGOROUS.per_term, absolute=2 * RIGOROUS.absolute)

_MAX_SPLIT_INPUTS = knob("MAXIN", 24)
_MAX_REPAIRS = 3
_ATTACK_SHARE = 0.12
_ROBUST_SECONDS = 0.5
_HOPELESS_SECONDS = 2.0


class Progress(NamedTuple):
    stage: str
    cases: int
    share: float


@dataclass
class Findings:
    """`checked` is the checker's answer for `certificate`."""

    witness: Witness | None = None
    certificate: Certificate | None = None
    checked: Replay | None = None
    stopped: OutOfTime | OutOfMemory | None = None
    stuck: bool = False
    cases: int = 0


@dataclass
class _Runner:
    """Something that makes a little progress each time it is advanced."""

    steps: Iterator[Leads]
    prover: Prover
    seconds: float = 0.0


@dataclass
class _Task:
    """One region."""

    region: Region
    attack: Attack | None
    runners: list[_Runner]
    leads: list[Leads] = field(default_factory=list)
    proving_seconds: float = 0.0
    attack_seconds: float = 0.0
    attacks: int = 0


class _Done(Exception):
    """A witness settles the question."""


class Solver:
    def __init__(
        self,
        graph: Graph,
        prop: Property,
        semantics: Semantics,
        budget: Budget,
        attack: bool,
        report: Callable[[Progress], None],
    ) -> None:
        self._graph, self._prop, self._semantics = graph, prop, semantics
        self._budget, self._attack, self._report = budget, attack, report
        self._network = cache(partial(lower, graph, semantics))
        self._witnesses = WitnessChecker(graph, semantics, budget)
        self._findings = Findings()
        self._tasks: list[_Task] = []
        self._started = time.monotonic()
        self._give_up_at = math.inf
        self._tried_margin = 0.0

    def solve(self) -> Findings:
        try:
            self._solve()
        except _Done:
            pass
        except (OutOfTime, OutOfMemory) as limit:
            self._findings.stopped = limit
        self._findings.cases = self._progress("").cases
        return self._findings

    def _solve(self) -> None:
        for region in self._prop.regions:
            self._tasks.append(self._start(region))
        for attempt in range(_MAX_REPAIRS + 1):
            self._run(precise=attempt > 0)
            if self._findings.stuck or not self._check():
                return

    def _start(self, region: Region) -> _Task:
        self._budget.tick()
        goal = Goal(self._network(FAST), region)
        free = sum(low < high for low, high in zip(region.lower, region.upper, strict=True))
        strategies = [SPLIT_INPUTS] * (free <= _MAX_SPLIT_INPUTS) + [SPLIT_NEURONS]
        if knob("ONLY", -1) >= 0: strategies = [[SPLIT_INPUTS, SPLIT_NEURONS][knob("ONLY", -1)]]
        provers = [Prover(goal, strategy, self._budget) for strategy in strategies]
        attack = None
        if self._attack and region.crossed_input() is None:
            attack = Attack(goal, *inner_box(region, BINARY32), self._budget)
        task = _Task(region, attack, [_Runner(prover.from_root(), prover) for prover in provers])
        self._attack_once(task)
        return task

    def _run(self, precise: bool) -> None:
        """Take the regions in turn until each has a finished prover, or a stuck one if `precise`."""
        waiting = list(self._tasks)
        while waiting := [task for task in waiting if not self._settled(task, precise)]:
            for task in waiting:
                self._advance(task)
                if precise and all(runner.prover.stuck for runner in task.runners):
                    self._findings.stuck = True
                    self._stop_within(_HOPELESS_SECONDS)
                if time.monotonic() > self._give_up_at:
                    raise _Done
            if sum(r.prover.nbytes for t in waiting for r in t.runners) > self._budget.memory / 2:
                raise OutOfMemory
            self._report(self._progress("searching"))

    @staticmethod
    def _settled(task: _Task, precise: bool) -> bool:
        for runner in task.runners:
            if runner.prover.finished and not runner.prover.stuck:
                task.runners = [runner]
                return True
        if precise:
            return all(runner.prover.finished for runner in task.runners)
        return task.runners[0].prover.stuck

    def _advance(self, task: _Task) -> None:
        if task.attack_seconds < _ATTACK_SHARE * task.proving_seconds:
            self._attack_once(task)
        runners = [runner for runner in task.runners if not runner.prover.finished]
        runner = min(runners, key=lambda r: (r.seconds + 0.3 * (r is not runners[0])) * (1 if r is runners[0] else 10))
        started = time.monotonic()
        leads = next(runner.steps, None)
        runner.seconds += time.monotonic() - started
        task.proving_seconds += time.monotonic() - started
        if leads is not None and len(leads.points):
            task.leads = sorted([*task.leads, leads], key=lambda item: item.margin[0])[:4]
            self._consider(task, leads.points, leads.margin, always=runner.prover.stuck)

    def _attack_once(self, task: _Task) -> None:
        if task.attack is None:
            return
        started = time.monotonic()
        prover = task.runners[0].prover
        few_inputs = prover.strategy is SPLIT_INPUTS
        if task.leads and task.attacks % 2:
            points, clause, _, reach = map(np.concatenate, zip(*task.leads, strict=True))
            task.leads = []
            found = task.attack.descend(points, clause, 30, reach)
        elif task.attacks:
            found = task.attack.sample(8192 if few_inputs else 128, 128 if few_inputs else 64, 40, prover.open_clauses)
        else:
            found = task.attack.sample(1024 if few_inputs else 32, 32, 15, prover.open_clauses)
        task.attacks += 1
        task.attack_seconds += time.monotonic() - started
        self._consider(task, *found, polish=False)

    def _consider(
        self, task: _Task, points: Array, margin: Array, always: bool = False, polish: bool = True
    ) -> None:
        """Have the checker replay the best point, if it seems to be a witness."""
        best = int(margin.argmin())
        if not (always or margin[best] <= self._tried_margin):
            return
        witness = self._witnesses.replay(task.region, points[best])
        if witness is None:
            return
        self._findings.witness = witness
        if witness.robust or self._semantics == "real":
            raise _Done
        self._tried_margin = min(self._tried_margin, float(margin[best]))
        self._stop_within(_ROBUST_SECONDS)

    def _stop_within(self, seconds: float) -> None:
        """Keep looking for a (better) witness for a while, though a proof is out of reach."""
        now = time.monotonic()
        self._give_up_at = min(self._give_up_at, now + max(seconds, now - self._started))

    def _check(self) -> bool:
        """Submit the trees. Returns whether refused leaves went back to their provers."""
        self._report(self._progress("checking"))
        for task in self._tasks:
            task.runners = task.runners[:1]
        layout = lay_out([task.runners[0].prover.tree for task in self._tasks])
        digests = graph_digest(self._graph), property_digest(self._prop)
        certificate = Certificate(self._semantics, *digests, layout.tables)
        checked = replay(self._graph, self._prop, certificate, self._budget, every_leaf=True)
        self._findings.certificate, self._findings.checked = certificate, checked
        if knob("DBG", 0): print("check", round(time.monotonic()-self._started,2), checked.accepted, sum(len(c.nodes) for _, c in checked.refused), self._tasks[0].runners[0].prover.stuck, sum(t.nbytes for t in layout.tables.values()))
        for number, task in enumerate(self._tasks):
            leaves = [c._replace(nodes=layout.local[c.nodes]) for r, c in checked.refused if r == number]
            prover = task.runners[0].prover
            prover.stuck, prover.finished = False, not leaves
            if leaves:
                goal = Goal(self._network(PRECISE), task.region)
                task.runners = [_Runner(prover.again(goal, leaves), prover)]
        return bool(checked.refused)

    def _progress(self, stage: str) -> Progress:
        provers = [[runner.prover for runner in task.runners] for task in self._tasks]
        share = sum(max(prover.share for prover in group) for group in provers)
        cases = sum(prover.tree.size for group in provers for prover in group)
        return Progress(stage, cases, min(share / len(self._prop.regions), 1.0))
