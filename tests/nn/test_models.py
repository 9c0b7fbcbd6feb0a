import numpy as np
import pytest
import torch
from cases import integers, normal

import torchlean as tl
from torchlean import nn
from torchlean.nn import models

SMALL = {"width": 4, "num_heads": 2, "num_layers": 1, "feedforward": 8}
IMAGES, TOKENS = normal(2, 3, 4, 4), integers(5, 2, 4)


def gpt(**options):
    return models.CausalTransformer(5, 4, **SMALL | options)


SEQUENCE_MODELS = {
    "CausalTransformer": (lambda: gpt(num_layers=2, tie_weights=True), TOKENS, (2, 4, 5)),
    "CausalTransformer rotary": (lambda: gpt(positions="rotary", dropout=0.1), TOKENS, (2, 4, 5)),
    "CausalTransformer sinusoidal": (
        lambda: gpt(positions="sinusoidal", norm_first=False, activation=tl.Tensor.tanh),
        TOKENS,
        (2, 4, 5),
    ),
    "MambaModel": (lambda: models.MambaModel(5, width=4, num_layers=1), TOKENS, (2, 4, 5)),
    "RecurrentModel": (lambda: models.RecurrentModel(1, 3, 2), normal(2, 4, 1), (2, 4, 2)),
}
MODELS = SEQUENCE_MODELS | {
    "CNN": (lambda: models.CNN((3, 4, 4), 10, channels=4, stride=2), IMAGES, (2, 10)),
    "CNN of lines": (
        lambda: models.CNN((1, 9), 2, channels=(4, 4), padding=0, pool_size=1, hidden_features=8),
        normal(2, 1, 9),
        (2, 2),
    ),
    "ResNet": (
        lambda: models.ResNet((3, 4, 4), 10, channels=(4, 6), num_blocks=1),
        IMAGES,
        (2, 10),
    ),
    "ResNet of volumes": (
        lambda: models.ResNet((1, 2, 2, 2), 2, channels=4, batch_norm=False),
        normal(2, 1, 2, 2, 2),
        (2, 2),
    ),
    "ViT": (lambda: models.ViT((3, 4, 4), 10, patch_size=2, **SMALL), IMAGES, (2, 10)),
    "MaskedAutoencoder": (
        lambda: models.MaskedAutoencoder((3, 4, 4), patch_size=2, **SMALL),
        IMAGES,
        IMAGES.shape,
    ),
    "UNet": (lambda: models.UNet((3, 4, 4), 2, channels=(4, 6, 8)), IMAGES, (2, 2, 4, 4)),
    "NoisePredictor": (lambda: models.NoisePredictor((2, 4, 4), width=4), IMAGES, (2, 2, 4, 4)),
    "KAN": (lambda: models.KAN((7, 3, 1)), normal(5, 7), (5, 1)),
    "FNO": (lambda: models.FNO(16, width=4, num_blocks=1), normal(2, 16), (2, 16)),
    "FNO of planes": (lambda: models.FNO((4, 4), 3, 2, width=2, modes=2), IMAGES, (2, 2, 4, 4)),
    "Autoencoder": (lambda: models.Autoencoder((16, 8, 4)), normal(3, 16), (3, 16)),
    "Actor": (lambda: models.Actor(4, 2, hidden_features=8), normal(3, 4), (3, 2)),
    "Critic": (lambda: models.Critic(4, hidden_features=8), normal(3, 4), (3,)),
}


def test_every_builder_is_listed():
    assert {name.split()[0] for name in MODELS} == set(models.__all__)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_traces_and_every_parameter_learns(name):
    build, x, shape = MODELS[name]
    model, target = build().initialize(0), np.random.default_rng(0).normal(size=shape)
    gradients = tl.grad(lambda m: nn.mse_loss(m(x), target))(model)
    assert [name for name, item in gradients.items() if not np.abs(item).max() > 0] == []
    assert tl.trace(model.eval(), x)(x).tolist() == model(x).tolist()


@pytest.mark.parametrize("name", SEQUENCE_MODELS)
def test_an_output_depends_on_the_past_alone(name):
    build, x, _ = SEQUENCE_MODELS[name]
    model, changed = build().initialize(0).eval(), x.copy()
    changed[0, 2] = (x[0, 2] + 1) % 5
    differs = (model(x) != model(changed)).any(-1)
    assert differs.tolist() == [[False, False, True, True], [False] * 4]


@pytest.mark.parametrize("positions", ["learned", "sinusoidal", "rotary"])
def test_a_transformer_knows_the_order_of_its_tokens(positions):
    model = gpt(positions=positions).initialize(0)
    model.load_state_dict({name: item * 10 for name, item in model.state_dict().items()})
    one, other = model(np.array([[0, 1, 2, 3], [2, 1, 0, 3]]))[:, -1].numpy()
    assert np.abs(one - other).max() > 1e-3


