"""What the search asks of an optimiser, and what it gets back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.checker._certificate import REFUTATION, Claims
from torchlean.relaxation._pass import BoundPass
from torchlean.search._columns import score_columns

TINY = 2.0**-63
SLOPE_LEVELS = 254
"""A remembered slope s is the byte 1 + s·SLOPE_LEVELS. The byte 0 remembers nothing."""


class Cuts(NamedTuple):
    """The splits that led to each case, as (cases, depth): sign·(element − point) ≥ 0.

    A sign of 0 is padding.
    """

    position: Array
    sign: Array
    point: Array

    @staticmethod
    def none(cases: int, depth: int = 0) -> "Cuts":
        return Cuts(
            *(np.zeros((cases, depth), kind) for kind in (np.int64, np.float32, np.float32))
        )

    def take(self, index: Array) -> "Cuts":
        return Cuts(*(table[index] for table in self))


class Narrowings(NamedTuple):
    """Further cuts, in the order of their cases."""

    case: Array
    position: Array
    sign: Array
    point: Array


class Memory(NamedTuple):
    """Where the optimisation of each row starts. It is left where that ended."""

    slopes: Array
    """By `slope_columns`, or with no columns."""
    multipliers: Array
    """For each cut of the row's case, at least 0."""
    weights: Array
    """Of the objective's elements. Several are optimised too, and add up to 1."""

    def take(self, index: Array | slice) -> "Memory":
        """A slice gives views."""
        return Memory(*(table[index] for table in self))


class Probes(NamedTuple):
    """Each row bounds sign·element, where its objective is at most 0, in place of the objective."""

    position: Array
    sign: Array
    end: Array
    """Of the element's interval, on that side."""
    size: Array
    """The element's weight beside the objective. It is left where the optimisation ended."""

    def take(self, index: Array | slice) -> "Probes":
        return Probes(*(column[index] for column in self))


class Scoring(IntEnum):
    NONE = 0
    GAPS = 1
    """What relaxing each element may cost the bound."""
    GAINS = 2
    """What splitting it may gain, given where the bound is least."""


@dataclass(frozen=True)
class Objectives:
    """Rows Σ weight·element over one step, each to be bounded from below in one case."""

    last: int
    box: Array
    elements: Array
    """(rows, places), padded with −1."""
    memory: Memory
    cuts: Cuts
    useful_above: Array
    """The slopes of a row whose bound is no higher are not wanted."""
    trifle: Array
    """A row may stop once its bound keeps within this of its best."""
    iterations: int = 1
    enough: float = np.inf
    """A row may stop once its bound is higher."""
    with_inputs: bool = False
    entry: int = 0
    """The step whose coefficients count as the input's."""
    scoring: Scoring = Scoring.NONE
    other_side: float = 0.0
    """A gap is at least this share of what it would be with the opposite coefficient."""
    scores_by_case: bool = False
    """Add up the scores of a case's rows, each weighted by how far its bound is below 0."""
    probes: Probes | None = None
    """For the engine alone."""
    pace: float = 1.0
    """A factor on the engine's rates."""

    @property
    def has_slopes(self) -> bool:
        """Other than the default ones."""
        return self.iterations > 1 or self.memory.slopes.size > 0

    @staticmethod
    def shortfalls(bound: Array) -> Array:
        """The weights of `scores_by_case`."""
        return np.where((bound > 0) | ~np.isfinite(bound), 0, TINY - bound)

    def but(self, **changes: Any) -> "Objectives":
        return replace(self, **changes)

    def take(self, index: Array | slice) -> "Objectives":
        return replace(
            self,
            box=self.box[index],
            elements=self.elements[index],
            memory=self.memory.take(index),
            useful_above=self.useful_above[index],
            trifle=self.trifle[index],
            probes=self.probes and self.probes.take(index),
        )


class Listed(NamedTuple):
    """Hints of one kind, row after row, by increasing position."""

    per_row: Array
    position: Array
    value: Array

    @staticmethod
    def of(rows: int, row: Array, position: Array, value: Array) -> "Listed":
        """From entries in any order. Those at one place add up."""
        keys, place = np.unique(row.astype(np.int64) << 32 | position, return_inverse=True)
        total = np.bincount(place, value, len(keys))
        return Listed(np.bincount(keys >> 32, minlength=rows), keys & (2**32 - 1), total)

    @staticmethod
    def joined(parts: Sequence["Listed"]) -> "Listed":
        return (
            parts[0] if len(parts) == 1 else Listed(*map(np.concatenate, zip(*parts, strict=True)))
        )

    def of_rows(self, chosen: Array) -> "Listed":
        if not self.per_row[~chosen].any():
            return self._replace(per_row=self.per_row[chosen])
        kept = chosen.repeat(self.per_row)
        return Listed(self.per_row[chosen], self.position[kept], self.value[kept])


class Outcome(NamedTuple):
    bound: Array
    rounding: Array
    """What the envelopes cost each bound."""
    on_inputs: Array
    """The coefficients that arrived at the input, or no columns."""
    scores: Array
    """(rows or cases, the `score_columns` before the last step), or no columns."""
    slopes: Listed

    @staticmethod
    def blank(bounds: BoundPass, asked: Objectives) -> "Outcome":
        program, rows, dtype = bounds.program, len(asked.box), asked.memory.weights.dtype
        columns = score_columns(program).before(asked.last) if asked.scoring else 0
        on_inputs = np.zeros((rows, program.steps[0].size * asked.with_inputs), dtype)
        scores = np.zeros((bounds.count if asked.scores_by_case else rows, columns), dtype)
        reserve(on_inputs.nbytes + scores.nbytes)
        slopes = Listed(np.zeros(rows, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))
        bound, rounding = np.full(rows, -np.inf, dtype), np.zeros(rows, dtype)
        return Outcome(bound, rounding, on_inputs, scores, slopes)


def claims_of(
    asked: Objectives, found: Outcome, chosen: Array, kind: Array, target: Array
) -> Claims:
    """The chosen rows, as claims at their cases."""
    box, kind, (_, multipliers, weights) = asked.box[chosen], kind[chosen], asked.memory
    size, point = np.ones((1, 1), weights.dtype), np.zeros(len(box))
    if asked.probes:
        size, point = asked.probes.size[chosen, None], (asked.probes.sign * found.bound)[chosen]
    signed = multipliers[chosen] * asked.cuts.sign[box] / size
    row, cut = np.nonzero(signed)
    weights = weights[chosen] * (kind >= REFUTATION)[:, None] / size
    weighted = np.nonzero(weights)
    hints = {
        "slope": found.slopes.of_rows(chosen),
        "multiplier": Listed.of(
            len(box), row, asked.cuts.position[box[row], cut], signed[row, cut]
        ),
        "weight": Listed(np.count_nonzero(weights, axis=1), weighted[1], weights[weighted]),
    }
    tables = {
        "claim.node": box,
        "claim.kind": kind,
        "claim.target": target[chosen],
        "claim.point": point,
    }
    for name, listed in hints.items():
        tables |= zip((f"{name}.count", f"{name}.position", f"{name}.value"), listed, strict=True)
    return Claims(tables)
