"""Tables of vectors for tokens and for positions."""

from functools import partial
from typing import Any

import numpy as np

from torchlean._types import Array, Shape
from torchlean.nn._checks import require, require_counts, require_positive, require_shape
from torchlean.nn._draws import normal
from torchlean.nn._module import Module, drawn
from torchlean.nn._shaping import as_indices
from torchlean.runtime._functions import cat, stack
from torchlean.runtime._tensor import Tensor


class Embedding(Module):
    """A row of `weight` for each index. The row `padding_idx` starts at 0 and is not trained."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        require_counts(self, num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        if padding_idx is not None:
            fits = -num_embeddings <= padding_idx < num_embeddings
            require(self, fits, f"padding_idx {padding_idx} is not one of {num_embeddings} rows")
            padding_idx %= num_embeddings
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self.weight = drawn((num_embeddings, embedding_dim), partial(_table, padding_idx))

    def forward(self, input: Tensor) -> Tensor:
        return looked_up(self, input, self.weight, self.padding_idx)


def _table(padding_idx: int | None, random: np.random.Generator, shape: Shape) -> Array:
    table = random.normal(size=shape)
    if padding_idx is not None:
        table[padding_idx] = 0
    return table


def looked_up(owner: object, input: Any, table: Tensor, padding_idx: int | None) -> Tensor:
    indices = as_indices(owner, input)
    found = table.unsqueeze(0)._op("gather", indices.reshape(1, indices.numel()))
    rows = found.reshape(*indices.shape, table.shape[1])
    if padding_idx is None:
        return rows
    return rows.where((indices != padding_idx).unsqueeze(-1), rows.detach())


class LearnedPositions(Module):
    """Adds a trained vector to each position of (…, L, embedding_dim), counted from `offset`."""

    def __init__(self, max_length: int, embedding_dim: int) -> None:
        require_counts(self, max_length=max_length, embedding_dim=embedding_dim)
        self.max_length, self.embedding_dim = max_length, embedding_dim
        self.weight = normal((max_length, embedding_dim), 0.02)

    def forward(self, input: Tensor, offset: int = 0) -> Tensor:
        end = _end(self, input, self.embedding_dim, offset)
        require(self, end <= self.max_length, f"it has {self.max_length} positions, not {end}")
        vectors: Tensor = self.weight[offset:end]
        return input + vectors


class SinusoidalPositions(Module):
    """Adds sin and cos, in turn, of position / base^(2i / embedding_dim) to (…, L, dim)."""

    def __init__(self, embedding_dim: int, base: float = 10000.0) -> None:
        require_counts(self, embedding_dim=embedding_dim)
        require_positive(self, base=base)
        self.embedding_dim, self.base = embedding_dim, base

    def forward(self, input: Tensor, offset: int = 0) -> Tensor:
        angles = _angles(self, input, self.embedding_dim, self.base, offset)
        waves = np.stack([np.sin(angles), np.cos(angles)], -1)
        return input + waves.reshape(len(angles), 2 * angles.shape[1])[:, : self.embedding_dim]


class RotaryPositions(Module):
    """Turns pairs of features of (…, L, head_dim) by position / base^(2i / head_dim).

    A pair is two neighbours if `interleaved`, and otherwise one from each half, as in Llama.
    """

    def __init__(self, head_dim: int, base: float = 10000.0, interleaved: bool = True) -> None:
        require_counts(self, head_dim=head_dim)
        require(self, head_dim % 2 == 0, f"head_dim must be even, not {head_dim}")
        require_positive(self, base=base)
        self.head_dim, self.base, self.interleaved = head_dim, base, interleaved

    def forward(self, input: Tensor, offset: int = 0) -> Tensor:
        angles = _angles(self, input, self.head_dim, self.base, offset)
        cos, sin = np.cos(angles), np.sin(angles)
        a, b = (input[..., ::2], input[..., 1::2]) if self.interleaved else input.chunk(2, -1)
        turned = [a * cos - b * sin, a * sin + b * cos]
        return stack(turned, -1).reshape(input.shape) if self.interleaved else cat(turned, -1)


def _end(owner: Module, input: Tensor, width: int, offset: int) -> int:
    require_shape(owner, ("...", "L", width), input=input)
    require_counts(owner, 0, offset=offset)
    return offset + input.shape[-2]


def _angles(owner: Module, input: Tensor, width: int, base: float, offset: int) -> Array:
    positions = np.arange(offset, _end(owner, input, width, offset))
    return np.outer(positions, float(base) ** (-np.arange(0, width, 2) / width))
