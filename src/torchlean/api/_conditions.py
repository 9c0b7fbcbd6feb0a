"""Linear expressions and conditions in Python's operators, as arrays of VNN-LIB terms."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any, NoReturn, Self

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.api._numbers import exact
from torchlean.formats._literals import Number, Rounded
from torchlean.formats._vnnlib_writer import literals_of
from torchlean.ir._property import Constant
from torchlean.ops._shapes import numbered

_CONSTANT = ""
_ZERO, _ONE = Rounded.literal(Fraction(0)), Rounded.literal(Fraction(1))


class _Linear:
    """Coefficients by variable name. NumPy does the arrays' arithmetic through these operators."""

    def __init__(self, terms: dict[str, Rounded]) -> None:
        self.terms = terms

    def __add__(self, other: "_Linear | Fraction | int") -> "_Linear":
        total = dict(self.terms)
        added = other.terms if isinstance(other, _Linear) else {_CONSTANT: _literal(other)}
        for name, value in added.items():
            total[name] = total[name] + value if name in total else value
        return _Linear(total)

    def __mul__(self, factor: Fraction | int) -> "_Linear":
        scale = _literal(factor)
        return _Linear({name: value * scale for name, value in self.terms.items() if factor})

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, divisor: Fraction) -> "_Linear":
        scale = _literal(divisor)
        return _Linear({name: value / scale for name, value in self.terms.items()})

    def compared_with_zero(self, relation: str) -> "_Formula":
        products = [_Formula("*", [c, name]) for name, c in self.terms.items() if name != _CONSTANT]
        left = _Formula("+", ["0", *products])
        return _Formula(relation, [left, -self.terms.get(_CONSTANT, _ZERO)])


@lru_cache(maxsize=1024)
def _literal(value: Fraction | int) -> Rounded:
    return Rounded.literal(Fraction(value))


class _Formula:
    def __init__(self, head: str, parts: list["_Formula | Rounded | str"]) -> None:
        self.head, self.parts = head, parts

    @classmethod
    def joined(cls, head: str, *formulas: "_Formula") -> Self:
        """Flat, so that a long chain of & or | does not nest."""
        return cls(head, [p for f in formulas for p in (f.parts if f.head == head else [f])])

    def text(self, numbers: dict[str, Number]) -> str:
        """Text cannot say how a number may round, so each gets a name, and joins `numbers`."""
        words = [self.head]
        for part in self.parts:
            if isinstance(part, Rounded):
                words.append(f"#{len(numbers)}")
                numbers[words[-1]] = _as_written(part)
            else:
                words.append(part if isinstance(part, str) else part.text(numbers))
        return f"({' '.join(words)})"


def _as_written(number: Rounded) -> Number:
    """Its nominal drift is that of its value in a saved file, so that both have one digest."""
    first, *divisor = (Constant.of(Fraction(word)) for word in literals_of(number.value))
    return Number(first.over(*divisor) if divisor else first, number)


class _Elements:
    __array_ufunc__ = None  # so that `array * expression` comes here

    def __init__(self, elements: Any) -> None:
        self._elements: Array = np.asarray(elements, object)

    @property
    def shape(self) -> Shape:
        return self._elements.shape

    def __getitem__(self, key: Any) -> Self:
        return type(self)(self._elements[key])

    def __len__(self) -> int:
        return len(self._elements)

    def __iter__(self) -> Iterator[Self]:
        return map(type(self), self._elements)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(
            "a builder's x and y have no values: in a condition, write a Tensor on the right "
            "of its operator, or use its .numpy()"
        )

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a condition has no truth value here: write & | ~ for and, or, not, "
            "with each comparison in parentheses, as in (a < b) & (b < c)"
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of shape {list(self.shape)}>"


