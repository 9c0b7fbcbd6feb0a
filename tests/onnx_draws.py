"""For each op of the ONNX reader, a function from a `Draw` to a random model that uses it."""

import math
from functools import partial

import numpy as np
from models import model, node
from onnx import numpy_helper

FLOAT, INT64, BOOL = 1, 7, 9


def one(op, shape, *constants, opset=13, **attributes):
    """The op on x and these constants, of which None is an input that is left out."""
    named = {f"c{at}": value for at, value in enumerate(constants) if value is not None}
    inputs = ["x", *(f"c{at}" * (value is not None) for at, value in enumerate(constants))]
    return model([node(op, " ".join(inputs), **attributes)], shape, named, opset=opset)


def unary(op, d, opset=13):
    return one(op, d.shape(), opset=opset)


def on_magnitudes(op, d):
    return model([node("Abs", "x", "a"), node(op, "a")], d.shape())


def binary(op, d, then=(), result="y"):
    shape = d.shape()
    other = d.broadcasting_to(shape)
    nodes = [node(op, d.pick("x c", "c x"), result), *then]
    if d.flag():
        return model(nodes, {"x": shape, "c": other}, opset=16)
    return model(nodes, shape, {"c": d.values(*other)}, opset=16)


def comparison(op, d):
    return binary(op, d, [node("Cast", "t", to=FLOAT)], "t")


def connective(op, d):
    tests = [node("Less", "x a", "p"), node("Greater", "x b", "q")]
    nodes = [*tests, node(op, "p" if op == "Not" else "p q", "t"), node("Where", "t x a")]
    return model(nodes, d.shape(), {"a": d.scalar(), "b": d.scalar()})


def with_integers(nodes, shape, constants):
    """`nodes` make integers i, which join x as floats."""
    tail = [node("Cast", "i", "f", to=FLOAT), node("ReduceSum", "f", "s"), node("Add", "x s")]
    return model([*nodes, *tail], shape, constants, opset=15)


def power(d):
    exponent = d.pick(2, 3, 4, 5, -1, -2, 0.5, -0.5, 0, 1, 2.1, round(d.random.uniform(-4, 9), 2))
    nodes = [node(d.pick("Abs", "Identity"), "x", "a"), node("Pow", "a n")]
    return model(nodes, d.shape(), {"n": float(exponent)})


def clip(d):
    limits = d.some(min=d.scalar(), max=d.scalar())
    if d.flag():
        ordered = dict(zip(sorted(limits, reverse=True), sorted(limits.values()), strict=True))
        return one("Clip", d.shape(), opset=10, **ordered)
    return one("Clip", d.shape(), limits.get("min"), limits.get("max"))


def matmul(d):
    rows, terms, columns = d.int(1, 4), d.length(), d.int(1, 20)
    left, right = (*d.ints(d.int(0, 1), 1, 3), rows, terms), d.pick((terms, columns), (terms,))
    nodes = (
        [node("MatMul", "x w", "p"), node("Add", "p b")] if d.flag() else [node("MatMul", "x w")]
    )
    if terms < 70 and d.flag():
        return model(nodes, {"x": left, "w": right}, {"b": d.scalar()})
    return model(nodes, left, {"w": d.weights(*right), "b": d.scalar()})


def gemm(d):
    rows, terms, columns = d.int(1, 4), d.length(), d.int(1, 20)
    swaps = {"transA": d.int(0, 1), "transB": d.int(0, 1)}
    weight = d.weights(*(terms, columns)[:: 1 - 2 * swaps["transB"]])
    bias = d.pick(None, d.values(*d.broadcasting_to((rows, columns))))
    scales = d.some(alpha=d.scalar(), beta=d.pick(0.0, d.scalar()))
    return one("Gemm", (rows, terms)[:: 1 - 2 * swaps["transA"]], weight, bias, **swaps, **scales)


def reduction(op, d):
    shape = d.shape()
    options = d.some(keepdims=d.int(0, 1))
    if d.flag():
        return one(op, shape, opset=11, **options, **d.some(axes=d.axes(shape)))
    noop = d.some(noop_with_empty_axes=1)
    return one(op, shape, d.pick(None, d.axes(shape)), opset=18, **options, **noop)


def along_an_axis(op, d):
    shape = d.shape(2)
    return one(op, shape, opset=d.pick(11, 13), **d.some(axis=d.axis(shape)))


