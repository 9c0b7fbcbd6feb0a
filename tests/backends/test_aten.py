"""What the table of cases does not ask of the aten provider."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from test_against_pytorch import CASES, our_results, with_gradients
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torchlean as tl
from torchlean.backends import use
from torchlean.backends._aten._engine import RULES
from torchlean.backends._route import route_of
from torchlean.ops._execute import run_nodes
from torchlean.ops._op import OPS, Op
from torchlean.runtime._replay import Replay


class Calls(TorchDispatchMode):
    """The name and the tensors, given and returned, of every kernel that PyTorch runs."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        found = tree_leaves([arguments, options, result])
        self.seen.append((str(function), [item for item in found if torch.is_tensor(item)]))
        return result

    def count(self, name):
        return sum(f".{name}." in called for called, _ in self.seen)


def both_modes(function, *arrays):
    inputs = list(map(tl.tensor, arrays))
    with use("aten_cpu"):
        results = function(*inputs), Replay(tl.trace(function, *inputs)).run(*inputs)
    return [[item.numpy() for item in outputs] for outputs in results]


def assert_exact(function, *arrays):
    """For small integers, whose sums are the same in any order."""
    kept = [array.copy() for array in arrays]
    expected = run_nodes(tl.trace(function, *arrays), kept)
    for found in both_modes(function, *arrays):
        for ours, plain in zip(found, expected, strict=True):
            np.testing.assert_array_equal(ours, plain, strict=True)


def whole(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def and_gradients(function):
    def results(*inputs):
        value, pull_back = tl.vjp(function, *inputs)
        return [value, *pull_back(whole(*value.shape))]

    return results


def test_every_primitive_has_a_kernel():
    primitives = {name for name, op in OPS.items() if type(op).expand is Op.expand}
    assert primitives - RULES.keys() == {"custom"}
    assert RULES.keys() <= OPS.keys()


@pytest.mark.parametrize("profile", ["blas_cpu", "aten_cpu"])
@pytest.mark.parametrize("name", CASES)
def test_the_two_modes_agree_in_bits(name, profile):
    with use(profile):
        eager, replayed = (our_results(CASES[name], mode) for mode in ("eager", "typed-graph"))
    assert [item.tobytes() for item in eager] == [item.tobytes() for item in replayed]


@pytest.mark.parametrize("name", [name for name in CASES if name != "custom"])
def test_host_and_device_tensors_never_meet(name, pretend_cuda, monkeypatch):
    function, inputs = with_gradients(CASES[name]), list(map(tl.tensor, CASES[name].inputs))
    graph = tl.trace(function, *inputs)
    pretend_cuda("meta")
    # The meta device has no values to check.
    monkeypatch.setattr("torchlean.backends._aten._layout.check_range", lambda indices, _: indices)
    with use("cuda"), Calls() as calls:
        results = Replay(graph).run(*inputs)
    for called, tensors in calls.seen:
        if called.split(".")[1] not in ("lift_fresh", "_to_copy", "to"):
            assert all(item.is_meta for item in tensors), called
    for result in results:
        assert result.storage.tensor.is_meta
        assert result.storage.tensor.shape == result.shape


def test_pytorchs_autograd_records_nothing(monkeypatch):
    def watched(work):
        saved = []
        hooks = torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None)
        with torch.enable_grad(), hooks, Calls() as calls:
            work()
        tensors = [item for _, found in calls.seen for item in found]
        return len(tensors), len(saved) + sum(item.requires_grad for item in tensors)

    def ours():
        with use("aten_cpu"):
            for case in ("conv", "max pool", "normalize rows", "softmax", "gelu", "matmul"):
                for mode in ("eager", "typed-graph"):
                    our_results(CASES[case], mode)
            tl.grad(lambda x: (x * x).sum())(taken_over)

    taken_over = tl.tensor(torch.ones(3, requires_grad=True))
    assert watched(lambda: torch.ones(3, requires_grad=True).exp())[1] > 0  # it would be seen
    monkeypatch.delattr(torch.autograd.Variable, "_execution_engine")
    seen, recorded = watched(ours)
    assert seen > 100
    assert recorded == 0


