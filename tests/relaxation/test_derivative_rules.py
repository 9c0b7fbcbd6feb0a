"""The rules that derivative graphs need, against exact fractions and simulated float32 runs."""

import random
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from arithmetic import ORDERS, exact, float32_sum, rounded
from hypothesis import given, settings
from hypothesis import strategies as st

import torchlean as tl
from torchlean import nn
from torchlean._budget import Budget
from torchlean.ir._interval import Interval
from torchlean.ops._builder import GraphBuilder
from torchlean.ops._execute import run_exact
from torchlean.ops._op import OPS
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._lowering import lower
from torchlean.relaxation._pass import BoundPass, Hints, both_sides
from torchlean.relaxation._rule import Entries

U = 2.0**-24
METHODS = ["ibp", "crown", "alpha-crown"]
SEMANTICS = ["float32", "real"]


def each(function, *arrays):
    return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays), object)


def fractions(array):
    return np.array(exact(array), object).reshape(np.shape(array))


class Execution:
    """One way to run a graph: exactly, or in float32. Only layout ops use the package's code."""

    def __init__(self, order=None, fused=False, mean="divide"):
        self.order, self.fused, self.mean = order, fused, mean
        self.round = rounded if order else Fraction

    def add(self, terms):
        if self.order is None:
            return sum(terms, Fraction(0))
        return float32_sum(list(terms) or [Fraction(0)], self.order, self.fused, random.Random(0))

    def along_last(self, terms, function=None):
        rows = [(function or self.add)(list(row)) for row in terms.reshape(-1, terms.shape[-1])]
        return np.array(rows, object).reshape(terms.shape[:-1])

    def average(self, terms):
        reciprocal = self.round(Fraction(1, len(terms)))
        if self.mean == "each term":
            return self.add([self.round(term) * reciprocal for term in terms])
        total = self.add(terms)
        return self.round(total / len(terms) if self.mean == "divide" else total * reciprocal)

    def node(self, node, operands):
        a, b, *_ = *operands, None
        match node.op:
            case "add" | "sub":
                signed = np.broadcast_arrays(a, b if node.op == "add" else -b)
                return self.along_last(np.stack(signed, -1))
            case "neg":
                return -a
            case "mul":
                return a * b
            case "div":
                return each(self.round, a / b)
            case "relu":
                return each(lambda x: max(x, Fraction(0)), a)
            case "relu_backward":
                return each(lambda g, x: g if x > 0 else Fraction(0), a, b)
            case "sum" | "mean":
                axes = node.attributes["axes"]
                terms = np.moveaxis(a, axes, range(-len(axes), 0)).reshape(node.size, -1)
                return self.along_last(terms, self.average if node.op == "mean" else None)
            case "matmul" | "gemm":
                a = a.T if node.attributes.get("transpose_a") else np.atleast_2d(a)
                b = b if node.attributes.get("transpose_b") or b.ndim == 1 else b.swapaxes(-1, -2)
                terms = a[..., :, None, :] * np.atleast_2d(b)[..., None, :, :]
                biases = [np.broadcast_to(c, node.shape)[..., None] for c in operands[2:]]
                return self.along_last(np.concatenate([terms, *biases], -1))
            case "gather":
                return np.take_along_axis(a, b[..., None], 1)
            case "scatter_add":
                places = np.ndindex(node.shape)
                return np.array([self.add(a[i, b[i] == r, w]) for i, r, w in places], object)
        assert OPS[node.op].moves_only
        return OPS[node.op].evaluate(operands, node.attributes)

    def run(self, graph, point):
        """Every node's values, or None if one overflows."""
        values = {i: fractions(v) if v.dtype.kind == "f" else v for i, v in graph.values.items()}
        point = list(point)
        try:
            for index, node in enumerate(graph.nodes):
                if index in graph.inputs:
                    found, point = point[: node.size], point[node.size :]
                elif index in values:
                    continue
                else:
                    found = self.node(node, [values[parent] for parent in node.inputs])
                readers = [n.op for n in graph.nodes for parent in n.inputs if parent == index]
                fuses = self.fused and readers in (["add"], ["sub"], ["sum"], ["mean"])
                if node.op == "mul" and (not fuses or index in graph.outputs):
                    found = each(self.round, found)
                values[index] = np.array(found, object).reshape(node.shape)
        except OverflowError:
            return None
        return values

    def outputs(self, graph, point):
        values = self.run(graph, point)
        return values and [y for index in graph.outputs for y in values[index].ravel()]


