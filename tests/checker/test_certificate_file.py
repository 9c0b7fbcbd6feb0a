import hashlib
import json
import struct

import numpy as np
import pytest
import safetensors.numpy
from models import DEMO, mlp, prop

import torchlean as tl
from torchlean.ir._graph import graph_digest
from torchlean.ir._property import property_digest

PROBLEM = DEMO / "brake.onnx", DEMO / "within_40m.vnnlib"


@pytest.fixture
def saved(tmp_path):
    tl.verify(*PROBLEM).certificate.save(tmp_path / "p.cert")
    return tmp_path / "p.cert"


def rewrite(path, header=(), edit=dict):
    with safetensors.safe_open(path, "numpy") as file:
        text = json.dumps(json.loads(file.metadata()["torchlean"]) | dict(header))
    safetensors.numpy.save_file(edit(safetensors.numpy.load_file(path)), path, {"torchlean": text})


def test_it_survives_saving_loading_and_gzip(saved):
    packed = saved.with_suffix(".cert.gz")
    tl.save(tl.load(saved), packed)
    assert packed.read_bytes().startswith(b"\x1f\x8b")
    assert tl.check(*PROBLEM, saved)
    assert tl.check(*PROBLEM, tl.load(packed))


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"version": 3}, "version 3"),
        ({"semantics": "float8"}, "float8"),
        ({"format": "pt"}, "another kind"),
    ],
)
def test_an_unknown_header_is_refused_by_name(saved, header, message):
    rewrite(saved, header)
    with pytest.raises(tl.InputError, match=message):
        tl.check(*PROBLEM, saved)


def test_a_missing_table_is_an_error(saved):
    rewrite(saved, edit=lambda tables: {k: v for k, v in tables.items() if k != "node.point"})
    with pytest.raises(tl.InputError, match="damaged"):
        tl.check(*PROBLEM, saved)


@pytest.mark.parametrize(
    "change", [lambda t: t.astype(float), lambda t: t[None], lambda t: t[0].reshape(())]
)
def test_a_table_of_another_type_is_rejected(saved, change):
    rewrite(
        saved, edit=lambda tables: tables | {"node.split": np.array(change(tables["node.split"]))}
    )
    assert "wrong type" in tl.check(*PROBLEM, saved).reason


@pytest.mark.parametrize("length", [0, 5, 100, -1])
def test_a_truncated_file_is_an_error(saved, length):
    saved.write_bytes(saved.read_bytes()[:length])
    with pytest.raises(tl.InputError, match=r"p\.cert: not a certificate"):
        tl.load(saved)


def test_digests_are_as_documented():
    """Stored certificates stop working if either changes."""
    structure = (
        '[[["input", [], [1, 1], "float32", {}], ["constant", [], [1, 1], "float32", {}], '
        '["constant", [], [1], "float32", {}], ["gemm", [0, 1, 2], [1, 1], "float32", '
        '{"alpha": 1.0, "beta": 1.0, "transpose_a": false, "transpose_b": false}]], [3]]'
    )
    graph = structure.encode() + struct.pack("<ff", 2, 3)
    assert graph_digest(mlp([([[2]], [3])])) == hashlib.sha256(graph).hexdigest()
    text = b"1 1\nbox -1/2 1\nclause\nY_0 -1 0 < -1/10 1/671088640\n"
    claim = prop([-0.5], [1], 1, "(> Y_0 0.1)")
    assert property_digest(claim) == hashlib.sha256(text).hexdigest()
