"""Each checker accepts its file, and rejects one whose claim is slightly false."""

import copy
import json
import operator
import re
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from models import mlp_model, vnnlib
from workspace import number, output, torchlean

from torchlean.cli._tools import TOOLS
from torchlean.tools._defaults import documents
from torchlean.tools._documents import DEFAULTS
from torchlean.tools._leaves import covers

pytestmark = pytest.mark.usefixtures("empty_folder")

QUERY = {
    "format": "crown_query_v1",
    "input_dim": 1,
    "input": {"lo": ["-1"], "hi": ["1"]},
    "layers": [
        {"kind": "linear", "weights": [["1"], ["-1"]], "bias": ["0", "0"]},
        {"kind": "relu", "alpha": ["1/2", "1/2"]},
        {"kind": "linear", "weights": [["1", "1"]], "bias": ["0"]},
    ],
    "query": {"weights": [["1"]], "bias": ["-1"], "strict": False},
}


def default(name):
    return (
        copy.deepcopy(QUERY)
        if name == "crown-query"
        else json.loads((DEFAULTS / f"{name}.json").read_text())
    )


def written(document, name="f.json"):
    Path(name).write_text(json.dumps(document))
    return name


def changed(name, place, value):
    document, (*path, last) = (
        default(name),
        (int(k) if k.isdigit() else k for k in place.split(".")),
    )
    holder = reduce(operator.getitem, path, document)
    holder[last] = value(holder[last]) if callable(value) else value
    return written(document)


def rejection(line):
    status, printed, error = torchlean(f"verify {line}")
    assert status == 1
    assert "Established" not in printed
    assert not re.search(r"^error: \w+Error", error, re.M)
    return printed + error


def test_the_dispatcher():
    listing = output("verify")
    assert listing == output("verify -- list")
    assert re.findall(r"^  (\S+) .*-- ", listing, re.M) == list(TOOLS)
    assert len(TOOLS) == 25
    assert listing in output("verify --help")
    assert torchlean("verify lirpa") == (1, "", f"Unknown tool: lirpa\n\n{listing}")
    assert "unexpected positional argument: b" in rejection("lirpa-mlp -- a b")
    assert all(output(f"verify {name} --x -h").startswith("Usage:") for name in TOOLS)


def test_all_runs_ten_tools_and_none_claims_lean():
    printed = output("verify all whatever")
    assert len(re.findall(r"\n== \S+ ==\n", printed)) == printed.count("\nNot established: ") == 10
    assert "Lean" not in printed


def test_the_defaults_are_what_our_code_makes():
    made = json.loads(json.dumps(documents()))
    assert {path.stem for path in DEFAULTS.iterdir()} == made.keys()
    for name, document in made.items():
        ours, stored = (
            [float(n) for n in re.findall(r"-?\d[\d.e-]*", json.dumps(d))]
            for d in (document, default(name))
        )
        assert ours == pytest.approx(stored, abs=2e-5)


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("lirpa-mlp", "result.hi.0", 553.9999999999999, "failing coordinates: [0]"),
        ("lirpa-mlp", "input_box.hi.2", 4.001, "mismatch"),
        ("lirpa-cnn", "result.lo.1", 438.4000001, "failing coordinates: [1]"),
        ("lirpa-attention", "result.hi.0", 5.9999, "gives"),
        ("lirpa-gru", "result.lo.0", 0.9999833, "mismatch"),
        ("lirpa-encoder", "result.lo.0", -1.2, "gives"),
        ("lirpa-gru", "result.lo.0", "0", "'lo' must be a finite number"),
        ("lirpa-gru", "result.lo.0", float("-inf"), "'lo' must be a finite number"),
        ("lirpa-gru", "result.lo", [0], "has 1 entries"),
        ("camera-box3d-cert", "bbox2d.2", 499.9999999999999, "point 4 projects outside"),
        ("camera-box3d-cert", "corners3d.2", 0, "point 0 is not in front"),
        ("camera-box3d-cert", "image_width", 499, "not within the image"),
        ("camera-box3d-cert", "tol", -1, "tol is negative"),
        ("camera-box3d-cert", "point_count", 7, "has 24 entries"),
        ("pinn-cert", "u_bounds.1.u.hi", lambda x: x - 5e-5, "at x=0.6, u "),
        ("pinn-cert", "residual_bounds_deriv.lo.0", lambda x: x + 1e-3, "residual_bounds_deriv"),
        ("pinn-cert", "residual_bounds.lo.0", lambda x: x + 1e-3, "residual_bounds "),
        ("pinn-cert", "pinn.domain.1", 0.5, "each point of the domain"),
        ("pinn-cert", "pinn.pde", "uyy", "needs a second axis"),
        ("spline-cert", "pieces.2.coeffs.1", f"{10**30 + 1}/{2 * 10**30}", "piece 2 misses"),
        ("spline-cert", "pieces.1.hi", "3", "between its knots"),
        ("spline-cert", "ys.0", 0.5, "rational string"),
        ("spline-cert", "xs.1", "0", "must increase"),
        ("abcrown-leaf", "leaves.1.lo.0", 1e-300, "do not cover"),
        ("abcrown-leaf", "leaves.1.lb.0", 0, "leaf 1 rejected: no witness"),
        ("abcrown-leaf", "leaves.0.witness_idx", 1, "leaf 0 rejected: no witness"),
        ("abcrown-leaf", "leaves.0.witness_margin", 0.25, "witness_margin"),
        ("abcrown-leaf", "leaves.0.hi.1", 1.001, "leaves the root"),
        ("crown-query", "query.strict", True, "do not prove the query"),
        ("crown-query", "query.bias.0", f"-{10**20 - 1}/{10**20}", "do not prove the query"),
        ("crown-query", "layers.1.alpha.0", "2", "outside [0, 1]"),
        ("crown-query", "layers.1.kind", "tanh", "neither linear nor relu"),
        ("margin-report", "summary", {"certified_ok": 15}, "should be 14"),
        ("margin-report", "examples.0.logits_lo.0", 1e3, "exceeds"),
        ("margin-report", "examples.1.certified", False, "contradicts"),
        ("pinn-dataset-check --strict", "data.0.u", lambda u: u + 0.00102, "data: ok=0 bad=1"),
    ],
)
def test_a_slightly_false_file_is_rejected(name, place, value, message):
    tool = name.split()[0]
    assert "Established" in output(f"verify {name} {written(default(tool))}")
    assert message in rejection(f"{name} {changed(tool, place, value)}")


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": 1, "format": 2}', "[" * 10**5, '{"a": 1e99999999999999999999}']
)
def test_a_file_that_is_no_document(text):
    Path("f.json").write_text(text)
    assert "f.json: " in rejection("camera-box3d-cert f.json")


