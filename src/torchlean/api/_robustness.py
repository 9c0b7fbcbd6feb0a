"""The property that a classifier keeps its answer around one input."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from fractions import Fraction
from functools import cached_property

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.api._threats import Linf, Patch, Size, Threat, Transforming
from torchlean.checker._witness import Witness
from torchlean.ir._graph import Graph, graph_digest
from torchlean.ir._property import Constant, Constraint, Property, Region, Variable, require_sizes
from torchlean.ops._execute import run_nodes

_USUAL_CLASSES = 10
_BRIGHT = 100  # whole floats above this are taken for pixels
_ZERO, _ONE = Constant.of(Fraction(0)), Constant.of(Fraction(1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Adversarial(Witness):
    """Its `inputs` are the changed example, as the model reads it."""

    parameters: Array | None
    """Under brightness, contrast or a function: what makes that change."""
    _example: Array = field(repr=False)

    def _as_json(self) -> dict[str, object]:
        own = {} if self.parameters is None else {"parameters": self.parameters.tolist()}
        return super()._as_json() | own


class Robustness(Property):
    """It carries its threat, and may fit any number of classes.

    The checker never sees it: `problem` replaces it with the plain property for the model.
    """

    def __init__(self, threat: Threat, x: Array, label: int, eps: Size, classes: int | None):
        self.__dict__.update(input_size=x.size)
        self._threat, self._x, self._label, self._eps = threat, x, label, eps
        self._fixed_classes = self._last_classes = classes
        self._places = threat.regions(x, eps)
        if classes is not None:
            _require_label(label, classes)

    def _posed(self, model: Graph) -> tuple[Graph, Property]:
        classes = self._fixed_classes or class_count(model)
        _require_label(self._label, classes)
        require_sizes(model, self.input_size, classes)
        self._last_classes = classes
        posed = keeps_label(self._places, self._label, classes, _Posed)
        vars(posed).update(_threat=self._threat, _x=self._x)
        return self._threat.before(model, self._x), posed

    @property
    def _input_shapes(self) -> list[Shape]:
        shape = self._threat.shape
        given = [shape, (1, *shape)] if shape[:1] == (1,) else [(1, *shape), shape]
        return [*given, (1, 1, *shape), (1, self.input_size)]

    @property
    def _is_boxes(self) -> bool:
        return isinstance(self._threat, Linf | Patch)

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
        if not self._is_boxes:
            raise InputError(
                f"VNN-LIB cannot hold the threat '{self._threat.name}'; "
                "save the property under a name that ends in .property"
            )
        return keeps_label(self._places, self._label, self._classes)._regions

    @property
    def _classes(self) -> int:
        return self._last_classes or max(_USUAL_CLASSES, self._label + 1)

    @cached_property
    def _identity(self) -> object:
        nodes = None
        if isinstance(self._threat, Transforming):
            nodes = graph_digest(self._threat.alone(self._x))
        return self._places, self._label, nodes

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Robustness):
            counts = {self._fixed_classes, other._fixed_classes} - {None}
            return self._identity == other._identity and len(counts) < 2
        if not isinstance(other, Property) or other.output_size < max(2, self._label + 1):
            return False
        classes = self._fixed_classes or other.output_size
        return self._is_boxes and other == keeps_label(self._places, self._label, classes)

    def __hash__(self) -> int:
        return hash(keeps_label(self._places, self._label, self._fixed_classes or self._label + 2))

    def __repr__(self) -> str:
        under = "" if isinstance(self._threat, Linf) else f" under {self._threat.name}"
        return f"<Property: {self.input_size} inputs, robustness of class {self._label}{under}>"


class _Posed(Property):
    _threat: Threat
    _x: Array

    def _shown(self, witness: Witness) -> Witness:
        kept = {item.name: getattr(witness, item.name) for item in fields(witness)}
        parameters = None
        if isinstance(self._threat, Transforming):
            parameters, graph = witness.inputs, self._threat.alone(self._x)
            given = parameters.reshape(graph.nodes[graph.inputs[0]].shape)
            (changed,) = run_nodes(graph, [given], lambda value: value.astype(given.dtype))
            exact = tuple(map(Fraction, changed.ravel().tolist()))
            kept |= {"inputs": changed.ravel(), "_exact_inputs": exact, "_box": ()}
        example = np.asarray(self._x, float).reshape(self._threat.shape)
        return Adversarial(**kept, parameters=parameters, _example=example)


def class_count(graph: Graph) -> int:
    shapes = [list(graph.nodes[index].shape) for index in graph.outputs]
    if len(shapes) > 1 or graph.output_size < 2 or graph.output_size not in shapes[0]:
        raise InputError(
            "robustness needs a model that scores two classes or more for one example, "
            f"but this one gives shape {', '.join(map(str, shapes))}"
        )
    return graph.output_size


def _require_label(label: int, classes: int) -> None:
    if classes < 2:
        raise InputError(f"robustness needs two classes or more, not {classes}")
    if label >= classes:
        raise InputError(f"label {label} is out of range for {classes} classes")


def keeps_label(
    places: Sequence[Region], label: int, classes: int, kind: type[Property] = Property
) -> Property:
    """Unsafe is any other class that scores at least as high."""
    own = Variable("Y", label), _ONE
    rivals = ((Variable("Y", other), _ONE.negated()) for other in range(classes) if other != label)
    clauses = tuple((Constraint(tuple(sorted([own, rival])), _ZERO, False),) for rival in rivals)
    regions = tuple(place._replace(clauses=clauses) for place in places)
    return kind(len(places[0].lower), classes, regions)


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
