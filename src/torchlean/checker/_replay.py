"""Replaying a certificate: the one place from which a verdict is `unsat`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from torchlean._budget import Budget
from torchlean._types import Array
from torchlean.checker._certificate import (
    BY_CLAUSE,
    CLIP,
    FORWARD,
    IN_CONE,
    INHERITED,
    LEAF,
    REFUTATION,
    SHAVE_LOWER,
    UPPER_BOUND,
    Certificate,
    Claims,
)
from torchlean.checker._clipping import clipped, clips
from torchlean.checker._goal import Goal, grouped
from torchlean.checker._proof import (
    IDLE,
    Excerpt,
    Malformed,
    Proof,
    read_clauses,
    read_hints,
    read_weights,
)
from torchlean.checker._shaving import shave
from torchlean.ir._graph import Graph, graph_digest
from torchlean.ir._property import Property, property_digest
from torchlean.relaxation._boxes import Boxes, Sides
from torchlean.relaxation._lowering import lower
from torchlean.relaxation._pass import BoundPass, Inheritance, both_sides
from torchlean.relaxation._program import Program

_BATCH_ELEMENTS, _STEP_ELEMENTS = 200_000, 10_000  # of all the steps, and of an average one
_MIN_BATCH = 64


class Cases(NamedTuple):
    """Nodes of a tree, with all that their ancestors established."""

    nodes: Array
    boxes: Boxes
    open: Array
    """(nodes, clauses): not refuted yet."""

    def take(self, index: Array) -> "Cases":
        return Cases(self.nodes[index], self.boxes.take(index), self.open[index])

    @staticmethod
    def joined(batches: Sequence["Cases"]) -> "Cases":
        nodes, boxes, open_clauses = zip(*batches, strict=True)
        return Cases(np.concatenate(nodes), Boxes.joined(boxes), np.concatenate(open_clauses))

    def halved(self, goal: Goal, first_half: Array, split: Array, point: Array) -> "Cases":
        """Case i becomes cases 2i and 2i + 1, which between them hold all of it."""
        step, element = goal.program.locate(split)
        is_later = np.arange(len(goal.owner)) - goal.first_clause[goal.owner] > point[:, None]
        is_given = np.stack([~is_later, is_later], 1) | (split != BY_CLAUSE)[:, None, None]
        return Cases(
            (first_half[:, None] + [0, 1]).ravel(),
            self.boxes.halved(step, element, point),
            (self.open[:, None] & is_given).reshape(-1, len(goal.owner)),
        )

    @staticmethod
    def roots(goal: Goal, first_node: int) -> "Cases":
        boxes = Boxes.joined([Boxes.around(region, goal.program) for region in goal.regions])
        each = np.arange(boxes.count)
        return Cases(first_node + each, boxes, goal.owner == each[:, None])


class Unfinished(NamedTuple):
    """A goal's trees hold, but for these leaves."""

    leaves: list[Cases]
    roots: dict[int, Inheritance]


@dataclass(frozen=True)
class Replay:
    accepted: bool
    reason: str = ""
    left: dict[int, Unfinished] = field(default_factory=dict)
    """By the first region of each goal that was replayed to its end."""

    @property
    def refused(self) -> dict[int, list[Cases]]:
        """For the search to try again."""
        return {first: leaves for first, (leaves, _) in self.left.items() if leaves}

    def renumbered(self, regions: int, number: Array) -> dict[int, Unfinished]:
        """What is left, for a certificate that goes on from leaf i at node number[i]."""

        def moved(cases: Cases) -> Cases:
            # A root hands its bounds to its whole region, so no other case may pose as one.
            nodes = np.maximum(number[cases.nodes], regions)
            return cases._replace(nodes=np.where(cases.nodes < regions, cases.nodes, nodes))

        return {k: v._replace(leaves=list(map(moved, v.leaves))) for k, v in self.left.items()}


def replay_certificate(
    graph: Graph, prop: Property, certificate: Certificate, budget: Budget
) -> Replay:
    network = lower(graph, certificate._asked)
    if reason := mismatch(graph, prop, certificate):
        return Replay(False, reason)
    budget.plan.hold(network.nbytes)
    return replay(network, prop, certificate._tables, budget, every_leaf=False)


