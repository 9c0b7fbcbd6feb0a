"""The engine gives what the plain pass gives."""

import numpy as np
import pytest
from models import prop
from objectives import copied, drawn_objectives, swept

import torchlean as tl
from torchlean import nn
from torchlean._budget import Budget
from torchlean.checker._goal import Goal
from torchlean.relaxation import _maps
from torchlean.relaxation._boxes import pick
from torchlean.search import _attack
from torchlean.search._engine import _driver, _machine_code
from torchlean.search._engine._driver import Runner, engine_for
from torchlean.search._objectives import Probes, Scoring
from torchlean.search._plain import confirm, optimise_plainly


class Products(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 12), nn.Linear(16, 5)

    def forward(self, x):
        h = self.first(x).relu()
        pairs = h.reshape(4, 3) @ h.reshape(3, 4)
        return self.second((pairs * pairs).reshape(1, 16))


def pruned():
    model = nn.Sequential(nn.Linear(6, 90), nn.ReLU(), nn.Linear(90, 70), nn.ReLU()).initialize(0)
    state, random = model.state_dict(), np.random.default_rng(0)
    weight = np.asarray(state["2.weight"])
    model.load_state_dict(state | {"2.weight": weight * (random.random(weight.shape) < 0.02)})
    return model


def layers(*given):
    return nn.Sequential(*given).initialize(0).eval()


BLOCK = nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 4, (1, 3), padding=(0, 1))
IMAGE = 1, 2, 9, 8
PIECEWISE = {
    "dense": (
        lambda: layers(nn.Linear(5, 30), nn.ReLU(), nn.Linear(30, 21), nn.ReLU(), nn.Linear(21, 4)),
        (1, 5),
    ),
    "tokens": (lambda: layers(nn.Linear(4, 9), nn.ReLU(), nn.Linear(9, 3)), (2, 3, 4)),
    "sparse": (pruned, (1, 6)),
    "strided": (
        lambda: layers(
            nn.Conv2d(2, 4, 3),
            nn.ReLU(),
            nn.Conv2d(4, 6, (2, 3), (2, 1), 1, groups=2),
            nn.ReLU(),
            nn.Conv2d(6, 3, 2, dilation=2),
        ),
        IMAGE,
    ),
    "residual": (
        lambda: layers(
            nn.Conv2d(2, 4, 3),
            nn.ReLU(),
            nn.Residual(nn.Sequential(*BLOCK)),
            nn.BatchNorm2d(4),
            nn.ReLU(),
        ),
        IMAGE,
    ),
    "transposed": (
        lambda: layers(
            nn.Conv2d(2, 4, 3),
            nn.ReLU(),
            nn.ConvTranspose2d(4, 3, (3, 2), (2, 3), 1, output_padding=1),
        ),
        (2, *IMAGE[1:]),
    ),
    "pooled": (
        lambda: layers(
            nn.Conv2d(2, 4, 3),
            nn.MaxPool2d(3, 2, 1),
            nn.AvgPool2d(2, 1, 1),
            nn.Flatten(),
            nn.Linear(80, 3),
        ),
        IMAGE,
    ),
    "products": (lambda: Products().initialize(0), (1, 3)),
}
CURVED = {
    "curves": (
        lambda: layers(
            nn.Linear(4, 9), nn.Tanh(), nn.Linear(9, 8), nn.GELU(), nn.Linear(8, 3), nn.Sigmoid()
        ),
        (1, 4),
    ),
    "attention": (lambda: layers(nn.TransformerEncoderLayer(4, 2, 6, 0, "gelu")), (3, 1, 4)),
}


def passed(name, monkeypatch, **options):
    monkeypatch.setattr(_maps, "_SPARSE_FROM", 1000)
    make, shape = (PIECEWISE | CURVED)[name]
    random = np.random.default_rng(0)
    return swept(tl.trace(make(), np.zeros(shape, "f4")), random, **options), random


def natively(bounds, asked, threads=1):
    return Runner(engine_for(bounds.program), bounds).optimise(asked, threads)