@pytest.mark.parametrize(
    ("case", "kernels"),
    [
        ("max pool", ["max_pool2d_with_indices"]),
        ("normalize rows", ["native_layer_norm", "native_layer_norm_backward"]),
        ("normalize channels", ["native_batch_norm", "native_batch_norm_backward"]),
    ],
)
def test_a_plan_shares_results_between_forward_and_backward(case, kernels):
    with use("aten_cpu"), Calls() as calls:
        our_results(CASES[case], "typed-graph")
    assert [calls.count(kernel) for kernel in kernels] == [1] * len(kernels)


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: (a * b).clamp(-9, 9),
    lambda a, b: -a,
    lambda a, b: a + 1,
    lambda a, b: a.relu(),
    lambda a, b: a.T,
    lambda a, b: a.detach(),
    lambda a, b: a.reshape(9).reshape(3, 3),
    lambda a, b: a[:1].expand(3, 3),
    lambda a, b: a.sum(0).expand(3, 3).reshape(1, 3, 3).reshape(3, 3),
    lambda a, b: a[::-1],
    lambda a, b: a[:1]._padded([(0, 2), (0, 0)]),
    lambda a, b: a[1:]._padded([(1, 0), (0, 0)]),
    lambda a, b: a[:, 1:]._padded([(1, 0)], 2),
    lambda a, b: a._op("reinterpret", to="int32")._op("reinterpret", to="float32"),
]
RECENT = st.integers(1, 4)


@settings(max_examples=3 * settings().max_examples)
@given(st.lists(st.tuples(st.sampled_from(STEPS), RECENT, RECENT), min_size=3, max_size=10), RECENT)
def test_writing_in_place_never_shows(steps, kept):
    def function(x, y):
        values = [x, y, tl.tensor(whole(3, 3)), x + y]
        for step, one, other in steps:
            values.append(step(values[-one], values[-other]))
        return [values[-1], values[-kept], x, y]

    assert_exact(function, whole(3, 3).T.copy(), -whole(3, 3))


def test_a_chain_allocates_once_and_the_pieces_of_a_split_share_a_buffer():
    def split(x):
        return sum((part * part).sum() for part in x.split(2))

    with use("aten_cpu"):
        chain = Replay(tl.trace(lambda x: (x * 2 + 1).exp() / 3, whole(6)))
        gradient = Replay(tl.trace(tl.grad(split), whole(6)))
    x = tl.tensor(whole(6))
    with Calls() as calls:
        chain.run(x)
    assert sum(name.endswith(".out") for name, _ in calls.seen) == 3
    with Calls() as calls:
        assert gradient.run(x)[0].tolist() == (2 * whole(6)).tolist()
    assert (calls.count("new_zeros"), calls.count("new_empty")) == (1, 0)


