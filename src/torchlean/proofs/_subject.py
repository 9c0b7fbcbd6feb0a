"""A model over a box, as each question about one takes it."""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

import torchlean as tl
from torchlean._limits import MAX_QUESTIONED_OUTPUTS
from torchlean._types import Array, Semantics
from torchlean.api._arguments import Model, given_graph, make_budget, naming, require_choice
from torchlean.api._bounds import hull, of_each, require_shape, shapes_for
from torchlean.api._fitting import for_examples, without_labels
from torchlean.api._modules import graph_for
from torchlean.api._numbers import as_array, exact
from torchlean.api._study import arithmetic
from torchlean.ir._graph import Graph
from torchlean.ir._property import Region
from torchlean.ops._builder import GraphBuilder, Symbol
from torchlean.ops._value import concatenate
from torchlean.proofs._derivable import exact_slopes_in
from torchlean.proofs._probe import Probe
from torchlean.proofs._proof import Box, box_text

_MOST_SPELLED = 8  # axes of a box, in a claim's words
_FEW_OUTPUTS = 32


class Subject:
    """Its graph takes one flat input, and gives one flat output."""

    def __init__(self, model: Model, lower: Any, upper: Any, example: Any) -> None:
        ends = {"lower": exact("lower", lower), "upper": exact("upper", upper)}
        shape = max((end.shape for end in ends.values()), key=len)
        is_traced = callable(model) and not isinstance(model, Graph)
        given = graph_for(model, shapes_for(shape or (1,)), example) if is_traced else model
        graph = given_graph(given)
        graph = for_examples(given, graph, shape) if shape else without_labels(graph)
        self._source, self._given = model, graph
        if not self._given.inputs:
            raise tl.InputError("the model has no input")
        for name, end in ends.items():
            if end.size != 1:
                require_shape(self._given, name, end)
        self.size, self.outputs = self._given.input_size, self._given.output_size
        self.shape = shape if math.prod(shape) == self.size and shape else (self.size,)
        least, most = (tuple(np.resize(end, self.size)) for end in ends.values())
        Region(least, most, ()).require_ordered()
        self.box: Box = list(zip(least, most, strict=True))
        self.low, self.high = np.array([least, most], float)
        with self.named():
            self.graph = finished(self.on(self.fresh_input()))

    def named(self) -> Any:
        """Errors inside name the model's file."""
        return naming(self._source)

    def fresh_input(self, more: int = 0) -> Symbol:
        """In a graph of its own."""
        builder, dtype = GraphBuilder(), self._given.nodes[self._given.inputs[0]].dtype
        return Symbol(builder, builder.input((self.size + more,), "input", dtype))

    def on(self, x: Symbol) -> Symbol:
        """The model's own nodes, reading x."""
        nodes = [self._given.nodes[index] for index in self._given.inputs]
        parts = zip(x.split([node.size for node in nodes]), nodes, strict=True)
        fed = [part.reshape(node.shape).to(np.dtype(node.dtype)).index for part, node in parts]
        results = x.builder.inline(self._given, fed)
        return concatenate([Symbol(x.builder, index).flatten() for index in results])

    @cached_property
    def probe(self) -> Probe:
        with self.named():
            return Probe(self.graph)

    @property
    def differentiable(self) -> tl.Graph:
        """`jvp` differentiates a derivative, and so needs exact constants to the second order."""
        return exact_slopes_in(self.graph, 2)

    @property
    def where(self) -> str:
        is_long = self.size > _MOST_SPELLED
        return f"in the box of {self.size:,} inputs" if is_long else f"in {box_text(self.box)}"

    def require_few_outputs(self) -> None:
        if self.outputs > MAX_QUESTIONED_OUTPUTS:
            found = f"the model has {self.outputs:,} outputs"
            raise tl.InputError(
                f"{found}, and this question takes {MAX_QUESTIONED_OUTPUTS:,} at most"
            )

    def axes(self, name: str, chosen: Any) -> list[int]:
        """Of a user's numbers of inputs, which may count from the end."""
        numbers = as_array(chosen)
        if numbers.dtype == bool and numbers.size == self.size:
            numbers = np.flatnonzero(numbers)
        if numbers.dtype.kind not in "iu" or not numbers.size:
            raise tl.InputError(f"{name} must give inputs by their numbers, not {chosen!r}")
        if (wrong := numbers[(numbers < -self.size) | (numbers >= self.size)]).size:
            raise tl.InputError(f"{name} has {wrong[0]}, but the model has {self.size} inputs")
        return sorted(set((numbers.astype(np.int64).ravel() % self.size).tolist()))

    def at(self, points: Array) -> "Checked":
        """The checker's bounds on the real outputs, at the points of the box nearest to these."""
        least, most = zip(*self.box, strict=True)
        rows = [tuple(map(min, map(max, map(Fraction, p), least), most)) for p in points.tolist()]
        method: Any = "crown" if self.outputs <= _FEW_OUTPUTS else "ibp"
        lower, upper = of_each(self.graph, [Region(row, row, ()) for row in rows], method)
        return Checked(np.array(rows, object), lower, upper)


class Checked(NamedTuple):
    points: Array
    """In fractions."""
    lower: Array
    upper: Array


def finished(*outputs: Symbol) -> tl.Graph:
    return tl.Graph._around(outputs[0].builder.finish([output.index for output in outputs]))


class Asking:
    """One question's time, which may go into several calls of `verify`."""

    def __init__(self, semantics: Semantics, timeout: float, workers: int | None) -> None:
        require_choice("semantics", semantics, Semantics)
        make_budget(timeout, workers)
        self.semantics, self._workers = semantics, workers
        self._end = time.monotonic() + timeout

    def words(self, graph: Graph) -> str:
        return arithmetic(graph, self.semantics)

    @property
    def left(self) -> float:
        return max(self._end - time.monotonic(), 0)

    def moment(self, share: float) -> float:
        """When this share of what is left will have passed."""
        return time.monotonic() + share * self.left

    def ask(self, graph: Graph, prop: tl.Property, until: float = math.inf) -> tl.Result:
        seconds = max(min(until, self._end) - time.monotonic(), 1e-6)
        return tl.verify(
            graph, prop, semantics=self.semantics, timeout=seconds, workers=self._workers
        )

    def first_bounds(self, graph: Graph, prop: tl.Property) -> Array:
        """(2, outputs), with no splitting: linear ones if there is time, and else intervals."""
        regions = list(prop._regions)
        with suppress(tl.InputError):
            return np.array(hull(graph, regions, "crown", self.semantics, self.left / 2 + 0.1))
        return np.array(hull(graph, regions, "ibp", self.semantics))

    def tightest(
        self, graph: Graph, claim: Callable[[float], tl.Property], slacks: Sequence[float]
    ) -> tuple[float, tl.Result] | None:
        """The last of these ever smaller slacks with which the claim is proved in the time left."""
        attempts = ((slack, self.ask(graph, claim(slack))) for slack in slacks)
        proved = list(itertools.takewhile(lambda pair: pair[1].verdict == "unsat", attempts))
        return proved[-1] if proved else None


def halvings(start: float, end: float) -> list[float]:
    """From a little over `start`, down to about `end`."""
    count = math.ceil(math.log2(start / end)) if 0 < end < start < math.inf else 0
    return [1.01 * start / 2**number for number in range(count)]
