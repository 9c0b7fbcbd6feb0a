"""What an adversary may do to one example, as regions and as nodes before the model."""

import itertools
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean._limits import MAX_PATCH_ENDS
from torchlean._meter import ticking
from torchlean._types import Array, Shape
from torchlean.api._made_graphs import require_bounded
from torchlean.api._numbers import exact, exact_radius, spread
from torchlean.api._regions_around import box_around
from torchlean.ir._ball import Ball, Norm
from torchlean.ir._graph import Graph
from torchlean.ir._property import Region
from torchlean.ops._builder import GraphBuilder, Symbol

Size: TypeAlias = Any
"""A Fraction; for "linf" also an array of them, and for a function the two ends of a box."""

_CHANNEL_COUNTS = (1, 3, 4)
_MOST_SHOWN = 12
_FEW_BOXES = 128  # stored certificates depend on it


@dataclass(frozen=True, eq=False)
class Threat(ABC):
    name: ClassVar[str]
    is_whole: ClassVar[bool] = False
    """Its size counts pixels."""
    has_radius: ClassVar[bool] = True

    shape: Shape
    """Of one example."""
    clip: tuple[Array, Array]

    def size(self, eps: Any) -> Size:
        """Of one example, checked and exact."""
        radius = exact_radius(eps)
        if radius.size != 1:
            found = list(radius.shape)
            raise InputError(f"under '{self.name}', eps must be one number, not of shape {found}")
        if self.is_whole and radius.item() % 1:
            raise InputError(f"under '{self.name}', eps must be whole, not {float(radius.item())}")
        return radius.item()

    @abstractmethod
    def regions(self, x: Any, eps: Size) -> list[Region]:
        """With no clauses yet."""

    @abstractmethod
    def words(self, eps: str) -> str:
        """What ends "for every …", where "it" is the example."""

    def before(self, model: Graph, x: Any) -> Graph:
        """The graph whose inputs the regions speak of."""
        return model

    def require_bounded(self, x: Any) -> None:  # noqa: B027 (most add no nodes)
        """Fail under the threat's own name, and not later under the model's."""

    def is_saturated(self, x: Array, eps: Fraction) -> bool:
        """Whether no larger size allows more."""
        return False

    def _room(self, x: Any) -> Array:
        """How far `clip` lets each element move."""
        lowest, highest = (spread("clip", end, self.shape) for end in self.clip)
        centre = exact("x", x).ravel()
        return np.asarray(np.maximum(centre - lowest, highest - centre))


class Linf(Threat):
    name = "linf"

    def size(self, eps: Any) -> Size:
        radius = exact_radius(eps)
        return radius.item() if radius.size == 1 else radius

    def regions(self, x: Any, eps: Size) -> list[Region]:
        return [Region(*box_around(x, eps, self.clip), ())]

    def words(self, eps: str) -> str:
        return f"input that differs from it by at most {eps} in each element"

    def is_saturated(self, x: Array, eps: Fraction) -> bool:
        return bool(self._room(x).max() <= eps)


class _InBall(Threat):
    name: ClassVar[Norm]

    def regions(self, x: Any, eps: Size) -> list[Region]:
        centre = exact("x", x)
        ball = Ball(self.name, tuple(centre.flat), eps, (centre.size, 1, 1))
        return [Region(*box_around(centre, eps, self.clip), (), ball=ball)]

    def words(self, eps: str) -> str:
        return f"input within {self.name.upper()} distance {eps} of it"


class L2(_InBall):
    name = "l2"

    def is_saturated(self, x: Array, eps: Fraction) -> bool:
        return bool((self._room(x) ** 2).sum() <= eps**2)


class L1(_InBall):
    name = "l1"

    def is_saturated(self, x: Array, eps: Fraction) -> bool:
        return bool(self._room(x).sum() <= eps)


