"""Convolutional models, for one to three spatial axes."""

import itertools
import math
from typing import Any

from torchlean.nn._activations import ReLU
from torchlean.nn._checks import Sizes, per_axis, require, require_counts, require_shape
from torchlean.nn._containers import ModuleList, Residual, Sequential
from torchlean.nn._dense import MLP
from torchlean.nn._linear import Linear
from torchlean.nn._module import Module
from torchlean.nn._pooling import GlobalAvgPool
from torchlean.nn._shaping import Flatten
from torchlean.nn.models._parts import Spatial, spatial, widths
from torchlean.runtime._functions import cat, tensor
from torchlean.runtime._tensor import Tensor


class CNN(Sequential):
    """For each of `channels`: a convolution, ReLU and max pooling. Then an MLP to the logits.

    `padding` defaults to half the kernel. A `pool_size` of 1 leaves the pooling out.
    """

    def __init__(
        self,
        input_shape: Sizes,
        num_classes: int,
        *,
        channels: Sizes = (16, 32),
        kernel_size: Sizes = 3,
        stride: Sizes = 1,
        padding: Sizes | None = None,
        pool_size: Sizes = 2,
        hidden_features: Sizes = (),
    ) -> None:
        require_counts(self, num_classes=num_classes)
        space = spatial(self, input_shape)
        size, rank = space.size, len(space.size)
        kernel, pool = (
            per_axis(self, name, given, rank)
            for name, given in (("kernel_size", kernel_size), ("pool_size", pool_size))
        )
        halves = [width // 2 for width in kernel]
        margins = per_axis(self, "padding", halves if padding is None else padding, rank, 0)
        stages = (space.channels, *widths(self, "channels", channels))
        for stage, (before, after) in enumerate(itertools.pairwise(stages), 1):
            layer = space.conv(before, after, kernel, stride, margins)
            self.extend([layer, ReLU(), *([space.max_pool(pool)] if max(pool) > 1 else [])])
            axes = zip(size, margins, kernel, layer.stride, pool, strict=True)
            size = tuple(((n + 2 * m - k) // s + 1) // p for n, m, k, s, p in axes)
            require(self, min(size) > 0, f"stage {stage} leaves nothing of size {list(space.size)}")
        features = stages[-1] * math.prod(size)
        self.extend([Flatten(), *MLP(features, hidden_features, num_classes)])


class ResNet(Sequential):
    """A stem, `num_blocks` residual blocks for each of `channels`, a global average, and logits.

    Each stage after the first starts by halving the size.
    """

    def __init__(
        self,
        input_shape: Sizes,
        num_classes: int,
        *,
        channels: Sizes = (16, 32, 64),
        num_blocks: int = 2,
        batch_norm: bool = True,
    ) -> None:
        require_counts(self, num_classes=num_classes, num_blocks=num_blocks)
        space, stages = spatial(self, input_shape), widths(self, "channels", channels)

        def unit(before: int, after: int, kernel: int = 3, stride: int = 1) -> list[Module]:
            layer = space.conv(before, after, kernel, stride, kernel // 2, bias=not batch_norm)
            return [layer, space.batch_norm(after)] if batch_norm else [layer]

        before = stages[0]
        self.extend([*unit(space.channels, before), ReLU()])
        for (stage, after), block in itertools.product(enumerate(stages), range(num_blocks)):
            stride = 2 if stage and not block else 1
            body = Sequential(*unit(before, after, 3, stride), ReLU(), *unit(after, after))
            shortcut = Sequential(*unit(before, after, 1, stride)) if stride > 1 else None
            self.extend([Residual(body, shortcut), ReLU()])
            before = after
        self.extend([GlobalAvgPool(), Linear(before, num_classes)])


class UNet(Module):
    """Gives `out_channels` at the input's size, which each level of `channels` halves."""

    def __init__(
        self, input_shape: Sizes, out_channels: int, *, channels: Sizes = (16, 32, 64)
    ) -> None:
        require_counts(self, out_channels=out_channels)
        space, levels = spatial(self, input_shape), widths(self, "channels", channels)
        self._channels, self._rank = space.channels, len(space.size)
        self._factor = 2 ** (len(levels) - 1)
        self._require_size(space.size)
        steps = list(itertools.pairwise((space.channels, *levels)))
        self.down = ModuleList(Sequential(*_two_convs(space, *step), ReLU()) for step in steps)
        self.pool = space.max_pool(2)
        self.grow = ModuleList(space.conv_transpose(wide, n, 2, 2) for n, wide in steps[:0:-1])
        self.up = ModuleList(
            Sequential(*_two_convs(space, 2 * n, n), ReLU()) for n, _ in steps[:0:-1]
        )
        self.head = space.conv(levels[0], out_channels, 1)

    def _require_size(self, size: tuple[int, ...]) -> None:
        problem = f"its levels need sizes that {self._factor} divides, not {list(size)}"
        require(self, all(n % self._factor == 0 for n in size), problem)

    def forward(self, input: Tensor) -> Any:
        require_shape(self, ("N", self._channels, *["size"] * self._rank), input=input)
        self._require_size(input.shape[2:])
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(self.pool(skips[-1]) if skips else input))
        x = skips.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(cat([skips.pop(), grow(x)], 1))
        return self.head(x)


class NoisePredictor(Module):
    """For diffusion: a residual network from a noisy input and its time to the noise in it."""

    def __init__(self, input_shape: Sizes, *, width: int = 16, num_blocks: int = 2) -> None:
        require_counts(self, width=width, num_blocks=num_blocks)
        space = spatial(self, input_shape)
        self._channels, self._rank = space.channels, len(space.size)
        self.layers = Sequential(space.conv(space.channels + 1, width, 3, padding=1), ReLU())
        for _ in range(num_blocks):
            self.layers.extend([Residual(Sequential(*_two_convs(space, width, width))), ReLU()])
        self.layers.append(space.conv(width, space.channels, 3, padding=1))

    def forward(self, input: Tensor, time: Any = None) -> Any:
        """`time`, from 0 to 1, is a number or one for each row. Without it, the input's last
        channel is the time."""
        channels = self._channels + (time is None)
        require_shape(self, ("N", channels, *["size"] * self._rank), input=input)
        if time is None:
            return self.layers(input)
        times = tensor(time, input._floating().dtype)
        require_shape(self, input.shape[:1] if times.ndim else (), time=times)
        plane = times.reshape(-1, *[1] * (input.ndim - 1)).expand(len(input), 1, *input.shape[2:])
        return self.layers(cat([input, plane], 1))


def _two_convs(space: Spatial, before: int, after: int) -> list[Module]:
    return [space.conv(before, after, 3, padding=1), ReLU(), space.conv(after, after, 3, padding=1)]
