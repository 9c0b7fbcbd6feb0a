"""The latest transitions, for learning off-policy."""

from collections import deque
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.optim._ranges import POSITIVE_COUNT


class ReplayBuffer:
    """Once it holds `capacity` transitions, each new one displaces the oldest."""

    def __init__(self, capacity: int) -> None:
        POSITIVE_COUNT.require("capacity", capacity)
        self._transitions: deque[tuple[Array, ...]] = deque(maxlen=capacity)

    def __len__(self) -> int:
        return len(self._transitions)

    def add(self, state: Any, action: int, reward: float, following: Any, done: bool) -> None:
        types = np.float32, np.int64, np.float32, np.float32, bool
        parts = state, action, reward, following, done
        self._transitions.append(tuple(map(np.array, parts, types)))

    def sample(self, count: int, random: np.random.Generator | None = None) -> tuple[Array, ...]:
        """An array for each argument of `add`. Without `random`, oldest first and round again."""
        POSITIVE_COUNT.require("count", count)
        if not self:
            raise InputError("the replay buffer is empty")
        rows = np.arange(count) if random is None else random.integers(len(self), size=count)
        chosen = (self._transitions[row % len(self)] for row in rows)
        return tuple(map(np.stack, zip(*chosen, strict=True)))
