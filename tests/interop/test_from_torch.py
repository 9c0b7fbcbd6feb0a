import sys

import numpy as np
import onnx
import pytest
import torch
from exported import assert_close, in_onnxruntime, in_pytorch
from torch import nn
from torch.nn import functional as F

import torchlean as tl
from torchlean.interop._aten import ATEN
from torchlean.ir._graph import graph_digest


class Block(nn.Module):
    """As torchvision's BasicBlock, with its updates in place."""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8)
        self.conv2, self.bn2 = nn.Conv2d(8, 8, 3, 1, 1, bias=False), nn.BatchNorm2d(8)
        self.downsample = nn.Sequential(nn.Conv2d(3, 8, 1, 2, bias=False), nn.BatchNorm2d(8))
        self.relu = nn.ReLU(inplace=True)

    def forward(self, x):
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        out += self.downsample(x)
        return self.relu(out)


class Wrapped(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def encoder(**options):
    layer = nn.TransformerEncoderLayer(16, 4, 32, batch_first=True, **options)
    return nn.TransformerEncoder(layer, 2, nn.LayerNorm(16), enable_nested_tensor=False)


def randomized(module):
    """In evaluation mode, with no bias at 0 and no variance at 1."""
    for name, value in module.state_dict().items():
        if value.is_floating_point():
            value.copy_(
                torch.rand_like(value) + 0.5 if "var" in name else torch.randn_like(value) / 3
            )
    return module.eval()


def written_into(x):
    y = x.new_zeros(4, 6)
    y[1:3, ::2] = x[:2, :3]
    y[-1] = x[0, 0]
    return y.mul_(2)


def arithmetic(x, y):
    positive = x.abs() + 1
    return [
        *(
            torch.add(x, y, alpha=2),
            torch.sub(x, y, alpha=3),
            1 - x,
            -x * y / positive,
            2 / positive,
        ),
        *(x**2, 2**x, positive**y, x % 0.7, x // 0.7, x.div(0.7, rounding_mode="floor")),
        *(x.exp(), positive.log(), positive.sqrt(), positive.rsqrt(), x.sin(), x.cos(), x.erf()),
        *(x.floor(), x.ceil(), x.sign(), x.square(), x.maximum(y), x.minimum(y), x.clamp(-1, 0.5)),
        *(x @ y.t(), x.mm(y.T), x[None].bmm(y.mT[None]), x.mv(y[0]), x[0].dot(y[0])),
        torch.addmm(x[:, :3], x, y.t(), beta=0.3, alpha=0.1),
        *(x.double(), x.long(), x.detach().clone(), x.to(torch.float64).contiguous()),
    ]


def choices(x, y):
    mask = torch.ones(3, 5, dtype=torch.bool).triu(1)
    return [
        *(x < y, x <= 0, x > y, x >= 0, x == y, x != y, ~mask | (x > 0) & (y > 0), x.isnan()),
        *(torch.logical_and(x, y), torch.logical_or(x > 1, y > 1), torch.logical_not(x > 0)),
        *(torch.where(mask, x, y), torch.where(x > 0, x, 0.5), torch.where(x > 0, 1.0, y)),
        *(torch.where(x > 0, 1.0, 2.0), x.masked_fill(mask, -7), x.tril(-1)),
        *(x.sum(), x.sum(0), x.sum(1, dtype=torch.float64), x.mean(), x.mean((0, 1), True)),
        *(x.var(0), x.std(1, correction=0), x.amax(1), x.amin(), x.max(), x.min()),
        *(*x.max(1), *x.min(0, True), x.argmax(), x.argmin(1), x.argmin()),
        *((x > 0).any(), (x > 0).all(1), x.softmax(0), x.log_softmax(1)),
        *(x.cumsum(0), (x > 0).cumsum(-1)),
    ]


def layout(x, at):
    return [
        *(x.view(5, 3), x.reshape(-1), x.flatten(), x.unflatten(-1, (1, 5)), x[None].squeeze()),
        *(x.permute(1, 0), x.transpose(0, 1).contiguous(), x[:1].expand(4, -1), x[0].expand_as(x)),
        *(x[1], x[:, -2:], x[::2, 1], x.narrow(1, 1, 2), x.flip(1), x.repeat(2, 1, 2)),
        *(*x.split(2, 1), *x.split([1, 2]), *x.chunk(2), *x.unbind(1)),
        *(torch.cat([x, x], 1), torch.stack([x, x], -1), x[at], x[:, at], x[[0, 2], [1, 1]]),
        *(x.index_select(1, at[0]), x.gather(1, at), x + torch.arange(5) + torch.ones_like(x)),
        *(F.pad(x, (1, -1, 0, 2), value=3), F.pad(x[None], (2, 1), "reflect")),
    ]


torch.manual_seed(0)
ROWS, IMAGES, STEPS = torch.randn(3, 5), torch.randn(2, 3, 9, 8), torch.randn(2, 5, 16)
TOKENS = torch.tensor([[2, 0], [1, 1]])
PADDING = torch.tensor([[False] * 5, [False] * 3 + [True] * 2])
ACTIVATIONS = (
    *(nn.ReLU(), nn.Tanh(), nn.Sigmoid(), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.ELU(0.5)),
    *(nn.LeakyReLU(0.2), nn.ReLU6(), nn.Hardtanh(), nn.Softplus(2), nn.Softplus(1, 0.5)),
    *(nn.Hardswish(), nn.SELU(), nn.GLU(0), nn.PReLU(), nn.AlphaDropout(), nn.RMSNorm(16)),
)
MODELS = {
    "resnet block": (Block(), IMAGES),
    "transformer encoder": (encoder(), STEPS),
    "masked encoder": (
        Wrapped(
            lambda layers, x, padding: layers(x, torch.ones(5, 5).triu(1).bool(), padding, False),
            encoder(activation="gelu", norm_first=True),
        ),
        STEPS,
        PADDING,
    ),
    "attention with weights": (
        Wrapped(lambda layer, x: layer(x, x[:1], x[:1]), nn.MultiheadAttention(16, 2)),
        STEPS,
    ),
    "grouped attention": (
        Wrapped(
            lambda q, k: F.scaled_dot_product_attention(q, k, k, is_causal=True, enable_gqa=True)
        ),
        torch.randn(1, 4, 3, 2),
        torch.randn(1, 2, 3, 2),
    ),
    "mlp": (nn.Sequential(nn.Linear(5, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2)), ROWS),
    "cnn": (
        nn.Sequential(
            *(nn.Conv2d(3, 4, 2, padding="same"), nn.MaxPool2d(3, 2, 1, ceil_mode=True)),
            *(nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), nn.GroupNorm(2, 6), nn.Dropout2d()),
            *(nn.AvgPool2d(3, 1, 1, count_include_pad=False), nn.InstanceNorm2d(6, affine=True)),
            *(nn.BatchNorm2d(6, track_running_stats=False), nn.AdaptiveAvgPool2d((3, 4))),
        ),
        IMAGES,
    ),
    "norms beside an update in place": (
        nn.Sequential(
            *(nn.Conv2d(3, 4, 3), nn.ReLU(True), nn.InstanceNorm2d(4), nn.GroupNorm(2, 4)),
            *(nn.Upsample(scale_factor=2), nn.Upsample(scale_factor=2, mode="bilinear")),
            *(nn.LayerNorm(24, bias=False), nn.Dropout(), nn.Softmax(1), nn.AdaptiveAvgPool2d(1)),
        ),
        IMAGES,
    ),
    "resizing": (
        Wrapped(
            lambda x: [
                *(F.interpolate(x, (4, 11)), F.interpolate(x[0], scale_factor=1.7)),
                *(F.interpolate(x[None], scale_factor=0.6), F.interpolate(x[0], 5, mode="linear")),
                F.interpolate(x, scale_factor=(1.5, 0.7), mode="bilinear"),
                F.interpolate(x[None], (1, 13, 3), mode="trilinear", align_corners=True),
            ]
        ),
        IMAGES,
    ),
    "one axis": (
        nn.Sequential(
            *(nn.Conv1d(5, 3, 3), nn.MaxPool1d(2), nn.ConvTranspose1d(3, 2, 2), nn.AvgPool1d(2)),
            nn.AdaptiveAvgPool1d(2),
        ),
        STEPS,
    ),
    "three axes": (
        nn.Sequential(
            *(nn.ConvTranspose3d(2, 2, 3), nn.Conv3d(2, 3, 2), nn.MaxPool3d(2, 1), nn.AvgPool3d(2)),
            nn.AdaptiveAvgPool3d(1),
        ),
        IMAGES[None],
    ),
    "lstm": (
        nn.LSTM(16, 6, 2, batch_first=True, bidirectional=True, proj_size=3, dropout=0.5),
        STEPS,
    ),
    "gru": (nn.GRU(16, 4, 2, bias=False), STEPS, torch.randn(2, 5, 4)),
    "rnn": (nn.RNN(5, 4), ROWS),
    "rnn with relu": (nn.RNN(16, 4, nonlinearity="relu", bidirectional=True), STEPS),
    "lstm cell": (nn.LSTMCell(5, 4), ROWS),
    "embedding": (nn.Sequential(nn.Embedding(3, 4), nn.Linear(4, 3)), TOKENS),
    "activations": (Wrapped(lambda *a: [f(a[-1]) for f in a[:-1]], *ACTIVATIONS), STEPS * 3),
    "arithmetic": (Wrapped(arithmetic), ROWS, ROWS.flip(0)),
    "choices": (Wrapped(choices), ROWS, ROWS.flip(0)),
    "layout": (Wrapped(layout), ROWS, TOKENS),
    "assignment": (Wrapped(written_into), ROWS),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", MODELS)
def test_a_module_survives_import_and_every_export(name, tmp_path):
    module, *examples = MODELS[name]
    graph = tl.from_torch(randomized(module), *examples)
    inputs = [item * -1.25 if item.is_floating_point() else item.flip(0) for item in examples]
    expected = module(*inputs)
    assert_close(graph(*inputs), expected)
    for suffix in (".onnx", ".py", ".graph"):
        tl.save(graph, tmp_path / f"m{suffix}")
    assert_close(in_onnxruntime(tmp_path / "m.onnx", inputs), expected)
    assert_close(in_pytorch(tmp_path / "m.py", inputs), expected)
    assert_close(tl.load(tmp_path / "m.onnx")(*inputs), expected)
    assert graph_digest(tl.load(tmp_path / "m.graph")) == graph_digest(graph)


def test_layers_stay_single_nodes_with_their_names(tmp_path):
    tail = nn.Flatten(), nn.Linear(160, 4), nn.LayerNorm(4), nn.GELU(), nn.Softmax(1)
    module = randomized(nn.Sequential(Block(), *tail))
    graph = tl.from_torch(module, IMAGES)
    block = ["conv", "batch_norm", "relu", *["conv", "batch_norm"] * 2, "add", "relu"]
    computed = [node for node in graph.nodes if node.inputs]
    assert [n.op for n in computed] == [*block, "reshape", "gemm", "normalize", "gelu", "softmax"]
    assert computed[0].name == "0.conv1/conv2d"
    tl.save(graph, tmp_path / "m.onnx")
    stored = {item.name for item in onnx.load(tmp_path / "m.onnx").graph.initializer}
    assert stored >= {name for name in module.state_dict() if "tracked" not in name}
    assert graph_digest(tl.load(tmp_path / "m.onnx")) == graph_digest(graph)


def test_the_graph_is_that_of_the_same_model_in_our_layers():
    theirs = randomized(nn.Sequential(nn.Linear(5, 4), nn.ReLU(), nn.Linear(4, 2)))
    ours = tl.nn.Sequential(tl.nn.Linear(5, 4), tl.nn.ReLU(), tl.nn.Linear(4, 2))
    ours.load_state_dict(theirs.state_dict())
    graph, before = tl.from_torch(theirs, ROWS[:1].numpy()), theirs(ROWS)
    assert graph_digest(graph) == graph_digest(tl.trace(ours, ROWS[:1].numpy()))
    randomized(theirs)
    assert_close(graph(ROWS), before)


def test_one_example_given_twice_is_two_inputs():
    graph = tl.from_torch(Wrapped(torch.sub), ROWS, ROWS)
    assert_close(graph(ROWS, 3 * ROWS), -2 * ROWS)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.count = nn.Buffer(torch.zeros(()))

    def forward(self, x):
        return x * self.count.add_(1)


@pytest.mark.parametrize(
    ("module", "example", "message"),
    [
        (nn.Sequential(nn.Dropout()), ROWS, r"dropout.* in '0': .*call \.eval\(\)"),
        (nn.BatchNorm1d(5), ROWS, r"statistics of the batch.*call \.eval\(\)"),
        (nn.InstanceNorm1d(5, track_running_stats=True), STEPS, "statistics of the batch"),
        (nn.GRU(5, 2, 2, dropout=0.1), ROWS, "at random"),
        (Wrapped(lambda x: F.scaled_dot_product_attention(x, x, x, None, 0.1)), STEPS, "at random"),
        (
            nn.Sequential(Wrapped(torch.lgamma)),
            ROWS,
            r"aten\.lgamma\.default in '0': this op is not",
        ),
        (Wrapped(lambda x: x + torch.rand(5)), ROWS, r"aten\.rand.*not supported"),
        (Wrapped(lambda x: x[x > 0]), ROWS, r"aten\.index.*depends on values"),
        (Wrapped(lambda x: x.long() & 3), ROWS, "Booleans only"),
        (Wrapped(lambda x: x if x.sum() > 0 else -x), ROWS, r"torch\.export cannot capture"),
        (nn.Linear(4, 2), ROWS, r"torch\.export cannot capture"),
        (Counting(), ROWS, "changes 'count'"),
        (tl.nn.Linear(5, 2), ROWS, r"takes a torch\.nn\.Module"),
    ],
)
def test_a_module_that_no_graph_can_stand_for_is_refused(module, example, message):
    with pytest.raises(tl.InputError, match=message) as caught:
        tl.from_torch(module, example)
    assert "\n" not in str(caught.value)
    assert torch.backends.mha.get_fastpath_enabled()


def test_training_mode_is_accepted_where_it_changes_nothing():
    module = nn.Sequential(nn.Linear(5, 2), nn.Dropout(0))
    assert_close(tl.from_torch(module, ROWS)(ROWS), module(ROWS))


def test_every_entry_names_an_aten_op():
    for key in ATEN:
        name, _, overload = key.partition(".")
        assert not overload or overload in getattr(torch.ops.aten, name).overloads()
        assert hasattr(torch.ops.aten, name)


def test_without_pytorch_the_error_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(tl.InputError, match=r"pip install 'torchlean\[torch\]'"):
        tl.from_torch(None, np.zeros(1))
