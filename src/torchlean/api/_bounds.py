"""`bounds` and `layer_bounds`: enclose a network's values."""

import itertools
import math
import warnings
from collections.abc import Collection, Iterator
from contextlib import nullcontext
from fractions import Fraction
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from torchlean._budget import Budget
from torchlean._errors import InputError, located
from torchlean._files import FilePath
from torchlean._meter import ticking
from torchlean._types import Array, Semantics, Shape
from torchlean.api._arguments import (
    Model,
    given_graph,
    make_budget,
    naming,
    problem,
    require_choice,
    within,
)
from torchlean.api._numbers import as_array
from torchlean.checker._outputs import step_bounds
from torchlean.checker._replay import case_bytes
from torchlean.floats._rounding import as_fraction
from torchlean.ir._graph import Graph, Node
from torchlean.ir._interval import Interval
from torchlean.ir._property import Region
from torchlean.relaxation._boxes import Boxes
from torchlean.relaxation._lowering import lower, lower_with_holders
from torchlean.search._compiled import lower_for_search
from torchlean.search._output_hints import output_hints

Method: TypeAlias = Literal["ibp", "crown", "alpha-crown"]

_UNFINISHED = "before the bounds were found"
_BATCH_ELEMENTS = 50_000


def bounds(
    model: Model,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    method: Method = "crown",
    semantics: Semantics = "auto",
    timeout: float = math.inf,
    max_memory: float = math.inf,
    batch: bool = False,
    example: Any = None,
) -> tuple[Array, Array]:
    """Lower and upper bounds on the outputs, for all inputs between `lower` and `upper`.

    These have the input's shape, or are flat. The results are float64 arrays of the output's
    shape, and are infinite if a value may overflow. With `batch`, the first axis of all four runs
    over boxes, and takes the place of the model's own if that has length 1. Reaching `timeout`, in
    seconds, or `max_memory`, in GB, is an InputError.
    """
    with within(budget := make_budget(timeout, max_memory=max_memory), _UNFINISHED):
        lows, highs = _rows(lower, upper) if batch else ([lower], [upper])
        shape = as_array(lows[0]).shape
        graph = given_graph(model, shapes_for(shape, in_a_batch=batch), example)
        boxes = map(partial(_box, graph, batch), itertools.count(), lows, highs)
        with naming(model):
            bounder = _Bounder(graph, method, semantics, budget)
        least, most = bounder.outputs(boxes)
    shape = graph.nodes[graph.outputs[0]].shape if len(graph.outputs) == 1 else (-1,)
    shape = (len(lows), *shape[shape[:1] == (1,) and len(shape) > 1 :]) if batch else shape
    return least.reshape(shape), most.reshape(shape)


def layer_bounds(
    model: Model,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    method: Method = "crown",
    semantics: Semantics = "auto",
    timeout: float = math.inf,
    max_memory: float = math.inf,
    example: Any = None,
) -> dict[str, tuple[Array, Array]]:
    """As `bounds`, for each node that depends on the input: by its name, and in order.

    A node with no name of its own is called by its op and its number. A product that a runtime may
    fuse with the sum after it has no value of its own, and is left out.
    """
    with within(budget := make_budget(timeout, max_memory=max_memory), _UNFINISHED):
        graph = given_graph(model, shapes_for(as_array(lower).shape), example)
        box = input_box(graph, lower, upper)
        with naming(model):
            bounder = _Bounder(graph, method, semantics, budget, by_node=True)
        steps = {name: (node, bounder.holders[at]) for at, name, node in _layers(graph)}
        steps = {name: pair for name, pair in steps.items() if pair[1] >= 0}
        found = bounder.steps([box], {step for _, step in steps.values()})
    return {
        name: (found[step].lower.reshape(node.shape), found[step].upper.reshape(node.shape))
        for name, (node, step) in steps.items()
    }


def shapes_for(shape: Shape, in_a_batch: bool = False) -> list[Shape]:
    """The inputs that a module may take, given the shape of a box."""
    return [(1, *shape), shape] if in_a_batch else [shape, (1, *shape)]


def _layers(graph: Graph) -> Iterator[tuple[int, str, Node]]:
    """Of several nodes with one name, the last keeps it."""
    varying, last = set(graph.inputs), {node.name: at for at, node in enumerate(graph.nodes)}
    for at, node in enumerate(graph.nodes):
        if not varying.isdisjoint(node.inputs):
            varying.add(at)
            is_own = node.name and last[node.name] == at
            if is_own or not (node._is_note or node.op == "reshape"):
                yield at, node.name if is_own else f"{node.name or node.op}#{at}", node