def test_a_spline_in_binary32():
    assert "IEEE32Exec" in output("verify spline-cert --regen --arithmetic ieee")
    thirds = default("spline-cert") | {"xs": ["0", "3"], "ys": ["0", "1"]}
    written(thirds | {"pieces": [{"lo": "0", "hi": "3", "coeffs": ["0", "1/3"]}]})
    output("verify spline-cert f.json")
    assert "1/3 is no finite binary32" in rejection("spline-cert f.json --arithmetic ieee")


def test_covering_agrees_with_counting_cells():
    random, found = np.random.default_rng(0), set()
    for _ in range(300):
        leaves = np.sort(random.integers(0, 4, (25, 2, 2)), axis=2)
        cells = np.zeros((3, 3), bool)
        for (a, b), (c, d) in leaves:
            cells[a:b, c:d] = True
        found.add(covered := covers([(0, 3)] * 2, leaves.tolist()))
        assert covered == cells.all()
    assert found == {True, False}
    assert covers([(0, 2), (1, 1)], [[(0, 1), (1, 1)], [(1, 2), (1, 1)]])


def test_leaves_are_recomputed_with_a_model():
    for least, message in ((0.25, None), (0.2, "goes below an lb"), (0, "not shown to exceed")):
        written({"layers.0.weight": [[0, 1]], "layers.0.bias": [least]}, "m.json")
        line = "abcrown-leaf --model m.json"
        assert (
            message in rejection(line) if message else "model exceeds" in output(f"verify {line}")
        )


def test_margins_are_recomputed_with_a_model():
    flags = f"--model {DEFAULTS}/digits-weights.json --dataset {DEFAULTS}/digits.json"
    assert "holds for the model" in output(f"verify margin-report {flags}")
    for place, value, message in [
        ("examples.3.logits_hi.2", lambda x: x - 1e-4, "example 3: its bounds are tighter"),
        ("eps", 0.021, "tighter"),
        ("examples.0.id", 1, "label is not the data set's"),
        ("examples.0.pred", 4, "pred is not the model's"),
    ]:
        output(f"verify margin-report {changed('margin-report', place, value)}")
        assert message in rejection(f"margin-report f.json {flags}")


@pytest.mark.parametrize(
    ("mode", "safe"), [("ibp", 1), ("crown", 2), ("crownobj", 3), ("crownobj-alpha", 3)]
)
def test_a_suite(mode, safe):
    # Both outputs are x + 1 − x/2, for x from 0 to 1.
    layers = [([[1, 1]], [1, 0]), ([[1, 1], [-0.5, -0.5]], [0, 0])]
    Path("m.onnx").write_bytes(mlp_model(layers))
    rows = [([1, 0], 0.4), ([1, 0], 0.9), ([1, -1], -0.1), ([1, 0], 1)]
    instances = [
        {"input_lo": [0], "input_hi": [1], "spec": [{"mat": [m], "rhs": [r]}]} for m, r in rows
    ]
    written({"format": "vnnlib_suite_v0_1", "instances": instances}, "suite.json")
    printed = output(f"verify vnncomp-mnistfc --weights m.onnx --mode {mode}")
    assert f"numerically_refuted={safe} unknown={4 - safe}" in printed
    Path("p.vnnlib").write_text(vnnlib([0], [1], 2, "(<= Y_0 0.9)"))
    printed = output(f"verify vnncomp-mnistfc --weights m.onnx --mode {mode} --suite .")
    assert number("numerically_refuted", printed) == (safe > 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("vnncomp-mnistfc", "missing weights JSON: _external"),
        ("spline-cert --script a.jl", "use --regen"),
        ("digits-train-certify --script a.py", "no script is run"),
        ("pinn-cli u 0 0.1 --weights absent.json", "absent.json: cannot be read"),
        ("pinn-cli u 0 0.1 --weights w.pth", "export the model as ONNX"),
        (f"pinn-cli u 0 0.1 --weights {DEFAULTS}/digits-weights.json", "has 64 inputs"),
        ("pinn-cli u_t 0 0.1", "needs a second axis"),
        ("pinn-cli u/2 0 0.1", "'u/2' is not allowed"),
        ("pinn-cli 'sin(u)' 0 0.1", "not allowed"),
        ("pinn-cli 'u +' 0 0.1", "cannot be parsed"),
        ("pinn-cli u 0", "it needs"),
        ("pinn-cli u --domain [1,0]", "expected a box"),
        ("torchlean-mlp-workflow --device cuda", "only supports"),
        ("twostage-pythononly-certgen --model v.json", "--region is required"),
    ],
)
def test_refusals(line, message):
    assert message in rejection(line)
