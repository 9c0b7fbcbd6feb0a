"""Every op, against onnxruntime and under every bound method. A new op needs only a sample."""

import numpy as np
import pytest
from arithmetic import run_real
from models import model, node, prop
from oracle import run_onnx

import torchlean as tl
from torchlean._budget import Budget
from torchlean.checker._goal import Goal
from torchlean.formats._onnx import parse_onnx
from torchlean.formats._onnx_ops import COMMON_READERS
from torchlean.formats._onnx_proto import parse_model
from torchlean.ops._execute import run_float32
from torchlean.ops._op import OPS
from torchlean.relaxation._lowering import lower
from torchlean.search._advice import step_values
from torchlean.search._attack import gradient

_random = np.random.default_rng(0)


def w(*shape):
    return _random.normal(size=shape)


def one(op, inputs, shape, constants=(), opset=13, **attributes):
    return model([node(op, inputs, **attributes)], shape, constants, opset=opset)


SAMPLES = {
    "add": one("Add", "x c", (2, 1, 3), {"c": w(4, 1)}),
    "add two inputs": one("Add", "x z", {"x": (2, 3), "z": (3,)}),
    "add itself": one("Add", "x x", (3,)),
    "sub from constant": one("Sub", "c x", (2, 3), {"c": w(3)}),
    "neg": one("Neg", "x", (4,)),
    "mul": one("Mul", "c x", (2, 1), {"c": w(3)}),
    "div": one("Div", "x c", (2, 3), {"c": w(3)}),
    "scalar": one("Mul", "x c", (), {"c": 3.0}),
    "relu": one("Relu", "x", (2, 3)),
    "matmul": one("MatMul", "x w", (2, 4, 3), {"w": w(3, 5)}),
    "matmul on the left": one("MatMul", "w x", (2, 3, 4), {"w": w(5, 3)}),
    "matmul vector": one("MatMul", "w x", (3,), {"w": w(5, 3)}),
    "matmul by vector": one("MatMul", "x w", (2, 3), {"w": w(3)}),
    "matmul two vectors": one("MatMul", "x w", (3,), {"w": w(3)}),
    "matmul batched": one("MatMul", "x w", (3, 1, 2, 3), {"w": w(2, 3, 4)}),
    "matmul batched on the left": one("MatMul", "w x", (3, 2), {"w": w(2, 4, 3)}),
    "gemm without bias": one("Gemm", "x w", (2, 3), {"w": w(4, 3)}, transB=1),
    "gemm scaled": one(
        "Gemm", "x w c", (3, 2), {"w": w(3, 4), "c": w(2, 1)}, transA=1, alpha=0.3, beta=-1.7
    ),
    "gemm on the left": one("Gemm", "w x c", (4, 3), {"w": w(3, 2), "c": w(4)}, transA=1, transB=1),
    "gemm computed bias": one("Gemm", "x w x", (1, 3), {"w": w(3, 3)}, beta=0.5),
    "transpose": one("Transpose", "x", (2, 3, 4), perm=[1, 2, 0]),
    "transpose by default": one("Transpose", "x", (2, 3, 4)),
    "reshape": one("Reshape", "x s", (2, 3, 4), {"s": [0, -1, 2]}),
    "flatten": one("Flatten", "x", (2, 3, 4), axis=-1),
    "squeeze": one("Squeeze", "x a", (1, 3, 1), {"a": [-1]}),
    "squeeze all": one("Squeeze", "x", (1, 3, 1), opset=11),
    "unsqueeze old": one("Unsqueeze", "x", (2, 3), opset=11, axes=[-1, 0]),
    "expand": one("Expand", "x s", (3, 1), {"s": [2, 1, 4]}),
    "concat": one("Concat", "x c x", (2, 2), {"c": w(2, 1)}, axis=-1),
    "gather": one("Gather", "x i", (2, 3), {"i": [[0, -1], [0, 1]]}, axis=1),
    "gather scalar": one("Gather", "x i", (3,), {"i": 1}),
    "slice old": one("Slice", "x", (4, 5), opset=9, starts=[1, -3], ends=[9, -1]),
    "slice backwards": one(
        "Slice", "x a b c d", (4, 5), {"a": [-1, -9], "b": [-99, -99], "c": [1, 0], "d": [-2, -1]}
    ),
    "dropout": one("Dropout", "x", (3,), opset=10, ratio=0.5),
    "identity": one("Identity", "x", (3,)),
    "cast": one("Cast", "x", (3,), to=1),
    "split": model([node("Split", "x s", "a y", axis=-1)], (2, 5), {"s": [2, 3]}, "y a"),
    "split unevenly": model([node("Split", "x", "a y", num_outputs=2)], (5,), {}, "y a", opset=18),
    "arithmetic on constants": model(
        [node("MatMul", "a b", "c"), node("Relu", "c", "d"), node("Add", "x d")],
        (2,),
        {"a": w(3), "b": w(3, 2)},
    ),
    "constant output": model(
        [node("Relu", "x"), node("Identity", "c", "z")], (2,), {"c": w(2)}, "z y"
    ),
    "residual": model(
        [
            node("MatMul", "x w", "a"),
            node("Relu", "a", "b"),
            node("MatMul", "b v", "c"),
            node("Sub", "a c", "d"),
            node("MatMul", "x v", "e"),
            node("Add", "d e", "f"),
            node("Relu", "f"),
        ],
        (1, 4),
        {"w": w(4, 4), "v": w(4, 4)},
    ),
    "shape arithmetic": model(
        [
            node("Shape", "x", "shape"),
            node("Constant", "", "zero", value_int=0),
            node("Gather", "shape zero", "batch"),
            node("Unsqueeze", "batch axes", "batches"),
            node("ReduceProd", "shape", "count"),
            node("Neg", "count", "minus"),
            node("Div", "minus five", "quotient"),
            node("Mul", "quotient quotient", "four"),
            node("Equal", "batches one", "single"),
            node("Where", "single four one", "rows"),
            node("Size", "x", "size"),
            node("Sub", "size rows", "eight"),
            node("Add", "eight minus_five", "three"),
            node("Concat", "rows three", "target", axis=0),
            node("Reshape", "x target", "matrix"),
            node("ConstantOfShape", "three", "zeros"),
            node("Range", "zero size step", "range"),
            node("Cast", "range", "floats", to=1),
            node("Add", "zeros floats", "offsets"),
            node("Add", "matrix offsets"),
        ],
        ("N", 2, 6),
        {"axes": [0], "one": [1], "five": [5], "minus_five": [-5], "step": 4},
    ),
}

