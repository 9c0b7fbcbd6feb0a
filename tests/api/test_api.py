import numpy as np
import pytest
from models import DEMO, graph, mlp, node, prop, random_layers

import torchlean as tl
from torchlean._deadline import OutOfTime

BRAKE = DEMO / "brake.onnx"
SAFE = DEMO / "within_40m.vnnlib"


def test_paths_and_loaded_objects_are_interchangeable():
    network, claim = tl.load(BRAKE), tl.load(str(SAFE))
    result = tl.verify(network, claim)
    assert (result.verdict, result.semantics, result.witness) == ("unsat", "float32", None)
    assert tl.check(BRAKE, SAFE, result.certificate).accepted


def test_a_result_cannot_be_mistaken_for_true():
    result = tl.verify(BRAKE, DEMO / "within_50m.vnnlib")
    assert (result.verdict, result.certificate, result.witness.robust) == ("sat", None, True)
    with pytest.raises(TypeError, match="verdict"):
        bool(result)


def test_every_public_name_exists():
    assert all(getattr(tl, name).__doc__ for name in dir(tl))
    assert not hasattr(tl, "solver")


@pytest.mark.parametrize(
    "option",
    [
        {"semantics": "float8"},
        {"timeout": 0},
        {"timeout": np.nan},
        {"timeout": "5"},
        {"workers": 0},
        {"max_memory": -1},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(tl.InputError, match=next(iter(option))):
        tl.verify(BRAKE, SAFE, **option)


def test_swapped_arguments():
    with pytest.raises(tl.InputError, match="expected a Graph or a path, not a Property"):
        tl.verify(tl.load(SAFE), tl.load(BRAKE))


@pytest.mark.parametrize("semantics", ["float32", "real"])
@pytest.mark.parametrize(
    ("lower", "unsafe", "why"),
    [
        (2, "true", "the lower bound of X_0, 2.0, exceeds its upper bound, 1.0"),
        (0, "(> X_0 1)", "a comparison of X_0"),
        (0, "(>= (+ X_0 X_1) 3)", "a comparison of X_0 and X_1"),
    ],
)
def test_an_empty_region_is_unsat_with_a_warning(lower, unsafe, why, semantics):
    claim = prop([lower, 0], [1, 1], 2, unsafe)
    with pytest.warns(UserWarning, match=why):
        result = tl.verify(BRAKE, claim, semantics=semantics)
    assert result.verdict == "unsat"
    assert why in tl.check(BRAKE, claim, result.certificate).reason


def test_an_empty_region_does_not_excuse_the_others():
    claim = prop([0, 0], [1, 1], 2, "(or (<= X_0 -1) (>= X_0 0.5))")
    with pytest.warns(UserWarning, match="1 of the 2"):
        assert tl.verify(BRAKE, claim).verdict == "sat"


@pytest.fixture(scope="module")
def hard():
    return mlp(random_layers(0, (200, 100, 100, 100, 1))), prop(
        [-1] * 200, [1] * 200, 1, "(>= Y_0 9)"
    )


def test_running_out_of_time(hard):
    result = tl.verify(*hard, timeout=0.5)
    assert (result.verdict, result.certificate) == ("timeout", None)
    assert "longer timeout" in result.reason


@pytest.mark.parametrize("gigabytes", [0.001, 0.082])
def test_running_out_of_memory(hard, gigabytes):
    result = tl.verify(*hard, max_memory=gigabytes, timeout=120)
    assert result.verdict == "unknown"
    assert "memory limit" in result.reason


def test_each_bound_method_is_tighter_than_the_last():
    network, box = mlp(random_layers(0, (4, 20, 20, 20, 3))), (np.zeros((1, 4)), np.ones((1, 4)))
    found = [tl.bounds(network, *box, method=method) for method in ("ibp", "crown", "alpha-crown")]
    assert {side.shape for pair in found for side in pair} == {(1, 3)}
    assert (np.diff([upper - lower for lower, upper in found], axis=0) < 0).all()


@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [
        (np.ones(6), np.zeros(6), "are they swapped"),
        (np.full(6, -np.inf), np.ones(6), "lower must hold finite numbers"),
        (np.zeros(6), np.full(6, np.nan), "upper must hold finite numbers"),
        (np.zeros(5), np.ones(5), r"lower has shape \[5\], but the input has \[2, 3\]"),
        (np.zeros((3, 2)), np.ones((3, 2)), "lower has shape"),
    ],
)
def test_a_bad_box(lower, upper, message):
    with pytest.raises(tl.InputError, match=message):
        tl.bounds(graph([node("Relu", "x")], (2, 3)), lower, upper)


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    target = tmp_path / "p.vnnlib"
    target.write_text("old")
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(tl.InputError, match="No space left"):
        tl.save(tl.load(SAFE), target)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("p.vnnlib", "old")]


@pytest.mark.parametrize(
    ("offset", "limit", "role"), [(0, 0.05, "is not"), (1e6, 0.05, "is not"), (1e6, 0.3, "is")]
)
def test_a_timeout_says_whether_rounding_is_the_obstacle(offset, limit, role, monkeypatch):
    def out_of_time(*_):
        raise OutOfTime

    # relu(x) − relu(x) is 0, which a relaxation cannot see.
    graph = tl.trace(lambda x: (x.relu() + offset) - x.relu() - offset, np.ones(1, "f4"))
    monkeypatch.setattr("torchlean.search._prover.Prover._branch", out_of_time)
    result = tl.verify(graph, prop([-0.2], [0.2], 1, f"(>= Y_0 {limit})"), attack=False)
    assert result.verdict == "timeout"
    assert "The best bound on the margin is -" in result.reason
    assert f"so it {role} the main obstacle" in result.reason
