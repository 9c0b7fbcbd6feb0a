"""The property that a classifier keeps its answer around one input."""

import warnings
from fractions import Fraction
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.api._numbers import exact, exact_clip, exact_radius, spread
from torchlean.floats._rounding import BINARY32
from torchlean.ir._graph import Graph
from torchlean.ir._property import Constant, Constraint, Property, Region, Variable

_USUAL_CLASSES = 10
_BRIGHT = 100  # whole floats above this are taken for pixels
_ZERO, _ONE = Constant.of(Fraction(0)), Constant.of(Fraction(1))

Box = tuple[tuple[Fraction, ...], tuple[Fraction, ...]]


class AnyClassCount(Property):
    """Robustness for whichever number of classes a model turns out to have.

    The checker never sees it: `problem` replaces it with the plain property for the model.
    """

    def __init__(self, box: Box, label: int) -> None:
        self.__dict__.update(input_size=len(box[0]))
        self._box, self._label = box, label
        self._last_classes: int | None = None

    def _posed(self, graph: Graph) -> tuple[Graph, Property]:
        fitted = keeps_label(self._box, self._label, class_count(graph))
        if graph.input_size == self.input_size:
            self._last_classes = fitted.output_size
        return graph, fitted

    @property
    def output_size(self) -> int:
        """A file must declare the outputs. A wrong guess is refused when it meets the model."""
        if self._last_classes is None:
            warnings.warn(
                f"this robustness property has met no model, so {self._classes} classes are "
                "assumed; give robustness() classes= to say how many there are",
                stacklevel=2,
            )
        return self._classes

    @property
    def _regions(self) -> tuple[Region, ...]:
        return keeps_label(self._box, self._label, self._classes)._regions

    @property
    def _classes(self) -> int:
        return self._last_classes or max(_USUAL_CLASSES, self._label + 1)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, AnyClassCount):
            return (self._box, self._label) == (other._box, other._label)
        if not isinstance(other, Property) or other.output_size < max(2, self._label + 1):
            return False
        return other == keeps_label(self._box, self._label, other.output_size)

    def __repr__(self) -> str:
        return f"<Property: {self.input_size} inputs, robustness of class {self._label}>"


def class_count(graph: Graph) -> int:
    shapes = [list(graph.nodes[index].shape) for index in graph.outputs]
    if len(shapes) > 1 or graph.output_size < 2 or graph.output_size not in shapes[0]:
        raise InputError(
            "robustness needs a model that scores two classes or more for one example, "
            f"but this one gives shape {', '.join(map(str, shapes))}"
        )
    return graph.output_size


def keeps_label(box: Box, label: int, classes: int) -> Property:
    """Unsafe is any other class that scores at least as high."""
    if classes < 2:
        raise InputError(f"robustness needs two classes or more, not {classes}")
    if label >= classes:
        raise InputError(f"label {label} is out of range for {classes} classes")
    own = Variable("Y", label), _ONE
    rivals = ((Variable("Y", other), _ONE.negated()) for other in range(classes) if other != label)
    clauses = tuple((Constraint(tuple(sorted([own, rival])), _ZERO, False),) for rival in rivals)
    return Property(len(box[0]), classes, (Region(*box, clauses),))


def warn_of_units(x: Array, radii: Array) -> None:
    """Radii are usually quoted for pixels from 0 to 1, and images stored from 0 to 255."""
    if x.dtype.kind not in "fiu" or not 0 < radii.max() < 1:
        return
    largest = x.max()
    if largest > (_BRIGHT if x.dtype.kind == "f" else 1) and not any((row % 1).any() for row in x):
        warnings.warn(
            f"x holds whole numbers up to {largest:g}, and eps, {float(radii.max()):g}, is less "
            "than one step of them. It is in the units of x: if it is meant for pixels from 0 to "
            "1, divide x by 255 or multiply eps by it",
            stacklevel=3,
        )


def box_around(x: Any, eps: Any, clip: Any) -> Box:
    """It always holds x, even one that rounding to float32 has moved just outside `clip`."""
    centre = exact("x", x)
    if not centre.size:
        raise InputError("x has no elements")
    radii = spread("eps", exact_radius(eps), centre.shape)
    limits = [spread("clip", end, centre.shape) for end in exact_clip(clip)]
    # Equal numbers are mostly one object here, and fractions are slow to hash and to add.
    known: dict[tuple[int, ...], tuple[Fraction, Fraction]] = {}
    ends = []
    for numbers in zip(ticking(centre.flat), radii, *limits, strict=True):
        key = tuple(map(id, numbers))
        if key not in known:
            known[key] = _interval(*numbers)
        ends.append(known[key])
    lower, upper = zip(*ends, strict=True)
    return lower, upper


def _interval(x: Fraction, eps: Fraction, lowest: Any, highest: Any) -> tuple[Fraction, Fraction]:
    if (x < lowest and (lowest == np.inf or x < BINARY32.down(lowest))) or (
        x > highest and (highest == -np.inf or x > BINARY32.up(highest))
    ):
        limits = f"[{float(lowest)}, {float(highest)}]"
        raise InputError(f"x holds {float(x)}, which is outside clip, {limits}")
    return min(x, max(x - eps, lowest)), max(x, min(x + eps, highest))
