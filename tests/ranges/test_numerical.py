"""Numerical certificates, against float32 runs and 128-bit ones."""

import itertools
import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import safetensors.numpy

import torchlean as tl
from torchlean import floats, nn
from torchlean.ops._execute import run_nodes

BIG = np.float32(1e7)


def mlp():
    return nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 2)).initialize(0)


def curves(x):
    positive = x.abs() + 0.5
    bent = x.tanh() + x.sigmoid() * x.erf() + nn.softplus(x) - nn.gelu(x) + nn.gelu(x, "tanh")
    return bent, (x * 9).sin(), (x * 9).cos(), x.exp(), positive.log() / positive.sqrt()


def attention(x):
    scores = (x.T @ x).masked_fill(np.triu(np.ones((4, 4), bool), 1), -np.inf)
    return scores.softmax(-1), scores[3].log_softmax()


def spatial(x):
    image = nn.Conv2d(1, 2, 2, padding=1).initialize(0)(x.reshape(1, 1, 2, 2))
    return nn.MaxPool2d(2, 1, 1)(image), nn.AvgPool2d(2, 1)(image)


FUNCTIONS = {
    "mlp": mlp(),
    "cancellation": lambda x: (x + BIG) - BIG,
    "underflow": lambda x: x * 1e-30 * 1e-12 * 1e30,
    "products": lambda x: (x * x - x[:, ::-1] * x).mean() / (x.square().sum() + 3),
    "choices": lambda x: ((x / 3).where(x * 3 > 0.9, x + 5), x.clamp(0, 0.5).maximum(-x), x.sign()),
    "curves": curves,
    "attention": attention,
    "spatial": spatial,
    "layer norm": nn.LayerNorm(4),
    "gradient": tl.grad(lambda x: mlp()(x[:, [0, 0, 3, 2]]).square().sum()),
    "pooled gradient": tl.grad(lambda x: spatial(x)[1].square().sum()),
}
CENTRE = np.float32([[0.3, -1.2, 0.01, 2.5]])


def exact(values):
    return np.array([Fraction(*item.as_integer_ratio()) for item in values.ravel().tolist()])


def wide(values):
    return tl.tensor(values, floats.binary128).numpy()


def certified(function=FUNCTIONS["mlp"], radius=0.05):
    graph = tl.trace(function, CENTRE)
    return graph, tl.numerical_certificate(graph, CENTRE - radius, CENTRE + radius)


@pytest.mark.parametrize("radius", [0, 1e-6, 0.05])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_ranges_and_errors_hold(name, radius):
    graph, certificate = certified(FUNCTIONS[name], radius)
    assert certificate.check(graph)
    lower, upper = certificate.ranges[0]
    shares = [*itertools.product([0, 1], repeat=4), *np.random.default_rng(0).random((12, 4))]
    points = {
        np.clip(lower + np.float32(s) * (upper - lower), lower, upper).tobytes() for s in shares
    }
    for x in (np.frombuffer(point, "f4").reshape(1, 4) for point in points):
        every = run_nodes(replace(graph, outputs=tuple(certificate.ranges)), [x])
        for (least, most), value in zip(certificate.ranges.values(), every, strict=True):
            assert ((least <= value) & (value <= most)).all()
        runs = run_nodes(graph, [x]), run_nodes(graph, [wide(x)], wide), certificate.errors
        for rounded, real, bound in zip(*runs, strict=True):
            if real.dtype == object:
                assert (abs(exact(rounded) - exact(real)) <= exact(bound)).all()
    assert certificate.replay(graph, lower)


def test_the_bounds_are_not_idle():
    _, certificate = certified(radius=0)
    assert all((lower == upper).all() for lower, upper in certificate.ranges.values())
    assert 0 < certificate.errors[0].max() < 1e-6
    assert 0.5 <= certified(FUNCTIONS["cancellation"])[1].errors[0].max() < 0.51


def test_it_is_saved_and_read_back(tmp_path):
    graph, certificate = certified(FUNCTIONS["choices"])
    tl.save(graph, tmp_path / "m.graph")
    tl.save(certificate, tmp_path / "m.ranges.gz")
    again = tl.load(tmp_path / "m.ranges.gz")
    assert again.check(tmp_path / "m.graph")
    assert [e.tolist() for e in again.errors] == [e.tolist() for e in certificate.errors]


def test_each_altered_claim_is_refused():
    graph, honest = certified()
    for index, (lower, upper) in list(honest.ranges.items())[1:]:
        narrower = lower, np.nextafter(upper, np.float32(-np.inf))
        for ends in (narrower, (lower * np.nan, upper)):
            outcome = replace(honest, ranges={**honest.ranges, index: ends}).check(graph)
            assert not outcome
            assert f"({graph.nodes[index].op}) does not follow" in outcome.reason
    lower, upper = honest.ranges[0]
    for forged, reason in [
        (replace(honest, errors=(honest.errors[0] / 2,)), "error bound of output 0"),
        (replace(honest, errors=()), "do not fit"),
        (replace(honest, ranges={0: (lower, upper)}), "do not fit"),
        (replace(honest, ranges={**honest.ranges, 0: (lower - 1, upper)}), "does not follow"),
        (replace(honest, ranges={**honest.ranges, 0: (upper, lower)}), "empty"),
        (certified(mlp().initialize(1))[1], "another model"),
    ]:
        assert not forged.check(graph)
        assert reason in forged.check(graph).reason


def test_replay_notices_other_bits_and_a_false_range():
    model = nn.Linear(200, 50).initialize(0)
    x = tl.rand(1, 200, seed=0).numpy()
    graph = tl.trace(model, x)
    certificate = tl.numerical_certificate(graph, x - 1, x + 1)
    assert certificate.replay(graph, x)
    with tl.backends.use("blas_cpu"):
        assert "has other bits" in certificate.replay(graph, x).reason
    last, zeros = graph.outputs[0], np.zeros((1, 50), "f4")
    forged = replace(certificate, ranges={**certificate.ranges, last: (zeros, zeros)})
    assert "leaves its range" in forged.replay(graph, x).reason
    with pytest.raises(tl.InputError, match="outside the certificate's box"):
        certificate.replay(graph, x + 2)


def test_a_sum_in_any_order_is_refused():
    graph, certificate = certified()
    with tl.backends.use("blas_cpu"):
        assert "needs fixed-left" in certificate.check(graph).reason
        with pytest.raises(tl.InputError, match=r"gemm sums in any order"):
            certified()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * 3e38, r"\(mul\): it may overflow"),
        (lambda x: 1 / x, r"\(div\): it may overflow"),
        (lambda x: x.log(), r"\(log\): it may give NaN"),
        (lambda x: x.floor(), "ranges through floor are not supported"),
        (lambda x: x.to("float64"), "only float32"),
    ],
)
def test_no_certificate(function, message):
    with pytest.raises(tl.InputError, match=message):
        certified(function)


@pytest.mark.parametrize(
    ("names", "version", "message"),
    [
        (["lower.0"], 1, "a damaged numerical"),
        (["error.1"], 1, "damaged"),
        ([], 2, "version 2"),
    ],
)
def test_damaged_and_newer_files(tmp_path, names, version, message):
    header = {"format": "torchlean-numerical-certificate", "version": version, "graph": ""}
    tables = {name: np.zeros(1, "f4") for name in names or ["error.0"]}
    safetensors.numpy.save_file(tables, tmp_path / "x.ranges", {"torchlean": json.dumps(header)})
    with pytest.raises(tl.InputError, match=message):
        tl.load(tmp_path / "x.ranges")
