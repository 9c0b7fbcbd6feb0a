"""Compiled kernels give the bits of each op's plain meaning, however they are fused and split."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import torchlean as tl
from torchlean import _llvm
from torchlean.backends._native import _engine, _loops, _matmul
from torchlean.ops._execute import run_nodes
from torchlean.runtime._replay import Replay

EDGES = np.float32([0, -0.0, 1, -1, 1e-45, -1e-39, 3e38, -3e38, np.inf, -np.inf, np.nan, 0.5])


def bits(array):
    """Which NaN comes out is left open."""
    return np.where(array != array, np.nan, array).astype(array.dtype).tobytes()


def assert_plain_bits(function, *inputs):
    graph = tl.trace(function, *inputs)
    found = Replay(graph).run(*map(tl.tensor, inputs))
    for ours, plain in zip(found, run_nodes(graph, inputs), strict=True):
        assert (ours.shape, ours.dtype) == (plain.shape, plain.dtype)
        assert bits(ours.numpy()) == bits(plain)


def rough(random, *shape):
    """Of many magnitudes, so that any other order of a sum would show."""
    return np.float32(random.normal(size=shape) * 2.0 ** random.integers(-6, 6, shape))


def random_program(seed):
    def program(x):
        random, values = np.random.default_rng(seed), [x]
        for _ in range(12):
            a, b = values[-1], values[random.integers(len(values))]
            axis, step = int(random.integers(a.ndim)), int(random.choice([-2, -1, 1, 2, 3]))
            if b.numel() != a.numel():
                b = b.sum()
            b = b.reshape(a.shape) if b.ndim else b
            moves = [
                lambda a=a, b=b: a * b - a,
                lambda a=a, b=b: a.where(a < b, b.tanh()),
                lambda a=a, b=b: (a + b).relu(),
                lambda a=a, axis=axis: a - a.max(axis, True),
                lambda a=a, axis=axis: a + a.sum((0, axis), True),
                lambda a=a, axis=axis: a.transpose(axis, 0),
                lambda a=a: a.reshape(a.shape[::-1]),
                lambda a=a, axis=axis, step=step: a.transpose(0, axis)[::step],
                lambda a=a, axis=axis: tl.cat([a, -a], axis) if a.numel() < 20_000 else a,
                lambda a=a: (a @ a.mT).tanh() if a.numel() < 20_000 else a,
                lambda a=a, axis=axis: a.softmax(axis),
            ]
            values.append(moves[random.integers(len(moves))]())
        return values[-1], values[6]

    return program


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_and_their_gradients(seed, monkeypatch):
    monkeypatch.setenv("TORCHLEAN_NUM_THREADS", str(1 + seed % 3))
    random, program = np.random.default_rng(seed), random_program(seed)
    x = rough(random, *random.integers(1, 36, 3))
    gradient = tl.grad(lambda x: program(x)[0].square().sum())
    assert_plain_bits(lambda x: (program(x), gradient(x)), x)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (1, 300, 70), (9, 1030, 5), (97, 129, 1), (131, 257, 203), (67, 9, 259)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matmul_in_every_layout(threads, sizes, dtype, monkeypatch):
    monkeypatch.setenv("TORCHLEAN_NUM_THREADS", str(threads))
    (rows, depth, columns), random = sizes, np.random.default_rng(0)
    shapes = (rows, depth), (depth, rows), (depth, columns), (columns, depth)

    def products(a, at, b, bt):
        return a @ b, at.T @ b, a @ bt.T, at.T @ bt.T, a[::-1] @ b[:, ::2]

    assert_plain_bits(products, *(rough(random, *shape).astype(dtype) for shape in shapes))


@pytest.mark.parametrize("threads", [1, 3])
def test_a_convolutional_step(threads, monkeypatch):
    monkeypatch.setenv("TORCHLEAN_NUM_THREADS", str(threads))
    random = np.random.default_rng(0)
    steps = {"dilation": (1, 1), "padding": ((1, 1), (1, 1))}

    def loss(x, weight):
        y = x._op("conv", weight, groups=1, stride=(1, 1), **steps).relu()
        return y._op("max_pool", kernel=(3, 3), stride=(2, 2), **steps).square().sum()

    inputs = rough(random, 7, 5, 23, 37), rough(random, 19, 5, 3, 3)
    assert_plain_bits(tl.value_and_grad(loss, (0, 1)), *inputs)


def test_zeros_infinities_subnormals_and_nans():
    def everything(a, b):
        unary = a.exp(), a.log(), a.tanh(), a.erf(), a.sqrt(), a.relu(), a.floor(), a.abs(), -a
        binary = a + b, a * b, a / b, a < b, a <= b, a == b, a.maximum(b), a @ b, a.to("bool")
        pairs = tl.stack([a.expand(12, 12), b.expand(12, 12)])
        return *unary, *binary, pairs.sum(0), pairs.max(0)

    assert_plain_bits(everything, EDGES[:, None], EDGES[None])


@pytest.mark.parametrize("source", ["bool", "uint8", "int16", "int64", "uint64", "float64"])
def test_casts(source):
    values = np.array([0, 1, 200, -7, 2**40 + 1, 2**62 + 12345]).astype(source)
    targets = "bool", "int8", "uint32", "int64", "float32", "float64"
    with np.errstate(invalid="ignore"):
        assert_plain_bits(lambda x: [x.to(target) for target in targets], values)


def test_no_fused_multiply_add():
    a = np.full((32, 2), 1 + 2.0**-12, np.float32)
    b = a.T * np.float32([[1], [-1]])
    graph = tl.trace(lambda a, b: (a @ b, a[:, 0] * b[0] + a[:, 1] * b[1]), a, b)
    assert not any(out.numpy().any() for out in Replay(graph).run(tl.tensor(a), tl.tensor(b)))


@pytest.mark.parametrize("vector_bytes", [16, 32])
def test_narrower_processors(vector_bytes, monkeypatch):
    narrow = _llvm.host()._replace(vector_bytes=vector_bytes, registers=16)
    for module in (_loops, _matmul):
        monkeypatch.setattr(module, "host", lambda: narrow)
    x = rough(np.random.default_rng(0), 37, 45)
    assert_plain_bits(lambda x: (x @ x.T).softmax(-1) @ x, x)


def test_a_long_chain_and_one_that_doubles_its_paths():
    def chains(x):
        long, doubling = x, x
        for _ in range(1500):
            long = long * 0.999 + 1
        for _ in range(40):
            doubling = doubling[1:] + doubling[:-1]
        return long, doubling

    assert_plain_bits(chains, rough(np.random.default_rng(0), 50))


def test_outputs_that_are_inputs_constants_or_each_other():
    x = np.float32([1, 2, 3])
    assert_plain_bits(lambda x: (x, x + 1, x + 1, tl.ones(2), x.reshape(3, 1), x[0]), x)


@pytest.mark.parametrize("wrong", [-1, 3, 2**40])
def test_an_index_out_of_range_is_an_error_and_the_plan_survives(wrong):
    x, good = tl.tensor([1.0, 2.0, 3.0]), tl.tensor([2, 2])
    for function in (lambda x, i: x.gather(0, i), tl.grad(lambda x, i: x.gather(0, i).sum())):
        replay = Replay(tl.trace(function, x, good))
        with pytest.raises(tl.InputError, match=f"index {wrong} is out of range .* size 3"):
            replay.run(x, tl.tensor([0, wrong]))
        assert replay.run(x, good)[0].tolist() == function(x, good).tolist()


def test_state_moves_only_on_commit():
    state = [tl.tensor([1.0]), tl.tensor([2.0]), tl.tensor([5.0])]
    graph = tl.trace(lambda a, b, c, x: (b, a + x, c, a * c), *state, state[0])
    replay, x = Replay(graph, state), tl.tensor([10.0])
    first = replay.run(x)
    assert replay.run(x)[0].item() == 5
    replay.commit()
    replay.commit()
    assert [item.item() for item in replay.state()] == [2, 11, 5]
    assert (replay.run(x)[0].item(), first[0].item()) == (10, 5)
    with pytest.raises(tl.InputError, match=r"float32 \[1\] where it was given float32 \[2\]"):
        replay.run(tl.ones(2))


def test_callers_on_several_threads_and_in_a_forked_child(monkeypatch):
    monkeypatch.setenv("TORCHLEAN_NUM_THREADS", "3")
    x = tl.tensor(rough(np.random.default_rng(0), 301, 299))

    def work(_):
        return (x @ x.T).softmax(0).numpy().tobytes()

    expected = work(0)
    with ThreadPoolExecutor(4) as callers:
        assert set(callers.map(work, range(40))) == {expected}
    if hasattr(os, "fork"):
        if not (child := os.fork()):
            os._exit(work(0) != expected)
        assert os.waitpid(child, 0)[1] == 0


def test_a_bad_thread_count_is_refused(monkeypatch):
    monkeypatch.setenv("TORCHLEAN_NUM_THREADS", "many")
    with pytest.raises(tl.InputError, match="TORCHLEAN_NUM_THREADS must be a positive integer"):
        Replay(tl.trace(lambda x: x + 1, 1.0))


@pytest.mark.parametrize("seed", range(12))
def test_convolutions_read_their_windows_in_place(seed, monkeypatch):
    monkeypatch.setenv("TORCHLEAN_NUM_THREADS", str(1 + seed % 3))
    random, rank, groups = np.random.default_rng(seed), 1 + seed % 3, 1 + seed % 2

    def each(low, high):
        return tuple(random.integers(low, high, rank).tolist())

    padding = tuple(zip(each(0, 3), each(0, 3), strict=True))
    geometry = {"stride": each(1, 2 + seed // 8), "dilation": each(1, 3), "padding": padding}
    x = rough(random, 3, 5 * groups, *each(5, 60 // rank))
    weight = rough(random, 7 * groups, 5, *each(1, 4))

    def loss(x, weight):
        return x._op("conv", weight, groups=groups, **geometry).square().sum()

    assert_plain_bits(tl.value_and_grad(loss, (0, 1)), x, weight)


@pytest.mark.parametrize("seed", range(9))
def test_strided_convolutions_of_whole_batches(seed, monkeypatch):
    monkeypatch.setenv("TORCHLEAN_NUM_THREADS", str(1 + seed % 3))
    random, rank, groups = np.random.default_rng(seed), 1 + seed % 3, 1 + seed // 7

    def each(low, high):
        return tuple(random.integers(low, high, rank).tolist())

    padding = tuple(zip(each(0, 1 + seed % 2 * 2), each(0, 1 + seed % 2), strict=True))
    geometry = {"stride": each(2, 4), "dilation": each(1, 3), "padding": padding}
    x = rough(random, (8, 16, 11)[seed // 3], 8, *each(5, 30 // rank))
    weight, bias = rough(random, 6, 8 // groups, *each(1, 4)), rough(random, 6)

    def loss(x, weight, bias):
        return x._op("conv", weight, bias, groups=groups, **geometry).square().sum()

    assert_plain_bits(tl.value_and_grad(loss, (0, 1, 2)), x, weight, bias)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_transposed_copies(threads, dtype, monkeypatch):
    monkeypatch.setenv("TORCHLEAN_NUM_THREADS", str(threads))

    def copies(x):
        turned = [x.permute(axes) for axes in itertools.permutations(range(3))]
        return *turned, x[::-2, 1:].T, x[0].T, tl.cat([x.T, x.T], 1)

    assert_plain_bits(copies, rough(np.random.default_rng(0), 17, 131, 67).astype(dtype))


def test_an_eager_op_keeps_its_bits_once_it_is_compiled(monkeypatch):
    def everything(a, b):
        unary = a.exp(), a.tanh(), a.sqrt(), a.relu(), a.abs(), a.expand(12, 12).T, a[::-1]
        binary = a + b, a / b, a < b, a.where(a == b, b), a.maximum(b), a @ b
        return [bits(item.numpy()) for item in (*unary, *binary, a.to("float64"), a.to("bool"))]

    operands = tl.tensor(EDGES[:, None]), tl.tensor(EDGES[None])
    first, compiled, compile_call = everything(*operands), [], _engine.compile_call
    monkeypatch.setattr(_engine, "compile_call", lambda *a: compiled.append(a) or compile_call(*a))
    for _ in range(300):
        everything(*operands)
    assert len(compiled) >= 10
    assert everything(*operands) == first
