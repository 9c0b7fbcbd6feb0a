"""Replaying a counterexample on the original graph, with no tolerance."""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from torchlean._budget import Budget
from torchlean._display import Displayed
from torchlean._meter import LIMITS, ticking
from torchlean._types import Array, Semantics, Shape
from torchlean.checker._goal import Goal
from torchlean.floats._rounding import BINARY32, BINARY64, Format
from torchlean.ir._graph import Graph
from torchlean.ir._property import Region
from torchlean.ops._execute import (
    IN_ORDER,
    REFERENCE_EXECUTION,
    is_rational,
    run_exact,
    run_float32,
)
from torchlean.relaxation._boxes import Boxes, each_rounded
from torchlean.relaxation._lowering import lower
from torchlean.relaxation._pass import BoundPass, both_sides
from torchlean.relaxation._program import Program
from torchlean.relaxation._semantics import SHORT_FORMATS, resolve

_EFFORT = 10**9
"""Sides times elements, to tighten in showing that a witness is robust: a few seconds."""
_EXECUTIONS = {
    "float64": f"the model's own types, {IN_ORDER}",
    "int8": f"float32 between the quantisers, {IN_ORDER}",
    **{name: f"{name}, with each op computed in float32, {IN_ORDER}" for name in SHORT_FORMATS},
}


@dataclass(frozen=True, eq=False)
class Witness(Displayed):
    """An input in the property's region that reaches the unsafe set."""

    inputs: Array
    """Flat, in the type of the model's inputs; float64 under real."""
    outputs: Array
    """Flat, as `execution` computes them; rounded to float64 under real."""
    robust: bool
    """The violation exceeds the envelope, so every execution that is covered reproduces it."""
    execution: str
    """The arithmetic in which it was replayed."""
    _exact_inputs: tuple[Fraction, ...] = field(repr=False)
    _box: tuple[tuple[Fraction, ...], ...] = field(repr=False)
    _shape: Shape = field(repr=False)
    """Of the graph's input, if it has only one."""

    def _as_json(self) -> dict[str, object]:
        inputs, outputs = self.inputs.tolist(), self.outputs.tolist()
        return {"inputs": inputs, "outputs": outputs, "robust": self.robust}


def inner_box(region: Region, grid: Format) -> tuple[Array, Array]:
    """The floats inside the box; along an axis that holds none, the nearest one."""
    lower = np.array(each_rounded(grid.up, region.lower))
    upper = np.array(each_rounded(grid.down, region.upper))
    for axis in np.flatnonzero(lower > upper):
        lower[axis] = upper[axis] = grid.nearest((region.lower[axis] + region.upper[axis]) / 2)
    return lower, upper


def in_own_types(graph: Graph, region: Region, point: Array, rounding: bool) -> Array:
    """The nearest point of the box that the inputs can hold; NaN if an integer has none."""
    types = [graph.nodes[index].dtype for index in graph.inputs]
    ends = np.cumsum([0, *(graph.nodes[index].size for index in graph.inputs)])
    for index, dtype, part in zip(graph.inputs, types, map(slice, ends, ends[1:]), strict=True):
        box = Region(region.lower[part], region.upper[part], region.clauses)
        read_by = {node.op for node in graph.nodes if index in node.inputs}
        if "int" in dtype:
            least = np.maximum(
                np.array(list(map(math.ceil, box.lower)), float), np.iinfo(dtype).min
            )
            most = np.minimum(
                np.array(list(map(math.floor, box.upper)), float), np.iinfo(dtype).max
            )
            whole = np.clip(np.rint(point[part]), least, most)
            point[part] = np.where(
                (least <= most) & (whole.astype(point.dtype) == whole), whole, np.nan
            )
        elif rounding and (dtype == "float16" or read_by == {"round_to_bfloat16"}):
            grid = Format(5, 10) if dtype == "float16" else Format(8, 7)
            nearest = each_rounded(grid.nearest, list(map(Fraction, point[part].tolist())))
            point[part] = np.clip(nearest, *inner_box(box, grid))
    is_alike = rounding and len(set(types)) == 1 and "float" in types[0]
    return point.astype(types[0]) if is_alike else point


