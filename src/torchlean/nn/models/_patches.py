"""Transformers over the patches of an image."""

import math
from typing import Any

import numpy as np

from torchlean.nn._checks import Sizes, per_axis, require, require_counts, require_shape
from torchlean.nn._draws import normal
from torchlean.nn._embedding import LearnedPositions
from torchlean.nn._linear import Linear
from torchlean.nn._module import Module
from torchlean.nn.models._parts import encoder, widths
from torchlean.runtime._functions import cat, tensor
from torchlean.runtime._tensor import Tensor


class _PatchModel(Module):
    def _cut_into(self, input_shape: Sizes, patch_size: Sizes) -> None:
        self.input_shape = channels, *size = widths(self, "input_shape", input_shape, 2)
        self.patch_size = per_axis(self, "patch_size", patch_size, len(size))
        axes = list(zip(size, self.patch_size, strict=True))
        problem = f"patch_size {list(self.patch_size)} must divide the size {size}"
        require(self, all(n % p == 0 for n, p in axes), problem)
        self._split = (channels, *(part for n, p in axes for part in (n // p, p)))
        # From (N, channels, grid, patch, grid, patch, …) to (N, *grid, channels, *patch).
        rank = len(self._split) + 1
        self._order = (0, *range(2, rank, 2), *range(1, rank, 2))
        self.num_patches = math.prod(self._split[1::2])
        self._values = math.prod(self._split[::2])

    def _patches(self, images: Tensor) -> Tensor:
        require_shape(self, ("N", *self.input_shape), input=images)
        moved = images.reshape(len(images), *self._split).permute(self._order)
        return moved.reshape(len(images), self.num_patches, self._values)

    def _images(self, patches: Tensor) -> Tensor:
        split = patches.reshape(len(patches), *self._split[1::2], *self._split[::2])
        moved = split.permute(np.argsort(self._order).tolist())
        return moved.reshape(len(patches), *self.input_shape)


class ViT(_PatchModel):
    """A vision transformer, whose logits are read from a class token."""

    def __init__(
        self,
        input_shape: Sizes,
        num_classes: int,
        *,
        patch_size: Sizes,
        width: int,
        num_heads: int,
        num_layers: int,
        feedforward: int | None = None,
        dropout: float = 0.0,
    ) -> None:
        require_counts(self, num_classes=num_classes, width=width)
        self._cut_into(input_shape, patch_size)
        self.class_token = normal((1, 1, width), 0.02)
        self.embedding = Linear(self._values, width)
        self.positions = LearnedPositions(self.num_patches + 1, width)
        self.encoder = encoder(self, width, num_heads, num_layers, feedforward, dropout)
        self.head = Linear(width, num_classes)

    def forward(self, input: Tensor) -> Any:
        patches = self.embedding(self._patches(input))
        tokens = cat([self.class_token.expand(len(input), -1, -1), patches], 1)
        return self.head(self.encoder(self.positions(tokens))[:, 0])


class MaskedAutoencoder(_PatchModel):
    """Zeroes some patches, and rebuilds the whole image with a transformer and a linear decoder.

    A `mask` is true at the hidden patches, in row-major order, with shape (num_patches,) or
    (N, num_patches). Without one, the last of every `mask_every` patches is hidden.
    """

    def __init__(
        self,
        input_shape: Sizes,
        *,
        patch_size: Sizes,
        width: int,
        num_heads: int,
        num_layers: int,
        feedforward: int | None = None,
        dropout: float = 0.0,
        mask_every: int = 4,
    ) -> None:
        require_counts(self, width=width)
        require_counts(self, 2, mask_every=mask_every)
        self._cut_into(input_shape, patch_size)
        problem = f"mask_every={mask_every} hides none of {self.num_patches} patches"
        require(self, mask_every <= self.num_patches, problem)
        self.mask_every = mask_every
        self.embedding = Linear(self._values, width)
        self.positions = LearnedPositions(self.num_patches, width)
        self.encoder = encoder(self, width, num_heads, num_layers, feedforward, dropout)
        self.decoder = Linear(width, self._values)

    def forward(self, input: Tensor, mask: Any = None) -> Tensor:
        patches = self._patches(input)
        visible = patches.masked_fill(self._hidden(mask, len(input)), 0)
        return self._images(self.decoder(self.encoder(self.positions(self.embedding(visible)))))

    def pixel_mask(self, mask: Any = None) -> Tensor:
        """True at the hidden values. As `mse_loss`'s weight, it scores those alone."""
        return self._images(self._hidden(mask, "N").expand(-1, -1, self._values))

    def _hidden(self, mask: Any, rows: int | str) -> Tensor:
        usual = np.arange(1, self.num_patches + 1) % self.mask_every == 0
        hidden = tensor(usual if mask is None else mask)
        require(self, hidden.dtype == bool, "the mask must be Boolean")
        require_shape(self, (rows,) * (hidden.ndim > 1) + (self.num_patches,), mask=hidden)
        return hidden.reshape(-1, self.num_patches, 1)
