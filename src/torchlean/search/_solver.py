"""The search as a whole: which provers and attacks run, in what order, and when to stop."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import NamedTuple

from torchlean._memory import OutOfMemory
from torchlean.checker._goal import Goal, grouped
from torchlean.checker._judge import Judge
from torchlean.relaxation._program import Arithmetic, Program
from torchlean.search._arithmetic import FAST, PRECISE
from torchlean.search._attack import Attack, Leads
from torchlean.search._compiled import lower_for_search
from torchlean.search._confined_attack import attack_for
from torchlean.search._equalities import equalities
from torchlean.search._prover import Prover
from torchlean.search._smoothed_attack import Smoothed, before_squashing, has_jumps
from torchlean.search._strategy import strategies
from torchlean.search._tree import Layout, lay_out

_MAX_REPAIRS = 3
_ATTACK_SHARE = 0.12  # of the provers' time
_RIVAL_SHARE = 0.12  # of the first prover's time
_HEAD_START_SECONDS = 1.0
_ROBUST_SECONDS = 0.5
_HOPELESS_SECONDS = 2.0


class Progress(NamedTuple):
    stage: str
    cases: int
    share: float
    """Of the search tree that is closed."""
    bound: float = -math.inf
    """The lowest of an open case. A proof needs all to be positive."""
    rounding: float = 0.0
    """What the envelopes cost such a bound."""


@dataclass
class _Task:
    """A run of regions."""

    regions: range
    goal: Goal
    provers: list[Prover]
    attack: Attack | None
    proving_seconds: float = 0.0
    attack_seconds: float = 0.0

    def leader(self) -> Prover:
        """A complete proof if there is one, and else the first prover."""
        return max(self.provers, key=lambda prover: prover.finished and not prover.stuck)

    def next_prover(self) -> Prover:
        """The first keeps half of the time at least: a tree's share is a rough guide."""
        first, *rivals = self.provers
        for rival in rivals:
            share = 1 if rival.share > first.share else _RIVAL_SHARE
            if rival.seconds < share * (first.seconds - _HEAD_START_SECONDS):
                return rival
        return first


class _Stop(Exception):
    """Nothing better can be expected."""


