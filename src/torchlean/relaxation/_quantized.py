"""Quantisers, and the integer kernels between them. See docs/guarantees.md, "int8"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.ir._graph import Graph
from torchlean.ir._interval import Interval
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._maps import LinearMap
from torchlean.relaxation._roundoff import TINY, u, unless_overflow
from torchlean.relaxation._semantics import DOTS, SATURATION, Claim, Lower
from torchlean.relaxation._structure import Structure
from torchlean.relaxation._widened import Share, most_terms, widened, with_weights
from torchlean.storage._scalars import FLOAT32

_HALF_OF_INT16 = 2**14 - 1
"""A pair of products saturates by no more than each exceeds this."""
_SAFE_CODE = 127
"""No product with an unsigned code up to this does."""
_TOO_SMALL_TO_SCALE = 2.0**-100
_CLIP_TOLERANCE = 2.0**-22
"""A clip is dropped if it lies outside the quantiser's range, or within half this of it."""


def _fixed(scale: Flow, zero: Flow) -> tuple[Array, Array]:
    if scale.constant is None or zero.constant is None:
        raise InputError(
            "dynamic quantisation (DynamicQuantizeLinear) runs, but cannot be bounded; "
            "quantise the model statically"
        )
    if not ((scale.constant > 2.0**-100) & (scale.constant < 2.0**100)).all():
        raise InputError("a scale is not positive, or is enormous or tiny")
    return scale.constant.astype(float), zero.constant.astype(float)


def quantized(x: Flow, scale: Flow, zero: Flow, steps_off: float = 0, slip: float = 0) -> Flow:
    """The error comes before the clip, so that what is clipped has none."""
    step, offset = _fixed(scale, zero)
    limits = np.iinfo(np.dtype(zero.dtype))
    place = x / step + offset
    noisy = place.settled(partial(_half_a_step, steps_off + slip / step), place)
    return noisy.clamp(float(limits.min), float(limits.max)).typed(np.dtype(zero.dtype))


def _half_a_step(more: Array, place: Interval) -> Facts:
    size = place.magnitude()
    E = 8 * u * (size + 2**16) + more
    # Beyond int32, a kernel's conversion is undefined.
    return Facts(error=unless_overflow(E, size, limit=2.0**31 - 2**16), approximation=0.5)


def dequantized(codes: Flow, scale: Flow, zero: Flow, is_whole: bool = False) -> Flow:
    step, offset = _fixed(scale, zero)
    if codes.constant is not None:
        return scale._like((codes.constant.astype(float) - offset) * step)
    real = (codes.typed(FLOAT32) - offset) * step
    reach = np.iinfo(np.dtype(zero.dtype)).max + np.abs(offset)
    return real.settled(partial(_of_a_code, step, offset, reach, is_whole), codes.typed(FLOAT32))


def _of_a_code(step: Array, offset: Array, reach: Array, is_whole: bool, codes: Interval) -> Facts:
    """An integer kernel may scale the code and the zero point apart."""
    size = (codes.magnitude() + reach) * step
    E = unless_overflow(8 * u * size + TINY, 2 * size)
    whole = (np.ceil(codes.lower) - offset) * step, (np.floor(codes.upper) - offset) * step
    return Facts(Interval(*whole) if is_whole else None, E, approximation=0.0)


class _Codes(NamedTuple):
    """What an operand was dequantised from. Of weights, each array has the operand's shape."""

    dtype: str
    scale: Array
    zero: Array
    values: Array | None


