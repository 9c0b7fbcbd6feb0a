"""A graph made ready to run many times."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torchlean.storage._storage import Storage


class Plan(ABC):
    """The first inputs of its graph are *state*, and the first outputs are their next values.

    The plan keeps the state between runs. It is not for two threads at once.
    """

    @abstractmethod
    def load(self, state: Sequence[Storage]) -> None: ...

    @abstractmethod
    def run(self, inputs: Sequence[Storage]) -> list[Storage]:
        """From the other inputs to the other outputs. The state stays as it was."""

    @abstractmethod
    def commit(self) -> None:
        """Make the last run's next values the state."""

    @abstractmethod
    def state(self) -> list[Storage]: ...
