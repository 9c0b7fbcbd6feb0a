import json
import re
import runpy

import numpy as np
import pytest
from arithmetic import greatest_least_output
from models import DEMO, mlp, mlp_model, random_layers
from sklearn.datasets import load_digits

import torchlean as tl
from torchlean import nn
from torchlean.checker._replay import Replay
from torchlean.cli._main import run

# With these scores, an example is robust up to half the lead of its label.
IDENTITY = [(np.eye(3), np.zeros(3))]
X = np.float32([[1, 0, 0], [0.5, 0.75, 0], [0.5, 0.25, 0], [0.5, 0, 0.5]])
Y = np.array([0, 1, 2, 0])


def test_verdicts_accuracies_and_witnesses():
    seen = []
    found = tl.certify(mlp(IDENTITY), tl.tensor(X), Y, 0.2, progress=lambda *n: seen.append(n))
    assert found.verdicts == ("unsat", "sat", "sat", "sat")
    assert (found.predictions.tolist(), found.correct.tolist()) == ([0, 1, 0, 0], [1, 1, 0, 0])
    assert (found.clean_accuracy, found.certified_accuracy, found.radii) == (0.5, 0.25, None)
    assert seen[-1] == (4, 4)
    none, near, itself, _ = found.witnesses
    assert none is None
    assert np.abs(np.float64(near.inputs) - X[1]).max() <= 0.2
    assert near.inputs[0] >= near.inputs[1]
    assert itself.inputs.tolist() == X[2].tolist()


def test_it_agrees_with_a_mixed_integer_solver_on_any_number_of_workers(monkeypatch):
    monkeypatch.setattr("torchlean._pool._SOLO_SECONDS", 0)
    layers = random_layers(3, [4, 8, 3])
    x = np.float32(np.random.default_rng(0).normal(size=(16, 4)))
    (first, first_bias), (last, last_bias) = layers
    y = (np.maximum(x @ first + first_bias, 0) @ last + last_bias).argmax(1)
    robust = []
    for point, label in zip(np.float64(x), y, strict=True):
        leads = [layers[0], (last - last[:, [label]], last_bias - last_bias[label])]
        rivals = {0, 1, 2} - {label}
        worst = max(greatest_least_output(leads, point - 0.3, point + 0.3, [j]) for j in rivals)
        robust.append("unsat" if worst < 0 else "sat")
    assert set(robust) == {"sat", "unsat"}
    assert list(tl.certify(mlp(layers), x, y, 0.3, workers=1).verdicts) == robust
    many = tl.certify(mlp(layers), np.tile(x, (12, 1)), np.tile(y, 12), 0.3, workers=2)
    assert list(many.verdicts) == robust * 12


def test_only_the_checker_certifies(monkeypatch):
    monkeypatch.setattr("torchlean.checker._judge.replay", lambda *_, **__: Replay(False))
    found = tl.certify(mlp(IDENTITY), X[:1], Y[:1], 0.1, radii=True, workers=1)
    assert (found.verdicts, found.certified_accuracy, found.radii[0]) == (("unknown",), 0, 0)


def test_running_out_of_time_certifies_nothing():
    assert tl.certify(mlp(IDENTITY), X[:1], Y[:1], 0.1, timeout=1e-9).verdicts == ("timeout",)


@pytest.mark.parametrize("eps", [0, 0.2, 3])
def test_the_largest_radius(eps):
    radii = tl.certify(mlp(IDENTITY), X, Y, eps, radii=True).radii
    assert 0.5 / 1.01 <= radii[0] < 0.5
    assert 0.125 / 1.01 <= radii[1] < 0.125
    assert radii[2:].tolist() == [0, 0]


def test_a_model_that_is_right_on_the_whole_range():
    biased = mlp([(np.eye(3), [2, 0, 0])])
    assert tl.certify(biased, X[:1], [0], 0.1, clip=(0, 1), radii=True).radii[0] == np.inf
    assert 1.48 < tl.certify(biased, X[:1], [0], 0.1, radii=True).radii[0] < 1.5