IMAGE = (2, 4, 7, 6)
TRUTHS = [node("Less", "x c", "p"), node("GreaterOrEqual", "x d", "q")]
LIMITS = {"c": 0.5, "d": w(3)}
EXP = node("Exp", "x", "e")


def resized(sizes, **attributes):
    return one("Resize", "x   s", (1, 2, 3, 4), {"s": [1, 2, *sizes]}, **attributes)


def recurrent(op, gates, directions=1, outputs="y h", inputs="x w r b", **attributes):
    shapes = {"w": (gates * 2, 3), "r": (gates * 2, 2), "b": (gates * 4,), "h0": (1, 2)}
    constants = {name: w(directions, *shape) / 2 for name, shape in shapes.items()}
    cell = node(op, inputs, outputs, hidden_size=2, **attributes)
    return model([cell], (2, 1, 3), constants, outputs, opset=14)


SAMPLES |= {
    **{op: one(op, "x", (2, 3)) for op in ("Abs", "Cos", "Erf", "Exp", "Sign", "Sigmoid", "Sin")},
    **{op: one(op, "x", (2, 3)) for op in ("Elu", "LeakyRelu")},
    **{
        f"{op} {a}": one(op, "x", (6,), alpha=a) for op in ("Elu", "LeakyRelu") for a in (-0.3, 2.0)
    },
    **{f"power {n}": one("Pow", "x n", (4,), {"n": float(n)}) for n in (0, 1, 2, 3, 4)},
    **{f"power {n}": model([EXP, node("Pow", "e n")], (3,), {"n": n}) for n in (-2.0, -0.5, 1.5)},
    "reciprocal": model([EXP, node("Neg", "e", "n"), node("Reciprocal", "n")], (3,)),
    "computed divisor": model([EXP, node("Div", "x e")], (3,)),
    "clip": one("Clip", "x a b", (6,), {"a": -0.2, "b": 0.4}),
    "max of three": one("Max", "x z c", {"x": (2, 3), "z": (3,)}, {"c": w(2, 1)}),
    "min over rows": one("ReduceMin", "x", (3, 5), axes=[1]),
    **{
        f"max pool rounding up {pad}": one(
            "MaxPool",
            "x",
            (1, 1, 5, 6),
            kernel_shape=[2, 3],
            strides=[2, 2],
            pads=[pad] * 4,
            ceil_mode=1,
        )
        for pad in (0, 1)
    },
    "truth of a float": model([node("Cast", "x", "t", to=9), node("Cast", "t", to=1)], (4,)),
    "wide softmax": one("Softmax", "x", (1, 150)),
    "dilated conv": one("Conv", "x w b", IMAGE, {"w": w(3, 4, 2, 2), "b": w(3)}, dilations=[3, 2]),
    "dense conv": one("Conv", "x w", IMAGE, {"w": w(3, 4, 7, 5)}),
    "conv of rank 1": one("Conv", "x w", (1, 2, 9), {"w": w(2, 1, 3)}, group=2, pads=[4, 0]),
    "nearest": resized([6, 8], coordinate_transformation_mode="asymmetric", nearest_mode="floor"),
    "nearest down": resized([2, 3]),
    "bilinear": resized([5, 3], mode="linear"),
    "bicubic": resized([5, 3], mode="cubic"),
    "corners": resized([4, 7], mode="linear", coordinate_transformation_mode="align_corners"),
    "upsample": one("Upsample", "x s", (1, 1, 2, 2), {"s": np.float32([1, 1, 2, 3])}, opset=9),
    "rnn": recurrent("RNN", 1, direction="reverse", activations=["Relu"]),
    "gru": recurrent("GRU", 3, inputs="x w r b  h0"),
    "gru as in PyTorch": recurrent("GRU", 3, linear_before_reset=1),
    "lstm": recurrent("LSTM", 4, 2, "y h c", direction="bidirectional"),
    **{op: one(op, "x", (2, 3, 4), opset=20) for op in ("Gelu", "Softmax", "Softplus", "Tanh")},
    **{op: model([node("Exp", "x", "e"), node(op, "e")], (3,)) for op in ("Log", "Sqrt")},
    **{op: one(op, "x c", (2, 3), {"c": w(3)}) for op in ("Max", "Min")},
    "gelu by tanh": one("Gelu", "x", (5,), opset=20, approximate="tanh"),
    "softmax old": one("Softmax", "x", (2, 3, 4), opset=11),
    "log softmax": one("LogSoftmax", "x", (2, 3, 4), axis=1),
    "clip above": one("Clip", "x  c", (6,), {"c": 0.1}),
    "clip old": one("Clip", "x", (6,), opset=10, min=0.1),
    "max over all": one("ReduceMax", "x", (2, 3), keepdims=0),
    "mean old": one("ReduceMean", "x", (2, 3, 4), axes=[-1, 0], keepdims=0),
    "sum": one("ReduceSum", "x a", (2, 3), {"a": [-1]}),
    "sum of nothing": one("ReduceSum", "x", (2, 3), noop_with_empty_axes=1),
    "pad old": one("Pad", "x", (2, 3), opset=10, pads=[0, 1, 2, 0], value=1.5),
    "pad some axes": one("Pad", "x p  a", (2, 3), {"p": [1, 2], "a": [-1]}, opset=18),
    "layer norm": one("LayerNormalization", "x w", (2, 3, 4), {"w": w(3, 4)}, opset=17, axis=1),
    "batch norm": one(
        "BatchNormalization", "x a b c d", IMAGE, {"a": w(4), "b": w(4), "c": w(4), "d": w(4) ** 2}
    ),
    "conv": one("Conv", "x w", IMAGE, {"w": w(2, 2, 3, 2)}, group=2, pads=[0, 1, 2, 0]),
    **{
        f"conv {mode}": one(
            "Conv", "x w", IMAGE, {"w": w(1, 4, 2, 3)}, auto_pad=mode, strides=[2, 2]
        )
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
    },
    "conv transpose": one(
        "ConvTranspose", "x w", IMAGE, {"w": w(4, 1, 2, 3)}, strides=[2, 3], output_padding=[1, 2]
    ),
    "max pool": one("MaxPool", "x", IMAGE, kernel_shape=[3, 2], pads=[1, 0, 2, 1], strides=[2, 1]),
    "average pool": one(
        "AveragePool", "x", IMAGE, kernel_shape=[3, 2], strides=[2, 2], ceil_mode=1
    ),
    "global average": one("GlobalAveragePool", "x", IMAGE),
    "gather rows": one("GatherND", "x i", (2, 3, 2), {"i": [[[-1]], [[1]]]}, batch_dims=1),
    "scatter": one(
        "ScatterElements",
        "z i x",
        (3, 2),
        {"z": np.zeros((4, 2)), "i": [[0, -1], [0, 2], [3, 3]]},
        opset=16,
        reduction="add",
    ),
    "logic": model(
        [
            *TRUTHS,
            node("Not", "p", "r"),
            node("Or", "r q", "s"),
            node("Greater", "x d", "t"),
            node("LessOrEqual", "c x", "u"),
            node("And", "t u", "v"),
            node("Where", "s x d", "a"),
            node("Where", "v c a"),
        ],
        (8, 3),
        LIMITS,
    ),
}
SAMPLES |= {
    **{
        op: one(op, "x", (2, 3), opset=18)
        for op in ("Asinh", "Atan", "Celu", "Cosh", "HardSigmoid", "HardSwish", "Mish", "Selu")
    },
    **{op: one(op, "x", (2, 3), opset=18) for op in ("Shrink", "Sinh", "Softsign", "ReduceL2")},
    **{
        op: model(
            [node("Tanh", "x", "t"), node("Mul", "t c", "u"), node(op, "u")], (3,), {"c": 0.9}
        )
        for op in ("Acos", "Asin", "Atanh", "Tan")
    },
    "pow": one("Pow", "c x", (3,), {"c": 2.5}),
    "prelu": one("PRelu", "x c", (2, 3), {"c": w(3)}),
    "log sum exp": one("ReduceLogSumExp", "x", (2, 3), axes=[1]),
    "product": one("ReduceProd", "x", (2, 3), axes=[1]),
    "instance norm": one("InstanceNormalization", "x a b", (1, 2, 5), {"a": w(2), "b": w(2)}),
    "einsum": one("Einsum", "x c", (2, 3), {"c": w(4, 3)}, equation="ij,kj->ki"),
    "running sum": one("CumSum", "x a", (2, 3), {"a": 1}, opset=14, reverse=1),
    "reflection": one("Pad", "x p", (2, 4), {"p": [0, 2, 1, -1]}, mode="reflect"),
    "scattered rows": one("ScatterND", "c i x", (2, 3), {"c": w(4, 3), "i": [[3], [1]]}),
    "same average": one("AveragePool", "x", (1, 1, 5), kernel_shape=[3], auto_pad="SAME_UPPER"),
    "computed filter": one("Conv", "x w", {"x": (1, 2, 4), "w": (2, 2, 2)}),
    "computed statistics": one(
        "BatchNormalization",
        "x a b c d",
        {"x": (1, 2, 2), "a": (2,), "b": (2,)},
        {"c": w(2), "d": w(2) ** 2},
    ),
}
STEPS = {
    "floor": one("Floor", "x", (2, 3)),
    "round": one("Round", "x", (2, 3)),
    "ceil": one("Ceil", "x", (2, 3)),
    "remainder": one("Mod", "x c", (2, 3), {"c": 0.3}, fmod=1),
    "argmin": model([node("ArgMin", "x", "i", axis=1), node("Cast", "i", to=1)], (2, 5)),
    "hardmax": one("Hardmax", "x", (2, 3)),
    "top k": model([node("TopK", "x k", "y i")], (2, 4), {"k": [2]}),
    "computed slice": model(
        [
            node("ArgMax", "x", "i"),
            node("Add", "i two", "j"),
            node("Slice", "table i j", "s"),
            node("Add", "x s"),
        ],
        (2,),
        {"two": [2], "table": w(4)},
    ),
    "computed integers": model(
        [
            node("Mul", "x nine", "a"),
            node("Cast", "a", "i", to=7),
            node("Div", "i minus_two", "q"),
            node("Mod", "q minus_three", "r"),
            node("ArgMax", "x", "m", axis=-1),
            node("Add", "r m", "k"),
            node("Gather", "table k", axis=1),
        ],
        (6, 3),
        {"nine": 9.0, "minus_two": -2, "minus_three": -3, "table": w(2, 3)},
    ),
}


