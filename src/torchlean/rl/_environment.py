"""An environment whose every answer is checked before use."""

import math
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array


class Checked:
    """The contract is its `observation_space`, and its `reward_range` if it has one."""

    def __init__(self, environment: Any) -> None:
        self._environment, self._space = environment, environment.observation_space
        self._rewards = getattr(environment, "reward_range", (-math.inf, math.inf))

    def reset(self, seed: int | None = None) -> Array:
        return self._observation(self._environment.reset(seed=seed)[0])

    def step(self, action: int) -> tuple[Array, float, bool, bool]:
        """The observation, the reward, whether the episode ended, and whether it was cut short."""
        observation, reward, ended, cut, _ = self._environment.step(action)
        if not (math.isfinite(reward) and self._rewards[0] <= reward <= self._rewards[1]):
            raise InputError(f"the environment's reward {reward} is not within {self._rewards}")
        return self._observation(observation), float(reward), bool(ended), bool(cut)

    def _observation(self, given: Any) -> Array:
        values, space = np.array(given, np.float32), self._space
        if values.shape != space.shape:
            raise InputError(f"an observation has the shape {values.shape}, not {space.shape}")
        if not (np.isfinite(values) & (space.low <= values) & (values <= space.high)).all():
            raise InputError("an observation is not finite, or lies outside its space")
        return values
