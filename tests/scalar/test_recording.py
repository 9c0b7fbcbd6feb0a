import math

import numpy as np
import pytest
import torch
from scalar_programs import called, same_bits

import torchlean as tl
from torchlean import floats

X = tl.tensor([-2.0, 1.0, 3.0])
W = tl.tensor([[0.5, -1.0], [2.0, 0.25], [-0.5, 1.0]])
CONSUMED = "autograd: this recording has already been consumed or closed"


def power(x, n):
    return 1 if n == 0 else power(x, n - 1) * x


def halved(x):
    while x > 1 or x < -1:
        x = x / 2
    shared = x * x
    return shared + shared * 0.3


SCALAR = {
    "square": lambda v: v * v,
    "branch": lambda v: 0 if v < 0 else v * v,
    "guarded division": lambda v: -v if v == 0 else 2 / v - 1,
    "recurrence": lambda v: power(v, 6),
    "loop": halved,
    "extremes": lambda v: max(min(v, 2), -0.5 * v),
}


@pytest.fixture(params=["cpu", "cuda"])
def device(request, cuda):
    return request.param


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", SCALAR)
def test_scalar_functions_against_pytorch(name, dtype, device):
    function, random = SCALAR[name], np.random.default_rng(0)
    x, seed = np.append(random.normal(size=23) * 4, 0).astype(dtype), random.normal(size=24)
    result = tl.run(function, x.reshape(4, 6), device=device, grad=True)
    assert (result.device, result.value.device) == (device, device)
    assert same_bits(result.value, called(function, x).reshape(4, 6))
    gradient = result.backward(seed.reshape(4, 6))
    theirs = torch.tensor(x, requires_grad=True)
    sum(function(v) * weight for v, weight in zip(theirs, seed, strict=True)).backward()
    assert (gradient.dtype, gradient.device) == (dtype, device)
    np.testing.assert_allclose(gradient.numpy(), theirs.grad.reshape(4, 6), rtol=1e-5)


def test_tensor_functions_against_pytorch(device):
    def function(v, w):
        return ((v @ w).tanh().square() + (-v @ w).sigmoid() / 2 - (v @ w).relu()).sum()

    x = np.float32([[1, -2, 0.5], [0.25, 0, 1]])
    result = tl.run(lambda v: function(v, W), x, device=device, grad=True)
    theirs = torch.tensor(x, requires_grad=True)
    function(theirs, torch.tensor(W.tolist())).backward()
    assert result.value.shape == ()
    np.testing.assert_allclose(result.backward().numpy(), theirs.grad, rtol=1e-5)


def test_a_configured_format_keeps_whole_words(device):
    fine = floats.binary128(1) + 2.0**-100
    result = tl.run(lambda v: -v / 3 if v < 0 else v * v, [fine, -fine], device=device, grad=True)
    assert result.device == device
    assert result.backward().tolist() == [2 * fine, floats.binary128(-1) / 3]


def test_a_configured_format_has_fewer_ops_on_a_gpu(cuda):
    x = tl.tensor([1, 2], floats.binary16)
    assert tl.run(lambda v: v[::-1] / v - 1, x, device="cuda").tolist() == [1, -0.5]
    with pytest.raises(tl.InputError, match="sum is not available for binary16 on cuda"):
        tl.run(lambda v: v.sum(), x, device="cuda")


def test_captured_values_are_constants():
    assert (
        tl.run(lambda v: X[2] * v + np.float32(2) * v, X, grad=True).backward().tolist() == [5] * 3
    )
    assert tl.run(lambda v: v * X, X, grad=True).backward().tolist() == X.tolist()
    assert tl.run(lambda v: 4, X, grad=True).backward().tolist() == [0] * 3


def test_a_recording_is_used_once():
    def recorded():
        return tl.run(lambda v: v * v, [1.0, 2.0, 3.0], grad=True)

    used, closed, failed = recorded(), recorded(), recorded()
    assert used.backward().tolist() == [2, 4, 6]
    closed.close()
    closed.close()
    with pytest.raises(tl.InputError, match=r"the seed has shape \[1\], not \[3\]"):
        failed.backward([1.0])
    with recorded() as left:
        pass
    for result in (used, closed, failed, left):
        assert result.value.tolist() == [1, 4, 9]
        with pytest.raises(tl.InputError, match=CONSUMED):
            result.backward()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda v: math.exp(v), "a type conversion"),
        (lambda v: np.exp(v), "exp cannot"),
        (lambda v: np.float64(2) * v, "a conversion from float64"),
        (lambda v: v**2, r"\*\* cannot"),
        (lambda v: v * (v > 0), "a truth value"),
        (lambda v: power(v, int(v)), "a type conversion"),
        (lambda v: v.exp(), "exp cannot"),
        (lambda v: v.to("float64"), "a type conversion"),
        (lambda v: v.to("int64") * v, "a conversion"),
        (lambda v: v * float(v.sum()), "a conversion"),
        (lambda v: v if v.sum() > 0 else -v, "a branch"),
        (lambda v: v @ W, "ranks other than 2"),
    ],
)
def test_a_derivative_is_never_invented(function, message):
    line = function.__code__.co_firstlineno
    with pytest.raises(tl.InputError, match=rf"test_recording.py:\d+: .*{message}") as caught:
        tl.run(function, X, grad=True)
    assert f":{line}:" in str(caught.value)


def test_derivatives_and_traces_pass_through():
    def loss(x):
        return tl.zip(lambda a, b: a * b if a > 0 else b, tl.run(lambda v: v * 2, x), x).sum()

    assert tl.grad(loss)(X).tolist() == [1, 4, 12]
    assert tl.trace(lambda x: tl.run(lambda v: v * v + 1, x), X)(X).tolist() == [5, 2, 10]