@pytest.fixture(params=SAMPLES.values(), ids=SAMPLES)
def sample(request):
    graph = parse_onnx(request.param)
    return request.param, graph, np.float32(np.random.default_rng(1).normal(size=graph.input_size))


@pytest.mark.parametrize("method", ["ibp", "crown", "alpha-crown"])
@pytest.mark.parametrize("onnx", STEPS.values(), ids=STEPS)
def test_steps_are_bounded_and_are_exact_at_a_point(onnx, method):
    graph, random = parse_onnx(onnx), np.random.default_rng(1)
    centre = np.float32(random.normal(size=graph.input_size))
    np.testing.assert_allclose(run_float32(graph, centre), run_onnx(onnx, centre), 1e-5, 1e-5)
    least, most = tl.bounds(graph, centre, centre, method=method)
    assert (most - least < 1e-4).all()
    least, most = (b.ravel() for b in tl.bounds(graph, centre - 0.5, centre + 0.5, method=method))
    assert np.isfinite([least, most]).all()
    for point in np.float32(random.uniform(centre - 0.5, centre + 0.5, (20, len(centre)))):
        outputs = run_float32(graph, point)
        assert ((least <= outputs) & (outputs <= most)).all()


IN_ONE_NODE = {*COMMON_READERS, *(op.onnx for op in OPS.values()), "Conv", "ConvTranspose"} - {
    "Sign"
}
WHOLE = {
    name: onnx
    for name, onnx in SAMPLES.items()
    if IN_ONE_NODE.issuperset(n.op_type for n in parse_model(onnx).graph.node)
}


