from fractions import Fraction

import numpy as np
import pytest
from models import DEMO, mlp, prop

import torchlean as tl


def identity(classes):
    return mlp([(np.eye(classes), np.zeros(classes))])


def test_the_box_is_exact_and_clipped():
    x = np.float32([[0.1, 0, 0.99]])
    (region,) = tl.robustness(x, label=0, eps=0.02, clip=(0, 1), classes=2)._regions
    first, _, last = map(Fraction, x[0].tolist())
    assert region.lower == (first - Fraction(1, 50), 0, last - Fraction(1, 50))
    assert region.upper == (first + Fraction(1, 50), Fraction(1, 50), 1)


def test_robustness_is_the_usual_file():
    written = prop(["0.4", "0"], ["0.6", "0.5"], 3, "(or (>= Y_0 Y_1) (>= Y_2 Y_1))")
    assert tl.robustness([0.5, 0.25], 1, [0.1, 0.25], classes=3) == written
    open_ended = tl.robustness(tl.tensor([0.5, 0.25]), tl.tensor([1]), [0.1, 0.25], (0, None))
    assert open_ended == written
    assert tl.robustness([0.5, 0.25], 0, [0.1, 0.25]) != written


@pytest.mark.parametrize("classes", [2, 3, 12])
def test_any_number_of_classes_and_a_tie_is_unsafe(classes, tmp_path):
    x, graph = np.eye(classes)[-1], identity(classes)
    assert tl.verify(graph, tl.robustness(x, classes - 1, 0.5)).verdict == "sat"
    safe = tl.robustness(x, classes - 1, 0.49)
    certificate = tl.verify(graph, safe).certificate
    assert tl.check(graph, tl.robustness(x, classes - 1, 0.49), certificate)
    assert not tl.check(graph, tl.robustness(x, 0, 0.49), certificate)
    tl.save(safe, tmp_path / "p.vnnlib")
    assert tl.check(graph, tmp_path / "p.vnnlib", certificate)


def test_a_guessed_class_count_warns_and_is_refused_if_wrong(tmp_path):
    with pytest.warns(UserWarning, match="10 classes are assumed; give robustness.. classes="):
        tl.save(tl.robustness(np.eye(12)[0], 0, 0.1), tmp_path / "p.vnnlib")
    with pytest.raises(tl.InputError, match="10 outputs"):
        tl.verify(identity(12), tmp_path / "p.vnnlib")


def test_an_example_that_rounding_moved_outside_the_clip_stays_in_its_box():
    x = np.float32([0.1])
    (region,) = tl.robustness(x, 0, 0, clip=(0, 0.1), classes=2)._regions
    assert region.lower[0] <= Fraction(x.item()) == region.upper[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"eps": -0.1}, "negative"),
        ({"eps": np.nan}, "finite"),
        ({"eps": np.inf}, "finite"),
        ({"eps": "0.1"}, "real numbers"),
        ({"eps": [0.1] * 3}, "does not fit"),
        ({"x": [np.nan, 0]}, "finite"),
        ({"x": []}, "no elements"),
        ({"label": -1}, "at least 0"),
        ({"label": 0.5}, "at least 0"),
        ({"label": 2}, "out of range for 2"),
        ({"clip": (1, 0)}, "swapped"),
        ({"clip": 1}, "pair"),
        ({"clip": (0, 0.5)}, "outside clip"),
        ({"classes": 3}, "3 outputs"),
        ({"x": [0, 0, 0]}, "3 inputs"),
    ],
)
def test_bad_robustness(change, message):
    with pytest.raises(tl.InputError, match=message):
        tl.verify(identity(2), tl.robustness(**{"x": [1, 0], "label": 0, "eps": 0.1} | change))


def test_the_scores_of_a_batch_are_not_taken_for_classes():
    x = np.float32([[9, 0], [0, 1]])
    with pytest.raises(tl.InputError, match="one example"):
        tl.verify(tl.trace(lambda v: v + 1, x), tl.robustness(x, 0, 0.1))


def test_the_builder_says_what_the_files_say():
    b = tl.PropertyBuilder([0, 20], [40, 40], outputs=2)
    brake, drive = b.y
    assert b.always(brake > drive) == b.never(brake <= drive) == tl.load(DEMO / "within_40m.vnnlib")
    assert tl.verify(DEMO / "brake.onnx", b.always(brake > drive)).verdict == "unsat"
    assert tl.verify(DEMO / "brake.onnx", b.never(brake > drive)).verdict == "sat"


