"""The one mutable thing: a place in a model that holds a tensor."""

import copy
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self, SupportsIndex, TypeAlias

import numpy as np

from torchlean._types import Array, Shape
from torchlean.runtime._functions import tensor
from torchlean.runtime._recording import LISTENERS
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import BOOL, DType

Draw: TypeAlias = Callable[[np.random.Generator, Shape], Array]

_UNSEEDED = np.random.default_rng(0)
"""For a model that is used before anything gave it a seed."""

AWAY = Tensor(None, (), BOOL)
"""In place of a value that a keeper has, so that it takes no memory twice."""


class Keeper(ABC):
    """Has newer values than some cells do, and copies them out only when one is wanted."""

    @abstractmethod
    def publish(self) -> None:
        """Bring the cells up to date."""

    @abstractmethod
    def release(self) -> None:
        """Publish, and let go of the cells."""


class Cell:
    """With `draw` and no value, it is drawn when first read, unless `redraw` comes before."""

    _unseeded: np.random.Generator | None = None
    """In place of the process's stream, so that a pickled copy draws what its original does."""

    def __init__(self, shape: Shape, dtype: DType, draw: Draw | None = None) -> None:
        self.shape, self.dtype, self.draw = shape, dtype, draw
        self.trainable = False
        self.persistent = True
        """It belongs in a state dict. Checkpoints hold the others too."""
        self.keeper: Keeper | None = None
        self.published: Tensor | None = None
        """For keepers. Anything else goes through `held` or `value`."""

    @staticmethod
    def around(value: Tensor) -> "Cell":
        cell = Cell(value.shape, value.dtype)
        cell.held = value
        return cell

    @property
    def held(self) -> Tensor | None:
        """The value, without drawing it. No draft takes back an assignment to this."""
        for overlay in LISTENERS.overlays:
            found: Tensor | None = overlay.read(self)
            if found is not None:
                return found
        return self._own()

    @held.setter
    def held(self, new: Tensor | None) -> None:
        if self.keeper is not None:
            self.keeper.release()
        self.published = new

    @property
    def value(self) -> Tensor:
        held = self.held
        if held is None:
            held = self.redraw(self._unseeded or _UNSEEDED)
        # So that assigning it to another module can share this cell.
        held._cell = weakref.ref(self)
        return held

    @value.setter
    def value(self, new: Tensor) -> None:
        if not any(overlay.write(self, new) for overlay in LISTENERS.overlays):
            self.held = new

    def redraw(self, random: np.random.Generator) -> Tensor:
        assert self.draw is not None
        self.held = drawn = tensor(self.draw(random, self.shape), self.dtype)
        return drawn

    def _own(self) -> Tensor | None:
        while True:  # again only if another thread hands the cell to a keeper meanwhile
            keeper = self.keeper
            if keeper is not None:
                keeper.publish()
            if (value := self.published) is not AWAY:
                return value

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"published": self._own(), "keeper": None}

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self.published is None and self._unseeded is None:
            (self._unseeded,) = _UNSEEDED.spawn(1)
        return super().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copies of a layer that is not drawn yet get weights of their own."""
        twin = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(self.__getstate__() | {"_unseeded": None}, memo))
        return twin


class Stateful(ABC):
    """What differentiation and tracing know of a module."""

    @abstractmethod
    def _named_cells(self) -> dict[str, Cell]:
        """Each cell once, under its first name."""


class Overlay:
    """Values that one thread sees in some cells' place. The cells themselves stay as they are."""

    def __init__(self, values: Iterable[tuple[Cell, Tensor]] = ()) -> None:
        self.values = dict(values)

    def read(self, cell: Cell) -> Tensor | None:
        return self.values.get(cell)

    def write(self, cell: Cell, value: Tensor) -> bool:
        """Whether the assignment ends here."""
        if cell in self.values:
            self.values[cell] = value
        return cell in self.values


class Draft(Overlay):
    """Takes every assignment to any cell."""

    def write(self, cell: Cell, value: Tensor) -> bool:
        self.values[cell] = value
        return True


@contextmanager
def overlaid(overlay: Overlay) -> Iterator[None]:
    before = LISTENERS.overlays
    try:
        LISTENERS.overlays = (overlay, *before)
        yield
    finally:
        LISTENERS.overlays = before


def holding(cells: Iterable[Cell], values: Iterable[Tensor]) -> AbstractContextManager[None]:
    """The cells hold these values inside, for this thread, and their own again afterwards."""
    return overlaid(Overlay(zip(cells, values, strict=True)))


def assign(values: dict[Cell, Tensor]) -> None:
    """All of them, even if Ctrl-C comes in between."""
    try:
        for cell, value in values.items():
            cell.value = value
    except KeyboardInterrupt:
        assign(values)
        raise