def executions(semantics):
    yield Execution()
    forms = ["divide", "reciprocal", "each term"] * len(ORDERS)
    for order in ORDERS if semantics == "float32" else ():
        for fused in (False, True):
            yield Execution(order, fused, forms.pop())


def network(values, widths=(4, 3, 3, 2)):
    weights = [(values(m, n), values(m)) for n, m in pairwise(widths)]

    def forward(x):
        for weight, bias in weights[:-1]:
            x = nn.linear(x, weight, bias).relu()
        return nn.linear(x, *weights[-1])

    return forward


def loss(values, **options):
    forward, target = network(values, **options), values(2)
    return lambda x: nn.mse_loss(forward(x), target)


def gate(value, switch):
    value, switch = tl.tensor(value), tl.tensor(switch)
    return value._op("relu_backward", switch)


def scattered(x):
    return x.reshape(1, 4, 1)._op("scatter_add", tl.tensor([[2, 0, 2, 2]]), rows=3)


def with_constant(function):
    return lambda values: lambda x: function(x, values(4))


def windows(x):
    return x._op("windows", kernel=(2,), stride=(1,), dilation=(2,))


# From a source of constants to a function of four numbers.
FUNCTIONS = {
    "sum": lambda _: lambda x: (x.sum(), x.reshape(2, 2).sum(0)),
    "mean": lambda _: lambda x: (x[:3].mean(), x.reshape(2, 2).mean(1)),
    "gather": lambda _: lambda x: x.reshape(2, 2).gather(1, [[1, 1, 0], [0, 0, 0]]),
    "scatter_add": lambda _: scattered,
    "slice, place, detach": lambda _: lambda x: (x[::-2].detach(), x[1:]._padded([(1, 2)], 3)),
    "windows": lambda _: windows,
    "gate": lambda _: lambda x: gate(x[:2].reshape(2, 1), x[1:]),
    "gate by itself": lambda _: lambda x: gate(x, x.relu()),
    "constant gated": with_constant(lambda x, c: gate(c, x.relu())),
    "constant gate": with_constant(gate),
    "mul": lambda _: lambda x: x[:2].reshape(2, 1) * x[1:],
    "square": lambda _: lambda x: (x * x, x * x.reshape(4, 1)),
    "fused products": lambda _: lambda x: (x[0] * x[1] - x[2] * x[3], (x * x[::-1]).mean()),
    "dot": lambda _: lambda x: (x @ x, x[:2] @ x[2:] + x[0]),
    "matmul": lambda _: lambda x: (x.reshape(2, 1, 2) @ x.reshape(2, 2), x.reshape(2, 2) @ x[:2]),
    "gemm": lambda _: lambda x: nn.linear(x[:2], x.reshape(2, 2), x[2:]),
    "grad": lambda values: tl.grad(loss(values)),
    "grad of a quartic": with_constant(lambda x, c: tl.grad(lambda v: ((v - c) ** 4).sum())(x)),
    "grad by index": lambda _: tl.grad(lambda v: (v[[0, 0, 3]] * v[1:]).mean()),
    "grad in the weight": lambda _: (
        lambda x: tl.grad(lambda w: nn.linear(x.reshape(2, 2), w).relu().square().sum())(
            x.reshape(2, 2)
        )
    ),
    "vjp": lambda values: lambda x: tl.vjp(network(values), x)[1](x[:2]),
    "jvp": lambda values: lambda x: tl.jvp(loss(values), (x,), (x,)),
    "jacobian": lambda values: tl.jacobian(network(values)),
    "hessian": lambda values: lambda x: tl.hessian(loss(values, widths=(2, 3, 2)))(x[:2]),
}


