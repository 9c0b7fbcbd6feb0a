"""Random masks as functions of a key, so that eager and replayed training draw the same."""

from typing import Any

from torchlean.nn._checks import Sizes, require_share
from torchlean.nn._module import Module, drawn
from torchlean.runtime._functions import rand, tensor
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
    x, keep = tensor(input), 1 - float(p)
    return (x * (1 / keep if keep else 0.0)).where(bernoulli_mask(x.shape, keep, seed=seed), 0)


class Dropout(Module):
    """A new mask at each call in training, from a stream that the model's seed decides."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        require_share(self, p=p)
        self.p = p
        self.key = drawn(
            (), lambda random, shape: random.integers(2**63, size=shape), "int64", trainable=False
        )

    @property
    def _active(self) -> bool:
        return self.training and self.p > 0

    def forward(self, input: Tensor) -> Tensor:
        if not self._active:
            return input
        self.key = self.key * _MULTIPLIER + _INCREMENT
        return dropout(input, self.p, seed=self.key)
