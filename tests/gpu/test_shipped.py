"""PyTorch's tensor cores stay within the envelopes of the short formats."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

import torchlean as tl

pytestmark = pytest.mark.gpu
LAYERS = {
    "linear": (lambda: torch.nn.Linear(512, 64), (16, 512)),
    "convolution": (lambda: torch.nn.Conv2d(64, 32, 1), (1, 64, 8, 8)),  # no Winograd for one tap
}


@pytest.fixture
def tensor_cores():
    matmul = torch.backends.cuda.matmul
    settings = [
        (matmul, "fp32_precision", "tf32"),
        (torch.backends.cudnn.conv, "fp32_precision", "tf32"),
        (matmul, "allow_fp16_reduced_precision_reduction", False),
        (matmul, "allow_bf16_reduced_precision_reduction", False),
    ]
    before = [(owner, name, getattr(owner, name)) for owner, name, _ in settings]
    for setting in settings:
        setattr(*setting)
    yield
    for setting in before:  # monkeypatch would try to delete them
        setattr(*setting)


@pytest.mark.usefixtures("tensor_cores")
@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("semantics", ["tf32", "float16", "bfloat16"])
def test_a_layer_stays_within_its_bounds(layer, semantics):
    torch.manual_seed(0)
    make, shape = LAYERS[layer]
    module = make().eval()
    graph = tl.from_torch(module, torch.zeros(shape))
    for x in (torch.randn(shape), torch.rand(shape), torch.full(shape, 1 + 2**-10 - 2**-23)):
        short = semantics != "tf32"
        with torch.autocast("cuda", getattr(torch, semantics)) if short else nullcontext():
            result = module.cuda()(x.cuda()).detach().double().cpu().numpy()
        lower, upper = tl.bounds(graph, x.numpy(), x.numpy(), method="ibp", semantics=semantics)
        assert np.isfinite(upper - lower).all()
        assert ((lower <= result) & (result <= upper)).all()
