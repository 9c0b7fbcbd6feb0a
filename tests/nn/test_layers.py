"""What the table of values and gradients cannot show: state, randomness and edges."""

import copy
import itertools
import math

import numpy as np
import pytest
import torch
from cases import normal
from layer_cases import LAYER_CASES, shaken
from torch.nn import functional as F

import torchlean as tl
from torchlean import nn
from torchlean.backends._profile import use


def test_every_layer_has_a_row_in_the_table():
    modules = [case.ours for case in LAYER_CASES.values() if isinstance(case.ours, nn.Module)]
    used = {type(part).__name__ for module in modules for part in module.modules()}
    layers = {name for name in nn.__all__ if name[0].isupper()}
    assert layers - used == {"Buffer", "Module", "ModuleDict", "Parameter"}


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("BatchNorm1d", {}, (4, 3)),
        ("BatchNorm2d", {"momentum": None}, (2, 3, 2, 2)),
        ("InstanceNorm1d", {"momentum": 0.3, "track_running_stats": True}, (2, 3, 5)),
    ],
)
def test_running_statistics_follow_pytorch(name, options, shape):
    ours, theirs = (getattr(library, name)(3, **options) for library in (nn, torch.nn))
    for training in (True, True, False, True):
        x = normal(*shape) * 3 + 1
        tl.grad(lambda layer, x: layer(x).sum())(ours.train(training), x)
        theirs.train(training)(torch.tensor(x))
        for key, expected in theirs.state_dict().items():
            np.testing.assert_allclose(ours.state_dict()[key], expected, 1e-5, 1e-6)


def test_tracing_leaves_the_statistics_and_the_key():
    model = nn.Sequential(nn.BatchNorm1d(3), nn.Dropout()).initialize(0)
    x = normal(8, 3)
    graph = tl.trace(model, x)
    assert model[0].num_batches_tracked.item() == 0
    assert graph(x).tolist() == model(x).tolist()


def test_dropout_draws_a_new_fair_mask_at_each_call():
    layer = nn.Dropout(0.25).initialize(0)
    first, second = (layer(tl.ones(20_000)).numpy() for _ in range(2))
    assert set(first) == {0, np.float32(4 / 3)}
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.015)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.25**2, abs=0.01)
    assert not nn.Dropout(1.0)(np.float32([1, np.inf])).numpy().any()
    assert nn.bernoulli_mask((9, 2), tl.tensor([0.0, 1.0]), seed=0).tolist() == [[0, 1]] * 9


def test_dropout_inside_layers_acts_in_training_only():
    x = normal(3, 2, 4)
    attention, rnn = nn.MultiheadAttention(4, 2, 0.5), nn.RNN(4, 4, 2, dropout=0.5)
    for layer, inputs in ((attention, (x, x, x, None, False)), (rnn, (x,))):
        assert layer(*inputs)[0].tolist() != layer(*inputs)[0].tolist()
        assert layer.eval()(*inputs)[0].tolist() == layer(*inputs)[0].tolist()


def test_both_modes_train_state_and_masks_to_the_same_bits():
    def trained(mode):
        model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        trainer = tl.Trainer(model, loss=nn.mse_loss, optimizer=tl.optim.SGD(0.1), execution=mode)
        trainer.fit(x, y, steps=4, batch_size=4)
        return {name: item.tolist() for name, item in model.state_dict().items()}

    x, y = normal(8, 3), normal(8, 1)
    eager = trained("eager")
    assert eager == trained("typed-graph")
    assert eager["1.num_batches_tracked"] == 4


def test_blocked_entries_are_exactly_zero_whatever_they_hold():
    x = np.float32([[np.nan, -1e30, np.inf], [np.nan, 1, 2]])
    mask = np.array([[False, True, False], [False, False, False]])
    assert nn.masked_softmax(x, mask).tolist() == [[0, 1, 0], [0, 0, 0]]
    gradient = tl.grad(lambda v: (nn.masked_softmax(v, mask) * [1, 2, 3]).sum())(x)
    assert not gradient.numpy().any()
    assert nn.masked_softmax(np.ones((2, 2)), [True, False], 0).tolist() == [[0.5, 0]] * 2


def test_a_query_that_may_look_nowhere_gives_zero():
    x = normal(1, 2, 4)
    attention = nn.MultiheadAttention(4, 2, bias=False, batch_first=True)
    for found in attention(x, x, x, key_padding_mask=[[True, True]]):
        assert not found.numpy().any()


def test_is_causal_applies_on_top_of_a_mask():
    x, allowed = normal(3, 4), np.array([True, False, True])
    both = nn.scaled_dot_product_attention(x, x, x, allowed & np.tri(3, dtype=bool))
    assert nn.scaled_dot_product_attention(x, x, x, allowed, True).tolist() == both.tolist()


def test_a_boolean_index_agrees_with_numpy():
    x = normal(2, 3, 4)
    for key in (x > 0, (..., x[0] > 0), (None, 1, [True, False, True])):
        assert tl.tensor(x)[key].tolist() == x[key].tolist()


def test_a_variance_is_real_and_never_negative():
    assert tl.tensor([1j, -1j]).var().item() == 2
    assert tl.tensor([1.0, 2.0]).var(correction=3).item() == math.inf


