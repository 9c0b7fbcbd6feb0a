"""VNN-LIB 2.0, its command line, and the competition's scripts."""

import csv
import json
import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from models import DEMO, model, node, vnnlib
from oracle import reproduces

import torchlean as tl
from torchlean.cli._competition import _answer
from torchlean.cli._main import run
from torchlean.cli._vnnlib import solver

F = "(declare-network f (declare-input X {0} [1, 2]) (declare-output Y {0} [1,1]))"
G = "(declare-network g {1} (declare-input U {0} [1,2]) (declare-output V {0} [1,1]))"
BOX = "(assert (and (>= X[0,0] -1.0) (<= X[0,0] 1.0) (>= X[0, 1] 0.0) (<= X[0,1] 1.0)))"
SAME = "(assert (== U[0,0] X[0,0])) (assert (== U[0,1] X[0,1]))"


@pytest.fixture
def ask(tmp_path, capsys):
    """f is relu(x₀ + x₁) − relu(x₀), and g is f but for a factor of 1.25 on its second unit."""
    nodes = [node("MatMul", "x w", "sums"), node("Relu", "sums", "h"), node("MatMul", "h v")]
    for name, second in (("f", -1.0), ("g", -1.25)):
        weights = {"w": [[1.0, 1.0], [1.0, 0.0]], "v": [[1.0], [second]]}
        (tmp_path / f"{name}.onnx").write_bytes(model(nodes, (1, 2), weights))
    (tmp_path / "other.onnx").write_bytes(
        model([node("MatMul", "x w")], (1, 2), {"w": [[1.0], [2.0]]})
    )

    def answer(body, *options, networks="f=f", version="<2.0>"):
        query = tmp_path / "q.vnnlib"
        query.write_text(f"; a query\n(vnnlib-version {version})\n{body}")
        pairs = (pair.split("=") for pair in networks.split())
        given = [f"--network={name}={tmp_path / file}.onnx" for name, file in pairs]
        status = run(["verify", str(query), *given, "--timeout=60", *options], solver)
        printed, error = capsys.readouterr()
        if status == 0 and "initialized" not in body:  # Release 1.0.2 cannot parse it.
            pytest.importorskip("vnnlib").parse_query_file(str(query))  # the standard's own parser
        return printed.splitlines() if status == 0 else error

    return answer


@pytest.mark.parametrize("kind", ["float32", "real"])
@pytest.mark.parametrize(
    ("assertion", "verdict"),
    [
        ("(> Y[0,0] 1.01)", "unsat"),
        ("(> Y[0,0] 0.99)", "sat"),
        ("(or (< Y[0,0] -0.1) (> (- Y[0,0] X[0,1]) 0.01))", "unsat"),
        ("(> (* Y[0,0] (+ X[0,0] 1.0) 0.5) 1.05)", "unsat"),
        ("(> (* Y[0,0] (+ X[0,0] 1.0) 0.5) 0.95)", "sat"),
        ("(< (- (* X[0,0] X[0,0])) -1.1)", "unsat"),
    ],
)
def test_one_network(ask, kind, assertion, verdict):
    assert ask(f"{F.format(kind)} {BOX} (assert {assertion})")[0] == verdict


def test_an_assignment_lists_each_variable(ask, tmp_path):
    hidden = F.replace("(declare-output", '(declare-hidden H {0} [1,2] "h") (declare-output')
    body = f"{hidden.format('float32')} {BOX} (assert (>= H[0,0] 1.9))"
    lines = ask(body)
    assert [lines[at] for at in (0, 1, 4, 7)] == [
        "sat",
        "X float32 [1,2]",
        "H float32 [1,2]",
        "Y float32 [1,1]",
    ]
    x0, x1, h0, h1, y = (np.float32(line) for line in lines if re.fullmatch(r"-?\d+\.\d+", line))
    assert (h0, h1, y) == (x0 + x1, x0, h0 - h1)
    assert h0 >= 1.9
    assert ask(body, f"--serialise-assignments={tmp_path / 'found'}") == ["sat"]
    stored = onnx.numpy_helper.to_array(onnx.load_tensor(tmp_path / "found" / "H.pb"))
    assert stored.shape == (1, 2)
    assert stored[0, 0] >= 1.9


@pytest.mark.parametrize(("gap", "verdict"), [("0.26", "unsat"), ("0.24", "sat")])
def test_equivalence(ask, gap, verdict):
    networks = F.format("float32") + G.format("float32", "(isomorphic-to f)")
    body = f"{networks} {BOX} {SAME} (assert (> (- Y[0,0] V[0,0]) {gap}))"
    lines = ask(body, networks="f=f g=g")
    assert lines[0] == verdict
    assert lines[2:4] == lines[7:9]


