"""Optimising the hints of a backward pass.

The gradient of a bound in its hints is one forward run of the relaxed program at the minimiser,
so no automatic differentiation is needed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from torchlean._types import Array
from torchlean.relaxation._boxes import pick, rows
from torchlean.relaxation._pass import BoundPass, Hints, scatter
from torchlean.relaxation._rule import Entries
from torchlean.search._advice import advice
from torchlean.search._schedule import (
    DECAY,
    GROWTH,
    MEMORY,
    MOMENTUM,
    MULTIPLIER_RATE,
    SLOPE_RATE,
    WEIGHT_RATE,
    paces,
)


@dataclass(frozen=True)
class Rows:
    """Objectives Σ weight·element over one step, with the hints for bounding each."""

    last: int
    box: Array
    elements: Array
    """(rows, places), padded with -1. With several places, the weights are optimised too."""
    weights: Array
    hints: Hints
    signs: dict[int, Array]
    """Of each multiplier: 1 if it presses against a lower end, and −1 against an upper one."""

    def take(self, keep: Array) -> "Rows":
        """The rows that the mask selects."""
        number = np.cumsum(keep) - 1

        def subset(entries: Entries) -> Entries:
            kept = np.flatnonzero(keep[entries.row])
            return Entries(number[entries.row[kept]], entries.element[kept], entries.value[kept])

        slopes, multipliers = ({s: subset(e) for s, e in kind.items()} for kind in self.hints)
        signs = {s: sign[keep[self.hints.multipliers[s].row]] for s, sign in self.signs.items()}
        return Rows(
            self.last,
            self.box[keep],
            self.elements[keep],
            self.weights[keep],
            Hints(slopes, multipliers),
            signs,
        )

    def packed(self) -> tuple[Array, Array]:
        """All slopes, multipliers and weights as one vector, and the row of each."""
        entries = [*self.hints.slopes.values(), *self.hints.multipliers.values()]
        weight_rows = np.arange(len(self.box)).repeat(self.weights.shape[1])
        return (
            np.concatenate([*(e.value for e in entries), self.weights.ravel()]),
            np.concatenate([*(e.row for e in entries), weight_rows]),
        )

    def multiplier_span(self) -> slice:
        """Where `packed` puts the multipliers."""
        slopes, multipliers = (sum(len(e.row) for e in kind.values()) for kind in self.hints)
        return slice(slopes, slopes + multipliers)

    def viewing(self, vector: Array) -> "Rows":
        """The same rows, with values that are views of a vector laid out as by `packed`."""
        kinds, start = [], 0
        for kind in self.hints:
            views = {}
            for step, entries in kind.items():
                views[step] = entries._replace(value=vector[start : start + len(entries.row)])
                start += len(entries.row)
            kinds.append(views)
        return replace(
            self, weights=vector[start:].reshape(self.weights.shape), hints=Hints(*kinds)
        )


class Evaluation(NamedTuple):
    bound: Array
    weights: dict[int, Array]
    """The coefficients on each step."""
    values: dict[int, Array]
    """Each step's value in the relaxed program, where the linear bound is least."""
    slope_gradients: dict[int, Array]


def evaluate(
    bounds: BoundPass, batch: Rows, place: Callable[[Array], Array] = np.asarray
) -> Evaluation:
    """`place` puts an array where the tables of `bounds` are."""
    steps = bounds.program.steps
    objective = place(scatter(batch.elements, batch.weights, steps[batch.last].size))
    bound, weights = bounds.backward(batch.last, batch.box, objective, batch.hints, keep=True)
    lower, upper = (rows(side, batch.box) for side in bounds.bounds[0])
    point = np.sign(weights[0])
    point *= (lower - upper) / 2
    point += (lower + upper) / 2
    values, gradients = {0: point}, {}
    for index in sorted(weights)[1:]:
        bounds.budget.meter.tick()
        tables = tuple(rows(table, batch.box) for table in bounds.tables[index])
        inputs = [values[source] for source in steps[index].sources]
        slopes = batch.hints.slopes.get(index)
        value, gradient = advice(steps[index].rule).follow(inputs, weights[index], tables, slopes)
        values[index] = value if len(value) == len(point) else value.repeat(len(point), axis=0)
        if gradient is not None:
            gradients[index] = gradient
    return Evaluation(bound, weights, values, gradients)