@st.composite
def windows(draw):
    rank = draw(st.integers(1, 4))

    def each(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    kernel, dilation = each(1, 3 if rank < 3 else 2), each(1, 2)
    padding = tuple(zip(each(0, 2), each(0, 2), strict=True))
    spans = zip(kernel, dilation, padding, each(0, 2), strict=True)
    size = tuple(max(1, (k - 1) * d + 1 - sum(pair)) + more for k, d, pair, more in spans)
    return size, kernel, {"stride": each(1, 2), "padding": padding, "dilation": dilation}


@given(windows(), st.integers(1, 2), st.integers(1, 2))
def test_any_convolution(window, groups, channels):
    size, kernel, geometry = window
    conv = and_gradients(lambda x, *rest: x._op("conv", *rest, groups=groups, **geometry))
    assert_exact(conv, whole(2, groups * channels, *size), whole(4, channels, *kernel), whole(4))


@given(windows(), st.sampled_from([(), (2,), (2, 3), (2, 1, 2)]), st.booleans())
def test_any_pooling(window, leading, deterministic):
    size, kernel, geometry = window
    x = whole(*leading, *size)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torchlean.backends._determinism._enabled", deterministic)
        assert_exact(and_gradients(lambda x: x._op("max_pool", kernel=kernel, **geometry)), x)

    def average(x):
        return [x._op("avg_pool", kernel=kernel, **geometry)]

    for found in both_modes(average, x):
        np.testing.assert_allclose(found[0], *run_nodes(tl.trace(average, x), [x]), atol=1e-6)


@pytest.mark.parametrize("axes", [(2,), (1, 2), (0, 2), (0, 1), (0, 1, 2)])
@pytest.mark.parametrize("weight", [(), (4,), (3, 1), (3, 4)])
@pytest.mark.parametrize("bias", [(4,), (3, 1)])
def test_any_normalization(axes, weight, bias):
    function = and_gradients(lambda x, *rest: x._op("normalize", *rest, axes=axes, eps=1e-5))
    arrays = [np.asarray(whole(*shape), float) for shape in ((2, 3, 4), weight, bias)]
    expected = run_nodes(tl.trace(function, *arrays), arrays)
    for found in both_modes(function, *arrays):
        for ours, plain in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, plain, atol=1e-9, strict=True)


@pytest.mark.parametrize("processor", ["Intel", "AMD"])
def test_large_products_of_any_layout(processor, monkeypatch):
    monkeypatch.setattr("torchlean.backends._aten._products._PROCESSOR", processor)
    route_of.cache_clear()

    def products(a, b, bias):
        lefts = a, a.T, a[:1].expand(160, 160), tl.cat([a, a], 1)[:, ::2]
        rights = b, b.T, b[:, :1].expand(160, 160), tl.cat([b, b], 1)[:, 1:161]
        biases = bias, bias[:1].expand(160), tl.cat([bias, bias])[::2], None
        layers = map(tl.nn.linear, lefts, rights, biases)
        return [*(left @ right for left in lefts for right in rights), *layers, a[None] @ b]

    assert_exact(products, whole(160, 160), whole(160, 161)[:, 1:].copy(), whole(160))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32", "int64", "uint32", "float16"])
def test_other_machine_types(dtype):
    def function(a, b):
        arithmetic = [a + b, a - b, a * b, abs(a), a.maximum(b), a < b, (a > 0).argmax(0)]
        products = [a @ b, a[0] @ b, a[None] @ b[0], a.sum(0), a.max(1), a.min(), a.argmax(1)]
        divided = [a // b, a % b] if dtype != "float16" else [tl.complex(a, b)]
        return [*arithmetic, *products, *divided, a._op("top_k_mask", k=2), a.to("float32")]

    assert_exact(function, whole(4, 4).astype(int).astype(dtype), np.tri(4, dtype=dtype))


def test_special_values():
    def function(x):
        grid = x[:, None]
        extremes = [grid.maximum(x), grid.minimum(x), grid.clamp(min=x), x.max(), x.argmax()]
        masks = [x._op("top_k_mask", k=3), grid == x, grid <= x]
        gemm = {"alpha": 1.0, "beta": 0.0, "transpose_a": False, "transpose_b": True}
        return [*extremes, *masks, x.relu(), grid / x, grid._op("gemm", grid, x, **gemm)]

    assert_exact(function, np.float32([1, -0.0, 0, np.inf, np.nan, -np.inf, 1]))


def test_tensors_without_elements():
    def results(x):
        found = x + 1, x.sum(0), x.T @ x, x.softmax(), x[::-1], tl.cat([x, x]), x.mean(1)
        return [item.tolist() for item in (*found, tl.ones(2, 3)[tl.zeros(0, dtype="int64")])]

    expected = results(tl.zeros(0, 3))
    with use("aten_cpu"):
        assert results(tl.zeros(0, 3)) == expected


def test_what_aten_cannot_do_is_an_input_error():
    with use("aten_cpu"), pytest.raises(tl.InputError, match="aten cannot run this"):
        tl.tensor([1j]).floor()
