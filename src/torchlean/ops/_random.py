"""Random numbers as a function of a key, so that a replayed graph draws what eager code does."""

import math
from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.ops._op import Attributes, Op
from torchlean.ops._signature import are_naturals
from torchlean.storage._scalars import FLOAT32, INT64, DType, same_type

MIX_ROUNDS = ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1))
"""MurmurHash3's finaliser: in 32 bits, h = (h xor h >> shift) · factor."""


class Uniform(Op):
    """Multiples of 2⁻²⁴ in [0, 1), of `shape`. Element i is a hash of i and of the int64 key."""

    name = "uniform"
    may_sum = needs_vjp = False
    takes, attributes = "i", {"shape": are_naturals}

    def shape(self, shapes: Sequence[Shape], attributes: Attributes) -> Shape:
        if shapes[0]:
            raise InputError(f"the key must be a scalar, not of shape {list(shapes[0])}")
        return tuple(attributes["shape"])

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        if not same_type(dtypes[0], INT64):
            raise InputError("the key must be an int64")
        return FLOAT32

    def evaluate(self, operands: Sequence[Array], attributes: Attributes) -> Array:
        high, low = divmod(int(operands[0]) % 2**64, 2**32)
        counters = np.arange(math.prod(attributes["shape"]), dtype=np.uint32)
        hashed = mix(mix(mix(counters) + low) ^ high)
        return ((hashed >> 8).astype(np.float32) * 2.0**-24).reshape(attributes["shape"])


def mix(words: Array) -> Array:
    for shift, factor in MIX_ROUNDS:
        words = (words ^ (words >> shift)) * factor
    return words