def _rows(lower: ArrayLike, upper: ArrayLike) -> tuple[Any, Any]:
    lows, highs = as_array(lower), as_array(upper)
    if not (lows.ndim and highs.ndim and len(lows) == len(highs) > 0):
        raise InputError(
            "with batch, lower and upper need one row for each box, but they have shapes "
            f"{list(lows.shape)} and {list(highs.shape)}"
        )
    return lows, highs


def _box(graph: Graph, is_in_batch: bool, number: int, lower: Any, upper: Any) -> Region:
    with located(f"box {number}") if is_in_batch else nullcontext():
        return input_box(graph, lower, upper)


def input_box(graph: Graph, lower: ArrayLike, upper: ArrayLike) -> Region:
    box = Region(_exact(graph, "lower", lower), _exact(graph, "upper", upper), ((),))
    box.require_ordered()
    return box


def property_bounds(
    model: FilePath, prop: FilePath, method: Method, semantics: Semantics, budget: Budget
) -> tuple[Array, Array]:
    """Flat bounds over all of a property's input boxes."""
    with within(budget, _UNFINISHED):
        graph, unsafe = problem(model, prop)
        if unsafe._regions[0].ball is not None:
            warnings.warn("the bounds are over the box around the property's ball", stacklevel=1)
        regions = [region for region in unsafe._regions if region.crossed_input() is None]
        with naming(prop):
            if not regions:
                index = unsafe._regions[0].crossed_input()
                raise InputError(f"the input region is empty: the bounds of X_{index} cross")
        with naming(model):
            return _hull(graph, regions, method, semantics, budget)


def hull(
    graph: Graph,
    regions: list[Region],
    method: Method,
    semantics: Semantics,
    timeout: float = math.inf,
) -> tuple[Array, Array]:
    with within(budget := make_budget(timeout, max_memory=math.inf), _UNFINISHED):
        return _hull(graph, regions, method, semantics, budget)


def of_each(graph: Graph, regions: list[Region], method: Method) -> tuple[Array, Array]:
    """A row for each region, in real arithmetic and with no limits."""
    with within(budget := make_budget(max_memory=math.inf), _UNFINISHED):
        return _Bounder(graph, method, "real", budget).outputs(iter(regions))


def _hull(
    graph: Graph, regions: list[Region], method: Method, semantics: Semantics, budget: Budget
) -> tuple[Array, Array]:
    least, most = _Bounder(graph, method, semantics, budget).outputs(iter(regions))
    return least.min(0), most.max(0)


class _Bounder:
    def __init__(
        self,
        graph: Graph,
        method: Method,
        semantics: Semantics,
        budget: Budget,
        by_node: bool = False,
    ) -> None:
        require_choice("method", method, Method)
        require_choice("semantics", semantics, Semantics)
        budget.plan.hold_inputs(budget.cap.growth())
        self._method, self._budget = method, budget
        self._rough = lower_for_search(graph, semantics) if method == "alpha-crown" else None
        self._program, self.holders = (
            lower_with_holders(graph, semantics) if by_node else (lower(graph, semantics), [])
        )
        if self._rough and len(self._rough.steps) != len(self._program.steps):
            self._rough = None  # a note has added steps, so its hints would not fit
        budget.plan.hold(self._program.nbytes + (self._rough.nbytes if self._rough else 0))

    def outputs(self, regions: Iterator[Region]) -> tuple[Array, Array]:
        """(regions, outputs), twice."""
        program, found = self._program, []
        wanted = 1 if self._rough else max(1, _BATCH_ELEMENTS // program.width)
        size = wanted > 1 and self._budget.plan.fitting(case_bytes(program), wanted)
        while part := list(itertools.islice(regions, size or 1)):
            ends = self.steps(part)[program.output]
            found.append([np.broadcast_to(end, (len(part), end.shape[1])) for end in ends])
        least, most = np.concatenate(found, axis=1)
        return least, most

    def steps(self, regions: list[Region], wanted: Collection[int] = ()) -> list[Interval]:
        program, budget = self._program, self._budget
        hints = {} if self._rough is None else output_hints(self._rough, regions[0], budget)
        boxes = Boxes.joined([Boxes.around(region, program) for region in regions])
        return step_bounds(program, boxes, self._method != "ibp", hints, budget, wanted)


def _exact(graph: Graph, name: str, values: ArrayLike) -> tuple[Fraction, ...]:
    array = as_array(values)
    if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers: every input needs both bounds")
    require_shape(graph, name, array)
    return tuple(map(as_fraction, ticking(array.ravel().tolist())))


def require_shape(graph: Graph, name: str, array: Array) -> None:
    shape = graph.nodes[graph.inputs[0]].shape if len(graph.inputs) == 1 else (graph.input_size,)
    # Axes of length 1 cannot change the order of the elements, so they are let pass.
    if array.squeeze().shape not in (tuple(n for n in shape if n != 1), (graph.input_size,)):
        raise InputError(f"{name} has shape {list(array.shape)}, but the input has {list(shape)}")
