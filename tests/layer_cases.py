"""Sample uses of every layer and loss, beside PyTorch's own or a plain version in PyTorch."""

import warnings
from functools import partial

import layer_oracles as oracle
import numpy as np
import torch
from cases import Case, integers, normal, positive
from torch.nn import functional as F

import torchlean as tl
from torchlean import nn

torch.manual_seed(0)


def shaken(module):
    """Weights of 1 and biases of 0 would hide mistakes."""
    with torch.no_grad():
        for item in module.state_dict().values():
            if item.is_floating_point():
                item += 0.3 * torch.rand_like(item)
    return module


def built(build, *inputs, training=True):
    """For modules that are built alike from either library's `nn`."""
    return Case(build(nn).train(training), shaken(build(torch.nn)).train(training), inputs)


def layer(name, *arguments, on, training=True, **options):
    inputs = on if isinstance(on, tuple) else (on,)
    return built(lambda n: getattr(n, name)(*arguments, **options), *inputs, training=training)


def called(call, build, *inputs):
    """For a module that is not called on the inputs alone."""

    def wrapped(library):
        class Caller(library.Module):
            def forward(self, *given):
                return call(self.inner, *given)

        caller = Caller()
        caller.inner = build(library)
        return caller

    return built(wrapped, *inputs)


def function(name, *inputs, **options):
    return Case(partial(getattr(nn, name), **options), partial(getattr(F, name), **options), inputs)


def plain(ours, forward, *inputs):
    """`forward(weights, *inputs)` is the oracle, with our parameter names as keys."""

    class Oracle(torch.nn.Module):
        def forward(self, *given):
            return forward(dict(self.named_parameters()), *given)

    theirs = Oracle()
    for name, value in ours.state_dict().items():
        owner, (*path, last) = theirs, name.split(".")
        for part in path:
            if not hasattr(owner, part):
                owner.add_module(part, torch.nn.Module())
            owner = getattr(owner, part)
        owner.register_parameter(last, torch.nn.Parameter(torch.randn(value.shape) / 2))
    return Case(ours, theirs, inputs)


def probabilities(*shape):
    return positive(*shape) / 3.1


def blocked(*shape):
    """Each row keeps its first entry."""
    return (integers(2, *shape) * np.arange(shape[-1])) > 0


def dqn(loss, **options):
    def theirs(q, actions, rewards, following, dones):
        target = rewards + 0.9 * following.amax(1) * ~dones
        return loss(q[torch.arange(len(q)), actions], target.detach())

    inputs = normal(6, 3), integers(3, 6), normal(6), normal(6, 3), np.arange(6) % 3 == 0
    return Case(partial(nn.dqn_loss, gamma=0.9, **options), theirs, inputs)


def row_weighted(target):
    def theirs(x, y, rows):
        return (F.cross_entropy(x, y, reduction="none") * rows).sum() / rows.sum()

    def ours(x, y, rows):
        return nn.cross_entropy(x, y, row_weight=rows)

    return Case(ours, theirs, (normal(4, 3), target, positive(4)))


def class_weighted(name, *inputs, **options):
    def of(library):
        def loss(x, y):
            weight = (torch if library is F else tl).tensor([0.5, 2.0, 1.0])
            return getattr(library, name)(x, y, weight, **options)

        return loss

    return Case(of(nn), of(F), inputs)


def weighted_logit_loss(loss, x, y, weight, positives):
    return loss(x, y, weight.detach(), reduction="sum", pos_weight=positives.detach())


def with_state(lstm, x, h, c):
    with warnings.catch_warnings(action="ignore"):  # PyTorch says which kernel it falls back to
        return lstm(x, (h, c))


def encoder_stack(n):
    block = n.TransformerEncoderLayer(4, 2, 6, 0.0, "gelu", batch_first=True, norm_first=True)
    return n.TransformerEncoder(block, 2, n.LayerNorm(4), enable_nested_tensor=False)


