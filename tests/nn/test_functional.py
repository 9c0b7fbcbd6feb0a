"""`nn.functional` against PyTorch's, in value and gradient; and layers as plain data."""

import copy
import pickle

import numpy as np
import pytest
import torch
from layer_cases import LAYER_CASES

import torchlean as tl
from torchlean import nn, optim
from torchlean.nn import functional, models

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return np.float32(3 * RANDOM.normal(size=shape))


def spatial(rank):
    x, weight = normal(2, 4, *[5] * rank), normal(4, 2, *[2] * rank)
    return [
        (f"conv{rank}d", x, weight, normal(4), 2, 1, 1, 2),
        (f"conv_transpose{rank}d", x[0], weight, None, 2, 1, 1),
        (f"max_pool{rank}d", x[0], 2),
        (f"avg_pool{rank}d", x, 3, 2, 1),
        (f"adaptive_avg_pool{rank}d", x, 3),
        (f"dropout{rank}d", x, 0.5, False),
        ("interpolate", x, 7),
        ("interpolate", x, None, 1.7, ("linear", "bilinear", "trilinear")[rank - 1]),
    ]


X, Y, LABELS = normal(3, 4), normal(3, 4), np.array([0, 3, 1])
SHARES = np.float32(RANDOM.uniform(size=(2, 3, 4)))
OF_ONE = "celu elu gelu glu hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish normalize"
OF_ONE += " relu relu6 selu sigmoid silu softplus softsign tanh"
OF_TWO = "cosine_similarity huber_loss l1_loss linear mse_loss smooth_l1_loss"
CALLS = [
    *((name, X) for name in OF_ONE.split()),
    *((name, X, Y) for name in OF_TWO.split()),
    *(call for rank in (1, 2, 3) for call in spatial(rank)),
    *((name, X, 0) for name in ("softmax", "log_softmax", "dropout")),
    *((name, X, LABELS) for name in ("cross_entropy", "nll_loss")),
    *((name, *SHARES) for name in ("binary_cross_entropy", "binary_cross_entropy_with_logits")),
    ("kl_div", X, SHARES[0]),
    ("prelu", X, normal(4)),
    ("prelu", X[0], normal(1)),
    ("interpolate", SHARES, 9, None, "linear", True),
    ("interpolate", SHARES, None, 0.6),
    ("embedding", LABELS, X.T, -1),
    ("layer_norm", X, (4,), normal(4), normal(4)),
    ("rms_norm", X, (4,), normal(4)),
    ("group_norm", SHARES, 3, normal(3), normal(3)),
    ("one_hot", LABELS, 5),
    ("pad", X, (1, 2)),
    ("scaled_dot_product_attention", SHARES, SHARES, SHARES, None, 0.0, True),
]


def test_every_function_has_a_sample():
    assert {name for name, *_ in CALLS} == set(functional.__all__)


@pytest.mark.filterwarnings("ignore:reduction")
@pytest.mark.parametrize("call", CALLS, ids=lambda call: call[0])
def test_value_and_gradient(call):
    name, *given = call
    theirs = [torch.tensor(item) if isinstance(item, np.ndarray) else item for item in given]
    places = [at for at, item in enumerate(given) if getattr(item, "dtype", None) == np.float32]
    sources = [theirs[at].requires_grad_() for at in places]
    ours, expected = getattr(functional, name), getattr(torch.nn.functional, name)(*theirs)
    np.testing.assert_allclose(ours(*given), expected.detach(), 1e-4, 1e-4, strict=True)
    if places:
        gradients = tl.grad(lambda *given: ours(*given).square().sum(), places)(*given)
        wanted = torch.autograd.grad(expected.square().sum(), sources)
        for found, gradient in zip(gradients, wanted, strict=True):
            np.testing.assert_allclose(found, gradient, atol=1e-4 * (1 + gradient.abs().max()))


@pytest.mark.parametrize(
    ("name", "shape", "whole"),
    [
        ("Dropout", (9, 8, 3), 3),
        ("Dropout1d", (9, 8, 3), 2),
        ("Dropout1d", (60, 3), 1),
        ("Dropout2d", (9, 8, 3, 2), 2),
        ("Dropout3d", (9, 8, 3, 2, 2), 2),
    ],
)
def test_dropout_takes_whole_channels(name, shape, whole):
    layer, x = getattr(nn, name)(0.5).initialize(0), np.ones(shape, np.float32)
    theirs = getattr(torch.nn, name)(0.5)(torch.tensor(x))
    for found in (layer(x), getattr(functional, name.lower())(x, 0.5), theirs):
        channels = found.numpy().reshape(*shape[:whole], -1)
        assert set(channels.ravel()) == {0, 2}
        assert (channels == channels[..., :1]).all()
        assert (channels != channels[..., :1, :]).any()
    assert layer.eval()(x).tolist() == x.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: functional.conv2d(SHARES, normal(2, 3, 2)), "does not fit"),
        (lambda: functional.max_pool3d(SHARES, 2), "3 axes"),
        (lambda: functional.prelu(X, normal(3)), "3 slopes"),
        (lambda: functional.glu(X, 0), "halves"),
        (lambda: functional.interpolate(SHARES, 3, 2.0), "either"),
        (lambda: functional.interpolate(SHARES, 3, mode="bilinear"), "does not fit"),
        (lambda: functional.dropout2d(X[0]), "2 axes"),
        (lambda: nn.MSELoss(reduction="average"), "reduction"),
        (lambda: nn.Hardtanh(1, 0), "above"),
        (lambda: nn.LeakyReLU(np.nan), "finite"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tl.InputError, match=message):
        call()


def test_every_layer_can_be_pickled():
    for name, case in LAYER_CASES.items():
        if isinstance(case.ours, nn.Module) and "<locals>" not in type(case.ours).__qualname__:
            twin = pickle.loads(pickle.dumps(original := copy.deepcopy(case.ours)))
            assert repr(twin(*case.inputs)) == repr(original(*case.inputs)), name


def test_a_pickled_model_keeps_its_ties_and_leaves_the_seed_its_say():
    def build():
        sizes = {"width": 4, "num_heads": 1, "num_layers": 1}
        return models.CausalTransformer(5, 4, dropout=0.1, tie_weights=True, **sizes)

    def run(model):
        loss = nn.CrossEntropyLoss()
        trainer = tl.Trainer(model, lambda out, y: loss(out[:, 0], y), optim.SGD(0.1), seed=7)
        return [trainer.step(LABELS[:, None], LABELS) for _ in range(2)]

    original = build()
    twin = pickle.loads(pickle.dumps(original))
    assert run(twin) == run(original) == run(build())
    trained = pickle.loads(pickle.dumps(original))
    assert trained.head.weight.tolist() == original.embedding.weight.tolist()
    assert run(trained) == run(original)
