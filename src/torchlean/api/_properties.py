"""Properties written in Python."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from torchlean._allowed import Range, one_of
from torchlean._errors import InputError, located
from torchlean._types import Shape
from torchlean.api._conditions import Condition, as_vnnlib, variables
from torchlean.api._numbers import as_array, exact, exact_clip, natural, spread
from torchlean.api._robustness import Robustness, warn_of_units
from torchlean.api._threats import NAMED, Function, Linf, Threat, parameter_box
from torchlean.formats._literals import Number
from torchlean.formats._vnnlib import parse_vnnlib
from torchlean.formats._vnnlib_writer import format_vnnlib
from torchlean.ir._property import Property, Region


def robustness(
    x: Any,
    label: int,
    eps: Any,
    clip: Any = None,
    *,
    classes: int | None = None,
    threat: str | Callable[[Any, Any], Any] = "linf",
) -> Property:
    """That class `label` alone scores highest for all that `threat` can make of the example `x`.

    A tie is a violation. `threat` is "linf", "l2", "l1", "pixels", "patch", "brightness" or
    "contrast", of size `eps`; or a function `(x, p) -> x'`, with `eps` a pair (low, high) for `p`.
    Under "linf", `eps` may broadcast to x. So may the ends of `clip`, a pair that limits the
    inputs. A Python float is read as the decimal that it prints as.

    Without `classes`, it fits a model with any number of them. A VNN-LIB file needs a number:
    that of the last model the property was used with, or else 10, with a warning.
    """
    example, label = exact("x", x), natural("label", label)
    if not example.size:
        raise InputError("x has no elements")
    chosen = threat_of(threat, example.shape, clip, eps)
    size, count = chosen.size(eps), None if classes is None else natural("classes", classes)
    if isinstance(chosen, Linf):
        warn_of_units(as_array(x).reshape(1, -1), np.asarray(size))
    chosen.require_bounded(example)
    return Robustness(chosen, example, label, size, count)


def threat_of(threat: Any, shape: Shape, clip: Any, eps: Any) -> Threat:
    if not callable(threat):
        wording, holds = one_of(NAMED)
        Range(f"{wording} or a function", holds).require("threat", threat)
        return NAMED[threat](shape, exact_clip(clip))
    from torchlean.api._modules import graph_of

    shapes = shape, parameter_box(eps).shape[1:]
    with located("the threat's function"):
        graph = graph_of(threat, [[np.zeros(each, np.float32) for each in shapes]])
    return Function(shape, exact_clip(clip), graph)


class PropertyBuilder:
    """Linear conditions on a model's inputs `x`, between `lower` and `upper`, and outputs `y`.

        b = PropertyBuilder([0, 20], [40, 40], outputs=2)
        b.always(b.y[0] > b.y[1], given=b.x[0] <= 2 * b.x[1])
        b.never((b.y < 0).any() | (b.y.sum() >= 5))

    `x` has the shape of the bounds, and `outputs` is the size or the shape of `y`. Both index and
    broadcast as arrays do. A Python float is read as the decimal that it prints as.
    """

    def __init__(self, lower: Any, upper: Any, outputs: int | tuple[int, ...]) -> None:
        ends = {"lower": exact("lower", lower), "upper": exact("upper", upper)}
        shape = max((end.shape for end in ends.values()), key=lambda s: (np.prod(s), len(s)))
        least, most = (tuple(spread(name, end, shape)) for name, end in ends.items())
        sizes = outputs if isinstance(outputs, tuple | list) else (outputs,)
        self.x = variables("X", shape or (1,))
        self.y = variables("Y", tuple(natural("outputs", size) for size in sizes))
        if 0 in self.x.shape + self.y.shape:
            raise InputError("a property needs at least one input and one output")
        box = Region(least, most, ((),))
        box.require_ordered()
        self._box = format_vnnlib(Property(len(least), self.y._elements.size, (box,)))

    def always(self, condition: Condition, *, given: Condition | None = None) -> Property:
        """The property that `condition` holds for every input in the box that meets `given`."""
        return self._unsafe("(not {})", condition, given)

    def never(self, condition: Condition, *, given: Condition | None = None) -> Property:
        """The property that `condition` holds for no input in the box that meets `given`."""
        return self._unsafe("{}", condition, given)

    def _unsafe(self, form: str, condition: Condition, given: Condition | None) -> Property:
        """Through the reader, so that it means just what the same file would."""
        numbers: dict[str, Number] = {}
        formula = form.format(as_vnnlib("the condition", condition, numbers))
        premise = "true" if given is None else as_vnnlib("given", given, numbers)
        try:
            return parse_vnnlib(f"{self._box}(assert {premise})\n(assert {formula})", numbers)
        except InputError as error:
            raise InputError(re.sub(r"^line \d+: ", "", str(error))) from None