def test_a_transformer_learns_to_count():
    model, x = gpt(width=8), (np.arange(5)[:, None] + np.arange(4)) % 5

    def loss(logits, tokens):
        return nn.cross_entropy(logits, tokens, dim=-1)

    trainer = tl.Trainer(model, loss=loss, optimizer=tl.optim.Adam(lr=0.02), seed=0)
    trainer.fit(x, (x + 1) % 5, steps=60, batch_size=5)
    assert model.generate([3], 7).tolist() == [3, 4, 0, 1, 2, 3, 4, 0]


@pytest.mark.parametrize("name", ["CausalTransformer rotary", "MambaModel"])
def test_greedy_tokens_are_the_likeliest_and_the_mode_is_kept(name):
    model = SEQUENCE_MODELS[name][0]().initialize(1)
    tokens = model.generate(TOKENS[:, :1], 4).numpy()
    assert model.training
    assert model.eval()(tokens[:, :-1]).argmax(-1).tolist() == tokens[:, 1:].tolist()


def test_recent_and_barred_tokens_give_way():
    model = gpt().initialize(0)
    model.head.weight, model.head.bias = np.zeros((5, 4)), np.float32([1, 3, 0, 2, -1])
    assert model.generate([4], 4, repeat_penalty=9, repeat_window=2).tolist() == [4, 1, 3, 0, 1]
    assert model.generate([4], 2, repeat_penalty=9, repeat_window=0).tolist() == [4, 1, 1]
    assert model.generate([4], 2, allowed=[2, 4]).tolist() == [4, 2, 2]


def test_sampling_is_seeded_and_follows_the_softmax_of_the_top_k():
    model, logits = gpt().initialize(0), np.float32([1, 3, 0, 2, -1])
    model.head.weight, model.head.bias = np.zeros((5, 4)), logits
    prompts = np.zeros((4000, 1), int)
    one, same, other = (
        model.generate(prompts, 1, temperature=2, top_k=3, seed=seed).numpy()[:, 1]
        for seed in (0, 0, 1)
    )
    assert one.tolist() == same.tolist() != other.tolist()
    expected = np.exp(logits / 2) * (logits >= 1)
    assert set(one) == {0, 1, 3}
    np.testing.assert_allclose(np.bincount(one, minlength=5) / 4000, expected / sum(expected), 0.1)
    model.head.bias = np.full(5, np.nan)
    with pytest.raises(tl.InputError, match="not finite"):
        model.generate([0], 1)


@pytest.mark.parametrize(("grid", "modes"), [((8,), (5,)), ((7,), (3,)), ((6, 5, 4), (2, 1, 2))])
def test_the_spectral_layer_agrees_with_the_fft(grid, modes):
    layer = models.FNO(grid, width=2, modes=modes).blocks[0][0]
    x, axes = normal(3, *grid, 2), tuple(range(1, len(grid) + 1))
    kept = (slice(None), *np.ix_(*(np.r_[:m, -m:0] for m in modes[:-1]), range(modes[-1])))
    spectrum = np.fft.rfftn(x, axes=axes)
    weight = layer.weight_real.numpy() + 1j * layer.weight_imag.numpy()
    mixed = np.zeros_like(spectrum)
    mixed[kept] = np.einsum("n...i,...io->n...o", spectrum[kept], weight)
    np.testing.assert_allclose(layer(x), np.fft.irfftn(mixed, grid, axes), 1e-4, 1e-5)


def test_a_kan_edge_interpolates_between_its_knots():
    model, x = models.KAN((1, 1)), np.linspace(0, 1, 11, dtype="f")
    heights = [2, -1, 0.5, 3]
    model[1].weight = [heights]
    expected = np.interp(x, np.linspace(0, 1, 4), heights)
    np.testing.assert_allclose(model(x[:, None])[:, 0], expected, atol=1e-6)


def test_patches_are_cut_as_pytorch_unfolds_them():
    model, x = models.ViT((3, 4, 6), 2, patch_size=(2, 3), **SMALL), normal(2, 3, 4, 6)
    expected = torch.nn.functional.unfold(torch.tensor(x), (2, 3), stride=(2, 3)).mT
    assert model._patches(tl.tensor(x)).tolist() == expected.tolist()


@pytest.mark.parametrize("mask", [None, np.array([[1, 0, 0, 0], [0, 1, 1, 0]], bool)])
def test_a_masked_autoencoder_sees_all_but_the_hidden_pixels(mask):
    model = MODELS["MaskedAutoencoder"][0]().initialize(0)
    patches = np.array([0, 0, 0, 1]) if mask is None else mask
    hidden = np.kron(patches.reshape(-1, 1, 2, 2), np.ones((3, 2, 2))) > 0
    assert model.pixel_mask(mask).tolist() == hidden.tolist()
    gradient = tl.grad(lambda x: model(x, mask).square().sum())(IMAGES)
    assert ((gradient.numpy() == 0) == hidden).all()


def test_the_time_is_one_more_channel():
    model, x = MODELS["NoisePredictor"][0]().initialize(0), IMAGES.copy()
    x[0, 2], x[1, 2] = 0.25, 1
    assert model(x[:, :2], [0.25, 1]).tolist() == model(x).tolist()
    assert model(x[:, :2], 0.25)[0].tolist() == model(x)[0].tolist()
