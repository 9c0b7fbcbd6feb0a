"""TF32, float16 and bfloat16: any operand or result may be rounded to the format, or not.

A result that is rounded is an operand that each of its readers rounds, and rounding twice is
rounding once. See docs/guarantees.md, "Short formats".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import reserve
from torchlean._types import Array
from torchlean.floats._rounding import Format
from torchlean.ir._graph import Graph, Node
from torchlean.ir._interval import Interval
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._flow import Facts, Flow
from torchlean.relaxation._maps import LinearMap
from torchlean.relaxation._roundoff import u
from torchlean.relaxation._semantics import DOTS, Claim, Lower
from torchlean.relaxation._widened import Share, by_magnitudes, most_terms, widened, with_weights
from torchlean.storage._scalars import FLOAT32

FORMATS = {"tf32": Format(8, 10), "float16": Format(5, 10), "bfloat16": Format(8, 7)}
_TWICE = 1 + 2.0**-7  # a conversion may go by way of another format

_SELECTING = (
    *(Kind.LAYOUT, Kind.GATHER, Kind.RELU, Kind.MAGNITUDE, Kind.CHOICE, Kind.BFLOAT16),
    *(Kind.LARGER, Kind.SMALLER, Kind.LARGEST, Kind.WINDOW_LARGEST),
)
_PRODUCTS = (*DOTS, Kind.TRANSPOSED_CONVOLUTION, Kind.PRODUCT)
_ONE_ROUNDING = (Kind.SIGNED_SUM, Kind.PRODUCT, Kind.QUOTIENT, Kind.CAST, Kind.FLOOR, Kind.NEAREST)
_FUNCTIONS = (
    *(Kind.CURVE, Kind.POWER, Kind.LEAKY_RELU, Kind.PARAMETRIC_RELU, Kind.ELU),
    *(Kind.SOFTMAX, Kind.LOG_SOFTMAX, Kind.LOG_SUM_EXP, Kind.NORM, Kind.QUOTIENT),
)


class Short(NamedTuple):
    """One format, or several that may follow each other."""

    names: tuple[str, ...]
    roundoff: float
    least_normal: float
    largest: float

    def moved(self, values: Array) -> Array:
        """The most by which a conversion moves each of these numbers."""
        reserve(48 * values.size)
        size = np.abs(values.astype(np.float64))
        total = sum(_moved(name, size) for name in self.names) * _TWICE
        return np.where(size <= self.largest, total, np.inf)


def combined(names: tuple[str, ...]) -> Short:
    formats = [FORMATS[name] for name in names]
    roundoff = sum(FORMATS[name].roundoff * (2 if name == "tf32" else 1) for name in names)
    least = max(math.ldexp(1, form.min_exponent + form.precision - 1) for form in formats)
    return Short(names, roundoff * _TWICE, least, min(form.largest for form in formats))


def _moved(name: str, size: Array) -> Array:
    form = FORMATS[name]
    exponent = np.frexp(size)[1] - form.precision
    step = np.ldexp(1.0, exponent)
    below = np.fmod(size, step)
    nearest = np.minimum(below, step - below)
    moved = below if name == "tf32" else nearest  # truncating moves it no less than rounding does
    return np.where(exponent < form.min_exponent, size, moved)


class ShortFormats:
    def __init__(self, graph: Graph, claim: Claim) -> None:
        self._graph, self._short = graph, combined(claim.short)

    def __call__(self, index: int, operands: Sequence[Flow], lower: Lower) -> Flow:
        if index < 0:
            return lower([self._rounded(operands[0])])
        node = self._graph.nodes[index]
        kind, rho = OPS[node.op].bounded_as, self._short.roundoff
        if kind is Kind.KERNEL_ERROR:  # its weights, and what it keeps between axes
            return lower(operands, roundings=node.attributes["roundings"] + 8 * rho / u)
        keeps = kind is Kind.CAST and "float" in node.dtype
        if keeps or kind in _SELECTING or node._is_note or node.op == "neg":
            return lower(operands)
        if node.dtype == "float16" and kind not in _ONE_ROUNDING:
            raise InputError(
                "its inner steps round to float16, which is not covered; compute it in float32"
            )

        weights = self._weights(node, operands)
        rounded = {id(x): x if at in weights else self._rounded(x) for at, x in enumerate(operands)}
        result = lower(read := [rounded[id(operand)] for operand in operands])
        if result.constant is not None or result.dtype != FLOAT32:
            return result
        if weights:
            return self._with_rounded_weights(node, read, weights, result)
        if kind in _PRODUCTS:
            return self._summed(node, read, result)
        if kind is Kind.SUMMATION and node.op not in ("sum", "mean"):
            return self._scattered(read[0], result)
        if kind is Kind.INTERPOLATION:
            return by_magnitudes(result, read, partial(_of_operand, 8 * rho))
        if kind in _FUNCTIONS:
            logarithmic = kind in (Kind.LOG_SOFTMAX, Kind.LOG_SUM_EXP)
            of_the_sum = 2 * rho * (1 + math.log(read[0].numel())) * logarithmic
            return by_magnitudes(result, (), partial(_of_result, 2 * rho, of_the_sum))
        return result

    def _weights(self, node: Node, operands: Sequence[Flow]) -> list[int]:
        """The positions of constants that stay constants, and are allowed for in the envelope."""
        kind = OPS[node.op].bounded_as
        fixed = [at for at, x in enumerate(operands) if x.constant is not None and x.masked is None]
        if kind in _PRODUCTS:
            convolves = kind in (Kind.CONVOLUTION, Kind.TRANSPOSED_CONVOLUTION)
            return [at for at in fixed if convolves <= at < 2][-1:]
        whole = list(range(1, len(operands)))
        is_divided = kind in (Kind.QUOTIENT, Kind.FIXED_NORM)
        return whole if is_divided and {*whole} <= {*fixed} else []

    def _rounded(self, x: Flow) -> Flow:
        if x.dtype != FLOAT32:
            return x
        if x.masked is not None:
            return self._rounded(x.unmasked()).with_mask(x.masked)
        if x.constant is None:
            return x.settled(partial(_rounding, self._short), x)
        moved = self._short.moved(x.constant)
        return x.settled(partial(Facts, None, moved)) if moved.any() else x

    def _with_rounded_weights(
        self, node: Node, operands: Sequence[Flow], weights: list[int], result: Flow
    ) -> Flow:
        op, rho = OPS[node.op], self._short.roundoff
        values = [np.asarray(operands[at].constant, float) for at in weights]
        moved = [self._short.moved(value) for value in values]
        if op.bounded_as is Kind.FIXED_NORM:
            channels = (-1, *[1] * (result.ndim - 2))
            found = _norm_share(values, moved, node.attributes["eps"], rho)
            relative, shift = (
                np.broadcast_to(item.reshape(channels), result.shape).ravel() for item in found
            )
            return widened(result, Share(relative, shift))
        if op.bounded_as is Kind.QUOTIENT:  # whose reciprocal may be rounded too
            left = np.abs(values[0]) - moved[0]
            share = np.divide(moved[0], left, np.full(left.shape, np.inf), where=left > 0) + 2 * rho
            return widened(result, Share(np.broadcast_to(share, result.shape).ravel()))
        if np.isinf(moved[0]).any():
            return widened(result, Share(0, math.inf))
        if moved[0].any():
            drift = with_weights(op, operands, node.attributes, result, moved[0])
            result = widened(result, _Drift(drift))
        return self._summed(node, operands, result)

    def _summed(self, node: Node, operands: Sequence[Flow], result: Flow) -> Flow:
        if OPS[node.op].bounded_as is Kind.PRODUCT:
            return result
        scales = sum(node.attributes.get(name, 1) != 1 for name in ("alpha", "beta"))
        terms = most_terms(result, operands)
        shorts = 2 * scales
        if OPS[node.op].bounded_as is Kind.TRANSPOSED_CONVOLUTION:  # it scatters, tap by tap
            shorts += 2 * math.prod(operands[1].shape[2:])
        relative = math.expm1(4 * terms * u + shorts * self._short.roundoff)
        flushed = terms * _FLUSHED + shorts * self._short.least_normal
        largest = self._short.largest if shorts else math.inf
        if not isinstance(rule := result.rule, Affine):
            relative += 2 * self._short.roundoff
            return widened(result, _InPieces(relative, flushed, self._short.largest), operands)
        result = widened(result, _InPieces(relative, flushed, largest))
        has_bias = len(operands) > 2
        return widened(result, _BeforeTheBias(self._short, rule)) if has_bias else result

    def _scattered(self, terms: Flow, result: Flow) -> Flow:
        """Kernels add each term to the result itself, which has the short type."""
        count = most_terms(result, [terms, terms])
        relative = math.expm1(min(count * self._short.roundoff, 40))
        share = _InPieces(relative, count * self._short.least_normal, self._short.largest)
        return widened(result, share, [terms, terms._like(np.ones(count))])


_FLUSHED = 2.0**-124
"""A product, and a partial sum, that a kernel with float32's range flushes."""


