"""Corners of ONNX in which a reader can say something other than the model does."""

from fractions import Fraction

import numpy as np
import onnx
import onnxruntime
import pytest
from draws import Draw
from models import graph, model, node, prop
from oracle import run_onnx

import torchlean as tl
from torchlean.formats._onnx import parse_onnx
from torchlean.ir._graph import graph_digest
from torchlean.ops._execute import run_exact


def resized(length, scale, **attributes):
    scales = {"s": np.float32([1, 1, scale])}
    return model([node("Resize", "x  s", **attributes)], (1, 1, length), scales)


def loaded(tmp_path, data):
    (tmp_path / "m.onnx").write_bytes(data)
    return tl.load(tmp_path / "m.onnx")


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize(("unsafe", "verdict"), [("(<= Y_7 0)", "sat"), ("(> Y_7 0)", "unsat")])
def test_a_place_on_an_element_takes_nothing_of_its_neighbour(tmp_path, unsafe, verdict, again):
    network, row = loaded(tmp_path, resized(4, 3, mode="linear")), [1, 1, 0, 1]
    network = tl.trace(network, np.zeros((1, 1, 4), "f4")) if again else network
    assert tl.verify(network, prop(row, row, 12, unsafe), semantics="real").verdict == verdict


@pytest.mark.parametrize("seed", range(40))
def test_the_real_meaning_of_a_linear_resize_is_exact(seed):
    d = Draw("exact resize", seed)
    length, scale = (
        d.int(2, 30),
        float(np.float32(d.pick(3, 7, 0.3, 1.7, d.random.uniform(1.5, 9)))),
    )
    layout = d.pick("half_pixel", "asymmetric")
    data = resized(
        length := length + 3, scale, mode="linear", coordinate_transformation_mode=layout
    )
    network, row = parse_onnx(data), [Fraction(d.pick(0, 0, 1, 10**6)) for _ in range(length)]
    shift = Fraction(layout == "half_pixel", 2)
    lower, upper = (
        end.ravel() for end in tl.bounds(network, *[np.float32(row)] * 2, semantics="real")
    )
    for i, found in enumerate(run_exact(network, np.array(row, object))):
        place = min(max((i + shift) / Fraction(scale) - shift, 0), length - 1)
        left, share = divmod(place, 1)
        wanted = row[left] * (1 - share) + row[min(left + 1, length - 1)] * share
        assert float(lower[i]) <= found == wanted <= float(upper[i])


@pytest.mark.parametrize(
    "data",
    [
        resized(4, 1.2),
        resized(4, 1.2, mode="linear"),
        resized(4, 0.6, mode="linear", coordinate_transformation_mode="align_corners"),
    ],
)
def test_a_resize_on_which_runtimes_differ_is_refused(data):
    with pytest.raises(tl.InputError, match=r"\(Resize\): runtimes differ"):
        parse_onnx(data)


def test_rows_that_mix_are_not_run_one_by_one(tmp_path):
    network = loaded(tmp_path, model([node("Softmax", "x", axis=0)], ("n", 1)))
    assert network([[0.0], [0.0]]).tolist() == [[0.5], [0.5]]
    assert network([[0.0]]).tolist() == [[1]]


@pytest.mark.parametrize(
    ("declared", "given"), [(("t", 1, 2), (3, 1, 2)), (("t", "b", 2), (3, 2, 2))]
)
def test_symbolic_time_is_time(tmp_path, declared, given):
    random = np.random.default_rng(0)
    weights = {"w": random.normal(size=(1, 3, 2)), "r": random.normal(size=(1, 3, 3))}
    data = model([node("RNN", "x w r", hidden_size=3)], declared, weights, opset=14)
    x = np.float32(random.normal(size=given))
    (wanted,) = onnxruntime.InferenceSession(data).run(None, {"x": x})
    np.testing.assert_allclose(loaded(tmp_path, data)(x), wanted, atol=1e-6)


def test_a_batch_that_is_open_only_in_name_is_run_row_by_row(tmp_path):
    nodes = [node("Reshape", "x s", "r"), node("MatMul", "r w")]
    network = loaded(tmp_path, model(nodes, ("n", 2), {"s": [1, 2], "w": [[1.0], [2.0]]}))
    assert network([[1.0, 1.0], [0.0, 2.0]]).tolist() == [[3], [4]]


SPECIAL = np.float32([[np.nan, np.inf, -np.inf, -2, 0]])


@pytest.mark.parametrize(
    "data",
    [
        model([node("Sign", "x")], (1, 5)),
        model([node("Gemm", "w v x", beta=0.0)], (1, 5), {"w": [[1.0]], "v": np.ones((1, 5))}),
        *(
            model([node("Clip", "x", **a)], (1, 5), opset=10)
            for a in ({}, {"min": 0.0}, {"max": 1.0})
        ),
        model([node("Clip", "x c")], (1, 5), {"c": -1.0}),
    ],
)
def test_nans_and_infinities_come_out_as_in_onnxruntime(tmp_path, data):
    network, wanted = loaded(tmp_path, data), run_onnx(data, SPECIAL)
    np.testing.assert_equal(network(SPECIAL).numpy().ravel(), wanted)
    for name in ("again.onnx", "again.graph"):
        tl.save(network, tmp_path / name)
        np.testing.assert_equal(tl.load(tmp_path / name)(SPECIAL).numpy().ravel(), wanted)
        assert graph_digest(tl.load(tmp_path / name)) == graph_digest(network)
    assert np.abs(tl.bounds(network, np.ones(5), np.ones(5))).max() < 1.001


def test_a_bias_that_is_not_read_may_be_anything():
    network = graph([node("Gemm", "x w c", beta=0.0)], (1, 1), {"w": [[2.0]], "c": [np.nan]})
    assert tl.verify(network, prop([0], [1], 1, "(>= Y_0 2.1)")).verdict == "unsat"


def test_float16_is_computed_in_float32(tmp_path):
    proto = onnx.load_from_string(model([node("LogSoftmax", "x")], (2,)))
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    found = loaded(tmp_path, proto.SerializeToString())(np.float16([0, -10])).numpy()
    assert found.dtype == np.float16
    assert found[0] == pytest.approx(-np.exp(-10), 0.01)


def changed(change):
    proto = onnx.load_from_string(model([node("LeakyRelu", "x", alpha=0.5)], (1,)))
    change(proto)
    return proto.SerializeToString()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (model([node("Relu", "x")], (1,), opset=99), "opset 99"),
        (model([node("Relu", "x", alpha=0.1)], (1,)), r"\(Relu\): the attribute 'alpha'"),
        (model([node("LeakyRelu", "x", alpha=1)], (1,)), "'alpha' has a type"),
        (model([node("Softmax", "x x")], (1,)), "more than 1 inputs"),
        (changed(lambda m: m.ClearField("opset_import")), "no opset"),
        (changed(lambda m: m.opset_import.add(domain="ai.onnx", version=9)), "several opsets"),
        (changed(lambda m: m.functions.add(name="LeakyRelu")), "an op LeakyRelu of its own"),
        (changed(lambda m: m.graph.node[0].attribute.add(name="alpha", type=1)), "given twice"),
        (changed(lambda m: m.graph.input.append(m.graph.input[0])), "defined twice"),
    ],
)
def test_what_might_change_the_meaning_is_an_error_that_names_it(data, message):
    with pytest.raises(tl.InputError, match=message):
        parse_onnx(data)