class _OfPixels(Threat):
    is_whole = True

    def __init__(self, shape: Shape, clip: tuple[Array, Array]) -> None:
        super().__init__(shape, clip)
        if any(np.any(np.abs(end) == math.inf) for end in clip):
            raise InputError(
                f"under '{self.name}' a pixel takes any value in clip, so clip needs both ends"
            )

    @property
    def _axes(self) -> Shape:
        return tuple(size for size in self.shape if size > 1)

    @property
    def _layout(self) -> tuple[int, int, int]:
        """The example as an array whose middle axis runs over the channels of one pixel."""
        axes, size = self._axes, math.prod(self.shape)
        if len(axes) < 3:
            return size, 1, 1
        if axes[-1] in _CHANNEL_COUNTS and axes[0] not in _CHANNEL_COUNTS:
            return size // axes[-1], axes[-1], 1
        return 1, axes[0], size // axes[0]

    def _anything(self, centre: Array) -> tuple[tuple[Fraction, ...], tuple[Fraction, ...]]:
        lowest, highest = self.clip
        return box_around(centre, 2 * (highest.max() - lowest.min()), self.clip)

    def _boxes(self, centre: Array, choices: Iterable[Array]) -> list[Region]:
        """One for each choice of the elements that are free."""
        free, regions = np.array(self._anything(centre), object), []
        for chosen in ticking(choices):
            ends = np.stack([centre.ravel()] * 2)
            ends[:, chosen.ravel()] = free[:, chosen.ravel()]
            regions.append(Region(tuple(ends[0].tolist()), tuple(ends[1].tolist()), ()))
        return regions


class Pixels(_OfPixels):
    name = "pixels"

    def regions(self, x: Any, eps: Size) -> list[Region]:
        centre, (before, channels, after) = exact("x", x), self._layout
        count = min(int(eps), before * after)
        # A bound over the ball holds for blends of its points too, which boxes leave out.
        fewer = min(count, before * after - count, _FEW_BOXES)
        if math.comb(before * after, fewer) <= _FEW_BOXES:
            pixels = np.arange(centre.size).reshape(self._layout).mT.reshape(-1, channels)
            choices = itertools.combinations(range(len(pixels)), count)
            return self._boxes(centre, (pixels[list(chosen)] for chosen in choices))
        ball = Ball("pixels", tuple(centre.flat), eps, self._layout)
        return [Region(*self._anything(centre), (), ball=ball)]

    def words(self, eps: str) -> str:
        return f"input that differs from it in at most {eps} of its pixels"

    def is_saturated(self, x: Array, eps: Fraction) -> bool:
        return eps >= self._layout[0] * self._layout[2]


class Patch(_OfPixels):
    name = "patch"

    def __init__(self, shape: Shape, clip: tuple[Array, Array]) -> None:
        super().__init__(shape, clip)
        _ = self._image

    @property
    def _image(self) -> Array:
        """(height, width, channels): the number of each element."""
        axes, numbers = self._axes, np.arange(math.prod(self.shape))
        if len(axes) == 3:
            is_first = self._layout[2] > 1
            return np.moveaxis(numbers.reshape(axes), 0, 2 * is_first)
        if len(axes) == 2:
            return numbers.reshape(*axes, 1)
        if len(axes) < 2 and (side := math.isqrt(numbers.size)) ** 2 == numbers.size:
            return numbers.reshape(side, side, 1)
        raise InputError(
            f"a patch needs an image, but an example has shape {list(self.shape)}; give x the "
            "axes (height, width), with any channels before or after them"
        )

    def regions(self, x: Any, eps: Size) -> list[Region]:
        centre, image = exact("x", x), self._image
        height, width = (min(int(eps), side) for side in image.shape[:2])
        places = (image.shape[0] - height + 1, image.shape[1] - width + 1) if eps else (1, 1)
        if math.prod(places) * centre.size > MAX_PATCH_ENDS:
            raise InputError(
                f"a patch has {math.prod(places):,} positions in {centre.size:,} elements; "
                f"their product may be {MAX_PATCH_ENDS:,} at most"
            )
        squares = (image[i : i + height, j : j + width] for i, j in np.ndindex(places))
        return self._boxes(centre, squares)

    def words(self, eps: str) -> str:
        return f"input that differs from it only within one square of side {eps}, anywhere"

    def is_saturated(self, x: Array, eps: Fraction) -> bool:
        return bool(eps >= max(self._image.shape[:2]))


