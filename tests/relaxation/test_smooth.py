"""The lines around each curve, and the envelopes of the ops that take several steps."""

import numpy as np
import pytest
import torch
from curves import CURVES
from models import model, node
from oracle import run_onnx
from torch.nn import functional as F

import torchlean as tl
from torchlean import nn
from torchlean._budget import Budget
from torchlean.formats._onnx import parse_onnx
from torchlean.ir._interval import Interval
from torchlean.ops._curve import power
from torchlean.ops._execute import run_float32
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._lowering import lower
from torchlean.relaxation._pass import BoundPass, Hints, both_sides
from torchlean.relaxation._program import RIGOROUS
from torchlean.relaxation._rule import Entries
from torchlean.relaxation._smooth import Smooth

ALL = CURVES | {f"power {n}": power(n) for n in (-3, -2, -1, -0.5, 0.3, 1.7, 2, 3, 4)}


def intervals(curve, random):
    centre = random.normal(size=3000) * random.choice([0.3, 3, 20], 3000)
    radius = random.random(3000) * random.choice([0, 1e-12, 1e-3, 1, 3, 10], 3000)
    lower, upper = centre - radius, centre + radius
    lower[:100], upper[:100] = 0, np.abs(upper[:100])
    inside = curve.covers(Interval(lower, upper))
    return Interval(lower[None, inside], upper[None, inside])


@pytest.mark.parametrize("hint", [None, 0, 0.3, 0.9, 1, -7, 1e30])
@pytest.mark.parametrize("name", ALL)
def test_lines_lie_on_their_side_whatever_the_hint(name, hint):
    curve, rule = ALL[name], Smooth(ALL[name])
    bounds = intervals(curve, np.random.default_rng(0))
    size = bounds.lower.size
    x = np.clip(bounds.lower + np.linspace(0, 1, 201)[:, None] * np.ptp(bounds, axis=0), *bounds)
    slopes = (
        None if hint is None else Entries(np.zeros(size, int), np.arange(size), np.full(size, hint))
    )
    with np.errstate(all="ignore"):
        image, _, error = rule.enclose([bounds], rounding=False)
        tables, values = rule.relax([bounds]), curve.value(x)
        error = error + RIGOROUS.absolute
        assert np.isfinite(error).all()
        assert ((image.lower - error <= values) & (values <= image.upper + error)).all()
        for sign in (1.0, -1.0):
            slope, offset, _ = rule.lines(np.full((1, size), sign), tables, slopes)
            gap = sign * values - (slope * x + offset)
            assert (gap >= -error).all()
            # A line that touched nothing would be sound too.
            assert hint is not None or (gap.min(0) <= 0.02 * np.ptp(values, axis=0) + error).all()


def inside(onnx, point, *runs):
    """Every float32 run lies in the bounds of the one point."""
    graph = parse_onnx(onnx)
    point = np.float32(point).ravel()
    lower, upper = (end.ravel() for end in tl.bounds(graph, point, point, method="ibp"))
    for run in (run_onnx(onnx, point), run_float32(graph, point), *runs):
        values = np.asarray(run).ravel()
        assert (((lower <= values) & (values <= upper)) | (upper - lower == np.inf)).all()
    return upper - lower


@pytest.mark.parametrize("centre", [0, 3, 1000.1, -1e6])
def test_batch_norm_in_both_forms(centre):
    random = np.random.default_rng(0)
    x = np.float32(centre + random.normal(size=(1, 50, 3)))
    weight, bias, mean, variance = np.float32(random.normal(size=(4, 50)))
    mean, variance = mean + np.float32(centre), variance * variance
    constants = {"w": weight, "b": bias, "m": mean, "v": variance}
    onnx = model([node("BatchNormalization", "x w b m v")], x.shape, constants)
    k = (weight / np.sqrt(variance + np.float32(1e-5)))[:, None]
    folded = x * k + (bias[:, None] - mean[:, None] * k)
    theirs = F.batch_norm(*map(torch.tensor, (x, mean, variance, weight, bias)))
    assert inside(onnx, x, folded, theirs).max() < 1e-3 * (1 + abs(centre))


@pytest.mark.parametrize("centre", [0, 3, 30, 1000.1])
@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_layer_norm_in_each_form(centre, scale):
    random = np.random.default_rng(0)
    x = np.float32(scale * (centre + random.normal(size=(20, 16))))
    weight, bias = np.float32(random.normal(size=(2, 16)))
    onnx = model([node("LayerNormalization", "x w b")], x.shape, {"w": weight, "b": bias}, opset=17)
    mean = x.mean(1, keepdims=True)
    with np.errstate(invalid="ignore"):
        k = weight / np.sqrt((x * x).mean(1, keepdims=True) - mean * mean + np.float32(1e-5))
    theirs = F.layer_norm(torch.tensor(x), [16], torch.tensor(weight), torch.tensor(bias))
    width = inside(onnx, x, x * k + (bias - mean * k), theirs)
    assert centre > 3 or width.max() < 0.05


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("shape", [(40, 2), (30, 10), (2, 300)])
@pytest.mark.parametrize(("centre", "scale"), [(0, 1), (0, 30), (1e4, 3), (0, 1e6)])
def test_softmax(op, shape, centre, scale):
    x = np.float32(centre + scale * np.random.default_rng(0).normal(size=shape))
    theirs = (F.softmax if op == "Softmax" else F.log_softmax)(torch.tensor(x), -1)
    width = inside(model([node(op, "x")], shape), x, theirs)
    assert width.max() < 1e-4 + 1e-6 * np.abs(x).max()


