"""Tensors, and the bits of floats."""

from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.floats import Float, binary32
from torchlean.floats._basic import rank
from torchlean.floats._rounding import as_fraction
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import type_name
from torchlean.views._view import Picture, Table, View

_MOST_SHOWN = 12


def brief(values: Array) -> str:
    with np.printoptions(threshold=6, edgeitems=2, precision=6):
        return str(values.ravel())


def tensor(item: Tensor) -> View:
    values = item.detach().numpy()
    title = f"Tensor {list(item.shape)}, {type_name(item.dtype)}, on {item.device}"
    if not values.size:
        return View(title)
    matrix = values.reshape(-1, values.shape[-1] if values.ndim else 1)
    corner = matrix[:_MOST_SHOWN, :_MOST_SHOWN]
    places = (np.unravel_index(row, values.shape[:-1]) for row in range(len(corner)))
    rows = [[" ".join(map(str, place)), *row] for place, row in zip(places, corner, strict=True)]
    parts: list[str | Table] = [Table(["", *range(corner.shape[1])], rows)]
    if corner.size < values.size:
        parts.append(f"The first {corner.size} of {values.size:,} elements.")
    if values.dtype.kind not in "iuf" or not np.isfinite(values).any():
        return View(title, *parts)
    finite = values[np.isfinite(values)].astype(float)
    with np.errstate(all="ignore"):
        facts = [f"{f(finite):.6g}" for f in (np.min, np.max, np.mean, np.std)]
    names = ["least", "greatest", "mean", "deviation", "not finite"]
    parts.append(Table(names, [[*facts, values.size - finite.size]]))

    def draw(figure: Any) -> None:
        axes = figure.subplots()
        axes.locator_params(integer=True, min_n_ticks=1)
        figure.colorbar(axes.imshow(matrix.astype(float), aspect="auto", interpolation="nearest"))

    return View(title, *parts, picture=Picture(draw, (5, 3)) if corner.size < values.size else None)


def float_bits(*values: Any, dtype: type[Float] = binary32) -> View:
    """The fields of each number once rounded, the rounding error, and the ulps from the first.

    A value is a Python number, a decimal string, or a number of any format, which is left as it is.
    """
    if not values:
        raise InputError("float_bits needs a value")
    numbers = [value if isinstance(value, Float) else dtype(value) for value in values]
    first, rows = numbers[0], []
    for value, number in zip(values, numbers, strict=True):
        form = number._format
        bits = f"{number.bits:0{form.sign.bit_length()}b}"
        exponent, fraction = bits[1 : -form.fraction_bits], bits[-form.fraction_bits :]
        kinds = ("zero", "subnormal") if "1" not in exponent else ("infinite", "NaN")
        kind = "normal" if len(set(exponent)) > 1 else kinds["1" in fraction]
        error = (
            ""
            if kind in ("infinite", "NaN")
            else f"{float(as_fraction(number) - as_fraction(value)):.3g}"
        )
        comparable = type(number) is type(first) and number == number and first == first
        ulps = rank(form, number.bits) - rank(form, first.bits) if comparable else ""
        rows.append([number, kind, bits[0], exponent, fraction, hex(number.bits), error, ulps])
    header = ["value", "kind", "sign", "exponent", "fraction", "bits", "error", "ulps"]
    return View(type(first).__name__, Table(header, rows))
