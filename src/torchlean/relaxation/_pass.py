"""The bound pass: intervals forward, linear bounds backward, with every rounding allowed for.

It bounds a relaxed program in which each step's value is its exact op plus any error within
the envelope. The exact run and every float32 run are runs of that program.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from torchlean._budget import Budget
from torchlean._pool import Task, in_threads
from torchlean._types import Array, Resident
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import Boxes, Sides, narrowed, pick, rows
from torchlean.relaxation._program import Program, Step
from torchlean.relaxation._rule import Entries, Tables

# Enough rows for BLAS to be busy, and few enough for the cache.
_CHUNK_ELEMENTS = 60_000
_MIN_CHUNK_ROWS = 128
_MOST_UNUSED = 1000  # constraints of other clauses, in each row
_THREADED_FROM = 10**6  # rows × elements


class Hints(NamedTuple):
    """Free choices in a backward pass, by step. Any finite values give a valid bound."""

    slopes: Mapping[int, Entries]
    multipliers: Mapping[int, Entries]


NO_HINTS = Hints({}, {})
_NO_TERMS: Mapping[int, Entries] = {}


class Backward(NamedTuple):
    bound: Array
    """For each row, a lower bound of its objective over its box; -inf if there is none."""
    weights: dict[int, Array]
    """The coefficients that arrived at the input, and at every step if asked for."""


@dataclass(frozen=True, eq=False)
class Inheritance(Resident):
    """What a pass found in one box. It holds in every box inside that."""

    bounds: list[Interval]
    slack: list[Array]
    finite: bool


class BoundPass:
    def __init__(
        self,
        program: Program,
        boxes: Boxes,
        budget: Budget,
        *,
        forward: bool = False,
        inherited: Inheritance | None = None,
    ) -> None:
        """With `forward`, intervals are narrowed by forward bounds; `inherited` replaces both."""
        self.program, self.count, self.budget = program, boxes.count, budget
        self._known, self._inherited = boxes.bounds, inherited
        self._ahead: BoundPass | None = None
        self.kept: list[Array] | None = None
        """In a pass over a cone, the elements of each step that it holds."""
        self.bounds: list[Interval] = []
        self.tables: list[Tables] = []
        self.slack: list[Array] = []
        """For each step, its envelope with the allowance for the pass's own rounding."""
        self.finite = np.full(boxes.count, inherited is None or inherited.finite)
        """Boxes in which no step so far can overflow. Nothing is concluded in the others."""
        self.empty = np.zeros(boxes.count, bool)
        """Boxes that no run passes through."""
        self._forms = None
        if forward and inherited is None:
            from torchlean.relaxation._forward import ForwardBounds

            self._forms = ForwardBounds(program, boxes.bounds[0], boxes.count)

    def sweep(self) -> Iterator[int]:
        """Enclose each step in turn, pausing at each nonlinearity's argument for tightening."""
        for index in range(len(self.program.steps)):
            self.budget.meter.tick()
            self._append(index)
            if index and index in self.program.splittable:
                yield index
            lower, upper = self.bounds[index]
            self.empty |= self.finite & (lower > upper).any(1)

    def _append(self, index: int) -> None:
        step, inherited = self.program.steps[index], self._inherited
        if index == 0:
            bounds, tables, slack = self._input()
        else:
            tables = step.rule.relax([self.bounds[source] for source in step.sources])
            if inherited is None:
                bounds, slack = self._enclosed(step)
            else:
                bounds = inherited.bounds[index]
                slack = inherited.slack[index] if step.rule.is_steady else self._enclosed(step)[1]
            if self._forms is not None:
                bounds = self._forms.advance(index, tables, slack, bounds)
        if not self.finite.all():
            valid = self.finite[:, None]
            bounds = Interval(
                np.where(valid, bounds.lower, -np.inf), np.where(valid, bounds.upper, np.inf)
            )
        if index in self._known:
            lower, upper = self._known[index]
            bounds = Interval(np.maximum(bounds.lower, lower), np.minimum(bounds.upper, upper))
        self.bounds.append(bounds)
        self.tables.append(tables)
        self.slack.append(slack)

    def _input(self) -> tuple[Interval, Tables, Array]:
        """It is its centre, with its radius for an envelope."""
        bounds = self._known[0]
        scale = bounds.magnitude()
        self.finite &= (scale < self.program.arithmetic.limit).all(1)
        centre, radius = (bounds.lower + bounds.upper) / 2, (bounds.upper - bounds.lower) / 2
        return bounds, (centre,), radius + self.program.allowance * scale

    def _enclosed(self, step: Step) -> tuple[Interval, Array]:
        """Its interval and its slack."""
        program = self.program
        inputs = [self.bounds[source] for source in (*step.sources, *step.context)]
        bounds, scale, error = step.rule.enclose(inputs, program.rounding and step.rounds)
        E = 0.0 if error is None else error
        scale = scale + E
        self.finite &= (scale < program.arithmetic.limit).all(1)
        # docs/guarantees.md, "The checker's own rounding"
        own_rounding = program.allowance * scale
        slack = E + own_rounding + program.arithmetic.absolute
        if error is not None:
            bounds = Interval(bounds.lower - slack, bounds.upper + slack)
        return bounds, slack

    def inheritance(self, box: int) -> Inheritance:
        at = np.array([box])
        return Inheritance(
            [Interval(rows(lower, at), rows(upper, at)) for lower, upper in self.bounds],
            [rows(slack, at) for slack in self.slack],
            bool(self.finite[box]),
        )

    def boxes(self) -> Boxes:
        return Boxes(self.count, {step: self.bounds[step] for step in self.program.splittable})

    def loose(self, index: int) -> Array:
        """(boxes, elements): where tighter bounds of this step would improve some relaxation."""
        steps = self.program.steps
        mask = np.zeros((self.count, steps[index].size), bool)
        for reader in (steps[i] for i in self.program.nonlinear):
            for position, source in enumerate(reader.sources):
                if source == index:
                    mask |= reader.rule.loose(position, list(map(self._so_far, reader.sources)))
        mask[~self.finite] = False
        return mask

    def _so_far(self, index: int) -> Interval:
        """Bounds of a step that the sweep may not have reached. They decide nothing but effort."""
        if index < len(self.bounds):
            return self.bounds[index]
        if index not in self._known and self._ahead is None:
            self._ahead = BoundPass(self.program, Boxes(self.count, self._known), self.budget)
            list(self._ahead.sweep())
        return self._known[index] if self._ahead is None else self._ahead.bounds[index]

    def chunks(self, count: int) -> Iterator[slice]:
        """Cut rows into runs that suit the cache and the memory limit."""
        widest = max(step.size for step in self.program.steps)
        wanted = max(_CHUNK_ELEMENTS // widest, _MIN_CHUNK_ROWS)
        size = self.budget.plan.fitting(
            12 * self.program.width * self.program.dtype.itemsize, wanted
        )
        pieces = -(-count // size)
        return (slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces))

    def objective(self, index: int, sides: Sides) -> Array:
        """Rows whose lower bounds give these sides of a step."""
        signs = np.where(sides.is_upper, -1, 1).astype(self.program.dtype)
        return scatter(sides.element[:, None], signs[:, None], self.program.steps[index].size)

    def narrow(self, index: int, sides: Sides, bound: Array) -> None:
        """Record what `backward` returned for `objective(index, sides)`."""
        ends = np.where(sides.is_upper, -bound, bound)
        self.bounds[index] = narrowed(self.bounds[index], self.count, sides, ends)

    def tighten(self, index: int, sides: Sides) -> None:
        """Narrow these sides by a backward pass with no hints."""
        if index in self.program.sharp:
            return
        found = np.full(len(sides.box), -np.inf, self.program.dtype)

        def bound(portion: tuple[BoundPass, Array, Sides]) -> None:
            view, chosen, local = portion
            found[chosen] = view.backward(index, local.box, view.objective(index, local)).bound

        self.for_each(bound, self.portions(index, sides), len(found))
        if len(found):
            self.narrow(index, sides, found)

    def for_each(self, work: Callable[[Task], None], tasks: Iterable[Task], rows: int) -> None:
        """A single box leaves the other cores free, and long calls to NumPy can use them."""
        is_long = self.count == 1 and rows * self.program.width > _THREADED_FROM
        in_threads(work, tasks, self.budget.pool.threads if is_long else 1)

    def portions(self, index: int, sides: Sides) -> Iterator[tuple["BoundPass", Array, Sides]]:
        """Runs of sides to bound together: a pass to do it in, their indices, and they in it."""
        if index not in self.program.local:
            every = np.arange(len(sides.box))
            yield from ((self, every[part], sides.take(part)) for part in self.chunks(len(every)))
            return
        from torchlean.relaxation._cone import cone_of, tiles

        for group in tiles(self.program.steps[index], sides.element):
            view, local = self, sides.take(group)
            if len(group) and (cone := cone_of(self.program, index, local.element)):
                view = self._within(*cone)
                local = local._replace(element=np.searchsorted(cone[1][index], local.element))
            for part in view.chunks(len(group)):
                yield view, group[part], local.take(part)

    def _within(self, cone: Program, kept: list[Array]) -> "BoundPass":
        view = copy.copy(self)
        view.program, view.kept, view._known, view._ahead = cone, kept, {}, None
        view.bounds = [
            Interval(*_columns(item, k)) for item, k in zip(self.bounds, kept, strict=False)
        ]
        view.tables = [_columns(item, k) for item, k in zip(self.tables, kept, strict=False)]
        view.slack = [item.take(k, 1) for item, k in zip(self.slack, kept, strict=False)]
        return view

    def localised(self, hints: Hints) -> Hints:
        """Hints on the whole program, for a pass over a cone. Those outside it are dropped."""
        if self.kept is None:
            return hints
        kinds: list[dict[int, Entries]] = [{}, {}]
        for kind, given in zip(kinds, hints, strict=True):
            for step in given.keys() & range(len(self.kept)):
                row, element, value = given[step]
                inside = np.isin(element, self.kept[step])
                element = np.searchsorted(self.kept[step], element[inside])
                kind |= {step: Entries(row[inside], element, value[inside])} if inside.any() else {}
        return Hints(*kinds)

    def focused(self, last: int, elements: Array) -> tuple["BoundPass", Array]:
        """A pass whose step `last` may have only these elements, and their places; −1 pads."""
        if last < len(self.program.steps) - 1 or self.program.steps[last].size <= _MOST_UNUSED:
            return self, elements
        from torchlean.relaxation._cone import with_fewer_outputs

        found = with_fewer_outputs(self.program, np.unique(elements[elements >= 0]))
        if found is None:
            return self, elements
        view, (program, kept) = copy.copy(self), found
        view.program, view.slack = program, [*self.slack[:last], self.slack[last].take(kept, 1)]
        return view, np.where(elements < 0, -1, np.searchsorted(kept, elements))

    def combination(
        self,
        last: int,
        box: Array,
        elements: Array,
        weights: Array,
        hints: Hints,
        terms: Mapping[int, Entries] = _NO_TERMS,
    ) -> Backward:
        """`backward` for the objectives that `scatter` makes."""
        view, elements = self.focused(last, elements)
        objective = scatter(elements, weights, view.program.steps[last].size)
        return view.backward(last, box, objective, hints, terms=terms)

    def backward(
        self,
        last: int,
        box: Array,
        objective: Array,
        hints: Hints = NO_HINTS,
        keep: bool = False,
        terms: Mapping[int, Entries] = _NO_TERMS,
    ) -> Backward:
        """Bound objective[r]·(step `last`) from below in box[r], for each row r.

        The objective also has the `terms` on earlier steps, one at most in each row.
        Throughout, the objective is at least `total` + Σ pending[s]·(step s) in every run.
        """
        steps, dtype = self.program.steps, self.program.dtype
        total = np.full(len(box), -self.program.arithmetic.absolute, dtype)
        pending = {last: objective.copy()}
        kept = {}
        for index in range(last, -1, -1):
            if (
                index not in pending
                and index
                and index not in hints.multipliers
                and index not in terms
            ):
                continue
            self.budget.meter.tick()
            step = steps[index]
            weight = pending.pop(index, None)
            if weight is None:
                weight = np.zeros((len(box), step.size), dtype, like=objective)
            if index in terms:
                weight[terms[index].row, terms[index].element] += terms[index].value
            if index in hints.multipliers:
                total += self._spend(index, box, weight, hints.multipliers[index])
            total -= np.vecdot(np.abs(weight), rows(self.slack[index], box))  # −|λ|·E
            tables = tuple(rows(table, box) for table in self.tables[index])
            if keep or index == 0:
                kept[index] = weight
            if index == 0:
                total += np.vecdot(weight, tables[0])
                break
            coefficients, offset = step.rule.backward(weight, tables, hints.slopes.get(index))
            total += offset
            for source, part in zip(step.sources, coefficients, strict=True):
                pending[source] = pending[source] + part if source in pending else part
        return Backward(np.where(self.finite[box] & np.isfinite(total), total, -np.inf), kept)

    def _spend(self, index: int, box: Array, weight: Array, multipliers: Entries) -> Array:
        """Take β·z out of `weight` and bound it by z's interval: this is how splits are used."""
        row, element, beta = multipliers
        np.subtract.at(weight, (row, element), beta)
        lower, upper = (pick(side, box[row], element) for side in self.bounds[index])
        term = np.minimum(beta * lower, beta * upper)
        term -= self.program.allowance * np.abs(beta) * Interval(lower, upper).magnitude()
        return np.bincount(row, term, len(weight)).astype(weight.dtype)


def _columns(tables: Tables, kept: Array) -> Tables:
    return tuple(table.take(kept, 1) for table in tables)


def by_step(program: Program, row: Array, position: Array, value: Array) -> dict[int, Entries]:
    """Those at no position are under −1."""
    step, element = program.locate(position)
    masks = (
        (index, step == index) for index in (np.flatnonzero(np.bincount(step + 1)) - 1).tolist()
    )
    return {index: Entries(row[here], element[here], value[here]) for index, here in masks}


def both_sides(mask: Array) -> Sides:
    """The lower and the upper side of each marked (box, element)."""
    box, element = np.nonzero(mask)
    return Sides(box.repeat(2), element.repeat(2), np.arange(2 * len(box)) % 2 == 1)


def scatter(elements: Array, weights: Array, size: int) -> Array:
    """An objective with these weights on these elements in each row; element -1 is padding."""
    matrix = np.zeros((len(elements), size), weights.dtype)
    row, place = np.nonzero(elements >= 0)
    matrix[row, elements[row, place]] = weights[row, place]
    return matrix
