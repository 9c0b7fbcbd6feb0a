"""`bounds`: enclose a network's outputs."""

import math
from fractions import Fraction
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from torchlean._budget import Budget
from torchlean._errors import InputError
from torchlean._files import FilePath
from torchlean._meter import ticking
from torchlean._types import Array, Semantics
from torchlean.api._arguments import (
    given_graph,
    make_budget,
    naming,
    problem,
    require_choice,
    within,
)
from torchlean.api._numbers import as_array
from torchlean.checker._outputs import output_bounds
from torchlean.floats._rounding import as_fraction
from torchlean.ir._graph import Graph
from torchlean.ir._property import Region
from torchlean.relaxation._lowering import lower
from torchlean.search._compiled import lower_for_search
from torchlean.search._output_hints import output_hints

Method: TypeAlias = Literal["ibp", "crown", "alpha-crown"]

_UNFINISHED = "before the bounds were found"


def bounds(
    model: Graph | FilePath,
    lower: ArrayLike,
    upper: ArrayLike,
    *,
    method: Method = "crown",
    semantics: Semantics = "float32",
    timeout: float = math.inf,
    max_memory: float = math.inf,
) -> tuple[Array, Array]:
    """Lower and upper bounds on the outputs, for all inputs between `lower` and `upper`.

    These have the input's shape, or are flat. The results are float64 arrays of the output's
    shape, and are infinite if a value may overflow. Reaching `timeout`, in seconds, or
    `max_memory`, in GB, is an InputError.
    """
    with within(budget := make_budget(timeout, max_memory=max_memory), _UNFINISHED):
        graph = given_graph(model)
        box = input_box(graph, lower, upper)
        with naming(model):
            least, most = _hull(graph, [box], method, semantics, budget)
    shape = graph.nodes[graph.outputs[0]].shape if len(graph.outputs) == 1 else -1
    return least.reshape(shape), most.reshape(shape)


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
        regions = [region for region in unsafe._regions if region.crossed_input() is None]
        with naming(prop):
            if not regions:
                index = unsafe._regions[0].crossed_input()
                raise InputError(f"the input region is empty: the bounds of X_{index} cross")
        with naming(model):
            return _hull(graph, regions, method, semantics, budget)


def hull(
    graph: Graph, regions: list[Region], method: Method, semantics: Semantics
) -> tuple[Array, Array]:
    """With no limits."""
    with within(budget := make_budget(max_memory=math.inf), _UNFINISHED):
        return _hull(graph, regions, method, semantics, budget)


def _hull(
    graph: Graph, regions: list[Region], method: Method, semantics: Semantics, budget: Budget
) -> tuple[Array, Array]:
    require_choice("method", method, Method)
    require_choice("semantics", semantics, Semantics)
    budget.plan.hold_inputs(budget.cap.growth())
    rough = lower_for_search(graph, semantics) if method == "alpha-crown" else None
    program = lower(graph, semantics)
    budget.plan.hold(program.nbytes + (rough.nbytes if rough else 0))
    found = []
    for region in regions:
        hints = {} if rough is None else output_hints(rough, region, budget)
        found.append(output_bounds(program, region, method != "ibp", hints, budget))
    return np.min([f.lower[0] for f in found], 0), np.max([f.upper[0] for f in found], 0)


def _exact(graph: Graph, name: str, values: ArrayLike) -> tuple[Fraction, ...]:
    array = as_array(values)
    if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
        raise InputError(f"{name} must hold finite numbers: every input needs both bounds")
    shape = graph.nodes[graph.inputs[0]].shape if len(graph.inputs) == 1 else (graph.input_size,)
    # Axes of length 1 cannot change the order of the elements, so they are let pass.
    if array.squeeze().shape not in (tuple(n for n in shape if n != 1), (graph.input_size,)):
        raise InputError(f"{name} has shape {list(array.shape)}, but the input has {list(shape)}")
    return tuple(map(as_fraction, ticking(array.ravel().tolist())))
