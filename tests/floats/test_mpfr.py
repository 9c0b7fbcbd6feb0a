"""Against MPFR: 8-bit formats exhaustively, and the elementary functions."""

import itertools
import random

import pytest

from torchlean import floats
from torchlean.floats import Flags, _basic, _elementary
from torchlean.floats._samples import edges

gmpy2 = pytest.importorskip("gmpy2")

MODES = {
    "nearest-even": gmpy2.RoundToNearest,
    "toward-zero": gmpy2.RoundToZero,
    "down": gmpy2.RoundDown,
    "up": gmpy2.RoundUp,
}
BYTE = floats.binary(4, 3)._format
FUNCTIONS = ("exp", "log", "tanh", "sin", "cos", "erf")
COMPARED = Flags.INEXACT | Flags.OVERFLOW | Flags.DIVIDE_BY_ZERO


def decoded(form, bits):
    """From the standard's formula, without the package's decoder."""
    sign, rest = divmod(bits, 2 ** (form.exponent_bits + form.fraction_bits))
    field, fraction = divmod(rest, 2**form.fraction_bits)
    bias = 2 ** (form.exponent_bits - 1) - 1
    with gmpy2.context(precision=form.fraction_bits + 2):
        if field == 2 * bias + 1:
            magnitude = gmpy2.nan() if fraction else gmpy2.inf()
        else:
            whole = fraction + (field > 0) * 2**form.fraction_bits
            magnitude = gmpy2.exp2(max(field, 1) - bias - form.fraction_bits) * whole
        return -magnitude if sign else magnitude


def context(form, rounding):
    bias = 2 ** (form.exponent_bits - 1) - 1
    limits = {"emax": bias + 1, "emin": 2 - bias - form.fraction_bits, "subnormalize": True}
    return gmpy2.context(precision=form.fraction_bits + 1, round=MODES[rounding], **limits)


def require_agreement(form, definition, name, rounding, rows):
    values = {bits: decoded(form, bits) for bits in {bits for row in rows for bits in row}}
    peer = context(form, rounding)
    for row in rows:
        bits, flags = definition(form, *row, rounding)
        if bits not in values:
            values[bits] = decoded(form, bits)
        peer.clear_flags()
        wanted, found = getattr(peer, name)(*map(values.get, row)), values[bits]
        if gmpy2.is_nan(wanted):
            assert gmpy2.is_nan(found), row
        elif not any(_basic.is_signalling(form, item) for item in row):  # MPFR has none
            assert (found, gmpy2.is_signed(found)) == (wanted, gmpy2.is_signed(wanted)), row
            assert flags & COMPARED == peer.inexact + 4 * peer.overflow + 8 * peer.divzero, row


@pytest.mark.parametrize("rounding", MODES)
@pytest.mark.parametrize(
    ("ours", "name"), [("add", "add"), ("subtract", "sub"), ("multiply", "mul"), ("divide", "div")]
)
def test_every_pair_of_bytes(ours, name, rounding):
    rows = list(itertools.product(range(256), repeat=2))
    require_agreement(BYTE, getattr(_basic, ours), name, rounding, rows)


@pytest.mark.parametrize("rounding", MODES)
def test_every_fma_of_five_bits_and_some_of_bytes(rounding):
    rows = list(itertools.product(range(32), repeat=3))
    require_agreement(floats.binary(3, 1)._format, _basic.fma, "fma", rounding, rows)
    draw = random.Random(0)
    require_agreement(BYTE, _basic.fma, "fma", rounding, [draw.randbytes(3) for _ in range(10**4)])


@pytest.mark.slow
@pytest.mark.parametrize("rounding", MODES)
def test_every_fma_of_bytes(rounding):
    for first in range(256):
        rows = list(itertools.product([first], range(256), range(256)))
        require_agreement(BYTE, _basic.fma, "fma", rounding, rows)


@pytest.mark.parametrize("widths", [(4, 3), (5, 2), (2, 5)])
@pytest.mark.parametrize("name", ["sqrt", *FUNCTIONS])
def test_every_byte_through_a_function(name, widths):
    definition = getattr(_basic if name == "sqrt" else _elementary, name)
    for rounding in MODES:
        rows = [(bits,) for bits in range(256)]
        require_agreement(floats.binary(*widths)._format, definition, name, rounding, rows)


@pytest.mark.parametrize("dtype", ["bfloat16", "binary32", "binary64", "binary128"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_elementary_functions(name, dtype):
    dtype, draw = getattr(floats, dtype), random.Random(name)
    form = dtype._format
    pool = edges(form) + [draw.getrandbits(form.width) for _ in range(60)]
    pool += [(dtype(draw.gauss(0, 1) * 2 ** draw.randint(-30, 9)) / 3).bits for _ in range(300)]
    for rounding in MODES:
        require_agreement(form, getattr(_elementary, name), name, rounding, [(b,) for b in pool])


@pytest.mark.parametrize("rounding", MODES)
def test_powers(rounding):
    rows = list(itertools.product(range(64), repeat=2))
    require_agreement(floats.binary(3, 2)._format, _elementary.power, "pow", rounding, rows)
    form = floats.binary32._format
    plain = [floats.binary32(x).bits for x in (3, -3, 81, 4097, 0.25, -0.75, 1.5, 0.9, 15, 200)]
    rows = list(itertools.product(edges(form)[::3] + plain, repeat=2))
    require_agreement(form, _elementary.power, "pow", rounding, rows)


def test_a_very_wide_exponent_costs_nothing():
    wide = floats.binary(40, 20)
    huge, tiny = wide.from_bits(wide._format.infinity - 1), wide.from_bits(1)
    assert floats.add(huge, tiny, rounding="up")[1] == Flags.OVERFLOW | Flags.INEXACT
    assert floats.subtract(huge, tiny, rounding="down")[0].bits == huge.bits - 1
    assert floats.exp(tiny, rounding="up")[0].bits == wide(1).bits + 1
    assert floats.tanh(huge, rounding="down")[0].bits == wide(1).bits - 1
