import copy
from fractions import Fraction

import numpy as np
import pytest
import torch
from test_against_pytorch import CASES, our_results
from torch.utils._python_dispatch import TorchDispatchMode

import torchlean as tl
from torchlean import nn, optim
from torchlean.backends import use

pytestmark = pytest.mark.usefixtures("cuda")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("name", CASES)
def test_parity_with_the_reference_provider(name, deterministic):
    case = CASES[name]
    with use("cuda"):
        eager, replayed = (our_results(case, mode) for mode in ("eager", "typed-graph"))
    for ours, again, plain in zip(eager, replayed, our_results(case, "eager"), strict=True):
        assert ours.tobytes() == again.tobytes()
        limit = 2 * case.tolerance * max(1.0, float(np.abs(plain).mean()))
        np.testing.assert_allclose(ours, plain, 2 * case.tolerance, limit, strict=True)


def test_transfers_keep_every_bit_and_arithmetic_is_correctly_rounded():
    a, b = np.random.default_rng(0).integers(2**32, size=(2, 50_000), dtype=np.uint32).view("f4")
    x = tl.tensor(a, device="cuda")
    assert x.numpy().tobytes() == x.to("cpu").numpy().tobytes() == a.tobytes()
    with np.errstate(all="ignore"):
        for ours, plain in ((x + b, a + b), (x - b, a - b), (x * b, a * b), (x / b, a / b)):
            same = ours.numpy().view(np.uint32) == plain.view(np.uint32)
            assert (same | np.isnan(ours.numpy()) & np.isnan(plain)).all()
        assert (x / 3).numpy()[~np.isnan(a)].tobytes() == (a / 3)[~np.isnan(a)].tobytes()


@pytest.mark.parametrize("seed", [0, 1, -1, 2**31, 2**63 - 1, -(2**63)])
def test_random_numbers_are_the_reference_providers(seed):
    with use("cuda"):
        drawn = tl.rand(50, 70, seed=seed)
    assert drawn.device == "cuda"
    assert drawn.storage == tl.rand(50, 70, seed=seed).storage


def test_ops_follow_their_tensors():
    x = tl.tensor([1.0, 2.0], device="gpu")
    result = (tl.tensor([3.0, 4.0]) * x + np.float32([1, 1])).reshape(2, 1)
    assert (result.device, result.tolist()) == ("cuda", [[4.0], [9.0]])
    assert x.to("cuda") is x
    assert copy.deepcopy(x).device == x.to("float64").device == "cuda"
    assert "device='cuda'" in repr(x)
    with use("aten_cpu"):
        assert [(item + 1).device for item in (x, x.to("cpu"))] == ["cuda", "cpu"]


def test_derivatives_and_traces_pass_through_a_transfer():
    def function(x):
        return (x.to("cuda") * x).sum().to("cpu")

    assert tl.grad(function)(tl.tensor([1.0, 2.0])).tolist() == [2, 4]
    assert tl.trace(function, [0.0, 0.0])([1.0, 2.0]).item() == 5


def test_a_scalar_with_no_encoding_runs_on_the_cpu_with_a_warning():
    thirds = tl.tensor([Fraction(1, 3)])
    with use("cuda"), pytest.warns(UserWarning, match="Fraction has no encoding on cuda"):
        square = thirds * thirds
    assert (square.device, square.item()) == ("cpu", Fraction(1, 9))
    with pytest.raises(tl.InputError, match="cuda cannot hold Fraction"):
        thirds.to("cuda")


@pytest.mark.parametrize("wrong", [3, -1, 2**40])
def test_a_bad_index_is_an_error_that_leaves_the_device_usable(wrong):
    values = tl.tensor(normal(2, 3, 1), device="cuda")
    indices = tl.tensor([[0, wrong, 1], [0, 0, 0]])
    for op, attributes in (("gather", {}), ("scatter_add", {"rows": 3})):
        with pytest.raises(tl.InputError, match=f"index {wrong} is out of range"):
            values._op(op, indices, **attributes)
    assert (values + 0).tolist() == values.tolist()