def test_top_k_breaks_ties_toward_the_lower_index():
    assert nn.top_k_mask([1.0, 2.0, 1.0, 1.0], 2).tolist() == [True, True, False, False]


def same_or_both_refuse(name, x, *arguments, **options):
    try:
        theirs = getattr(torch.nn, name)(*arguments, **options)
        expected = theirs(torch.tensor(x)).detach()
    except (RuntimeError, ValueError):
        with pytest.raises(tl.InputError):
            getattr(nn, name)(*arguments, **options)(x)
        return
    ours = getattr(nn, name)(*arguments, **options)
    ours.load_state_dict(theirs.state_dict())
    with use("aten_cpu"):  # nothing to compile, for hundreds of shapes
        np.testing.assert_allclose(ours(x), expected, 1e-5, 1e-5, strict=True)


def test_window_geometry_agrees_with_pytorch():
    for size, kernel, stride, padding in itertools.product((2, 5, 6), (1, 2, 3), (1, 2, 3), (0, 1)):
        x, window = normal(1, 2, size), (kernel, stride, padding)
        for ceil, flag in itertools.product((False, True), repeat=2):
            same_or_both_refuse("AvgPool1d", x, *window, ceil, flag)
            same_or_both_refuse("MaxPool1d", x, *window, 1 + flag, ceil_mode=ceil)
            same_or_both_refuse("ConvTranspose1d", x, 2, 1, *window, int(ceil), dilation=1 + flag)
        same_or_both_refuse("Conv1d", x, 2, 1, *window, 2, padding_mode="reflect")
        same_or_both_refuse("AdaptiveAvgPool1d", x, kernel * stride)


@pytest.mark.parametrize("length", [1, 2, 7, 12])
def test_mamba_agrees_with_transformers(length):
    from transformers.models.mamba.modeling_mamba import MambaConfig, MambaMixer

    theirs = shaken(MambaMixer(MambaConfig(hidden_size=4, state_size=3), 0))
    ours, x = nn.Mamba(4, 3), normal(2, length, 4)
    ours.load_state_dict(theirs.state_dict())
    np.testing.assert_allclose(ours(x), theirs(torch.tensor(x)).detach(), 1e-4, 1e-5)


@pytest.mark.parametrize(
    "layer", [nn.LearnedPositions(5, 4), nn.SinusoidalPositions(4), nn.RotaryPositions(4)]
)
def test_positions_continue_from_an_offset(layer):
    x = normal(5, 4)
    assert layer(x[2:], offset=2).tolist() == layer(x)[2:].tolist()


def test_lora_starts_as_its_base_and_merges():
    base, x = nn.Linear(4, 3).initialize(0), normal(2, 4)
    adapted = nn.LoRA(copy.deepcopy(base), 2, alpha=4)
    assert adapted(x).tolist() == base(x).tolist()
    assert list(dict(adapted.named_parameters())) == ["lora_A", "lora_B"]
    adapted.lora_B, adapted.base.bias = normal(3, 2), normal(3)
    np.testing.assert_allclose(adapted.merged()(x), adapted(x), 1e-5, 1e-5)


def test_without_top_k_every_expert_has_its_share():
    mixture, x = nn.MixtureOfExperts(4, [nn.Identity(), nn.Tanh()]), normal(3, 4)
    share = mixture.router(x).softmax(-1).numpy()
    expected = share[:, :1] * x + share[:, 1:] * np.tanh(x)
    np.testing.assert_allclose(mixture(x), expected, 1e-5, 1e-6)


def test_certain_probabilities_give_finite_losses_and_gradients():
    p, y = np.float32([0, 0, 1, 1]), np.float32([0, 1, 0, 1])
    expected = F.binary_cross_entropy(torch.tensor(p), torch.tensor(y), reduction="none")
    assert nn.binary_cross_entropy(p, y, reduction="none").tolist() == expected.tolist()
    assert np.isfinite(tl.grad(nn.binary_cross_entropy)(p, y)).all()


def test_a_barred_class_or_action_leaves_the_loss_finite():
    logits, one = np.float32([[0, -np.inf, 0]]), np.ones(1)
    assert float(nn.cross_entropy(logits, [0])) == pytest.approx(math.log(2))
    loss, gradient = tl.value_and_grad(nn.ppo_loss)(logits, one, [0], -math.log(2) * one, one, one)
    assert float(loss) == pytest.approx(-1 - 0.01 * math.log(2))
    assert np.isfinite(gradient).all()


def test_dqn_loss_on_a_worked_example():
    # The errors are 2 − (1 + 0.9·2.4) and 1.2 − 0.5.
    q, following = [[0.2, 2, 0.5], [1.2, 1, 0.5]], [[0.1, 2.4, 0.3], [1.1, 1.4, 0.3]]
    batch = q, [1, 0], [1, 0.5], following, [False, True]
    assert float(nn.dqn_loss(*batch, gamma=0.9)) == pytest.approx(0.9178)
    assert float(nn.dqn_loss(*batch, gamma=0.9, huber_delta=1)) == pytest.approx(0.4525)


def test_a_loss_keeps_the_inputs_precision_and_is_real():
    assert nn.mse_loss(tl.ones(2), tl.zeros(2, dtype="float64")).dtype == np.float32
    assert nn.mse_loss([3j, 0], [4, 0], reduction="sum").item() == 25