ROWS, IMAGES, SEQUENCES = normal(3, 4), normal(2, 2, 5, 4), normal(3, 2, 4)
LINES, VOLUMES = normal(2, 2, 7), normal(2, 2, 3, 4, 3)
ONE_ROW_BLOCKED = np.array([[1, 0, 1], [0, 0, 0], [1, 1, 1]], bool)
FUTURE = ~np.tri(3, dtype=bool)
ONE_HOT = np.eye(3, dtype=np.float32)[[2, 0, 0, 1]]

DENSE = {
    "Linear": layer("Linear", 4, 3, on=SEQUENCES),
    "Embedding": layer("Embedding", 4, 3, -1, on=np.array([[3, 0, 1], [1, 1, 3]])),
    "MLP": Case(
        nn.MLP(4, 5, 2, activation="tanh"),
        torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 2)),
        (ROWS,),
    ),
    **{
        head.__name__: plain(
            head((2, 4), 3), lambda w, x: F.linear(x.flatten(1), *w.values()), SEQUENCES
        )
        for head in (nn.ClassifierHead, nn.RegressorHead)
    },
    "LoRA": plain(
        nn.LoRA(nn.Linear(4, 3), 2, alpha=3),
        lambda w, x: oracle.dense(w, "base", x) + 1.5 * x @ (w["lora_B"] @ w["lora_A"]).T,
        ROWS,
    ),
    "MixtureOfExperts": plain(
        nn.MixtureOfExperts(4, [nn.Linear(4, 2) for _ in range(3)], 2), oracle.experts, ROWS
    ),
}

ACTIVATIONS = {
    **{name: layer(name, on=ROWS) for name in ("ReLU", "SiLU", "GELU", "Sigmoid", "Tanh")},
    **{
        name: layer(name, on=ROWS * 4)
        for name in (
            *("GLU", "Hardsigmoid", "Hardswish", "LogSigmoid", "Mish", "ReLU6", "SELU"),
            "Softsign",
        )
    },
    **{name: layer(name, 0.3, on=ROWS) for name in ("CELU", "ELU", "Hardtanh", "LeakyReLU")},
    "PReLU": layer("PReLU", 4, on=ROWS),
    **{
        f"Dropout{rank}d at rest": layer(f"Dropout{rank}d", on=ROWS, training=False)
        for rank in (1, 2, 3)
    },
    "Upsample": layer("Upsample", 7, mode="linear", on=SEQUENCES),
    "GELU by tanh": layer("GELU", "tanh", on=ROWS),
    "Softplus": layer("Softplus", 2.0, on=ROWS),
    "Softmax": layer("Softmax", 1, on=SEQUENCES),
    "LogSoftmax": layer("LogSoftmax", 0, on=SEQUENCES),
    "safe_log": Case(nn.safe_log, lambda x, eps: (F.softplus(x) + eps).log(), (ROWS, positive())),
    "masked_softmax": Case(
        nn.masked_softmax, oracle.masked_softmax, (normal(2, 3, 3), ONE_ROW_BLOCKED)
    ),
    "top_k_mask": Case(
        lambda x: x * nn.top_k_mask(x, 2, 0), lambda x: x * (x >= x.topk(2, 0).values[-1]), (ROWS,)
    ),
    "dropout": Case(
        lambda x, key: nn.dropout(x, 0.25, seed=key),
        lambda x, key: x * (torch.from_dlpack(tl.rand(3, 4, seed=int(key))) < 0.75) / 0.75,
        (ROWS, np.array(5)),
    ),
    "Dropout at rest": layer("Dropout", on=ROWS, training=False),
}

