"""Training a controller and its Lyapunov function against counterexamples."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._types import Array
from torchlean.nn._checks import require_counts
from torchlean.proofs._lyapunov import Function, Survey, lyapunov_graph, on_faces, stability, within
from torchlean.proofs._proof import Box, Proof, box_of

_ROWS, _CANDIDATES, _WORST = 256, 20_000, 200
_SPARE_RATE = 0.1
"""Trained beyond the rate that is to be proved, which leaves the search a margin."""
_GROWTH, _ASCENT_STEP = 0.05, 0.005


class _Conditions(tl.Objective):
    """For the level 1: V falls below it, exceeds it on the boundary, and is below it widely."""

    def __init__(self, dynamics: Function, rate: float) -> None:
        self._dynamics, self._rate = dynamics, rate + _SPARE_RATE

    def violation(self, model: Any, x: tl.Tensor) -> Any:
        """It can be mended either way: by a faster fall, or by leaving the level set."""
        value, gradient = model["v"](x).reshape(-1), tl.grad(lambda p: model["v"](p).sum())(x)
        change = (gradient * self._dynamics(x, model["controller"](x))).sum(-1)
        return (change / (value.abs() + 1e-6) + self._rate).minimum(3 * (1.1 - value))

    def __call__(self, model: Any, x: Any, y: Any, step: tl.Tensor) -> tl.Tensor:
        value, boundary = model["v"](x), model["v"](y)
        negative = (1e-3 * x.square().sum(-1) - value.reshape(-1)).relu()
        faults = self.violation(model, x).relu().mean() + (1.05 - boundary).relu().mean()
        total: tl.Tensor = faults + negative.mean() + _GROWTH * (4 * (value - 1)).sigmoid().mean()
        return total


class Course:
    """Updates on random states, and on the worst ones found so far."""

    def __init__(
        self,
        dynamics: Function,
        controller: nn.Module,
        v: nn.Module,
        box: Box,
        rate: float,
        seed: int,
    ) -> None:
        self._model = nn.ModuleDict({"controller": controller, "v": v})
        self._objective, self._ends = _Conditions(dynamics, rate), np.array(box, np.float32)
        self._random, self._hard = np.random.default_rng(seed), np.zeros((0, len(box)), np.float32)
        self._lesson = 0, 1, 0.0
        optimizer = optim.Adam(self._rate)
        self._trainer = tl.Trainer(
            self._model, self._objective, optimizer, seed=seed, clip_grad_norm=1.0
        )

    def train(self, steps: int) -> float:
        """Returns the mean of the last losses."""
        self._lesson = self._trainer.steps, steps, 3e-3 if self._trainer.steps else 1e-2
        return float(np.mean(self._trainer.fit(self._batch, steps=steps).series["loss"][-20:]))

    def attack(self, ascent_steps: int) -> None:
        violation, x = (
            partial(self._objective.violation, self._model),
            self._states(_CANDIDATES, self._random),
        )
        x = x[np.argsort(-violation(tl.tensor(x)).numpy())[:_WORST]]
        for _ in range(ascent_steps):
            slope = tl.grad(lambda points: violation(points).sum())(x).numpy()
            x = (x + _ASCENT_STEP * np.ptp(self._ends, axis=1) * np.sign(slope)).clip(*self._ends.T)
        self._hard = np.concatenate([self._hard, x])

    def _rate(self, step: int) -> float:
        first, steps, peak = self._lesson
        return peak * (1 - (step - first) / steps)

    def _states(self, count: int, random: np.random.Generator) -> Array:
        """One in four is drawn nearer to 0, where the set is small and matters most."""
        scale = np.minimum(4 * random.random((count, 1)) + 0.05, 1)
        return np.asarray(scale * within(self._ends, count, random), np.float32)

    def _batch(self, step: int, random: np.random.Generator) -> tuple[Array, Array]:
        x = self._states(_ROWS, random)
        if len(self._hard):
            x[: _ROWS // 4] = random.choice(self._hard, _ROWS // 4)
        return x, on_faces(self._ends, _ROWS, random)


def train_controller(
    dynamics: Function,
    controller: nn.Module,
    v: nn.Module,
    region: Any,
    *,
    radius: float = 0.1,
    rate: float = 0.1,
    share: float = 0.5,
    first_steps: int = 2000,
    rounds: int = 10,
    ascent_steps: int = 1,
    seed: int = 0,
    timeout: float = TIMEOUT_SECONDS,
    report: Callable[[str], object] = lambda _: None,
) -> Proof:
    """Train both modules in place, and then try `stability`, whose arguments these are.

    The `first_steps` are on random states. Each round adds the worst states found by sampling and
    gradient ascent, and trains for half as long. The rounds end once the level set seems to cover
    `share` of the region.
    """
    require_counts("train_controller", 0, rounds=rounds, ascent_steps=ascent_steps)
    require_counts("train_controller", first_steps=first_steps)
    box = box_of("region", region)
    course = Course(dynamics, controller, v, box, rate, seed)
    report(f"[stage1] step {first_steps}: loss={course.train(first_steps):.6f}")
    for done in range(1, rounds + 1):
        course.attack(ascent_steps)
        loss = course.train(-(-first_steps // 2))
        survey = Survey(lyapunov_graph(dynamics, controller, v, len(box)), box, radius, rate)
        covered = survey.share(0.98 * survey.level)
        report(f"[stage2] round {done}: loss={loss:.6f} sampled_share={covered:.3f}")
        if covered >= share:
            break
    return stability(dynamics, controller, v, region, radius=radius, rate=rate, timeout=timeout)
