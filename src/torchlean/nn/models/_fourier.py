"""The Fourier neural operator. Its transforms are products with real DFT matrices."""

import math
from typing import Any

import numpy as np

from torchlean._types import Array, Shape
from torchlean.nn._activations import Activation, activation_layer
from torchlean.nn._checks import Sizes, per_axis, require, require_counts, require_shape
from torchlean.nn._containers import Sequential, SummedBranches
from torchlean.nn._draws import normal
from torchlean.nn._linear import Linear
from torchlean.nn._module import Module
from torchlean.nn.models._parts import widths
from torchlean.runtime._tensor import Tensor

Pair = tuple[Tensor, Tensor]


class FNO(Module):
    """From (N, in_channels, *grid) to (N, out_channels, *grid), on a periodic grid of any rank.

    With one channel each way it also maps (N, *grid) to the same shape. Once trained, it runs on
    any grid that holds its modes. It keeps frequencies 0 … modes − 1 along the last axis, and
    −modes … modes − 1 along the others.
    """

    def __init__(
        self,
        grid: Sizes,
        in_channels: int = 1,
        out_channels: int = 1,
        *,
        width: int = 32,
        modes: Sizes = 8,
        num_blocks: int = 4,
        activation: Activation = "gelu",
    ) -> None:
        require_counts(self, in_channels=in_channels, out_channels=out_channels)
        require_counts(self, width=width, num_blocks=num_blocks)
        size = widths(self, "grid", grid)
        self.in_channels, self.out_channels = in_channels, out_channels
        self.modes = per_axis(self, "modes", modes, len(size))
        _require_room(self.modes, size)
        self.lift, self.blocks = Linear(in_channels, width), Sequential()
        for _ in range(num_blocks):
            block = SummedBranches(_SpectralConv(width, self.modes), Linear(width, width))
            self.blocks.extend([block, activation_layer(self, activation)])
        self.project = Linear(width, out_channels)

    def forward(self, input: Tensor) -> Any:
        rank = len(self.modes)
        bare = input.ndim == rank + 1 and self.in_channels == self.out_channels == 1
        x = input.unsqueeze(1) if bare else input
        require_shape(self, ("N", self.in_channels, *["size"] * rank), input=x)
        _require_room(self.modes, x.shape[2:])
        y = self.project(self.blocks(self.lift(x.permute(0, *range(2, x.ndim), 1))))
        return y.squeeze(-1) if bare else y.permute(0, -1, *range(1, rank + 1))


class _SpectralConv(Module):
    """On (N, *grid, width): a complex matrix for each kept frequency, and 0 for the others."""

    def __init__(self, width: int, modes: Shape) -> None:
        self.modes = modes
        shape = (*(2 * count for count in modes[:-1]), modes[-1], width, width)
        self.weight_real, self.weight_imag = normal(shape, 1 / width), normal(shape, 1 / width)

    def forward(self, input: Tensor) -> Tensor:
        *sizes, size = input.shape[1:-1]
        waves = [_waves(n, np.r_[:m, -m:0]) for n, m in zip(sizes, self.modes, strict=False)]
        kept = np.arange(self.modes[-1])
        last, x = _waves(size, kept), input.mT
        # Here the last two axes are the channel and the last spatial one.
        pair = x @ last.real, x @ -last.imag
        for axis, matrix in enumerate(waves, 1):
            pair = _along(axis, pair, matrix.conj())
        pair = self._mixed(pair)
        for axis, matrix in enumerate(waves, 1):
            pair = _along(axis, pair, matrix.T)
        # A frequency stands for its mirror image too, unless it is its own.
        back = (last * np.where(2 * kept % size == 0, 1, 2)).T / math.prod(input.shape[1:-1])
        output: Tensor = pair[0] @ back.real - pair[1] @ back.imag
        return output.mT

    def _mixed(self, pair: Pair) -> Pair:
        rank = len(self.modes)
        # The frequencies become the batch axes of the product.
        order = (*range(1, rank), rank + 1, 0, rank)
        real, imag = _product(
            (pair[0].permute(order), pair[1].permute(order)), self.weight_real, self.weight_imag
        )
        undone = np.argsort(order).tolist()
        return real.permute(undone), imag.permute(undone)


def _waves(size: int, frequencies: Array) -> Array:
    return np.asarray(np.exp(2j * np.pi * (np.outer(np.arange(size), frequencies) % size) / size))


def _product(pair: Pair, real: Any, imag: Any) -> Pair:
    return pair[0] @ real - pair[1] @ imag, pair[0] @ imag + pair[1] @ real


def _along(axis: int, pair: Pair, matrix: Array) -> Pair:
    moved = pair[0].transpose(axis, -1), pair[1].transpose(axis, -1)
    real, imag = _product(moved, matrix.real, matrix.imag)
    return real.transpose(axis, -1), imag.transpose(axis, -1)


def _require_room(modes: Shape, size: Shape) -> None:
    most = [*(n // 2 for n in size[:-1]), size[-1] // 2 + 1]
    problem = f"a grid of {list(size)} has at most {most} modes, not {list(modes)}"
    require("FNO", all(count <= limit for count, limit in zip(modes, most, strict=True)), problem)