SPATIAL = {
    "Conv1d": layer("Conv1d", 2, 4, 2, 1, "same", 3, 2, padding_mode="circular", on=LINES[0]),
    "Conv2d": layer("Conv2d", 2, 3, (3, 2), (2, 1), 1, on=IMAGES),
    "Conv3d": layer("Conv3d", 2, 1, 2, padding=(1, 0, 0), bias=False, on=VOLUMES),
    "conv of rank 4": Case(
        nn.conv, oracle.conv4d, (normal(1, 2, 3, 2, 3, 2), normal(2, 2, 2, 1, 2, 2))
    ),
    "ConvTranspose1d": layer("ConvTranspose1d", 2, 4, 3, 1, 1, 1, 2, dilation=2, on=LINES),
    "ConvTranspose2d": layer("ConvTranspose2d", 2, 3, (3, 2), 2, (1, 0), (1, 0), on=IMAGES),
    "ConvTranspose3d": layer("ConvTranspose3d", 2, 1, 2, on=VOLUMES[0]),
    "MaxPool1d": layer("MaxPool1d", 2, 3, 1, 2, ceil_mode=True, on=LINES),
    "MaxPool2d": layer("MaxPool2d", 2, on=IMAGES),
    "MaxPool3d": layer("MaxPool3d", 2, 1, on=VOLUMES[0]),
    "AvgPool1d": layer("AvgPool1d", 3, 2, 1, on=LINES),
    "AvgPool2d": layer("AvgPool2d", 3, 2, 1, True, False, on=IMAGES),
    "AvgPool3d": layer("AvgPool3d", 2, ceil_mode=True, on=VOLUMES),
    "AdaptiveAvgPool1d": layer("AdaptiveAvgPool1d", 3, on=LINES),
    "AdaptiveAvgPool2d": layer("AdaptiveAvgPool2d", (1, 2), on=IMAGES),
    "AdaptiveAvgPool3d": layer("AdaptiveAvgPool3d", 1, on=VOLUMES),
    "GlobalAvgPool": Case(nn.GlobalAvgPool(), lambda x: x.mean((2, 3)), (IMAGES,)),
    "smooth_max_pool": Case(
        lambda x: [nn.smooth_max_pool(x, 3, 2, 1, beta=beta) for beta in (40, -2)],
        lambda x: [oracle.smooth_max(x, beta) for beta in (40, -2)],
        (LINES,),
    ),
}

NORMALIZATION = {
    "BatchNorm1d": layer("BatchNorm1d", 4, on=normal(5, 4)),
    "BatchNorm2d": layer("BatchNorm2d", 2, on=IMAGES),
    "BatchNorm2d at rest": layer("BatchNorm2d", 2, on=IMAGES, training=False),
    "BatchNorm3d": layer("BatchNorm3d", 2, 0.1, None, False, False, on=VOLUMES, training=False),
    "InstanceNorm1d": layer("InstanceNorm1d", 2, on=LINES[0]),
    "InstanceNorm2d": layer("InstanceNorm2d", 2, affine=True, on=IMAGES),
    "InstanceNorm3d": layer("InstanceNorm3d", 2, 0.1, 0.1, True, True, on=VOLUMES, training=False),
    "GroupNorm": layer("GroupNorm", 2, 4, on=normal(2, 4, 3)),
    "LayerNorm": layer("LayerNorm", (2, 4), on=SEQUENCES),
    "LayerNorm without bias": layer("LayerNorm", 4, bias=False, on=ROWS),
    "RMSNorm": layer("RMSNorm", 4, on=SEQUENCES),
}

