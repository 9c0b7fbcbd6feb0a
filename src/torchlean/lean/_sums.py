"""Affine steps as the sums of lean/Spec.lean. The theorem trusts this."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

import numpy as np

from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.lean._formulas import Formula, budgeted, unboxed
from torchlean.lean._nodes import EXACT, Format, Nodes, Part
from torchlean.lean._stencils import Stencils, stencils
from torchlean.lean._words import outside
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._linear_map import LinearMap
from torchlean.relaxation._norms import Normalized
from torchlean.relaxation._roundoff import ETA, SAFE_MAGNITUDE, gamma, u
from torchlean.relaxation._widened import Share, Widened

FLOAT32 = Format(u, ETA, BINARY32.largest)
_DERIVED = 2.0**-48
"""The drift of a weight that was computed in float64, as 1/3 is."""
_LEAST_WEIGHT, _LEAST_NORMAL = 2.0**-340, 2.0**-126
_NORM_PEAK = 2.0**80
"""No product in a BatchNorm may be larger, so that its underflow is one small number."""
_NEGLIGIBLE = 2.0**-50


def affine(nodes: Nodes, rule: Affine, sources: Sequence[Array], rounds: bool) -> Array:
    allowances: list[Any] = []
    while isinstance(rule, Widened):
        allowances.insert(0, rule.allowance)
        rule = rule.inner
    terms = [_reading(part, source) for part, source in zip(rule.parts, sources, strict=True)]
    terms += [nodes.bias(bias.value) for bias in rule.biases]
    rescalings = 0
    if isinstance(rule, Normalized) and rounds:
        form, drifts = _normalized(nodes, rule, sources[0]), [gamma(10)] * len(terms)
    elif type(rule).envelope not in (Affine.envelope, Normalized.envelope):
        raise outside(f"the envelope of {type(rule).__name__}")
    elif rounds:
        form, rescalings = _format(rule), int(any(map(_is_rescaled, rule.parts)))
        drifts = [*map(_drift, rule.parts), *(gamma(bias.roundings) for bias in rule.biases)]
    else:
        # A factor such as 1 − α was computed in float64, even where it came out round.
        factors = [_DERIVED * (part.roundings > 0) for part in rule.parts]
        form, drifts = EXACT, factors + [_DERIVED * isinstance(rule, Normalized)] * len(rule.biases)
    parts = [Part(item, drift + _inexact(item)) for item, drift in zip(terms, drifts, strict=True)]
    while rounds and allowances and _is_drift(share := allowances[0]):
        form, parts = _drifting(nodes, share, sources, form, parts)
        del allowances[0]
    made = nodes.sums(rule.size, parts, form, rescalings)
    if rounds and allowances:
        return _allowing(nodes, rule, sources, made, parts, allowances)
    return made


def _reading(part: LinearMap, source: Array) -> Stencils:
    found = stencils(part)
    return found._replace(origins=found.origins + source[0])


def _smallest(weights: Array) -> float:
    return float(np.abs(weights).min(where=weights != 0, initial=np.inf))


def _inexact(terms: Stencils) -> float:
    if _smallest(terms.weights) < _LEAST_WEIGHT:
        raise outside("a weight below 2^-340")
    with np.errstate(over="ignore"):
        return 0 if (terms.weights.astype(np.float32) == terms.weights).all() else _DERIVED


def _is_rescaled(part: LinearMap) -> bool:
    """A mean's divisor, or alpha, may be applied to partial sums."""
    return part.is_dot and part.roundings > 1


def _drift(part: LinearMap) -> float:
    """With two roundings, the first may be that of a weight: a reciprocal, or alpha times one."""
    if part.roundings < 2:
        return gamma(part.roundings)
    if part.largest >= SAFE_MAGNITUDE:
        raise outside("a reciprocal or a scaled weight that overflows")
    smallest = _smallest(part.weights)
    underflow = 2 * ETA / smallest if smallest < _LEAST_NORMAL else 0
    return gamma(part.roundings - _is_rescaled(part)) + underflow


