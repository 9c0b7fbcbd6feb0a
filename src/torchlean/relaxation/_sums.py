"""The rules of ops that copy and add. Each is one `Affine`."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.ir._interval import Interval
from torchlean.ops._op import Attributes, Op, Operand, Summing, known_indices
from torchlean.ops._shapes import numbered
from torchlean.relaxation._affine import Affine, Bias
from torchlean.relaxation._maps import Collect, Pick, broadcast_map
from torchlean.relaxation._rule import Enclosure, Rule


class Copies(Affine):
    """Each element is one input or constant, or its negation. That is exact in every arithmetic."""

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        lower = upper = self.bias
        scale = np.abs(self.bias)
        for part, bounds in zip(self.parts, inputs, strict=True):
            term = Interval(*(part.apply(end, part.weights) for end in bounds))
            lower, upper = lower + np.minimum(*term), upper + np.maximum(*term)
            scale = scale + term.magnitude()
        return Enclosure(Interval(lower, upper), scale, None)


class TwoTerms(Copies):
    """In real numbers it keeps a tie: a rounded sum of two floats is 0 only if their sum is."""

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        if rounding:
            return Affine.enclose(self, inputs, rounding)
        (lower, upper), scale, _ = super().enclose(inputs, rounding)
        lower = np.where(lower == 0, 0, np.nextafter(lower, -np.inf))
        upper = np.where(upper == 0, 0, np.nextafter(upper, np.inf))
        return Enclosure(Interval(lower, upper), scale, None)


def layout(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    """The op is run on the numbers of the elements, to see where each goes."""
    sizes = [math.prod(operand.shape) for operand in operands]
    numbers = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    shaped = [part.reshape(o.shape) for part, o in zip(numbers, operands, strict=True)]
    origin = op.evaluate(shaped, attributes).ravel()
    parts, biases = [], []
    for operand, size in zip(operands, sizes, strict=True):
        mine = (origin >= 0) & (origin < size)
        index, weights = origin * mine, mine.astype(dtype)
        if operand.constant is None:
            parts.append(Pick(index=index, input_size=size, weights=weights, roundings=0))
        elif size:
            biases.append(Bias(operand.constant.ravel()[index] * weights))
        origin = origin - size
    return Copies(parts, biases, len(origin), dtype)


def gather(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    values, indices = operands
    origin = op.evaluate([numbered(values.shape), known_indices(indices)], attributes)
    part = Pick.copying(origin, math.prod(values.shape), dtype)
    return Copies([part], [], math.prod(shape), dtype)


def signed_sum(
    op: Op, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    parts, biases = [], []
    for sign, operand in zip(op.directions, operands, strict=True):
        if operand.constant is None:
            parts.append(broadcast_map(operand.shape, shape, np.array(sign, dtype), 0))
        else:
            biases.append(Bias(np.broadcast_to(sign * operand.constant, shape).ravel()))
    return (TwoTerms if operands[1:] else Copies)(parts, biases, math.prod(shape), dtype)


def summation(
    op: Summing, operands: Sequence[Operand], attributes: Attributes, shape: Shape, dtype: np.dtype
) -> Rule:
    terms, size = operands[0].shape, math.prod(shape)
    if 0 in terms:
        raise InputError("it has no terms")
    destinations = op.destinations(operands, attributes, shape)
    part = Collect.summing(destinations, size, dtype, op.divisor(terms, attributes))
    return Affine([part], [], size, dtype)