def replay(
    network: Program,
    prop: Property,
    tables: Mapping[str, Array],
    budget: Budget,
    every_leaf: bool,
    earlier: Mapping[int, Unfinished] | None = None,
) -> Replay:
    """Stops at the first leaf that fails, unless `every_leaf`.

    It goes on from what an `earlier` replay of the same claim left.
    """
    proved, left, failed = 0, {}, []
    try:
        proof = Proof(tables, network, len(prop._regions))
        for group in grouped(prop._regions):
            goal = Goal(network, *prop._regions[group.start : group.stop])
            start = (earlier or {}).get(group.start) or Unfinished(
                [Cases.roots(goal, group.start)], {}
            )
            outstanding, rest = _replay_trees(goal, proof, start, budget, every_leaf)
            proved += (outstanding == 0) * len(group)
            failed += rest.leaves
            if outstanding == sum(len(cases.nodes) for cases in rest.leaves):
                left[group.start] = rest
            if failed and not every_leaf:
                break
    except Malformed as problem:
        return Replay(False, str(problem))
    if proved == len(prop._regions) > 0:
        return Replay(True)
    return Replay(
        False, f"the leaf at node {failed[0].nodes[0]} does not exclude the unsafe set", left
    )


def mismatch(graph: Graph, prop: Property, certificate: Certificate) -> str:
    if certificate._graph_digest != graph_digest(graph):
        return "it was made for another model"
    if certificate._property_digest != property_digest(prop):
        return "it was made for another property"
    return ""


def case_bytes(program: Program) -> int:
    return 24 * program.width * program.dtype.itemsize


