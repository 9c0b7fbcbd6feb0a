"""Random masks as functions of a key, so that eager and replayed training draw the same."""

from typing import Any, ClassVar

import numpy as np

from torchlean._types import Array, Shape
from torchlean.nn._checks import Sizes, require, require_share
from torchlean.nn._module import Module, drawn
from torchlean.runtime._functions import tensor
from torchlean.runtime._noise import Seed, rand
from torchlean.runtime._tensor import Tensor

# Knuth's 64-bit linear congruential generator, which visits every key.
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407


def bernoulli_mask(shape: Sizes, p: Any, *, seed: int | Tensor) -> Tensor:
    """Each entry is true with probability `p`, a number or a tensor."""
    if isinstance(p, int | float):
        require_share("bernoulli_mask", p=p)
    mask: Tensor = rand(shape, seed=seed) < p
    return mask


def dropout(input: Any, p: float = 0.5, *, seed: int | Tensor) -> Tensor:
    """Zeroes each entry with probability `p`, and divides the others by 1 − p."""
    require_share("dropout", p=p)
    return dropped(tensor(input), p, seed)


def dropped(x: Tensor, p: float, seed: Seed, rank: int = 0) -> Tensor:
    """A channel with `rank` spatial axes is kept or dropped whole."""
    shape, keep = x.shape, 1 - float(p)
    if rank:
        # As PyTorch: only the forms of odd rank take an example without a batch.
        whole = 1 if rank % 2 and x.ndim == rank + 1 else 2
        problem = f"it needs channels with {rank} axes, not shape {list(x.shape)}"
        require(f"dropout{rank}d", x.ndim in (2, rank + 1, rank + 2), problem)
        shape = (*shape[:whole], *[1] * (x.ndim - whole))
    return (x * (1 / keep if keep else 0.0)).where(rand(shape, seed=seed) < keep, 0)


def _first_key(random: np.random.Generator, shape: Shape) -> Array:
    return random.integers(2**63, size=shape)


class Dropout(Module):
    """A new mask at each call in training, from a stream that the model's seed decides."""

    _rank: ClassVar[int] = 0

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        require_share(self, p=p)
        self.p = p
        self.key = drawn((), _first_key, "int64", trainable=False)

    @property
    def _active(self) -> bool:
        return self.training and self.p > 0

    def forward(self, input: Tensor) -> Tensor:
        if not self._active:
            return input
        self.key = self.key * _MULTIPLIER + _INCREMENT
        return dropped(input, self.p, self.key, self._rank)


class Dropout1d(Dropout):
    """Dropout of whole channels of (N, C, L)."""

    _rank = 1


class Dropout2d(Dropout):
    """Dropout of whole channels of (N, C, H, W)."""

    _rank = 2


class Dropout3d(Dropout):
    """Dropout of whole channels of (N, C, D, H, W)."""

    _rank = 3
