import copy

import numpy as np
import pytest
import torch

import torchlean as tl
from torchlean import nn

X = np.float32([[1, -2, 3], [0, 1, 0.5]])


def mlp():
    return nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Dropout(), nn.Linear(4, 3))


def values(model):
    return {name: item.tolist() for name, item in model.state_dict().items()}


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = (nn.Linear(3, 3) for _ in range(3))
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.third(self.second(self.first(x)))


def test_a_seed_decides_the_weights_and_the_masks():
    one, same, other = (mlp().initialize(seed) for seed in (1, 1, 2))
    assert values(one) == values(same) != values(other)
    assert one(X).tolist() == same(X).tolist()


def test_linear_starts_xavier_uniform():
    layer, limit = nn.Linear(100, 50).initialize(0), 0.2
    assert 0.99 * limit < np.abs(layer.weight).max() <= limit
    assert not layer.bias.numpy().any()


def test_a_tied_weight_is_trained_once_and_saved_under_both_names():
    model = Tied()
    gradients = tl.grad(lambda m: m(X).sum())(model)
    assert "second.weight" not in gradients
    untied = nn.Sequential({name: nn.Linear(3, 3) for name in ("first", "second", "third")})
    untied.load_state_dict(model.state_dict())
    apart = tl.grad(lambda m: m(X).sum())(untied)
    total = apart["first.weight"] + apart["second.weight"]
    np.testing.assert_allclose(gradients["first.weight"], total, 1e-6)
    model.first.weight = np.eye(3)
    assert model.second.weight.tolist() == np.eye(3).tolist()


def trained(model):
    optimizer = tl.optim.SGD(lr=1e-30)
    trainer = tl.Trainer(model, loss=nn.mse_loss, optimizer=optimizer, seed=3)
    trainer.fit(X, X, steps=1, batch_size=2)
    return model.first.weight.tolist()


def test_tying_leaves_the_weight_to_the_trainers_seed():
    assert trained(Tied()) == trained(copy.deepcopy(Tied())) == trained(Tied().initialize(3))


def test_a_tied_weight_that_was_used_or_set_is_kept():
    used, assigned = Tied(), Tied()
    used(X)
    before = used.first.weight.tolist()
    assigned.first.weight = np.ones((3, 3))
    assert trained(used) == before
    assert trained(assigned) == np.ones((3, 3)).tolist()


def test_a_deep_copy_is_independent_and_keeps_its_ties():
    model = Tied().initialize(0)
    before, twin = values(model), copy.deepcopy(model)
    assert values(twin) == before
    twin.first.weight = np.zeros((3, 3))
    assert not twin.second.weight.numpy().any()
    assert values(model) == before


def test_the_layers_of_a_stack_draw_apart():
    block = nn.TransformerEncoderLayer(4, 2, 8, 0.5)
    first, second = nn.TransformerEncoder(block, 2).layers
    assert first.linear1.weight.tolist() != second.linear1.weight.tolist()
    first, second = nn.TransformerEncoder(block.initialize(0), 2).layers
    assert values(first) == values(second) == values(block)
    assert first.dropout(tl.ones(64)).tolist() != second.dropout(tl.ones(64)).tolist()