def batch_size(goal: Goal, budget: Budget) -> int:
    program = goal.program
    elements = max(_BATCH_ELEMENTS, _STEP_ELEMENTS * len(program.steps))
    wanted = max(elements // program.width, _MIN_BATCH)
    return budget.plan.fitting(case_bytes(program), wanted)


class _Method(NamedTuple):
    """How a batch of nodes is bounded."""

    flags: int
    inherited: Inheritance | None


_IDLE = _Method(IDLE, None)


class _Visit(NamedTuple):
    closed: int
    halves: Cases
    failed: Cases
    """Leaves with an open clause."""
    roots: dict[int, Inheritance]
    """By region."""


class _Waiting:
    """The cases yet to be visited, in a stack for each method."""

    def __init__(self, goal: Goal, proof: Proof) -> None:
        self._goal, self._proof = goal, proof
        self._stacks: defaultdict[_Method, list[Cases]] = defaultdict(list)
        self.counts: Counter[_Method] = Counter()
        self.roots: dict[int, Inheritance] = {}

    def push(self, cases: Cases) -> None:
        flags = self._proof.methods(cases.nodes)
        region = np.where(flags & INHERITED, self._goal.region_of(cases.open), -1)
        for own_flags, own_region in sorted({*zip(flags.tolist(), region.tolist(), strict=True)}):
            index = np.flatnonzero((flags == own_flags) & (region == own_region))
            method = _Method(own_flags, self.roots.get(own_region))
            self._stacks[method].append(cases if len(index) == len(flags) else cases.take(index))
            self.counts[method] += len(index)

    def pop(self, room: int) -> tuple[_Method, Cases]:
        """The newest of the fullest stack, which keeps all of them short.

        Nodes that only split go first, so that the others' batches are full.
        """
        method = _IDLE if self.counts[_IDLE] else self.counts.most_common(1)[0][0]
        stack, batches = self._stacks[method], []
        while stack and room:
            top = stack.pop()
            if len(top.nodes) > room:
                stack.append(top.take(np.arange(room, len(top.nodes))))
                top = top.take(np.arange(room))
            batches.append(top)
            room -= len(top.nodes)
            self.counts[method] -= len(top.nodes)
        return method, Cases.joined(batches)


def _replay_trees(
    goal: Goal, proof: Proof, start: Unfinished, budget: Budget, every_leaf: bool
) -> tuple[int, Unfinished]:
    """How many cases were not closed, and those of them that it came to."""
    size, waiting = batch_size(goal, budget), _Waiting(goal, proof)
    waiting.roots |= start.roots
    for cases in start.leaves:
        waiting.push(cases)

    def take() -> tuple[_Method, Cases, Excerpt] | None:
        if not waiting.counts.total():
            return None
        method, cases = waiting.pop(budget.pool.portion(waiting.counts.total(), size))
        return method, cases, proof.excerpt(cases.nodes)

    # Acceptance rests on counting the cases closed, not on the absence of a failure.
    outstanding, refused = waiting.counts.total(), []
    for visit in budget.pool.drain(take, partial(_visit, goal, budget, proof.inherits)):
        outstanding += len(visit.halves.nodes) // 2 - visit.closed
        waiting.roots |= visit.roots
        waiting.push(visit.halves)
        if len(visit.failed.nodes):
            refused.append(visit.failed)
            if not every_leaf:
                break
    return outstanding, Unfinished(refused, waiting.roots)


def _visit(
    goal: Goal, budget: Budget, keep_roots: bool, task: tuple[_Method, Cases, Excerpt]
) -> _Visit:
    (flags, inherited), cases, said = task
    if flags == IDLE:
        halves = cases.halved(goal, said.first_half, said.split, said.point)
        return _Visit(0, halves, cases.take(np.arange(0)), {})
    program, claims = goal.program, said.claims
    claimed_step = np.where(claims.kind < REFUTATION, program.locate(claims.target)[0], -1)

    forward = bool(flags & FORWARD)
    bounds = BoundPass(program, cases.boxes, budget, forward=forward, inherited=inherited)
    for step in bounds.sweep():
        if said.backward.any():
            wanted = said.backward[:, None] & (goal.cone[step] if flags & IN_CONE else True)
            bounds.tighten(step, both_sides(bounds.loose(step) & wanted))
        if (here := claimed_step == step).any():
            tighten_as_claimed(bounds, step, claims.take(np.flatnonzero(here)))
    boxes, still_open = _refute(goal, bounds, cases, said)
    for listed in _in_chunks(bounds, claims, claims.kind >= SHAVE_LOWER):
        shave(goal, bounds, still_open, listed, boxes)

    closed = ~still_open.any(1)
    inner = np.flatnonzero(~closed & (said.split != LEAF))
    left = Cases(cases.nodes, boxes, still_open).take(inner)
    halves = left.halved(goal, said.first_half[inner], said.split[inner], said.point[inner])
    failed = cases.take(np.flatnonzero(~closed & (said.split == LEAF)))
    roots = inner[said.is_root[inner] & keep_roots].tolist()
    region = goal.region_of(cases.open).tolist()
    return _Visit(
        int(closed.sum()), halves, failed, {region[box]: bounds.inheritance(box) for box in roots}
    )


def _refute(goal: Goal, bounds: BoundPass, cases: Cases, said: Excerpt) -> tuple[Boxes, Array]:
    """What is left of each case: its bounds and its open clauses."""
    still_open = cases.open & ~bounds.empty[:, None]
    still_open &= ~goal.refuted_exactly(bounds, still_open & said.is_root[:, None])
    region, boxes, clipping = goal.region_of(cases.open), bounds.boxes(), []
    for listed in _in_chunks(bounds, said.claims, said.claims.is_on_a_clause):
        box = listed.node
        clause = read_clauses(listed, goal.first_clause[region[box]], goal.clauses[region[box]])
        weights = read_weights(listed, goal.members.shape[1])
        hints = read_hints(listed, goal.program)
        # Where a clause is met, no sum of its constraints with weights ≥ 0 is positive.
        found = bounds.combination(goal.last, box, goal.members[clause], weights, hints)
        holds = found.bound > 0
        still_open[box[holds], clause[holds]] = False
        if (asked := listed.kind == CLIP).any():
            clipping.append(clips(bounds, box, clause, found).take(asked))
    if clipping:
        boxes.bounds[0], still_open = clipped(boxes.bounds[0], still_open, clipping)
    return boxes, still_open


def tighten_as_claimed(bounds: BoundPass, step: int, claims: Claims) -> None:
    program = bounds.program
    sides = Sides(claims.node, program.locate(claims.target)[1], claims.kind == UPPER_BOUND)
    found = np.full(len(sides.box), -np.inf)

    def bound(portion: tuple[BoundPass, Array, Sides]) -> None:
        view, chosen, local = portion
        hints = view.localised(read_hints(claims.take(chosen), program))
        found[chosen] = view.backward(step, local.box, view.objective(step, local), hints).bound

    bounds.for_each(bound, bounds.portions(step, sides), len(found))
    if len(found):
        bounds.narrow(step, sides, found)


def _in_chunks(bounds: BoundPass, claims: Claims, chosen: Array) -> Iterator[Claims]:
    index = np.flatnonzero(chosen)
    return (claims.take(index[part]) for part in bounds.chunks(len(index)))
