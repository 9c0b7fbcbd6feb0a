"""Comparing a kernel with the function that it was made from, before its first use."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from torchlean._errors import InputError, describe
from torchlean._types import Array
from torchlean.backends._generated._kernel import PATIENCE, Compiled, Kernel
from torchlean.floats._float import class_of, format_of, is_format
from torchlean.floats._samples import edges
from torchlean.runtime._scalar._direct import as_array, results_of
from torchlean.storage._scalars import BOOL, DType, convert
from torchlean.storage._storage import Storage, adopt
from torchlean.storage._values import identical

_RANDOM, _CONSTANTS, _GIVEN = 32, 16, 4
_BRIEF = 1024  # a loop that ends on the user's data may never end on an edge value


def compare(
    function: Callable[..., Any], kernel: Kernel, compiled: Compiled, operands: Sequence[Storage]
) -> None:
    """On edges, on both sides of its constants, on random values and on the first operands."""
    dtype = operands[0].dtype
    given = [operand._elements()[:_GIVEN] for operand in operands]
    for columns, patience in ((_samples(kernel, dtype), _BRIEF), (given, PATIENCE)):
        loops = any(item.op == "repeat" for item in kernel.instructions())
        rows = range(len(columns[0]))
        for part in [slice(row, row + 1) for row in rows] if loops else [slice(None)]:
            taken = [column[part].copy() for column in columns]
            results, failed = compiled([adopt(column, dtype) for column in taken], patience)
            for row, found in enumerate(results._elements()):
                if failed is None or not failed[row]:
                    _require_equal(function, [c[row : row + 1] for c in taken], found, kernel.dtype)


@contextmanager
def deeper(calls: int) -> Iterator[None]:
    """Room for a recurrence, which the kernel runs as a loop and Python does not."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(min(before + calls, 2**30))
    try:
        yield
    finally:
        sys.setrecursionlimit(before)


def _require_equal(
    function: Callable[..., Any], row: list[Array], found: Any, dtype: DType
) -> None:
    try:
        (wanted,) = as_array(results_of(function, row), dtype)
    except Exception as error:
        wanted = describe(error)
    # Which NaN comes out is left open.
    if not identical(wanted, found) and not (wanted != wanted and found != found):
        at = ", ".join(str(column[0]) for column in row)
        raise InputError(
            f"the translation differs from the function: at ({at}) it gives {found!s}, "
            f"and the function gives {wanted!s}"
        )


def _samples(kernel: Kernel, dtype: Any) -> list[Array]:
    number = dtype if is_format(dtype) else class_of(format_of(dtype))
    form, random = number._format, np.random.default_rng(0)
    constants = [v for name, v in kernel.constants.items() if name.dtype is not BOOL][:_CONSTANTS]
    near = [(number(v).bits + step) % (2 * form.sign) for v in constants for step in (-1, 0, 1)]
    spread = random.normal(size=_RANDOM) * 4.0 ** random.integers(-3, 4, _RANDOM)
    patterns = [*edges(form), *near, *((number(x) / 3).bits for x in spread)]
    if is_format(dtype):
        column = convert(np.fromiter(map(number._around, patterns), object), dtype)
    else:
        column = np.array(patterns, f"u{dtype.itemsize}").view(dtype)
    if len(kernel.inputs) == 1:
        return [column]
    others = [column, random.permutation(column), np.roll(column, -_RANDOM // 2)]
    return [np.tile(column, len(others)), np.concatenate(others)]