class IntegerKernels:
    def __init__(self, graph: Graph, claim: Claim) -> None:
        self._structure, self._claim = Structure(graph), claim
        self._inexact: set[int] = set()
        """Nodes held as the real numbers that they round to float32."""

    def __call__(self, index: int, operands: Sequence[Flow], lower: Lower) -> Flow:
        structure = self._structure
        if index < 0:
            return lower([self._as_computed(operands[0])])
        node, kind = structure.nodes[index], structure.kind(index)
        if structure.is_static[index] and (kind is Kind.DEQUANTIZE or OPS[node.op].moves_only):
            is_inexact = kind is Kind.DEQUANTIZE or not self._inexact.isdisjoint(node.inputs)
            self._inexact |= {index} if is_inexact else set()
            return lower(operands)
        if structure.is_static[index] and structure.is_transparent(index):
            self._inexact |= {index} if node.inputs[0] in self._inexact else set()
            return lower(operands)
        if kind in (*DOTS, Kind.TRANSPOSED_CONVOLUTION):
            return self._dot(index, operands, lower(operands))
        pairs = zip(node.inputs, operands, strict=True)
        operands = [self._as_computed(x) if at in self._inexact else x for at, x in pairs]
        if kind is Kind.DEQUANTIZE:
            return lower(operands, is_whole=not _is_paired(structure, index))
        if kind is not Kind.QUANTIZE:
            return lower(operands)
        producer = structure.kind(structure.operands(index)[0])
        slip = _CLIP_TOLERANCE * (producer in (Kind.LARGER, Kind.SMALLER))
        # The softmax kernel cuts the reciprocal of the scale to a whole number.
        codes = lower(operands, steps_off=1.0 * (producer is Kind.SOFTMAX), slip=slip)
        if producer is not Kind.DEQUANTIZE or self._claim.name == "real":
            return codes
        # Two pairs of quantisers become one, whose ends are rounded anew.
        ends = (_range(structure, at) for at in (index, structure.operands(index)[0]))
        least, most = zip(*ends, strict=True)
        shift = np.array(0.5 + 2.0**-10 if max(least) < min(most) else np.inf)
        return codes.typed(FLOAT32).settled(partial(Facts, None, shift)).typed(np.dtype(node.dtype))

    @staticmethod
    def _as_computed(x: Flow) -> Flow:
        if x.constant is None or x.masked is not None or x.dtype != FLOAT32:
            return x
        size = np.abs(x.constant.astype(float))
        return x.settled(partial(Facts, None, 8 * u * size + TINY * (size > 0)))

    def _dot(self, index: int, operands: Sequence[Flow], result: Flow) -> Flow:
        structure, node = self._structure, self._structure.nodes[index]
        x, weight = (codes_of(structure, at) for at in node.inputs[:2])
        if x is None and weight is None and self._inexact.isdisjoint(node.inputs):
            return result
        terms = most_terms(result, operands)
        result = widened(result, Share(math.expm1(8 * u), TINY), operands)
        if self._claim.name == "real":
            return result
        if weight is None:
            self._require_no_late_quantising(index, x)
            return result
        if x is None or x.scale.size > 1:
            return self._with_weights_alone(index, operands, weight, result)
        bias = self._bias_error(index, x, weight, terms)
        result = widened(result, Share(0, bias), operands)
        if SATURATION not in self._claim.covers or not may_saturate(weight):
            return result
        if weight.values is None or operands[1].constant is None:
            return widened(result, Share(0, math.inf), operands)
        return widened(result, _saturation(index, structure, operands, x, weight, result))

    def _require_no_late_quantising(self, index: int, x: _Codes | None) -> None:
        structure = self._structure
        has_weights = structure.is_static[structure.nodes[index].inputs[1]]
        if x is not None and has_weights and _is_quantised_next(structure, index):
            raise InputError(
                "its weights are floats between two quantisers, and onnxruntime may quantise them "
                "as it loads the model; store them quantised"
            )

    def _with_weights_alone(
        self, index: int, operands: Sequence[Flow], weight: _Codes, result: Flow
    ) -> Flow:
        """onnxruntime may quantise the other factor to 8 bits as it runs, block by block."""
        if weight.values is None or self._structure.kind(index) not in DOTS[:2]:
            return result
        sizes = np.abs(np.asarray(operands[1].constant, float))
        swapped = self._structure.nodes[index].attributes.get("transpose_b")
        mass = float(sizes.sum(-1 if swapped or sizes.ndim < 2 else -2).max())
        mass *= abs(self._structure.nodes[index].attributes.get("alpha", 1))
        return widened(result, partial(_of_largest_input, mass / 250))

    def _bias_error(self, index: int, x: _Codes, weight: _Codes, terms: int) -> float:
        """An integer kernel takes the bias in units of the product of the two scales."""
        structure, unit = self._structure, x.scale.item() * weight.scale.astype(float)
        sums = (use for use in structure.uses(index) if structure.nodes[use].op == "add")
        addends = [at for use in sums for at in structure.nodes[use].inputs]
        most = 0.0
        for at in (*structure.nodes[index].inputs[2:], *addends):
            bias = codes_of(structure, at) if structure.is_static[at] else None
            if bias is not None and bias.values is not None and bias.dtype == "int32":
                units = _by_output(structure, index, unit).ravel()
                if units.size != bias.values.size and np.ptp(units):
                    raise InputError("its bias does not fit the channels of its weights")
                mine = units if units.size == bias.values.size else units[0]
                codes = np.abs(bias.values.astype(float)).ravel()
                if codes.max() + 255**2 * terms >= 2**31:
                    raise InputError("its sums may overflow 32 bits")
                gap = (
                    np.abs(bias.scale.ravel() - mine) * codes + np.abs(bias.zero * bias.scale).max()
                )
                most = max(most, float(gap.max()))
            elif structure.is_static[at]:
                most = max(most, float(unit.max()))
        if 255**2 * terms >= 2**31:
            raise InputError("its sums may overflow 32 bits")
        return most


def _is_paired(structure: Structure, dequantiser: int) -> bool:
    """Whether its pair comes right before or after another, so that its codes may never exist."""
    source = structure.operands(dequantiser)[0]
    before = structure.operands(source)[:1] if structure.kind(source) is Kind.QUANTIZE else []
    neighbours = (*before, *structure.uses(dequantiser))
    return any(structure.kind(at) in (Kind.QUANTIZE, Kind.DEQUANTIZE) for at in neighbours)


