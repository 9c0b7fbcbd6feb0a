"""Setting up the rows to optimise in a batch of cases, and remembering where they ended."""

import numpy as np

from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.checker._goal import Goal
from torchlean.checker._replay import Cases
from torchlean.relaxation._boxes import Sides, pick, rows
from torchlean.relaxation._pass import BoundPass, Hints
from torchlean.relaxation._program import Program
from torchlean.relaxation._rule import Entries
from torchlean.search._advice import advice
from torchlean.search._ascent import Rows
from torchlean.search._frontier import Batch, Memory


def columns(program: Program, steps: tuple[int, ...]) -> dict[int, slice]:
    """Where each step's elements lie when those of all these steps are joined."""
    ends = np.cumsum([0, *(program.steps[step].size for step in steps)]).tolist()
    return {step: slice(ends[i], ends[i + 1]) for i, step in enumerate(steps)}


def cut_columns(program: Program) -> dict[int, slice]:
    """A split on an input needs no multiplier: the box is used as it is."""
    return columns(program, program.splittable[1:])


def fresh_batch(goal: Goal, cases: Cases, with_cuts: bool) -> Batch:
    program = goal.program
    _, clause = np.nonzero(cases.open)
    real = goal.members[clause] >= 0
    slopes = sum(program.steps[step].size for step in program.nonlinear)
    cuts = with_cuts * sum(program.steps[step].size for step in program.splittable[1:])
    reserve(len(clause) * (2 * slopes + 4 * cuts))
    memory = Memory(
        np.full((len(clause), slopes), np.nan, np.float16),
        np.zeros((len(clause), cuts), np.float32),
        (real / real.sum(1, keepdims=True)).astype(program.dtype),
    )
    count = len(cases.nodes)
    return Batch(cases, np.zeros(count, int), np.zeros((count, cuts), np.int8), memory)


def side_rows(bounds: BoundPass, step: int, sides: Sides, cuts: Array) -> Rows:
    signs = np.where(sides.is_upper, -1, 1).astype(bounds.program.dtype)
    hints, pressed = _hints(bounds, step, sides.box, cuts, None)
    return Rows(step, sides.box, sides.element[:, None], signs[:, None], hints, pressed)


def clause_rows(
    bounds: BoundPass, goal: Goal, box: Array, clause: Array, cuts: Array, memory: Memory
) -> Rows:
    hints, pressed = _hints(bounds, goal.last, box, cuts, memory)
    return Rows(goal.last, box, goal.members[clause], memory.weights.copy(), hints, pressed)


def _hints(
    bounds: BoundPass, last: int, box: Array, cuts: Array, memory: Memory | None
) -> tuple[Hints, dict[int, Array]]:
    program = bounds.program
    slopes, multipliers, pressed = {}, {}, {}
    for step, span in columns(program, program.nonlinear).items():
        if step > last:
            break
        rule, tables = advice(program.steps[step].rule), bounds.tables[step]
        adjustable = _spread(rule.adjustable(tables), box)
        if memory is not None and cuts.size:
            # A split neuron's slope stays free, so that each half starts from its parent's bound.
            # In a smaller input box, an old slope on a stable neuron would only do harm.
            adjustable = adjustable | ~np.isnan(memory.slopes[:, span])
        row, element = _marks(adjustable)
        value = pick(rule.default_slopes(tables), box[row], element)
        if memory is not None:
            remembered = memory.slopes[row, span.start + element].astype(value.dtype)
            value = np.where(np.isnan(remembered), value, remembered)
        if len(row):
            slopes[step] = Entries(row, element, value)
    for step, span in cut_columns(program).items():
        if step <= last and cuts[:, span].any():
            row, element = _marks(_spread(cuts[:, span] != 0, box))
            column = span.start + element
            pressed[step] = cuts[box[row], column]
            value = 0 * row if memory is None else memory.multipliers[row, column]
            multipliers[step] = Entries(row, element, value.astype(program.dtype))
    return Hints(slopes, multipliers), pressed


def _spread(mask: Array, box: Array) -> Array:
    return np.broadcast_to(rows(mask, box), (len(box), mask.shape[1]))


def _marks(mask: Array) -> tuple[Array, Array]:
    """As numpy.nonzero, which is several times slower on two axes."""
    row, element = np.divmod(np.flatnonzero(mask), mask.shape[1])
    return row, element


def remember(program: Program, batch: Rows, memory: Memory) -> None:
    """Write the rows' values into their memory."""
    for step, span in columns(program, program.nonlinear).items():
        if step in batch.hints.slopes:
            row, element, value = batch.hints.slopes[step]
            memory.slopes[row, span.start + element] = value
    for step, span in cut_columns(program).items():
        if step in batch.hints.multipliers:
            row, element, value = batch.hints.multipliers[step]
            memory.multipliers[row, span.start + element] = value
    memory.weights[:] = batch.weights
