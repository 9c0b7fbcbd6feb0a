"""Each law, on each kind of storage, against plain lists and with equality by bits."""

import copy
import struct
from decimal import Decimal
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import torchlean as tl
from torchlean import Storage


class Ratio(Fraction):
    pass


class Pairs(Storage, scalar=Ratio):
    def allocate(self, capacity):
        return bytearray(16 * capacity)

    def read(self, buffer, index):
        return Ratio(*struct.unpack_from("qq", buffer, 16 * index))

    def write(self, buffer, index, value):
        struct.pack_into("qq", buffer, 16 * index, value.numerator, value.denominator)


def machine(name):
    """Any bits, and among them often zeros, infinities and NaNs."""
    dtype = np.dtype(name)
    raw = st.binary(min_size=dtype.itemsize, max_size=dtype.itemsize)
    values = raw.map(lambda data: np.frombuffer(data, dtype)[0])
    special = st.sampled_from([0.0, -0.0, np.inf, np.nan, -np.nan]).map(dtype.type)
    return values | special if dtype.kind in "fc" else values


def on_device(values, dtype):
    return tl.tensor(np.array(values, dtype), device="cuda").storage


KINDS = {
    **{name: (name, machine(name)) for name in ("float64", "float32", "uint8", "complex64")},
    "bool": ("bool", st.booleans().map(np.bool_)),
    "Fraction": (Fraction, st.fractions()),
    "Decimal": (Decimal, st.decimals() | st.sampled_from(["-0", "0", "0.0"]).map(Decimal)),
    "a user's": (Ratio, st.builds(Ratio, st.integers(-99, 99), st.integers(1, 99))),
    "a device's": ("float32", machine("float32")),
}


class Kind:
    def __init__(self, name):
        self.dtype, self.values = KINDS[name]
        self._make = on_device if name == "a device's" else Storage.of_array

    def draw(self, data, least=0):
        items = data.draw(st.lists(self.values, min_size=least, max_size=6))
        return items, self.of(items)

    def of(self, items):
        return self._make(items, self.dtype)


@pytest.fixture(params=KINDS)
def kind(request, pretend_cuda):
    pretend_cuda("cpu")
    return Kind(request.param)


def law(test):
    return settings(max_examples=max(30, settings().max_examples // 4))(given(data=st.data())(test))


def bits(values):
    return [item.tobytes() if isinstance(item, np.generic) else repr(item) for item in values]


def holds(storage, items):
    return len(storage) == len(items) and bits(storage.to_array()) == bits(items)


NATURALS = st.integers(0, 8) | st.integers(2**63, 2**80)


@pytest.mark.parametrize("capacity", [0, 1, 100, 2**70])
def test_capacity_cannot_be_observed(kind, capacity):
    empty = Storage.empty(kind.dtype, capacity)
    assert holds(empty, [])
    assert empty == kind.of([])


@law
def test_of_array_size_and_get(kind, data):
    items, storage = kind.draw(data)
    assert holds(storage, items)
    for index in (int, np.uintp):
        assert bits(storage.get(index(at)) for at in range(len(items))) == bits(items)


@law
def test_push(kind, data):
    (items, storage), value = kind.draw(data), data.draw(kind.values)
    assert holds(storage.push(value), [*items, value])
    assert holds(storage, items)


@law
def test_set(kind, data):
    (items, storage), value = kind.draw(data, 1), data.draw(kind.values)
    at = data.draw(st.integers(0, len(items) - 1))
    assert holds(storage.set(at, value), [*items[:at], value, *items[at + 1 :]])
    assert holds(storage, items)


@law
def test_copy_at(kind, data):
    (items, source), (earlier, out) = kind.draw(data, 1), kind.draw(data)
    at = data.draw(st.integers(0, len(items) - 1))
    copied = source.copy_at(at, out)
    assert holds(copied, [*earlier, items[at]])
    assert copied == out.push(source.get(at))
    if kind.dtype in (Fraction, Decimal):
        assert copied.get(len(earlier)) is items[at]


@law
def test_append_slice_clamps(kind, data):
    (items, source), (earlier, out) = kind.draw(data), kind.draw(data)
    start, stop = data.draw(NATURALS), data.draw(NATURALS)
    assert holds(source.append_slice(start, stop, out), earlier + items[start:stop])
    assert holds(out, earlier)


@law
def test_gather(kind, data):
    items, source = kind.draw(data, 1)
    places = data.draw(st.lists(st.integers(0, len(items) - 1)))
    gathered = source.gather(len(places), places.__getitem__)
    assert holds(gathered, [items[at] for at in places])
    assert gathered == reduce(lambda out, at: source.copy_at(at, out), places, kind.of([]))


@law
def test_foldl_is_the_counted_fold(kind, data):
    items, storage = kind.draw(data)
    folded = storage.foldl(lambda seen, value: [*seen, value], [])
    counted = reduce(lambda seen, at: [*seen, storage.get(at)], range(len(storage)), [])
    assert bits(folded) == bits(counted) == bits(items)


@law
def test_of_fn_is_pushes_from_any_capacity(kind, data):
    items, _ = kind.draw(data)
    made = Storage.of_fn(len(items), items.__getitem__, kind.dtype)
    assert holds(made, items)
    assert made == reduce(
        Storage.push, items, Storage.empty(kind.dtype, data.draw(st.integers(0, 8)))
    )


@law
def test_storages_are_equal_exactly_when_their_bits_are(kind, data):
    items, storage = kind.draw(data, 1)
    changed = [data.draw(kind.values), *items[1:]]
    assert (storage == kind.of(changed)) == (bits(items) == bits(changed))
    assert storage == kind.of(items) == copy.deepcopy(storage)
    assert hash(storage) == hash(kind.of(items))
    assert storage != kind.of(items[1:])


@law
def test_no_operation_changes_what_another_holder_sees(kind, data):
    held, tensors = [kind.draw(data)], []
    for action in data.draw(st.lists(st.sampled_from("pppssssatr"), min_size=10, max_size=40)):
        items, storage = held[-data.draw(st.just(1) | st.integers(1, len(held)))]
        value = data.draw(kind.values)
        if action == "p" or not items:
            held.append(([*items, value], storage.push(value)))
        elif action == "s":
            at = data.draw(st.integers(0, len(items) - 1))
            held.append(([*items[:at], value, *items[at + 1 :]], storage.set(at, value)))
        elif action == "a":
            others, source = held[data.draw(st.integers(0, len(held) - 1))]
            held.append((items + others[:3], source.append_slice(0, 3, storage)))
        elif action == "t":
            tensors.append((items, tl.tensor(storage).numpy()))
        else:
            assert holds(storage, items)
    assert all(holds(storage, items) for items, storage in held)
    assert all(bits(array) == bits(items) for items, array in tensors)


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1, max_size=50))
@settings(max_examples=10)
def test_the_loop_of_a_compiled_kernel_is_the_plain_fold(values):
    long = tl.tensor(np.resize(np.float32(values), 9000))
    assert long.sum().numpy() == long.storage.foldl(np.add, np.float32(0))
