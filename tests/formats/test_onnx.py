import gzip
import subprocess
import sys

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import DEMO, graph, mlp_model, model, node, prop, random_layers

import torchlean as tl
from torchlean.formats._onnx import parse_onnx
from torchlean.ir._graph import graph_digest

NODES = [node("MatMul", "x w", "a"), node("Relu", "x", "b"), node("Add", "a b")]
WEIGHTS = {"w": [[1.0, 2.0], [3.0, 4.0]]}


def test_the_digest_ignores_how_the_file_is_written():
    renamed = [node("MatMul", "x v", "p"), node("Relu", "x", "q"), node("Add", "p q")]
    listed = onnx.load_from_string(model(NODES, (1, 2), WEIGHTS))
    listed.graph.initializer[0].CopyFrom(onnx.helper.make_tensor("w", 1, (2, 2), [1, 2, 3, 4]))
    same = [
        graph(NODES, (1, 2), WEIGHTS),
        graph(NODES[::-1], ("batch", 2), WEIGHTS, opset=21),
        graph(NODES, (None, 2), WEIGHTS, opset=8, weights_as_inputs=True),
        graph([*NODES, node("Det", "x", "unused")], (1, 2), WEIGHTS | {"spare": [np.nan]}),
        graph(renamed, (1, 2), {"v": WEIGHTS["w"]}),
        graph([node("Transpose", "t", "w"), *NODES], (1, 2), {"t": np.transpose(WEIGHTS["w"])}),
        parse_onnx(listed.SerializeToString()),
    ]
    assert len(set(map(graph_digest, same))) == 1
    changed = graph(NODES, (1, 2), {"w": [[1.0, 2.0], [3.0, np.nextafter(np.float32(4), 5)]]})
    assert graph_digest(changed) != graph_digest(same[0])


def test_float_arithmetic_on_constants_is_not_folded():
    network = graph([node("Add", "a a", "b"), node("Add", "x b")], (1,), {"a": [0.1]})
    assert [item.op for item in network.nodes] == ["input", "constant", "add", "add"]


