"""Random tensors. Each is a function of a key: the caller's seed, or the next of a stream."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from torchlean.runtime._functions import Size, tensor, zeros
from torchlean.runtime._recording import LISTENERS
from torchlean.runtime._tensor import Tensor, Untraceable
from torchlean.storage._scalars import BOOL, INT64

Seed = int | Tensor | None

_OUTSIDE_A_STEP = np.random.default_rng(0)


@contextmanager
def drawing(next_key: Callable[[], Tensor]) -> Iterator[None]:
    """Inside, what this thread draws without a seed has these keys."""
    before = LISTENERS.next_key
    try:
        LISTENERS.next_key = next_key
        yield
    finally:
        LISTENERS.next_key = before


def _key(seed: Seed) -> Tensor:
    if seed is not None:
        return tensor(seed, INT64)
    if LISTENERS.next_key is not None:
        return tensor(LISTENERS.next_key())
    if LISTENERS.tracer is not None:
        raise Untraceable("a graph would keep one draw of random numbers for good; give a seed")
    return tensor(_OUTSIDE_A_STEP.integers(2**63))


def rand(*shape: Size, seed: Seed = None, dtype: Any = "float32", device: Any = None) -> Tensor:
    """Uniform in [0, 1). The same seed gives the same bits on every provider.

    Without a seed, each call draws anew: in a Trainer from its seed and step, and elsewhere from a
    stream of the process.
    """
    drawn = _key(seed)._op("uniform", shape=zeros(*shape, dtype=BOOL).shape)
    return tensor(drawn, dtype, device)


def randn(*shape: Size, seed: Seed = None, dtype: Any = "float32", device: Any = None) -> Tensor:
    """Standard normal, by Box and Muller's transform of `rand`."""
    length, turn = rand(2, *zeros(*shape, dtype=BOOL).shape, seed=seed)
    return tensor((-2 * (1 - length).log()).sqrt() * (math.tau * turn).cos(), dtype, device)


def rand_like(input: Any, *, seed: Seed = None, dtype: Any = None) -> Tensor:
    """`rand`, with the shape, the type and the device of `input`."""
    like = tensor(input)._floating()
    return rand(
        like.shape, seed=seed, dtype=like.dtype if dtype is None else dtype, device=like.device
    )


def randn_like(input: Any, *, seed: Seed = None, dtype: Any = None) -> Tensor:
    """`randn`, with the shape, the type and the device of `input`."""
    like = tensor(input)._floating()
    return randn(
        like.shape, seed=seed, dtype=like.dtype if dtype is None else dtype, device=like.device
    )