def ascend(
    bounds: BoundPass, batch: Rows, iterations: int, enough: float, trifle: Array
) -> tuple[Rows, Evaluation]:
    """The best hints that Adam meets.

    A row stops once its bound exceeds `enough`, or keeps within its `trifle` of the best so far.
    """
    device, place = _where_to_iterate(bounds)
    best, _ = batch.packed()
    best_bound = np.full(len(batch.box), -np.inf)
    vector, row = batch.packed()
    active = batch.viewing(vector)
    # Where the active rows and their entries are in the whole batch.
    row_at, entry_at = np.arange(len(batch.box)), np.arange(len(vector))
    mean, square, previous = np.zeros((3, len(vector)), vector.dtype)
    for iteration in range(1, iterations + 1):
        found = evaluate(device, active, place)
        is_fixed = iterations == 1 or len(vector) == len(batch.box)
        if iteration == 1 and (is_fixed or (found.bound > enough).all()):
            return batch, found if device is bounds else evaluate(bounds, batch)
        improved = found.bound > best_bound[row_at]
        moved = np.abs(found.bound - best_bound[row_at])
        best_bound[row_at[improved]] = found.bound[improved]
        changed = np.flatnonzero(improved[row])
        best[entry_at[changed]] = vector[changed]
        going = (best_bound[row_at] <= enough) & np.isfinite(found.bound)
        going &= moved > trifle[row_at]
        if iteration == iterations or not going.any():
            break
        if iteration == 1:
            rate, floor, ceiling = _step_limits(active, found)
        gradient = _gradient(bounds, active, found)
        mean += (1 - MOMENTUM) * (gradient - mean)
        square += (1 - MEMORY) * (gradient * gradient - square)
        pace = float(paces(iterations)[iteration - 1])
        # The size that a multiplier needs varies by orders of magnitude, so its rate adapts.
        span = active.multiplier_span()
        agreement = np.sign(gradient[span]) * np.sign(previous[span])
        rate[span] *= np.where(agreement > 0, GROWTH, np.where(agreement < 0, DECAY, 1))
        previous = gradient
        vector += pace * rate * mean / (np.sqrt(square) + np.finfo(vector.dtype).tiny ** 0.5)
        np.minimum(np.fmax(vector, floor, out=vector), ceiling, out=vector)
        if active.weights.shape[1] > 1:
            active.weights[:] /= np.maximum(active.weights.sum(1, keepdims=True), 1e-9)
        if going.mean() < 0.75:
            kept = np.flatnonzero(going[row])
            active, row_at = active.take(going), row_at[going]
            entry_at, mean, square, previous, rate, floor, ceiling = (
                table[kept] for table in (entry_at, mean, square, previous, rate, floor, ceiling)
            )
            vector, row = active.packed()
            active = active.viewing(vector)
    batch = batch.viewing(best)
    return batch, evaluate(bounds, batch)


def _where_to_iterate(bounds: BoundPass) -> tuple[BoundPass, Callable[[Array], Array]]:
    if bounds.budget.device == "cpu":
        return bounds, np.asarray
    from torchlean.search._device import on_card

    return on_card(bounds)


def _step_limits(batch: Rows, found: Evaluation) -> tuple[Array, Array, Array]:
    """Each entry's learning rate, and the ends of its range."""
    pieces = [np.broadcast_to([[SLOPE_RATE], [0], [1]], (3, batch.multiplier_span().start))]
    for step, entries in batch.hints.multipliers.items():
        size = np.abs(np.asarray(found.weights.get(step, found.weights[0])))
        typical = size.sum(1) / np.maximum(np.count_nonzero(size, axis=1), 1)
        rate = MULTIPLIER_RATE * np.where(typical > 0, typical, np.abs(found.bound))[entries.row]
        ends = np.where(batch.signs[step] == [[-1], [1]], [[-np.inf], [np.inf]], 0)
        pieces.append(np.vstack([rate, ends]))
    weights = batch.weights.ravel()
    if batch.weights.shape[1] > 1:
        real = batch.elements.ravel() >= 0
        pieces.append(np.array([WEIGHT_RATE * real, 0 * real, real]))
    else:
        pieces.append(np.array([0 * weights, weights, weights]))
    rate, floor, ceiling = np.concatenate(pieces, axis=1, dtype=weights.dtype)
    return rate, floor, ceiling


def _gradient(bounds: BoundPass, batch: Rows, found: Evaluation) -> Array:
    pieces = [
        found.slope_gradients.get(step, 0 * entries.value)
        for step, entries in batch.hints.slopes.items()
    ]
    for step, (row, element, _) in batch.hints.multipliers.items():
        lower, upper = (pick(side, batch.box[row], element) for side in bounds.bounds[step])
        pieces.append(
            np.where(batch.signs[step] > 0, lower, upper) - found.values[step][row, element]
        )
    parts = np.take_along_axis(found.values[batch.last], batch.elements, axis=1)
    # Along the simplex, on which the weights stay.
    pieces.append((parts - np.vecdot(parts, batch.weights)[:, None]).ravel())
    return np.concatenate(pieces)