def assert_close(found, expected, share=1e-4):
    np.testing.assert_allclose(found, expected, rtol=share, atol=share * np.abs(expected).max())


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("name", PIECEWISE | CURVED)
@pytest.mark.parametrize("scoring", [Scoring.GAPS, Scoring.GAINS])
def test_one_pass(name, scoring, monkeypatch):
    bounds, random = passed(name, monkeypatch)
    by_case = scoring == Scoring.GAINS
    asked = drawn_objectives(
        bounds,
        random,
        37,
        1 + by_case,
        3,
        with_inputs=True,
        scoring=scoring,
        scores_by_case=by_case,
    )
    found, expected = natively(bounds, copied(asked)), optimise_plainly(bounds, asked)
    assert_close(found.bound, expected.bound)
    assert_close(found.on_inputs, expected.on_inputs)
    assert_close(found.scores, expected.scores, 1e-3)
    assert not found.slopes.per_row.any()


@pytest.mark.parametrize("name", PIECEWISE | CURVED)
@pytest.mark.parametrize("remembered", [False, True])
def test_the_ascent_and_its_hints(name, remembered, monkeypatch):
    bounds, random = passed(name, monkeypatch, radius=0.02 if name == "attention" else 0.2)
    asked = drawn_objectives(bounds, random, 21, 1 + remembered, 2, remembered, iterations=25)
    start = optimise_plainly(bounds, copied(asked).but(iterations=1)).bound
    expected = optimise_plainly(bounds, copied(asked)).bound
    found = natively(bounds, asked)
    claimed = found.bound.copy()
    confirm(bounds, asked, found)
    if name in PIECEWISE:
        assert_close(claimed, found.bound)
    assert (expected - start).sum() > 0
    assert (found.bound - start).sum() > 0.95 * (expected - start).sum()


@pytest.mark.parametrize("name", PIECEWISE)
def test_a_probe_gives_what_its_hints_do(name, monkeypatch):
    bounds, random = passed(name, monkeypatch)
    asked = drawn_objectives(bounds, random, 21, 2, 2, True, iterations=8)
    step = bounds.program.steps[index := bounds.program.splittable[1]]
    element, sign = random.integers(step.size, size=21), np.float32(random.choice([-1, 1], 21))
    lower, upper = (pick(end, asked.box, element) for end in bounds.bounds[index])
    ends, sizes = np.where(sign < 0, upper, lower), np.float32(random.uniform(0.5, 2, 21))
    asked = asked.but(probes=Probes(step.start + element, sign, ends, sizes))
    start = natively(bounds, copied(asked).but(iterations=1)).bound
    found = natively(bounds, asked)
    claimed = found.bound.copy()
    confirm(bounds, asked, found)
    assert_close(claimed, found.bound)
    assert (claimed - start).sum() > 0


@pytest.mark.parametrize("name", PIECEWISE)
def test_the_descent(name, monkeypatch):
    bounds, random = passed(name, monkeypatch)
    network = bounds.program
    inputs, outputs = network.steps[0].size, network.steps[network.output].size
    claim = prop(
        [-1] * inputs, [1] * inputs, outputs, "(or (and (>= Y_0 9) (<= Y_1 -9)) (>= Y_2 9))"
    )
    attack = _attack.Attack(Goal(network, *claim._regions), Budget())
    points = np.float32(random.uniform(-1, 1, (37, inputs)))
    given = points, np.arange(37) % 2, 4, np.full_like(points, 0.5)
    monkeypatch.setattr(_attack, "engine_if_due", lambda *_: None)
    expected = attack._descend(*given)
    monkeypatch.setattr(_attack, "engine_if_due", lambda program, *_: engine_for(program))
    assert_close(attack._descend(*given).margin, expected.margin, 1e-3)


def test_threads_and_short_calls_change_nothing(monkeypatch):
    bounds, random = passed("residual", monkeypatch)
    asked = drawn_objectives(bounds, random, 300, iterations=3, scoring=Scoring.GAPS)
    whole = natively(bounds, copied(asked))
    monkeypatch.setattr(_driver, "_THREADED_FROM", 0)
    monkeypatch.setattr(_driver, "_EFFORT", 1)
    parts = natively(bounds, asked, threads=3)
    for one, other in zip((*whole[:-1], *whole.slopes), (*parts[:-1], *parts.slopes), strict=True):
        np.testing.assert_array_equal(one, other)


def test_a_user_without_a_home_has_no_stored_code(monkeypatch):
    def homeless(_):
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.setattr("torchlean.backends._generated._cache.cache_folder", homeless)
    assert not _machine_code.is_stored()


def test_a_rule_that_it_does_not_know_is_left_to_the_plain_pass():
    graph = tl.trace(lambda x: tl.where(x > 0.5, x, -2 * x), np.zeros((1, 3), "f4"))
    assert engine_for(swept(graph, np.random.default_rng(0)).program) is None