def test_normalisation_by_channel_is_part_of_the_claim():
    # The scores are the channels' sums: (2·1 − 2·0.5) / 0.5 = 2 and 2·0.25 / 2 = 0.25.
    graph = tl.trace(lambda v: v.sum((2, 3)), np.zeros((1, 2, 1, 2), np.float32))
    x = np.float32([[[[1, 1]], [[0.25, 0.25]]]])
    found = tl.certify(graph, x, [0], 0.4, mean=[0.5, 0], std=[0.5, 2], radii=True)
    assert 0.35 / 1.01 <= found.radii[0] < 0.35
    assert np.abs(found.witnesses[0].inputs - np.float64(x).ravel()).max() <= 0.4
    # Rounding in the subtraction makes a tie.
    swamped = {"mean": 2.0**30, "model": mlp(IDENTITY), "x": X[:1], "y": [0], "eps": 0}
    assert tl.certify(**swamped).verdicts == ("sat",)


def test_a_module_is_traced_for_evaluation_and_keeps_its_modes():
    model = nn.Sequential(nn.Dropout(0.9), nn.Linear(3, 3))
    model.load_state_dict({"1.weight": np.eye(3), "1.bias": np.zeros(3)})
    model[1].eval()
    assert tl.certify(model, X, Y, 0.1).verdicts == ("unsat", "unsat", "sat", "sat")
    with pytest.raises(tl.InputError, match="does not fit"):
        tl.certify(model, X[:, :2], Y, 0.1)
    assert [module.training for module in model.modules()] == [True, True, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"eps": -1}, "negative"),
        ({"eps": np.nan}, "finite"),
        ({"eps": [1, 2]}, "one number"),
        ({"x": X[0]}, "one example a row"),
        ({"x": X[:0], "y": []}, "one example a row"),
        ({"x": X[:, :2]}, "takes shape"),
        ({"x": X * np.nan}, "finite"),
        ({"y": Y[:3]}, "one label for each"),
        ({"y": Y + 1}, "label 3"),
        ({"y": Y - 1}, "from 0 up"),
        ({"y": Y / 2}, "integers"),
        ({"clip": (0, 0.9)}, "outside clip"),
        ({"std": 0}, "positive"),
        ({"mean": [1, 2]}, "does not fit"),
        ({"timeout": 0}, "positive"),
        ({"semantics": "exact"}, "one of"),
        ({"model": tl.trace(lambda x: x / 0, np.ones((1, 3), "f4"))}, "by zero"),
        ({"model": nn.Linear(3, 1)}, "two classes"),
        ({"model": lambda v: v}, "trace it first"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(tl.InputError, match=message):
        tl.certify(**{"model": mlp(IDENTITY), "x": X, "y": Y, "eps": 0.1} | change)


def test_channels_last_do_not_pass_for_channels_first():
    graph = tl.trace(lambda v: v.sum((2, 3)), np.zeros((1, 3, 2, 2), np.float32))
    with pytest.raises(tl.InputError, match="takes shape"):
        tl.certify(graph, np.zeros((1, 2, 2, 3)), [0], 0.1)


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.onnx").write_bytes(mlp_model(IDENTITY))
    tl.save(tl.load("m.onnx"), "m.graph")
    np.save("x.npy", X)
    np.save("y.npy", Y)
    np.save("objects.npy", np.array([{}], object))
    np.savez("both.npz", x=X, y=Y)
    return lambda line: (run(f"certify --y y.npy {line}".split()), *capsys.readouterr())


def test_the_command(cli):
    status, out, err = cli("m.graph --x x.npy --eps 0.2 --clip -1 1 --radii")
    assert (status, err) == (0, "")
    assert re.search(r"clean accuracy +50.00%.*\ncertified accuracy +25.00%", out)
    assert "3 with a counterexample: 1, 2, 3" in out
    assert re.search(r"0  unsat +0\.49", out)


@pytest.mark.parametrize("means", ["0 -1 0", "0,-1,0", "0 --mean=-1 --mean 0"])
def test_the_command_with_lists_and_json(cli, means):
    status, out, _ = cli(f"--mean {means} --std 2 m.onnx --x x.npy --eps 0.2 --json")
    answer = json.loads(out)
    assert (status, answer["verdicts"]) == (0, ["sat", "unsat", "sat", "sat"])
    assert (answer["certified_accuracy"], answer["radii"]) == (0.25, None)
    assert answer["witnesses"][0]["outputs"] == [0.5, 0.5, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--x x.npy --eps -1", "negative"),
        ("--x x.npy --eps nan", "finite"),
        ("--x x.npy", "--eps"),
        ("--x objects.npy --eps 0", "objects.npy: not an .npy"),
        ("--x both.npz --eps 0", "both.npz: not an .npy"),
        ("--x m.onnx --eps 0", "m.onnx: not an .npy"),
        ("--x none.npy --eps 0", "none.npy: cannot be read"),
    ],
)
def test_the_command_refuses(cli, line, message):
    status, out, err = cli(f"m.onnx {line}")
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert message in err


