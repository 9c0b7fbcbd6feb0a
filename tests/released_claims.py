"""Claims about what the readers have since learned to read better, with 0.1.0's certificates.

`python tests/released_claims.py FOLDER`, run with that release, wrote tests/release/claims.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from models import exactly, graph, mlp, model, node, prop, random_layers
from torch import nn
from torch.nn import functional as F
from torch_draws import Use

import torchlean as tl
from torchlean.formats._onnx import parse_onnx
from torchlean.ops._execute import run_float32

FOLDER = Path(__file__).with_name("release") / "claims"


def seeded(module):
    random = np.random.default_rng(0)
    for parameter in module.parameters():
        parameter.data = torch.tensor(np.float32(random.uniform(-1, 1, parameter.shape)))
    return module.eval()


def head(size):
    """ReLUs and a maximum after the layer, so that the proof names positions beyond it."""
    dense = nn.Linear(size, 12), nn.ReLU(), nn.Linear(12, 8), nn.ReLU(), nn.Linear(8, 4)
    return nn.ReLU(), nn.Flatten(0), *dense, Use(torch.amax, [], 0)


def imported(layer, *shape):
    x = torch.zeros(shape)
    return tl.from_torch(seeded(nn.Sequential(layer, *head(layer(x).numel()))), x)


def read(nodes, shape, constants, size, opset=13):
    """`nodes` make f."""
    (w, b), (v, c) = random_layers(0, (size, 14, 4))
    tail = [node("Flatten", "f", "g", axis=0), node("Gemm", "g w b", "z"), node("Relu", "z", "r")]
    tail += [node("Gemm", "r v c", "o"), node("ReduceMax", "o")]
    return graph([*nodes, *tail], shape, constants | {"w": w, "b": b, "v": v, "c": c}, opset=opset)


def first_of(layer):
    use = Use(lambda x: layer(x)[0], [])
    use.layer = layer
    return use


def resize(mode):
    nodes = [node("Resize", "x  s", "f", mode=mode)]
    return read(nodes, (1, 1, 2, 3), {"s": np.float32([1, 1, 3, 1.7])}, 30)


GRAPHS = {
    "linear-resize": lambda: resize("linear"),
    "nearest-resize": lambda: resize("nearest"),
    "open-clip": lambda: read([node("Clip", "x", "f", min=0.0)], (6,), {}, 6, opset=10),
    "sign": lambda: read([node("Sign", "x", "s"), node("Add", "s x", "f")], (4,), {}, 4),
    "unread-bias": lambda: read(
        [node("Gemm", "x e x", "f", beta=0.0)], (1, 5), {"e": np.eye(5)}, 5
    ),
    "torch-nearest": lambda: imported(nn.Upsample(scale_factor=1.5), 1, 1, 2, 3),
    "torch-nearest-exact": lambda: imported(nn.Upsample(4, mode="nearest-exact"), 1, 1, 2, 3),
    "torch-bilinear": lambda: imported(nn.Upsample(4, mode="bilinear"), 1, 1, 2, 3),
    "torch-adaptive": lambda: imported(nn.AdaptiveAvgPool2d(2), 1, 1, 3, 3),
    "torch-average": lambda: imported(nn.AvgPool1d(4, 1, 1, count_include_pad=False), 1, 1, 6),
    "torch-power": lambda: imported(Use(lambda x: (x + 2) ** 1.1 - 2, []), 4),
    "torch-softplus": lambda: imported(nn.Softplus(threshold=100), 4),
    "torch-lstm": lambda: imported(first_of(nn.LSTM(2, 2)), 2, 1, 2),
    "torch-attention": lambda: imported(
        Use(lambda x: F.scaled_dot_product_attention(x, x, x), []), 1, 1, 2, 2
    ),
}


def near_its_maximum(network, limit):
    size = network.input_size
    return network, prop([-0.5] * size, [0.5] * size, 1, f"(>= Y_0 {limit})"), "float32"


def dense(*assertions, outputs=2):
    return mlp(random_layers(0, (3, 12, outputs))), prop([-1] * 3, [1] * 3, outputs, *assertions)


def built(condition):
    builder = tl.PropertyBuilder([-1] * 3, [1] * 3, 2)
    return dense()[0], builder.never(condition(builder.x, builder.y))


def at_a_point(network, x, unsafe, semantics="float32"):
    point = np.float32(x).ravel()
    return network, prop(point, point, network.output_size, unsafe), semantics


def kernel(module, x, output, relation, result):
    """PyTorch's own result is what is called unsafe."""
    x = np.float32(x)
    return at_a_point(tl.from_torch(module, x), x, f"({relation} Y_{output} {exactly(result)})")


