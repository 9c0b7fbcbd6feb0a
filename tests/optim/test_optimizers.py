"""Optimizers and schedules against torch.optim."""

import dataclasses
import math

import numpy as np
import pytest
import torch

import torchlean as tl
from torchlean import nn, optim

SETTINGS = [
    *[(name, {}) for name in ("SGD", "Adagrad", "RMSprop", "Adam", "AdamW", "Adadelta")],
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.5, "nesterov": True}),
    ("Adagrad", {"lr_decay": 0.2, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("RMSprop", {"alpha": 0.8, "eps": 0.1, "weight_decay": 0.1, "momentum": 0.5, "centered": True}),
    ("Adam", {"lr": 0.3, "betas": (0.5, 0.6), "eps": 0.1, "weight_decay": 0.1, "amsgrad": True}),
    ("AdamW", {"lr": 0.3, "betas": (0.0, 0.95), "eps": 0.1, "weight_decay": 0.2}),
    ("Adadelta", {"lr": 0.5, "rho": 0.6, "eps": 0.01, "weight_decay": 0.1}),
]


def moves(ours, make_theirs, dtype="float64", shapes=((3, 2), ()), make_schedule=None):
    """How far eight steps on the same gradients take the parameters, here and in PyTorch."""
    random = np.random.default_rng(0)

    def draw():
        pairs = [random.normal(size=(*shape, 2)) for shape in shapes]
        return [np.array(p @ ([1, 1j] if "complex" in dtype else [1, 0]), dtype) for p in pairs]

    start = values = draw()
    parameters = [torch.tensor(value) for value in values]
    theirs, state = make_theirs(parameters), ours.init(values)
    schedule = make_schedule and make_schedule(theirs)
    for _ in range(8):
        gradients = draw()
        values, state = ours.step(values, gradients, state)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = torch.tensor(gradient)
        theirs.step()
        if schedule:
            schedule.step()
    return [
        np.concatenate([(new.numpy() - old).ravel() for new, old in zip(side, start, strict=True)])
        for side in (values, parameters)
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize(("name", "settings"), SETTINGS)
def test_updates_are_pytorchs(name, settings, dtype):
    ours, theirs = getattr(optim, name)(**settings), getattr(torch.optim, name)
    found = moves(ours, lambda parameters: theirs(parameters, **settings), dtype)
    np.testing.assert_allclose(*found, 0, 2e-6 if dtype == "float32" else 1e-13, strict=True)


@pytest.mark.parametrize("settings", [{}, {"nesterov": False, "momentum": 0.5, "weight_decay": 0}])
def test_muon_is_pytorchs_but_for_its_bfloat16(settings):
    ours = optim.Muon(0.1, orthogonalize=optim.newton_schulz, **settings)
    found = moves(ours, lambda p: torch.optim.Muon(p, 0.1, **settings), shapes=[(8, 2), (3, 7)])
    np.testing.assert_allclose(*found, 0, 0.02)


def test_without_their_functions_muon_and_galore_are_sgd():
    # A moving average is a running sum times 1 − momentum.
    muon = optim.Muon(1.0, weight_decay=0, momentum=0.75)
    np.testing.assert_allclose(
        *moves(muon, lambda p: torch.optim.SGD(p, 0.25, 0.75, nesterov=True))
    )
    np.testing.assert_allclose(*moves(optim.GaLoreSGD(0.1), lambda p: torch.optim.SGD(p, 0.1)))


def test_galore_projects_matrices_only():
    optimizer = optim.GaLoreSGD(0.5, project=lambda gradient: gradient * np.array([1, 0]))
    values = tl.zeros(1, 2), tl.zeros(2)
    (matrix, vector), _ = optimizer.step(values, ([[2, 4]], [2, 4]), optimizer.init(values))
    assert (matrix.tolist(), vector.tolist()) == ([[-1, 0]], [-1, -2])
    with pytest.raises(tl.InputError, match=r"project turned shape \[1, 2\] into \[2\]"):
        optim.GaLoreSGD(project=lambda g: g[0]).step(values, values, optimizer.init(values))


def their_warmup_cosine(optimizer):
    schedules = torch.optim.lr_scheduler
    parts = (
        schedules.LinearLR(optimizer, 1 / 3, 1, 2),
        schedules.CosineAnnealingLR(optimizer, 4, 0.1),
    )
    return schedules.SequentialLR(optimizer, parts, [3])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (optim.ConstantLR(0.5), None),
        (optim.StepLR(0.5, 0), None),
        (optim.StepLR(0.5, 3), lambda o: torch.optim.lr_scheduler.StepLR(o, 3)),
        (optim.ExponentialLR(0.5, 0.7), lambda o: torch.optim.lr_scheduler.ExponentialLR(o, 0.7)),
        (optim.WarmupCosineLR(0.5, 3, 7, min_lr=0.1), their_warmup_cosine),
    ],
)
def test_schedules_are_pytorchs(ours, theirs):
    found = moves(optim.AdamW(ours), lambda p: torch.optim.AdamW(p, 0.5), make_schedule=theirs)
    np.testing.assert_allclose(*found)


