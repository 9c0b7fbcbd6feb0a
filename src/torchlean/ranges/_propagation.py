"""The ranges of the reference execution's values, and their distance from the real ones.

Rounding is monotone and the order of each sum is fixed, so float32 arithmetic on the ends of ranges
gives the ends of the results. Distances are carried in float64 and inflated at every step.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, Self

import numpy as np

from torchlean._errors import InputError, located
from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.ir._graph import NOTE, Graph
from torchlean.ir._interval import Interval
from torchlean.ops._curve import LIBM_ERROR, Curve
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS, Attributes
from torchlean.ops._unrolled import unrolled
from torchlean.ops._value import Value
from torchlean.relaxation._lowering import require_subnormals
from torchlean.storage._scalars import FLOAT32, DType, convert

_INFLATION = 1 + 2.0**-20  # more than float64 loses in a sum of 2³² terms


class Ranged(Value):
    """Each element lies from `lower` to `upper`, and within `error` of its real value.

    The range of a Boolean or an integer holds for the real execution too.
    """

    __slots__ = ("dtype", "error", "lower", "shape", "upper")
    dtype: np.dtype

    def __init__(self, lower: Array, upper: Array, error: Array | float = 0.0) -> None:
        self.lower, self.upper, self.error = np.broadcast_arrays(lower, upper, error)
        self.shape, self.dtype = self.lower.shape, self.lower.dtype

    def _emit(self, op: str, operands: Sequence[Self], attributes: Mapping[str, Any]) -> Any:
        found = _apply(op, operands, attributes)
        if np.isnan(found.lower).any() or np.isnan(found.upper).any():
            raise InputError("it may give NaN")
        if not np.isfinite(found.error).all():
            raise InputError("it may overflow, or leave its domain")
        return found

    def _constant(self, values: Any, dtype: DType) -> Self:
        """A constant in an op's definition, such as √½, stands for its real value."""
        rounded, meant = convert(values, dtype), np.asarray(values, np.float64)
        gap = np.abs(rounded - meant) + np.abs(meant) * 2.0**-50
        return type(self)(rounded, rounded, np.where(rounded == meant, 0, gap))

    @property
    def floats(self) -> Interval:
        return Interval(self.lower.astype(np.float64), self.upper.astype(np.float64))

    @property
    def both(self) -> Interval:
        """Holds the float32 and the real value."""
        lower, upper = self.floats
        exact = self.error == 0
        return Interval(
            np.where(exact, lower, np.nextafter(lower - self.error, -np.inf)),
            np.where(exact, upper, np.nextafter(upper + self.error, np.inf)),
        )

    def known(self) -> Array:
        if not np.array_equal(self.lower, self.upper):
            raise InputError("computed indices and integers are not supported")
        return self.lower


def node_ranges(graph: Graph, inputs: Sequence[Interval]) -> list[Ranged]:
    """For float32 inputs in these float32 intervals."""
    require_subnormals()
    boxes, found = iter(inputs), []
    with np.errstate(all="ignore"):
        for index, node in enumerate(graph.nodes):
            with located(graph._label(index)):
                if np.dtype(node.dtype).kind not in "bui" and node.dtype != "float32":
                    raise InputError(f"it has type {node.dtype}; only float32 can be certified")
                if index in graph.values:
                    found.append(Ranged(graph.values[index], graph.values[index]))
                elif node.inputs:
                    operands = [found[parent] for parent in node.inputs]
                    found.append(operands[0]._emit(node.op, operands, node.attributes))
                else:
                    found.append(Ranged(*next(boxes)))
    return found


