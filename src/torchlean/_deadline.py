"""The time that a job may take."""

import math
import time
from typing import Any


class OutOfTime(Exception):
    """The deadline has passed."""


class Deadline:
    def __init__(self, seconds: float = math.inf) -> None:
        self.started = time.monotonic()
        self.ends = self.started + seconds

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker has another clock."""
        return Deadline, (self.seconds_left,)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def seconds_left(self) -> float:
        return self.ends - time.monotonic()