@pytest.mark.parametrize(
    "build",
    [
        lambda n: n.Sequential(n.Conv2d(1, 2, 3), n.BatchNorm2d(2), n.Dropout(), n.LayerNorm(3)),
        lambda n: n.LSTM(2, 3, 2, dropout=0.5, bidirectional=True, proj_size=2),
        lambda n: n.MultiheadAttention(4, 2, 0.5, add_bias_kv=True, kdim=3),
        lambda n: n.TransformerEncoder(n.TransformerEncoderLayer(4, 2, 8), 2, None, False),
        lambda n: n.ModuleDict({"a": n.ModuleList([n.GRU(2, 2), n.Embedding(3, 2)])}),
    ],
)
def test_pytorch_loads_our_state_and_lists_it_in_the_same_order(build):
    ours, theirs = build(nn), build(torch.nn)
    theirs.load_state_dict({n: torch.from_dlpack(item) for n, item in ours.state_dict().items()})
    assert list(values(ours).items()) == list(values(theirs).items())
    assert list(dict(ours.named_parameters())) == list(dict(theirs.named_parameters()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"3.bias": np.zeros(4)}, r"'3.bias' has shape \[3\], not \[4\]"),
        ({"9.bias": np.zeros(4)}, r"unexpected \['9.bias'\]"),
        ({"3.bias": None}, r"missing \['3.bias'\]"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(change, message):
    model = mlp().initialize(0)
    before, state = values(model), mlp().initialize(1).state_dict() | change
    with pytest.raises(tl.InputError, match=message):
        model.load_state_dict({name: item for name, item in state.items() if item is not None})
    assert values(model) == before


def test_a_partial_state_loads_on_request():
    model = mlp()
    model.load_state_dict({"0.bias": [1, 2, 3, 4], "unknown": 0}, strict=False)
    assert model[0].bias.tolist() == [1, 2, 3, 4]


def test_modes_reach_every_module():
    model = nn.Residual(mlp()).eval()
    assert not any(module.training for module in model.modules())
    assert model(X).tolist() == model(X).tolist()
    assert all(module.training for module in model.train().modules())
    assert [name for name, _ in model.named_modules()][:3] == ["", "body", "body.0"]


def test_frozen_parameters_and_buffers_are_saved_but_not_trained():
    model = mlp()
    model[0].freeze()
    model.register_buffer("kept", [1.0])
    model.register_buffer("passing", [1.0], persistent=False)
    assert list(tl.grad(lambda m: m(X).sum())(model)) == ["3.weight", "3.bias"]
    assert list(model.state_dict()) == ["kept", "0.weight", "0.bias", "3.weight", "3.bias"]


def test_to_converts_floats_alone_and_does_not_draw():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).to("float64").to("cpu")
    assert model[0]._members["weight"].held is None
    kinds = {name: item.dtype.name for name, item in model.state_dict().items()}
    assert kinds.pop("1.num_batches_tracked") == "int64"
    assert set(kinds.values()) == {"float64"}
    with pytest.raises(tl.InputError, match="weights cannot be int32"):
        model.to("int32")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
@pytest.mark.parametrize("device", ["cuda", "gpu"])
def test_a_missing_device_is_refused_at_once(device):
    with pytest.raises(tl.InputError, match="CUDA"):
        nn.Linear(2, 2, bias=False).to(device)


@pytest.mark.gpu
def test_a_model_stays_on_its_device():
    model, reference = mlp().to("gpu").initialize(0), mlp().initialize(0)
    np.testing.assert_allclose(model(tl.tensor(X).to("cuda")), reference(X), 1e-5, 1e-6)
    model.load_state_dict(reference.state_dict())
    assert {item.device for item in model.parameters()} == {"cuda"}
    assert {item.device for item in model.to("cpu").parameters()} == {"cpu"}


def test_layers_in_a_plain_list_are_refused():
    with pytest.raises(tl.InputError, match="would hide layers"):
        nn.Module().layers = [nn.ReLU()]


def test_containers_index_as_lists_and_dicts_do():
    model = mlp().eval()
    assert model[2:](model[:2](X)).tolist() == model(X).tolist()
    tail = model[1:].append(nn.Linear(3, 1))
    assert list(tail.state_dict()) == ["3.weight", "3.bias", "4.weight", "4.bias"]
    model[-1] = nn.Identity()
    assert (len(model), model(X).shape) == (4, (2, 4))
    listed = nn.ModuleList(model)
    assert list(listed[1:3]) == [model[1], model[2]]
    named = nn.ModuleDict({"a": listed})
    assert (list(named), "a" in named, named["a"]) == (["a"], True, listed)


def test_a_model_prints_its_layers():
    assert "(0): Linear(in_features=3, out_features=4)\n  (1): ReLU()" in repr(mlp())