def test_conditions_mean_what_numpy_computes(tmp_path):
    matrix = np.float32([[1, -2, 0.5], [0, 3, 1]])
    conditions = [
        lambda x, y: (matrix @ y <= x[0] / 2 + 1).all(),
        lambda x, y: (y[1:] > y[0]).any() & ~(2 - x.sum() >= -y[2]),
        lambda x, y: (x @ matrix == y).any() | (x.sum(0)[1] != 1) & (np.float32(3) * y[0] < 1),
        lambda x, y: (x - x >= 0).all() & (sum(y) - [1, 2] < 0).any(),
    ]
    b = tl.PropertyBuilder(-2, np.full((1, 2), 2), outputs=3)
    points = np.random.default_rng(0).integers(-2, 3, (200, 5))
    for condition in conditions:
        never, always = b.never(condition(b.x, b.y)), b.always(condition(b.x, b.y))
        met = [bool(condition(point[None, :2], point[2:])) for point in points]
        assert 0 < sum(met) < len(met)
        assert [is_unsafe(never, point) for point in points.tolist()] == met
        assert [not is_unsafe(always, point) for point in points.tolist()] == met
        tl.save(always, tmp_path / "p.vnnlib")
        assert tl.load(tmp_path / "p.vnnlib") == always


def is_unsafe(unsafe, point):
    def meets(terms, bound, strict):
        left = sum(c.value * point[v.position + 2 * (v.side == "Y")] for v, c in terms)
        return left < bound.value if strict else left <= bound.value

    return any(
        all(a <= x <= b for a, x, b in zip(region.lower, point, region.upper, strict=False))
        and any(all(meets(*item) for item in clause) for clause in region.clauses)
        for region in unsafe._regions
    )


def test_a_premise_narrows_the_claim():
    b = tl.PropertyBuilder(tl.zeros(2), tl.ones(2), outputs=2)
    claim, premise = b.y @ tl.ones(2) <= 1.1, b.x[0] + b.x[1] <= 1
    assert tl.verify(identity(2), b.always(claim)).verdict == "sat"
    assert tl.verify(identity(2), b.always(claim, given=premise)).verdict == "unsat"
    assert tl.verify(identity(2), b.never(~claim, given=premise)).verdict == "unsat"


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda b: b.y[0] < 1 and b.y[1] < 1, TypeError, "no truth value"),
        (lambda b: 0 < b.y[0] < 1, TypeError, "no truth value"),
        (lambda b: b.y[0] < 1 & b.y[1], tl.InputError, "parentheses"),
        (lambda b: b.never(b.y > 0), tl.InputError, r"\.all\(\) or \.any\(\)"),
        (lambda b: b.always(True), tl.InputError, "not a bool"),
        (lambda b: b.always((b.y[2:] > 0).all()), tl.InputError, "empty"),
        (lambda b: b.x[0] * b.y[0], tl.InputError, "linear"),
        (lambda b: b.y / 0, tl.InputError, "zero"),
        (lambda b: b.y < np.nan, tl.InputError, "finite"),
        (lambda b: b.y < [1, 2, 3], tl.InputError, "do not fit"),
        (lambda _: tl.PropertyBuilder([1], [0], 1), tl.InputError, "swapped"),
        (lambda _: tl.PropertyBuilder([0], [np.inf], 1), tl.InputError, "finite"),
        (lambda _: tl.PropertyBuilder([0] * 2, [1] * 3, 1), tl.InputError, "does not fit"),
        (lambda _: tl.PropertyBuilder([0], [1], 0), tl.InputError, "one output"),
    ],
)
def test_mistakes_in_a_condition(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(tl.PropertyBuilder([0, 0], [1, 1], outputs=2))


def test_checking_a_graph_that_cannot_be_bounded_is_an_error():
    safe = tl.robustness([1, 0], 0, 0.1)
    custom = tl.trace(tl.custom("wave", np.sin), [0.0, 0.0])
    with pytest.raises(tl.InputError, match="through custom"):
        tl.check(custom, safe, tl.verify(identity(2), safe).certificate)


def test_a_function_must_be_traced_first():
    module, unsafe = lambda x: x, tl.robustness([0, 0], 0, 0)
    for call in (
        lambda: tl.verify(module, unsafe),
        lambda: tl.check(module, unsafe, "p.cert"),
        lambda: tl.bounds(module, [0, 0], [1, 1]),
    ):
        with pytest.raises(tl.InputError, match=r"function; trace it first.*torchlean\.trace"):
            call()
