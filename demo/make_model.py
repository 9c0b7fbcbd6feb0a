"""Train the demo's network and write it as brake.onnx.

From the gap to an obstacle (m) and the speed (m/s), it scores braking and driving on.
It is taught to brake when the gap is under 1.5 times the stopping distance, plus 5 m.
"""

import itertools
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

CENTRE, HALF_RANGE = np.float32([75, 20]), np.float32([75, 20])
WIDTHS = [2, 24, 24, 2]


def should_brake(inputs):
    gap, speed = inputs.T
    return gap < 1.5 * speed**2 / (2 * 8.0) + 5


def train(steps=4000, rate=0.1):
    random = np.random.default_rng(0)
    shapes = itertools.pairwise(WIDTHS)
    layers = [(random.normal(0, (2 / n) ** 0.5, (n, m)), np.zeros(m)) for n, m in shapes]
    for _ in range(steps):
        values = [random.uniform(-1, 1, (256, 2))]
        brake = should_brake(values[0] * HALF_RANGE + CENTRE)
        for weight, bias in layers:
            scores = values[-1] @ weight + bias
            values.append(np.maximum(scores, 0))
        odds = np.exp(scores - scores.max(1, keepdims=True))
        error = (odds / odds.sum(1, keepdims=True) - np.c_[brake, ~brake]) / len(brake)
        for (weight, bias), value in zip(layers[::-1], values[-2::-1], strict=True):
            earlier = error @ weight.T * (value > 0)
            weight -= rate * value.T @ error
            bias -= rate * error.sum(0)
            error = earlier
    return layers


def export(layers):
    constants = {"centre": CENTRE, "half_range": HALF_RANGE}
    nodes = [
        helper.make_node("Sub", ["gap_and_speed", "centre"], ["centred"]),
        helper.make_node("Div", ["centred", "half_range"], ["hidden0"]),
    ]
    for index, (weight, bias) in enumerate(layers):
        constants |= {f"weight{index}": weight, f"bias{index}": bias}
        last = index == len(layers) - 1
        result = "brake_and_drive" if last else f"sum{index}"
        operands = [f"hidden{index}", f"weight{index}", f"bias{index}"]
        nodes.append(helper.make_node("Gemm", operands, [result]))
        if not last:
            nodes.append(helper.make_node("Relu", [result], [f"hidden{index + 1}"]))
    source, sink = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", 2])
        for name in ("gap_and_speed", "brake_and_drive")
    )
    tensors = [numpy_helper.from_array(np.float32(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "brake", [source], [sink], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


if __name__ == "__main__":
    onnx.save(export(train()), Path(__file__).with_name("brake.onnx"))