def test_deterministic_reductions_repeat(deterministic):
    x = tl.tensor(normal(2, 4, 12, 24, 24), device="cuda")
    crowded = tl.tensor(np.arange(x.numel()) % 7)
    window = {"kernel": (3,) * 3, "stride": (1,) * 3, "dilation": (1,) * 3}

    def reductions():
        functions = [
            lambda x: x.flatten()[crowded] * x.flatten(),
            lambda x: x._op("max_pool", padding=((1, 1),) * 3, **window),
            lambda x: x._op("avg_pool", padding=((1, 1),) * 3, **window),
            lambda x: x[:1, :, :1] * x + x.mean() + x.sum(2, True),
        ]
        return [tl.grad(lambda x, f=f: f(x).sin().sum())(x).storage for f in functions]

    first = reductions()
    assert all(reductions() == first for _ in range(4))
    assert not torch.are_deterministic_algorithms_enabled()


class Switches(TorchDispatchMode):
    """Reads the switches as each kernel starts, which shows them where no card would."""

    def __init__(self, read, *kernels):
        super().__init__()
        self.read, self.kernels, self.seen = read, kernels, []

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function.overloadpacket.__name__ in self.kernels:
            self.seen.append(self.read())
        return function(*arguments, **options or {})


def test_deterministic_mode_reaches_the_kernels(deterministic):
    def read():
        return torch.are_deterministic_algorithms_enabled() or torch.backends.cudnn.deterministic

    kernels = "index_add_", "convolution_backward", "max_pool2d_with_indices_backward"
    for wanted in (True, False):
        tl.backends.set_deterministic(wanted)
        for case in ("gather", "max pool", "conv"):
            with use("cuda"), Switches(read, *kernels) as switches:
                our_results(CASES[case], "eager")
            assert set(switches.seen) == {wanted}
            assert not read()


@pytest.mark.parametrize("owner", [torch.backends, torch.backends.cuda.matmul])
def test_products_keep_full_precision_and_the_users_settings_stay(owner):
    def read():
        return torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision

    fine = tl.full((8, 64, 16, 16), 1 + 2.0**-15).to("cuda")  # TF32 would round it to 1
    filters = tl.tensor(np.eye(64, dtype=np.float32))
    window = {"stride": (1, 1), "padding": ((0, 0),) * 2, "dilation": (1, 1), "groups": 1}

    def products():
        return fine.reshape(-1, 64) @ filters, fine._op("conv", filters[..., None, None], **window)

    before, own = read(), owner.fp32_precision
    try:
        owner.fp32_precision = "tf32"
        with torch.autocast(fine.storage.tensor.device.type):
            results = products()
        with Switches(read, "mm", "convolution") as switches:
            products()
        assert read() == ("tf32", "tf32")
    finally:
        owner.fp32_precision = own
    assert read() == before
    assert switches.seen == [("ieee", "ieee")] * 2
    assert all((result.numpy() == 1 + 2.0**-15).all() for result in results)


def trained(device, execution):
    model = nn.Sequential(
        *(nn.Conv2d(2, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.1), nn.LayerNorm(72), nn.Linear(72, 2)),
    )
    x = normal(32, 2, 6, 6)
    y = (x.sum((1, 2, 3)) > 0).astype(np.int64)
    trainer = tl.Trainer(
        model, nn.cross_entropy, optim.Adam(lr=1e-2), device=device, execution=execution
    )
    return [trainer.step(x, y) for _ in range(15)], list(model.parameters())


def test_training_follows_the_cpu_and_keeps_its_weights_on_the_device(deterministic):
    losses, weights = trained("cuda", "typed-graph")
    assert losses[-1] < losses[0] / 2
    assert {weight.device for weight in weights} == {"cuda"}
    assert losses == trained("cuda", "eager")[0]
    np.testing.assert_allclose(losses, trained("cpu", "typed-graph")[0], 1e-2)