class Solver:
    """What it finds goes to the judge. It may raise OutOfTime and OutOfMemory."""

    def __init__(self, judge: Judge, attack: bool, report: Callable[[Progress], None]) -> None:
        self._judge, self._budget, self._attack, self._report = judge, judge.budget, attack, report
        self._network = cache(partial(lower_for_search, judge.graph, judge.semantics))
        self._tasks: list[_Task] = []
        self._submitted: Layout | None = None
        self._give_up_at = math.inf
        self._margin_to_beat = 0.0

    def solve(self) -> None:
        # The checker's copy is in float64, and so twice as large.
        self._budget.plan.hold(3 * self._network(FAST).nbytes)
        try:
            for group in grouped(self._judge.prop._regions):
                self._start(group)
            for repairs in range(_MAX_REPAIRS + 1):
                self._prove(precise=repairs > 0)
                if not self._submit():
                    return
        except _Stop:
            return

    def progress(self, stage: str = "searching") -> Progress:
        share = sum(task.leader().share for task in self._tasks) / len(self._judge.prop._regions)
        cases = sum(prover.tree.size for task in self._tasks for prover in task.provers)
        return Progress(stage, cases, min(share, 1.0))

    def outcome(self) -> Progress:
        """The progress, with how far it is from a proof."""
        unfinished = (t for t in self._tasks if t.leader().stuck or not t.leader().finished)
        best = (max(prover.shortfall() for prover in task.provers) for task in unfinished)
        bound, rounding = min(best, default=(-math.inf, 0.0))
        return self.progress()._replace(bound=bound, rounding=rounding)

    def _goal(self, group: range, arithmetic: Arithmetic) -> Goal:
        return Goal(self._network(arithmetic), *self._judge.prop._regions[group.start : group.stop])

    def _start(self, group: range) -> None:
        self._budget.meter.tick()
        goal = self._goal(group, FAST)
        provers = [Prover(goal, way, self._budget) for way in strategies(goal, self._budget)]
        task = _Task(group, goal, provers, self._attack_on(goal))
        self._tasks.append(task)
        self._attack_if_due(task)

    def _attack_on(self, goal: Goal) -> Attack | None:
        if not self._attack or all(region.crossed_input() is not None for region in goal.regions):
            return None
        if self._scores is not None:
            goal = Goal(self._scores, *goal.regions)
        if has_jumps(goal.program) and not goal.entry and not equalities(goal.constraints):
            return Smoothed(goal, self._budget)
        return attack_for(goal, self._budget)

    @cached_property
    def _scores(self) -> Program | None:
        graph = before_squashing(self._judge.graph, self._judge.prop._regions)
        return None if graph is None else lower_for_search(graph, "real")

    def _prove(self, precise: bool) -> None:
        """Take the tasks in turn, until each has a tree for the checker."""
        waiting = self._tasks
        while waiting := [task for task in waiting if not self._settled(task, precise)]:
            for task in waiting:
                self._budget.meter.tick()
                self._advance(task)
                self._attack_if_due(task)
                if precise and task.leader().stuck:
                    self._stop_within(_HOPELESS_SECONDS)
                if self._budget.deadline.elapsed > self._give_up_at:
                    raise _Stop
            stored = sum(prover.nbytes for task in self._tasks for prover in task.provers)
            if stored > self._budget.plan.room / 2:
                raise OutOfMemory
            self._report(self.progress())
        if precise and any(task.leader().stuck for task in self._tasks):
            raise _Stop

    @staticmethod
    def _settled(task: _Task, precise: bool) -> bool:
        """Being stuck in the fast arithmetic ends that phase: the checker returns what is open."""
        first, *rivals = task.provers
        task.provers = [first] if first.stuck else [first, *(p for p in rivals if not p.stuck)]
        leader = task.leader()
        return leader.finished or (leader.stuck and not precise)

    def _advance(self, task: _Task) -> None:
        started = time.monotonic()
        prover = task.next_prover()
        leads = prover.advance()
        task.proving_seconds += time.monotonic() - started
        if leads is not None and len(leads.points):
            if task.attack is not None:
                task.attack.note(leads)
            self._consider(task, leads, whatever_its_margin=prover.stuck)

    def _attack_if_due(self, task: _Task) -> None:
        while task.attack is not None and not task.leader().finished:
            head_start = task.attack.head_start * len(task.regions) / len(self._judge.prop._regions)
            if task.attack_seconds > max(head_start, _ATTACK_SHARE * task.proving_seconds):
                return
            started = time.monotonic()
            self._consider(task, task.attack.next_round(task.leader().open_clauses))
            # A coarse clock must not read as no time spent.
            task.attack_seconds += max(time.monotonic() - started, 1e-3)
            if self._budget.deadline.elapsed > self._give_up_at:
                raise _Stop

    def _consider(self, task: _Task, leads: Leads, whatever_its_margin: bool = False) -> None:
        """Have the best point replayed, if it seems to be a witness."""
        margin = float(leads.margin[0])
        if not (whatever_its_margin or margin <= self._margin_to_beat):
            return
        region = task.regions[task.goal.owner[leads.clause[0]]]
        witness = self._judge.submit_point(region, leads.points[0])
        if witness is None:
            return
        if witness.robust or self._judge.semantics == "real":
            raise _Stop
        self._margin_to_beat = min(self._margin_to_beat, margin)
        self._stop_within(_ROBUST_SECONDS)

    def _stop_within(self, seconds: float) -> None:
        """A proof is out of reach, but a (robust) witness is worth a little more time."""
        elapsed = self._budget.deadline.elapsed
        self._give_up_at = min(self._give_up_at, elapsed + max(seconds, elapsed))

    def _submit(self) -> bool:
        """Have the trees checked. Returns whether refused leaves went back to their provers."""
        for task in self._tasks:
            task.provers = [task.leader()]
            if self._submitted is None:
                task.leader().drop_if_futile()
        self._report(self.progress("checking"))
        layout = lay_out([task.leader().tree for task in self._tasks])
        moved = self._submitted and self._submitted.places_in(layout)
        refused = self._judge.submit_proof(layout.tables, moved).refused
        self._submitted = layout._replace(tables={})
        for task in self._tasks:
            if leaves := refused.get(task.regions.start):
                local = [cases._replace(nodes=layout.local[cases.nodes]) for cases in leaves]
                task.leader().reopen(self._goal(task.regions, PRECISE), local)
            else:
                task.leader().finished, task.leader().stuck = True, False
        return bool(refused)
