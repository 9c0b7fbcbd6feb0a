"""Each limit refuses by name, before the work that it guards against."""

import gzip
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import graph, model, node

import torchlean as tl
from torchlean import _limits
from torchlean.formats._json import parsed_json
from torchlean.formats._vnnlib import parse_vnnlib

HEAD = "(declare-const X_0 Real)(declare-const Y_0 Real)(assert (<= 0 X_0 1))"
EITHER = "(or (< Y_0 0) (> Y_0 1))"


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
    stated = re.findall(r"\| ([\d,e]+) \|$", manual.partition("## Limits")[2], re.MULTILINE)
    limits = [value for name, value in vars(_limits).items() if name.startswith("MAX_")]
    assert sorted(float(text.replace(",", "")) for text in stated) == sorted(map(float, limits))


def test_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr("torchlean._files.MAX_UNPACKED_BYTES", 8)
    for name, text in (("fits", b"x,y\n1,2\n"), ("over", b"x,y\n1,22\n")):
        (tmp_path / name).write_bytes(gzip.compress(text))
    assert tl.data.load_csv(tmp_path / "fits").shape == (1, 2)
    with pytest.raises(tl.InputError, match="unpacks to over 8 bytes"):
        tl.data.load_csv(tmp_path / "over")


@pytest.mark.parametrize("depth", [201, 100_000])
def test_nesting_of_json(depth):
    assert parsed_json("[" * 200 + "]" * 200)
    with pytest.raises(tl.InputError, match="nested more than 200 deep"):
        parsed_json('{"a":' * depth + "0" + "}" * depth)


FORMULAS = {
    "nested more than 200": "(not " * 200 + EITHER + ")" * 200,
    "too long, or its exponent is": "(< Y_0 1e-99999999999)",
    "is neither a number": f"(< Y_0 {'1' * 1_000_000}x)",
    "exceeds 1e100": "(< Y_0 (* 1e60 1e60))",
    "more than 1200 digits": f"(< Y_0 (+ {' '.join(f'(/ 1 {10**99 + n})' for n in range(9999))}))",
    "100,000 disjuncts": f"(and {EITHER * 10_000})",
    "20,000,000 comparisons": f"(and {EITHER * 16} {'(< Y_0 2)' * 1000})",
}


@pytest.mark.parametrize("message", FORMULAS)
def test_a_formula(message):
    with pytest.raises(tl.InputError, match=message):
        parse_vnnlib(f"{HEAD}(assert {FORMULAS[message]})")


def test_boxes_count_towards_the_expansion():
    wide = "".join(f"(declare-const X_{n} Real)(assert (<= 0 X_{n} 1))" for n in range(1, 1000))
    with pytest.raises(tl.InputError, match="20,000,000 comparisons"):
        parse_vnnlib(HEAD + wide + "(assert (or (<= X_0 0.25) (>= X_0 0.75)))" * 14)


BIG, ONE = 2**30, np.ones((1, 1, 1))


@pytest.mark.parametrize(
    ("nodes", "shape", "constants", "message"),
    [
        ([node("Relu", "x")], [2**20, 2**20], {}, "2147483647 elements"),
        ([node("Relu", "x")], [1] * 33, {}, "at most 32 axes"),
        ([node("ConstantOfShape", "s")], [1], {"s": [BIG]}, "reading computes"),
        ([node("Expand", "c s")], [1], {"c": [1.0], "s": [BIG]}, "reading computes"),
        ([node("Pad", "c s")], [1], {"c": [1.0], "s": [0, BIG]}, "reading computes"),
        ([node("Range", "a b a")], [1], {"a": 1, "b": BIG}, "reading computes"),
        (
            [node("Add", "a b")],
            [1],
            {"a": np.ones((2**15, 1), int), "b": np.ones(2**15, int)},
            "reading computes",
        ),
        ([node("RNN", "x w w")], [BIG, 1, 1], {"w": ONE}, "time steps, and the limit is 10,000"),
        ([node("RNN", "x w w")], [1, BIG, 1], {"w": ONE}, "reading computes"),
        ([node("Resize", "x  k")], [1], {"k": [float(BIG)]}, "the limit is 65,536"),
    ],
)
def test_a_small_model_cannot_ask_for_much(nodes, shape, constants, message):
    with pytest.raises(tl.InputError, match=message):
        graph(nodes, shape, constants)


def test_stored_weights_make_room_for_their_copies(monkeypatch):
    monkeypatch.setattr("torchlean.formats._onnx_call.MAX_DERIVED_ELEMENTS", 1000)
    weights = {"w": np.ones((1, 128, 32))}
    assert graph([node("LSTM", "x w w")], [20, 1, 32], weights).output_size == 640


def test_nodes(monkeypatch):
    monkeypatch.setattr("torchlean.formats._onnx_call.MAX_NODES", 50)
    with pytest.raises(tl.InputError, match="more than 50 nodes"):
        graph([node("RNN", "x w w")], [20, 1, 1], {"w": ONE})


def test_too_many_values_to_bound():
    wide = graph([node("Expand", "x s", "e"), node("ReduceSum", "e")], [1], {"s": [BIG]})
    with pytest.raises(tl.InputError, match="too many to bound"):
        tl.bounds(wide, [0], [1])


@pytest.mark.parametrize("way", ["../secret", "{folder}/secret", "door/../../secret"])
def test_the_path_of_external_weights_stays_in_the_models_folder(tmp_path, way):
    (inside := tmp_path / "model").mkdir()
    for place in (tmp_path / "secret", inside / "weights"):
        place.write_bytes(np.float32(7).tobytes())
    (inside / "link").symlink_to(tmp_path / "secret")
    (inside / "door").symlink_to(tmp_path)

    def load(location):
        proto = onnx.load_from_string(model([node("Add", "x w")], [1], {"w": [0.0]}))
        onnx.external_data_helper.set_external_data(proto.graph.initializer[0], location)
        (inside / "m.onnx").write_bytes(proto.SerializeToString())
        return tl.load(inside / "m.onnx")

    for location in ("weights", "link", "door/secret", str(inside / "weights")):
        assert load(location)([1.0]).item() == 8
    with pytest.raises(tl.InputError, match="outside the model's folder"):
        load(way.format(folder=tmp_path))


def test_a_model_in_a_hubs_cache_is_read(tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshots" / "main").mkdir(parents=True)
    proto = onnx.load_from_string(model([node("Add", "x w")], [1], {"w": [7.0]}))
    options = {"save_as_external_data": True, "location": "m.onnx_data", "size_threshold": 0}
    onnx.save(proto, snapshot / "m.onnx", **options)
    for number, file in enumerate(list(snapshot.iterdir())):
        file.rename(blobs / str(number))
        file.symlink_to(f"../../blobs/{number}")
    assert tl.load(snapshot / "m.onnx")([1.0]).item() == 8
