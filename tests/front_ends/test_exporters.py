"""What exporters write: PyTorch's layers by each way in, open sizes, functions and labels."""

import io
import warnings

import numpy as np
import onnx
import pytest
import torch
from models import graph, model, node, prop, vnnlib
from onnx import helper
from oracle import run_onnx
from torch_layers import layers

import torchlean as tl
from torchlean.cli._main import run
from torchlean.formats._onnx import parse_onnx

LAYERS = layers()
QUICK = ["PReLU", "GroupNorm", "ReflectionPad2d", "normalize", "slice assignment", "logsumexp"]


def exported(module, x, dynamo):
    with warnings.catch_warnings(action="ignore"):
        try:
            if dynamo:
                return torch.onnx.export(
                    module, (x,), verbose=False
                ).model_proto.SerializeToString()
            torch.onnx.export(module, (x,), file := io.BytesIO(), dynamo=False)
        except (torch.onnx.OnnxExporterError, RuntimeError):
            pytest.skip("PyTorch cannot export it")
    return file.getvalue()


WAYS = {
    "from_torch": tl.from_torch,
    "torchscript": lambda module, x: tl.Graph._around(parse_onnx(exported(module, x, False))),
    "dynamo": lambda module, x: tl.Graph._around(parse_onnx(exported(module, x, True))),
}


@pytest.mark.parametrize(
    ("name", "way"),
    [
        pytest.param(name, way, marks=[pytest.mark.slow] * (name not in QUICK or way == "dynamo"))
        for name in LAYERS
        for way in WAYS
    ],
)
def test_a_layer_runs_differentiates_and_is_bounded(name, way):
    module, shape = LAYERS[name]
    x = torch.rand(shape, generator=torch.Generator().manual_seed(0)) * 1.6 - 0.8
    network, y = WAYS[way](module.eval(), x), module(x.requires_grad_())
    np.testing.assert_allclose(network(x.detach()), y.detach(), 1e-4, 1e-5)
    if y.requires_grad:
        (expected,) = torch.autograd.grad(y.sum(), x, materialize_grads=True)
        found = tl.grad(lambda point: network(point).sum())(tl.tensor(x.detach()))
        np.testing.assert_allclose(found, expected, 1e-3, 1e-4)
    x, y = x.detach().numpy(), y.detach().numpy()
    for method in ("ibp", "crown", "alpha-crown"):
        lower, upper = tl.bounds(network, x - 1e-6, x + 1e-6, method=method)
        assert ((lower <= y) & (y <= upper) & (upper - lower < 0.05)).all()


def test_a_sum_of_squares_is_not_negative():
    nodes = [node("Mul", "x x", "s"), node("ReduceSum", "s", "t"), node("Sqrt", "t")]
    lower, upper = tl.bounds(graph(nodes, (2,)), [-1, -1], [1, 1])
    assert -1e-3 < lower <= 0
    assert 2**0.5 <= upper < 1.4143


def test_exact_ops_keep_strictness():
    network = graph([node("Relu", "x", "r"), node("Neg", "r")], (1,))
    assert tl.verify(network, prop([-1], [1], 1, "(> Y_0 0)")).verdict == "unsat"
    assert tl.verify(network, prop([-1], [1], 1, "(>= Y_0 0)")).verdict == "sat"


STAIRS = {
    "floor": ([node("Floor", "x", "f"), node("Mul", "f f", "s"), node("Sub", "s f")], -0.1, 5.5),
    "index": ([node("Cast", "x", "i", to=7), node("Gather", "table i")], 0.5, 8.5),
    "argmax": (
        [
            node("Concat", "x one", "rivals", axis=0),
            node("ArgMax", "rivals", "i"),
            node("Gather", "table i", "found"),
            node("Neg", "found", "less"),
            node("Sub", "less minus_ten"),
        ],
        0.5,
        4.5,
    ),
}


@pytest.mark.parametrize("name", STAIRS)
def test_steps_are_split_where_their_value_changes(name):
    nodes, below, above = STAIRS[name]
    constants = {"table": [5.0, 9, 1, 3], "one": [1.0], "minus_ten": -10.0}
    network = graph(nodes, (1,), constants)
    safe = tl.verify(network, claim := prop([0], [3.5], 1, f"(<= Y_0 {below})"), timeout=20)
    assert tl.check(network, claim, safe.certificate)
    assert tl.verify(network, prop([0], [3.5], 1, f"(>= Y_0 {above})")).verdict == "sat"


class Blanking(torch.nn.Module):
    def forward(self, x):
        image, start = x[:12].reshape(3, 4), x[12].long()
        mask = torch.ones(3, 4)
        mask[:, start : start + 2] = 0
        return (image * mask).sum()


def test_a_slice_with_computed_ends_is_assigned_to():
    serialised = exported(Blanking(), torch.ones(13), dynamo=False)
    network, image = parse_onnx(serialised), list(range(12))
    for start in range(-5, 6):
        point = np.float32([*image, start])
        assert tl.Graph._around(network)(point).item() == run_onnx(serialised, point)[0]
    assert tl.verify(network, prop([*image, 0], [*image, 5], 1, "(<= Y_0 26)")).verdict == "unsat"
    witness = tl.verify(network, prop([*image, 0], [*image, 5], 1, "(<= Y_0 28)")).witness
    assert 2 <= witness.inputs[12] < 3


def test_a_slice_whose_length_stays_open_is_refused():
    nodes = [node("ArgMax", "x", "i"), node("Slice", "x zero i", "s"), node("ReduceSum", "s")]
    with pytest.raises(tl.InputError, match="shape depends on values"):
        graph(nodes, (3,), {"zero": [0]})


