"""The ieee provider gives the reference provider's bits, and asks the processor for no rounding."""

import ctypes
import ctypes.util
import platform

import numpy as np
import pytest
from scalar_programs import operands, same_bits
from test_against_pytorch import CASES, our_results

import torchlean as tl
from torchlean import nn, optim
from torchlean.backends import use

COMPLEX = ("complex", "complex parameter")


@pytest.mark.parametrize("name", [name for name in CASES if name not in COMPLEX])
def test_every_op_and_layer_with_its_gradient(name):
    with use("ieee_cpu"):
        found = our_results(CASES[name], "eager")
    for ours, plain in zip(found, our_results(CASES[name], "eager"), strict=True):
        if plain.dtype == np.float64:  # the C library's functions are not correctly rounded
            np.testing.assert_allclose(ours, plain, 1e-9, strict=True)
        else:
            assert same_bits(ours, plain)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_edge_values(dtype):
    def results(x, y):
        rows = x.reshape(43, 7)
        return [
            *(x + y, x - y, x * y, x / y, x % y, x // y, x.sqrt(), x.floor(), x.relu()),
            *(x < y, x <= y, x == y, x.maximum(y), x.to("bool"), x.to("float16"), x.to("float64")),
            *(rows.max(1), rows.argmax(1), rows.sum(1), rows._op("top_k_mask", k=3), rows @ rows.T),
            x.where(x.abs() < 1000, 0).to("int32").to(dtype),
        ]

    x, y = map(tl.tensor, operands(dtype))
    with use("ieee_cpu"):
        found = results(x, y)
    for number, (ours, plain) in enumerate(zip(found, results(x, y), strict=True)):
        assert same_bits(ours, plain.numpy()), number


def test_complex_numbers_are_refused():
    with use("ieee_cpu"), pytest.raises(tl.InputError, match="float16, float32 and float64 only"):
        tl.tensor([1j]) * 2


@pytest.mark.parametrize("execution", ["eager", "typed-graph"])
def test_200_adam_steps_end_in_the_same_weights(execution):
    x = tl.rand(64, 6, seed=1) * 2 - 1
    y = (x * x).sum(1, True)

    def weights(profile, steps):
        model = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 1))
        trainer = tl.Trainer(model, nn.mse_loss, optim.Adam(), profile=profile, execution=execution)
        trainer.fit(x, y, steps=steps, batch_size=16)
        return [weight.numpy().tobytes() for weight in model.parameters()]

    assert weights("ieee_cpu", 200) == weights("checked_cpu", 200) != weights("checked_cpu", 199)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the mode's number is x86's")
def test_the_processors_rounding_mode_changes_nothing():
    libm, upward = ctypes.CDLL(ctypes.util.find_library("m")), 0x800
    x, model = tl.rand(2, 3, 6, 6, seed=0), nn.Sequential(nn.Conv2d(3, 4, 3), nn.MaxPool2d(2))

    def loss(v):
        return model(v).log_softmax(1)[:, [0, 0, 2]].sin().square().sum()

    def gradient(profile):
        with use(profile):
            return tl.grad(loss)(x).numpy().tobytes()

    nearest = gradient("checked_cpu")
    libm.fesetround(upward)
    try:
        software, hardware = gradient("ieee_cpu"), gradient("checked_cpu")
    finally:
        libm.fesetround(0)
    assert software == nearest != hardware