def _apply(name: str, operands: Sequence[Ranged], attributes: Attributes) -> Ranged:
    op = OPS[name]
    if name.startswith(NOTE):  # ranges are those of our own execution, and are finite
        return operands[0]
    if name in _CHOICES:
        return _CHOICES[name](*operands)
    if name == "cast" and operands[0].dtype == bool:
        return _increasing(name, operands, attributes, lambda x: (x.lower != x.upper) * 1.0)
    if all(item.dtype != FLOAT32 for item in operands) and name != "custom":
        value = op.evaluate([item.known() for item in operands], attributes)
        return Ranged(value, value, _half_ulp(value) if value.dtype == FLOAT32 else 0.0)
    if op.moves_only:
        fields = zip(*(_fields(item) for item in operands), strict=True)
        return Ranged(*(op.evaluate(field, attributes) for field in fields))
    if op.bounded_as in _NEVER_STEEPER_THAN_ONE:
        return _increasing(name, operands, attributes, partial(_largest_error, name, attributes))
    if name in _ARITHMETIC:
        return _ARITHMETIC[name](*operands, **attributes)
    if (curve := op.curve_for(attributes)) is not None:
        return _through(curve, operands[0])
    found = op.expand(operands, attributes)
    if found is None:
        found = unrolled(name, operands, attributes, Ranged.known)
    if found is None:
        raise InputError(f"ranges through {name} are not supported")
    return found


def _fields(x: Ranged) -> Sequence[Array]:
    return (x.lower, x.upper, x.error) if x.dtype == FLOAT32 else [x.known()] * 3


def _increasing(
    name: str, operands: Sequence[Ranged], attributes: Attributes, error: Callable[..., Array]
) -> Ranged:
    lower = OPS[name].evaluate([item.lower for item in operands], attributes)
    upper = OPS[name].evaluate([item.upper for item in operands], attributes)
    return Ranged(lower, upper, error(*operands))


def _largest_error(name: str, attributes: Attributes, *operands: Ranged) -> Array:
    if name == "relu":
        return np.where(operands[0].both.upper <= 0, 0, operands[0].error)
    errors = reduce(np.maximum, (item.error for item in operands))
    return np.asarray(errors.max(attributes["axes"], keepdims=True) if name == "max" else errors)


def _half_ulp(*ends: Array) -> Array:
    """Infinite at infinity."""
    largest = reduce(np.maximum, map(np.abs, ends)).astype(np.float64)
    exponent = np.frexp(np.maximum(largest, 2.0**-126))[1] - BINARY32.precision - 1
    return np.where(np.isfinite(largest), np.ldexp(1.0, exponent), np.inf)


def _rounded(candidates: Sequence[Array], carried: Array) -> Ranged:
    lower, upper = reduce(np.minimum, candidates), reduce(np.maximum, candidates)
    return Ranged(lower, upper, (carried + _half_ulp(lower, upper)) * _INFLATION)


def _corners(operation: np.ufunc, a: Ranged, b: Ranged) -> list[Array]:
    return [operation(*ends) for ends in itertools.product((a.lower, a.upper), (b.lower, b.upper))]


def _add(a: Ranged, b: Ranged) -> Ranged:
    total = _rounded([a.lower + b.lower, a.upper + b.upper], a.error + b.error)
    masked = (a.upper == -np.inf) | (b.upper == -np.inf)  # as attention masks are, in both runs
    return Ranged(total.lower, total.upper, np.where(masked, 0, total.error))


def _abs(x: Ranged) -> Ranged:
    nearest = np.abs(np.clip(np.float32(0), x.lower, x.upper))
    return Ranged(nearest, np.maximum(-x.lower, x.upper), x.error)


def _mul(a: Ranged, b: Ranged) -> Ranged:
    if a is b:
        a = b = _abs(a)
    carried = a.floats.magnitude() * b.error + b.both.magnitude() * a.error
    return _rounded(_corners(np.multiply, a, b), carried)


def _div(a: Ranged, b: Ranged) -> Ranged:
    lower, upper = b.both
    least = np.maximum(np.maximum(lower, -upper), 0)
    quotient = a.floats.magnitude() / np.minimum(*map(np.abs, b.floats))
    return _rounded(_corners(np.divide, a, b), (a.error + quotient * b.error) / least)