RELU = graph([node("Relu", "x")], (1,))
TRUE = {
    "sum-of-literals": lambda: (*dense("(>= Y_0 (+ 0.1 0.6 2.3))"), "float32"),
    "literals-in-a-box": lambda: (
        *dense("(<= X_0 (+ 0.5 0.3))", "(>= X_1 (* 0.1 -7))", "(>= (* 0.1 0.7 Y_0) 0.21)"),
        "float32",
    ),
    "builder": lambda: (
        *built(lambda x, y: (y[0] / 0.3 - 0.1 >= 9.6) & (x[0] + 0.1 <= 0.6)),
        "float32",
    ),
}
FALSE = {
    "false-resize": lambda: at_a_point(
        parse_onnx(
            model([node("Resize", "x  s", mode="linear")], (1, 1, 4), {"s": np.float32([1, 1, 3])})
        ),
        [1, 1, 0, 1],
        "(<= Y_7 0)",
        "real",
    ),
    "false-sum": lambda: (
        RELU,
        prop(["0.7000000476837158203125"], [1], 1, "(<= Y_0 (+ 0.1 0.6))"),
        "float32",
    ),
    "false-builder": lambda: (
        RELU,
        (b := tl.PropertyBuilder(np.float32([0.70000005]), [1], 1)).never(b.y[0] - 0.1 <= 0.6),
        "float32",
    ),
    "false-nearest": lambda: kernel(nn.Upsample(scale_factor=1.2), [[range(4)]], 1, "<=", 0.5),
    "false-softplus": lambda: kernel(nn.Softplus(threshold=100), [95], 0, ">=", 96),
    "false-power": lambda: kernel(Use(torch.pow, [], 2.1), [1e6], 0, ">=", np.float32(1e6**2.1)),
    "false-adaptive": lambda: kernel(
        nn.AdaptiveAvgPool2d(3), np.full((1, 1, 50, 50), 0.7), 0, "<=", 0.6999982
    ),
}


def write(folder):
    claims = {name: make() for name, make in (TRUE | FALSE).items()}
    for name, make in GRAPHS.items():
        network, random = make(), np.random.default_rng(0)
        shape = network.nodes[network.inputs[0]].shape
        points = np.float32(random.choice([-0.5, -0.01, 0.01, 0.5], (2000, *shape)))
        sampled = [run_float32(network, point.ravel()).item() for point in points]
        for margin in (0.03, 0.1, 0.3, 1, 3):
            limit = f"{max(sampled) + margin * np.ptp(sampled):.4f}"
            if tl.verify(*near_its_maximum(network, limit)[:2], timeout=3).certificate:
                break
        claims[f"{name}.{limit}"] = near_its_maximum(network, limit)
    for name, (network, claim, semantics) in claims.items():
        result = tl.verify(network, claim, semantics=semantics)
        print(name, result.verdict, result.certificate)
        result.certificate.save(Path(folder, f"{name}.cert.gz"))
    tl.numerical_certificate(GRAPHS["open-clip"](), [-1] * 6, [1] * 6).save(
        Path(folder, "open-clip.ranges.gz")
    )


if __name__ == "__main__":
    write(sys.argv[1])
