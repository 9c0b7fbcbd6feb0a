"""As `onnx_draws`, for the ops beyond the common ones."""

from functools import partial

import numpy as np
import onnx
from models import model, node
from onnx import helper
from onnx_draws import FLOAT, INT64, along_an_axis, conv, gemm, on_magnitudes, one, pool, reduction

ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"


def unary(op, d, *numbers, opset=22):
    return one(op, d.shape(), opset=opset, **d.some(**{name: abs(d.scalar()) for name in numbers}))


def after(first, op, d, opset=22):
    return model([node(first, "x", "a"), node(op, "a")], d.shape(), opset=opset)


def as_floats(nodes, shape, constants=(), opset=22):
    return model([*nodes, node("Cast", "i", to=FLOAT)], shape, constants, opset=opset)


def variadic(op, d):
    shape = d.shape()
    constants = {"a": d.values(*d.broadcasting_to(shape)), "b": d.values(*shape)}
    return model([node(op, d.pick("x", "x a", "a x b", "x a b x"))], shape, constants)


def position(op, d):
    shape = d.shape()
    options = d.some(axis=d.axis(shape), keepdims=0, select_last_index=1)
    return as_floats([node(op, "x", "i", **options)], shape)


def pad(d):
    shape, mode = tuple(d.ints(d.int(1, 3), 3, 5)), d.pick("constant", "reflect", "edge", "wrap")
    least = d.pick(0, -1)
    pads = d.ints(2 * len(shape), least, 2 + least)
    return one("Pad", shape, pads, d.pick(None, d.scalar()), opset=19, mode=mode)


def gather_elements(d):
    shape = d.shape()
    axis = d.axis(shape)
    indices = d.random.integers(-shape[axis], shape[axis], [d.int(1, size) for size in shape])
    return one("GatherElements", shape, indices, axis=axis)


def gather_nd(d):
    shape, batch = tuple(d.ints(4, 2, 4)), d.int(0, 1)
    indices = d.random.integers(-2, 2, (*shape[:batch], d.int(1, 3), d.int(1, 3)))
    return one("GatherND", shape, indices, batch_dims=batch)


def scatter(op, d):
    way = "none" if op == "Scatter" else d.pick("none", "add", "mul", "max", "min")
    distinct = np.argsort(d.random.random((3, 5)))[:, :2] - d.pick(0, 5) * (op != "Scatter")
    indices = distinct if way == "none" else d.random.integers(-5, 5, (3, 2))
    if op == "ScatterND":
        return model(
            [node(op, "x i u", reduction=way)],
            {"x": (5, 3), "u": (2, 3)},
            {"i": indices[0, :, None]},
            opset=18,
        )
    options = {} if op == "Scatter" else {"reduction": way}
    nodes, opset = [node(op, "x i u", axis=1, **options)], 10 if op == "Scatter" else 18
    return model(nodes, {"x": (4, 5), "u": (3, 2)}, {"i": indices}, opset=opset)


def einsum(d):
    equation = d.pick(
        "ij,jk", "bij,bkj->bki", "...j,j", "ij->j", "ii->i", "ij,ik->i", "i,j", "ij,ij->"
    )
    sizes = {"b": (2,), "i": (d.int(1, 4),), "j": (d.length(),), "k": (3,), ".": (2, 3)}
    terms = equation.replace("...", ".").partition("->")[0].split(",")
    shapes = [sum((sizes[letter] for letter in term), ()) for term in terms]
    return one("Einsum", shapes[0], *(d.weights(*shape) for shape in shapes[1:]), equation=equation)


def channel_norm(op, d, **options):
    shape = (d.int(1, 2), 4, d.length() + 1)
    epsilon = d.some(epsilon=abs(d.scalar()) * 1e-5)
    return one(op, shape, d.weights(4), d.weights(4), opset=22, **epsilon, **options)


def rms_norm(op, opset, d):
    shape = d.shape()
    return one(op, shape, d.weights(shape[-1]), opset=opset, **d.some(epsilon=1e-3))


