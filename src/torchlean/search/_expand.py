"""One round of branch and bound: bound a batch of cases, and choose splits for those left open."""

import time
from typing import NamedTuple

import numpy as np

from torchlean._budget import Budget
from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.checker._certificate import CLIP, INHERITED, REFUTATION, Claims
from torchlean.checker._clipping import Clips, clipped, clips
from torchlean.checker._goal import Goal
from torchlean.checker._replay import Cases
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import Boxes, rows
from torchlean.relaxation._pass import Backward, BoundPass, Inheritance
from torchlean.search._advice import advice
from torchlean.search._attack import Leads, best_leads
from torchlean.search._branching import (
    Splits,
    pass_on_blame,
    split_clauses,
    split_inputs,
    split_neurons,
)
from torchlean.search._columns import score_columns
from torchlean.search._frontier import Batch
from torchlean.search._lemmas import tighten_by_lemmas
from torchlean.search._linear_program import solve_leaf
from torchlean.search._objectives import TINY, Memory, Objectives, Outcome, Scoring, claims_of
from torchlean.search._optimiser import Optimiser
from torchlean.search._shaving import Shaved, Zeal, shave, untried
from torchlean.search._strategy import Effort
from torchlean.search._tighten import (
    Blame,
    input_spread,
    sides_of,
    tighten_by_ascent,
    tighten_by_default,
)
from torchlean.search._tree import Tree

_DIRECT_INPUT_WEIGHT = 0.1
_WORTHY_CLIP = 0.6  # of the box's volume, that it may leave
_MARGIN = 2e-3  # of how far the inputs move a bound
_LEADS = 32
_ZEAL = Zeal(most=200, cover=6.0, fewest=4, again=0, least_gain=0.01)


class Expansion(NamedTuple):
    nodes: Array
    tree: Tree
    """What was claimed at those, and below. The cases that are left are at its nodes."""
    share: float
    """Of the tree that was closed, counting a node at depth d as 2⁻ᵈ."""
    left: Batch
    """The cases still open, worst bound first, as their halves will inherit them."""
    bound: Array
    rounding: float
    """How much of the worst bound is owed to rounding."""
    splits: Splits
    leads: Leads
    inheritance: Inheritance | None
    """Of a single root."""
    seconds: float


def expand(
    goal: Goal, budget: Budget, effort: Effort, inherited: Inheritance | None, batch: Batch
) -> Expansion:
    return _Round(goal, budget, effort, inherited, batch).run()