def _format(rule: Affine) -> Format:
    """A sum may underflow or overflow before it is rescaled, and so may an operand after."""
    stretch = shrink = 1.0
    for part in filter(_is_rescaled, rule.parts):
        factor = abs(part.factor)
        stretch = max(stretch, factor, part.largest / factor)
        shrink = min(shrink, factor, _smallest(part.weights) / factor if factor > 1 else 1)
    return Format(u, 2 * ETA * stretch, shrink * SAFE_MAGNITUDE if shrink < 1 else FLOAT32.limit)


def _normalized(nodes: Nodes, rule: Normalized, source: Array) -> Format:
    """Its whole envelope is a share of its terms, so their additions add nothing."""
    _require_below(nodes, source, float((_NORM_PEAK / rule._reach - 1 - rule._mean).min()))
    return Format(0, 32 * ETA * _NORM_PEAK, SAFE_MAGNITUDE / 4)


def _require_below(nodes: Nodes, source: Array, limit: float) -> None:
    """Nodes that are safe only while the source is, which the theorem then concludes."""
    size = abs(Formula.of(nodes, source))
    budgeted(nodes, source, [np.where(size < limit, 0, np.inf)])


def _is_drift(allowance: Any) -> bool:
    return isinstance(allowance, Share) and bool(np.max(allowance.absolute) < _NEGLIGIBLE)


def _drifting(
    nodes: Nodes, share: Share, sources: Sequence[Array], form: Format, parts: list[Part]
) -> tuple[Format, list[Part]]:
    """A share of the terms, and of the error so far."""
    if not np.isfinite(share.relative).all():
        raise outside("a weight that its format cannot hold")
    for source in sources if share.limit < np.inf else ():
        _require_below(nodes, source, share.limit)
    growth, absolute = 1 + float(np.max(share.relative)), float(np.max(share.absolute))
    parts = [Part(terms, drift * growth + share.relative) for terms, drift in parts]
    return Format(form.relative * growth, form.absolute * growth + absolute, form.limit), parts


@dataclass(frozen=True)
class _TracedMap:
    """Stands in for a linear map in an allowance, which applies its magnitudes."""

    nodes: Nodes
    part: LinearMap
    size: int

    def __getattr__(self, name: str) -> Any:
        return getattr(self.part, name)

    def apply(self, inputs: Any, weights: Array) -> Formula:
        formula = Formula.lifted(self.nodes, unboxed(inputs))
        source = formula.numbers().ravel()
        if not np.array_equal(source, source[0] + np.arange(len(source))):
            raise outside("an allowance for rounding of this form")
        terms = _reading(replace(self.part, weights=weights), source)
        made = self.nodes.sums(self.size, [Part(terms, 0)], EXACT)
        return Formula.of(self.nodes, made[None])


def _traced(nodes: Nodes, item: Any, size: int) -> Any:
    if isinstance(item, LinearMap):
        return _TracedMap(nodes, item, size)
    if isinstance(item, Affine):
        stand_in = Affine([], item.biases, size, item.dtype)
        stand_in.parts = tuple(_traced(nodes, part, size) for part in item.parts)
        return stand_in
    if is_dataclass(item) and not isinstance(item, type):
        inner = {own.name: _traced(nodes, getattr(item, own.name), size) for own in fields(item)}
        return replace(item, **inner)
    return item


def _allowing(
    nodes: Nodes,
    rule: Affine,
    sources: Sequence[Array],
    made: Array,
    parts: Sequence[Part],
    allowances: Sequence[Any],
) -> Array:
    inputs = [Formula.of(nodes, source[None]).interval() for source in sources]
    mass: Any = rule._bias_mass
    for part, bounds in zip(rule.parts, inputs, strict=True):
        mass = mass + _TracedMap(nodes, part, rule.size).apply(bounds.magnitude(), part.magnitudes)
    # Allowances also grow with the error so far, and there a rough bound on the sum's will do.
    count = sum(int(terms.sizes.max()) for terms, _ in parts)
    drift = max(float(np.max(drift)) for _, drift in parts)
    so_far, errors = (drift + 2 * gamma(count + 1)) * mass + _NEGLIGIBLE, []
    size = abs(Formula.of(nodes, made[None]))
    for allowance in allowances:
        error = _traced(nodes, allowance, rule.size)(inputs, mass + so_far, size + 2 * so_far)
        errors.append(unboxed(error))
        so_far = so_far + errors[-1]
    return budgeted(nodes, made[None], errors)
