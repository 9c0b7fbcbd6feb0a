"""Each reader that we wrote, with good files to damage. Only an InputError may come out."""

import contextlib
import io
import json
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import stored
from models import DEMO, model, node

import torchlean as tl
from torchlean.cli._tools import TOOLS
from torchlean.formats._query import read_query
from torchlean.suite._instances import read_instances
from torchlean.tools._documents import DEFAULTS
from torchlean.tools._networks import read_network

_SMALL = 10_000
"""A larger graph is read but not bounded, since a valid one may take any time."""
_TOKEN = re.compile(rb'-?[\d.]+(?:e-?\d+)?|[A-Za-z_]\w*|"[^"\\]*"|.', re.DOTALL)
_AWKWARD = (
    *(b"", b"0", b"-1", b"1", b"2147483647", b"9" * 400, b"1e999", b"1e-999", b"NaN", b"null"),
    *(b"true", b"[]", b"{}", b'""', b"[[1]]", b"()", b"\x00", b"\xff\xff\xff\xff\x07", b"\x7f"),
)


def damaged(data, random):
    """With a word or a number replaced, which gets further into a reader than a changed byte."""
    tokens = _TOKEN.findall(data) or [b""]
    words = [at for at, token in enumerate(tokens) if token[1:] or token.isdigit()]
    for _ in range(random.randint(1, 2)):
        at = random.choice(random.choice([words or [0], range(len(tokens))]))
        others = [tokens[word] for word in words] or tokens
        tokens[at] = random.choice(random.choice([_AWKWARD, others, tokens]))
    return b"".join(tokens)


class Reader(NamedTuple):
    suffix: str
    read: Callable[[Path], object]
    samples: list[bytes]

    def try_on(self, data, folder):
        """Whether it was accepted."""
        if b"__metadata__" in self.samples[0]:
            data = _with_header_length(data)
        (path := folder / f"input{self.suffix}").write_bytes(data)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                self.read(path)
        except tl.InputError:
            return False
        return True


def _with_header_length(data):
    """Otherwise nearly every edit would stop at safetensors' first check."""
    end = data.rfind(b"]}}") + 3
    end += len(data[end:]) - len(data[end:].lstrip(b" "))
    return struct.pack("<Q", max(end - 8, 0)) + data[8:]


def _files(*names):
    return [(stored.FIRST / name).read_bytes() for name in names]


def _model(path):
    # A forger can compute the digest.
    with patch("torchlean.formats._graph_file.graph_digest", lambda _: None):
        graph = tl.load(path)
    if sum(item.size for item in graph.nodes) < _SMALL:
        tl.bounds(graph, np.zeros(graph.input_size), np.ones(graph.input_size), method="ibp")


def _property(path):
    tl.save(tl.load(path), path)


def _certificate(path):
    tl.check(stored.FIRST / "dense.graph", stored.FIRST / "dense.vnnlib", path)
    tl.views.show(path)


def _tool(name):
    sample = (DEFAULTS / f"{name}.json").read_bytes()
    return Reader(".json", lambda path: TOOLS[name].run([str(path)]), [sample])


def _ir(path):
    TOOLS["ir"].run([str(path), "structure", "execute"])


