"""The bound pass against exact fractions and simulated float32 runs, with no tolerance."""

import random
from fractions import Fraction
from itertools import pairwise

import numpy as np
from arithmetic import every_run, exact
from hypothesis import given
from hypothesis import strategies as st
from models import mlp

import torchlean as tl
from torchlean._budget import Budget
from torchlean.ir._interval import Interval
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._lowering import lower
from torchlean.relaxation._pass import BoundPass, Hints, both_sides
from torchlean.relaxation._rule import Entries

semantics = st.sampled_from(["float32", "real"])


@st.composite
def problems(draw):
    """Layers, a box and a point in it. Values cancel, absorb each other, underflow or overflow."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    widths = draw(st.lists(st.integers(1, 5), min_size=2, max_size=4))
    spread = draw(st.sampled_from([0, 0, 12, 30]))

    def values(*shape):
        centre = draw(st.sampled_from([0, 0, 0, 0, 0, 0, -70, -130, 60]))
        exponents = centre + generator.integers(-spread, spread + 1, shape)
        pool = generator.choice([0, 1, -1, 1 + 2**-23, 1 - 2**-24], shape)
        mantissas = np.where(generator.random(shape) < 0.3, pool, generator.normal(size=shape))
        return np.float32(mantissas * 2.0**exponents)

    layers = [(values(n, m), values(m)) for n, m in pairwise(widths)]
    centre = values(widths[0])
    radius = np.abs(centre) * np.float32(draw(st.sampled_from([0, 2**-22, 0.01, 2])))
    low, high = centre - radius, centre + radius
    return layers, low, high, np.choose(generator.integers(0, 3, len(low)), [low, centre, high])


@given(problems(), semantics, st.sampled_from(["ibp", "crown", "alpha-crown"]))
def test_output_bounds_hold_in_every_run(problem, semantics, method):
    layers, low, high, point = problem
    bounds = tl.bounds(mlp(layers), low, high, method=method, semantics=semantics)
    least, most = (side.ravel().tolist() for side in bounds)
    for trace in every_run(layers, exact(point), semantics, random.Random(0)):
        if trace is None:
            assert set(least + most) == {-np.inf, np.inf}
        else:
            assert all(a <= y <= b for a, y, b in zip(least, trace[-1], most, strict=True))


@given(problems(), semantics, st.integers(0, 2**32), st.sampled_from([1e-3, 1, 1e9]))
def test_any_splits_and_hints_give_a_valid_bound(problem, semantics, seed, size):
    layers, low, high, point = problem
    generator = np.random.default_rng(seed)
    traces = list(every_run(layers, exact(point), semantics, random.Random(seed)))
    trace = traces[generator.integers(len(traces))]
    program = lower(mlp(layers), semantics)

    # Splits that this very run satisfies, as narrowly as float64 can say.
    known = {0: Interval(np.float64([low]), np.float64([high]))}
    for step, values in zip(program.splittable[1:], trace or [], strict=False):
        near = np.array([[float(value) for value in values]])
        ends = [
            np.where(generator.random(near.shape) < 0.3, np.nextafter(near, end), end)
            for end in (-np.inf, np.inf)
        ]
        known[step] = Interval(*ends)

    def noise(steps, scale):
        marks = {s: np.nonzero(generator.random((4, program.steps[s].size)) < 0.5) for s in steps}
        return {s: Entries(*at, generator.normal(0, scale, len(at[0]))) for s, at in marks.items()}

    hints = Hints(noise(program.nonlinear, 2), noise(range(len(program.steps)), size))
    objective = generator.normal(size=(4, len(layers[-1][1])))
    budget = Budget()
    with budget.running():
        bounds = BoundPass(program, Boxes(1, known), budget)
        for step in bounds.sweep():
            bounds.tighten(step, both_sides(bounds.loose(step)))
        found = bounds.backward(program.output, np.zeros(4, int), objective, hints).bound
    assert not bounds.empty[0]
    for row, bound in zip(objective, found.tolist(), strict=True):
        value = -np.inf if trace is None else sum(map(Fraction.__mul__, exact(row), trace[-1]))
        assert bound <= value


def test_its_own_rounding_is_allowed_for():
    # In float64 the large terms swallow the small one, in whichever order they are added.
    layers = [([[2.0**60, 1, 2.0**60]], [0, 0, 0]), ([[1], [1], [-1]], [0])]
    least, most = tl.bounds(mlp(layers), [1.0], [1.0], semantics="real")
    assert least.item() <= 1 <= most.item()
