"""The forms of execution that docs/guarantees.md lists, each simulated exactly."""

import random
from fractions import Fraction

import numpy as np
import pytest
from arithmetic import ORDERS, exact, float32_sum, rounded
from hypothesis import given
from hypothesis import strategies as st
from models import graph, node

import torchlean as tl

U = 2.0**-24
floats = st.one_of(
    st.floats(width=32, allow_nan=False, allow_infinity=False),
    st.floats(-2, 2, width=32),
    st.floats(-(2.0**-120), 2.0**-120, width=32),
)
nonzero = floats.filter(bool)


def assert_enclosed(network, point, *executions):
    """An execution that overflows must leave no finite bound."""
    lower, upper = (side.item() for side in tl.bounds(network, point, point))
    for execution in executions:
        try:
            assert lower <= execution() <= upper
        except OverflowError:
            assert (lower, upper) == (-np.inf, np.inf)
    return lower, upper


def sums(terms):
    return [
        lambda order=order, fused=fused: float32_sum(terms(), order, fused, random.Random(0))
        for order in ORDERS
        for fused in (False, True)
    ]


@given(st.lists(st.tuples(floats, floats), min_size=1, max_size=4), nonzero, floats, floats)
def test_gemm_with_alpha_on_either_factor_or_on_partial_sums(pairs, alpha, beta, bias):
    inputs, weights = np.float32(pairs).T
    gemm = node("Gemm", "x w c", alpha=alpha, beta=beta)
    network = graph([gemm], (1, len(pairs)), {"w": weights[:, None], "c": [bias]})
    a, c = Fraction(alpha), Fraction(beta) * Fraction(bias)
    factors = list(zip(exact(inputs), exact(weights), strict=True))

    def scaled_sum(some):
        return a * float32_sum([x * w for x, w in some] or [Fraction(0)], "forward", True, None)

    assert_enclosed(
        network,
        inputs,
        *sums(lambda: [rounded(a * x) * w for x, w in factors] + [c]),
        *sums(lambda: [x * rounded(a * w) for x, w in factors] + [c]),
        *sums(lambda: [a * rounded(x * w) for x, w in factors] + [c]),
        *sums(lambda: [scaled_sum(factors[:2]), scaled_sum(factors[2:]), c]),
    )


@given(floats, nonzero)
def test_division_or_a_product_with_the_reciprocal(value, divisor):
    x, c = Fraction(value), Fraction(divisor)
    network = graph([node("Div", "x c")], (1,), {"c": [divisor]})
    assert_enclosed(network, [value], lambda: rounded(x / c), lambda: rounded(x * rounded(1 / c)))


@given(floats, floats, floats)
def test_a_product_may_be_fused_into_its_sum(value, factor, addend):
    nodes = [node("Mul", "x a", "p"), node("Add", "p b")]
    network = graph(nodes, (1,), {"a": [factor], "b": [addend]})
    assert_enclosed(
        network, [value], *sums(lambda: [Fraction(value) * Fraction(factor), Fraction(addend)])
    )


@pytest.mark.parametrize("addend", ["b", "z"], ids=["constant", "computed"])
@pytest.mark.parametrize("op", ["Add", "Sub"])
def test_what_is_added_afterwards_may_come_first_in_the_sum(op, addend):
    # Added to 1 one at a time, each term is lost; added up first, none is.
    count, sign = 100, 1 if op == "Add" else -1
    nodes = [node("MatMul", "x w", "p"), node("Flatten", "p", "q"), node(op, f"{addend} q")]
    network = graph(
        nodes, {"x": (1, count), "z": (1,)}, {"w": np.full((count, 1), sign * U), "b": [1.0]}
    )
    terms = [Fraction(1)] + [Fraction(U)] * count
    lower, upper = assert_enclosed(network, np.ones(count + 1), *sums(lambda: terms))
    # And the envelope is hardly larger than this execution needs.
    assert 1 - 2 * U < lower <= 1
    assert upper < 1 + (2 * count + 2) * U


def test_two_sums_in_a_row_are_not_merged():
    network = graph([node("Add", "x big", "a"), node("Sub", "a big")], (1,), {"big": [2.0**30]})
    assert_enclosed(network, [1.5], lambda: 0, lambda: 1.5)


def test_a_partial_sum_may_overflow_although_the_total_does_not():
    network = graph([node("MatMul", "x w")], (4,), {"w": [2e38, -2e38, 2e38, -2e38]})
    terms = exact(np.float32([2e38, -2e38, 2e38, -2e38]))
    assert assert_enclosed(network, np.ones(4), *sums(lambda: terms)) == (-np.inf, np.inf)
    assert np.isfinite(tl.bounds(network, np.ones(4), np.ones(4), semantics="real")).all()


def test_terms_that_are_zero_cost_nothing():
    network = graph([node("MatMul", "x w")], (1000,), {"w": np.ones(1000)})
    point = np.eye(1000)[0]
    lower, upper = tl.bounds(network, point, point)
    assert upper - lower < 3 * U
