"""A program as the scalar nodes that lean/Spec.lean describes. The theorem trusts this."""

import math
from functools import partial
from typing import Any

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.lean import _nodes as kinds
from torchlean.lean._formulas import Formula, Untraceable, budgeted
from torchlean.lean._nodes import EXACT, Format, Nodes, Part
from torchlean.lean._sums import FLOAT32, affine
from torchlean.lean._words import outside
from torchlean.ops._curve import BUDGETED_MAGNITUDE, Curve, power
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._bilinear import Bilinear
from torchlean.relaxation._flow import Settled
from torchlean.relaxation._functions import _leak_image
from torchlean.relaxation._gate import Gate
from torchlean.relaxation._maps import Pick
from torchlean.relaxation._program import Program, Step
from torchlean.relaxation._relu import ReluRule
from torchlean.relaxation._smooth import Smooth
from torchlean.relaxation._stairs import Stairs

_LARGEST_EXPONENT = 64
_IN_USERS_TERMS = {
    "_exact_signs": "the exact signs on which a proof of monotonicity rests",
    "_interpolation": "this form of Resize",
    "_twins": "the differences between two networks",
}
_STAIRS: dict[np.ufunc, str] = {np.floor: "floor", np.rint: "nearest", np.trunc: "truncation"}


class Network:
    def __init__(self, program: Program) -> None:
        self.program, self.nodes = program, Nodes(program.steps[0].size)
        self.steps = [self.nodes.inputs]
        """The nodes of each step's elements."""
        for step in ticking(program.steps[1:]):
            try:
                self.steps.append(self._step(step))
            except Untraceable as problem:
                raise outside(_name(step)) from problem

    def at(self, positions: Array) -> Array:
        """The node at each of a certificate's positions, or −1."""
        step, element = self.program.locate(positions)
        firsts = np.array([nodes[0] if len(nodes) else 0 for nodes in self.steps])
        return np.where(step < 0, -1, firsts[step] + element)

    def _step(self, step: Step) -> Array:
        rule, rounds = step.rule, self.program.rounding and step.rounds
        sources = [self.steps[source] for source in step.sources]
        if isinstance(rule, Affine):
            return affine(self.nodes, rule, sources, rounds)
        if type(rule) is ReluRule:
            return self.nodes.ops(kinds.RELU, EXACT, sources[0])
        if type(rule) is Bilinear:
            factors = (nodes[pick.index] for nodes, pick in zip(sources, rule.picks, strict=True))
            return self.nodes.ops(kinds.PRODUCT, FLOAT32 if rounds else EXACT, *factors)
        if type(rule) is Gate:
            return self._gate(rule, sources)
        if type(rule) is Smooth:
            return self._smooth(rule, sources[0], rounds)
        if type(rule) is Stairs:
            return self._stairs(rule, sources[0])
        if type(rule) is Settled:
            return self._settled(rule, step, rounds)
        raise outside(_name(step))

    def _gate(self, rule: Gate, sources: list[Array]) -> Array:
        if isinstance(rule._value, Pick):
            values = sources[0][rule._value.index]
        else:
            constants = Part(self.nodes.bias(rule._value[0]), 0)
            values = self.nodes.sums(rule._value.size, [constants], EXACT)
        return self.nodes.ops(kinds.GATE, EXACT, values, sources[-1][rule.switch.index])

    def _smooth(self, rule: Smooth, source: Array, rounds: bool) -> Array:
        op, (relative, absolute, _) = _curve(rule.curve), rule.curve.budget
        if rule._from_zero:
            source = budgeted(self.nodes, source, [], least=[0.0])
        form = Format(relative, absolute, BUDGETED_MAGNITUDE) if rounds else EXACT
        return self.nodes.ops(op, form, source)

    def _stairs(self, rule: Stairs, source: Array) -> Array:
        name = "whole" if rule.is_whole else _STAIRS[rule.of_lower]
        made = self.nodes.ops(kinds.STAIRS[name], EXACT, source)
        if math.isfinite(rule.least) or math.isfinite(rule.most):
            y = Formula.of(self.nodes, made)
            fits = (y > max(rule.least, -EXACT.limit) - 1) & (y < min(rule.most, EXACT.limit) + 1)
            budgeted(self.nodes, made, [np.where(fits, 0, np.inf)])
        return made

    def _settled(self, rule: Settled, step: Step, rounds: bool) -> Array:
        context = [
            Formula.of(self.nodes, self.steps[index].reshape(1, *shape)).interval()
            for index, shape in zip(step.context, rule._context, strict=True)
        ]
        exact, knowledge = self.steps[step.sources[0]].reshape(1, *rule._shape), rule._knowledge
        if isinstance(knowledge, partial) and knowledge.func is _leak_image:
            ends = _leak_ends(knowledge.args[0], context[0])
            return budgeted(self.nodes, exact, [], ends, ends)
        try:
            image, error, approximation = knowledge(*context)
        except (TypeError, AttributeError) as problem:  # it needs real arrays
            raise Untraceable from problem
        errors = [item for item in (error if rounds else None, approximation) if item is not None]
        return budgeted(self.nodes, exact, errors, *([end] for end in image or ()))


def _leak_ends(alpha: float, x: Interval) -> list[Any]:
    """Two ways to write a leaky ReLU, whose ranges together are as narrow as can be."""
    pieces = np.maximum(x.lower, 0) + alpha * np.minimum(x.lower, 0)
    return [pieces, (np.maximum if alpha <= 1 else np.minimum)(x.lower, alpha * x.lower)]


def _curve(curve: Curve) -> bytes:
    make, arguments = curve._recipe
    if make is power:
        if abs(arguments[0]) > _LARGEST_EXPONENT:
            raise outside(f"a power with an exponent beyond ±{_LARGEST_EXPONENT}")
        return kinds.power(arguments[0])
    name = arguments[0].name
    if name != "sqrt" and name not in kinds.CURVES:
        raise outside(f"the function {name}")
    return kinds.CURVES.get(name, kinds.power(0.5))


def _name(step: Step) -> str:
    made = step.rule._knowledge if isinstance(step.rule, Settled) else type(step.rule)
    made = getattr(made, "func", made)
    own = f"the rule '{made.__name__.strip('_').replace('_', ' ')}'"
    return _IN_USERS_TERMS.get(made.__module__.rpartition(".")[2], own)
