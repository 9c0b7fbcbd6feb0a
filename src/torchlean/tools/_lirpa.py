"""Claimed output boxes of five built-in models."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn
from torchlean.checker._last_digits import enclosure, excludes
from torchlean.proofs._proof import above, below, box_text, unsafe
from torchlean.proofs._real_graphs import times
from torchlean.tools._documents import opened
from torchlean.tools._report import Options, conclude, enclosed, listed

_SECONDS = 20


def _table(rows: int, columns: int, entry: Callable[[Any, Any], Any]) -> tl.Tensor:
    return tl.tensor(np.fromfunction(entry, (rows, columns)), "float32")


def _counting(size: int, step: str = "1", first: int = 0) -> tl.Tensor:
    return times(tl.tensor(first + np.arange(size), "float32"), Fraction(step))


def _head(x: tl.Tensor, rows: int) -> tl.Tensor:
    return _table(rows, len(x), lambda i, j: 2 + i + j) @ x


def _mlp(x: tl.Tensor) -> tl.Tensor:
    hidden = _table(4, 3, lambda i, j: 1 + i + j) @ x + _counting(4, first=1)
    return _head(hidden.relu(), 2) + _counting(2)


def _cnn(x: tl.Tensor) -> tl.Tensor:
    kernel = _table(3, 3, lambda i, j: 1 + i + j)[None, None]
    return _head(nn.conv(x.reshape(1, 1, 4, 4), kernel).relu().reshape(4), 2) + _counting(2)


def _scores(x: tl.Tensor) -> tl.Tensor:
    return _table(5, 4, lambda i, j: 1 + i + 2 * j) @ x


def _gru(x: tl.Tensor) -> tl.Tensor:
    z = _table(3, 3, lambda i, j: 1 + i + j) @ x + _counting(3)
    return z.sigmoid() * z.tanh()


def _encoder(x: tl.Tensor) -> Any:
    norm = nn.LayerNorm(4, elementwise_affine=False)
    a = norm(x + _head((_scores(x) + _counting(5, "0.1")).softmax(0), 4))
    hidden = _table(6, 4, lambda i, j: 1 + (i + j) % 3) @ a + _counting(6, "0.05")
    return norm(
        a + _table(4, 6, lambda i, j: 2 + (i + j) % 4) @ hidden.relu() + _counting(4, "0.02")
    )


MODELS: dict[str, tuple[Callable[[tl.Tensor], tl.Tensor], int]] = {
    "mlp": (_mlp, 3),
    "cnn": (_cnn, 16),
    "attention": (lambda x: _head(_scores(x).softmax(0), 3), 4),
    "gru": (_gru, 3),
    "encoder": (_encoder, 4),
}


def _check(name: str, options: Options) -> None:
    function, size = MODELS[name]
    graph = tl.trace(function, tl.zeros(size))
    with opened(options.path) as fields:
        box = fields.child("input_box").box(size)
        claimed = fields.child("result").box(graph.output_size)
    lower, upper = enclosure(graph, *zip(*box, strict=True)) or enclosed(graph, box)
    print(f"recomputed lo: {listed(lower, False)}\nrecomputed hi: {listed(upper, True)}")
    ends = [(k, low, high) for k, (low, high) in enumerate(claimed)]
    clauses = [(side,) for k, low, high in ends for side in (below(k, low), above(k, high))]
    prop = unsafe(graph, (box, clauses))
    if not excludes(graph, prop):
        result = tl.verify(graph, prop, semantics="real", timeout=_SECONDS)
        if result.verdict != "unsat":
            print(f"claimed: {box_text(claimed)}")
            print("failing coordinates:", [k for k, a, b in ends if lower[k] < a or upper[k] > b])
            if result.witness is not None:
                point = result.witness
                print(f"the input {point.inputs.tolist()} gives {point.outputs.tolist()}")
            raise tl.InputError(f"IBP certificate mismatch: {options.path}")
    print("IBP certificate verified: serialized bounds enclose the model's outputs.")
    conclude(
        f"the file's output box holds the {name} model's outputs on all of its input box",
        "anything about float32 execution, or about the graph that the file names",
    )


lirpa_mlp, lirpa_cnn, lirpa_attention, lirpa_gru, lirpa_encoder = (
    partial(_check, name) for name in MODELS
)