_ONES = np.ones((1, 4, 1), np.float32)
_MODELS = [
    model(
        [
            node("Shape", "x", "s"),
            node("ConstantOfShape", "s", "c"),
            node("Range", "zero two one", "r"),
            node("Gather", "x r", "g", axis=1),
            node("Pad", "g pads", "p"),
            node("Slice", "p starts ends", "t"),
            node("Split", "t", "a b", axis=1),
            node("Concat", "b a", "j", axis=1),
            node("Expand", "j s", "e"),
            node("Add", "e c"),
        ],
        [1, 4],
        {"zero": 0, "one": 1, "two": 2, "pads": [0, 1, 0, 1], "starts": [0], "ends": [9]},
    ),
    model([node("LSTM", "x w w", hidden_size=1)], [2, 1, 1], {"w": _ONES}),
    model(
        [
            node("Resize", "x  k", "r"),
            node("ConvTranspose", "r w", "c", strides=[2]),
            node("AveragePool", "c", "a", kernel_shape=[2], pads=[0, 0]),
            node("ReduceMax", "a", axes=[1]),
        ],
        [1, 1, 2],
        {"k": [1.0, 1.0, 2.0], "w": _ONES},
    ),
]
_FORMULA = b"""(set-logic QF_LRA) (declare-const X_0 Real) (declare-fun Y_0 () Real) ; note
(assert (or (and (>= X_0 -1e0) (<= X_0 (/ 1 3))) (= X_0 2)))
(assert (=> (not (< Y_0 .5 1)) (!= (* 2 (- |Y_0| X_0)) (+ 1 (- 2)))))"""
_QUERY = b"""(vnnlib-version <2.0>)
(declare-network f (declare-input X real [1,2]) (declare-output Y real [1,2]))
(declare-network g (equal-to f) (declare-input U real [1,2]) (declare-output V real [1,2]))
(assert (and (>= X[0,0] 0.0) (<= X[0,0] 1.0) (== X[0,1] 2.0) (== U[0,0] X[0,0]) (== U[0,1] 3.0)))
(assert (or (> (- Y[0,0] (* V[0,1] X[0,0])) 0.1) (< (+ 1.0 (- V[0,0])) Y[0,1])))"""
_TYPED = {"dtype": "float32", "shape": [1, 2]}
_IR = {
    "format": "torchlean.ir.v1",
    "nodes": [
        {"id": 0, "kind": "input", "parents": [], **_TYPED},
        {"id": 1, "kind": "softmax", "axis": 1, "parents": [0], **_TYPED},
        {"id": 2, "kind": "permute", "perm": [0, 1], "parents": [1], **_TYPED},
        {"id": 3, "kind": "add", "parents": [0, 2], **_TYPED},
    ],
    "input_ids": [0],
    "output_ids": [3],
    "arguments": [{"bits": [0, 1065353216], **_TYPED}],
}
_UPSTREAM = [
    b"TLSF32B" + struct.pack("<QQ QQQQf QQQf", 1, 2, 2, 1, 1, 1, 1.5, 1, 1, 1, 0.25),
    b'{"format": "torchlean_state_float32_bits_v1", "state": '
    b'[{"shape": [1, 1], "values": [0]}, {"shape": [1], "values": [7]}]}',
]
_NETWORK = b'{"layers.0.weight": [[1, 0.5]], "layers.0.bias": [2], "meta": {"activation": "sin"}}'
_GRAPHS = [stored.with_header(data, digest=None) for data in _files("dense.graph", "mixed.graph")]

READERS = {
    "onnx": Reader(".onnx", _model, [*_MODELS, *_files("mixed.onnx")]),
    "graph": Reader(".graph", _model, _GRAPHS),
    "vnnlib": Reader(".vnnlib", _property, [_FORMULA, *_files("dense.vnnlib")]),
    "query": Reader(
        ".vnnlib",
        lambda path: read_query(path, DEMO / "brake.onnx"),
        [_QUERY, _QUERY.replace(b"real", b"float32")],
    ),
    "certificate": Reader(".cert", _certificate, _files("dense.cert")),
    "ranges": Reader(
        ".ranges",
        lambda path: tl.load(path).check(stored.FIRST / "dense.graph"),
        _files("dense.ranges"),
    ),
    "checkpoint": Reader(
        ".safetensors", lambda path: stored.trainer().load(path), _files("checkpoint.safetensors")
    ),
    "weights": Reader(
        ".safetensors",
        lambda path: tl.load_weights(stored.trainer().model, path),
        _files("weights.safetensors"),
    ),
    "upstream": Reader(".bin", lambda path: tl.load_weights(tl.nn.Linear(1, 1), path), _UPSTREAM),
    "log": Reader(".json", tl.views.show, _files("log.json", "policy.json", "path.json")),
    "table": Reader(".csv", tl.data.load_csv, [b'Title\n"x";y\n1,5;2\n\n-3;1e3\n', b"a,b\n1,2"]),
    "instances": Reader(
        ".csv",
        lambda path: [row.paths() for row in read_instances(path)],
        [b'onnx,vnnlib\na.onnx,"b\\c.vnnlib",30\n'],
    ),
    "network": Reader(".json", read_network, [_NETWORK]),
    "ir": Reader(".json", _ir, [json.dumps(_IR).encode()]),
    **{name: _tool(name) for name in ("camera-box3d-cert", "spline-cert", "abcrown-leaf")},
}