@pytest.mark.parametrize(
    ("function", "lower", "upper"),
    [
        (lambda x: 1 / x, -1, 1),
        (lambda x: x.log(), 0, 1),
        (lambda x: x.sqrt(), -1e-30, 1),
        (lambda x: x**-1.5, -2, -1),
        (lambda x: x.exp(), 0, 89),
        (lambda x: 1e-30 / (x * 1e-39), 1, 2),
    ],
)
def test_nothing_is_claimed_where_a_run_may_give_nan_or_overflow(function, lower, upper):
    graph = tl.trace(lambda x: function(x).tanh(), np.ones(1, "f4"))
    assert np.array(tl.bounds(graph, [lower], [upper])).tolist() == [[-np.inf], [np.inf]]


def second_derivative(function):
    return tl.grad(lambda x: tl.grad(lambda v: function(v).sum())(x).sum())


MASK = np.float32([[0, -np.inf, 1], [-np.inf, -np.inf, 0], [-np.inf] * 3])
MODELS = {
    "attention": (nn.TransformerEncoderLayer(4, 2, 6, dropout=0, batch_first=True), (1, 3, 4)),
    "causal attention": (
        lambda x: nn.scaled_dot_product_attention(x, x, x, is_causal=True),
        (3, 2),
    ),
    "added mask": (lambda x: nn.scaled_dot_product_attention(x, x, x, MASK), (3, 2)),
    "wide masked softmax": (
        lambda x: x.masked_fill(np.arange(150) % 50 > 0, -np.inf).softmax(),
        (150,),
    ),
    "pooling's slope": (tl.grad(lambda x: nn.avg_pool(x, 2, 1).square().sum()), (1, 1, 4)),
    "lstm": (nn.LSTM(2, 2), (2, 1, 2)),
    "group norm": (nn.GroupNorm(2, 4), (1, 4, 3)),
    "tanh twice over": (second_derivative(lambda x: (x * 2).tanh()), (3,)),
    "gelu's slope": (tl.grad(lambda x: nn.gelu(x).sum()), (3,)),
    "softmax's slope": (tl.grad(lambda x: x.softmax()[0]), (3,)),
}


@pytest.mark.parametrize("method", ["crown", "alpha-crown"])
@pytest.mark.parametrize("name", MODELS)
def test_layers_and_derivatives_are_enclosed_closely(name, method):
    (function, shape), random = MODELS[name], np.random.default_rng(0)
    centre = np.float32(random.normal(size=shape))
    graph = tl.trace(function, centre)
    lower, upper = (
        end.ravel() for end in tl.bounds(graph, centre - 0.01, centre + 0.01, method=method)
    )
    runs = np.array(
        [
            run_float32(graph, (centre + random.choice([-0.0099, 0.0099], shape)).ravel())
            for _ in range(100)
        ]
    )
    assert ((lower <= runs) & (runs <= upper)).all()
    assert (upper - lower).sum() < 3 * np.ptp(runs, axis=0).sum()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + MASK, "only as a fixed mask"),
        (lambda x: (x + MASK).exp(), "only as a fixed mask"),
        (lambda x: (x - MASK).softmax(0), "only as a fixed mask"),
        (lambda x: x.where(x > 0, -np.inf).softmax(), "only as a fixed mask"),
        (lambda x: (x + MASK).softmax(), "all the scores of a row are masked"),
    ],
)
def test_other_infinities_are_refused(function, message):
    x = np.ones((3, 3), "f4")
    with pytest.raises(tl.InputError, match=message):
        tl.bounds(tl.trace(function, x), x, x)


@pytest.mark.parametrize("name", MODELS)
def test_any_hints_give_a_valid_bound(name):
    (function, shape), random = MODELS[name], np.random.default_rng(1)
    centre = np.float32(random.normal(size=shape))
    graph, centre = tl.trace(function, centre), centre.reshape(1, -1).astype(float)
    program, rows = lower(graph, "float32"), 40
    bounds = BoundPass(program, Boxes(1, {0: Interval(centre - 0.03, centre + 0.03)}), Budget())

    def entries(step, share, values):
        row, element = np.nonzero(random.random((rows, step.size)) < share)
        return Entries(row, element, values(len(row)))

    steps = list(enumerate(program.steps))
    hints = Hints(
        {at: entries(step, 0.5, lambda n: random.uniform(-0.5, 1.5, n)) for at, step in steps},
        {at: entries(step, 0.002, lambda n: random.normal(size=n)) for at, step in steps},
    )
    objective = random.normal(size=(rows, graph.output_size))
    with np.errstate(all="ignore"):
        for step in bounds.sweep():
            bounds.tighten(step, both_sides(bounds.loose(step)))
        found = bounds.backward(program.output, np.zeros(rows, int), objective, hints).bound
    corners = centre + random.choice([-0.0299, 0.0299], (60, centre.size))
    runs = np.array([run_float32(graph, corner) for corner in corners])
    assert np.isfinite(found).all()
    assert (found <= (runs @ objective.T).min(0)).all()
