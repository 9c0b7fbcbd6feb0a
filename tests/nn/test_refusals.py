import re

import numpy as np
import pytest

import torchlean as tl
from torchlean import nn
from torchlean.nn import models

Z = tl.zeros
SMALL = {"width": 4, "num_heads": 2, "num_layers": 1}


def attend(key=None, **options):
    x = Z(3, 2, 4)
    return nn.MultiheadAttention(4, 2)(x, x if key is None else key, x, **options)


REFUSALS = {
    "a mask of size 2 does not fit an axis of size 4": lambda: Z(3, 4)[None, ..., [True, False]],
    "a mask needs an axis": lambda: Z(3)[True],
    "a step other than 0": lambda: Z(3)[::0],
    "axis 1 comes after axis 0": lambda: nn.Flatten(1, 0)(Z(2, 3)),
    "at least one chunk": lambda: Z(3).chunk(0),
    "Linear: in_features must be an integer of at least 1, not 0": lambda: nn.Linear(0, 1),
    "out_features must be an integer of at least 1, not 2.0": lambda: nn.Linear(1, 2.0),
    "shape [2, 3] does not fit a weight of shape [1, 4]": lambda: nn.Linear(4, 1)(Z(2, 3)),
    "Sequential: it holds modules": lambda: nn.Sequential([nn.ReLU()]),
    "'train' cannot name a module": lambda: nn.ModuleDict({"train": nn.ReLU()}),
    "branch 1 must have shape [2, 4], not [2, 1]": lambda: nn.Residual(nn.Linear(4, 1))(Z(2, 4)),
    "it needs a branch": nn.SummedBranches,
    "approximate must be one of 'none', 'tanh', not 'fast'": lambda: nn.GELU("fast"),
    "activation must be one of 'relu'": lambda: nn.MLP(2, 2, 2, activation="swish"),
    "p must be in [0, 1], not nan": lambda: nn.Dropout(float("nan")),
    "groups (2) must divide in_channels (3)": lambda: nn.Conv2d(3, 4, 3, groups=2),
    "kernel_size must have 2 entries, not 3": lambda: nn.Conv2d(3, 4, (3, 3, 3)),
    "stride must be an integer of at least 1, not 0": lambda: nn.Conv1d(1, 1, 1, 0),
    "padding 'same' needs a stride of 1": lambda: nn.Conv1d(1, 1, 3, 2, "same"),
    "[1, 2, 5] does not fit weights [4, 3, 3]": lambda: nn.Conv1d(3, 4, 3)(Z(1, 2, 5)),
    "[5, 5] does not fit weights [1, 1, 3, 3]": lambda: nn.Conv2d(1, 1, 3)(Z(5, 5)),
    "output_padding must be less": lambda: nn.ConvTranspose1d(1, 1, 3, 2, 0, 2),
    "more than half the kernel": lambda: nn.MaxPool2d(2, padding=2),
    "it pools 2 axes after the channels": lambda: nn.AvgPool2d(2)(Z(4, 4)),
    "beta must be finite and not 0": lambda: nn.smooth_max_pool(Z(1, 1, 4), 2, beta=0),
    "more than one value a channel": lambda: nn.BatchNorm1d(3)(Z(1, 3)),
    "BatchNorm2d: it needs 4 axes": lambda: nn.BatchNorm2d(3)(Z(2, 3)),
    "input must have shape [N, 1], not [2, 3]": lambda: nn.BatchNorm1d(1)(Z(2, 3)),
    "input must have shape [..., 1], not [2, 3]": lambda: nn.LayerNorm(1)(Z(2, 3)),
    "eps must be finite and at least 0": lambda: nn.LayerNorm(1, -1.0),
    "num_groups (2) must divide num_channels (3)": lambda: nn.GroupNorm(2, 3),
    "index 3 is out of range": lambda: nn.Embedding(3, 2)(np.array([3])),
    "index -1 is out of range": lambda: nn.Embedding(3, 2)(np.array([-1])),
    "Embedding: indices must be integers, not float32": lambda: nn.Embedding(3, 2)(Z(2)),
    "padding_idx 3 is not one of 3 rows": lambda: nn.Embedding(3, 2, 3),
    "it has 2 positions, not 3": lambda: nn.LearnedPositions(2, 4)(Z(3, 4)),
    "head_dim must be even": lambda: nn.RotaryPositions(3),
    "num_heads (3) must divide embed_dim (4)": lambda: nn.MultiheadAttention(4, 3),
    "key must have shape [S, 2, 4], not [3, 1, 4]": lambda: attend(Z(3, 1, 4)),
    "attn_mask must have shape [4, 3, 3]": lambda: attend(attn_mask=Z(2, 3, 3)),
    "key_padding_mask must have shape [2, 3]": lambda: attend(key_padding_mask=Z(3, 2)),
    "Boolean or of floats, not int64": lambda: attend(attn_mask=np.eye(3, dtype=int)),
    "is_causal must be a bool": lambda: nn.scaled_dot_product_attention(*Z(3, 2, 2), None, 0.1),
    "the mask must be Boolean, not float32": lambda: nn.masked_softmax(Z(2), Z(2)),
    "the mask, of shape [1, 2], does not fit [2]": lambda: nn.masked_softmax(Z(2), Z(1, 2) == 0),
    "k = 3 does not fit": lambda: nn.top_k_mask(Z(2), 3),
    "input must have shape [L, N, 2], not [3, 1, 4]": lambda: nn.GRU(2, 2)(Z(3, 1, 4)),
    "hx must have shape [1, 2, 4], not [1, 1, 4]": lambda: nn.RNN(4, 4)(Z(3, 2, 4), Z(1, 1, 4)),
    "hx must be a pair": lambda: nn.LSTM(4, 4)(Z(3, 4), Z(2, 1, 4)),
    "the sequence is empty": lambda: nn.LSTM(4, 4)(Z(0, 4)),
    "proj_size must be less than hidden_size": lambda: nn.LSTM(4, 4, proj_size=4),
    "B must have shape [1, 2, 4]": lambda: nn.selective_scan(*Z(2, 1, 2, 3), Z(3, 4), Z(4), Z(4)),
    "it adapts a Linear, not a ReLU": lambda: nn.LoRA(nn.ReLU(), 1),
    "top_k is 2, but there are 1 experts": lambda: nn.MixtureOfExperts(2, [nn.ReLU()], 2),
    "reflect cannot add 2 to size 2": lambda: nn.pad(Z(2), (2, 0), "reflect"),
    "is not a pair for each last axis": lambda: nn.pad(Z(2), (1, 1, 1)),
    "index 2 is out of range": lambda: nn.one_hot([2], 2),
    "target must have shape [3, 1], not [3]": lambda: nn.mse_loss(Z(3, 1), Z(3)),
    "reduction must be one of": lambda: nn.mse_loss(Z(3), Z(3), reduction="max"),
    "the weight, of shape [3, 1], does not": lambda: nn.mse_loss(Z(3), Z(3), weight=Z(3, 1)),
    "cross_entropy: indices must be integers": lambda: nn.cross_entropy(Z(2, 3), Z(2)),
    "index 5 is out of range": lambda: nn.cross_entropy(Z(2, 3), [0, 5]),
    "index -2 is out of range": lambda: nn.nll_loss(Z(2, 3), [0, -2]),
    "with its classes along dim=1": lambda: nn.cross_entropy(Z(1, 2, 3), [[0, 0]]),
    "weight must have shape [3], not [2]": lambda: nn.cross_entropy(Z(2, 3), [0, 0], Z(2)),
    "values must have shape [1]": lambda: nn.ppo_loss(Z(1, 2), Z(1, 1), [0], *Z(3, 1)),
    "gamma must be": lambda: nn.dqn_loss(Z(1, 2), [0], Z(1), Z(1, 2), Z(1), gamma=2),
    "CNN: stage 2 leaves nothing of size [3, 3]": lambda: models.CNN((1, 3, 3), 2),
    "the channels and 1 to 3 sizes, not [8]": lambda: models.ResNet(8, 2),
    "sizes that 4 divides, not [6]": lambda: models.UNet((1, 6), 1),
    "patch_size [2] must divide the size [5]": lambda: models.ViT((1, 5), 2, patch_size=2, **SMALL),
    "hides none of 2 patches": lambda: models.MaskedAutoencoder((1, 4), patch_size=2, **SMALL),
    "CausalTransformer: num_heads (3) must divide width (4)": lambda: models.CausalTransformer(
        5, 4, **SMALL | {"num_heads": 3}
    ),
    "3 tokens exceed its context of 2": lambda: models.CausalTransformer(5, 2, **SMALL)(
        np.zeros((1, 3), int)
    ),
    "a prompt needs a token": lambda: models.CausalTransformer(5, 2, **SMALL).generate([], 1),
    "temperature must be": lambda: models.CausalTransformer(5, 2, **SMALL).generate(
        [0], 1, temperature=-1
    ),
    "cell must be one of 'rnn'": lambda: models.RecurrentModel(1, 2, 1, cell="elman"),
    "sizes needs 2 or more entries": lambda: models.KAN([3]),
    "a grid of [8] has at most [5] modes": lambda: models.FNO(8, modes=6),
    "a grid of [4] has at most [3] modes": lambda: models.FNO(8, modes=4)(Z(1, 4)),
    "time must have shape [2], not [3]": lambda: models.NoisePredictor((1, 4))(Z(2, 1, 4), Z(3)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_configuration_or_input_is_named(message):
    with pytest.raises(tl.InputError, match=re.escape(message)):
        REFUSALS[message]()