SEQUENCE = {
    "RNN": layer("RNN", 4, 3, 2, on=(SEQUENCES, normal(2, 2, 3))),
    "RNN with ReLU": layer("RNN", 4, 3, 1, "relu", False, on=ROWS),
    "GRU": layer("GRU", 4, 3, batch_first=True, bidirectional=True, on=SEQUENCES),
    "GRU reset before": plain(nn.GRU(4, 3, reset_after=False), oracle.gru, SEQUENCES),
    "LSTM": layer("LSTM", 4, 3, 2, batch_first=True, bidirectional=True, on=SEQUENCES),
    "LSTM projected": called(
        with_state,
        lambda n: n.LSTM(4, 3, proj_size=2),
        *(ROWS, normal(1, 2), normal(1, 3)),
    ),
    "selective_scan": Case(
        nn.selective_scan,
        oracle.scan,
        (normal(2, 5, 2), positive(2, 5, 2) / 3, -positive(2, 3), *normal(2, 2, 5, 3), normal(2)),
    ),
    "Mamba": plain(nn.Mamba(2, 3, 2), oracle.mamba, normal(2, 3, 2)),
    "attention, causal": function(
        "scaled_dot_product_attention", *normal(3, 2, 2, 3, 4), is_causal=True
    ),
    "attention with a blocked row": function(
        "scaled_dot_product_attention", *normal(3, 2, 3, 4), ONE_ROW_BLOCKED, scale=0.3
    ),
    "attention with a bias": function(
        "scaled_dot_product_attention", ROWS, normal(5, 4), normal(5, 2), normal(3, 5)
    ),
    "MultiheadAttention": called(
        lambda attend, x, padding, mask: attend(x, x, x, padding, attn_mask=mask),
        lambda n: n.MultiheadAttention(4, 2),
        *(SEQUENCES, blocked(2, 3), blocked(4, 3, 3)),
    ),
    "MultiheadAttention across": called(
        lambda attend, *given: attend(*given[:3], None, True, given[3], False),
        lambda n: n.MultiheadAttention(4, 2, 0.0, False, True, True, 3, 2, True),
        *(SEQUENCES, normal(3, 5, 3), normal(3, 5, 2), normal(2, 5)),
    ),
    "MultiheadAttention rotary": plain(
        nn.MultiheadAttention(8, 2, rotary=nn.RotaryPositions(4)),
        oracle.rotary_attention,
        *normal(3, 3, 8),
    ),
    "TransformerEncoderLayer": layer(
        "TransformerEncoderLayer", 4, 2, 6, 0.0, on=(SEQUENCES, FUTURE, blocked(2, 3))
    ),
    "TransformerEncoder": called(
        lambda encode, x, mask: encode(x, mask, is_causal=True),
        encoder_stack,
        *(normal(2, 3, 4), FUTURE),
    ),
    "LearnedPositions": plain(nn.LearnedPositions(5, 4), lambda w, x: x + w["weight"][:3], ROWS),
    "SinusoidalPositions": Case(nn.SinusoidalPositions(5), oracle.sinusoids, (normal(2, 3, 5),)),
    "RotaryPositions": Case(nn.RotaryPositions(4), oracle.rotary, (normal(2, 3, 4),)),
    "RotaryPositions by halves": Case(
        nn.RotaryPositions(4, interleaved=False), partial(oracle.rotary, interleaved=False), (ROWS,)
    ),
}

STRUCTURE = {
    "Sequential": built(
        lambda n: n.Sequential(n.Flatten(), n.Linear(8, 6), n.Identity(), n.Unflatten(1, (2, -1))),
        SEQUENCES,
    ),
    "Residual": plain(
        nn.Residual(nn.Linear(4, 4)), lambda w, x: x + oracle.dense(w, "body", x), ROWS
    ),
    "SummedBranches": plain(
        nn.SummedBranches(nn.Linear(4, 4), nn.Tanh()),
        lambda w, x: oracle.dense(w, "0", x) + x.tanh(),
        ROWS,
    ),
    "Reshape": Case(nn.Reshape((2, -1)), lambda x: x.reshape(3, 2, 2), (ROWS,)),
    "Sum": Case(nn.Sum(1), lambda x: x.sum(1), (SEQUENCES,)),
    "MapLeading": Case(nn.MapLeading(nn.Flatten()), lambda x: x.flatten(2), (IMAGES,)),
    "pad": function("pad", IMAGES, pad=(1, -1, 0, 2), value=0.5),
    "pad by reflection": function("pad", IMAGES, pad=(2, 1, 0, 3), mode="reflect"),
    "pad by repetition": function("pad", LINES, pad=(2, -1), mode="replicate"),
    "one_hot": Case(
        lambda x, i: x * nn.one_hot(i, 4), lambda x, i: x * F.one_hot(i, 4), (ROWS, integers(4, 3))
    ),
}

