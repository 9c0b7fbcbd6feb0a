import itertools
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import prop, vnnlib
from oracle import meets_assertions

import torchlean as tl
from torchlean.formats._vnnlib import parse_vnnlib
from torchlean.formats._vnnlib_writer import format_vnnlib

numbers = st.sampled_from(["0", "1", "-1", "0.5", "(- 0.5)", "0.1", "2e0", "(/ 1 3)"])
terms = st.recursive(
    numbers | st.sampled_from(["X_0", "X_1", "Y_0", "Y_1"]),
    lambda inner: (
        st.builds("({} {} {})".format, st.sampled_from("+-"), inner, inner)
        | st.builds("(* {} {})".format, numbers, inner)
        | st.builds("(/ {} -0.3)".format, inner)
    ),
    max_leaves=3,
)
formulas = st.recursive(
    st.builds("({} {} {})".format, st.sampled_from(["<=", "<", ">=", ">", "="]), terms, terms),
    lambda inner: (
        st.builds("({} {} {})".format, st.sampled_from(["and", "or"]), inner, inner)
        | st.builds("(not {})".format, inner)
    ),
    max_leaves=5,
)


def contains(claim, x, y):
    point = {"X": (x, x), "Y": (y, y)}
    return any(
        all(
            low <= value <= high
            for low, value, high in zip(region.lower, x, region.upper, strict=True)
        )
        and not any(constraint.excluded(point) for constraint in clause)
        for region in claim._regions
        for clause in region.clauses
    )


@given(formulas, formulas)
def test_reading_and_writing_keep_the_meaning(first, second):
    text = vnnlib([-1, 0], [1, 0.5], 2, first, second)
    claim = parse_vnnlib(text)
    written = parse_vnnlib(format_vnnlib(claim))
    for values in itertools.product([-1.0, 0.0, 0.5], [0.0, 0.5, 1.0], [0.0, 1.0], [-0.5, 1.0]):
        x, y = values[:2], values[2:]
        assert contains(claim, x, y) == contains(written, x, y) == meets_assertions(text, x, y)


def test_decimals_are_exact_and_repeated_bounds_intersect():
    (region,) = prop(
        ["-1e-5"], ["7"], 1, "(<= X_0 .1)", "(>= 0.30 X_0)", "(>= (* 2 X_0) -3)"
    )._regions
    assert (region.lower, region.upper) == ((Fraction(-1, 100000),), (Fraction(1, 10),))
    assert region.clauses == ((),)


def test_disjuncts_are_grouped_by_box():
    claim = prop(
        [0], [9], 2, "(or (<= X_0 1) (>= X_0 8))", "(or (<= Y_0 Y_1) (<= Y_0 0) (<= 0 Y_1 3))"
    )
    assert [(r.lower[0], r.upper[0], len(r.clauses)) for r in claim._regions] == [
        (0, 1, 3),
        (8, 9, 3),
    ]


def test_the_writer_uses_the_competition_forms(tmp_path):
    claim = prop(["-0.1"], ["1e-7"], 2, "(or (and (>= Y_0 Y_1) (>= Y_0 2.5)) (and (<= Y_1 -3)))")
    tl.save(claim, tmp_path / "p.vnnlib")
    assert tl.load(tmp_path / "p.vnnlib") == claim
    text = (tmp_path / "p.vnnlib").read_text()
    for form in (
        "(>= X_0 -0.1)",
        "(<= X_0 0.0000001)",
        "(<= Y_1 Y_0)",
        "(>= Y_0 2.5)",
        "(and (<= Y_1 -3.0))",
    ):
        assert form in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_layout_and_order_do_not_matter(tmp_path, encoding, newline):
    text = """; café (
        (set-logic QF_LRA) (declare-fun Y_0 () Real)(declare-const\tX_0 Real)
        (assert (or (> Y_0 2) (< Y_0 1.0)))(assert (and (<= X_0 +1) (>= X_0 -0.0))) ; )
        (check-sat)"""
    (tmp_path / "p.vnnlib").write_bytes(text.replace("\n", newline).encode(encoding))
    assert tl.load(tmp_path / "p.vnnlib") == prop([0], [1], 1, "(or (< Y_0 1) (> Y_0 2))")


@pytest.mark.parametrize(
    ("assertion", "message"),
    [
        ("(<= Y_1 0)", "line 5: 'Y_1' is neither a number nor a declared"),
        ("(<= Y_0 nan)", "'nan' is neither"),
        ("(<= Y_0 1,5)", "'1,5' is neither"),
        ("(<= (* X_0 Y_0) 1)", "only linear terms"),
        ("(<= (/ 1 Y_0) 1)", "only linear terms"),
        ("(<= Y_0 (/ 1 0))", "division by"),
        ("(<= Y_0 1e999999999)", "too long"),
        ("(<= Y_0 1e101)", "exceeds 1e100"),
        ("(<= Y_0)", "expected a comparison"),
        ("(or)", "expected a comparison"),
        ("Y_0", "expected a comparison"),
        ("(<= (abs Y_0) 1)", "expected a number"),
        ("(<= Y_0 1", "line 5: '\\(' is never closed"),
        ("(<= Y_0 1))", "line 5: expected '\\('"),
        ("(not " * 300 + "true" + ")" * 300, "nested more than"),
        ("(and" + " (or (<= Y_0 0) (>= Y_0 1))" * 30 + ")", "more than 100,000 disjuncts"),
    ],
)
def test_a_bad_assertion_is_refused_with_its_line(assertion, message):
    with pytest.raises(tl.InputError, match=message):
        prop([0], [1], 1, assertion)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "X_0 is not declared"),
        ("(declare-const X_1 Real)", "X_0 is not declared"),
        ("(declare-const X_0 Int)", "only Real"),
        ("(declare-const speed Real)", "not a name of the form"),
        ("(vnnlib-version <2.0>)", "VNN-LIB 2.0"),
        ("(push)", "expected a declaration"),
        (
            "(declare-const X_0 Real)(declare-const Y_0 Real)(assert (>= X_0 0))",
            "X_0 is unbounded: it has no upper",
        ),
        (
            "(declare-const X_0 Real)(declare-const Y_0 Real)(assert (or (<= 0 X_0 1) (<= X_0 3)))",
            "X_0 is unbounded: it has no lower",
        ),
    ],
)
def test_a_bad_file_is_refused(text, message):
    with pytest.raises(tl.InputError, match=message):
        parse_vnnlib(text)
