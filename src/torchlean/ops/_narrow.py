"""Conversions to and from the types in which models are shipped."""

from collections.abc import Sequence

import numpy as np

from torchlean._errors import InputError
from torchlean.ops._composite import PointwiseComposite
from torchlean.ops._kind import Kind
from torchlean.ops._op import Attributes, Use
from torchlean.ops._signature import FLOATS
from torchlean.ops._value import V
from torchlean.storage._scalars import FLOAT32, INT64, DType, kind, same_type

_CODES = ("int8", "uint8", "int16", "uint16")
_DROPPED_BITS = 16


class RoundToBfloat16(PointwiseComposite):
    """To nearest, with ties to even. NumPy has no bfloat16, so a float32 holds the result."""

    name = "round_to_bfloat16"
    takes, bounded_as, directions = FLOATS, Kind.BFLOAT16, (1,)

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        if not same_type(dtypes[0], FLOAT32):
            raise InputError("it needs float32")
        return FLOAT32

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        (x,) = operands
        bits = x._op("reinterpret", to="int32")
        places = bits._like(_DROPPED_BITS)
        is_odd = bits._op("shift_right", places) % 2
        kept = (bits + ((1 << _DROPPED_BITS - 1) - 1) + is_odd)._op("shift_right", places)
        return kept._op("shift_left", places)._op("reinterpret", to="float32").where(x == x, x)

    def vjp(self, use: Use[V], position: int, cotangent: V) -> V:
        return cotangent


class Quantize(PointwiseComposite):
    """x / scale, rounded, plus the zero point, and clipped to the zero point's type."""

    name = "quantize"
    arity, takes, bounded_as = (3,), FLOATS, Kind.QUANTIZE
    needs_vjp = False

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        if not same_type(dtypes[0], dtypes[1]) or str(dtypes[2]) not in _CODES:
            raise InputError(f"it needs a scale of its input's type, and codes of {_CODES}")
        return dtypes[2]

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        x, scale, zero = operands
        limits = np.iinfo(np.dtype(zero.dtype))
        place = (x / scale)._op("round") + zero.to(x.dtype)
        return place.clamp(float(limits.min), float(limits.max)).to(zero.dtype)


class Dequantize(PointwiseComposite):
    """(codes − the zero point)·scale. Operands: the codes, the scale and the zero point."""

    name = "dequantize"
    arity, takes, bounded_as = (3,), "iu", Kind.DEQUANTIZE

    def dtype(self, dtypes: Sequence[DType], attributes: Attributes) -> DType:
        if kind(dtypes[1]) != "f" or not same_type(dtypes[0], dtypes[2]):
            raise InputError("it needs a float scale, and a zero point of the codes' type")
        return dtypes[1]

    def expand(self, operands: Sequence[V], attributes: Attributes) -> V:
        codes, scale, zero = operands
        return (codes.to(INT64) - zero.to(INT64)).to(scale.dtype) * scale
