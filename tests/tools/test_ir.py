import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from workspace import output, torchlean

pytestmark = pytest.mark.usefixtures("empty_folder")


def value(array):
    array = np.asarray(array)
    bits = array.ravel().view(f"u{array.itemsize}").tolist()
    return {"dtype": array.dtype.name, "shape": list(array.shape), "bits": bits}


def run(kind, operands, result, *requests, **fields):
    arguments, reference = list(map(value, operands)), value(result)
    nodes = [{"kind": "input", "parents": [], **item} for item in arguments]
    nodes.append({"kind": kind, "parents": list(range(len(nodes))), **reference, **fields})
    document = {"format": "torchlean.ir.v1", "nodes": [{"id": i, **n} for i, n in enumerate(nodes)]}
    document |= {"input_ids": list(range(len(operands))), "output_ids": [len(operands)]}
    Path("a.json").write_text(
        json.dumps(document | {"arguments": arguments, "reference_outputs": [reference]})
    )
    status, printed, _ = torchlean(f"verify ir a.json {' '.join(requests)}")
    report = json.loads(printed)
    assert (status == 0) == report["ok"]
    return [check["status"] for check in report["checks"]], report


X = torch.tensor([[1.0, -2, 3, 0.5], [4, 0.25, -6, 2]])
WINDOW = {"spatial_rank": 1, "kernel": [2], "stride": [2], "padding": [1]}
F = torch.nn.functional
CASES = {
    **{
        name: ([X], getattr(X, name)(), {})
        for name in ("abs", "relu", "tanh", "sigmoid", "exp", "sin", "cos", "sum", "neg", "erf")
    },
    "sqrt": ([X], X.relu().sqrt(), {}),
    "log": ([X.abs()], X.abs().log(), {}),
    "inv": ([X], 1 / X, {}),
    "softplus": ([X], F.softplus(X), {}),
    "gelu": ([X], F.gelu(X, approximate="tanh"), {}),
    "flatten": ([X], X.ravel(), {"value_shape": [2, 4]}),
    "permute": ([X], X.T, {"perm": [1, 0]}),
    "transpose": ([X], X.T, {"axis1": 0, "axis2": 1}),
    "broadcast_to": ([X[0]], X[0].expand(2, 4), {"from_shape": [4], "to_shape": [2, 4]}),
    "slice": ([X], X[:, 1:3], {"axis": 1, "start": 1, "length": 2}),
    "reduce_mean": ([X], X.mean(0), {"axis": 0}),
    "max_pool": ([X], F.max_pool1d(X, 2, 2, 1), WINDOW),
    "avg_pool": ([X], F.avg_pool1d(X, 2, 2, 1), WINDOW),
    "layernorm": ([X], F.layer_norm(X, [2, 4], eps=1e-6), {"axis": 0}),
    "softmax": ([X], X.softmax(0), {"axis": 0}),
    "max_elem": ([X, -X], X.abs(), {}),
    "div": ([X, X * X], 1 / X, {}),
    "mse_loss": ([X, -X], 4 * X.square().mean(), {}),
    "matmul": ([X, X[0]], X @ X[0], {}),
    "concat": ([X, X, -X], torch.cat([X, X, -X]), {"axis": 0}),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", CASES)
def test_each_kind_computes_what_pytorch_does(kind, dtype):
    operands, result, fields = CASES[kind]
    operands, result = [x.numpy().astype(dtype) for x in operands], result.numpy().astype(dtype)
    statuses, report = run(kind, operands, result, "types", "execute", **fields)
    assert statuses == ["checked", "executed"], report
    ours = np.array(report["outputs"][0]["bits"], f"u{result.itemsize}").view(dtype)
    np.testing.assert_allclose(ours, result.ravel(), rtol=1e-5, atol=1e-6)


def test_comparing():
    x, requests = np.float32([1, np.nan]), ("compare", "compare_bitwise", "prove")
    assert run("add", [x, x], np.float32([2, -np.nan]), *requests)[0] == [
        "compared",
        "failed",
        "unsupported",
    ]
    assert run("add", [x, x], np.float32([2.0000002, np.nan]), "compare")[0] == ["failed"]


def test_a_cast_rounds_as_told_and_reports_its_flags():
    cast = {"primitive": "cast", "rounding": "towardZero"}
    statuses, report = run(
        "custom", [np.float32([1e9, 1.0009])], np.float16([65504, 1]), "compare", **cast
    )
    assert statuses == ["compared"]
    assert [name for name, raised in report["conversion_flags"].items() if raised] == [
        "inexact",
        "overflow",
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"shape": [3]},
        {"dtype": "float64"},
        {"parents": [1]},
        {"parents": [0, 0]},
        {"id": 5},
        {"kind": "input"},
    ],
)
def test_a_wrong_structure(fields):
    assert (
        run(
            fields.get("kind", "relu"),
            [np.float32([1, 2])],
            np.float32([1, 2]),
            **{k: v for k, v in fields.items() if k != "kind"},
        )[0]
        == ["failed"] * 2
    )


def test_what_cannot_be_executed_is_not_called_a_failure():
    fields = WINDOW | {"channel_axis": 0, "in_channels": 2, "out_channels": 3}
    result = np.zeros((3, 3), "float32")
    assert run("conv", [X.numpy()], result, "structure", "execute", **fields)[0] == [
        "checked",
        "unsupported",
    ]
    assert run("log", [X.numpy()], X.numpy(), "execute")[0] == ["failed"]


def test_the_capture_script():
    output("verify ir --export-pytorch capture.py")
    layers = torch.nn.Linear(4, 3), torch.nn.ReLU(), torch.nn.Flatten(0), torch.nn.Linear(6, 2)
    module = torch.nn.Sequential(*layers)
    for parameter in module.parameters():
        parameter.data = torch.arange(parameter.numel()).reshape(parameter.shape) / 4 - 1
    runpy.run_path("capture.py")["capture"](module, X, "m.json")
    assert json.loads(output("verify ir m.json structure compare_bitwise"))["ok"]