@st.composite
def problems(draw, name):
    """A graph, a box and a point in it. Values cancel, absorb each other, underflow or overflow."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    spread = int(generator.choice([0, 0, 0, 12, 25]))

    def values(*shape, centres=(0,)):
        exponents = generator.choice(centres) + generator.integers(-spread, spread + 1, shape)
        pool = generator.choice([0, 1, -1, 1 + 2**-23, 1 - 2**-24], shape)
        mantissas = np.where(generator.random(shape) < 0.3, pool, generator.normal(size=shape))
        return np.float32(mantissas * 2.0**exponents)

    centre = values(4, centres=(0, 0, 0, 0, -72, -135, 63))
    radius = np.abs(centre) * np.float32(generator.choice([0, 0, 2**-22, 0.01, 1, 2]))
    low, high = centre - radius, centre + radius
    point = np.choose(generator.integers(0, 3, 4), [low, centre, high])
    return tl.trace(FUNCTIONS[name](values), centre), low, high, exact(point)


def assert_enclosed(graph, point, bounds, runs):
    least, most = (side.ravel().tolist() for side in bounds)
    for execution in runs:
        outputs = execution.outputs(graph, point)
        if outputs is None:
            assert set(least + most) == {-np.inf, np.inf}
        else:
            assert all(a <= y <= b for a, y, b in zip(least, outputs, most, strict=True))


FEW = settings(max_examples=settings().max_examples // 10)


@pytest.mark.parametrize("name", FUNCTIONS)
@FEW
@given(data=st.data())
def test_bounds_hold_in_every_run(name, data):
    graph, low, high, point = data.draw(problems(name))
    for semantics in SEMANTICS:
        found = [tl.bounds(graph, low, high, method=m, semantics=semantics) for m in METHODS]
        tightest = np.max([f[0] for f in found], 0), np.min([f[1] for f in found], 0)
        assert_enclosed(graph, point, tightest, executions(semantics))


@pytest.mark.parametrize("name", FUNCTIONS)
@FEW
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_any_splits_and_hints_give_a_valid_bound(name, data, seed):
    graph, low, high, point = data.draw(problems(name))
    generator, semantics = np.random.default_rng(seed), SEMANTICS[seed % 2]
    values = generator.choice(list(executions(semantics))).run(graph, point)
    program = lower(graph, semantics)

    # Splits that this very run satisfies: at its values, as narrowly as float64 can say, or at 0.
    known = {0: Interval(np.float64([low]), np.float64([high]))}
    computed = [index for index in range(len(graph.nodes)) if index not in graph.values]
    starts = np.cumsum([0, *(graph.nodes[index].size for index in computed)]).tolist()
    for step in program.splittable[1:] if values else ():
        actual = values[computed[starts.index(program.steps[step].start)]].reshape(1, -1)
        ends = []
        for sign in (-1, 1):
            zero = np.where(sign * actual <= 0, 0, sign * np.inf)
            choices = [np.nextafter(actual.astype(float), sign * np.inf), zero, sign * np.inf]
            ends.append(np.choose(generator.integers(0, 3, actual.shape), choices))
        known[step] = Interval(*ends)

    def noise(steps, scale):
        marks = {s: np.nonzero(generator.random((8, program.steps[s].size)) < 0.5) for s in steps}
        return {s: Entries(*at, generator.normal(0, scale, len(at[0]))) for s, at in marks.items()}

    size = generator.choice([0, 0, 1e-3, 1, 1e9])
    hints = Hints(noise(program.nonlinear, 1), noise(range(len(program.steps)), size))
    objective = generator.normal(size=(8, graph.output_size))
    budget = Budget()
    with budget.running():
        bounds = BoundPass(program, Boxes(1, known), budget)
        for step in bounds.sweep():
            bounds.tighten(step, both_sides(bounds.loose(step)))
        found = bounds.backward(program.output, np.zeros(8, int), objective, hints).bound
    assert not bounds.empty[0]
    outputs = values and [y for index in graph.outputs for y in values[index].ravel()]
    for row, bound in zip(objective, found.tolist(), strict=True):
        assert bound <= (sum(map(Fraction.__mul__, exact(row), outputs)) if values else -np.inf)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_bounds_at_a_point_are_tight_and_the_exact_run_agrees(name):
    generator = np.random.default_rng(1)

    def values(*shape):
        return np.float32(generator.normal(size=shape))

    point = values(4)
    graph = tl.trace(FUNCTIONS[name](values), point)
    assert run_exact(graph, point).tolist() == Execution().outputs(graph, exact(point))
    least, most = tl.bounds(graph, point, point)
    assert (most - least <= 1e-4 * (1 + np.abs(most))).all()


def test_a_long_sum_may_lose_every_small_term():
    point = np.float32([1] + [U] * 40)
    for function in (lambda x: x.sum(), lambda x: x.mean(), lambda x: x[1:].sum() + x[0]):
        graph = tl.trace(function, point)
        assert_enclosed(graph, exact(point), tl.bounds(graph, point, point), executions("float32"))
    # The last function's addend may start the sum.
    assert 1 - 2 * U < tl.bounds(graph, point, point)[0] <= 1


def test_what_is_added_to_a_computed_dot_product_may_start_its_sum():
    point = np.float32([1] + [2.0**-12] * 100)
    least, _ = tl.bounds(tl.trace(lambda x: x[1:] @ x[1:] + x[0], point), point, point)
    assert 1 - 4 * U < least <= 1


@pytest.mark.parametrize("function", [lambda x: x.mean(), lambda x: x[0] * x[1]])
def test_a_mean_may_overflow_before_it_divides_and_so_may_a_product(function):
    point = np.float32([3e38] * 3)
    graph = tl.trace(function, point)
    assert tl.bounds(graph, point, point) == (-np.inf, np.inf)
    assert np.isfinite(tl.bounds(graph, point, point, semantics="real")).all()


def test_the_derivative_of_relu_at_zero_is_zero():
    graph = tl.trace(tl.grad(lambda x: x.relu().sum()), [0.0] * 3)
    least, most = tl.bounds(graph, [-1, 0, 2.0**-149], [0, 1, 1])
    assert (least.tolist(), most.tolist()) == ([0, 0, 1], [0, 1, 1])


def test_a_square_is_bounded_by_its_tangents():
    graph = tl.trace(lambda x: x * x - x, [0.0])
    least, most = tl.bounds(graph, [-1], [1], method="alpha-crown")
    assert -0.3 < least <= -0.25
    assert 2 <= most < 2.01


@pytest.mark.parametrize("slope", [-3, 0, 0.25, 1, 3])
@pytest.mark.parametrize("sign", [-1, 1])
def test_every_plane_of_a_product_holds_at_the_corners(sign, slope):
    program = lower(tl.trace(lambda a, b: a * b, [0.0], [0.0]), "real")
    rule = program.steps[program.output].rule
    ends = [Interval(np.array([[-1.0]]), np.array([[high]])) for high in (2.0, 5.0)]
    slopes = Entries(np.array([0]), np.array([0]), np.array([slope * 1.0]))
    (on_a, on_b), offset = rule.backward(np.array([[sign * 1.0]]), rule.relax(ends), slopes)
    gaps = [sign * a * b - (on_a * a + on_b * b + offset).item() for a in (-1, 2) for b in (-1, 5)]
    assert min(gaps) == 0


GEMM = {"beta": 1.0, "transpose_a": False, "transpose_b": False}


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x._op("gemm", x, alpha=2.0, **GEMM), "alpha = 1"),
        (lambda x: x + np.inf, "infinite"),
    ],
)
def test_what_cannot_be_bounded_is_refused(function, message):
    point = np.ones((2, 2), np.float32)
    with pytest.raises(tl.InputError, match=message):
        tl.bounds(tl.trace(function, point), point, point)


def test_a_graph_made_by_hand_cannot_pass_integers_for_floats():
    graph = tl.trace(lambda x: x + 1, [0.0])
    (constant,) = graph.values
    nodes = list(graph.nodes)
    nodes[constant] = replace(nodes[constant], dtype="int64")
    forged = tl.Graph(tuple(nodes), graph.outputs, {constant: np.array(2**60 + 1)})
    with pytest.raises(tl.InputError, match="differ in type"):
        tl.bounds(forged, [0], [1])


def test_a_factor_that_a_runtime_would_round_is_refused():
    builder = GraphBuilder()
    operands = [builder.input((1, 1)), builder.constant(np.float32([[1]]))]
    graph = builder.finish([builder.apply("gemm", operands, alpha=0.1, **GEMM)])
    with pytest.raises(tl.InputError, match="must be float32"):
        tl.bounds(graph, [0], [1])