def argmax(d):
    shape = d.shape()
    chosen = node("ArgMax", "x", "i", **d.some(axis=d.axis(shape), keepdims=0))
    return model([chosen, node("Cast", "i", to=FLOAT)], shape)


def layer_norm(d):
    shape = d.shape()
    axis = d.axis(shape)
    # onnxruntime's optimiser crashes on a bias that is named "".
    weights = [d.weights(*shape[axis:]) for _ in range(d.int(1, 2))]
    epsilon = d.some(epsilon=abs(d.scalar()) * 1e-6)
    return one("LayerNormalization", shape, *weights, opset=17, axis=axis, **epsilon)


def batch_norm(d):
    shape = d.shape(2, 4)
    weight, bias, mean, variance = (d.weights(shape[1]) for _ in range(4))
    epsilon = d.some(epsilon=abs(d.scalar()) * 1e-3)
    statistics = weight, bias, mean, abs(variance)
    return one("BatchNormalization", shape, *statistics, opset=d.pick(9, 15), **epsilon)


def window(d, rank, dilates=True):
    """Spatial sizes, a kernel, and attributes."""
    kernel = d.ints(rank, 1, d.pick(3, 3, 12 // rank))
    options = d.some(strides=d.ints(rank, 1, 3))
    options |= d.some(dilations=d.ints(rank, 1, 2)) if dilates else {}
    options |= d.pick(
        {},
        {"pads": [d.int(0, size - 1) for size in kernel * 2]},
        {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER", "VALID")},
    )
    return [2 * size + d.int(0, 5) for size in kernel], kernel, options


def conv(op, d):
    sizes, kernel, options = window(d, rank := d.int(1, 3))
    groups, inward, outward = d.int(1, 2), d.int(1, d.pick(3, 30 // rank)), d.int(1, 3)
    channels = (groups * outward, inward) if op == "Conv" else (groups * inward, outward)
    if op != "Conv" and "strides" in options:
        options |= d.some(output_padding=[d.int(0, step - 1) for step in options["strides"]])
    weights = d.weights(*channels, *kernel), d.pick(None, d.values(groups * outward))
    return one(op, (d.int(1, 2), groups * inward, *sizes), *weights, group=groups, **options)


def pool(op, d):
    sizes, kernel, options = window(d, d.int(1, 3 if op == "AveragePool" else 2), d.flag())
    options |= d.some(ceil_mode=1)
    if op == "AveragePool" and d.int(0, 3):
        options["count_include_pad"] = 1
    return one(op, (1, d.int(1, 2), *sizes), opset=d.pick(12, 19), kernel_shape=kernel, **options)


def resize(op, d):
    rank = d.int(1, 2) if d.int(0, 5) else 3
    shape = (1, d.int(1, 2), *d.ints(rank, 1, d.pick(5, 40 // rank)))
    scales = np.float32([1, 1, *(d.pick(1, d.scale(), d.scale()) for _ in range(rank))])
    mode = d.pick("nearest", "linear")
    if op == "Upsample":
        scales = np.maximum(scales, 1)
        if d.flag():
            return one(op, shape, opset=7, mode=mode, scales=scales.tolist())
        return one(op, shape, scales, opset=9, mode=mode)
    if not d.int(0, 5):
        return one(op, shape, scales, opset=10, mode=mode)
    layouts = "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"
    rules = "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"
    options = d.some(nearest_mode=d.pick(*rules))
    options |= {"coordinate_transformation_mode": d.pick(*layouts), "mode": mode}
    if rank == 2 and d.flag():
        options |= {"mode": "cubic", **d.some(cubic_coeff_a=d.pick(-0.5, -0.7, -1.0))}
    if d.flag():
        return one(op, shape, None, scales, opset=d.pick(13, 19), **options)
    sizes = [*shape[:2], *(d.int(1, 3 * size) for size in shape[2:])]
    return one(op, shape, None, None, sizes, opset=d.pick(13, 19), **options)


def recurrent(op, gates, d):
    direction = d.pick("forward", "reverse", "bidirectional")
    ways, batch = 1 + (direction == "bidirectional"), d.int(1, 2)
    width, hidden = d.pick(d.int(1, 5), 200), d.int(1, 20)
    constants = {
        "w": d.weights(ways, gates * hidden, width),
        "r": d.weights(ways, gates * hidden, hidden),
        "b": d.weights(ways, 2 * gates * hidden),
        "h0": d.weights(ways, batch, hidden),
    }
    options = d.some(linear_before_reset=1) if op == "GRU" else {}
    options |= d.some(activations=["Relu"] * ways) if op == "RNN" else {}
    inputs = d.pick("x w r", "x w r b", "x w r b  h0")
    cell = node(op, inputs, "y h", hidden_size=hidden, direction=direction, **options)
    return model([cell], (d.int(1, 3), batch, width), constants, "y h", opset=14)


def concat(d):
    shape = d.shape()
    nodes = [node("Concat", "x c x", axis=d.axis(shape))]
    return model(nodes, shape, {"c": d.values(*shape)})


def gather(d):
    shape = d.shape()
    axis = d.axis(shape)
    indices = d.random.integers(-shape[axis], shape[axis], d.ints(d.int(0, 2), 1, 3))
    return one("Gather", shape, indices, axis=axis)


def gather_rows(d):
    shape = d.shape(3, 3)
    indices = d.random.integers(-shape[1], shape[1], (shape[0], d.int(1, 4), 1))
    return one("GatherND", shape, indices, batch_dims=1)


def scatter(d):
    shape = d.shape()
    axis, rows = d.axis(shape), d.int(1, 4)
    target = list(shape)
    target[axis] = rows
    constants = {"z": np.zeros(target), "i": d.random.integers(-rows, rows, shape)}
    nodes = [node("ScatterElements", "z i x", axis=axis, reduction="add")]
    return model(nodes, shape, constants, opset=16)


def sliced(d):
    shape = d.shape()
    axes = d.axes(shape)
    ends = [[d.pick(d.int(-6, 6), 2**62, -(2**62)) for _ in axes] for _ in range(2)]
    steps = [d.pick(1, 2, 3) * (1 if a % 99 < b % 99 else -1) for a, b in zip(*ends, strict=True)]
    if d.int(0, 3):
        return one("Slice", shape, *ends, axes, steps)
    return one("Slice", shape, opset=9, starts=[0] * len(axes), ends=ends[1], axes=axes)


def split(d):
    shape = (d.int(1, 3), d.int(5, 12))
    first = d.int(1, 3)
    inputs, opset, options = d.pick(
        ("x s", 13, {}),
        ("x", 18, {"num_outputs": 3}),
        ("x", 11, {"split": [first, 1, shape[1] - first - 1]}),
    )
    nodes = [node("Split", inputs, "y a b", axis=-1, **options)]
    return model(nodes, shape, {"s": [first, 1, shape[1] - first - 1]}, "b y a", opset=opset)


def pad(d):
    shape = d.shape()
    if d.flag():
        return one("Pad", shape, opset=10, pads=d.ints(2 * len(shape), 0, 2), value=d.scalar())
    axes = d.axes(shape)
    return one("Pad", shape, d.ints(2 * len(axes), 0, 2), d.pick(None, d.scalar()), axes, opset=18)


def reshape(d):
    shape = d.shape(2)
    target = d.pick([0, -1], [-1], [shape[-1], -1, 1], [math.prod(shape)])
    return one("Reshape", shape, target, opset=14)


def squeeze(d):
    shape = (1, d.int(1, 3), 1)
    axes = d.pick([0], [-1], [2, 0])
    return d.pick(
        one("Squeeze", shape),
        one("Squeeze", shape, axes),
        one("Squeeze", shape, opset=11, axes=axes),
    )


def unsqueeze(d):
    shape, axes = d.shape(), d.pick([0], [-1], [-1, 1], [2, 0])
    return d.pick(one("Unsqueeze", shape, axes), one("Unsqueeze", shape, opset=11, axes=axes))


def constant(d):
    tensor = numpy_helper.from_array(d.values(3))
    given = d.pick({"value": tensor}, {"value_float": d.scalar()}, {"value_floats": [d.scalar()]})
    return model([node("Constant", "", "c", **given), node("Add", "x c")], (d.int(1, 3), 3))


def constant_of_shape(d):
    fill = d.some(value=numpy_helper.from_array(d.values(1)))
    nodes = [node("Shape", "x", "s"), node("ConstantOfShape", "s", "c", **fill), node("Sub", "c x")]
    return model(nodes, d.shape())


def modulo(d):
    constants = {"a": d.ints(4, -20, 20), "b": [d.pick(-7, -2, 3, 5)]}
    nodes = [node("Mod", "a b", "m"), node("Div", "a b", "q"), node("Add", "m q", "i")]
    return with_integers(nodes, (2,), constants)


DRAWS = {
    **{
        op: partial(unary, op) for op in ("Abs", "Cos", "Erf", "Exp", "Floor", "Neg", "Relu", "Sin")
    },
    **{op: partial(unary, op) for op in ("Reciprocal", "Sigmoid", "Sign", "Softplus", "Tanh")},
    **{op: partial(unary, op) for op in ("Dropout", "Identity")},
    **{op: partial(on_magnitudes, op) for op in ("Log", "Sqrt")},
    **{op: partial(binary, op) for op in ("Add", "Div", "Max", "Min", "Mul", "Sub")},
    **{op: partial(comparison, op) for op in ("Equal", "Greater", "Less")},
    **{op: partial(comparison, op) for op in ("GreaterOrEqual", "LessOrEqual")},
    **{op: partial(connective, op) for op in ("And", "Not", "Or")},
    **{f"Reduce{op}": partial(reduction, f"Reduce{op}") for op in ("Max", "Mean", "Min", "Sum")},
    **{op: partial(along_an_axis, op) for op in ("Flatten", "LogSoftmax", "Softmax")},
    **{op: partial(conv, op) for op in ("Conv", "ConvTranspose")},
    **{op: partial(pool, op) for op in ("AveragePool", "MaxPool")},
    **{op: partial(resize, op) for op in ("Resize", "Upsample")},
    **{op: partial(recurrent, op, gates) for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4))},
    **{
        op: lambda d, op=op: one(op, d.shape(), **d.some(alpha=d.scalar()))
        for op in ("Elu", "LeakyRelu")
    },
    "ArgMax": argmax,
    "BatchNormalization": batch_norm,
    "Cast": lambda d: model(
        [node("Cast", "x", "t", to=d.pick(BOOL, FLOAT, 10, 11)), node("Cast", "t", to=FLOAT)],
        d.shape(),
    ),
    "Clip": clip,
    "Concat": concat,
    "Constant": constant,
    "ConstantOfShape": constant_of_shape,
    "Expand": lambda d: one(
        "Expand", d.broadcasting_to(s := d.shape()), d.broadcasting_to(s) or [1]
    ),
    "Gather": gather,
    "GatherND": gather_rows,
    "Gelu": lambda d: one("Gelu", d.shape(), opset=20, **d.some(approximate="tanh")),
    "Gemm": gemm,
    "GlobalAveragePool": lambda d: one("GlobalAveragePool", (1, 2, *d.ints(d.int(1, 2), 1, 60))),
    "LayerNormalization": layer_norm,
    "MatMul": matmul,
    "Mod": modulo,
    "Pad": pad,
    "Pow": power,
    "Range": lambda d: with_integers(
        [node("Range", "a b c", "i")],
        (2,),
        d.pick({"a": d.int(-5, 0), "b": d.int(1, 9), "c": 2}, {"a": d.int(1, 9), "b": -4, "c": -3}),
    ),
    "ReduceProd": lambda d: with_integers(
        [node("ReduceProd", "a", "i", **d.some(axes=[d.int(-2, 1)], keepdims=0))],
        (2,),
        {"a": d.random.integers(-4, 5, (2, 3))},
    ),
    "Reshape": reshape,
    "ScatterElements": scatter,
    "Shape": lambda d: with_integers(
        [node("Shape", "x", "i", **d.some(start=d.int(-5, 1), end=d.pick(-1, 2, 9)))],
        d.shape(3),
        {},
    ),
    "Size": lambda d: with_integers([node("Size", "x", "i")], d.shape(), {}),
    "Slice": sliced,
    "Split": split,
    "Squeeze": squeeze,
    "Transpose": lambda d: one(
        "Transpose", s := d.shape(), **d.some(perm=d.random.permutation(len(s)).tolist())
    ),
    "Unsqueeze": unsqueeze,
    "Where": lambda d: model(
        [node(d.pick("Less", "LessOrEqual"), "x a", "t"), node("Where", d.pick("t a z", "t z x"))],
        dict.fromkeys("xz", d.shape()),
        {"a": d.pick(0.0, d.scalar())},
    ),
}
