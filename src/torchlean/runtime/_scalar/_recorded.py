"""Running a function on the tape: a whole-tensor one as it is, and a scalar one path by path."""

import operator
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, Self

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.ops._op import Op, Use
from torchlean.ops._operators import StandIn
from torchlean.runtime._functions import cat, tensor
from torchlean.runtime._scalar._bytecode import place
from torchlean.runtime._scalar._numbers import class_of
from torchlean.runtime._tape import Tape
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import DType, is_discrete, same_type

_RECORDABLE = ("add", "sub", "mul", "div", "neg", "sum", "relu", "sigmoid", "tanh", "reshape")
_OTHERWISE = "torchlean.vjp differentiates every tensor op"


class Unrecordable(InputError):
    pass


class StrictTape(Tape):
    """Refuses whatever is not on the list, and whatever would lose a derivative in silence."""

    def follows(self, operands: Sequence[Tensor], result: DType) -> bool:
        if is_discrete(result) and super().follows(operands, self.inputs[0].dtype):
            raise Unrecordable("a comparison, a branch or a conversion cannot be recorded")
        return super().follows(operands, result)

    def record(self, op: Op, use: Use[Tensor]) -> None:
        is_product = op.name == "matmul" and all(item.ndim == 2 for item in use.operands)
        if not is_product and op.name not in _RECORDABLE:
            what = {"cast": "a type conversion", "matmul": "a product of ranks other than 2"}
            raise Unrecordable(f"{what.get(op.name, op.name)} cannot be recorded; {_OTHERWISE}")
        super().record(op, use)

    def reading(self, value: Tensor) -> None:
        if super().follows([value], value.dtype):
            raise Unrecordable("a branch or a conversion to a number cannot be recorded")


@contextmanager
def pointing_at_the_line() -> Iterator[None]:
    try:
        yield
    except Unrecordable as error:
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            if package not in ("torchlean", "numpy", "contextlib"):
                raise InputError(f"{place(frame.f_code, line)}: {error}") from None
        raise InputError(str(error)) from None


class _Diverged(BaseException):
    """The elements disagree on a condition. Not an Exception, which the function might catch."""

    def __init__(self, mask: Array) -> None:
        self.mask = mask


def by_paths(function: Callable[..., Any], operands: Sequence[Tensor]) -> Tensor:
    """Elements that take one path run together, and no element is evaluated on another's."""
    flat = [operand.flatten() for operand in operands]
    pending, groups, results = [np.arange(flat[0].numel())], [], []
    if not flat[0].numel():
        return operands[0]
    while pending:
        group = pending.pop()
        parts = [item if len(group) == len(item) else _taken(item, group) for item in flat]
        try:
            results.append(
                _Lanes(parts[0])._lifted(function(*map(_Lanes, parts))).expand(len(group))
            )
            groups.append(group)
        except _Diverged as split:
            pending += [group[split.mask], group[~split.mask]]
    joined = _taken(cat(results), np.argsort(np.concatenate(groups))) if groups[1:] else results[0]
    return joined.reshape(operands[0].shape)


def _taken(values: Tensor, positions: Array) -> Tensor:
    return values.gather(0, positions)


def _arithmetic(operation: Callable[..., Any], swap: bool = False) -> Callable[..., Any]:
    def method(self: "_Lanes", other: Any) -> "_Lanes":
        pair = self._number(), self._lifted(other)
        return _Lanes(operation(*(pair[::-1] if swap else pair)))

    return method


def _refused(what: str) -> Callable[..., NoReturn]:
    def method(*_: Any, **__: Any) -> NoReturn:
        raise Unrecordable(
            f"{what} cannot be recorded; a scalar function has +, −, ×, ÷ and branches"
        )

    return method


class _Lanes(StandIn):
    """One scalar of the function, for all the elements on the current path."""

    def __init__(self, values: Tensor) -> None:
        self._held = values

    def _number(self) -> Tensor:
        return (
            _refused("a truth value as a number")() if is_discrete(self._held.dtype) else self._held
        )

    def _lifted(self, other: Any) -> Tensor:
        dtype = self._held.dtype
        if isinstance(other, _Lanes):
            return other._number()
        if isinstance(other, Tensor) and not other.shape and same_type(other.dtype, dtype):
            return other.detach()
        if type(other) not in (bool, int, float, class_of(dtype)):
            _refused(f"a conversion from {type(other).__name__}")()
        return tensor(other, dtype)

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv), _arithmetic(operator.truediv, True)
    __lt__, __le__, __eq__ = map(_arithmetic, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_arithmetic, (operator.gt, operator.ge, operator.ne))
    __float__ = __int__ = __index__ = __array__ = __hash__ = _refused("a type conversion")
    __floor__ = __ceil__ = __round__ = __trunc__ = _refused("rounding")
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _refused("// or %")
    __pow__ = __rpow__ = _refused("**")
    __abs__ = _refused("abs")

    def __neg__(self) -> "_Lanes":
        return _Lanes(-self._number())

    def __pos__(self) -> Self:
        return self

    def __bool__(self) -> bool:
        mask = (self._held if is_discrete(self._held.dtype) else self._held != 0)._values()
        if mask.any() and not mask.all():
            raise _Diverged(mask)
        return bool(mask[0])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> Any:
        """A NumPy scalar on the left of an operator comes here."""
        mirrored = _MIRRORED.get(ufunc)
        if mirrored is None or method != "__call__" or operands[-1] is not self:
            _refused(ufunc.__name__)()
        left = operands[0]
        return getattr(self, mirrored)(left[()] if isinstance(left, np.ndarray) else left)


_MIRRORED: dict[Any, str] = {
    **{np.add: "__radd__", np.subtract: "__rsub__", np.multiply: "__rmul__"},
    **{np.divide: "__rtruediv__", np.equal: "__eq__", np.not_equal: "__ne__"},
    **{
        np.less: "__gt__",
        np.less_equal: "__ge__",
        np.greater: "__lt__",
        np.greater_equal: "__le__",
    },
}
