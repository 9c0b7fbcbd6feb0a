"""Numbers of a format as objects, in intervals and in tensors."""

import math
import operator
import pickle
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import torchlean as tl
from torchlean import floats, nn, optim
from torchlean.floats import Flags, Interval, bfloat16, binary16, binary32, binary64, binary128

gmpy2 = pytest.importorskip("gmpy2")

finite = st.floats(width=32, allow_nan=False, allow_infinity=False)
intervals = st.tuples(finite, finite).map(sorted)


def exact(x):
    return Fraction(*x.as_integer_ratio())


@given(st.integers(0, 2**32 - 1))
def test_bits_round_trip_and_the_host_agrees(bits):
    x, host = binary32.from_bits(bits), np.uint32(bits).view(np.float32)
    assert x.bits == binary32(host).bits == pickle.loads(pickle.dumps(x)).bits == bits
    assert eval(repr(x), vars(floats)).bits == bits
    assert math.isnan(x) if x.is_nan() else float(x) == float(host)


@pytest.mark.parametrize("bits", [0x7F800001, 0xFFC12345])
def test_nan_payloads_survive_all_but_arithmetic(bits):
    x = binary32.from_bits(bits)
    assert (binary32(x).bits, (-(-x)).bits, (x + 1).bits) == (bits, bits, 0x7FC00000)  # noqa: B002


@given(st.floats(allow_nan=False))
def test_conversion_agrees_with_numpy_and_ml_dtypes(value):
    with np.errstate(all="ignore"):
        assert binary16(value).bits == np.float16(value).view("u2")
        assert binary32(value).bits == np.float32(value).view("u4")
        assert bfloat16(np.float32(value)).bits == ml_dtypes.bfloat16(np.float32(value)).view("u2")
    assert binary64(repr(value)).bits == np.float64(value).view("u8")
    assert float(str(binary64(value))) == value


def test_decimals_are_rounded_once():
    just_over_a_tie = Decimal(1 + 2**-24) + Decimal("1e-26")
    assert np.float32(float(just_over_a_tie)) == 1
    assert binary32(str(just_over_a_tie)) == binary32(just_over_a_tie) == 1 + 2**-23
    assert floats.convert("1e999999999", binary32)[1] == Flags.OVERFLOW | Flags.INEXACT
    assert floats.convert("-1e-999999999", binary32, rounding="down")[0].bits == 2**31 + 1
    assert [str(binary32(x)) for x in ("0.1", "-0", 2**24, "1e-45")] == [
        *("0.1", "-0.0", "16777216.0", "1e-45")
    ]


def test_operators_round_plain_operands_and_refuse_other_formats():
    assert binary32(1) + 2**-25 == 1
    assert np.float32(3) / binary32(2) == 3 / binary32(2) == binary32("1.5")
    assert type(np.float64(3) * binary16(2)) is binary16
    assert int(binary128(2**100 + 1)) == 2**100 + 1
    assert {binary32(2), 2} == {2}
    with pytest.raises(TypeError):
        binary32(1) + binary64(1)


def test_formats_are_named_by_their_widths():
    assert floats.binary(8, 23) is binary32
    assert (binary128.exponent_bits, binary128.fraction_bits) == (15, 112)
    assert pickle.loads(pickle.dumps(floats.binary(6, 9))) is floats.binary(6, 9)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: floats.binary(1, 3), "exponent_bits must be an integer from 2 up"),
        (lambda: floats.Float(1), "has no format"),
        (lambda: binary32("one"), "not a real number"),
        (lambda: binary32(1j), "not a real number"),
        (lambda: binary16.from_bits(2**16), "not a pattern of 16 bits"),
        (lambda: floats.add(binary16(1), binary32(1)), "numbers of one format"),
        (lambda: floats.add(1.0, 2.0), "or float32 arrays, not float64"),
        (lambda: floats.add(np.ones(2, "f4"), np.ones(3, "f4")), "shape mismatch"),
        (lambda: floats.exp(1.0), "numbers of one format"),
        (lambda: floats.sqrt(binary32(2), rounding="even"), "rounding must be one of"),
        (lambda: floats.convert(1, np.float32), "must be a format"),
        (lambda: Interval(2, 1), "no real number"),
        (lambda: Interval("nan"), "no real number"),
        (lambda: Interval("inf"), "no real number"),
        (lambda: Interval(-1, 1).sqrt(), "no square root"),
        (lambda: Interval(-1, 1).log(), "no logarithm"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tl.InputError, match=message):
        call()


