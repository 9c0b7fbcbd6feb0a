"""A traced node is called after the user's layer."""

import numpy as np
import pytest

import torchlean as tl
from torchlean import nn


class Tower(nn.Module):
    def forward(self, x):
        return x._op("gemm", x.T @ x, alpha=2.0, beta=1.0, transpose_a=False, transpose_b=False)


def test_bounds_and_errors_name_the_layer():
    inner = nn.Sequential(nn.Linear(2, 2), nn.ReLU())
    assert list(tl.layer_bounds(nn.Sequential(inner, nn.Tanh()), [0, 0], [1, 1])) == [
        "0.0/gemm",
        "0.0/reshape",
        "0.1/relu",
        "1/tanh",
    ]
    with pytest.raises(tl.InputError, match="node '1/gemm'"):
        tl.certify(nn.Sequential(inner, Tower()), np.ones((1, 2)), [0], 0.1)