def with_function(body, *calls):
    proto = onnx.load_from_string(model(list(calls), (2,)))
    imports = proto.opset_import
    proto.functions.append(helper.make_function("own", "F", ["a"], ["b"], body, imports, ["slope"]))
    return proto.SerializeToString()


def test_a_local_function_takes_its_callers_attributes():
    leaky = node("LeakyRelu", "a", "b")
    leaky.attribute.add(name="alpha", ref_attr_name="slope", type=onnx.AttributeProto.FLOAT)
    calls = node("F", "x", "h", domain="own", slope=0.5), node("F", "h", domain="own")
    serialised, x = with_function([leaky], *calls), np.float32([-4, 1])
    assert tl.Graph._around(parse_onnx(serialised))(x).tolist() == run_onnx(serialised, x).tolist()
    with pytest.raises(tl.InputError, match="nested over"):
        parse_onnx(with_function([node("F", "a", "b", domain="own")], node("F", "x", domain="own")))


@pytest.fixture
def pipeline(tmp_path):
    """As skl2onnx writes a Scaler and a classifier: a label, and then a map of scores."""
    ml = {"domain": "ai.onnx.ml"}
    nodes = [
        node("Scaler", "x", "s", offset=[1.0, 0.0], scale=[2.0, 2.0], **ml),
        node("Softmax", "s", "p"),
        node("ArgMax", "p", "i", axis=1),
        node("ArrayFeatureExtractor", "classes i", "label", **ml),
        node("ZipMap", "p", classlabels_int64s=[3, 7], **ml),
    ]
    (path := tmp_path / "m.onnx").write_bytes(
        model(nodes, (None, 2), {"classes": [3, 7]}, "label y")
    )
    return path


def test_a_label_may_be_left_out_or_spoken_of(pipeline):
    assert tl.load(pipeline)(np.float32([[3, 0], [0, 1]]))[0].tolist() == [[3, 7]]
    for outputs, unsafe in ((2, "(<= Y_0 0.6)"), (3, "(<= Y_1 0.6)"), (3, "(>= Y_0 4)")):
        result = tl.verify(pipeline, claim := prop([2, 0], [3, 0.5], outputs, unsafe))
        assert tl.check(pipeline, claim, result.certificate)
    assert tl.certify(pipeline, [[3, 0], [1, 0.05]], [0, 1], 0.1).verdicts == ("unsat", "sat")


def stumps(**changed):
    """Two trees that add 1 and 2 where x₀ and x₁ are over a half."""
    attributes = {
        **{"nodes_treeids": [0, 0, 0, 1, 1, 1], "nodes_nodeids": [0, 1, 2] * 2},
        **{"nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * 2, "nodes_values": [0.5] * 6},
        **{"nodes_truenodeids": [1, 0, 0] * 2, "nodes_falsenodeids": [2, 0, 0] * 2},
        **{"nodes_featureids": [0, 0, 0, 1, 0, 0], "n_targets": 1, "target_ids": [0, 0]},
        **{"target_treeids": [0, 1], "target_nodeids": [2, 2], "target_weights": [1.0, 2.0]},
    }
    forest = node("TreeEnsembleRegressor", "x", domain="ai.onnx.ml", **attributes | changed)
    return parse_onnx(model([forest], (1, 2)))


def test_a_forest_is_verified():
    assert tl.verify(stumps(), prop([0, 0], [1, 0.4], 1, "(>= Y_0 1.1)")).verdict == "unsat"
    assert tl.verify(stumps(), prop([0, 0], [1, 0.6], 1, "(>= Y_0 2.9)")).witness.outputs == [3]


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"nodes_truenodeids": [0] * 6}, "cycle"),
        ({"nodes_truenodeids": [7] * 6}, "node 0 of tree 0 is malformed"),
        ({"nodes_featureids": [2] * 6}, "malformed"),
        ({"nodes_values": [0.5]}, "differ in length"),
        ({"target_treeids": [0, 0]}, "twice"),
        ({"target_ids": [0, 1]}, "no class or target"),
        ({"n_targets": 2**40}, "hold over"),
    ],
)
def test_a_damaged_forest_is_refused(changed, message):
    with pytest.raises(tl.InputError, match=message):
        stumps(**changed)


@pytest.fixture
def encoder(tmp_path):
    nodes = [node("ReduceSum", "x axis", keepdims=0)]
    (path := tmp_path / "m.onnx").write_bytes(model(nodes, ("batch", "tokens", 2), {"axis": [1]}))
    return path


def test_symbolic_dimensions_take_sizes(encoder, tmp_path, capsys):
    assert tl.load(encoder, dims={"tokens": 3, "batch": 2}).input_size == 12
    assert tl.verify(encoder, prop([0] * 6, [1] * 6, 2, "(>= Y_0 2.5)")).verdict == "sat"
    assert tl.verify(tl.load(encoder), prop([0] * 6, [1] * 6, 2, "(>= Y_0 3.5)")).verdict == "unsat"
    assert tl.certify(encoder, [[[1, 0]] * 3], [0], 0.1).verdicts == ("unsat",)
    (claim := tmp_path / "p.vnnlib").write_text(vnnlib([0] * 12, [1] * 12, 4, "(>= Y_0 3.5)"))
    assert run(["verify", str(encoder), str(claim)]) == 1
    assert run(["verify", str(encoder), str(claim), "--dim", "tokens=3", "--dim", "batch=2"]) == 0
    assert run(["verify", str(encoder), str(claim), "--dim", "tokens"]) == 1
    assert "NAME=SIZE" in capsys.readouterr().err
    for dims, message in (({"words": 3}, "'batch', 'tokens'"), ({"tokens": 0}, "positive")):
        with pytest.raises(tl.InputError, match=message):
            tl.load(encoder, dims=dims)