@pytest.mark.parametrize("onnx", WHOLE.values(), ids=WHOLE)
def test_no_onnx_node_becomes_two_that_round(onnx):
    exact = ("neg", "max", "maximum", "minimum", "clamp_min", "clamp_max")
    nodes = [n for n in parse_onnx(onnx).nodes if n.inputs and n.dtype == "float32"]
    names = [n.name for n in nodes if not OPS[n.op].moves_only and n.op not in exact]
    assert len(set(names)) == len(names)
    assert all(names)


def test_meaning(sample):
    onnx, graph, point = sample
    expected = run_onnx(onnx, point)
    np.testing.assert_allclose(run_float32(graph, point), expected, 1e-5, 1e-5)
    assert run_float32(graph, point).dtype == np.float32
    exact = run_real(graph, point)
    assert {type(value).__name__ for value in exact} <= {"Fraction", "int"}
    np.testing.assert_allclose(exact.astype(float), expected, 1e-5, 1e-5)


@pytest.mark.parametrize("method", ["ibp", "crown", "alpha-crown"])
@pytest.mark.parametrize("radius", [0, 0.5])
def test_bounds_enclose_onnxruntime_and_exact_runs(sample, method, radius):
    onnx, graph, centre = sample
    low, high = centre - np.float32(radius), centre + np.float32(radius)
    least, most = (b.ravel() for b in tl.bounds(graph, low, high, method=method))
    real = [
        b.ravel().tolist() for b in tl.bounds(graph, low, high, method=method, semantics="real")
    ]
    random = np.random.default_rng(2)
    assert np.isfinite(real).all()
    corners = np.where(random.random((2, len(centre))) < 0.5, low, high)
    for point in [*corners, np.float32(random.uniform(low, high))][: 3 if radius else 1]:
        outputs = run_onnx(onnx, point)
        for run_ in (outputs, run_float32(graph, point)):
            assert ((least <= run_) & (run_ <= most)).all()
        assert all(
            a <= b <= c for a, b, c in zip(real[0], run_real(graph, point), real[1], strict=True)
        )
    if not radius:
        assert ((most - least) < 1e-3 * (1 + np.abs(most))).all()


def test_gradient(sample):
    _, graph, point = sample
    last = graph.output_size - 1
    (region,) = prop(point, point, last + 1, f"(<= Y_{last} 0)")._regions
    goal = Goal(lower(graph, "real"), region)
    point, step = point[None].astype(float), 1e-6 * np.eye(len(point))
    with Budget().running():
        found = gradient(goal, step_values(goal.program, point), np.array([[0]]))
    difference = (
        step_values(goal.program, point + step)[-1] - step_values(goal.program, point - step)[-1]
    )
    np.testing.assert_allclose(found[0], difference[:, 0] / 2e-6, atol=1e-6)