@dataclass(frozen=True)
class _InPieces:
    """A share of the terms' total, none of whose parts may pass `largest`."""

    relative: float
    absolute: float
    largest: float

    def __call__(self, inputs: Sequence[Interval], total: Array, size: Array) -> Array:
        E = self.relative * total + self.absolute
        return np.where(total + E <= self.largest, E, np.inf)


@dataclass(frozen=True)
class _Drift:
    """Σ δ(w)·max|x|."""

    part: LinearMap

    def __call__(self, inputs: Sequence[Interval], total: Array, size: Array) -> Array:
        return self.part.apply(inputs[0].magnitude(), self.part.magnitudes)


@dataclass(frozen=True)
class _BeforeTheBias:
    """Some kernels round the product, and then add the bias."""

    short: Short
    rule: Affine

    def __call__(self, inputs: Sequence[Interval], total: Array, size: Array) -> Array:
        size = size + np.abs(self.rule.bias)
        for part, bounds in zip(self.rule.parts[1:], inputs[1:], strict=True):
            size = size + part.apply(bounds.magnitude(), part.magnitudes)
        E = self.short.roundoff * size + np.minimum(size, self.short.least_normal)
        return np.where(size <= self.short.largest, E, np.inf)


def _rounding(short: Short, x: Interval) -> Facts:
    size = x.magnitude()
    may_be_flushed = (x.lower < short.least_normal) & (x.upper > -short.least_normal)
    E = np.maximum(short.roundoff * size, may_be_flushed * np.minimum(size, short.least_normal))
    return Facts(error=np.where(size <= short.largest, E, np.inf))


def _of_result(relative: float, absolute: float, y: Array) -> Array:
    return relative * y + absolute


def _of_operand(relative: float, y: Array, x: Array) -> Array:
    return np.asarray(relative * x + 0 * y)


def _norm_share(
    values: Sequence[Array], moved: Sequence[Array], eps: float, rho: float
) -> tuple[Array, Array]:
    """For each channel of (x − μ)·k + b: how much k may be off, and then what μ and b add."""
    (weight, _, _, variance), (of_weight, of_bias, of_mean, of_variance) = values, moved
    with np.errstate(all="ignore"):
        stretch = (1 - of_variance / (variance + eps)) ** -0.5 * (1 + 4 * rho)
        stretch *= 1 + np.where(weight == 0, 0, of_weight / np.abs(weight))
        shift = stretch * np.abs(weight) * (variance + eps) ** -0.5 * of_mean + of_bias
    return np.nan_to_num(stretch - 1, nan=np.inf), np.nan_to_num(shift, nan=np.inf)
