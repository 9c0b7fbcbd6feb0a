"""Random models that onnxruntime rewrites, and the same models in other types."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from models import model, node
from onnx import helper, numpy_helper


class Chain:
    """Nodes one after another, from x."""

    def __init__(self, shape):
        self.nodes, self.constants, self.inputs, self.last = [], {}, {"x": shape}, "x"

    def name(self, value):
        if isinstance(value, str):
            return value
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def then(self, op, *others, of=None, swap=False, **attributes):
        names = [of or self.last, *map(self.name, others)][:: -1 if swap else 1]
        self.last = f"t{len(self.nodes)}"
        self.nodes.append(node(op, " ".join(names), self.last, **attributes))
        return self.last

    def norm(self, d, channels):
        *others, variance = (d.weights(channels) for _ in range(4))
        return self.then("BatchNormalization", *others, np.abs(variance))

    def model(self, opset=13):
        self.nodes[-1].output[0] = "y"
        return model(self.nodes, self.inputs, self.constants, opset=opset)


def folded_conv(d):
    inward, outward, side = d.pick(1, 3, 16), d.pick(1, 4, 16), d.pick(1, 3)
    chain = Chain((1, inward, 3, 3))
    bias = [d.values(outward)] * d.flag()
    chain.then("Conv", d.weights(outward, inward, side, side), *bias, pads=[side // 2] * 4)
    for _ in range(d.int(1, 4)):
        kind, given = d.int(0, 5), d.pick(np.float32(d.scalar()), d.weights(outward, 1, 1))
        if kind == 0:
            chain.norm(d, outward)
        elif kind == 1:
            chain.then("Transpose", perm=[0, 2, 3, 1])
            chain.then(d.pick("Add", "Mul"), d.weights(outward))
            chain.then("Transpose", perm=[0, 3, 1, 2])
        elif kind == 2:
            chain.inputs["s"] = (1, outward, 3, 3)
            chain.then("Add", "s", swap=d.flag())
        else:
            chain.then(d.pick("Mul", "Mul", "Add"), given)
    if d.flag():
        chain.then(d.pick("Relu", "HardSigmoid", "Tanh", "LeakyRelu"))
    return chain.model()


def folded_matmul(d):
    terms, columns = d.length(), d.int(1, 9)
    chain = Chain((2, terms))

    def scaled():
        for _ in range(d.int(0, 2)):
            is_computed = not d.int(0, 4)
            last, factor = chain.last, np.float32(abs(d.scalar()))
            factor = chain.then("Sqrt", of=chain.name(factor)) if is_computed else factor
            chain.then(d.pick("Mul", "Div"), factor, of=last)

    scaled()
    chain.inputs |= {"w": (terms, columns)} if terms < 20 and d.flag() else {}
    chain.then("MatMul", "w" if "w" in chain.inputs else d.weights(terms, columns))
    scaled()
    for _ in range(d.int(0, 2)):
        chain.norm(d, columns) if d.flag() else chain.then(d.pick("Add", "Sum"), d.values(columns))
    return chain.model()


def gelu(d):
    def near(value):
        return np.float32(value * (1 + d.pick(0, 0, 9e-6, -9e-6)))

    chain = Chain(d.shape())
    x = chain.then("Add", d.weights(chain.inputs["x"][-1])) if d.flag() else "x"
    form = d.int(0, 3)
    if form == 0:
        chain.then("Div", d.pick(np.float32(1.4142), np.float32(1.41421), near(2**0.5)))
    elif form == 1:
        chain.then("Mul", near(0.5**0.5))
    elif form == 2:
        chain.then("Pow", np.float32(3))
        chain.then("Mul", near(0.044715))
        chain.then("Add", x)
        chain.then("Mul", near(0.7978845834732056))
    else:
        chain.then("Mul", near(0.044715))
        chain.then("Mul", x)
        cubic = chain.then("Add", near(1))
        chain.then("Mul", near(0.7978845834732056), of=x)
        chain.then("Mul", cubic)
    chain.then("Erf" if form < 2 else "Tanh")
    gate = chain.then("Add", near(1))
    if d.flag():
        chain.then("Mul", x)
        chain.then("Mul", near(0.5))
    else:
        chain.then("Mul", near(0.5), of=x)
        chain.then("Mul", gate)
    return chain.model()


def layer_norm(d):
    width = d.length() + 1
    chain = Chain((1, 2, width))
    if d.flag():
        chain.inputs["s"] = (1, 2, width)
        if d.flag():
            chain.then("Add", d.values(width))
        chain.then("Add", "s")
    if not d.int(0, 2):
        chain.then("LayerNormalization", d.weights(width), d.weights(width))
        return chain.model(17)
    x, is_centred = chain.last, d.int(0, 3)
    centred = chain.then("Sub", chain.then("ReduceMean", axes=[-1]), of=x) if is_centred else x
    chain.then("Pow", np.float32(2), of=centred)
    chain.then("ReduceMean", axes=[-1])
    chain.then("Add", np.float32(d.pick(1e-5, 1e-12, 1e-2)))
    chain.then("Div", chain.then("Sqrt"), of=centred)
    chain.then("Mul", d.weights(width))
    chain.then("Add", d.weights(width))
    return chain.model(d.pick(13, 17))


def elementwise(d):
    chain, kind = Chain(d.shape()), d.int(0, 3)
    if kind == 0:
        chain.then("Mul", np.float32(d.scalar()))
        chain.then("Sigmoid")
        chain.then("Mul", "x")
    elif kind == 1:
        chain.inputs["s"] = chain.inputs["x"]
        chain.then("Div", np.float32(1), swap=True)
        chain.then("Mul", "s")
    elif kind == 2:
        chain.then("Relu")
        chain.then("Clip", np.float32(d.scalar()), np.float32(abs(d.scalar()) + 3e4))
    else:
        chain.then("Cast", to=10)
        chain.then("Cast", to=1)
    return chain.model()


def padded_window(d):
    chain, op = Chain((1, 2, 4, 4)), d.pick("MaxPool", "AveragePool", "Conv")
    chain.then("Pad", np.array([0, 0, *d.ints(2, 0, 1), 0, 0, *d.ints(2, 0, 1)]))
    options = d.some(pads=[1, 1, 0, 0], strides=[2, 2])
    options |= d.some(ceil_mode=1) if op != "Conv" else {}
    chain.then(op, *[d.weights(2, 2, 3, 3)] * (op == "Conv"), kernel_shape=[3, 3], **options)
    return chain.model()


def twice_quantised(d):
    chain = Chain(d.shape())
    if d.flag():
        chain.then(*d.pick(["Relu"], ["Clip", np.float32(0), np.float32(6)]))
    for _ in range(2):
        given = np.float32(d.random.uniform(0.005, 0.1)), np.uint8(d.pick(0, d.int(0, 255)))
        names = list(map(chain.name, given))
        chain.then("QuantizeLinear", *names)
        chain.then("DequantizeLinear", *names)
    return chain.model()


def quantised_weights(d):
    terms, dtype = d.pick(16, 64, d.length()), d.pick("int8", "uint8")
    chain, sizes = Chain((2, terms)), d.pick((), (8,))
    codes = chain.name(d.random.integers(0, 256, (terms, 8)).astype(dtype))
    given = (
        np.float32(d.random.uniform(1e-3, 1e-2, sizes)),
        np.full(sizes, 128 * (dtype == "uint8"), dtype),
    )
    chain.then("MatMul", chain.then("DequantizeLinear", *given, of=codes, axis=1), of="x")
    return chain.model(d.pick(13, 21))


REWRITTEN = {
    draw.__name__: draw
    for draw in (
        *(folded_conv, folded_matmul, gelu, layer_norm, elementwise, padded_window),
        *(twice_quantised, quantised_weights),
    )
}


def network(d):
    """A few layers of an ordinary size."""
    chain, channels, side = Chain((1, 3, 6, 6)), 3, 6
    for _ in range(d.int(0, 2)):
        outward = d.pick(4, 16)
        weights = d.random.normal(0, (9 * channels) ** -0.5, (outward, channels, 3, 3))
        start = chain.then("Conv", weights, d.random.normal(size=outward), pads=[1] * 4)
        chain.then(*d.pick(["Relu"], ["LeakyRelu"], ["Sigmoid"], ["Clip", 0.0, 6.0]))
        if not d.int(0, 2):
            chain.then(d.pick("Add", "Mul"), start)
        if side > 2 and d.flag():
            chain.then(d.pick("MaxPool", "AveragePool"), kernel_shape=[2, 2], strides=[2, 2])
            side //= 2
        channels = outward
    width = channels * side * side
    chain.then("Flatten")
    for last in (False, True):
        columns = 5 if last else d.int(4, 30)
        weights, bias = (
            d.random.normal(0, width**-0.5, (width, columns)),
            d.random.normal(size=columns),
        )
        if d.flag():
            chain.then("Gemm", weights.T, bias, transB=1)
        else:
            chain.then("MatMul", weights)
            chain.then("Add", bias)
        chain.then(d.pick("Identity", "Softmax") if last else "Relu")
        width = columns
    return chain.model()


def statically_quantised(serialised, samples, **options):
    """By onnxruntime's own quantiser. `samples` are values of the first input."""
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        rest = iter(samples)

        def get_next(self):
            return next(({proto.graph.input[0].name: item} for item in self.rest), None)

    types = {"uint8": quantization.QuantType.QUInt8, "int8": quantization.QuantType.QInt8}
    options = {key: types.get(value, value) for key, value in options.items()}
    options["quant_format"] = quantization.QuantFormat[options.get("quant_format", "QDQ")]
    proto = onnx.shape_inference.infer_shapes(onnx.load_from_string(serialised))
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            quantization.quantize_static(
                proto, path := Path(folder, "m.onnx"), Samples(), **options
            )
            return path.read_bytes()
    finally:
        logging.disable(logging.NOTSET)


def int8_network(d):
    inputs, weights = d.pick(("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8"))
    return statically_quantised(
        network(d),
        np.float32(d.random.normal(size=(8, 1, 3, 6, 6))),
        quant_format=d.pick("QDQ", "QOperator"),
        per_channel=d.flag(),
        reduce_range=not d.int(0, 3),
        activation_type=inputs,
        weight_type=weights,
    )


def retyped(serialised, dtype):
    """With this type wherever it has float32."""
    proto, code = (
        onnx.load_from_string(serialised),
        helper.np_dtype_to_tensor_dtype(np.dtype(dtype)),
    )
    attributes = [attribute for item in proto.graph.node for attribute in item.attribute]
    for tensor in (
        *proto.graph.initializer,
        *(item.t for item in attributes if item.HasField("t")),
    ):
        if tensor.data_type == onnx.TensorProto.FLOAT:
            with np.errstate(over="ignore"):
                values = numpy_helper.to_array(tensor).astype(dtype)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == onnx.TensorProto.FLOAT:
            attribute.i = code
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.elem_type = code
    return proto.SerializeToString()