def _range(structure: Structure, index: int) -> tuple[float, float]:
    """Of the numbers that a quantiser or a dequantiser has codes for."""
    scale, zero = map(structure.value, structure.nodes[index].inputs[1:])
    limits, offset = np.iinfo(zero.dtype), zero.astype(float)
    return float(((limits.min - offset) * scale).min()), float(
        ((limits.max - offset) * scale).max()
    )


def _is_quantised_next(structure: Structure, index: int) -> bool:
    passed = (Kind.RELU, Kind.LARGER, Kind.SMALLER, Kind.SIGNED_SUM)
    stack, seen = list(structure.uses(index)), set[int]()
    while stack:
        if structure.kind(at := stack.pop()) is Kind.QUANTIZE:
            return True
        if structure.kind(at) in passed and at not in seen:
            seen.add(at)
            stack += structure.uses(at)
    return False


def _by_output(structure: Structure, dot: int, of_weights: Array) -> Array:
    """The largest for each output channel."""
    node = structure.nodes[dot]
    comes_first = node.attributes.get("transpose_b") or structure.kind(dot) is Kind.CONVOLUTION
    axis = 1 if structure.kind(dot) is Kind.TRANSPOSED_CONVOLUTION else 0 if comes_first else -1
    channels = np.moveaxis(np.atleast_2d(of_weights), axis, 0)
    return np.asarray(channels.reshape(len(channels), -1).max(1))


def codes_of(structure: Structure, index: int) -> _Codes | None:
    """Through whatever a runtime may move a dequantiser past."""
    path = []
    while structure.kind(index) is not Kind.DEQUANTIZE:
        kind = structure.kind(index)
        if not (structure.is_transparent(index) or kind in (Kind.LAYOUT, Kind.WINDOW_LARGEST)):
            return None
        path.append(node := structure.nodes[index])
        index = node.inputs[0]
    codes, scale, zero = structure.nodes[index].inputs
    found = [structure.value(scale), structure.value(zero)]
    if not structure.is_static[index] or any(len(node.inputs) > 1 for node in path):
        return _Codes(structure.nodes[codes].dtype, found[0], found[1], None)
    found = list(np.broadcast_arrays(*found, structure.value(codes)))
    for node in reversed(path):
        if OPS[node.op].moves_only:
            found = [OPS[node.op].evaluate([item], node.attributes) for item in found]
    return _Codes(structure.nodes[codes].dtype, *found)


def may_saturate(weight: _Codes) -> bool:
    values = weight.values
    is_large = values is None or 255 * np.abs(values.astype(float)).max() > _HALF_OF_INT16
    return weight.dtype == "int8" and bool(is_large)


def has_saturating_weights(graph: Graph) -> bool:
    structure = Structure(graph)
    dots = (node for at, node in enumerate(graph.nodes) if structure.kind(at) in DOTS)
    pairs = ([codes_of(structure, at) for at in node.inputs[:2]] for node in dots)
    return any(x and weight and may_saturate(weight) for x, weight in pairs)


@dataclass(frozen=True)
class _Saturation:
    """A product exceeds its half by a convex function of the code, which a chord bounds."""

    excess: LinearMap
    """At the largest code, in the result's units."""
    scale: float
    zero: float
    of_padding: Array | float

    def __call__(self, inputs: Sequence[Interval], total: Array, size: Array) -> Array:
        code = inputs[0].upper / self.scale + self.zero
        share = np.clip((code - _SAFE_CODE) / (255 - _SAFE_CODE), 0, 1)
        return np.asarray(self.excess.apply(share, self.excess.magnitudes) + self.of_padding)


def _saturation(
    index: int,
    structure: Structure,
    operands: Sequence[Flow],
    x: _Codes,
    weight: _Codes,
    result: Flow,
) -> _Saturation:
    node, scale = structure.nodes[index], float(x.scale.item())
    zero = float(x.zero.item()) + 128 * (x.dtype == "int8")  # signed codes are made unsigned first
    products = 255 * np.abs(np.asarray(weight.values, float))
    excess = np.maximum(products - _HALF_OF_INT16, 0) * weight.scale * scale
    part = with_weights(OPS[node.op], operands, node.attributes, result, excess)
    is_padded = any(map(any, node.attributes.get("padding", ())))
    share = max(zero - _SAFE_CODE, 0) / (255 - _SAFE_CODE) * is_padded
    return _Saturation(
        part, scale, zero, share * float(excess.reshape(len(excess), -1).sum(1).max())
    )


def _of_largest_input(share: float, inputs: Sequence[Interval], total: Array, size: Array) -> Array:
    return np.asarray(
        share * (inputs[0].magnitude().max(1, keepdims=True) + _TOO_SMALL_TO_SCALE) + 0 * size
    )