def test_the_cosine_stays_at_its_least():
    schedule = optim.WarmupCosineLR(1.0, 2, 5, min_lr=0.25)
    assert [schedule(step) for step in (0, 1, 2, 5, 6, 1000)] == [0.5, 1, 1, 0.25, 0.25, 0.25]
    assert optim.WarmupCosineLR(1.0, 2, 2)(2) == optim.WarmupCosineLR(1.0, 0, 0)(0) == 0


def test_a_loop_of_ones_own_gives_the_trainers_bits():
    x, y = np.eye(3, dtype=np.float32), np.array([1, 0, 1])
    mine, trained = (nn.Linear(3, 2).initialize(0) for _ in range(2))
    optimizer = optim.Adam(optim.ExponentialLR(0.1, 0.9))
    state = first = optimizer.init(mine)
    for _ in range(5):
        gradients = tl.grad(lambda model: nn.cross_entropy(model(x), y))(mine)
        _, state = optimizer.step(mine, dict(reversed(gradients.items())), state)
    tl.Trainer(trained, nn.cross_entropy, optimizer).fit(x, y, steps=5)
    np.testing.assert_array_equal(mine.weight, trained.weight)
    assert not first.slots[0]["exp_avg"].any()
    with pytest.raises(dataclasses.FrozenInstanceError):
        optimizer.lr = 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: optim.SGD(-1), "lr must be finite and at least 0"),
        (lambda: optim.SGD(math.inf), "lr"),
        (lambda: optim.SGD(nn.Linear(1, 1).parameters()), "lr"),
        (lambda: optim.SGD(momentum=1), r"momentum must be in \[0, 1\)"),
        (lambda: optim.SGD(nesterov=True), "nesterov"),
        (lambda: optim.Adam(betas=(0.9, math.nan)), r"betas\[1\]"),
        (lambda: optim.Adam(betas=0.9), "two numbers"),
        (lambda: optim.AdamW(weight_decay=-0.1), "weight_decay"),
        (lambda: optim.Adagrad(eps=0), "eps"),
        (lambda: optim.RMSprop(alpha=-0.1), "alpha"),
        (lambda: optim.Adadelta(rho=1), "rho"),
        (lambda: optim.Muon(momentum=1.5), "momentum"),
        (lambda: optim.StepLR(0.1, 1.5), "step_size"),
        (lambda: optim.ExponentialLR(0.1, -1), "gamma"),
        (lambda: optim.WarmupCosineLR(0.1, 1, 5, min_lr=1), "min_lr"),
        (lambda: optim.SGD(lambda step: -1.0).init(1.0), r"lr\(0\)"),
        (lambda: optim.SGD().init(1), "int64 cannot be trained"),
        (lambda: optim.SGD().step(1.0, [1.0, 2.0], optim.SGD().init(1.0)), r"gradients.*\[2\]"),
        (lambda: optim.Adam().step(1.0, 1.0, optim.SGD().init(1.0)), "another optimizer"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(tl.InputError, match=message):
        make()


@pytest.mark.parametrize(
    "optimizer",
    [
        optim.Adam(betas=(0.9, 1 - 1e-9)),
        optim.Adam(eps=1e-50),
        optim.SGD(1e39),
        optim.SGD(momentum=1 - 1e-9),
        optim.AdamW(weight_decay=1e39),
    ],
)
def test_checks_are_repeated_after_rounding(optimizer):
    assert optimizer.init(tl.ones(1, dtype="float64")).steps == 0
    for dtype in "float32", "complex64":
        with pytest.raises(tl.InputError, match=r"rounds to .* in float32"):
            optimizer.init(tl.ones(1, dtype=dtype))
