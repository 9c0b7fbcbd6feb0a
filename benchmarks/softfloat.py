"""Compare software binary32 with Berkeley SoftFloat, in bits and flags."""

import argparse
import sys

import numpy as np
import softfloatpy as berkeley

from torchlean import floats
from torchlean.floats import _basic
from torchlean.floats._rounding import BINARY32
from torchlean.floats._samples import operands

MODES = {
    "nearest-even": berkeley.RoundingMode.NEAR_EVEN,
    "nearest-away": berkeley.RoundingMode.NEAR_MAX_MAG,
    "toward-zero": berkeley.RoundingMode.MIN_MAG,
    "down": berkeley.RoundingMode.MIN,
    "up": berkeley.RoundingMode.MAX,
}
OPERATIONS = {
    "add": ("add", 2),
    "subtract": ("sub", 2),
    "multiply": ("mul", 2),
    "divide": ("div", 2),
    "fma": ("mul_add", 3),
    "sqrt": ("sqrt", 1),
}


def expected(name, width, rounding, *patterns, **options):
    """The result and the flags of SoftFloat's function `name`."""
    kind = getattr(berkeley, f"Float{width}")
    given = [kind.from_bytes(bits.to_bytes(width // 8, "big")) for bits in patterns]
    berkeley.set_rounding_mode(MODES[rounding])
    berkeley.set_exception_flags(0)
    result = getattr(berkeley, f"f{width}_{name}")(*given, **options)
    if not isinstance(result, bool):
        result = int.from_bytes(result.to_bytes(), "big")
    return result, berkeley.get_exception_flags()


def mismatches(operation, rounding, columns):
    """The rows at which the definition or the array path differs from SoftFloat."""
    definition, name = getattr(_basic, operation), OPERATIONS[operation][0]
    values, flags = getattr(floats, operation)(*columns, rounding=rounding)
    compiled = zip(values.view(np.uint32).tolist(), flags.tolist(), strict=True)
    rows = zip(*(column.view(np.uint32).tolist() for column in columns), strict=True)
    for row, fast in zip(rows, compiled, strict=True):
        if not expected(name, 32, rounding, *row) == fast == definition(BINARY32, *row, rounding):
            yield [hex(bits) for bits in row]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10**7, help="for each operation")
    arguments = parser.parse_args()
    random, wrong = np.random.default_rng(0), 0
    for operation, (_, arity) in OPERATIONS.items():
        cases, found = 0, []
        for rounding in MODES:
            columns = operands(arity, arguments.cases // len(MODES), random)
            cases += len(columns[0])
            found += [(rounding, row) for row in mismatches(operation, rounding, columns)]
        print(f"{operation}: {len(found)} mismatches in {cases:,} cases", *found[:3], flush=True)
        wrong += len(found)
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
