"""Envelopes that are wider than those of the graph as written."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.ops._op import Attributes, Op, Operand
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._kinds import rule_maker
from torchlean.relaxation._maps import LinearMap

Allowance: TypeAlias = Callable[[Sequence[Interval], Array, Array], Array]
"""More error, from the inputs, Σ max|tᵢ| with the envelope so far, and max|z|."""


class Widened(Affine):
    def __init__(self, inner: Affine, allowance: Allowance) -> None:
        super().__init__(inner.parts, inner.biases, inner.size, inner.dtype)
        self.inner, self.allowance = inner, allowance

    def envelope(self, inputs: Sequence[Interval], masses: list[Array], image: Interval) -> Array:
        E = self.inner.envelope(inputs, masses, image)
        return E + self.allowance(inputs, sum(masses, self._bias_mass) + E, image.magnitude() + E)


@dataclass(frozen=True)
class Share:
    """Of the terms' total. It is infinite once an input reaches `limit`."""

    relative: Array | float
    absolute: Array | float = 0.0
    limit: float = math.inf

    def __call__(self, inputs: Sequence[Interval], total: Array, size: Array) -> Array:
        E = (self.relative * total + self.absolute).astype(total.dtype)
        for bounds in inputs if self.limit < math.inf else ():
            E = np.where(bounds.magnitude().max(1, keepdims=True) < self.limit, E, np.inf)
        return E


def widened(flow: Flow, share: Allowance, factors: Sequence[Flow] = ()) -> Flow:
    """A result that is no single sum has one term, or is the convolution of `factors`."""
    if isinstance(flow.rule, Affine):
        return flow.with_rule(Widened(flow.rule, share))
    terms = factors[1].numel() if factors else 1
    return by_magnitudes(flow, factors, partial(_without_terms, share, terms))


def _without_terms(share: Allowance, terms: int, size: Array, *factors: Array) -> Array:
    total = terms * factors[0] * factors[1] + sum(factors[2:]) + 0 * size if factors else size
    flat = [item.reshape(len(item), -1) for item in (total, size, *factors)]
    inputs = [Interval(item, item) for item in flat[2:] or flat[:1]]
    return share(inputs, *flat[:2]).reshape(-1, *size.shape[1:])


def by_magnitudes(flow: Flow, operands: Sequence[Flow], error: Callable[..., Array]) -> Flow:
    """`error` gets max|y| of each element, and the one largest magnitude of each operand."""
    if not flow.ndim:
        return by_magnitudes(flow.reshape(1), operands, error).reshape(())
    rows = (item.reshape(*[1] * (flow.ndim - 1), -1) for item in operands)
    return flow.settled(partial(_of_magnitudes, error), flow, *rows)


def _of_magnitudes(error: Callable[..., Array], y: Interval, *operands: Interval) -> Facts:
    largest = (item.magnitude().max(-1, keepdims=True) for item in operands)
    return Facts(error=error(y.magnitude(), *largest))


def most_terms(flow: Flow, factors: Sequence[Flow]) -> int:
    """Of any element of a dot product."""
    if not isinstance(rule := flow.rule, Affine):
        return factors[1].numel() + 1
    part = rule.parts[0]
    inputs = part.transpose(np.zeros((1, rule.size), rule.dtype)) + 1
    return int(part.apply(inputs, part.pattern).max()) + len(rule.parts) + len(rule.biases)


def with_weights(
    op: Op, factors: Sequence[Flow], attributes: Attributes, result: Flow, weights: Array
) -> LinearMap:
    """The map of a product with one constant factor, if these were its values."""
    rule, make_rule = result.rule, rule_maker(op)
    assert isinstance(rule, Affine)
    assert make_rule is not None
    first_varies = factors[0].constant is None or factors[1].constant is not None
    constants = (None, weights.astype(rule.dtype))[:: 1 if first_varies else -1]
    operands = [Operand(x.shape, value) for x, value in zip(factors, constants, strict=False)]
    made = make_rule(op, operands, attributes, result.shape, rule.dtype)
    assert isinstance(made, Affine)
    return made.parts[0]
