"""Numerical traps and competition benchmarks, whose answers others established."""

import csv
import json

import numpy as np
import pytest
from oracle import contents, meets_assertions, reproduces

import torchlean as tl
from torchlean.api._bounds import property_bounds
from torchlean.formats._onnx_proto import parse_model

BOUNDABLE = {
    *("Add", "Div", "Gemm", "MatMul", "Mul", "Neg", "ReduceMean", "ReduceSum", "Relu", "Sub"),
    *("Concat", "Expand", "Flatten", "Gather", "Pad", "Reshape", "Slice", "Split", "Squeeze"),
    *("Transpose", "Unsqueeze", "Cast", "Dropout", "Identity", "Constant", "ConstantOfShape"),
    *("Equal", "Range", "ReduceProd", "Shape", "Size", "Where"),
}


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def boundable(path):
    return {node.op_type for node in parse_model(contents(path)).graph.node} <= BOUNDABLE


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("semantics", ["float32", "real"])
def test_traps(data, semantics):
    for row in table(data / "traps" / "expected.csv"):
        model, prop = data / "traps" / row["onnx"], data / "traps" / row["vnnlib"]
        if not boundable(model):
            with pytest.raises(tl.InputError, match=r"node '.*' \(\w+\): .* not supported"):
                tl.verify(model, prop, semantics=semantics)
            continue
        result = tl.verify(model, prop, semantics=semantics, timeout=60)
        must_solve = row["kind"][0] in "bd"
        assert result.verdict in {row[semantics], row[semantics] if must_solve else "unknown"}, row
        if result.verdict == "unsat":
            assert row["real"] == "unsat"
            assert tl.check(model, prop, result.certificate)
        elif result.verdict == "sat" and semantics == "float32":
            witness = result.witness
            assert meets_assertions(prop.read_text(), witness.inputs, witness.outputs), row
            assert not witness.robust or reproduces(model, prop, witness.inputs), row


@pytest.mark.parametrize(
    ("family", "rows"),
    [
        ("test", slice(None)),
        ("acasxu", slice(0, None, 9)),
        ("acasxu", slice(180, None)),
        ("rl_benchmarks", slice(0, None, 3)),
        ("reach_prob_density", slice(0, None, 2)),
        ("tllverifybench", slice(None)),
        ("mnist_fc", slice(0, 30, 3)),
    ],
)
def test_competition_rows(data, family, rows):
    folder = data / "vnncomp" / family
    likely = {
        (r["onnx"], r["vnnlib"]): r["likely"] for r in table(data / "vnncomp" / "disputed.csv")
    }
    for row in table(folder / "expected.csv")[rows]:
        model, prop = folder / f"{row['onnx']}.gz", folder / f"{row['vnnlib']}.gz"
        result = tl.verify(model, prop)
        assert result.verdict == likely.get((row["onnx"], row["vnnlib"]), row["expected"]), row
        if result.verdict == "sat":
            assert reproduces(model, prop, result.witness.inputs), row
        else:
            # Several times what they need; a weaker search shows here without a clock.
            assert result.certificate.leaves < 20_000, row


def test_bounds_are_as_tight_as_auto_lirpas(data):
    compared = 0
    for case in json.loads((data / "peers" / "auto_lirpa_bounds.json").read_text()):
        model, prop = (
            data / "vnncomp" / case["benchmark"] / f"{case[k]}.gz" for k in ("onnx", "vnnlib")
        )
        if boundable(model):
            lower, upper = property_bounds(model, prop, case["method"].lower(), "real")
            theirs = np.subtract(case["upper"], case["lower"])
            assert (upper - lower).sum() <= 1.02 * theirs.sum(), case["onnx"]
            if case["method"] == "IBP":
                np.testing.assert_allclose(
                    [lower, upper], [case["lower"], case["upper"]], atol=1e-6 * theirs.max()
                )
            compared += 1
    assert compared
