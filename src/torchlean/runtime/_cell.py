"""The one mutable thing: a place in a model that holds a tensor."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np

from torchlean._types import Array, Shape
from torchlean.runtime._functions import tensor
from torchlean.runtime._recording import LISTENERS
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import DType

Draw: TypeAlias = Callable[[np.random.Generator, Shape], Array]

_UNSEEDED = np.random.default_rng(0)
"""For a model that is used before anything gave it a seed."""


class Cell:
    """With `draw` and no value, it is drawn when first read, unless `redraw` comes before."""

    def __init__(self, shape: Shape, dtype: DType, draw: Draw | None = None) -> None:
        self.shape, self.dtype, self.draw = shape, dtype, draw
        self.held: Tensor | None = None
        self.trainable = False
        self.persistent = True
        """It belongs in a state dict. Checkpoints hold the others too."""

    @property
    def value(self) -> Tensor:
        held = self.redraw(_UNSEEDED) if self.held is None else self.held
        # So that assigning it to another module can share this cell.
        held._cell = weakref.ref(self)
        return held

    @value.setter
    def value(self, new: Tensor) -> None:
        if LISTENERS.tracer is not None:
            LISTENERS.tracer.written.setdefault(self, self.value)
        self.held = new

    def redraw(self, random: np.random.Generator) -> Tensor:
        assert self.draw is not None
        self.held = tensor(self.draw(random, self.shape), self.dtype)
        return self.held


class Stateful(ABC):
    """What differentiation and tracing know of a module."""

    @abstractmethod
    def _named_cells(self) -> dict[str, Cell]:
        """Each cell once, under its first name."""


@contextmanager
def holding(cells: Iterable[Cell], values: Iterable[Tensor]) -> Iterator[None]:
    """The cells hold these values inside, and their own again afterwards."""
    before = {cell: cell.value for cell in cells}
    try:
        for cell, value in zip(before, values, strict=True):
            cell.value = value
        yield
    finally:
        for cell, value in before.items():
            cell.value = value
