"""An attack on a few inputs that are rounded to whole numbers, where gradients show nothing.

It spreads many points over the box, and runs the network once for each value that they lead to.
"""

from collections.abc import Sequence

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.checker._goal import Goal
from torchlean.checker._judge import Judge
from torchlean.checker._witness import inner_box
from torchlean.floats._rounding import BINARY32
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._program import Program
from torchlean.relaxation._stairs import Stairs
from torchlean.search._advice import advice
from torchlean.search._compiled import lower_for_search

_MOST_FREE_INPUTS = 4
_POINTS = 2**14
_BATCH_ELEMENTS = 2**22
_MOST_RUNS_ELEMENTS = 2**29
_MOST_REPLAYS = 8


def attack_by_values(judge: Judge) -> bool:
    """Whether the judge has a witness."""
    regions = judge.prop._regions
    if len(regions) > 1 or regions[0].ball is not None:
        return False
    lower, upper = inner_box(regions[0], BINARY32)
    free = np.flatnonzero(lower < upper)
    if not 0 < len(free) <= _MOST_FREE_INPUTS:
        return False
    goal = Goal(lower_for_search(judge.graph, judge.semantics), regions[0])
    program, choices = goal.program, lower[free] + _spread(len(free)) * (upper - lower)[free]

    if not _bottlenecks(program):
        return False

    def points(rows: Array) -> Array:
        whole = np.repeat(lower[None].astype(np.float32), len(rows), 0)
        whole[:, free] = rows
        return whole

    def batches(rows: Array, steps: Sequence[int]) -> list[Array]:
        width = sum(program.steps[at].size for at in _ancestors(program, steps))
        return np.array_split(rows, -(-len(rows) // max(_BATCH_ELEMENTS // width, 1)))

    for steps in _bottlenecks(program):
        keys = (_values(program, points(part), steps) for part in batches(choices, steps))
        distinct = {hash(row.tobytes()): at for at, row in enumerate(r for k in keys for r in k)}
        choices = choices[sorted(distinct.values())]
    replays = 0
    for part in batches(choices[: _MOST_RUNS_ELEMENTS // program.width + 1], [goal.last]):
        gaps = _values(program, points(part), [goal.last])
        margins = np.where(goal.members >= 0, gaps[:, goal.members], -np.inf).max(2).min(1)
        if np.nan_to_num(margins, nan=np.inf).min() <= 0 and replays < _MOST_REPLAYS:
            replays += 1
            if judge.submit_point(0, points(part[[np.nanargmin(margins)]])[0]) is not None:
                return True
    return False


def _spread(axes: int) -> Array:
    """Points of the unit cube that leave no large gap, after its corners."""
    corners = np.indices((2,) * axes).reshape(axes, -1).T
    return np.concatenate([corners, np.arange(_POINTS)[:, None] * np.sqrt([2, 3, 5, 7][:axes]) % 1])


def _bottlenecks(program: Program) -> list[list[int]]:
    """Points that agree on these steps probably agree on the rest: first the whole numbers that
    come before the first layer, and then what that layer reads."""
    rules = [step.rule for step in program.steps]
    layers = (
        index
        for index, rule in enumerate(rules)
        if isinstance(rule, Affine) and any(part.is_dot for part in rule.parts)
    )
    layer = next(layers, len(rules) - 1)
    stairs = [index for index in range(layer) if isinstance(rules[index], Stairs)]
    return [stairs, list(program.steps[layer].sources)] if stairs else []


def _ancestors(program: Program, steps: Sequence[int]) -> list[int]:
    needed = {0, *steps}
    for index in range(max(steps), 0, -1):
        needed.update(program.steps[index].sources if index in needed else ())
    return sorted(needed)


def _values(program: Program, points: Array, steps: Sequence[int]) -> Array:
    found = {0: points}
    for index in ticking(_ancestors(program, steps)[1:]):
        step = program.steps[index]
        value = advice(step.rule).evaluate([found[source] for source in step.sources])
        found[index] = np.broadcast_to(value, (len(points), step.size))
    return np.concatenate([found[index] for index in steps], 1)
