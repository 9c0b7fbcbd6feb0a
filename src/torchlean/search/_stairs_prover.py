"""Deciding a claim about a few inputs value by value, where the model rounds to whole numbers.

No split of an input parts two values at a jump. So this splits the whole numbers first.
"""

import math

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import BACKWARD, HINT_KINDS, REFUTATION, Claims
from torchlean.checker._goal import Goal
from torchlean.checker._judge import Judge
from torchlean.checker._replay import batch_size
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._pass import BoundPass, scatter
from torchlean.relaxation._stairs import Stairs
from torchlean.search._tree import Tree, lay_out

_MOST_FREE_INPUTS = 8
_BATCH = 64
_WORTH_TRYING = 10**7  # sides times elements, to tighten a case whose whole numbers still vary
_PER_STEP = 100  # elements that take as long as the calls for one step of one case


def prove_by_values(judge: Judge, effort: float) -> bool:
    """Whether the judge has a verdict. `effort` counts the elements that are bounded."""
    regions = judge.prop._regions
    if len(regions) > 1 or regions[0].ball is not None:
        return False
    free = sum(low < high for low, high in zip(*regions[0][:2], strict=True))
    return free <= _MOST_FREE_INPUTS and _Cases(judge).decide(effort)


class _Cases:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._budget, self._tree = judge, judge.budget, Tree(1)
        self._goal = Goal(judge._witnesses.network, *judge.prop._regions)
        self._program = self._goal.program
        self._whole = [
            step.sources[0]
            for step, reached in zip(self._program.steps, self._goal.cone, strict=True)
            if isinstance(step.rule, Stairs) and step.rule.is_whole and reached.any()
        ]

    def decide(self, effort: float) -> bool:
        program, size = self._program, min(_BATCH, batch_size(self._goal, self._budget))
        width = program.width + _PER_STEP * len(program.steps)
        stack = [(np.zeros(1, int), Boxes.around(self._goal.regions[0], program))]
        while stack and self._whole:
            nodes, boxes = stack.pop()
            if len(nodes) > size:
                parts = np.arange(size, len(nodes)), np.arange(size)
                stack += [(nodes[part], boxes.take(part)) for part in parts]
                continue
            bounds = BoundPass(program, boxes, self._budget)
            loose = sum((bounds.loose(s).sum(1) for s in bounds.sweep()), np.zeros(len(nodes)))
            step, element, point = self._splits(bounds)
            is_cheap = bounds.finite & (loose * program.width < _WORTH_TRYING)
            is_open = ~bounds.empty
            tried = np.flatnonzero(is_open & (is_cheap | (step <= 0)))
            effort -= width * len(nodes) + 2 * program.width * loose[tried].sum()
            if effort < 0:
                return False
            if len(tried):
                is_open[tried] = ~self._close(nodes[tried], boxes.take(tried))
            if (is_open & (step < 0)).any():
                return False
            if len(inner := np.flatnonzero(is_open)):
                where = step[inner], element[inner], point[inner]
                starts = np.array([program.steps[at].start for at in where[0]])
                first = self._tree.split(nodes[inner], starts + where[1], where[2])
                kept = Boxes(len(nodes), {at: bounds.bounds[at] for at in (0, *self._whole)})
                stack.append(((first[:, None] + [0, 1]).ravel(), kept.take(inner).halved(*where)))
        return not stack and self._judge.submit_proof(lay_out([self._tree]).tables).accepted

    def _splits(self, bounds: BoundPass) -> tuple[Array, Array, Array]:
        """The first whole number that has several values, or else the widest input, or else −1."""
        each = np.arange(bounds.count)

        def ends(step: int) -> list[Array]:
            shape = bounds.count, self._program.steps[step].size
            return [np.broadcast_to(end, shape) for end in bounds.bounds[step]]

        lower, upper = ends(0)
        element = (upper - lower).argmax(1)
        low, high = lower[each, element], upper[each, element]
        point = (low / 2 + high / 2).astype(np.float32).astype(float)
        step = np.where((low < point) & (point < high), 0, -1)
        for at in reversed(self._whole):
            lower, upper = ends(at)
            least, most = np.ceil(lower), np.floor(upper)
            varies = (least < most) & np.isfinite(most - least)
            first, here = varies.argmax(1), varies.any(1)
            middle = np.floor(least[each, first] / 2 + most[each, first] / 2) + 0.5
            step[here], element[here], point[here] = at, first[here], middle[here]
        return step, element, point

    def _close(self, nodes: Array, boxes: Boxes) -> Array:
        """Which are safe. Each clause is refuted by one of its constraints."""
        goal, members = self._goal, self._goal.members
        bounds = goal.enclose(boxes, self._budget)
        least = np.broadcast_to(bounds.bounds[goal.last].lower, (len(nodes), len(goal.constraints)))
        margins = np.where(members >= 0, least[:, members], -math.inf)
        # The checker goes by the linear bound alone, which may be weaker than the interval.
        places = np.nan_to_num(margins, nan=-math.inf).argmax(2).ravel()
        box, clause = np.divmod(np.arange(len(places)), len(members))
        objective = scatter(members[clause, places, None], np.ones((len(box), 1)), least.shape[1])
        holds = bounds.backward(goal.last, box, objective).bound > 0
        closed = holds.reshape(len(nodes), -1).all(1) | bounds.empty
        tables = {f"{kind}.count": np.full(len(box), kind == "weight") for kind in HINT_KINDS}
        tables |= {f"{k}.{part}": np.zeros(0) for k in HINT_KINDS for part in ("position", "value")}
        tables |= {"weight.position": places, "weight.value": np.ones(len(box))}
        tables |= {"claim.node": nodes[box], "claim.target": clause, "claim.point": 0 * box}
        claims = Claims(tables | {"claim.kind": np.full(len(box), REFUTATION)})
        self._tree.record(nodes[closed], BACKWARD, claims.take(np.flatnonzero(closed[box])))
        return np.asarray(closed)
