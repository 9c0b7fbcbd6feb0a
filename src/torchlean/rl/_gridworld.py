"""A walk from one corner of a grid to the opposite one."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from torchlean._allowed import POSITIVE_COUNT
from torchlean._types import Array

MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
"""Up, down, left and right, as changes of row and column."""
_STEP_COST = 0.05


class GridWorld:
    """The observation is the cell, one-hot. Actions 0 to 3 are up, down, left and right.

    The reward is 1 at the goal, and elsewhere the drop in Manhattan distance less 0.05.
    """

    reward_range = (-1 - _STEP_COST, 1.0)

    def __init__(self, height: int = 4, width: int = 4) -> None:
        POSITIVE_COUNT.require("height", height)
        POSITIVE_COUNT.require("width", width)
        self.height, self.width, self.position = height, width, (0, 0)
        self.observation_space = SimpleNamespace(low=0.0, high=1.0, shape=(height * width,))
        self.action_space = SimpleNamespace(n=len(MOVES))

    def reset(self, *, seed: int | None = None) -> tuple[Array, dict[str, Any]]:
        self.position = 0, 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        (row, column), (down, right) = self.position, MOVES[action]
        goal = self.height - 1, self.width - 1
        self.position = min(max(row + down, 0), goal[0]), min(max(column + right, 0), goal[1])
        arrived = self.position == goal
        reward = 1.0 if arrived else sum(self.position) - row - column - _STEP_COST
        return self._observation(), reward, arrived, False, {}

    def _observation(self) -> Array:
        cells = np.zeros((self.height, self.width), np.float32)
        cells[self.position] = 1
        return cells.ravel()