class Transforming(Threat):
    """The model reads a function of the example and of a few parameters, which fill a box."""

    @abstractmethod
    def transformed(self, x: Symbol) -> Symbol:
        """It adds the parameters to the builder, as its one input."""

    def ends(self, eps: Size) -> tuple[tuple[Fraction, ...], tuple[Fraction, ...]]:
        return (-eps,), (eps,)

    def regions(self, x: Any, eps: Size) -> list[Region]:
        box_around(x, 0, self.clip)  # it must be valid itself
        return [Region(*self.ends(eps), ())]

    def alone(self, x: Any) -> Graph:
        """From the parameters to the changed example."""
        builder = GraphBuilder()
        with np.errstate(over="ignore"):
            example = np.asarray(x).astype(np.float32).reshape(self.shape)
        changed = self.transformed(Symbol(builder, builder.constant(example, "example")))
        return builder.finish([changed.clamp(*map(self._limit, self.clip)).index])

    def _limit(self, end: Array) -> Array | None:
        if (is_open := np.abs(spread("clip", end, self.shape)) == math.inf).all():
            return None
        if is_open.any():
            raise InputError(f"under '{self.name}', an end of clip is all finite or all infinite")
        values = end.reshape(()) if end.size == 1 else spread("clip", end, self.shape)
        return values.astype(np.float32).reshape(self.shape if values.ndim else ())

    def require_bounded(self, x: Any) -> None:
        require_bounded(self.alone(x), "the threat's function")

    def before(self, model: Graph, x: Any) -> Graph:
        if len(model.inputs) != 1:
            raise InputError(f"'{self.name}' needs a model with one input, not {len(model.inputs)}")
        builder, alone, wanted = GraphBuilder(), self.alone(x), model.nodes[model.inputs[0]]
        parameters = builder.input(alone.nodes[alone.inputs[0]].shape, "parameters")
        changed = Symbol(builder, *builder.inline(alone, [parameters]))
        fed = changed.reshape(wanted.shape).to(np.dtype(wanted.dtype))
        return builder.finish(builder.inline(model, [fed.index]))


def _one_parameter(x: Symbol) -> Symbol:
    return Symbol(x.builder, x.builder.input((1,), "d"))


class Brightness(Transforming):
    name = "brightness"

    def transformed(self, x: Symbol) -> Symbol:
        return x + _one_parameter(x)

    def words(self, eps: str) -> str:
        return f"change of its brightness by at most {eps}"

    def is_saturated(self, x: Array, eps: Fraction) -> bool:
        return bool(self._room(x).max() <= eps)


class Contrast(Transforming):
    name = "contrast"

    def transformed(self, x: Symbol) -> Symbol:
        mean = x.mean()
        return mean + (1 + _one_parameter(x)) * (x - mean)

    def words(self, eps: str) -> str:
        return f"change of its contrast by a factor within {eps} of 1"


@dataclass(frozen=True, eq=False)
class Function(Transforming):
    name = "function"
    has_radius = False

    graph: Graph
    """From an example and the parameters to the changed example."""

    def __post_init__(self) -> None:
        inputs = [self.graph.nodes[index] for index in self.graph.inputs]
        outputs = [self.graph.nodes[index] for index in self.graph.outputs]
        if len(inputs) != 2 or inputs[0].shape != self.shape:
            raise InputError("the threat's function must take an example and its parameters")
        if len(outputs) != 1 or outputs[0].size != inputs[0].size:
            found = ", ".join(str(list(node.shape)) for node in outputs)
            raise InputError(
                f"the threat's function gives shape {found} for an example of {list(self.shape)}"
            )

    def size(self, eps: Any) -> Size:
        box = parameter_box(eps)
        if box.shape[1:] != self.graph.nodes[self.graph.inputs[1]].shape:
            raise InputError("eps does not fit the parameters of the threat's function")
        return box

    def ends(self, eps: Size) -> tuple[tuple[Fraction, ...], tuple[Fraction, ...]]:
        return tuple(eps[0].flat), tuple(eps[1].flat)

    def transformed(self, x: Symbol) -> Symbol:
        parameters = x.builder.input(self.graph.nodes[self.graph.inputs[1]].shape, "parameters")
        (changed,) = x.builder.inline(self.graph, [x.index, parameters])
        return Symbol(x.builder, changed).reshape(self.shape)

    def words(self, eps: str) -> str:
        return f"change of it by the given function, with parameters in {eps}"


def parameter_box(eps: Any) -> Array:
    """Its two ends, each with one axis at least."""
    if not hasattr(eps, "__len__") or getattr(eps, "shape", None) == () or len(eps) != 2:
        raise InputError(f"with a function as the threat, eps is a pair (low, high), not {eps!r}")
    try:
        box = np.stack(np.broadcast_arrays(*(np.atleast_1d(exact("eps", end)) for end in eps)))
    except InputError:
        raise
    except ValueError:
        raise InputError("the two ends of eps differ in shape") from None
    if not box.size or (box[0] > box[1]).any():
        raise InputError("the low end of eps is empty or exceeds its high end; are they swapped?")
    return box


def size_text(size: Size) -> str:
    values = np.asarray(size, float).squeeze()
    if values.ndim and values.size > _MOST_SHOWN:
        return f"an array of numbers from {values.min():g} to {values.max():g}"
    return re.sub(r"\.0\b", "", str(values.tolist()))


NAMED: dict[str, type[Threat]] = {
    kind.name: kind for kind in (Linf, L2, L1, Pixels, Patch, Brightness, Contrast)
}
