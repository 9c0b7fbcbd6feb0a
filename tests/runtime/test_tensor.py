"""Tensors as values, beside NumPy and PyTorch."""

import copy
import itertools
import operator
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import torchlean as tl

TYPES = ["bool", "uint8", "int32", "int64", "float32", "float64", "complex64", "complex128"]


def test_nothing_changes_a_tensor():
    source, theirs = np.ones(3, np.float32), torch.ones(3)
    x, y = tl.tensor(source), tl.tensor(theirs)
    source[0] = theirs[0] = np.array(x)[0] = torch.from_dlpack(x)[0] = 7
    alias = x
    alias += 1
    with pytest.raises(TypeError, match="cannot be changed"):
        x[0] = 7
    for view in x.numpy(), np.asarray(x):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 7
    assert x.tolist() == y.tolist() == copy.deepcopy(x).tolist() == [1, 1, 1]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_numpy_and_dlpack_both_ways(dtype, shape):
    array = np.array(np.arange(np.prod(shape, dtype=int)).reshape(shape).T, dtype)
    for x in tl.tensor(array), tl.tensor(torch.tensor(array)):
        for back in np.asarray(x), np.from_dlpack(x), torch.from_dlpack(x).numpy():
            np.testing.assert_array_equal(back, array, strict=True)


def test_an_array_on_the_left_gives_a_tensor():
    x, array = tl.tensor([1.0, 2.0]), np.array([3.0, 4.0])
    results = [array + x, array @ x, np.float64(2) * x, array > x]
    assert all(isinstance(result, tl.Tensor) for result in results)
    assert [result.tolist() for result in results] == [[4, 6], 11, [2, 4], [True, True]]


SHAPES = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3)


def assert_indexes_like_numpy(shape, key):
    array = np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)
    try:
        expected = np.asarray(array[key])
    except IndexError:
        with pytest.raises((tl.InputError, IndexError)):
            tl.tensor(array)[key]
        return
    np.testing.assert_array_equal(tl.tensor(array)[key].numpy(), expected, strict=True)
    counts = np.bincount(expected.ravel().astype(int), minlength=array.size).reshape(shape)
    np.testing.assert_array_equal(tl.grad(lambda x: x[key].sum())(array), counts)


@given(st.data(), SHAPES)
def test_basic_indexing(data, shape):
    assert_indexes_like_numpy(shape, data.draw(hnp.basic_indices(shape, allow_newaxis=True)))


@given(st.data(), hnp.array_shapes(max_dims=4, max_side=3))
def test_mixed_indexing(data, shape):
    def entry(size):
        positions = st.integers(-size, size - 1)
        arrays = hnp.arrays(int, st.sampled_from([(1,), (2,), (2, 1)]), elements=positions)
        return st.slices(size) | st.integers(-size, size) | arrays | hnp.arrays(bool, size)

    key = [data.draw(entry(size)) for size in shape[: data.draw(st.integers(1, len(shape)))]]
    extras = [None, ...] if len(key) == len(shape) else [None]
    for extra in data.draw(st.lists(st.sampled_from(extras), max_size=2, unique=True)):
        key.insert(data.draw(st.integers(0, len(key))), extra)
    assert_indexes_like_numpy(shape, tuple(key))


def test_a_mask_must_fit():
    assert_indexes_like_numpy((3,), np.array([True, False]))


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("add", operator.add),
        ("mul", operator.mul),
        ("less", operator.lt),
        ("matmul", operator.matmul),
        ("concat", lambda a, b: tl.cat([a, b])),
        ("where", lambda a, b: tl.where(a > 0, b, 0)),
        ("reshape", lambda a, b: a.reshape(b.shape)),
        ("broadcast", lambda a, b: a.expand(b.shape)),
    ],
)
def test_a_shape_error_names_the_op_and_both_shapes(op, call):
    with pytest.raises(tl.InputError) as error:
        call(tl.ones(2, 3), tl.ones(4, 5))
    assert all(part in str(error.value).replace(" ", "") for part in (op, "2,3", "4,5"))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: -tl.tensor([True]), "not bool"),
        (lambda: tl.tensor([True]) - tl.tensor([True]), "not bool"),
        (lambda: tl.tensor([2]) ** -1, "no negative power"),
        (lambda: tl.ones(2, 3).expand(2, 1), r"\[2, 3\] cannot be expanded to \[2, 1\]"),
        (lambda: tl.ones(2, 3).expand(2, 4), r"\[2, 3\] and \[2, 4\]"),
    ],
)
def test_an_op_without_a_meaning_is_refused(mistake, message):
    with pytest.raises(tl.InputError, match=message):
        mistake()


def test_promotion_is_pytorchs():
    def name(result):
        return str(result.dtype).removeprefix("torch.")

    def both(dtype):
        return tl.ones(2, dtype=dtype), torch.ones(2, dtype=getattr(torch, dtype))

    numbers = [(number, number) for number in (True, 2, 2.5, 1j)]
    pairs = itertools.product(map(both, TYPES), [*map(both, TYPES), *numbers])
    for ((a, their_a), (b, their_b)), op in itertools.product(
        pairs, (operator.mul, operator.truediv)
    ):
        assert name(op(a, b)) == name(op(their_a, their_b)), (a, b, op)
    for values in [1.0], [1], [True], [1j], [1, 2.5], np.ones(1):
        assert name(tl.tensor(values)) == name(torch.tensor(values))


def test_fractions_are_exact():
    hilbert = tl.tensor([[Fraction(1, i + j + 1) for j in range(3)] for i in range(3)])
    inverse = tl.tensor([[9, -36, 30], [-36, 192, -180], [30, -180, 180]])
    assert (hilbert @ inverse).tolist() == np.eye(3).tolist()
    assert hilbert[0].mean().item() == Fraction(11, 18)
    assert (hilbert - Fraction(1, 4)).relu().sum().item() == Fraction(3, 2)
    assert hilbert.to("float64")[0, 2].item() == 1 / 3


def test_decimals_follow_their_context():
    x = tl.tensor(["0.1", "0.2"], Decimal)
    assert x.sum().item() == Decimal("0.3")
    with localcontext(prec=5):
        assert (x / 3).tolist() == [Decimal("0.033333"), Decimal("0.066667")]
    with pytest.raises(tl.InputError, match="Decimal and Fraction"):
        x + tl.tensor([Fraction(1, 3)])


@pytest.mark.parametrize("dtype", ["float32", Fraction])
def test_empty_tensors(dtype):
    empty = tl.zeros(0, 3, dtype=dtype)
    assert ((empty + 1).shape, list(empty), empty.sum(0).tolist()) == ((0, 3), [], [0, 0, 0])
    assert (empty.T @ empty).tolist() == [[0] * 3] * 3
    assert tl.cat([empty, tl.ones(1, 3, dtype=dtype)]).tolist() == [[1, 1, 1]]
    with pytest.raises(tl.InputError, match="max"):
        empty.max(0)


@pytest.mark.parametrize(
    "call",
    [
        lambda: tl.tensor([[1.0], [1.0, 2.0]]),
        lambda: tl.tensor("one"),
        lambda: tl.tensor(None),
        lambda: tl.tensor([1.0], "float33"),
        lambda: tl.zeros(-2),
        lambda: bool(tl.ones(2)),
        lambda: tl.ones(2).sum(1),
    ],
)
def test_bad_input(call):
    with pytest.raises(tl.InputError):
        call()


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_a_softmax_of_nothing_is_empty(name):
    assert getattr(tl.zeros(2, 0), name)(1).shape == (2, 0)
