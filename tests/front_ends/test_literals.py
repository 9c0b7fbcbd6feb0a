"""Arithmetic on a property's literals, against NumPy's float32."""

import operator
from contextlib import suppress
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from draws import Draw
from models import graph, node, prop

import torchlean as tl
from torchlean.ir._property import property_digest
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._lowering import lower

RELU = graph([node("Relu", "x")], (1,))
SUM_IN_FLOAT32 = "0.7000000476837158203125"
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
pytestmark = pytest.mark.usefixtures("impatient")


def literal(d):
    ordinary = f"{abs(d.scalar()):.{d.int(1, 9)}g}"
    extreme = f"{d.int(1, 99)}e{d.pick(-45, -39, -20, 19, 30, 38)}"
    tie = f"{2**24 + 1 + 2 * d.int(0, 9)}.00000000001"  # float64 makes it a tie
    return d.pick(*[ordinary] * 6, extreme, tie)


def term(d, depth):
    if not depth:
        return literal(d)
    if not d.int(0, 5):  # all that is left is rounding
        same = literal(d), literal(d)
        return "-", ("+", *same), str(float(Fraction(same[0]) + Fraction(same[1])))
    return d.pick(*OPERATORS), *(term(d, d.int(0, depth - 1)) for _ in range(d.int(2, 4)))


def text(tree):
    return tree if isinstance(tree, str) else f"({' '.join(map(text, tree))})"


def evaluated(tree, read):
    if isinstance(tree, str):
        return read(tree)
    return reduce(OPERATORS[tree[0]], (evaluated(part, read) for part in tree[1:]))


def evaluations(tree):
    """In float32, exactly, and exactly on rounded literals."""
    with np.errstate(all="ignore"):
        found = [evaluated(tree, np.float32), evaluated(tree, Fraction)]
        with suppress(OverflowError, ZeroDivisionError):
            found.append(evaluated(tree, lambda word: Fraction(float(np.float32(word)))))
    return found


def admits(claim, x, y):
    """Whether the checker must take the point for one that may be unsafe."""
    ends = {"X": ([x], [x]), "Y": ([y], [y])}
    boxes = [Boxes.around(region, lower(RELU, "float32")).bounds[0] for region in claim._regions]
    return any(
        box.lower.item() <= x <= box.upper.item()
        and not all(any(item.excluded(ends, True) for item in clause) for clause in region.clauses)
        for region, box in zip(claim._regions, boxes, strict=True)
    )


@pytest.mark.parametrize("seeds", [range(400), pytest.param(range(20_000), marks=pytest.mark.slow)])
def test_a_point_that_some_evaluation_calls_unsafe_is_never_excluded(seeds):
    tried = 0
    for d in (Draw("literals", seed) for seed in seeds):
        tree, relation = term(d, d.int(1, 3)), d.pick("<=", ">=")
        forms = {
            "output": f"({relation} Y_0 {text(tree)})",
            "input": f"({relation} X_0 {text(tree)})",
            "factor": f"({relation} (* {text(tree)} Y_0) 1)",
        }
        try:
            claim = prop(["-3e38"], ["3e38"], 1, forms[form := d.pick(*forms)])
        except tl.InputError:
            continue
        for value in (v for v in evaluations(tree) if v == v and 1e-37 < abs(v) < 1e38):
            exact = value if isinstance(value, Fraction) else Fraction(float(value))
            edge = np.float32(float(1 / exact if form == "factor" else exact))
            for point in map(float, np.nextafter(edge, [-np.inf, edge, np.inf], dtype=np.float32)):
                left, right = (exact * Fraction(point), 1) if form == "factor" else (point, exact)
                if left <= right if relation == "<=" else left >= right:
                    tried += 1
                    assert admits(claim, point, point), (forms[form], point)
    assert tried > 2 * len(seeds)


@pytest.mark.parametrize(
    ("least", "unsafe"),
    [
        (SUM_IN_FLOAT32, "(<= Y_0 (+ 0.1 0.6))"),
        (SUM_IN_FLOAT32, "(not (> Y_0 (+ 0.6 0.1)))"),
        ("0.05", "(and (>= Y_0 0) (<= X_0 (* 1e6 (- (+ 0.1 0.6) 0.7))))"),
        ("0.5", "(<= Y_0 (* 1e-39 1e39 1e-9))"),
        ("0.5", "(>= (* 1e39 1e-45 Y_0) 5)"),
        ("0.5", "(not (<= Y_0 (+ 2 (- 1e39 1e39))))"),
    ],
)
@pytest.mark.filterwarnings("ignore:The input region is empty")
def test_roundings_of_literals_compound(least, unsafe):
    claim = prop([least], ["1"], 1, unsafe)
    assert tl.verify(RELU, claim, timeout=5).verdict != "unsat"
    assert tl.verify(RELU, claim, semantics="real", timeout=5).verdict == "unsat"


def test_a_margin_beyond_the_roundings_is_still_proved():
    assert tl.verify(RELU, prop(["0.7000003"], ["1"], 1, "(<= Y_0 (+ 0.1 0.6))")).verdict == "unsat"
    assert tl.verify(RELU, prop([0], [1], 1, "(and (<= Y_0 1e39) (>= Y_0 2))")).verdict == "unsat"


@pytest.mark.parametrize(
    "condition",
    [
        lambda y: y - 0.1 - 0.6 <= 0,
        lambda y: y - 0.1 <= 0.6,
        lambda y: y * 0 + 0.1 + 0.6 >= y,
    ],
)
def test_the_builder_keeps_the_roundings_of_its_numbers(condition, tmp_path):
    builder = tl.PropertyBuilder(np.float32([0.1]) + np.float32(0.6), [1], outputs=1)
    claim = builder.never(condition(builder.y[0]))
    assert tl.verify(RELU, claim).verdict == "unknown"
    assert tl.verify(RELU, claim, semantics="real").verdict == "unsat"
    tl.save(claim, tmp_path / "p.vnnlib")
    assert property_digest(tl.load(tmp_path / "p.vnnlib")) == property_digest(claim)


def test_an_end_that_the_builder_computes_reaches_as_far_as_it_does_in_float32(tmp_path):
    builder, end = tl.PropertyBuilder([0], [1], outputs=1), np.float32(100.3) - np.float32(100)
    given = builder.x[0] + 100 <= 100.3
    assert tl.verify(RELU, builder.never(builder.y[0] >= end, given=given)).verdict == "unknown"
    claim = builder.never(builder.y[0] >= 0.31, given=given)
    tl.save(claim, tmp_path / "p.vnnlib")
    assert tl.check(RELU, tmp_path / "p.vnnlib", tl.verify(RELU, claim).certificate)
