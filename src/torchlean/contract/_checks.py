"""The checks of one provider."""

import operator
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from torchlean import floats
from torchlean._types import Array
from torchlean.contract._providers import Provider, Tensors
from torchlean.floats._rounding import as_bits
from torchlean.floats._samples import operands
from torchlean.ops._curve import Curve
from torchlean.ops._curved import curved_ops
from torchlean.ops._op import Attributes, Op
from torchlean.runtime._functions import tensor

_PRIMITIVES: dict[str, tuple[Callable[..., Any], Callable[..., Fraction] | None, int]] = {
    "add": (floats.add, operator.add, 2),
    "mul": (floats.multiply, operator.mul, 2),
    "div": (floats.divide, operator.truediv, 2),
    "fma": (floats.fma, lambda a, b, c: a * b + c, 3),
    "sqrt": (floats.sqrt, None, 1),
}
_IN_FRACTIONS = 1000
_SLOW_SHARE = 10  # checks that go through the plain definition take a tenth of the samples


class Finding(NamedTuple):
    check: str
    cases: int
    failures: int
    note: str = ""


class Examination:
    """With `strict_nan`, two NaNs agree only if their bits do."""

    def __init__(self, provider: Provider, samples: int, seed: int, strict_nan: bool) -> None:
        self._provider, self._samples, self._strict_nan = provider, samples, strict_nan
        self._random = np.random.default_rng(seed)

    def findings(self) -> Iterator[Finding]:
        for op in _PRIMITIVES:
            yield from self._primitive(op)
        yield self._subnormals()
        yield self._contraction()
        if isinstance(self._provider, Tensors):
            yield self._short_products(self._provider)
            yield self._full_precision()
            yield from self._transfers(self._provider.profile.device)
            yield from (self._activation(name, *form) for name, form in curved_ops().items())

    def _compared(
        self, check: str, found: Array, wanted: Array, inputs: Sequence[Array]
    ) -> Finding:
        differs = (as_bits(found) != as_bits(wanted)).any(0)
        payload = differs & np.isnan(found).all(0) & np.isnan(wanted)
        wrong = differs if self._strict_nan else differs & ~payload
        notes = [f"{payload.sum():,} NaNs differ in sign or payload"] * bool(payload.any())
        for at in np.flatnonzero(wrong)[:1]:
            given = ", ".join(_hex(column[at]) for column in inputs)
            other = next(row[at] for row in found if as_bits(row)[at] != as_bits(wanted)[at])
            notes.append(f"({given}) gave {_hex(other)}, not {_hex(wanted[at])}")
        return Finding(check, wanted.size, int(wrong.sum()), "; ".join(notes))

    def _primitive(self, op: str) -> Iterator[Finding]:
        reference, real, arity = _PRIMITIVES[op]
        columns = operands(arity, self._samples, self._random)
        found = self._provider.primitive(op, *columns)
        if found is None:
            return
        wanted = reference(*columns)[0]
        yield self._compared(op, found, wanted, columns)
        finite = np.isfinite([*columns, *found]).all(0) & (columns[-1] != 0)
        suspects = np.flatnonzero(finite & (found != wanted).any(0))[:_IN_FRACTIONS]
        rows = np.union1d(suspects, np.flatnonzero(finite)[-_IN_FRACTIONS:])
        missed = sum(
            not all(_within_half_an_ulp(real, result, row) for result in set(results))
            for row, results in zip(_fractions(columns, rows), _fractions(found, rows), strict=True)
        )
        yield Finding(f"{op}: half an ulp", len(rows), missed)

    def _subnormals(self) -> Finding:
        """As a result, and as an operand."""
        left = np.resize(np.array([1 << 23, 1], np.uint32), 1024).view(np.float32)
        right = np.resize(np.array([0.5, 2.0**30], np.float32), 1024)
        found = self._provider.call(lambda a, b: a * b, left, right)
        flushed = int((as_bits(found) == 0).any(0).sum())
        return Finding("no flush-to-zero", left.size, flushed)

    def _contraction(self) -> Finding:
        x = self._full_significands(1024)
        found = self._provider.call(lambda a, b: a * a - b, x, floats.multiply(x, x)[0])
        return Finding("no contraction", x.size, int((found != 0).any(0).sum()))

    def _short_products(self, provider: Tensors) -> Finding:
        """a·b + c in a matrix product is fused or not, and never fused if the order is fixed."""
        a, b, c = self._full_significands(3, 128)
        left, right = np.stack([c, a], 1), np.stack([np.ones_like(b), b])
        found = provider.call(lambda x, y: x @ y, left, right)
        separate = floats.add(floats.multiply(a[:, None], b)[0], c[:, None])[0]
        fused = (found == floats.fma(a[:, None], b, c[:, None])[0]) & (found != separate)
        may_fuse = provider.profile.select("matmul").reduction != "fixed-left"
        wrong = ((found != separate) & ~(fused & may_fuse)).any(0)
        note = "fused" if fused.any() else "not fused"
        return Finding("fma in products", separate.size, int(wrong.sum()), note)

    def _full_precision(self) -> Finding:
        """A product with the identity loses bits only if its factors are cut short."""
        x, identity = self._full_significands(256, 256), np.eye(256, dtype=np.float32)
        geometry = {"stride": (1, 1), "padding": ((0, 0),) * 2, "dilation": (1, 1), "groups": 1}

        def convolved(values: Any, weight: Any) -> Any:
            image, kernel = values.reshape(1, 256, 16, 16), weight.reshape(256, 256, 1, 1)
            return image._op("conv", kernel, **geometry).reshape(x.shape)

        runs = [self._provider.call(f, x, identity) for f in (operator.matmul, convolved)]
        return Finding("no TF32", 2 * x.size, sum(int((run != x).any(0).sum()) for run in runs))

    def _transfers(self, device: str) -> Iterator[Finding]:
        (narrow,) = operands(1, self._samples // _SLOW_SHARE, self._random)
        back = tensor(narrow, device=device).to("cpu").numpy()
        yield Finding(
            "bits there and back", narrow.size, int((as_bits(back) != as_bits(narrow)).sum())
        )
        wide = _converted(narrow, floats.binary64).view(np.float64)
        found = self._provider.call(lambda x: x.to("float64"), narrow)
        yield self._compared("download", found, wide, [narrow])
        # Ties between two binary32 numbers, and their neighbours.
        with np.errstate(all="ignore"):
            ties = (wide + (as_bits(narrow) + 1).view(np.float32)) / 2
        wide = np.concatenate(
            [wide, ties, (as_bits(ties) + 1).view("f8"), (as_bits(ties) - 1).view("f8")]
        )
        on_the_way = tensor(wide, "float32", device).numpy()
        found = np.vstack([self._provider.call(lambda x: x.to("float32"), wide), on_the_way])
        wanted = _converted(wide, floats.binary32).astype(np.uint32).view(np.float32)
        yield self._compared("upload", found, wanted, [wide])

    def _activation(self, name: str, op: Op, attributes: Attributes) -> Finding:
        curve = op.curve_for(attributes)
        assert curve is not None
        x = arguments(self._samples // _SLOW_SHARE, self._random)
        results = self._provider.call(lambda v: v._op(op.name, **attributes), x)
        shares = budget_shares(curve, x, results)
        note = f"at most {shares.max():.2f} of its budget"
        return Finding(f"{name}: budget", shares.size, int((shares > 1).sum()), note)

    def _full_significands(self, *shape: int) -> Array:
        return (self._random.integers(2**23, size=shape, dtype=np.uint32) | 0x3F800001).view("f4")


def arguments(count: int, random: np.random.Generator) -> Array:
    """Of every magnitude, and dense where activations bend and underflow."""
    ranges = [random.uniform(-limit, limit, count // 4) for limit in (2, 20, 110)]
    return np.concatenate([*operands(1, count // 4, random), *ranges], dtype=np.float32)


def budget_shares(curve: Curve, x: Array, results: Array) -> Array:
    """Where a budget applies, the largest error among the rows of `results`, as a share of it."""
    with np.errstate(all="ignore"):
        real = curve.value(x.astype(np.float64))
        budget = curve.budget.at(np.abs(x.astype(np.float64)), np.abs(real))
        error = np.nan_to_num(np.abs(results - real), nan=np.inf, posinf=np.inf).max(0)
        return np.asarray(np.where(error == 0, 0, error / budget)[np.isfinite(budget)])


def _within_half_an_ulp(
    real: Callable[..., Fraction] | None, result: Fraction, row: Sequence[Fraction]
) -> bool:
    """Without `real` it is a square root, which is compared in squares."""
    value = row[0] if real is None else real(*row)
    top, bottom = abs(value).as_integer_ratio()
    log2 = (top << 1000 if top else bottom).bit_length() - bottom.bit_length() - 1000
    log2 -= abs(value) < Fraction(2) ** log2
    half = Fraction(2) ** max((log2 if real else log2 // 2) - 24, -150)
    if real is None:
        return max(result - half, Fraction(0)) ** 2 <= value <= (result + half) ** 2
    return abs(result - value) <= half


def _fractions(columns: Any, rows: Array) -> list[list[Fraction]]:
    return [list(map(Fraction, row)) for row in np.asarray(columns)[:, rows].T.tolist()]


def _converted(values: Array, dtype: type[floats.Float]) -> Array:
    return np.array([item.bits for item in map(dtype, values)], np.uint64)


def _hex(value: Any) -> str:
    return f"{int(as_bits(value)):#0{2 + 2 * value.itemsize}x}"