class _Round:
    """Its rows are the open pairs of a case and a clause."""

    def __init__(
        self,
        goal: Goal,
        budget: Budget,
        effort: Effort,
        inherited: Inheritance | None,
        batch: Batch,
    ) -> None:
        self._goal, self._effort, self._batch = goal, effort, batch
        self._flags = effort.flags(inherited is not None)
        self._from_cuts = inherited is not None and not effort.side_iterations
        boxes = batch.cases.boxes
        if inherited is not None and self._from_cuts:
            boxes = batch.boxes_within(goal.program, inherited)
        self._bounds = BoundPass(
            goal.program, boxes, budget, forward=effort.forward, inherited=inherited
        )
        self._at_root = batch.cases.nodes < len(goal.regions)
        self._is_root = len(batch.depth) == 1 and self._at_root[0]
        self._optimise = Optimiser(
            self._bounds, budget.pool.threads if self._is_root or effort.lemma_rounds else 1
        )
        self._box, self._clause = np.nonzero(batch.cases.open)
        self._is_clipped = np.zeros(len(batch.depth), bool)
        self._inherited, self._tree = inherited, Tree(len(batch.depth))
        self._nodes = np.arange(len(batch.depth))
        self._claims: list[Claims] = []
        self._blames: list[Blame] = []

    def run(self) -> Expansion:
        started = time.monotonic()
        batch, bounds, box, effort = self._batch, self._bounds, self._box, self._effort
        self._tighten()
        asked = self._objectives()
        found = self._optimise(asked)
        if effort.split_inputs:
            # Steep default slopes magnify the last digits, in which the checker differs.
            spread = input_spread(bounds, box, found.on_inputs).sum(1)
            is_close = (found.bound > 0) & (found.bound < _MARGIN * spread) & (batch.depth[box] > 0)
            found.bound[is_close] = -TINY
        bound = found.bound
        self._claim(asked, found, self._clause, bound > 0, REFUTATION)
        failed = ~(bound > 0) & ~bounds.empty[box]
        at_roots = batch.cases.open & self._at_root[:, None]
        failed &= ~self._goal.refuted_exactly(bounds, at_roots)[box, self._clause]
        inheritance = bounds.inheritance(0) if self._is_root else None
        if effort.clip and failed.any():
            failed &= self._clip(asked, found, failed & (bound != -TINY), failed)

        worst = self._worst_rows(bound, failed)
        scores = self._scores(asked, found)
        splits = self._choose_splits(found, scores, worst, failed)
        leading = worst[:_LEADS]
        points = self._minimisers(found, leading)
        if not effort.split_inputs and not splits.possible.all():
            for row in np.flatnonzero(failed & np.isin(box, box[worst[~splits.possible]])).tolist():
                if solved := self._solve_exactly(asked, row):
                    bound[row], points[np.flatnonzero(leading == row)] = solved
            failed &= ~(bound > 0)
            worst = self._worst_rows(bound, failed)
            splits = self._choose_splits(found, scores, worst, failed)

        still_open = self._open(failed)
        levels, shaved = self._shave(asked, bound, scores, failed & (still_open.sum(1) == 1)[box])
        if shaved:
            splits = self._choose_splits(found, scores, worst, failed)

        claims = Claims.joined(self._claims)
        flags, boxes = self._handed_down(still_open, claims)
        self._hand_in(claims)
        self._tree.record(self._nodes, flags)
        after = batch._replace(
            cases=Cases(self._nodes, boxes, still_open),
            memory=asked.memory.take(failed),
            stakes=scores if effort.keeps_stakes else scores[:, :0],
            levels=levels,
        )
        if shaved:
            after = after.narrowed(self._goal, shaved.narrowings)
        return Expansion(
            batch.cases.nodes,
            self._tree,
            float(np.exp2(-batch.depth[~still_open.any(1)]).sum()),
            after.take(box[worst]),
            bound[worst],
            float(found.rounding[worst[:1]].sum()),
            splits,
            self._leads(box[leading], points),
            inheritance,
            time.monotonic() - started,
        )

    def _handed_down(self, still_open: Array, claims: Claims) -> tuple[Array, Boxes]:
        """Each node's flags, and the bounds that its halves get.

        Most nodes hand down only what they were given, so that the checker can pass over them.
        """
        batch, boxes, period = self._batch, self._bounds.boxes(), self._effort.checked_every
        if self._from_cuts:
            boxes = Boxes(boxes.count, {0: boxes.bounds[0]})
        is_idle = (batch.depth % period != 0) & (still_open == batch.cases.open).all(1)
        is_idle[claims.node] = False
        if is_idle.any():
            for step, given in batch.cases.boxes.bounds.items():
                pairs = zip(given, boxes.bounds[step], strict=True)
                boxes.bounds[step] = Interval(
                    *(np.where(is_idle[:, None], *pair) for pair in pairs)
                )
        return np.where(is_idle, INHERITED, self._flags), boxes

    def _tighten(self) -> None:
        bounds, effort, optimise = self._bounds, self._effort, self._optimise
        favoured = self._favoured()
        for step in bounds.sweep():
            in_reach = self._goal.cone[step] if effort.in_cone else True
            if effort.backward:
                sides = sides_of(bounds, step, bounds.loose(step) & in_reach)
                self._blames += tighten_by_default(optimise, step, sides, effort.split_inputs)
            if effort.side_iterations:
                blames, claims = tighten_by_ascent(
                    optimise,
                    step,
                    sides_of(bounds, step, bounds.loose(step) & favoured.get(step, in_reach)),
                    self._batch.cuts,
                    effort.side_iterations,
                    least_gain=effort.least_gain,
                    blame=effort.blame,
                )
                self._blames += blames
                self._claims += claims
            if effort.lemma_rounds and self._inherited is not None and optimise.can_probe:
                self._hand_in(Claims.joined(self._claims))
                tighten_by_lemmas(
                    optimise, self._inherited, step, effort.lemma_rounds, self._tree, self._nodes
                )

    def _hand_in(self, claims: Claims) -> None:
        self._tree.claim(claims.at(self._nodes[claims.node]))
        self._claims = []

    def _shave(
        self, asked: Objectives, bound: Array, scores: Array, wanted: Array
    ) -> tuple[Array, Shaved | None]:
        """The cases of the wanted rows. Returns every case's levels too."""
        levels, chosen = self._batch.levels, np.flatnonzero(wanted & np.isfinite(bound))
        if not (self._effort.shaves and self._optimise.can_probe and len(chosen)):
            return levels, None
        levels = levels.copy() if levels.size else untried(*scores.shape)
        shortfall = TINY - bound[chosen]
        shaved = shave(self._optimise, asked.take(chosen), shortfall, scores, levels, _ZEAL)
        self._claims += [shaved.claims] if shaved else []
        return levels, shaved

    def _favoured(self) -> dict[int, Array]:
        """By step, the elements with the highest stakes, if the effort is spent on those alone."""
        stakes, most = self._batch.stakes, self._effort.most_tightened
        if not most or most >= stakes.shape[1]:
            return {}
        least = np.partition(stakes, -most, axis=1)[:, -most, None]
        chosen = (stakes >= least) & (stakes > 0)
        return {s: chosen[:, span] for s, span in score_columns(self._goal.program).spans.items()}

    def _objectives(self) -> Objectives:
        batch, effort, dtype = self._batch, self._effort, self._goal.program.dtype
        reserve(sum(table.nbytes for table in batch.memory))
        return Objectives(
            self._goal.last,
            self._box,
            self._goal.members[self._clause],
            Memory(*(table.copy() for table in batch.memory)),
            batch.cuts,
            useful_above=np.full(len(self._box), -np.inf if effort.clip else 0, dtype),
            trifle=np.full(len(self._box), -1, dtype),
            iterations=effort.clause_iterations,
            enough=0.0,
            with_inputs=True,
            entry=self._goal.entry,
            # Where bounds are tightened again, a wide interval matters wherever the minimiser is.
            scoring=Scoring.GAPS if effort.blame or effort.split_inputs else Scoring.GAINS,
            other_side=0.5 * effort.split_inputs,
            scores_by_case=True,
        )

    def _open(self, failed: Array) -> Array:
        is_open = np.zeros_like(self._batch.cases.open)
        is_open[self._box[failed], self._clause[failed]] = True
        return is_open

    def _claim(
        self, asked: Objectives, found: Outcome, clause: Array, chosen: Array, kind: int
    ) -> None:
        if chosen.any():
            target = clause - self._goal.first_clause[self._goal.owner[clause]]
            self._claims.append(claims_of(asked, found, chosen, np.full(len(clause), kind), target))

    def _clip(self, asked: Objectives, found: Outcome, wanted: Array, failed: Array) -> Array:
        """By each row's sum, and by each of its constraints alone. Returns the rows left open."""
        made = [self._clips(asked, found, self._clause, wanted)]
        if asked.elements.shape[1] > 1 and wanted.any():
            row, place = np.nonzero(wanted[:, None] & (asked.elements >= 0))
            alone = asked.take(row)
            weights = np.eye(asked.elements.shape[1], dtype=found.bound.dtype)[place]
            memory = Memory(alone.memory.slopes[:, :0], 0 * alone.memory.multipliers, weights)
            alone = alone.but(memory=memory, iterations=1, scoring=Scoring.NONE)
            made.append(self._clips(alone, self._optimise(alone), self._clause[row], row >= 0))
        before = self._bounds.bounds[0]
        after, is_open = clipped(before, self._open(failed), made)
        self._bounds.bounds[0] = after
        self._is_clipped = ((after.lower != before.lower) | (after.upper != before.upper)).any(1)
        return np.asarray(is_open[self._box, self._clause])

    def _clips(self, asked: Objectives, found: Outcome, clause: Array, wanted: Array) -> Clips:
        made = clips(self._bounds, asked.box, clause, Backward(found.bound, {0: found.on_inputs}))
        lower, upper = (rows(end, asked.box) for end in self._bounds.bounds[0])
        left = np.where(upper > lower, (made.upper - made.lower) / (upper - lower), 1).prod(1)
        useful = wanted & (left < _WORTHY_CLIP)
        self._claim(asked, found, clause, useful, CLIP)
        return made.take(useful)

    def _solve_exactly(self, asked: Objectives, row: int) -> tuple[float, Array] | None:
        own = asked.take(slice(row, row + 1))
        if (solved := solve_leaf(self._bounds, own)) is None:
            return None
        own = own.but(memory=solved[0], iterations=1, scoring=Scoring.NONE)
        found = self._optimise(own)
        self._claim(own, found, self._clause[row : row + 1], found.bound > 0, REFUTATION)
        return found.bound[0], solved[1]

    def _worst_rows(self, bound: Array, failed: Array) -> Array:
        """Each open case's row with the lowest bound, lowest first."""
        ranked = np.flatnonzero(failed)[np.argsort(bound[failed], kind="stable")]
        return ranked[np.sort(np.unique(self._box[ranked], return_index=True)[1])]

    def _scores(self, asked: Objectives, found: Outcome) -> Array:
        """(cases, `score_columns`): the mean over each case's rows."""
        total = np.bincount(self._box, asked.shortfalls(found.bound), self._bounds.count)
        scores = found.scores
        scores /= np.where(total > 0, total, 1).astype(scores.dtype)[:, None]
        if not self._effort.split_inputs:
            pass_on_blame(self._bounds, scores, self._blames, scores)
        return scores

    def _choose_splits(self, found: Outcome, scores: Array, worst: Array, failed: Array) -> Splits:
        bounds, box = self._bounds, self._box[worst]
        if not len(worst):
            return Splits(worst, worst, worst > 0)
        if self._effort.split_inputs:
            on_inputs = np.zeros((bounds.count, found.on_inputs.shape[1]), scores.dtype)
            on_inputs[box] = _DIRECT_INPUT_WEIGHT * input_spread(
                bounds, box, found.on_inputs[worst]
            )
            pass_on_blame(bounds, scores, self._blames, on_inputs)
            if (span := score_columns(bounds.program).spans.get(0)) is not None:
                on_inputs += scores[:, span]
            splits = split_inputs(bounds, box, on_inputs[box])
            # What is left after a clip has not been bounded yet, however small it is.
            return splits._replace(possible=splits.possible | self._is_clipped[box])
        splits = split_neurons(bounds, box, scores[box])
        if self._effort.part_clauses:
            parted = split_clauses(self._goal, self._open(failed)[box])
            splits.put(parted.possible, parted.take(parted.possible))
        return splits

    def _minimisers(self, found: Outcome, chosen: Array) -> Array:
        bounds, box, weight = self._bounds, self._box[chosen], found.on_inputs[chosen]
        lower, upper = (rows(end, box) for end in bounds.bounds[0])
        points = (lower + upper) / 2 + np.sign(weight) * (lower - upper) / 2
        if (entry := self._goal.entry) and len(chosen):
            tables = tuple(rows(table, box) for table in bounds.tables[entry])
            rule = advice(bounds.program.steps[entry].rule)
            points = rule.follow([points], weight, tables, None)[0]
        return np.array(points)

    def _leads(self, box: Array, points: Array) -> Leads:
        ends = Interval(
            *(np.broadcast_to(rows(e, box), points.shape) for e in self._bounds.bounds[0])
        )
        reach, region = ends.upper - ends.lower, self._goal.region_of(self._batch.cases.open)[box]
        if self._effort.split_inputs:
            points = np.vstack([points, ends.lower / 2 + ends.upper / 2])
            reach = np.vstack([reach, reach])
        return best_leads(self._goal, points, reach, np.resize(region, len(points)))
