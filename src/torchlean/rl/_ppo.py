"""Proximal policy optimisation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from torchlean._types import Array
from torchlean.nn._checks import require_counts, require_share
from torchlean.nn._containers import ModuleDict
from torchlean.nn._module import Module
from torchlean.nn._reinforcement import ppo_loss
from torchlean.optim._optimizer import Optimizer
from torchlean.rl._environment import Checked
from torchlean.runtime._tensor import Tensor
from torchlean.train._objective import Objective
from torchlean.train._trainer import Trainer


class _Loss(Objective):
    def __call__(self, model: Any, x: Any, y: Any, step: Tensor) -> Tensor:
        return ppo_loss(model["actor"](x), model["critic"](x), *y)


def advantages(errors: Array, is_last: Array, decay: float) -> Array:
    """Each step's error plus the decayed ones after it, up to the end of its episode."""
    found, running = np.empty_like(errors), 0.0
    for step in reversed(range(len(errors))):
        found[step] = running = errors[step] + (not is_last[step]) * decay * running
    return found


class PPO:
    """Trains an `actor`, which gives logits, and a `critic`, which gives values (N,), in place.

    `make_environment` is called once for training and once for evaluation. An update plays
    `horizon` steps, and then makes `epochs` steps of the optimizer on all of them.
    """

    def __init__(
        self,
        actor: Module,
        critic: Module,
        make_environment: Callable[[], Any],
        optimizer: Optimizer,
        *,
        horizon: int = 256,
        epochs: int = 8,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        seed: int = 0,
        execution: str | None = None,
    ) -> None:
        require_counts(self, horizon=horizon, epochs=epochs)
        require_share(self, gamma=gamma, gae_lambda=gae_lambda)
        self._actor, self._critic, self._horizon, self._epochs = actor, critic, horizon, epochs
        self._gamma, self._decay, self._seed = gamma, gamma * gae_lambda, seed
        both = ModuleDict({"actor": actor, "critic": critic})
        self._trainer = Trainer(both, _Loss(), optimizer, seed=seed, execution=execution)
        self._random = np.random.default_rng(seed)
        self._practice, self._examination = Checked(make_environment()), Checked(make_environment())
        self._state = self._practice.reset(seed)

    def act(self, observation: Any) -> int:
        """The likeliest action."""
        return int(self._logits(observation).argmax())

    def update(self) -> float:
        """Returns the last loss."""
        states, actions, rewards, following, ended, cut = self._rollout()
        values, later = (self._critic(batch).numpy() for batch in (states, following))
        errors = rewards.astype(np.float32) + self._gamma * later * ~ended - values
        gains = advantages(errors, ended | cut, self._decay)
        taken = self._actor(states).log_softmax(-1).numpy()[np.arange(len(actions)), actions]
        targets = actions, taken, (gains - gains.mean()) / (gains.std() + 1e-8), gains + values
        return [self._trainer.step(states, targets) for _ in range(self._epochs)][-1]

    def evaluate(self, episodes: int, max_steps: int) -> float:
        """The mean return of `act`, from the same starts each time."""
        require_counts(self, episodes=episodes, max_steps=max_steps)
        total = 0.0
        for episode in range(episodes):
            state = self._examination.reset(self._seed + 1 + episode)
            for _ in range(max_steps):
                state, reward, ended, cut = self._examination.step(self.act(state))
                total += reward
                if ended or cut:
                    break
        return total / episodes

    def _logits(self, observation: Any) -> Array:
        return np.asarray(self._actor(np.asarray(observation, np.float32)[None]).numpy()[0])

    def _rollout(self) -> list[Array]:
        steps = []
        for _ in range(self._horizon):
            logits = self._logits(self._state)
            # The largest after Gumbel noise is a draw from the softmax.
            action = int((logits + self._random.gumbel(size=len(logits))).argmax())
            following, reward, ended, cut = self._practice.step(action)
            steps.append((self._state, action, reward, following, ended, cut))
            self._state = self._practice.reset() if ended or cut else following
        return [np.array(column) for column in zip(*steps, strict=True)]
