"""Numerical traps and competition benchmarks, whose answers others established."""

import csv
import json

import numpy as np
import pytest
from oracle import contents, meets_assertions, reproduces, run_onnx

import torchlean as tl
from torchlean._budget import Budget
from torchlean.api._bounds import property_bounds
from torchlean.ops._execute import run_float32


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize("semantics", ["float32", "real"])
def test_traps(data, semantics):
    for row in table(data / "traps" / "expected.csv"):
        model, prop = data / "traps" / row["onnx"], data / "traps" / row["vnnlib"]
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
        ("acasxu", slice(0, None, 18)),
        ("acasxu", slice(180, None)),
        ("rl_benchmarks", slice(0, None, 3)),
        ("reach_prob_density", slice(0, None, 4)),
        ("tllverifybench", slice(None)),
        ("mnist_fc", slice(0, 30, 3)),
        ("collins_rul_cnn", slice(0, None, 10)),
        ("oval21", slice(4, 19, 14)),
        ("cifar10_resnet", slice(1, 2)),
        ("eran", slice(12, 14)),
        ("verivital", slice(0, 15, 14)),
        ("dist_shift", slice(0, 3)),
        ("vit", slice(0, 1)),
        ("nn4sys", slice(0, None, 4)),
        ("ml4acopf", slice(0, 3)),
        ("cgan", slice(0, 1)),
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
    cases = json.loads((data / "peers" / "auto_lirpa_bounds.json").read_text())
    assert cases
    for case in cases:
        model, prop = (
            data / "vnncomp" / case["benchmark"] / f"{case[k]}.gz" for k in ("onnx", "vnnlib")
        )
        lower, upper = property_bounds(model, prop, case["method"].lower(), "real", Budget())
        theirs = np.subtract(case["upper"], case["lower"])
        assert (upper - lower).sum() <= 1.02 * theirs.sum(), case["onnx"]
        if case["method"] == "IBP":
            np.testing.assert_allclose(
                [lower, upper], [case["lower"], case["upper"]], atol=1e-6 * theirs.max()
            )


def test_every_network_agrees_with_onnxruntime_and_lies_in_its_bounds(data):
    paths = sorted((data / "vnncomp").glob("*/onnx/*.gz"))
    assert len(paths) == 90
    for path in paths:
        graph = tl.load(path)
        point = np.random.default_rng(0).uniform(0.1, 1, graph.input_size).astype(np.float32)
        theirs = run_onnx(contents(path), point)
        np.testing.assert_allclose(run_float32(graph, point), theirs, 1e-3, 1e-4, err_msg=str(path))
        lower, upper = (end.ravel() for end in tl.bounds(graph, point, point, method="ibp"))
        assert ((lower <= theirs) & (theirs <= upper)).all(), path