EXAMPLE = """
import torchlean as tl
from torchlean import nn, optim

# x: float32 (N, 64); y: integer labels (N,)
model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
tl.Trainer(model, loss=nn.cross_entropy, optimizer=optim.Adam(lr=1e-2), seed=0).fit(x, y, steps=500, batch_size=64)

graph = tl.trace(model, x[:1])          # or tl.load("m.onnx"), tl.from_torch(module, example)
graph(x[:1]).numpy()                    # run it; tl.save(graph, "m.onnx") exports it
prop = tl.robustness(x[:1], label=int(y[0]), eps=0.02, clip=(0, 1))   # tl.save(prop, "p.vnnlib")
result = tl.verify(graph, prop)
result.verdict                          # equals "unsat", "sat", "unknown" or "timeout"
result.certificate.save("p.cert")       # tl.check(graph, prop, "p.cert")
lower, upper = tl.bounds(graph, x[:1] - 0.02, x[:1] + 0.02, method="crown")

tl.grad(lambda v: (v * v).mean())(tl.tensor([1.0, 2.0, 3.0]))
tl.run(lambda v: 0.0 if v < 0 else v * v, tl.tensor([-2.0, 1.0, 3.0]), device="cpu", grad=True).backward()
tl.zip(lambda a, b: a * b + 1, x[0], x[1])
"""  # noqa: E501


@pytest.fixture
def digits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = load_digits(return_X_y=True)
    return {"x": np.float32(x / 16), "y": y}


def test_from_training_to_a_checked_proof(digits):
    # What the comments suggest runs too, each call where it stands.
    calls = re.sub(r" +#.*?(tl\.(?:save|check)\(.*\)).*", r"\n\1", EXAMPLE)
    assert calls.count("\ntl.save") == 2
    with pytest.warns(UserWarning, match="10 classes"):
        exec(calls, digits)
    assert tl.check(digits["graph"], digits["prop"], "p.cert")
    assert tl.check("m.onnx", "p.vnnlib", "p.cert")
    scores = digits["graph"](digits["x"][:1]).numpy()
    assert ((digits["lower"] < scores) & (scores < digits["upper"])).all()


def test_the_demo(tmp_path, capsys):
    runpy.run_path(DEMO / "digits.py")["main"](tmp_path)
    out = capsys.readouterr().out
    assert " 0 undecided" in out
    assert float(re.search(r"([\d.]+)% correct", out)[1]) >= 95
    assert tl.check(*(tmp_path / name for name in ("digits.onnx", "digit.vnnlib", "digit.cert")))
    assert re.search(r"read as (\d) .* read as (?!\1)", out)
