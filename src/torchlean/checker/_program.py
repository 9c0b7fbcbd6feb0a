"""A graph as the bound pass sees it: a list of rules over flat vectors."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from torchlean._errors import InputError, located
from torchlean._types import Array, Semantics
from torchlean.ir._graph import CONSTANT, INPUT, Graph, Node
from torchlean.ops._affine import Affine, Bias
from torchlean.ops._op import Attributes, Operand
from torchlean.ops._registry import OPS
from torchlean.ops._rule import Rule


class Arithmetic(NamedTuple):
    """The numbers that the pass itself computes in, and what it allows for their rounding."""

    dtype: np.dtype
    per_term: float
    """Relative allowance for each term that a sum may have."""
    relative: float
    """Relative allowance on top of that."""
    absolute: float
    """Allowance for underflow, valid while no value exceeds `limit`."""
    limit: float


RIGOROUS = Arithmetic(np.dtype(np.float64), 2.0**-49, 0.0, 2.0**-500, 2.0**400)


class Step(NamedTuple):
    rule: Rule
    sources: tuple[int, ...]
    size: int
    start: int = -1
    """The position, as certificates count, of its first element; -1 if it has none."""


@dataclass(frozen=True)
class Program:
    """Step 0 stands for the flat input, and step `output` is the flat output."""

    steps: tuple[Step, ...]
    output: int
    semantics: Semantics
    arithmetic: Arithmetic

    @property
    def rounding(self) -> bool:
        return self.semantics == "float32"

    @property
    def dtype(self) -> np.dtype:
        return self.arithmetic.dtype

    @cached_property
    def nonlinear(self) -> tuple[int, ...]:
        return tuple(index for index, step in enumerate(self.steps) if step.rule.nonlinear)

    @cached_property
    def splittable(self) -> tuple[int, ...]:
        """The input and the arguments of nonlinear steps: a box holds bounds for these."""
        return tuple(sorted({0}.union(*(self.steps[index].sources for index in self.nonlinear))))

    @cached_property
    def width(self) -> int:
        return sum(step.size for step in self.steps)

    @cached_property
    def allowance(self) -> float:
        """The pass's own rounding, relative to a step's scale (see docs/guarantees.md)."""
        terms = self.width + sum(step.rule.extra_terms + len(step.sources) for step in self.steps)
        return self.arithmetic.relative + self.arithmetic.per_term * (terms + 64)

    @cached_property
    def _addressed(self) -> tuple[Array, Array, Array]:
        rows = [(s.start, s.size, index) for index, s in enumerate(self.steps) if s.start >= 0]
        starts, sizes, indices = np.array(sorted(rows)).T
        return starts, sizes, indices

    def locate(self, positions: Array) -> tuple[Array, Array]:
        """The step and the element of each position; the step is -1 where there is none."""
        starts, sizes, indices = self._addressed
        slot = np.searchsorted(starts, positions, side="right") - 1
        element = positions - starts[slot]
        return np.where((slot >= 0) & (element < sizes[slot]), indices[slot], -1), element


def lower(graph: Graph, semantics: Semantics, arithmetic: Arithmetic = RIGOROUS) -> Program:
    require_subnormals()
    _require_finite_float32(graph)
    return _Lowering(graph, arithmetic.dtype).program(semantics, arithmetic)


def require_subnormals() -> None:
    """Another library can switch the processor to flush-to-zero, which would void every bound."""
    smallest = np.array([1], np.uint32).view(np.float32)
    if not (smallest.astype(np.float64) * 2.0**-900 * 2.0**900)[0] > 0:
        raise InputError("this process flushes subnormal numbers to zero; switch that off")


def _require_finite_float32(graph: Graph) -> None:
    """Only a constant that an op reads may be an integer or a Boolean: an index, or a mask."""
    for index, node in enumerate(graph.nodes):
        name, value = node.name or index, graph.values.get(index)
        if value is not None and value.dtype.kind in "bui" and index not in graph.outputs:
            continue
        if node.dtype != "float32":
            raise InputError(
                f"{graph._label(index)} has type {node.dtype}; only float32 can be bounded"
            )
        if value is not None and not np.isfinite(value).all():
            kind = "NaN" if np.isnan(value).any() else "infinite"
            raise InputError(f"the constant '{name}' holds {kind} values")


class _Lowering:
    def __init__(self, graph: Graph, dtype: np.dtype) -> None:
        self._graph, self._dtype = graph, dtype
        self._steps = [Step(Affine([], [], 1, dtype), (), graph.input_size, 0)]
        self._absorbed: set[int] = set()
        self._step_of: dict[int, int] = {}
        self._readers = Counter(parent for node in graph.nodes for parent in node.inputs)
        self._readers.update(graph.outputs)
        self._shared: set[int] = set()
        sizes = (node.size for node in graph.nodes if node.op != CONSTANT)
        self._spare_position = sum(sizes)

    def program(self, semantics: Semantics, arithmetic: Arithmetic) -> Program:
        graph = self._graph
        inputs_seen, position = 0, graph.input_size
        for index, node in enumerate(graph.nodes):
            if node.op == INPUT:
                step = self._input_slice(inputs_seen, node.size)
                inputs_seen += node.size
            elif node.op == CONSTANT:
                continue
            else:
                with located(graph._label(index)):
                    step = self._node(index, position)
                position += node.size
            self._step_of[index] = step
            if self._readers[index] > 1:
                self._shared.add(step)
        flat = [Operand((graph.nodes[index].size,), None) for index in graph.outputs]
        sources = [self._computed(index) for index in graph.outputs]
        output = self._layout("concat", flat, {"axis": 0}, sources, graph.output_size)

        live = [index for index in range(len(self._steps)) if index not in self._absorbed]
        new = {old: index for index, old in enumerate(live)}
        steps = (self._steps[old] for old in live)
        renumbered = (s._replace(sources=tuple(new[i] for i in s.sources)) for s in steps)
        return Program(tuple(renumbered), new[output], semantics, arithmetic)

    def _node(self, index: int, position: int) -> int:
        node, values = self._graph.nodes[index], self._graph.values
        self._require_consistent(node)
        # With only constants to read, the op still rounds: its first operand plays the variable.
        floats = [p for p in node.inputs if self._graph.nodes[p].dtype == "float32"]
        all_constant = all(parent in values for parent in floats)
        operands: list[Operand] = []
        sources: list[int] = []
        for parent in node.inputs:
            shape = self._graph.nodes[parent].shape
            if parent not in floats:
                operands.append(Operand(shape, values[parent]))
            elif parent in values and (sources or not all_constant):
                operands.append(Operand(shape, values[parent].astype(self._dtype)))
            else:
                sources.append(self._computed(parent))
                operands.append(Operand(shape, None, sources[-1]))
        rule = OPS[node.op].rule(operands, node.attributes, node.shape, self._dtype)
        if rule.is_identity:
            return sources[0]
        if rule.stage is not None:
            inner, reads, size = rule.stage
            sources[:reads] = [self._append(Step(inner, tuple(sources[:reads]), size))]
        for place in rule.sign_inputs:
            # Then one split decides both a ReLU and its derivative.
            while self._steps[sources[place]].rule.keeps_positive:
                (sources[place],) = self._steps[sources[place]].sources
        for place in reversed(range(len(sources))):
            source, producer = sources[place], self._steps[sources[place]]
            merged = None if source in self._shared else rule.absorb(place, producer.rule)
            if merged is not None:
                rule = merged
                sources[place : place + 1] = producer.sources
                self._absorbed.add(source)
        return self._append(Step(rule, tuple(sources), node.size, position))

    def _require_consistent(self, node: Node) -> None:
        """Rules trust the types and shapes, and a Graph need not have come from the builder."""
        op, parents = OPS[node.op], [self._graph.nodes[parent] for parent in node.inputs]
        shape = op.shape([parent.shape for parent in parents], node.attributes)
        dtype = op.dtype([np.dtype(parent.dtype) for parent in parents], node.attributes)
        if shape != node.shape or dtype != np.float32:
            raise InputError("its shape or type does not follow from its operands")

    def _computed(self, index: int) -> int:
        if index in self._step_of:
            return self._step_of[index]
        value = self._graph.values[index].astype(self._dtype).ravel()
        rule = Affine([], [Bias(value)], value.size, self._dtype)
        return self._append(Step(rule, (), value.size))

    def _input_slice(self, first: int, size: int) -> int:
        picks = {"axis": 0, "indices": range(first, first + size), "index_shape": (size,)}
        return self._layout("take", [Operand((self._graph.input_size,), None)], picks, [0], size)

    def _layout(
        self, op: str, flat: list[Operand], attributes: Attributes, sources: list[int], size: int
    ) -> int:
        rule = OPS[op].rule(flat, attributes, (size,), self._dtype)
        return sources[0] if rule.is_identity else self._append(Step(rule, tuple(sources), size))

    def _append(self, step: Step) -> int:
        """A step that is no node gets a position after those of all the nodes."""
        if step.start < 0:
            step = step._replace(start=self._spare_position)
            self._spare_position += step.size
        self._steps.append(step)
        return len(self._steps) - 1