@pytest.mark.parametrize(("relation", "verdict"), [(">", "unsat"), ("<", "sat")])
def test_monotonicity(ask, relation, verdict):
    networks = F.format("real") + G.format("real", "(equal-to f)")
    inputs = "(assert (== U[0,0] X[0,0])) (assert (>= U[0,1] X[0,1])) (assert (<= U[0,1] 1.0))"
    margin = "0.01" if relation == ">" else "-0.5"
    body = f"{networks} {BOX} {inputs} (assert ({relation} (- Y[0,0] V[0,0]) {margin}))"
    assert ask(body)[0] == verdict


@pytest.mark.parametrize(
    "assertion",
    ["(<= (+ X[0,1] 100000000.0) 100000000.0)", "(>= X[0,1] 1.00000001)"],
)
def test_float32_assertions_round(ask, assertion):
    def answer(kind):
        return ask(f"{F.format(kind)} {BOX} (assert (>= X[0,1] 0.5)) (assert {assertion})")[0]

    assert (answer("real"), answer("float32")) == ("unsat", "sat")


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        (F.format("float16"), {}, "float16 cannot be analysed soundly"),
        (F.format("real") + G.format("float32", ""), {}, "float32 and real cannot be"),
        (F.format("real"), {"networks": "f=f g=g"}, "needs models for f; it was given f, g"),
        (F.format("real"), {"networks": ""}, "it was given none"),
        (F.format("real"), {"networks": "f=f f=g"}, "a name of its own"),
        (F.format("real"), {"version": "<3.0>"}, "version <3.0> is not supported"),
        (F.format("real").replace("[1, 2]", "[3]"), {}, "X is declared with shape [3], but is"),
        (F.format("real").replace(" Y ", " X "), {}, "X is declared twice"),
        (F.format("real").replace(" Y ", " ../Y "), {}, "is not a name"),
        (
            F.format("real") + G.format("real", "(isomorphic-to f)"),
            {"networks": "f=f g=other"},
            "not isomorphic",
        ),
        (F.format("real") + "(assert (<= X[0,0] 1.0))", {}, "X[0, 0] is unbounded"),
        (F.format("real") + "\n(assert (<= X[0,2] 1.0))", {}, "line 4: X[0,2] is no element"),
        (F.format("real") + "(assert (<= Z[0] 1.0))", {}, "'Z' is not declared"),
        (F.format("real") + "(assert (<= (/ Y[0,0] 2.0) 1.0))", {}, "expected a number"),
    ],
)
def test_refusals(ask, body, options, message):
    assert message in ask(body, **options)


