"""Dense networks from TorchLean's weights files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import torchlean as tl
from torchlean._types import Array
from torchlean.formats._model import suffix_of
from torchlean.proofs._real_graphs import linear
from torchlean.tools._documents import Fields, opened

Layers = Sequence[tuple[Array, Array]]

_ACTIVATIONS = {"tanh": "tanh", "relu": "relu", "sin": "sin", "sine": "sin", "siren": "sin"}
_KEY = re.compile(r"layers\.([0-9]{1,6})\.(weight|bias)")


def dense(layers: Layers, activation: str) -> tl.Graph:
    """Its real meaning has exactly these float64 weights."""

    def forward(x: tl.Tensor) -> tl.Tensor:
        for number, (weight, bias) in enumerate(layers):
            x = linear(getattr(x, activation)() if number else x, weight, bias)
        return x

    return tl.trace(forward, tl.zeros(1, np.shape(layers[0][0])[1]))


def reference_layers(axes: int) -> Layers:
    """The network that TorchLean's PINN tools use when they are given none."""
    i = np.arange(16)
    return [
        (np.outer(i + 1, [0.1, 0.05][:axes]), 0.05 * (i - 8)),
        (np.where(np.eye(16), 1, 0.05), np.zeros(16)),
        (0.1 + 0.01 * i[None], np.zeros(1)),
    ]


def layers_of(fields: Fields, names: Sequence[tuple[str, str]]) -> Layers:
    layers: list[tuple[Array, Array]] = []
    for weight, bias in names:
        matrix = fields.matrix(weight, len(layers[-1][1]) if layers else None).astype(float)
        layers.append((matrix, np.array(fields.numbers(bias, len(matrix)), float)))
    return layers


def network_of(fields: Fields, activation: str = "tanh") -> tl.Graph:
    """`activation` is used unless `meta` names one."""
    named = Fields(fields.get("meta", dict, {})).get("activation", str, activation).lower()
    if named not in _ACTIVATIONS:
        raise tl.InputError(f"the activation {named!r} is none of tanh, relu and sin")
    table = fields.child("params") if "params" in fields else fields
    numbers = sorted({found[1] for found in map(_KEY.fullmatch, table.entries) if found}, key=int)
    if not numbers:
        raise tl.InputError("it has no 'layers.0.weight'")
    names = [(f"layers.{n}.weight", f"layers.{n}.bias") for n in numbers]
    return dense(layers_of(table, names), _ACTIVATIONS[named])


def read_network(path: Path, activation: str = "tanh") -> tl.Graph:
    if suffix_of(path) in (".pth", ".pt", ".pkl"):
        raise tl.InputError(
            f"{path}: a pickle is never loaded; export the model as ONNX, or its weights as JSON"
        )
    if suffix_of(path) in (".onnx", ".graph"):
        graph: tl.Graph = tl.load(path)
        return graph
    with opened(path) as fields:
        return network_of(fields, activation)
