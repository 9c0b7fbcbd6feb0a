"""Against Berkeley SoftFloat, in bits and flags."""

import itertools
import random

import numpy as np
import pytest

from torchlean import floats
from torchlean.floats._samples import edges, operands

pytest.importorskip("softfloatpy")
from softfloat import MODES, OPERATIONS, expected, mismatches

WIDTHS = {16: floats.binary16, 32: floats.binary32, 64: floats.binary64, 128: floats.binary128}


def patterns(dtype, count):
    """Edges, and random numbers, half of which are of moderate size."""
    form, draw = dtype._format, random.Random(0)
    anywhere = [draw.getrandbits(form.width) for _ in range(count // 2)]
    moderate = [dtype(draw.randint(-(2**70), 2**70)) / 3 / 2**60 for _ in range(count // 2)]
    return edges(form) + anywhere + [x.bits for x in moderate]


def outcome(pair):
    return pair[0].bits, pair[1]


@pytest.mark.parametrize("rounding", MODES)
@pytest.mark.parametrize("operation", OPERATIONS)
def test_binary32_by_definition_and_on_arrays(operation, rounding):
    draw = np.random.default_rng(1)
    columns = operands(OPERATIONS[operation][1], 6000, draw)
    rows = np.append(draw.permutation(len(columns[0]) - 6000)[:4000], np.arange(-6000, 0))
    assert list(mismatches(operation, rounding, [column[rows] for column in columns])) == []


def test_the_samples_raise_every_flag_and_hit_ties():
    a, b = operands(2, 20_000, np.random.default_rng(1))
    a, b = a[-20_000:], b[-20_000:]
    assert set(floats.divide(a, b)[1].tolist()) == {0, 1, 3, 5, 8, 16}
    for operation in (floats.add, floats.multiply):
        even, away = (operation(a, b, rounding=f"nearest-{tie}")[0] for tie in ("even", "away"))
        assert (even.view("u4") != away.view("u4")).sum() > 20


@pytest.mark.parametrize("width", [16, 64, 128])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_other_widths(operation, width):
    dtype, (name, arity), draw = WIDTHS[width], OPERATIONS[operation], random.Random(width)
    pool = patterns(dtype, 200)
    for rounding, _ in itertools.product(MODES, range(500)):
        row = draw.choices(pool, k=arity)
        found = getattr(floats, operation)(*map(dtype.from_bits, row), rounding=rounding)
        assert outcome(found) == expected(name, width, rounding, *row), (rounding, row)


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(WIDTHS, 2)))
def test_conversions(source, target):
    # The edges of the target, and what lies just beside them.
    near = [WIDTHS[source](WIDTHS[target].from_bits(b)).bits for b in edges(WIDTHS[target]._format)]
    pool = patterns(WIDTHS[source], 200) + [max(bits + d, 0) for bits in near for d in (-1, 1)]
    for bits, rounding in itertools.product(pool, MODES):
        found = floats.convert(WIDTHS[source].from_bits(bits), WIDTHS[target], rounding=rounding)
        assert outcome(found) == expected(f"to_f{target}", source, rounding, bits)


@pytest.mark.parametrize("rounding", MODES)
def test_rounding_to_an_integer(rounding):
    halves = [floats.binary32(n / 2).bits for n in range(-7, 8)]
    for bits in patterns(floats.binary32, 400) + halves:
        found = floats.round_to_integral(floats.binary32.from_bits(bits), rounding=rounding)
        options = {"rounding_mode": MODES[rounding], "exact": True}
        assert outcome(found) == expected("round_to_int", 32, rounding, bits, **options)


def test_comparisons():
    for row in itertools.product(patterns(floats.binary32, 20), repeat=2):
        a, b = map(floats.binary32.from_bits, row)
        (order, quiet), (_, loud) = floats.compare(a, b), floats.compare(a, b, signalling=True)
        assert (a == b, quiet) == expected("eq", 32, "up", *row)
        assert (a < b, loud) == (b > a, loud) == expected("lt", 32, "up", *row)
        assert (a <= b, quiet) == (b >= a, quiet) == expected("le_quiet", 32, "up", *row)
        assert order == (
            "less" if a < b else "greater" if a > b else "unordered" if a != b else "equal"
        )