def loss(op, d):
    shape = (d.int(1, 9), 3, *d.ints(d.int(0, 2), 1, 3))
    labels = d.random.integers(0, 3, (shape[0], *shape[2:]))
    options = d.some(ignore_index=1, reduction=d.pick("none", "sum"))
    weights = [np.abs(d.weights(3))] * d.flag()
    return one(op, shape, labels, *weights, **options)


def attention(d):
    queries, keys, width, heads = d.int(1, 3), d.pick(d.int(1, 6), 40), d.int(1, 8), d.pick(1, 2)
    shapes = {"x": (1, 2, queries, width), **dict.fromkeys("kv", (1, heads, keys, width))}
    masks = d.pick({}, {"m": d.weights(queries, keys)}, {"m": np.tri(queries, keys, 1, bool)})
    options = d.some(is_causal=1, scale=abs(d.scalar()), softcap=3.0)
    return model(
        [node("Attention", " ".join([*shapes, *masks]), **options)], shapes, masks, opset=23
    )


def rotary(d):
    width = d.pick(4, 8)
    tables = [d.weights(5, width // 2) for _ in range(2)]
    options = {"rotary_embedding_dim": width} | d.some(interleaved=1)
    return one("RotaryEmbedding", (1, 2, 3, 8), *tables, [d.ints(3, 0, 4)], opset=23, **options)


def subgraph(nodes, inputs, outputs):
    values = (
        [
            helper.make_tensor_value_info(name, kind, None if kind == FLOAT else [])
            for name, kind in side
        ]
        for side in (inputs, outputs)
    )
    return helper.make_graph(nodes, "inner", *values)


def branch(d):
    one_way, other = (subgraph([node(op, "x c", op)], [], [(op, FLOAT)]) for op in ("Add", "Mul"))
    tests = [node("ReduceMax", d.pick("x", "c"), "m", keepdims=0), node("Less", "m c", "t")]
    nodes = [*tests, node("If", "t", then_branch=one_way, else_branch=other)]
    return model(nodes, d.shape(), {"c": d.scalar()})


def loop(d):
    steps = [node("Mul", "h c", "p"), node("Add", "p x", "next"), node("Identity", "go", "on")]
    given = [("turn", INT64), ("go", onnx.TensorProto.BOOL), ("h", FLOAT)]
    made = [("on", onnx.TensorProto.BOOL), ("next", FLOAT), ("p", FLOAT)]
    nodes = [node("Loop", "n yes x", "y each", body=subgraph(steps, given, made))]
    return model(nodes, d.shape(), {"n": d.int(1, 4), "yes": True, "c": d.scalar()}, "y each")


def renamed(serialised, op, **attributes):
    """Its last node becomes onnxruntime's op."""
    proto = onnx.load_from_string(serialised)
    proto.graph.node[-1].op_type, proto.graph.node[-1].domain = op, MICROSOFT
    proto.graph.node[-1].attribute.extend(
        helper.make_attribute(*item) for item in attributes.items()
    )
    proto.opset_import.add(domain=MICROSOFT, version=1)
    return proto.SerializeToString()


def fused_gemm(d):
    name = d.pick("Relu", "Tanh", "Sigmoid", "LeakyRelu", "Elu", "HardSigmoid", "Softplus", "Selu")
    numbers = (
        {"activation_alpha": 0.3} if name in ("LeakyRelu", "Elu", "HardSigmoid", "Selu") else {}
    )
    numbers |= {"HardSigmoid": {"activation_beta": 0.4}, "Selu": {"activation_gamma": 1.1}}.get(
        name, {}
    )
    return renamed(gemm(d), "FusedGemm", activation=name, **numbers)


def fused_conv(d):
    name, numbers = d.pick(
        ("Relu", []), ("Tanh", []), ("Clip", [0.0, 6.0]), ("HardSigmoid", [0.2, 0.5])
    )
    given = {"activation_params": numbers} if numbers else {}
    return renamed(conv("Conv", d), "FusedConv", activation=name, **given)


def fused_matmul(d):
    terms, swaps = d.length(), {"transA": d.int(0, 1), "transB": d.int(0, 1)}
    shape = (2, *(3, terms)[:: 1 - 2 * swaps["transA"]])
    weights = d.weights(*(terms, 4)[:: 1 - 2 * swaps["transB"]])
    return one("FusedMatMul", shape, weights, domain=MICROSOFT, **swaps, **d.some(alpha=d.scalar()))


def skip_norm(op, count, d):
    shape = (1, 2, d.length() + 1)
    weights = {name: d.weights(shape[-1]) for name in "abc"[: d.int(count - 1, count)]}
    nodes = [node(op, " ".join(["x s", *weights]), domain=MICROSOFT, epsilon=1e-5)]
    return model(nodes, dict.fromkeys("xs", shape), weights)


def biased(op, d):
    shape = d.shape()
    return one(op, shape, d.weights(shape[-1]), domain=MICROSOFT)


def classical(op, d, outputs="y", **attributes):
    return model([node(op, "x", outputs, domain=ML, **attributes)], (d.int(1, 2), 4))


def numbers(d, count):
    return d.weights(count).tolist()


def forest(d, prefix, targets, weights):
    """Of trees with uneven depths, whose thresholds the inputs often meet exactly."""
    nodes, votes = [], []
    for tree in range(d.pick(1, 3, 20)):
        depths = [0]
        for number, depth in enumerate(depths):
            if depth > 3 or (depth and d.flag()):
                nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
                votes += [(tree, number, at, weights()) for at in range(targets)]
                continue
            mode = "BRANCH_" + d.pick("LEQ", "LEQ", "LEQ", "LT", "GT", "GTE", "EQ", "NEQ")
            test = mode, d.int(0, 3), float(d.pick(0, 1, d.random.normal()))
            nodes.append((tree, number, *test, len(depths), len(depths) + 1, d.int(0, 1)))
            depths += [depth + 1] * 2
    names = "treeids nodeids modes featureids values truenodeids falsenodeids"
    keys = [f"nodes_{name}" for name in (*names.split(), "missing_value_tracks_true")]
    keys += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(keys, (*zip(*nodes, strict=True), *zip(*votes, strict=True)), strict=True))


def tree_regressor(d):
    targets = d.int(1, 2)
    options = d.some(base_values=numbers(d, targets), aggregate_function="AVERAGE")
    trees = forest(d, "target", targets, lambda: float(d.scalar()))
    return classical("TreeEnsembleRegressor", d, n_targets=targets, **trees, **options)


def tree_classifier(d):
    scores, is_boosted = d.pick(1, 3), d.flag()
    trees = forest(d, "class", scores, d.random.normal if is_boosted else d.random.uniform)
    options = d.some(base_values=numbers(d, scores))
    options |= {"post_transform": "SOFTMAX" if scores > 1 else "LOGISTIC"} if is_boosted else {}
    labels = [4, 5, 6][: max(scores, 2)]
    return classical(
        "TreeEnsembleClassifier", d, "label y", classlabels_int64s=labels, **trees, **options
    )


def codes(d, dtype, *shape):
    limits = np.iinfo(dtype)
    return d.random.integers(limits.min + (dtype == "int8"), limits.max + 1, shape).astype(dtype)


def quantised(op, inputs, shape, d, constants=(), **attributes):
    """The op makes the codes r from the codes q of x. s and z belong to q, and t and o to r."""
    dtype = d.pick("uint8", "int8")
    scales = {name: float(d.pick(0.02, 0.1, 1) * d.random.uniform(0.5, 2)) for name in "st"}
    given = {
        **scales,
        "z": codes(d, dtype),
        "o": codes(d, dtype),
        **dict(constants(dtype) if constants else {}),
    }
    nodes = [node("QuantizeLinear", "x s z", "q"), node(op, inputs, "r", **attributes)]
    return model([*nodes, node("DequantizeLinear", "r t o")], shape, given, opset=17)


def with_weights(d, shape, channels):
    def constants(dtype):
        own = d.pick("int8", dtype)
        sizes = d.pick((), (channels,))
        zero = np.zeros(sizes, own) if own == "int8" else np.full(sizes, 128, own)
        bias = d.random.integers(-9000, 9000, channels).astype("int32")
        return {
            "w": codes(d, own, *shape),
            "u": d.random.uniform(1e-4, 4e-3, sizes),
            "v": zero,
            "b": bias,
        }

    return constants


def quantised_product(op, d):
    terms = d.length()
    if op == "QGemm":
        weights = with_weights(d, (terms, 5), 5)
        return quantised(op, "q s z w u v b t o", (2, terms), d, weights, domain=MICROSOFT)
    return quantised(op, "q s z w u v t o", (2, terms), d, with_weights(d, (terms, 5), 5))


def quantised_conv(d):
    channels, pads = d.pick(1, 3, 16), d.some(pads=[1] * 4)
    weights = with_weights(d, (16, channels, 3, 3), 16)
    return quantised("QLinearConv", "q s z w u v t o b", (1, channels, 4, 4), d, weights, **pads)


def between_quantisers(op, inputs, shape=None, **attributes):
    def draw(d):
        sizes = shape or d.shape()

        def other(dtype):
            return {
                "w": codes(d, dtype, *sizes),
                "u": 0.03,
                "v": codes(d, dtype),
                "c": d.random.random(sizes) < 0.5,
            }

        return quantised(op, inputs, sizes, d, other, domain=MICROSOFT, **attributes)

    return draw


def quantisers(domain, d):
    shape, dtype = (2, 3, d.length()), d.pick("uint8", "int8")
    sizes = d.pick((), (3,))
    given = {"s": d.random.uniform(0.01, 1, sizes), "z": codes(d, dtype, *sizes)}
    nodes = [
        node("QuantizeLinear", "x s z", "q", domain=domain),
        node("DequantizeLinear", "q s z", domain=domain),
    ]
    return model(nodes, shape, given)


def dynamic(op, d):
    is_conv = op == "ConvInteger"
    shape, weights = ((1, 2, 4, 4), (3, 2, 2, 2)) if is_conv else ((2, 9), (9, 3))
    given = {"w": codes(d, "uint8", *weights), "v": codes(d, "uint8"), "u": 0.01}
    start = node("DynamicQuantizeLinear", "x", "q s z")
    if op == "DynamicQuantizeMatMul":
        return model([node(op, "x w u v", domain=MICROSOFT)], shape, given)
    if op == "MatMulIntegerToFloat":
        return model([start, node(op, "q w s u z v", domain=MICROSOFT)], shape, given)
    return as_floats([start, node(op, "q w z v", "i")], shape, given)


_BINARY = "q s z w u v t o"
_IN_MICROSOFT = {
    **{op: partial(biased, op) for op in ("BiasGelu", "FastGelu")},
    **{op: partial(dynamic, op) for op in ("DynamicQuantizeMatMul", "MatMulIntegerToFloat")},
    **{op: partial(quantisers, MICROSOFT) for op in ("DequantizeLinear", "QuantizeLinear")},
    **{op: between_quantisers(op, _BINARY) for op in ("QLinearAdd", "QLinearMul")},
    "FusedConv": fused_conv,
    "FusedGemm": fused_gemm,
    "FusedMatMul": fused_matmul,
    "Gelu": lambda d: one("Gelu", d.shape(), domain=MICROSOFT),
    "QGemm": partial(quantised_product, "QGemm"),
    "QLinearAveragePool": between_quantisers(
        "QLinearAveragePool", "q s z t o", (1, 2, 5, 5), kernel_shape=[3, 3], pads=[1] * 4
    ),
    "QLinearConcat": between_quantisers("QLinearConcat", "t o q s z w u v", axis=0),
    "QLinearGlobalAveragePool": between_quantisers(
        "QLinearGlobalAveragePool", "q s z t o", (1, 2, 5, 5), channels_last=0
    ),
    "QLinearLeakyRelu": between_quantisers("QLinearLeakyRelu", "q s z t o", alpha=0.2),
    "QLinearSigmoid": between_quantisers("QLinearSigmoid", "q s z t o"),
    "QLinearSoftmax": between_quantisers("QLinearSoftmax", "q s z t o", (2, 7), axis=-1, opset=13),
    "QLinearWhere": between_quantisers("QLinearWhere", f"c {_BINARY}"),
    "QuickGelu": lambda d: one(
        "QuickGelu", d.shape(), domain=MICROSOFT, **d.some(alpha=d.scalar())
    ),
    "SkipLayerNormalization": partial(skip_norm, "SkipLayerNormalization", 3),
    "SkipSimplifiedLayerNormalization": partial(skip_norm, "SkipSimplifiedLayerNormalization", 2),
}
_IN_ML = {
    "ArrayFeatureExtractor": lambda d: one(
        "ArrayFeatureExtractor", (2, 4), d.ints(3, 0, 3), domain=ML
    ),
    "Binarizer": lambda d: classical("Binarizer", d, threshold=d.scalar()),
    "FeatureVectorizer": lambda d: model(
        [node("FeatureVectorizer", "x x", domain=ML, inputdimensions=[3, 3])], (d.int(1, 2), 3)
    ),
    "Imputer": lambda d: classical(
        "Imputer", d, imputed_value_floats=numbers(d, 4), replaced_value_float=d.pick(0.0, np.nan)
    ),
    "LinearClassifier": lambda d: classical(
        "LinearClassifier",
        d,
        "label y",
        classlabels_ints=[4, 5, 6],
        coefficients=numbers(d, 12),
        intercepts=numbers(d, 3),
        post_transform=d.pick("NONE", "LOGISTIC", "SOFTMAX"),
    ),
    "LinearRegressor": lambda d: classical(
        "LinearRegressor", d, coefficients=numbers(d, 8), intercepts=numbers(d, 2), targets=2
    ),
    "Normalizer": lambda d: classical("Normalizer", d, norm=d.pick("MAX", "L1", "L2")),
    "Scaler": lambda d: classical("Scaler", d, offset=numbers(d, 4), scale=numbers(d, 4)),
    "TreeEnsembleClassifier": tree_classifier,
    "TreeEnsembleRegressor": tree_regressor,
}
_UNARY = "Asinh Atan Ceil Cosh HardSwish Mish Round Sinh Softsign Tan"
DRAWS = {
    **{f"{MICROSOFT}.{op}": draw for op, draw in _IN_MICROSOFT.items()},
    **{f"{ML}.{op}": draw for op, draw in _IN_ML.items()},
    **{op: partial(unary, op) for op in _UNARY.split()},
    **{op: partial(after, "Sin", op) for op in ("Acos", "Asin", "Atanh")},
    **{op: partial(variadic, op) for op in ("Mean", "Sum")},
    **{op: partial(position, op) for op in ("ArgMax", "ArgMin")},
    **{op: partial(scatter, op) for op in ("Scatter", "ScatterND")},
    **{op: partial(loss, op) for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")},
    **{op: partial(quantisers, "") for op in ("DequantizeLinear", "QuantizeLinear")},
    **{op: partial(dynamic, op) for op in ("ConvInteger", "MatMulInteger")},
    **{
        op: lambda d, op=op: as_floats([node(op, "x", "i")], d.shape()) for op in ("IsInf", "IsNaN")
    },
    **{
        f"Reduce{op}": partial(reduction, f"Reduce{op}")
        for op in ("L1", "L2", "LogSumExp", "Prod", "SumSquare")
    },
    **{
        op: lambda d, op=op: one(
            op, (1, 8, 2, 4), blocksize=2, **d.some(mode="CRD") if op[0] == "D" else {}
        )
        for op in ("DepthToSpace", "SpaceToDepth")
    },
    **{
        f"Global{op}": lambda d, op=op: one(f"Global{op}", (1, 2, *d.ints(2, 1, 9)))
        for op in ("LpPool", "MaxPool")
    },
    "Acosh": partial(after, "Cosh", "Acosh"),
    "Attention": attention,
    "CastLike": lambda d: model(
        [node("CastLike", "x c", "i"), node("CastLike", "i x")],
        d.shape(),
        {"c": d.pick(1, True)},
        opset=15,
    ),
    "Celu": lambda d: unary("Celu", d, "alpha"),
    "Col2Im": lambda d: one("Col2Im", (1, 8, 9), [4, 4], [2, 2], opset=18),
    "CumSum": lambda d: one(
        "CumSum", (2, d.int(1, 60)), d.int(-2, 1), opset=14, **d.some(exclusive=1, reverse=1)
    ),
    "DynamicQuantizeLinear": partial(dynamic, "MatMulInteger"),
    "Einsum": einsum,
    "EyeLike": lambda d: model(
        [node("EyeLike", "x", "e", k=d.int(-1, 1)), node("Add", "x e")], (3, 4)
    ),
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "GroupNormalization": partial(channel_norm, "GroupNormalization", num_groups=2),
    "HardSigmoid": lambda d: unary("HardSigmoid", d, "alpha", "beta"),
    "Hardmax": partial(along_an_axis, "Hardmax"),
    "If": branch,
    "InstanceNormalization": partial(channel_norm, "InstanceNormalization"),
    "LRN": lambda d: one(
        "LRN", (1, d.int(1, 9), 2, 2), size=d.pick(1, 3, 5), **d.some(alpha=0.3, beta=0.6, bias=2.0)
    ),
    "Loop": loop,
    "LpNormalization": lambda d: one(
        "LpNormalization", s := d.shape(), axis=d.axis(s), p=d.int(1, 2)
    ),
    "LpPool": partial(pool, "LpPool"),
    "MeanVarianceNormalization": lambda d: one("MeanVarianceNormalization", (2, 2, 3, 3)),
    "Mod": lambda d: one("Mod", d.shape(), d.scalar(), fmod=1),
    "NonZero": lambda d: model(
        [node("NonZero", "c", "i"), node("Gather", "x i")], (5,), {"c": [1, *d.ints(4, 0, 1)]}
    ),
    "OneHot": lambda d: model(
        [node("ArgMax", "x", "i"), node("OneHot", "i n v", axis=d.int(-3, 2))],
        (4, 2),
        {"n": 4, "v": d.weights(2)},
    ),
    "PRelu": lambda d: one("PRelu", s := d.shape(), d.weights(*d.broadcasting_to(s)), opset=16),
    "Pad": pad,
    "QLinearConv": quantised_conv,
    "QLinearMatMul": partial(quantised_product, "QLinearMatMul"),
    "RMSNormalization": partial(rms_norm, "RMSNormalization", 23),
    "ReduceLogSum": partial(on_magnitudes, "ReduceLogSum"),
    "ReverseSequence": lambda d: one("ReverseSequence", (4, 3), d.ints(3, 1, 4)),
    "RotaryEmbedding": rotary,
    "ScatterElements": partial(scatter, "ScatterElements"),
    "Selu": lambda d: unary("Selu", d, "alpha", "gamma"),
    "Shrink": lambda d: unary("Shrink", d, "bias", "lambd"),
    "SimplifiedLayerNormalization": partial(rms_norm, "SimplifiedLayerNormalization", 13),
    "Swish": lambda d: unary("Swish", d, "alpha", opset=24),
    "ThresholdedRelu": lambda d: unary("ThresholdedRelu", d, "alpha"),
    "Tile": lambda d: one("Tile", s := d.shape(), d.ints(len(s), 1, 3)),
    "TopK": lambda d: model(
        [
            node("TopK", "x k", "y i", axis=d.int(-2, 1), largest=d.int(0, 1)),
            node("Cast", "i", "f", to=FLOAT),
        ],
        (3, 6),
        {"k": [d.int(1, 3)]},
        "y f",
    ),
    "Trilu": lambda d: one("Trilu", d.shape(2), d.int(-2, 2), opset=14, upper=d.int(0, 1)),
    "Xor": lambda d: as_floats(
        [node("Less", "x a", "p"), node("Less", "x b", "q"), node("Xor", "p q", "i")],
        d.shape(),
        {"a": d.scalar(), "b": d.scalar()},
    ),
}
"""An op that `onnx_draws` has too is drawn here in its further forms."""
WITHOUT_A_PEER = ("Expm1", "Log1p", f"{ML}.ZipMap")
"""onnxruntime has no such op, or its result is no tensor. Other tests have them."""
