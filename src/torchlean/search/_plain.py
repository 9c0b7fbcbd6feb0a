"""Optimising objectives with the checker's own pass: for any rule, precision and device."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.checker._certificate import REFUTATION, Claims
from torchlean.checker._proof import read_hints, read_weights
from torchlean.relaxation._boxes import Sides, pick, rows
from torchlean.relaxation._pass import BoundPass, Hints, by_step
from torchlean.relaxation._rule import Entries
from torchlean.search._advice import advice
from torchlean.search._ascent import Evaluation, Rows, ascend
from torchlean.search._columns import score_columns, slope_columns
from torchlean.search._objectives import (
    SLOPE_LEVELS,
    Listed,
    Memory,
    Objectives,
    Outcome,
    Scoring,
    claims_of,
)


class _Run(NamedTuple):
    """Rows that are bounded together, perhaps in a pass over their cone."""

    view: BoundPass
    index_: Array
    asked: Objectives


def _runs(bounds: BoundPass, asked: Objectives, in_cones: bool) -> Iterator[_Run]:
    if in_cones and asked.elements.shape[1] == 1 and not asked.entry:
        sides = Sides(asked.box, asked.elements[:, 0], asked.box < 0)
        for view, index, local in bounds.portions(asked.last, sides):
            yield _Run(view, index, replace(asked.take(index), elements=local.element[:, None]))
    else:
        for part in bounds.chunks(len(asked.box)):
            view, elements = bounds.focused(asked.last, asked.elements[part])
            yield _Run(
                view, np.arange(part.start, part.stop), asked.take(part).but(elements=elements)
            )


def optimise_plainly(bounds: BoundPass, asked: Objectives) -> Outcome:
    found, memory = Outcome.blank(bounds, asked), asked.memory
    # Memory, cuts and scores have a column for every element.
    in_cones = not (asked.scoring or memory.slopes.size or memory.multipliers.size)
    runs = _runs(bounds, asked, in_cones)
    if not asked.has_slopes and in_cones:
        for run in runs:
            _record(found, run, Hints({}, {}))
        return found
    entries = []
    apply = map if memory.slopes.size else bounds.budget.pool.each
    for index, inputs, own, ended in apply(_optimise, runs):
        found.bound[index], found.rounding[index] = own.bound, own.rounding
        if asked.with_inputs:
            found.on_inputs[np.ix_(index, inputs)] = own.on_inputs
        if asked.scores_by_case:
            found.scores[:] += own.scores
        else:
            found.scores[index] = own.scores
        for whole, part in zip(memory, ended, strict=True):
            whole[index] = part
        entries.append((index.repeat(own.slopes.per_row), *own.slopes[1:]))
    slopes = Listed.of(len(asked.box), *map(np.concatenate, zip(*entries, strict=True)))
    return found._replace(slopes=slopes)


def confirm(bounds: BoundPass, asked: Objectives, found: Outcome) -> None:
    """Put in place of each useful bound what the plain pass makes of its hints."""
    useful = found.bound > asked.useful_above
    claims = claims_of(asked, found, useful, REFUTATION + 0 * asked.box, asked.box)
    chosen = np.flatnonzero(useful)
    if asked.probes:
        for part in bounds.chunks(len(chosen)):
            some, index = claims.take(np.arange(part.start, part.stop)), chosen[part]
            found.bound[index] = _probed(bounds, asked.take(index), some)
        return
    for view, index, own in _runs(bounds, asked.take(chosen), True) if len(chosen) else ():
        hints = view.localised(read_hints(claims.take(index), bounds.program))
        _record(found, _Run(view, chosen[index], own), hints)


def _probed(bounds: BoundPass, asked: Objectives, claims: Claims) -> Array:
    assert asked.probes is not None
    program, (position, sign, _, _) = bounds.program, asked.probes
    terms = by_step(program, np.arange(len(sign)), position, sign)
    weights = read_weights(claims, asked.elements.shape[1]).astype(sign.dtype)
    hints = read_hints(claims, program)
    return bounds.combination(asked.last, asked.box, asked.elements, weights, hints, terms).bound


def _record(found: Outcome, run: _Run, hints: Hints) -> None:
    view, index, asked = run
    found.bound[index], weights = view.combination(
        asked.last, asked.box, asked.elements, asked.memory.weights, hints
    )
    if asked.with_inputs and not asked.entry:
        found.on_inputs[np.ix_(index, view.kept[0]) if view.kept else index] = weights[0]


def _optimise(run: _Run) -> tuple[Array, Array, Outcome, Memory]:
    view, index, asked = run
    cuts = _cuts_by_step(view, asked)
    batch, best = ascend(
        view, _rows(view, asked, cuts), asked.iterations, asked.enough, asked.trifle
    )
    _remember(view, batch, cuts, asked.memory)
    own = Outcome.blank(view, asked)
    own.bound[:] = best.bound
    if asked.scores_by_case:
        charges = (
            np.vecdot(abs(w), rows(view.slack[s], asked.box)) for s, w in best.weights.items() if s
        )
        own.rounding[:] = sum(charges)
    if asked.with_inputs:
        own.on_inputs[:] = best.weights.get(asked.entry, 0)
    if asked.scoring:
        _score(view, asked, best, own.scores)
    slopes = _listed(view, batch, best, best.bound > asked.useful_above)
    inputs = view.kept[0] if view.kept else np.arange(view.program.steps[0].size)
    return index, inputs, own._replace(slopes=slopes), asked.memory


def _cuts_by_step(bounds: BoundPass, asked: Objectives) -> dict[int, tuple[Array, Array, Array]]:
    """The row, the cut and the element of each multiplier."""
    row, cut = np.nonzero(asked.cuts.sign[asked.box])
    if not len(row):
        return {}
    step, element = bounds.program.locate(asked.cuts.position[asked.box[row], cut])
    masks = ((index, step == index) for index in np.unique(step[step <= asked.last]).tolist())
    return {index: (row[here], cut[here], element[here]) for index, here in masks}


def _rows(
    bounds: BoundPass, asked: Objectives, cuts: dict[int, tuple[Array, Array, Array]]
) -> Rows:
    program, box, memory = bounds.program, asked.box, asked.memory
    slopes, multipliers, signs = {}, {}, {}
    for step, span in slope_columns(program).spans.items():
        if step > asked.last:
            break
        rule, tables = advice(program.steps[step].rule), bounds.tables[step]
        adjustable = rows(rule.adjustable(tables), box)
        adjustable = np.broadcast_to(adjustable, (len(box), adjustable.shape[1]))
        if memory.slopes.size and cuts:
            # A split neuron's slope stays free, so that each half starts from its parent's bound.
            # In a smaller input box, an old slope on a stable neuron would only do harm.
            adjustable = adjustable | (memory.slopes[:, span] != 0)
        # numpy.nonzero is several times slower on two axes.
        row, element = np.divmod(np.flatnonzero(adjustable), adjustable.shape[1])
        value = pick(rule.default_slopes(tables), box[row], element)
        if memory.slopes.size:
            level = memory.slopes[row, span.start + element].astype(value.dtype)
            value = np.where(level > 0, (level - 1) / SLOPE_LEVELS, value)
        if len(row):
            slopes[step] = Entries(row, element, value)
    for step, (row, cut, element) in cuts.items():
        signs[step] = asked.cuts.sign[box[row], cut]
        multipliers[step] = Entries(row, element, signs[step] * memory.multipliers[row, cut])
    hints = Hints(slopes, multipliers)
    return Rows(asked.last, box, asked.elements, memory.weights.copy(), hints, signs)


def _remember(
    bounds: BoundPass, batch: Rows, cuts: dict[int, tuple[Array, Array, Array]], memory: Memory
) -> None:
    spans = slope_columns(bounds.program).spans
    for step, (row, element, value) in batch.hints.slopes.items() if memory.slopes.size else ():
        memory.slopes[row, spans[step].start + element] = value * SLOPE_LEVELS + 1.5
    for step, (row, cut, _) in cuts.items():
        memory.multipliers[row, cut] = np.abs(batch.hints.multipliers[step].value)
    memory.weights[:] = batch.weights


def _listed(bounds: BoundPass, batch: Rows, found: Evaluation, useful: Array) -> Listed:
    """The slopes that make a difference, by row alone."""
    pieces = [Entries(*np.zeros((3, 0), int))]
    for index in found.slope_gradients:
        step, (row, element, value) = bounds.program.steps[index], batch.hints.slopes[index]
        used = advice(step.rule).uses_slopes(found.weights[index][row, element])
        default = advice(step.rule).default_slopes(bounds.tables[index])
        kept = np.flatnonzero(
            useful[row] & used & (value != pick(default, batch.box[row], element))
        )
        element = bounds.kept[index][element[kept]] if bounds.kept else element[kept]
        pieces.append(Entries(row[kept], step.start + element, value[kept]))
    row, position, value = map(np.concatenate, zip(*pieces, strict=True))
    order = np.argsort(row, kind="stable")
    return Listed(np.bincount(row, minlength=len(useful)), position[order], value[order])


def _score(bounds: BoundPass, asked: Objectives, found: Evaluation, scores: Array) -> None:
    spans, each = score_columns(bounds.program).spans, np.zeros((len(asked.box), scores.shape[1]))
    for index in filter(found.weights.__contains__, bounds.program.nonlinear):
        step, weight = bounds.program.steps[index], found.weights[index]
        tables = tuple(map(partial(rows, index=asked.box), bounds.tables[index]))
        if asked.scoring == Scoring.GAPS:
            gaps = advice(step.rule).gaps(weight, tables)
            if asked.other_side:
                others = advice(step.rule).gaps(-asked.other_side * weight, tables)
                gaps = list(map(np.maximum, gaps, others))
        else:
            gaps = advice(step.rule).gains([found.values[s] for s in step.sources], weight, tables)
        for source, gap in zip(step.sources, gaps, strict=True):
            each[:, spans[source]] += gap
    if asked.scores_by_case:
        each *= asked.shortfalls(found.bound)[:, None]
        cases, first = np.unique(asked.box, return_index=True)
        scores[cases] = np.add.reduceat(each, first)
    else:
        scores[:] = each
