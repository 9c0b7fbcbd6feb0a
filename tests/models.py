"""Small ONNX models and properties for the tests."""

from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from torchlean.formats._onnx import parse_onnx
from torchlean.formats._vnnlib import parse_vnnlib

DEMO = Path(__file__).parents[1] / "demo"


def node(op, inputs, outputs="y", **attributes):
    return helper.make_node(op, inputs.split(" ") if inputs else [], outputs.split(), **attributes)


def model(nodes, inputs, constants=(), outputs="y", opset=13, weights_as_inputs=False):
    """Serialised. `inputs` is the shape of x, or shapes by name. Float constants become float32."""
    inputs = inputs if isinstance(inputs, dict) else {"x": inputs}
    arrays = {name: np.asarray(value) for name, value in dict(constants).items()}
    arrays = {n: a.astype(np.float32) if a.dtype.kind == "f" else a for n, a in arrays.items()}
    if weights_as_inputs:
        inputs = {**{name: array.shape for name, array in arrays.items()}, **inputs}
    float32 = onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(name, float32, shape) for name, shape in inputs.items()],
        [helper.make_tensor_value_info(name, float32, None) for name in outputs.split()],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    others = sorted({item.domain for item in nodes} - {""})
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(name, 1) for name in others)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def graph(*arguments, **options):
    return parse_onnx(model(*arguments, **options))


def random_layers(seed, widths):
    random = np.random.default_rng(seed)
    return [
        (np.float32(random.normal(0, n**-0.5, (n, m))), np.float32(random.normal(0, 0.3, m)))
        for n, m in pairwise(widths)
    ]


def mlp_model(layers):
    """ReLU between the layers; Gemm and MatMul with Add take turns."""
    nodes, constants = [], {}
    for i, (weight, bias) in enumerate(layers):
        constants |= {f"w{i}": np.float32(weight), f"b{i}": np.float32(bias)}
        source, result = f"h{i}" if i else "x", "y" if i == len(layers) - 1 else f"z{i}"
        if i % 2:
            nodes += [node("MatMul", f"{source} w{i}", f"p{i}"), node("Add", f"p{i} b{i}", result)]
        else:
            nodes.append(node("Gemm", f"{source} w{i} b{i}", result))
        if result != "y":
            nodes.append(node("Relu", result, f"h{i + 1}"))
    return model(nodes, (1, len(layers[0][0])), constants)


def mlp(layers):
    return parse_onnx(mlp_model(layers))


def exactly(number):
    return number if isinstance(number, str) else format(Decimal(float(number)), "f")


def vnnlib(lower, upper, outputs, *assertions):
    lines = [f"(declare-const X_{i} Real)" for i in range(len(lower))]
    lines += [f"(declare-const Y_{i} Real)" for i in range(outputs)]
    for i, (low, high) in enumerate(zip(lower, upper, strict=True)):
        lines += [f"(assert (>= X_{i} {exactly(low)}))", f"(assert (<= X_{i} {exactly(high)}))"]
    return "\n".join([*lines, *(f"(assert {formula})" for formula in assertions)])


def prop(*arguments):
    return parse_vnnlib(vnnlib(*arguments))
