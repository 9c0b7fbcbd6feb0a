"""Kernels of PyTorch that the nodes they become do not cover on their own."""

import numpy as np
import pytest
import torch
from models import prop
from torch import nn
from torch_draws import Use

import torchlean as tl
from torchlean.ir._graph import graph_digest, without_notes


def equal_weights(module, value):
    for parameter in module.parameters():
        nn.init.constant_(parameter, value)
    return module


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"scale_factor": 1.2}, (1, 1, 4)),
        ({"scale_factor": 2.1}, (1, 1, 4, 4)),
        ({"scale_factor": 1.2}, (1, 1, 4, 4)),
        ({"scale_factor": 2.1, "mode": "nearest-exact"}, (1, 1, 4, 4)),
        ({"scale_factor": 2.1}, (1, 5, 4, 4, 4)),
    ],
)
def test_the_nearest_element_is_the_one_that_pytorch_takes(options, shape):
    x, module = (
        torch.arange(np.prod(shape), dtype=torch.float32).reshape(shape),
        nn.Upsample(**options),
    )
    try:
        graph = tl.from_torch(module, x)
    except tl.InputError:
        assert not torch.equal(module(x), module(x.to(memory_format=torch.channels_last_3d)))
    else:
        assert graph(x).tolist() == module(x).tolist()


KERNELS = {
    "bilinear": (
        nn.Upsample(size=28, mode="bilinear", align_corners=True),
        np.indices((1, 1, 14, 14)).sum(0) % 2,
    ),
    "adaptive pool": (nn.AdaptiveAvgPool2d(3), np.full((1, 1, 50, 50), 0.7)),
    "power": (Use(torch.pow, [], 2.1), np.array([1e6])),
    "softplus": (nn.Softplus(threshold=100), np.array([95])),
    "softplus below its overflow": (nn.Softplus(threshold=100), np.array([50])),
    "lstm": (equal_weights(nn.LSTM(900, 2), 1e-3), np.full((2, 1, 900), 0.7)),
    "gru": (equal_weights(nn.GRU(900, 2), 1e-3), np.full((2, 1, 900), 0.7)),
}


@pytest.mark.parametrize("name", KERNELS)
def test_the_kernels_result_is_inside_the_bounds(name, tmp_path):
    module, x = KERNELS[name][0], np.float32(KERNELS[name][1])
    leaves = torch.utils._pytree.tree_leaves(module(torch.tensor(x)))
    result = np.concatenate([leaf.detach().numpy().ravel() for leaf in leaves])
    graph = tl.from_torch(module, x)
    tl.save(graph, tmp_path / "m.graph")
    for form in (graph, tl.load(tmp_path / "m.graph"), tl.trace(graph, x)):
        lower, upper = (end.ravel() for end in tl.bounds(form, x, x, method="ibp"))
        assert ((lower <= result) & (result <= upper)).all()
        assert name == "softplus" or (upper - lower < 1e-3 * (1 + abs(result))).all()
    assert graph_digest(graph) == graph_digest(without_notes(graph))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("module", "row", "unsafe"),
    [
        (nn.Upsample(scale_factor=3, mode="linear"), [1, 1, 0, 1], "(<= Y_7 0)"),
        (nn.Upsample(scale_factor=3, mode="linear"), [0, 3, 0, 0], "(<= Y_2 1)"),
        (nn.AvgPool1d(4, 1, 1, count_include_pad=False), [1, 1, 1, 1], "(<= Y_0 1)"),
    ],
)
def test_rounded_weights_prove_nothing_false_of_the_real_function(module, row, unsafe):
    graph = tl.from_torch(module, np.float32([[row]]))
    claim = prop(row, row, graph.output_size, unsafe)
    assert tl.verify(graph, claim, semantics="real").verdict != "unsat"


@pytest.mark.parametrize(
    ("function", "kernel"),
    [
        (lambda x: torch.baddbmm(x, x, x, alpha=0.3), "baddbmm"),
        (lambda x: nn.functional.multi_margin_loss(x[0], torch.tensor([0, 1])), "multi_margin"),
    ],
)
def test_a_kernel_of_unknown_rounding_runs_but_is_not_bounded(function, kernel, tmp_path):
    graph = tl.from_torch(Use(function, []), x := torch.rand(1, 2, 2))
    np.testing.assert_allclose(graph(x), function(x), 1e-5)
    with pytest.raises(tl.InputError, match=rf"aten\.{kernel}.* not covered"):
        tl.bounds(graph, x, x)
    tl.save(graph, tmp_path / "m.onnx")
    assert np.isfinite(tl.bounds(tmp_path / "m.onnx", x, x)).all()
