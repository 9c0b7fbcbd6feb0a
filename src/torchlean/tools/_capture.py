"""Capture a float32 PyTorch module and one run of it, for `torchlean verify ir`.

Call `capture(module, example, "model.json")`. It takes linear layers, elementwise functions, sums
and products of equal shapes, and flattening. For any other model, use `torchlean.from_torch`.
"""

import json
import operator
from pathlib import Path
from typing import Any

import torch

_UNARY = ("relu", "tanh", "sigmoid", "exp", "sin", "cos", "abs")
_BINARY = {
    operator.add: "add",
    operator.sub: "sub",
    operator.mul: "mul_elem",
    operator.matmul: "matmul",
}


def _bits(tensor: torch.Tensor) -> list[int]:
    if tensor.dtype != torch.float32:
        raise ValueError(f"only float32 is captured, not {tensor.dtype}")
    return list(tensor.detach().cpu().numpy().ravel().view("uint32").tolist())


def _value(tensor: torch.Tensor) -> dict[str, Any]:
    return {"dtype": "float32", "shape": list(tensor.shape), "bits": _bits(tensor)}


def _fields(module: torch.nn.Module, node: Any, shape: list[int]) -> dict[str, Any]:
    layer = module.get_submodule(node.target) if node.op == "call_module" else None
    name = type(layer).__name__ if layer else getattr(node.target, "__name__", node.target)
    if node.op == "placeholder":
        return {"kind": "input"}
    if isinstance(layer, torch.nn.Linear):
        bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
        sizes = {"kind": "linear", "in_dim": layer.in_features, "out_dim": layer.out_features}
        types = {"weight_dtype": "float32", "bias_dtype": "float32"}
        return sizes | types | {"weight_bits": _bits(layer.weight), "bias_bits": _bits(bias)}
    if name.lower() in _UNARY:
        return {"kind": name.lower()}
    if name.lower() == "flatten":
        return {"kind": "reshape", "out_shape": shape}
    if node.target in _BINARY and all(isinstance(item, torch.fx.Node) for item in node.args):
        return {"kind": _BINARY[node.target]}
    raise ValueError(f"{name} is not captured")


def capture(module: torch.nn.Module, example: torch.Tensor, path: str) -> None:
    traced = torch.fx.symbolic_trace(module)
    interpreter = torch.fx.Interpreter(traced, garbage_collect_values=False)
    output = interpreter.run(example.clone())
    *steps, last = traced.graph.nodes
    nodes = []
    for index, step in enumerate(steps):
        shape = list(interpreter.env[step].shape)
        parents = [steps.index(item) for item in step.args if isinstance(item, torch.fx.Node)]
        common = {"id": index, "parents": parents, "shape": shape, "dtype": "float32"}
        nodes.append(common | _fields(traced, step, shape))
    document: dict[str, Any] = {"format": "torchlean.ir.v1", "nodes": nodes, "input_ids": [0]}
    document |= {"output_ids": [steps.index(last.args[0])], "arguments": [_value(example)]}
    Path(path).write_text(json.dumps(document | {"reference_outputs": [_value(output)]}))