class Condition(_Elements):
    """An array of conditions. Combine them with &, | and ~, and reduce them with all and any."""

    def __and__(self, other: "Condition") -> "Condition":
        return self._with("and", other)

    def __or__(self, other: "Condition") -> "Condition":
        return self._with("or", other)

    def __invert__(self) -> "Condition":
        return Condition(_each(lambda one: _Formula("not", [one]), self._elements))

    def all(self) -> "Condition":
        return self._over_all("and")

    def any(self) -> "Condition":
        return self._over_all("or")

    def _over_all(self, head: str) -> "Condition":
        if not self._elements.size:
            raise InputError("there are no conditions to combine: the selection is empty")
        return Condition(_Formula.joined(head, *self._elements.flat))

    def _with(self, head: str, other: "Condition") -> "Condition":
        if not isinstance(other, Condition):
            raise InputError("& and | join conditions; put each comparison in parentheses")
        pair = self._elements, other._elements
        return Condition(_each(lambda a, b: _Formula.joined(head, a, b), *pair))


class Expression(_Elements):
    """An array of linear expressions in a model's inputs and outputs. It broadcasts as NumPy's."""

    def sum(self, axis: int | None = None) -> "Expression":
        return Expression(np.add.reduce(self._elements, axis, initial=_Linear({})))

    def __add__(self, other: Any) -> "Expression":
        added = other._elements if isinstance(other, Expression) else _constants(other)
        return Expression(_fitting(np.add, self._elements, added))

    def __mul__(self, other: Any) -> "Expression":
        return Expression(_fitting(np.multiply, self._elements, _constants(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Expression":
        return self * -1

    def __sub__(self, other: Any) -> "Expression":
        return -(-self).__add__(other)

    def __rsub__(self, other: Any) -> "Expression":
        return (-self).__add__(other)

    def __truediv__(self, other: Any) -> "Expression":
        divisor = _constants(other)
        if not divisor.all():
            raise InputError("an expression is divided by zero")
        return Expression(_fitting(np.divide, self._elements, divisor))

    def __matmul__(self, other: Any) -> "Expression":
        return Expression(_fitting(np.matmul, self._elements, _constants(other)))

    def __rmatmul__(self, other: Any) -> "Expression":
        return Expression(_fitting(np.matmul, _constants(other), self._elements))

    def _compared(self, relation: str, other: Any) -> Condition:
        difference = (self - other)._elements
        return Condition(_each(lambda item: item.compared_with_zero(relation), difference))

    def __le__(self, other: Any) -> Condition:
        return self._compared("<=", other)

    def __lt__(self, other: Any) -> Condition:
        return self._compared("<", other)

    def __ge__(self, other: Any) -> Condition:
        return self._compared(">=", other)

    def __gt__(self, other: Any) -> Condition:
        return self._compared(">", other)

    def __eq__(self, other: Any) -> Condition:  # type: ignore[override]
        return self._compared("=", other)

    def __ne__(self, other: Any) -> Condition:  # type: ignore[override]
        return self._compared("!=", other)

    def __and__(self, other: Any) -> NoReturn:
        raise InputError("& and | join conditions; put each comparison in parentheses")

    __or__ = __rand__ = __ror__ = __and__


def variables(side: str, shape: Shape) -> Expression:
    return Expression(_each(lambda n: _Linear({f"{side}_{n}": _ONE}), numbered(shape)))


def as_vnnlib(name: str, condition: Condition, numbers: dict[str, Number]) -> str:
    if not isinstance(condition, Condition):
        found = type(condition).__name__
        raise InputError(f"{name} must be a comparison of the builder's x and y, not a {found}")
    if condition._elements.size != 1:
        count = condition._elements.size
        raise InputError(f"{name} holds {count} conditions; say which with .all() or .any()")
    formula: _Formula = condition._elements.item()
    return formula.text(numbers)


def _constants(values: Any) -> Array:
    if isinstance(values, Expression):
        raise InputError("only linear conditions are supported: a factor must be a number")
    return exact("a condition", values)


def _each(function: Callable[..., Any], *arrays: Array) -> Any:
    return _fitting(np.frompyfunc(function, len(arrays), 1), *arrays)


def _fitting(function: Callable[..., Any], *arrays: Array) -> Any:
    try:
        return function(*arrays)
    except ValueError:
        shapes = " and ".join(str(list(array.shape)) for array in arrays)
        raise InputError(f"shapes {shapes} do not fit together in a condition") from None