def _sum(x: Ranged, axes: tuple[int, ...]) -> Ranged:
    shape = OPS["sum"].shape([x.shape], {"axes": axes})
    if not x.numel():
        return x._like(np.zeros(shape))
    lower, upper, error = (
        np.moveaxis(field, axes, range(len(axes))).reshape(-1, *shape) for field in _fields(x)
    )
    least, most = np.add.accumulate(lower), np.add.accumulate(upper)
    roundings = np.where((lower == 0) & (upper == 0), 0, _half_ulp(least, most))[1:]
    return Ranged(least[-1], most[-1], (error.sum(0) + roundings.sum(0)) * _INFLATION)


def _through(curve: Curve, x: Ranged) -> Ranged:
    # The budgets leave out infinite arguments, of which masks need one: each definition gives 0.
    masked = (x.upper == -np.inf) & (curve.value(np.array(-np.inf)) == 0)
    x = Ranged(*(np.where(masked, 0, field) for field in _fields(x)))
    image, size = curve.image(x.floats), x.floats.magnitude()
    own = curve.budget.at(size, image.magnitude()) + LIBM_ERROR * image.magnitude()
    carried = np.where(x.error == 0, 0, (curve.steepest(x.both) + LIBM_ERROR) * x.error)
    # The lower end has a budget of its own, so that exp(x) stays positive.
    below = curve.budget.at(size, np.abs(image.lower)) + LIBM_ERROR * np.abs(image.lower)
    defined = ~np.isnan(curve.image(x.both).lower)
    fields = (
        _outward(image.lower - below * _INFLATION, -np.inf),
        _outward(image.upper + own * _INFLATION, np.inf),
        np.where(defined, (own + carried) * _INFLATION, np.inf),
    )
    return Ranged(*(np.where(masked, 0, field) for field in fields))


def _outward(values: Array, direction: float) -> Array:
    near = values.astype(np.float32)
    inward = near < values if direction > 0 else near > values
    return np.where(inward, np.nextafter(near, np.float32(direction)), near)


def rounded_up(values: Array) -> Array:
    return _outward(values, np.inf)


def _order(relation: np.ufunc, a: Ranged, b: Ranged) -> Ranged:
    one, other = (x.both if x.dtype == FLOAT32 else Interval(x.lower, x.upper) for x in (a, b))
    return Ranged(relation(one.upper, other.lower), relation(one.lower, other.upper))


def _where(condition: Ranged, a: Ranged, b: Ranged) -> Ranged:
    """Where the condition is open, the two executions may choose differently."""
    widest = np.maximum(a.both.upper - b.both.lower, b.both.upper - a.both.lower) * _INFLATION
    either = np.minimum(a.lower, b.lower), np.maximum(a.upper, b.upper), widest
    options = zip((a.lower, a.upper, a.error), either, (b.lower, b.upper, b.error), strict=True)
    lower, upper, error = (
        np.where(condition.lower, first, np.where(condition.upper, unsure, second))
        for first, unsure, second in options
    )
    return Ranged(lower, upper, error if a.dtype == FLOAT32 else 0.0)


_CHOICES: dict[str, Callable[..., Ranged]] = {
    "less": partial(_order, np.less),
    "less_equal": partial(_order, np.less_equal),
    "equal": lambda a, b: (a <= b) & (b <= a),
    "where": _where,
}
_NEVER_STEEPER_THAN_ONE = (Kind.RELU, Kind.LARGEST, Kind.LARGER, Kind.SMALLER)
_ARITHMETIC: dict[str, Callable[..., Ranged]] = {
    "add": _add,
    "sub": lambda a, b: _add(a, -b),
    "neg": lambda x: Ranged(-x.upper, -x.lower, x.error),
    "abs": _abs,
    "mul": _mul,
    "div": _div,
    "sum": _sum,
}