def test_capabilities(capsys):
    def lines(*arguments):
        assert run(arguments, solver) == 0
        return capsys.readouterr().out.splitlines()

    assert lines("--name") == ["torchlean"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", *lines("--version"))
    assert lines("supports", "--vnnlib-versions") == ["2.0", "2.0"]
    assert {"Conv", "Softmax"} <= set(lines("supports", "--onnx-operators"))
    assert run(["supports"], solver) == 1


def test_the_competitions_scripts(tmp_path, ask):
    def result(model_file, prop):
        scripts, target = DEMO.parent / "vnncomp", tmp_path / "result"
        settings = os.environ | {"TORCHLEAN_PYTHON": sys.executable}
        given = ["v1", "any", model_file, prop]
        subprocess.run([scripts / "prepare_instance.sh", *given], check=True)
        subprocess.run(
            [scripts / "run_instance.sh", *given, target, "60"], env=settings, check=True
        )
        return target.read_text()

    brake, unsafe = DEMO / "brake.onnx", DEMO / "within_50m.vnnlib"
    assert result(brake, DEMO / "within_40m.vnnlib") == "unsat\n"
    assert result(tmp_path / "missing.onnx", unsafe) == "error\n"
    found = result(brake, unsafe)
    assert re.fullmatch(r"sat\n\((\s?\s?\([XY]_\d+ \S+\))+\)\n", found)
    assert reproduces(brake, unsafe, np.float32(re.findall(r"X_\d+ (\S+?)\)", found)))
    ask(f"{F.format('float32')} {BOX} (assert (> Y[0,0] 0.5))")
    assert result(tmp_path / "f.onnx", tmp_path / "q.vnnlib").startswith("sat\nX float32 [1,2]\n")


@pytest.mark.parametrize("kind", ["real", "float32"])
def test_what_the_grammar_allows(ask, kind):
    broken = F.format(kind).replace("[1, 2]", "\n[1,\n 2]")
    assert ask(f"{broken} {BOX} (assert (> (+ (* Y[0,0])) 0.5))")[0] == "sat"
    flat = F.format(kind).replace("[1, 2]", "[2]") + BOX.replace("X[0,", "X[")
    assert ask(f"{flat} (assert (> Y[0,0] 9.0))")[0] == "unsat"
    assert "line 6: 'Z'" in ask(f"{broken}\n(assert (<= Z[0] 1.0))")


def test_an_input_may_keep_its_default(ask, tmp_path):
    adding = model([node("Add", "x b")], (1,), {"b": [2.0]}, weights_as_inputs=True)
    (tmp_path / "d.onnx").write_bytes(adding)

    def answer(option, more="", first="B"):
        inputs = {"B": "(declare-input B real [1]{})", "X": "(declare-input X real [1]{})"}
        declared = " ".join(text.format(option * (name == first)) for name, text in inputs.items())
        box = "(assert (>= X[0] 0.0)) (assert (<= X[0] 1.0)) (assert (> Y[0] 3.5))"
        network = f"(declare-network f {declared} (declare-output Y real [1]))"
        return ask(f"{network} {box} {more}", networks="f=d")

    assert answer(" initialized")[0] == "unsat"
    assert answer("", "(assert (>= B[0] 0.0)) (assert (<= B[0] 3.0))")[0] == "sat"
    assert "has no such default" in answer(" initialized", first="X")


def test_a_suite_takes_queries_and_lists_of_networks(ask, tmp_path):
    networks = F.format("real") + G.format("real", "(equal-to f)")
    same = "(assert (== U[0,0] X[0,0])) (assert (== U[0,1] X[0,1]))"
    for name, sign in (("safe", ">"), ("unsafe", "<")):
        ask(f"{networks} {BOX} {same} (assert ({sign} (- Y[0,0] V[0,0]) 0.1))")
        (tmp_path / "q.vnnlib").rename(tmp_path / f"{name}.vnnlib")
    listed = "[('f', '{0}f.onnx'), ('g', '{0}{1}.onnx')]"
    rows = [
        (listed.format("", "f"), "safe"),
        ("f.onnx", "unsafe"),
        (listed.format("", "g"), "safe"),
    ]
    (tmp_path / "list.csv").write_text("".join(f'"{m}",{q}.vnnlib,30\n' for m, q in rows))
    out, proofs = tmp_path / "out.csv", tmp_path / "proofs"
    options = ["--out", out, "--workers", 1, "--certificates", proofs]
    assert run(list(map(str, ["suite", tmp_path / "list.csv", *options]))) == 1
    found = list(csv.DictReader(out.read_text().splitlines()))
    assert [row["verdict"] for row in found] == ["unsat", "sat", "error"]
    assert "is equal to f, but" in found[2]["reason"]
    models = listed.format(f"{tmp_path}/", "f")
    assert tl.check(models, tmp_path / "safe.vnnlib", proofs / found[0]["certificate"])
    (witness,) = (tmp_path / "out.csv.witnesses").iterdir()
    variables = json.loads(witness.read_text())["variables"]
    assert variables["X"] == variables["U"]


@pytest.mark.usefixtures("impatient")
def test_a_tie_is_reported_only_if_the_judges_runtime_reproduces_it(tmp_path):
    def answer(nodes, constants, text):
        (tmp_path / "m.onnx").write_bytes(model(nodes, (1, 1, 1, 1), constants))
        (tmp_path / "p.vnnlib").write_text(text)
        return _answer(tmp_path / "m.onnx", tmp_path / "p.vnnlib", 30).split()[0]

    doubled = [node("Add", "x x")], {}
    assert answer(*doubled, vnnlib([0], [1], 1, "(>= Y_0 2)")) == "sat"
    query = "(declare-network f (declare-input X real [1]) (declare-output Y real [1]))"
    box = "(assert (>= X[0] 0.0)) (assert (<= X[0] 1.0)) (assert (>= (- Y[0] 1.0) 1.0))"
    assert answer(*doubled, f"(vnnlib-version <2.0>) {query} {box}") == "sat"
    folded = [node("Conv", "x w b", "z"), node("Mul", "z g")]
    constants = {"w": [[[[1.3]]]], "b": [-354.9], "g": 1.9}
    assert answer(folded, constants, vnnlib([278], [278], 1, "(>= Y_0 12.34993)")) == "unknown"
