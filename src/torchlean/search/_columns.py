"""Laying the elements of several steps side by side."""

from collections.abc import Iterable

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import pick
from torchlean.relaxation._pass import BoundPass
from torchlean.relaxation._program import Program


class Columns:
    def __init__(self, program: Program, steps: Iterable[int]) -> None:
        self.steps = np.array(sorted(set(steps)), int)
        ends = np.cumsum([0, *(program.steps[step].size for step in self.steps)]).tolist()
        self.count: int = ends[-1]
        self.spans = {s: slice(ends[i], ends[i + 1]) for i, s in enumerate(self.steps.tolist())}
        self._firsts = np.array(ends[:-1], int)

    def locate(self, column: Array) -> tuple[Array, Array]:
        """The step and the element of each."""
        place = np.searchsorted(self._firsts, column, side="right") - 1
        return self.steps[place], column - self._firsts[place]

    def before(self, step: int) -> int:
        """How many belong to earlier steps."""
        return max((span.stop for index, span in self.spans.items() if index < step), default=0)


def slope_columns(program: Program) -> Columns:
    """The results of nonlinear steps."""
    return Columns(program, program.nonlinear)


def score_columns(program: Program) -> Columns:
    """Their arguments."""
    return Columns(
        program, (s for index in program.nonlinear for s in program.steps[index].sources)
    )


def intervals_at(bounds: BoundPass, box: Array, column: Array) -> Interval:
    """Of these of the `score_columns`."""
    step, element = score_columns(bounds.program).locate(column)
    ends = np.zeros((2, len(box)), bounds.program.dtype)
    for index in np.unique(step).tolist():
        here = step == index
        ends[:, here] = [pick(end, box[here], element[here]) for end in bounds.bounds[index]]
    return Interval(*ends)
