"""The latest transitions, for learning off-policy."""

from collections import deque
from typing import Any

import numpy as np

from torchlean._allowed import POSITIVE_COUNT
from torchlean._errors import InputError
from torchlean._types import Array


class ReplayBuffer:
    """Once it holds `capacity` transitions, each new one displaces the oldest."""

    def __init__(self, capacity: int) -> None:
        POSITIVE_COUNT.require("capacity", capacity)
        self._transitions: deque[tuple[Array, ...]] = deque(maxlen=capacity)

    def __len__(self) -> int:
        return len(self._transitions)

    def add(self, state: Any, action: int, reward: float, next_state: Any, done: bool) -> None:
        types = np.float32, np.int64, np.float32, np.float32, bool
        parts = state, action, reward, next_state, done
        self._transitions.append(tuple(map(np.array, parts, types)))

    def sample(self, count: int, generator: np.random.Generator | None = None) -> tuple[Array, ...]:
        """An array for each argument of `add`. Without `generator`, the oldest come first."""
        POSITIVE_COUNT.require("count", count)
        if not self:
            raise InputError("the replay buffer is empty")
        rows = np.arange(count) if generator is None else generator.integers(len(self), size=count)
        chosen = (self._transitions[row % len(self)] for row in rows)
        return tuple(map(np.stack, zip(*chosen, strict=True)))
