"""PyTorch's layers and common tensor functions, each with the shape of an input."""

import torch
from torch import nn
from torch.nn import functional as F
from torch_draws import Use

ROW, SEQUENCE, IMAGE, VOLUME = (2, 6), (1, 4, 6), (1, 4, 5, 6), (1, 2, 3, 4, 4)
BY_RANK = {1: SEQUENCE, 2: IMAGE, 3: VOLUME}
ORDER = torch.tensor([[2, 0, 1], [1, 5, 3]])


def holding(layer, call):
    use = Use(lambda x: call(layer, x), [])
    use.layer = layer
    return use


def twice(layer):
    return holding(layer, lambda f, x: f(x, x.flip(-1) * 0.5))


def first(layer):
    return holding(layer, lambda f, x: f(x)[0])


def written(x):
    y = x.clone()
    y[:, 1:3] = x[:, :2] * 2
    return y


def put(x):
    y = x.clone()
    y[:, torch.tensor([4, 1])] = x[:, :2]
    return y


_ACTIVATIONS = (
    "CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid "
    "Mish PReLU RReLU ReLU ReLU6 SELU SiLU Sigmoid Softplus Softshrink Softsign Tanh Tanhshrink "
    "AlphaDropout Dropout FeatureAlphaDropout Flatten"
)
_PADS = "CircularPad ReflectionPad ReplicationPad ZeroPad"
_FUNCTIONS = (
    "abs acos asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 floor frac log1p "
    "nan_to_num round sign sin sinh square tan trunc tril triu std var norm prod"
)


def _of_rank(rank):
    shape, channels = BY_RANK[rank], BY_RANK[rank][1]
    arguments = {
        **dict.fromkeys([*_PADS.split(), "AdaptiveMaxPool", "MaxPool"], (2,)),
        **dict.fromkeys(["Conv", "ConvTranspose"], (channels, 2, 2)),
        **dict.fromkeys(["BatchNorm", "InstanceNorm"], (channels,)),
        "AdaptiveAvgPool": (1,),
        "AvgPool": (3, 2, 1, True, False),
        "ConstantPad": (1, 0.5),
        "Dropout": (),
        "LPPool": (2, 2),
    }
    return {
        f"{name}{rank}d": (getattr(nn, f"{name}{rank}d")(*given), shape)
        for name, given in arguments.items()
    }


def layers():
    torch.manual_seed(0)
    functions = {
        **{name: getattr(torch, name) for name in _FUNCTIONS.split()},
        "acosh": lambda x: (x + 3).acosh(),
        "log2": lambda x: (x + 3).log2(),
        "log10": lambda x: (x + 3).log10(),
        "power of a number": lambda x: 2**x,
        "power of tensors": lambda x: (x + 3) ** x,
        "argmax": lambda x: x.argmax(1),
        "argmin": lambda x: x.argmin(1),
        "as integers": lambda x: (x * 9).long().float(),
        "computed index": lambda x: x[0][x.argmax(1)],
        "cumsum": lambda x: x.cumsum(1),
        "diagonal": torch.diagonal,
        "einsum": lambda x: torch.einsum("ij,kj->ik", x, x),
        "fmod": lambda x: torch.fmod(x, 0.3),
        "gather": lambda x: x.gather(1, ORDER),
        "index_put": put,
        "logaddexp": lambda x: torch.logaddexp(x[0], x[1]),
        "logical_xor": lambda x: torch.logical_xor(x > 0, x > 0.4).float(),
        "logsumexp": lambda x: x.logsumexp(1),
        "normalize": F.normalize,
        "normalize in L1": lambda x: F.normalize(x, 1),
        "one_hot": lambda x: F.one_hot(x.argmax(1), 6).float(),
        "remainder": lambda x: x % 0.3,
        "repeat_interleave": lambda x: x.repeat_interleave(2, 1),
        "roll": lambda x: x.roll(2, 1),
        "scatter": lambda x: x.scatter(1, ORDER, x[:, :3] * 2),
        "scatter_add": lambda x: x.scatter_add(1, ORDER, x[:, :3]),
        "slice assignment": written,
        "sort": lambda x: x.sort(1)[0],
        "tile": lambda x: x.tile(2, 2),
        "topk": lambda x: x.topk(2)[0],
        "unfold": lambda x: x.unfold(1, 3, 2),
        "var_mean": lambda x: torch.var_mean(x, 1)[0],
    }
    decoder = nn.TransformerDecoderLayer(6, 2, 4, batch_first=True)
    return {
        **{name: (getattr(nn, name)(), ROW) for name in _ACTIVATIONS.split()},
        **{name: (getattr(nn, name)(1), ROW) for name in ("LogSoftmax", "Softmax", "Softmin")},
        **{name: (first(getattr(nn, name)(6, 2)), SEQUENCE) for name in ("GRU", "LSTM", "RNN")},
        **{name: (getattr(nn, name)(6, 2), ROW) for name in ("GRUCell", "Linear", "RNNCell")},
        **{name: (getattr(nn, name)(6), ROW) for name in ("LayerNorm", "RMSNorm")},
        **{name: (getattr(nn, name)(2), IMAGE) for name in ("ChannelShuffle", "PixelShuffle")},
        **{name: (getattr(nn, name)(2), IMAGE) for name in ("LocalResponseNorm", "Unfold")},
        **{name: (twice(getattr(nn, name)()), ROW) for name in ("CosineSimilarity", "L1Loss")},
        **{name: (twice(getattr(nn, name)()), ROW) for name in ("PairwiseDistance", "MSELoss")},
        **_of_rank(1),
        **_of_rank(2),
        **_of_rank(3),
        "Bilinear": (twice(nn.Bilinear(6, 6, 2)), ROW),
        "Embedding": (holding(nn.Embedding(6, 2), lambda f, x: f(x.argmax(1))), ROW),
        "Fold": (nn.Fold((3, 4), 2), SEQUENCE),
        "GroupNorm": (nn.GroupNorm(2, 4), IMAGE),
        "LSTMCell": (first(nn.LSTMCell(6, 2)), ROW),
        "PixelUnshuffle": (nn.PixelUnshuffle(2), (1, 2, 4, 6)),
        "PReLU by channel": (nn.PReLU(4), IMAGE),
        "Softmax2d": (nn.Softmax2d(), IMAGE),
        "Threshold": (nn.Threshold(0.1, 2), ROW),
        "TransformerDecoderLayer": (twice(decoder), (1, 2, 6)),
        "TransformerEncoderLayer": (nn.TransformerEncoderLayer(6, 2, 4), (2, 1, 6)),
        "Unflatten": (nn.Unflatten(1, (2, 3)), ROW),
        "Upsample": (nn.Upsample((7, 8), mode="bicubic"), IMAGE),
        "UpsamplingBilinear2d": (nn.UpsamplingBilinear2d((7, 8)), IMAGE),
        "UpsamplingNearest2d": (nn.UpsamplingNearest2d(scale_factor=2), IMAGE),
        **{name: (Use(function, []), ROW) for name, function in functions.items()},
    }