def test_arrays_broadcast_and_may_be_empty_or_strided():
    column, row = np.arange(6, dtype="f4")[::2, None], np.float32([0, 3])
    values, flags = floats.divide(column, row)
    assert np.array_equal(
        values, [[np.nan, 0], [np.inf, np.float32(2 / 3)], [np.inf, np.float32(4 / 3)]], True
    )
    assert flags.tolist() == [[16, 0], [8, 1], [8, 1]]
    assert floats.add(row[:0], np.float32(1))[0].shape == (0,)
    assert floats.sqrt(np.float32(4))[0].tolist() == 2


@given(intervals, intervals, st.sampled_from(["add", "sub", "mul", "truediv"]))
def test_an_interval_is_the_least_around_the_exact_results(left, right, name):
    assume(name != "truediv" or right[0] > 0 or right[1] < 0)
    operation = getattr(operator, name)
    corners = [operation(Fraction(a), Fraction(b)) for a in left for b in right]
    found = operation(Interval(*left), Interval(*right))
    with gmpy2.context(gmpy2.ieee(32), round=gmpy2.RoundDown):
        assert float(found.lower) == gmpy2.mpfr(gmpy2.mpq(min(corners)))
        assert float(found.upper) == -gmpy2.mpfr(gmpy2.mpq(-max(corners)))


@given(st.floats(-20, 20, width=32), st.floats(0, 7, width=32))
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "exp", "square"])
def test_a_function_of_an_interval_is_enclosed_tightly(name, start, width):
    box = Interval(start, start + width)
    found = getattr(box, name)()
    with gmpy2.context(precision=200):
        points = np.linspace(float(box.lower), float(box.upper), 400).tolist()
        values = [Fraction(*map(int, getattr(gmpy2, name)(x).as_integer_ratio())) for x in points]
    assert exact(found.lower) <= min(values) <= max(values) <= exact(found.upper)
    assert exact(found.upper) - exact(found.lower) <= max(values) * 1.000001 - min(values) + 1e-3


def test_exact_results_stay_exact():
    assert Interval(1, 2) * 3 - 0.5 == Interval(2.5, 5.5)
    assert 1 / Interval(2, 4) == Interval(0.25, 0.5)
    assert Interval(4, 9).sqrt() == Interval(2, 3)
    assert Interval(0).exp() == Interval(0).cos() == Interval(1)
    assert Interval(1).log() == Interval(0).sin() == Interval(0).tanh() == Interval(0)
    tenth = Interval("0.1", dtype=binary64)
    assert tenth.upper.bits == tenth.lower.bits + 1
    assert Fraction(1, 10) in tenth
    assert "0.10000001" not in tenth


def test_unbounded_intervals():
    line, ray = Interval("-inf", "inf"), Interval(1, "inf")
    assert Interval(1) / Interval(-1, 1) == line + 1 == ray - ray == line
    assert line * 0 == Interval(0)
    assert ray / ray == Interval(0, "inf")
    assert line.sin() == line.tanh() == Interval(-1, 1)
    assert Interval(0, 1).log() == Interval("-inf", 0)


def test_a_tensor_keeps_whole_words_on_the_tape():
    fine = 1 + Fraction(1, 2**100)
    x = tl.tensor([fine, 3], dtype=binary128)
    slope = tl.grad(lambda v: (v * v / 2 - 0.5).sum())(x)
    assert slope.dtype is binary128
    assert list(map(exact, slope.tolist())) == [fine, 3]
    assert x.to(binary64).tolist() == [1, 3]
    assert pickle.loads(pickle.dumps(x)).tolist() == x.tolist()


def test_a_tensor_is_rounded_once_to_a_machine_type():
    over_a_tie = 1 + Fraction(1, 2**24) + Fraction(1, 2**80)
    for dtype in (binary128, Fraction):
        assert tl.tensor([over_a_tie], dtype=dtype).to("float32").item() == 1 + 2**-23


@pytest.mark.parametrize(
    "name", ["sqrt", "exp", "log", "tanh", "sin", "cos", "erf", "sigmoid", "floor"]
)
def test_functions_of_a_tensor(name):
    x = tl.tensor([0.25, 1.5], dtype="float64")
    found = getattr(x.to(binary128), name)()
    assert {type(item) for item in found.tolist()} == {binary128}
    np.testing.assert_allclose(found.to("float64").numpy(), getattr(x, name)().numpy(), rtol=1e-15)


def test_a_model_in_the_binary32_format_trains_as_in_float32():
    x = tl.rand(5, 2, seed=0)

    def trained(dtype):
        model = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 1))
        model.initialize(seed=1)
        trainer = tl.Trainer(model.to(dtype), nn.mse_loss, optim.SGD(lr=0.25), execution="eager")
        trainer.fit(x.to(dtype), x.sum(1, True).to(dtype), steps=5)
        return model(x.to(dtype)).to("float32").tolist()

    assert trained(binary32) == trained("float32")
