import array
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest

import torchlean as tl
from torchlean import InputError, Storage
from torchlean.storage._storage import Packed


class Cents(Decimal):
    pass


class Coins(Storage, scalar=Cents):
    def allocate(self, capacity):
        return array.array("i", bytes(4 * capacity))

    def read(self, buffer, index):
        return Cents(Decimal(buffer[index]).scaleb(-2))

    def write(self, buffer, index, value):
        buffer[index] = round(value * 100)


@pytest.fixture
def allocated(monkeypatch):
    sizes, allocate = [], Packed.allocate
    monkeypatch.setattr(Packed, "allocate", lambda self, n: sizes.append(n) or allocate(self, n))
    return sizes


def test_pushes_copy_a_constant_amount_each_even_if_every_value_is_kept_and_read(allocated):
    versions = [Storage.empty("float64")]
    for number in range(5000):
        versions.append(versions[-1].push(number))
        tl.tensor(versions[-1]).numpy()
    assert sum(allocated) < 4 * 5000
    assert versions[3].to_array() == [0, 1, 2]


def test_sets_copy_a_constant_amount_each_and_keep_few_records(allocated):
    first = last = Storage.of_array(np.zeros(5000), "float64").set(0, -1)
    for number in range(5000):
        last = last.set(number, number)
    assert sum(allocated) < 20 * 5000
    assert len(first._history.undo) < 500
    assert last.to_array() == list(range(5000))
    assert first.to_array() == [-1] + [0] * 4999


def test_a_huge_stop_reserves_nothing(allocated):
    source = Storage.of_array(b"abc", "uint8")
    assert bytes(source.append_slice(1, 10**30, Storage.empty("uint8"))) == b"bc"
    assert sum(allocated) < 100


def test_threads_that_extend_one_value_each_get_their_own():
    shared = Storage.empty("int64", 1000).push(-1)

    def extend(mark):
        return reduce(lambda storage, _: storage.push(0).set(0, mark), range(300), shared)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(extend, range(8)))
    assert [item.to_array() for item in results] == [[mark] + [0] * 300 for mark in range(8)]
    assert shared.to_array() == [-1]


def test_the_source_array_is_copied():
    source = np.zeros(2)
    storage = Storage.of_array(source, "float64")
    source[0] = 1
    assert storage.to_array() == [0, 0]


def test_equality_is_by_bits_and_by_type():
    for dtype, make in (("float32", float), ("longdouble", float), (Decimal, Decimal)):
        nan, again, zero, negative = (
            Storage.of_array([make(text)], dtype) for text in ("nan", "nan", "0", "-0")
        )
        assert nan == again
        assert zero != negative
    assert Storage.of_array([0], "int32") != Storage.of_array([0], "float32")


def test_tensors_of_a_users_scalar_are_on_the_users_buffer():
    prices = tl.tensor([Cents("1.25"), Cents("0.10")])
    third = prices / 3
    assert all(type(item.storage) is Coins for item in (prices, third, prices.sum(), prices[1:]))
    assert third.tolist() == [Decimal("0.42"), Decimal("0.03")]  # rounded by `write`
    assert tl.tensor(prices.storage.push(2)).sum().item() == Decimal("3.35")


def test_a_write_that_fails_loses_nothing():
    storage = Storage.empty(Cents, 4).push(1)
    with pytest.raises(OverflowError):
        storage.push(10**10)
    with pytest.raises(OverflowError):
        storage.set(0, 10**10)
    assert storage.push(2).to_array() == [1, 2]


def test_subclasses_that_cannot_work_are_refused():
    with pytest.raises(InputError, match="float32 already has a packed storage"):
        type("Mine", (Coins,), {}, scalar=np.float32)
    with pytest.raises(InputError, match="must define allocate and read and write"):
        type("Mine", (Storage,), {}, scalar=Fraction)
    assert tl.tensor([Fraction(1, 3)]).tolist() == [Fraction(1, 3)]


BYTES = Storage.of_array([1, 2, 3], "uint8")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BYTES.get(-1), "at least 0"),
        (lambda: BYTES.get(3), "index 3 is out of range for a storage of size 3"),
        (lambda: BYTES.get(1.0), "must be an integer"),
        (lambda: BYTES.set(-1, 0), "at least 0"),
        (lambda: BYTES.set(3, 0), "out of range"),
        (lambda: BYTES.copy_at(3, BYTES), "out of range"),
        (lambda: BYTES.gather(2, lambda k: k - 1), "at least 0"),
        (lambda: BYTES.gather(4, lambda k: k), "out of range"),
        (lambda: BYTES.append_slice(-1, 2, BYTES), "at least 0"),
        (lambda: BYTES.append_slice(0, -1, BYTES), "at least 0"),
        (lambda: BYTES.append_slice(0, 1, Storage.empty("int8")), "a storage of uint8"),
        (lambda: BYTES.push(256), "256 is not a value of uint8"),
        (lambda: BYTES.push(1.5), "not a value"),
        (lambda: Storage.empty("float32").push(None), "not a value"),
        (lambda: Storage.empty("float32").push(1j), "not a value"),
        (lambda: Storage.empty(Fraction).push("x"), "not a value of Fraction"),
        (lambda: Storage.of_array(np.ones((2, 2)), "float64"), "not a value"),
        (lambda: Storage.empty("float32", -1), "at least 0"),
        (Storage, "make a Storage with"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