@pytest.mark.parametrize(
    ("nodes", "constants", "message"),
    [
        (
            [node("Det", "x", name="gate")],
            {},
            r"node 'gate' \(Det\): the op Det is not supported",
        ),
        ([node("Relu", "x", domain="com.example")], {}, "domain com.example"),
        ([node("MatMul", "x w")], {"w": np.ones((3, 3))}, r"\[1, 2\] and \[3, 3\]"),
        ([node("Add", "x w")], {"w": np.ones(3)}, "cannot be broadcast"),
        ([node("Add", "x w")], {"w": [1, 2]}, "float32, int64"),
        ([node("Add", "x nowhere")], {}, "'nowhere' is not defined"),
        ([node("Add", "x")], {}, "input 1 is missing"),
        ([node("Add", "x a"), node("Relu", "y", "a")], {}, "cycle"),
        ([node("Relu", "x"), node("Neg", "x")], {}, "defined twice"),
        ([node("Reshape", "x s")], {"s": [3]}, "does not fit"),
        ([node("Reshape", "x x")], {}, "only integers"),
        ([node("Gather", "x i")], {"i": [7]}, "does not fit"),
        ([node("Slice", "x a a")], {"a": [0]}, "no elements"),
        ([node("Div", "i z", "q"), node("Reshape", "x q")], {"i": [2], "z": [0]}, "by zero"),
        ([node("Cast", "x", to=17)], {}, "float8e4m3fn"),
        ([node("HardSigmoid", "x", gamma=1.0)], {}, "'gamma' is not supported"),
        ([node("HardSigmoid", "x", alpha=1)], {}, "'alpha' has a type"),
        ([node("Tan", "x x")], {}, "more than 1"),
        ([node("Einsum", "x x", equation="ij,jk,kl")], {}, "does not fit"),
        ([node("ScatterND", "x i x")], {"i": [[1]]}, "out of range"),
        ([node("Conv", "x", domain="com.microsoft.nchwc")], {}, "ORT_ENABLE_EXTENDED"),
        ([node("Add", "x x x")], {}, "more than 2"),
        ([node("Resize", "x   s", mode="area")], {"s": [1, 4]}, "mode = area"),
        ([node("LSTM", "x x x", clip=1.0)], {}, "'clip' is not supported"),
        ([node("Gelu", "x", approximate="fast")], {}, "'approximate' cannot be"),
        ([node("Softmax", "x", axis=2)], {}, "out of range"),
        ([node("Split", "x s", "y z", axis=1)], {"s": [1, 2]}, "do not split"),
        ([node("Slice", "x a b a")], {"a": [0, 0], "b": [1, 1]}, "axis twice"),
        ([node("Pad", "x p")], {"p": [0, 2**30, 0, 2**30]}, "cannot be|elements"),
        ([node("ConstantOfShape", "s")], {"s": [2**20, 2**20]}, "elements"),
        ([node("Range", "a b c")], {"a": 0, "b": 2**40, "c": 1}, "elements"),
        ([node("LayerNormalization", "x w", epsilon=-1.0)], {"w": [1.0, 1.0]}, "'eps' cannot"),
        (
            [node("BatchNormalization", "x w w w w", training_mode=1)],
            {"w": [1.0, 1.0]},
            "training mode",
        ),
        ([node("Dropout", "x r t")], {"r": 0.5, "t": True}, "training mode"),
        ([node("Gemm", "x w", alpha=np.nan)], WEIGHTS, "alpha or beta"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(nodes, constants, message):
    with pytest.raises(tl.InputError, match=message):
        graph(nodes, (1, 2), constants)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (node("Div", "x z"), "by zero"),
        (node("MeanVarianceNormalization", "x", axes=[0]), "not covered"),
    ],
)
def test_a_use_that_cannot_be_bounded_names_its_node(bad, message):
    with pytest.raises(tl.InputError, match=f"node 'y' .*{message}"):
        tl.bounds(graph([bad], (1,), {"z": [0.0]}), [1], [2])


@pytest.mark.parametrize(
    ("op", "attributes", "message"),
    [
        ("MaxPool", {"strides": [0]}, "malformed"),
        ("Conv", {"strides": [0]}, "'stride' cannot be"),
        ("Conv", {"pads": [-1, 0]}, "'padding' cannot be"),
        ("Conv", {"dilations": [1, 1]}, "does not fit"),
        ("Conv", {"group": 0}, "'groups' cannot be"),
        ("Conv", {"auto_pad": "VALID", "pads": [1, 1]}, "both auto_pad and pads"),
    ],
)
def test_a_window_that_is_not_one_of_ours_is_refused(op, attributes, message):
    nodes = [node(op, "x w" if "Conv" in op else "x", kernel_shape=[2], **attributes)]
    with pytest.raises(tl.InputError, match=message):
        graph(nodes, (1, 1, 5), {"w": np.ones((1, 1, 2))})


def test_a_cast_that_rounds_stays_a_node():
    network = graph([node("Cast", "i", "c", to=1), node("Add", "x c")], (1,), {"i": [2**24 + 1]})
    assert (
        tl.bounds(network, [0], [0])[0] <= 2**24 < tl.bounds(network, [0], [0], semantics="real")[0]
    )


@pytest.mark.parametrize("dtype", ["INT64", "DOUBLE"])
def test_an_input_of_another_type_is_verified_in_that_type(dtype):
    proto = onnx.load_from_string(model([node("Cast", "x", to=1)], (1,)))
    proto.graph.input[0].type.tensor_type.elem_type = getattr(onnx.TensorProto, dtype)
    network = parse_onnx(proto.SerializeToString())
    assert tl.verify(network, prop([0], [2.5], 1, "(>= Y_0 2.6)")).verdict == "unsat"
    witness = tl.verify(network, prop([0], [2.5], 1, "(>= Y_0 1.9)")).witness
    assert witness.inputs[0] == 2 if dtype == "INT64" else witness.inputs.dtype == float


@pytest.mark.parametrize(("weight", "kind"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_weights_that_are_not_finite_cannot_be_bounded(weight, kind):
    with pytest.raises(tl.InputError, match=f"'w' holds {kind}"):
        tl.bounds(graph([node("Add", "x w")], (1,), {"w": [weight]}), [1], [2])


def test_other_element_types_and_external_weights_are_refused():
    proto = onnx.load_from_string(model(NODES, (1, 2), WEIGHTS))
    proto.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.INT4
    with pytest.raises(tl.InputError, match="input 'x': type int4 is not supported"):
        parse_onnx(proto.SerializeToString())
    proto.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    with pytest.raises(tl.InputError, match="external file"):
        parse_onnx(proto.SerializeToString())


@pytest.mark.parametrize("data", [b"", b"(assert true)", gzip.compress(b"12345678", mtime=0)[:-6]])
def test_a_file_that_is_no_model(tmp_path, data):
    (tmp_path / "m.onnx").write_bytes(data)
    with pytest.raises(tl.InputError, match=r"m\.onnx: (not an ONNX model|damaged gzip)"):
        tl.load(tmp_path / "m.onnx")


@settings(max_examples=400)
@given(st.data())
def test_a_damaged_model_is_read_or_refused_cleanly(data):
    damaged = bytearray(mlp_model(random_layers(0, (2, 2, 1))))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        network = parse_onnx(bytes(damaged))
        lower, upper = tl.bounds(network, np.zeros(network.input_size), np.ones(network.input_size))
    except tl.InputError:
        return
    assert (lower <= upper).all()


def test_reading_leaves_onnx_unimported_but_importable():
    script = f"""
import sys, torchlean as tl
assert tl.verify({str(DEMO / "brake.onnx")!r}, {str(DEMO / "within_40m.vnnlib")!r}).certificate
assert not {{"onnx", "ml_dtypes", "scipy", "rich"}} & set(sys.modules)
import onnx
onnx.checker.check_model(onnx.load({str(DEMO / "brake.onnx")!r}))
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_external_weights_are_read_from_the_models_folder_alone(tmp_path):
    folder, weights = tmp_path / "model", np.float32([[1, 2], [3, 4]])
    folder.mkdir()
    constants = {"w": weights, "b": weights[0]}
    proto = onnx.load_from_string(model([node("Gemm", "x w b")], (1, 2), constants))
    options = {"save_as_external_data": True, "location": "w.data", "size_threshold": 0}
    onnx.save(proto, folder / "m.onnx", **options)
    assert tl.load(folder / "m.onnx")([[1.0, 1.0]]).tolist() == [[5, 8]]

    (tmp_path / "w.data").write_bytes((folder / "w.data").read_bytes())
    for key, value, message in [
        ("location", "../w.data", "outside the model's folder"),
        ("location", str(tmp_path / "w.data"), "outside the model's folder"),
        ("location", "missing", "not a file beside the model"),
        ("offset", "20", "does not fill its shape"),
        ("offset", "x", "cannot be read"),
    ]:
        changed = onnx.load(folder / "m.onnx", load_external_data=False)
        next(e for e in changed.graph.initializer[0].external_data if e.key == key).value = value
        (folder / "changed.onnx").write_bytes(changed.SerializeToString())
        with pytest.raises(tl.InputError, match=message):
            tl.load(folder / "changed.onnx")