class WitnessChecker:
    def __init__(self, graph: Graph, semantics: Semantics, budget: Budget) -> None:
        self._graph, self._semantics, self._budget = graph, semantics, budget

    @cached_property
    def network(self) -> Program:
        return lower(self._graph, self._semantics)

    def replay(self, region: Region, near: Array) -> Witness | None:
        """The witness at the admissible input nearest to `near`, if that is one."""
        if region.crossed_input() is not None:
            return None
        rounding = self._semantics != "real"
        point = np.clip(near, *inner_box(region, BINARY32 if rounding else BINARY64))
        point = point.astype(np.float32 if rounding else np.float64)
        if np.isfinite(point).all():
            point = in_own_types(self._graph, region, point, rounding)
        if not np.isfinite(point).all():
            return None
        exact = tuple(map(Fraction, ticking(point.tolist())))
        if rounding:
            outputs = self._violating_float32_outputs(region, point)
        else:
            # Along an axis that holds no float64, the witness is the decimal itself.
            exact = tuple(map(min, map(max, ticking(exact), region.lower), region.upper))
            outputs = self._violating_real_outputs(Region(exact, exact, region.clauses))
        if outputs is None:
            return None
        robust = False
        with suppress(*LIMITS):  # it is a witness all the same
            robust, _, _ = self._enclose(Region(exact, exact, region.clauses), "float32", _EFFORT)
        own = resolve(self._graph, "auto").name
        robust &= rounding or own == "float32"  # else the other types' envelopes were left out
        execution = (
            _EXECUTIONS.get(own, REFERENCE_EXECUTION) if rounding else "exact real arithmetic"
        )
        first, *others = (self._graph.nodes[index].shape for index in self._graph.inputs or [0])
        return Witness(
            point, outputs, robust, execution, exact, region[:2], () if others else first
        )

    def _violating_float32_outputs(self, region: Region, point: Array) -> Array | None:
        outputs = run_float32(self._graph, point)
        if not np.isfinite(outputs).all():
            return None
        values = {"X": (point.tolist(),) * 2, "Y": (outputs.tolist(),) * 2}
        return None if region.excluded(values) else outputs

    def _violating_real_outputs(self, point: Region) -> Array | None:
        certain, possible, outputs = self._enclose(point, "real")
        if certain or not possible:
            return outputs if certain else None
        if not is_rational(self._graph):
            return None
        exact = run_exact(self._graph, np.array(point.lower, object)).tolist()
        if point.excluded({"X": (point.lower,) * 2, "Y": (exact,) * 2}):
            return None
        return np.array([BINARY64.nearest(value) for value in exact])

    def _enclose(
        self, point: Region, semantics: Semantics, effort: float = math.inf
    ) -> tuple[bool, bool, Array]:
        """Whether every run at this point is unsafe, whether some may be, and rough outputs."""
        goal = Goal(replace(self.network, semantics=semantics), point)
        bounds = BoundPass(goal.program, Boxes.around(point, goal.program), self._budget)
        for step in bounds.sweep():
            sides = both_sides(bounds.loose(step))
            effort -= len(sides.box) * goal.program.width
            if effort >= 0:
                bounds.tighten(step, sides)
        bounds.tighten(goal.last, both_sides(np.ones((1, len(goal.constraints)), bool)))
        least, most = (side[0] for side in bounds.bounds[goal.last])
        met, may_be_met = most < 0, ~(least > 0)
        for number, constraint in enumerate(goal.constraints):
            if constraint.on_inputs_only:
                excluded = constraint.excluded({"X": (point.lower, point.upper)})
                met[number] = may_be_met[number] = not excluded
        certain, possible = (
            bool(np.append(flags, True)[goal.members].all(1).any()) for flags in (met, may_be_met)
        )
        lowest, highest = bounds.bounds[goal.program.output]
        return certain, possible, (lowest[0] + highest[0]) / 2
