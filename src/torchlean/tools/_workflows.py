"""Bounds on small built-in models, for every float32 execution."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean.api._bounds import Method
from torchlean.tools._report import Options, around, conclude, enclosed, listed, outward

_LABELS: dict[Method, str] = {"ibp": "IBP", "crown": "CROWN", "alpha-crown": "CROWN-backward"}


def _linear(weight: Any, bias: Any) -> nn.Linear:
    layer = nn.Linear(len(weight[0]), len(weight))
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


class _Bounded:
    def __init__(self, function: Callable[..., Any], centre: str, radius: str) -> None:
        self._box = around(centre.split(), Fraction(radius))
        self._graph = tl.trace(function, tl.zeros(len(self._box)))
        print(f"lowered IR nodes: {len(self._graph.nodes)}")

    def show(self, prefix: str, method: Method, sign: str = " =", part: Any = slice(None)) -> Any:
        lower, upper = (
            end[part] for end in enclosed(self._graph, self._box, method, semantics="float32")
        )
        print(f"{prefix} lo{sign} {listed(lower, False)}\n{prefix} hi{sign} {listed(upper, True)}")
        return lower, upper


def _begin(title: str, options: Options) -> None:
    print(f"=== {title} workflow ===")
    kind = "native" if options.arithmetic == "native" else "native or software"
    print(f"[TorchLean] arithmetic: {kind} binary32")


def _end() -> None:
    conclude(
        "these bounds, for every float32 execution and in real arithmetic", "that they are attained"
    )


def torchlean_ibp(options: Options) -> None:
    _begin("TorchLean → IR → IBP (small MLP)", options)
    first = _linear([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]], [0.1, 0.2, 0.3])
    model = nn.Sequential(first, nn.ReLU(), _linear([[0.7, 0.8, 0.9]], [0.4]))
    _Bounded(model, "0.5 0.8", "0.1").show("output box", "ibp", ":")
    _end()


def torchlean_crown_ops(options: Options) -> None:
    _begin("TorchLean → IR → CROWN (softmax and MSE)", options)
    scores = _linear([[1, -0.5], [0.2, 0.7], [-0.3, 0.1]], [0.1, -0.2, 0])

    def with_margin(x: tl.Tensor) -> tl.Tensor:
        p = scores(x).softmax(0)
        return tl.cat([p, p[:1] - p[1:2]])

    softmax = _Bounded(with_margin, "0.2 -0.1", "0.05")
    for method in ("ibp", "crown"):
        lower, upper = softmax.show(f"[{_LABELS[method]}] p", method, part=slice(3))
        margin = Fraction(lower[0]) - Fraction(upper[1])
        print(f"[{_LABELS[method]}] margin(p0 - p1) = {outward(margin, False)}")
    softmax.show("[CROWN-backward] margin", "alpha-crown", part=slice(3, 4))

    layer = _linear([[0.4, -0.3], [1.2, 0.1]], [0.05, -0.02])
    loss = _Bounded(lambda x: nn.mse_loss(layer(x), [0.0, 1.0]), "0.3 -0.4", "0.05")
    for method, label in _LABELS.items():
        loss.show(f"[{label}] loss", method)
    _end()


def torchlean_transformer_ibp(options: Options) -> None:
    _begin("TorchLean → IR → IBP (transformer block)", options)

    def block(flat: tl.Tensor) -> Any:
        x = flat.reshape(2, 2)
        return nn.LayerNorm(2)(nn.scaled_dot_product_attention(x, x, x)).square().mean()

    loss = _Bounded(block, "0.2 -0.3 0.7 0.1", "0.05")
    for method in list(_LABELS)[: 3 if options.with_crown else 1]:
        loss.show(f"[{_LABELS[method]}] loss", method, ":")
    _end()


def torchlean_mlp_workflow(options: Options) -> None:
    if options.device not in ("cpu", "auto"):
        raise tl.InputError("this program only supports `--device cpu`")
    right = np.array([(2, 0), (1.5, 0.5), (1.5, -0.5), (1, 0)], np.float32)
    x, y, model = np.vstack([right, right * [-1, 1]]), np.arange(8) // 4, nn.MLP(2, 8, 2)
    profile = "ieee_cpu" if options.arithmetic == "ieee" else "checked_cpu"
    trainer = tl.Trainer(
        model, nn.cross_entropy, optim.SGD(0.1), execution=options.execution, profile=profile
    )
    trainer.fit(x, y, steps=120)
    print(f"avg_loss(on samples)={trainer.evaluate(x, y)['loss']:.6f}")
    print(f"prediction at center={model(tl.tensor([1.5, 0])).numpy().argmax()}")
    lower, upper = _Bounded(model, "1.5 0", "0.1").show("output", "alpha-crown")
    margin = Fraction(lower[0]) - Fraction(upper[1])
    print(f"worst margin = {outward(margin, False)}")
    print(f"verdict: class 0 is {'certified' if margin > 0 else 'not certified'} on the box")
    _end()
