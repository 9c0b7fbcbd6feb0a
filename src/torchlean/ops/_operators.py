"""Python's operators and the elementwise methods, for anything that ops apply to."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

from torchlean._types import Shape
from torchlean.storage._scalars import (
    BOOL,
    FLOAT32,
    DType,
    default_type,
    is_discrete,
    kind,
    promote,
    same_type,
    scalar_type,
    type_name,
)


class StandIn:
    """What a scalar function is run on. Its operators come before a tensor's or an array's."""

    __array_priority__ = 2000


class Operators(ABC):
    __slots__ = ()
    __array_priority__ = 1000  # so that `array * value` comes here

    shape: Shape
    dtype: DType

    @abstractmethod
    def _emit(self, op: str, operands: Sequence[Self], attributes: Mapping[str, Any]) -> Self: ...

    @abstractmethod
    def _constant(self, values: Any, dtype: DType) -> Self: ...

    def _op(self, op: str, *others: Self, **attributes: Any) -> Self:
        return self._emit(op, (self, *others), attributes)

    def _like(self, values: Any) -> Self:
        return self._constant(values, self.dtype)

    def _unified(self, *others: Any) -> list[Self]:
        """All in one type. Numbers and NumPy arrays adapt to the tensors they meet."""
        dtype = self.dtype
        for other in others:
            if isinstance(other, Operators):
                dtype = promote(dtype, other.dtype)
            else:
                dtype = promote(dtype, default_type(other), weak=True)
        return [
            item.to(dtype) if isinstance(item, type(self)) else self._constant(item, dtype)
            for item in (self, *others)
        ]

    def _binary(self, op: str, other: Any, swap: bool = False) -> Self:
        if isinstance(other, StandIn):
            return NotImplemented  # type: ignore[no-any-return]
        operands = self._unified(other)
        return self._emit(op, operands[::-1] if swap else operands, {})

    def _floating(self) -> Self:
        return self.to(FLOAT32) if is_discrete(self.dtype) else self

    def to(self, dtype: Any) -> Self:
        """The same values in another scalar type."""
        dtype = scalar_type(dtype)
        if same_type(dtype, self.dtype):
            return self
        return self._op("cast", to=dtype if isinstance(dtype, type) else type_name(dtype))

    def __add__(self, other: Any) -> Self:
        return self._binary("add", other)

    def __radd__(self, other: Any) -> Self:
        return self._binary("add", other, True)

    def __sub__(self, other: Any) -> Self:
        return self._binary("sub", other)

    def __rsub__(self, other: Any) -> Self:
        return self._binary("sub", other, True)

    def __mul__(self, other: Any) -> Self:
        return self._binary("mul", other)

    def __rmul__(self, other: Any) -> Self:
        return self._binary("mul", other, True)

    def __truediv__(self, other: Any) -> Self:
        if isinstance(other, StandIn):
            return NotImplemented
        top, bottom = self._unified(other)
        return top._floating()._op("div", bottom._floating())

    def __rtruediv__(self, other: Any) -> Self:
        bottom, top = self._unified(other)
        return top / bottom

    def __floordiv__(self, other: Any) -> Self:
        return self._binary("floor_divide", other)

    def __mod__(self, other: Any) -> Self:
        return self._binary("remainder", other)

    def __matmul__(self, other: Any) -> Self:
        return self._binary("matmul", other)

    def __rmatmul__(self, other: Any) -> Self:
        return self._binary("matmul", other, True)

    def __neg__(self) -> Self:
        return self._op("neg")

    def __pow__(self, exponent: Any) -> Self:
        if isinstance(exponent, int | float) and exponent in (1, 2, 3, 4):
            # Products, which every provider rounds alike and which can be bounded.
            base = self._unified(exponent)[0]
            square = base if exponent == 1 else base * base
            return square if exponent < 3 else square * (base if exponent == 3 else square)
        return self._binary("pow", exponent)

    def __rpow__(self, base: Any) -> Self:
        return self._binary("pow", base, True)

    def __lt__(self, other: Any) -> Self:
        return self._binary("less", other)

    def __gt__(self, other: Any) -> Self:
        return self._binary("less", other, True)

    def __le__(self, other: Any) -> Self:
        return self._binary("less_equal", other)

    def __ge__(self, other: Any) -> Self:
        return self._binary("less_equal", other, True)

    def __eq__(self, other: Any) -> Self:  # type: ignore[override]
        if other is None or isinstance(other, str):
            return NotImplemented
        return self._binary("equal", other)

    def __ne__(self, other: Any) -> Self:  # type: ignore[override]
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else ~equal

    def __hash__(self) -> int:
        return id(self)

    def __invert__(self) -> Self:
        return self._choose(False, True)

    def __and__(self, other: Any) -> Self:
        return self._choose(other, False)

    def __or__(self, other: Any) -> Self:
        return self._choose(True, other)

    def _choose(self, chosen: Any, otherwise: Any) -> Self:
        """`chosen` where this is true."""
        if isinstance(chosen, type(self)):
            return self._op("where", *chosen._unified(otherwise))
        if not isinstance(otherwise, type(self)):
            otherwise = self._constant(otherwise, default_type(otherwise))
        return self._op("where", *reversed(otherwise._unified(chosen)))

    def where(self, condition: Any, other: Any) -> Self:
        """This where `condition` is true, and `other` elsewhere."""
        mask: Self = condition if type(condition) is type(self) else self._constant(condition, BOOL)
        return mask._choose(self, other)

    def masked_fill(self, mask: Any, value: Any) -> Self:
        filler = value if isinstance(value, type(self)) else self._like(value)
        return filler.where(mask, self)

    def maximum(self, other: Any) -> Self:
        return self._binary("maximum", other)

    def minimum(self, other: Any) -> Self:
        return self._binary("minimum", other)

    def clamp(self, min: Any = None, max: Any = None) -> Self:
        raised = self if min is None else self._binary("clamp_min", min)
        return raised if max is None else raised._binary("clamp_max", max)

    def __abs__(self) -> Self:
        return self.abs()

    def abs(self) -> Self:
        return self._op("abs")

    def sign(self) -> Self:
        return (self > 0).to(self.dtype) - (self < 0).to(self.dtype)

    def floor(self) -> Self:
        return self if is_discrete(self.dtype) else self._op("floor")

    def square(self) -> Self:
        return self * self

    def reciprocal(self) -> Self:
        return 1 / self

    def sqrt(self) -> Self:
        return self._floating()._op("sqrt")

    def rsqrt(self) -> Self:
        return 1 / self.sqrt()

    def exp(self) -> Self:
        return self._floating()._op("exp")

    def log(self) -> Self:
        return self._floating()._op("log")

    def sin(self) -> Self:
        return self._floating()._op("sin")

    def cos(self) -> Self:
        return self._floating()._op("cos")

    def tanh(self) -> Self:
        return self._floating()._op("tanh")

    def erf(self) -> Self:
        return self._floating()._op("erf")

    def sigmoid(self) -> Self:
        return self._floating()._op("sigmoid")

    def relu(self) -> Self:
        return self._op("relu")

    def detach(self) -> Self:
        """The same values, through which no derivative flows."""
        return self._op("detach")

    def conj(self) -> Self:
        return self._op("conj") if kind(self.dtype) == "c" else self

    @property
    def real(self) -> Self:
        return self._op("real") if kind(self.dtype) == "c" else self

    @property
    def imag(self) -> Self:
        return self._op("imag") if kind(self.dtype) == "c" else self._like(0) * self