LOSSES = {
    "mse_loss": function("mse_loss", ROWS, normal(3, 4)),
    "mse_loss weighted": Case(
        lambda x, y, w: nn.mse_loss(x, y, weight=w),
        lambda x, y, w: F.mse_loss(x, y, weight=w.expand(3, 4)),
        (ROWS, normal(3, 4), positive(3, 1)),
    ),
    "huber_loss": function("huber_loss", ROWS, normal(3, 4), reduction="none", delta=0.7),
    "cross_entropy": function("cross_entropy", normal(4, 3), integers(3, 4)),
    "cross_entropy one-hot": function("cross_entropy", normal(4, 3), ONE_HOT, reduction="sum"),
    "cross_entropy by class": class_weighted(
        "cross_entropy", normal(2, 3, 2), np.array([[0, -100], [2, 1]]), label_smoothing=0.2
    ),
    "cross_entropy soft": class_weighted(
        "cross_entropy", normal(2, 3, 2), probabilities(2, 3, 2), label_smoothing=0.2
    ),
    "cross_entropy by row": row_weighted(integers(3, 4)),
    "cross_entropy one-hot by row": row_weighted(ONE_HOT),
    "cross_entropy of sequences": Case(
        partial(nn.cross_entropy, reduction="none", dim=-1),
        lambda x, y: F.cross_entropy(x.mT, y, reduction="none"),
        (SEQUENCES, integers(4, 3, 2)),
    ),
    "nll_loss": class_weighted("nll_loss", normal(4, 3), np.array([0, 1, 2, 1]), ignore_index=2),
    "nll_loss one-hot": Case(nn.nll_loss, lambda x, y: -(x * y).sum() / 4, (normal(4, 3), ONE_HOT)),
    "binary_cross_entropy": class_weighted("binary_cross_entropy", *probabilities(2, 2, 3)),
    "binary_cross_entropy_with_logits": Case(
        partial(weighted_logit_loss, nn.binary_cross_entropy_with_logits),
        partial(weighted_logit_loss, F.binary_cross_entropy_with_logits),
        (ROWS * 30, probabilities(3, 4), positive(3, 1), positive(4)),
    ),
    **{
        name: layer(name, on=(ROWS, ROWS[::-1] + 0.1))
        for name in ("MSELoss", "L1Loss", "HuberLoss")
    },
    "SmoothL1Loss": layer("SmoothL1Loss", beta=0.4, reduction="sum", on=(ROWS, ROWS * 2)),
    "KLDivLoss": layer("KLDivLoss", reduction="batchmean", log_target=True, on=(ROWS, -ROWS)),
    **{
        name: layer(name, torch.tensor([1.0, 2, 3, 4]), on=(ROWS, np.array([0, 3, 1])))
        for name in ("CrossEntropyLoss", "NLLLoss")
    },
    **{
        name: layer(name, torch.tensor([1.0, 2, 3]), on=(0.2 + ONE_HOT / 2, ONE_HOT[::-1].copy()))
        for name in ("BCELoss", "BCEWithLogitsLoss")
    },
    "ppo_loss": Case(
        nn.ppo_loss,
        oracle.ppo,
        (normal(9, 3) / 3, normal(9), integers(3, 9), normal(9) / 3 - 1, normal(9), normal(9)),
    ),
    "dqn_loss": dqn(F.mse_loss),
    "dqn_loss by Huber": dqn(F.huber_loss, huber_delta=1.0),
}

LAYER_CASES = DENSE | ACTIVATIONS | SPATIAL | NORMALIZATION | SEQUENCE | STRUCTURE | LOSSES
