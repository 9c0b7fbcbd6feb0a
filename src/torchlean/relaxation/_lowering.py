"""From a graph to the steps of a program."""

import math
import pkgutil
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, Self, cast

import numpy as np

from torchlean._errors import InputError, located
from torchlean._limits import MAX_BOUNDED_ELEMENTS
from torchlean._meter import reserve, tick, ticking
from torchlean._types import Array, Semantics, Shape
from torchlean.ir._graph import CONSTANT, INPUT, Graph, Node
from torchlean.ops._kind import Kind
from torchlean.ops._op import OPS, Attributes, Op, Operand
from torchlean.relaxation._affine import Affine, Bias
from torchlean.relaxation._flow import Flow, Knowledge, Settled
from torchlean.relaxation._kinds import rule_maker, stages
from torchlean.relaxation._program import RIGOROUS, Arithmetic, Program, Step
from torchlean.relaxation._rule import STEP_BYTES, Rule
from torchlean.relaxation._semantics import Layer, Lower, resolve
from torchlean.relaxation._sums import Copies
from torchlean.storage._scalars import BOOL, FLOAT32, DType, is_discrete

_ONLY_MASKS = "an infinite value is supported only as a fixed mask on the scores of a softmax"
_METHODS = {"note_twins": "_twins:paired", "note_signs": "_exact_signs:with_signs"}
"""Notes that ask for more steps, and where each is served."""


def lower(graph: Graph, semantics: Semantics, arithmetic: Arithmetic = RIGOROUS) -> Program:
    program, _ = lower_with_holders(graph, semantics, arithmetic)
    for method in sorted(_METHODS.keys() & {node.op for node in graph.nodes}):
        program = pkgutil.resolve_name(f"{__package__}.{_METHODS[method]}")(program)
    return program


def lower_with_holders(
    graph: Graph, semantics: Semantics, arithmetic: Arithmetic = RIGOROUS
) -> tuple[Program, list[int]]:
    """Also the step that holds each node's value, or -1 if none does."""
    require_subnormals()
    claim = resolve(graph, semantics)
    _require_finite(graph)
    if sum(map(_positions, graph.nodes)) > MAX_BOUNDED_ELEMENTS:
        raise InputError(f"it computes over {MAX_BOUNDED_ELEMENTS:,} values, too many to bound")
    lowering = _Lowering(graph, arithmetic.dtype, claim.layers(graph))
    program = lowering.program("real" if semantics == "real" else "float32", arithmetic)
    return program, lowering.holders


def require_subnormals() -> None:
    """Another library can switch the processor to flush-to-zero, which would void every bound."""
    smallest = np.array([1], np.uint32).view(np.float32)
    if not (smallest.astype(np.float64) * 2.0**-900 * 2.0**900)[0] > 0:
        raise InputError("this process flushes subnormal numbers to zero; switch that off")


def _require_finite(graph: Graph) -> None:
    for index, value in ticking(graph.values.items()):
        if value.dtype.kind == "f" and not (value < np.inf).all():
            kind = "NaN" if np.isnan(value).any() else "infinite"
            name = graph.nodes[index].name or index
            raise InputError(f"the constant '{name}' holds {kind} values")


def _held_as(dtype: str) -> np.dtype:
    """Every float is a real number here. What its type rounds is the semantics' business."""
    return FLOAT32 if dtype.startswith("float") else np.dtype(dtype)


class _Flow(Flow):
    """A step's value, or a constant."""

    __slots__ = ("constant", "dtype", "lowering", "masked", "shape", "step", "switch")
    dtype: np.dtype

    def __init__(
        self, lowering: "_Lowering", shape: Shape, dtype: np.dtype, source: int | Array
    ) -> None:
        self.lowering, self.shape, self.dtype, self.switch = lowering, shape, dtype, None
        self.step, self.constant = (source, None) if isinstance(source, int) else (-1, source)
        self.masked = None
        if self.constant is not None and (masked := self.constant == -np.inf).any():
            self.masked = masked

    def _emit(self, op: str, operands: Sequence[Self], attributes: Mapping[str, Any]) -> Any:
        return self.lowering.apply(OPS[op], operands, attributes)

    def _constant(self, values: Any, dtype: DType) -> Any:
        return self.lowering.literal(values, np.dtype(dtype))

    def through(self, rule: Rule, *others: Self, shape: Shape | None = None) -> Any:
        sources = tuple(map(self.lowering.computed, (self, *others)))
        return self.lowering.add(rule, sources, self.shape if shape is None else shape)

    def settled(self, knowledge: Knowledge, *context: Self) -> Any:
        if self.masked is not None:
            finite = (item.unmasked() for item in context)
            return self.unmasked().settled(knowledge, *finite).with_mask(self.masked)
        rule = Settled(knowledge, self.shape, [item.shape for item in context])
        source, *others = map(self.lowering.computed, (self, *context))
        return self.lowering.add(rule, (source,), self.shape, tuple(others), always_rounds=True)

    @property
    def rule(self) -> Rule | None:
        return None if self.step < 0 else self.lowering.steps[self.step].rule

    def with_rule(self, rule: Rule) -> Self:
        self.lowering.steps[self.step] = self.lowering.steps[self.step]._replace(rule=rule)
        self.lowering.private.discard(self.step)
        return self

    def with_mask(self, masked: Array | None) -> Self:
        made = self.unmasked()
        if made.constant is not None and masked is not None:
            return type(self)(
                self.lowering, self.shape, self.dtype, np.where(masked, -np.inf, made.constant)
            )
        made.masked = masked if masked is not None and masked.any() else None
        return made

    def unmasked(self) -> Self:
        if self.constant is None:
            return type(self)(self.lowering, self.shape, self.dtype, self.step)
        finite = self.constant if self.masked is None else np.where(self.masked, 0, self.constant)
        return type(self)(self.lowering, self.shape, self.dtype, finite)

    def typed(self, dtype: np.dtype, switch: Self | None = None) -> Self:
        source = self.step if self.constant is None else self.constant.astype(np.float64)
        made = type(self)(self.lowering, self.shape, dtype, source)
        made.switch = switch
        return made


def _positions(node: Node) -> int:
    return 0 if node.op == CONSTANT or node._is_note else node.size


def _mask_of(flow: _Flow) -> Array | None:
    """An operand that chooses or indexes stands for itself, if it is a constant."""
    if flow.dtype != FLOAT32:
        return flow.constant
    return np.zeros(flow.shape, bool) if flow.masked is None else flow.masked


def _through(
    layer: Layer, index: int, lower: Lower, operands: Sequence[Flow], **outer: Any
) -> Flow:
    return layer(index, operands, partial(lower, **outer))


class _Lowering:
    def __init__(self, graph: Graph, dtype: np.dtype, layers: Sequence[Layer]) -> None:
        self._graph, self._dtype, self._layers = graph, dtype, layers
        self.steps = [Step(Affine([], [], 1, dtype), (), (graph.input_size,), 0)]
        self._absorbed: set[int] = set()
        self.private: set[int] = set()
        """Steps of nodes that one node alone reads, which may therefore take them in."""
        self._real = False
        """Inside an op's stages, which have no envelopes of their own."""
        self._spare_position = sum(map(_positions, graph.nodes))

    def program(self, semantics: Semantics, arithmetic: Arithmetic) -> Program:
        graph, flows = self._graph, list[_Flow]()
        readers = Counter([*graph.outputs, *(p for node in graph.nodes for p in node.inputs)])
        whole = _Flow(self, (graph.input_size,), FLOAT32, 0)
        inputs_seen, position = 0, graph.input_size
        for index, node in enumerate(graph.nodes):
            tick()
            if node.op == INPUT:
                given = whole.narrow(0, inputs_seen, node.size).reshape(node.shape)
                flows.append(given.typed(_held_as(node.dtype)))
                inputs_seen += node.size
            elif node.op == CONSTANT:
                flows.append(_Flow(self, node.shape, _held_as(node.dtype), graph.values[index]))
            else:
                with located(graph._label(index)):
                    plain = partial(self._node, node, position)
                    flows.append(self._in_layers(index, [flows[i] for i in node.inputs], plain))
                position += _positions(node)
            if readers[index] > 1:
                self.private.discard(flows[-1].step)
        self.private.clear()
        results = (self._in_layers(-1, [flows[i]], itemgetter(0)) for i in graph.outputs)
        flat = [_Flow(self, (f.numel(),), FLOAT32, self.computed(f)) for f in results]
        output = flat[0]._op("concat", *flat[1:], axis=0).step

        for index, step in enumerate(self.steps):
            if step.start < 0:
                self.steps[index] = step._replace(start=self._spare(step.size))
        live = [index for index in range(len(self.steps)) if index not in self._absorbed]
        new = {old: index for index, old in enumerate(live)}.__getitem__
        steps = (
            step._replace(
                sources=tuple(map(new, step.sources)), context=tuple(map(new, step.context))
            )
            for step in map(self.steps.__getitem__, ticking(live))
        )
        held = (f.step >= 0 and f.step not in self._absorbed and f.masked is None for f in flows)
        self.holders = [new(f.step) if own else -1 for f, own in zip(flows, held, strict=True)]
        return Program(tuple(steps), new(output), semantics, arithmetic)

    def _in_layers(self, index: int, operands: Sequence[_Flow], lower: Any) -> _Flow:
        for layer in self._layers:
            lower = partial(_through, layer, index, lower)
        return cast(_Flow, lower(operands))

    def _node(self, node: Node, position: int, operands: list[_Flow], **changed: Any) -> _Flow:
        """Rules trust the types and shapes, and a Graph need not have come from the builder."""
        op, given = OPS[node.op], [self._graph.nodes[parent] for parent in node.inputs]
        shape = op.shape([parent.shape for parent in given], node.attributes)
        dtype = op.dtype([np.dtype(parent.dtype) for parent in given], node.attributes)
        if (shape, dtype) != (node.shape, np.dtype(node.dtype)):
            raise InputError("its shape or type does not follow from its operands")
        attributes = {**node.attributes, **changed}
        if node._is_note:
            return self._note(op, operands, attributes)
        if op.bounded_as is Kind.CAST and _held_as(node.dtype) == FLOAT32:
            attributes = {"to": "float32"}
            if operands[0].dtype == FLOAT32 and given[0].dtype != "float64":
                return operands[0]
        if op.bounded_as in (Kind.CURVE, Kind.POWER) and self._never_negative[node.inputs[0]]:
            attributes["never_negative"] = True
        return self.apply(op, operands, attributes, position)

    @cached_property
    def _never_negative(self) -> list[bool]:
        from torchlean.relaxation._signs import never_negative

        return never_negative(self._graph)

    def _note(self, op: Op, operands: list[_Flow], attributes: Attributes) -> _Flow:
        """It moves no position: it takes over its operand's, and other new steps come last."""
        first_new, spare = len(self.steps), self._spare_position
        noted, before = self.apply(op, operands, attributes), operands[0].step
        self._spare_position = spare
        self.steps[first_new:] = [step._replace(start=-1) for step in self.steps[first_new:]]
        if noted.step >= first_new and before > 0:
            start = self.steps[before].start
            self.steps[before] = self.steps[before]._replace(start=-1)
            self.steps[noted.step] = self.steps[noted.step]._replace(start=start)
        return noted

    def apply(
        self, op: Op, operands: Sequence[_Flow], attributes: Attributes, position: int = -1
    ) -> _Flow:
        """`position` is that of a node of the graph."""
        shape = op.shape([operand.shape for operand in operands], attributes)
        dtype = np.dtype(op.dtype([operand.dtype for operand in operands], attributes))
        tick()
        reserve(STEP_BYTES * math.prod(shape))
        values = [operand.constant for operand in operands if operand.constant is not None]
        is_exact = op.moves_only or dtype == BOOL or op.bounded_as is Kind.CHOICE
        is_exact |= all(map(is_discrete, [dtype, *(value.dtype for value in values)]))
        if len(values) == len(operands) and is_exact:
            return _Flow(self, shape, dtype, np.asarray(op.evaluate(values, attributes)))
        if any(operand.masked is not None for operand in operands):
            return self._with_masks(op, operands, attributes, position)
        if (in_stages := stages(op, operands, dtype)) is not None:
            outer, self._real = self._real, True
            staged = in_stages(*operands, **attributes)
            self._real = outer
            return self._checked(staged.expand(shape), shape, dtype)
        if op.bounded_as is None and (expanded := op.expand(operands, attributes)) is not None:
            return self._checked(expanded, shape, dtype)
        if dtype != FLOAT32 and not (op.moves_only and dtype == BOOL):
            raise InputError(f"bounds through {op.name} of {dtype} are not supported")
        return self._by_rule(op, operands, attributes, shape, position).typed(dtype)

    def _with_masks(
        self, op: Op, operands: Sequence[_Flow], attributes: Attributes, position: int
    ) -> _Flow:
        """Where an element is −∞, its step holds some finite number, and a mask says so."""
        finite = [operand.unmasked() for operand in operands]
        masks = [_mask_of(operand) for operand in operands]
        if op.bounded_as is Kind.SOFTMAX:
            return self.apply(op, finite, {**attributes, "masked": masks[0]}, position)
        adds = op.bounded_as is Kind.SIGNED_SUM and min(op.directions) > 0
        if not (op.moves_only or adds or op.bounded_as is Kind.CHOICE) or any(
            m is None for m in masks
        ):
            raise InputError(_ONLY_MASKS)
        masked = np.asarray(op.evaluate([m for m in masks if m is not None], attributes))
        return self.apply(op, finite, attributes, position).with_mask(masked)

    def _checked(self, flow: Any, shape: Shape, dtype: np.dtype) -> _Flow:
        if not isinstance(flow, _Flow) or (flow.shape, flow.dtype) != (shape, dtype):
            raise InputError("its steps do not give its shape and type")
        self.private.discard(flow.step)
        return flow

    def _by_rule(
        self, op: Op, flows: Sequence[_Flow], attributes: Attributes, shape: Shape, position: int
    ) -> _Flow:
        # With only constants to read, the op still rounds: its first operand plays the variable.
        numbers = [flow for flow in flows[: op.factors or None] if flow.dtype in (FLOAT32, BOOL)]
        all_constant = all(flow.constant is not None for flow in numbers)
        operands: list[Operand] = []
        sources: list[int] = []
        for flow in flows:
            if flow.dtype not in (FLOAT32, BOOL):
                operands.append(Operand(flow.shape, flow.constant))
            elif flow.constant is not None and (sources or not all_constant):
                operands.append(Operand(flow.shape, self._as_computed(flow.constant)))
            else:
                sources.append(self.computed(flow))
                operands.append(Operand(flow.shape, None, sources[-1]))
        if (make_rule := rule_maker(op)) is None:
            raise InputError(f"bounds through {op.name} are not supported")
        rule = make_rule(op, operands, attributes, shape, self._dtype)
        if rule.is_identity:
            return _Flow(self, shape, FLOAT32, sources[0])
        if rule.stage is not None:
            inner, reads, size = rule.stage
            sources[:reads] = [self.add(inner, tuple(sources[:reads]), (size,)).step]
        for place in rule.sign_inputs:
            # Then one split decides both a ReLU and its derivative.
            while self.steps[sources[place]].rule.keeps_positive:
                (sources[place],) = self.steps[sources[place]].sources
        for place in reversed(range(len(sources) * (position >= 0))):
            source, producer = sources[place], self.steps[sources[place]]
            merged = rule.absorb(place, producer.rule) if source in self.private else None
            if merged is not None:
                rule = merged
                sources[place : place + 1] = producer.sources
                self._absorbed.add(source)
        made = self.add(rule, tuple(sources), shape, position=position)
        if position >= 0:
            self.private.add(made.step)
        return made

    def _as_computed(self, constant: Array) -> Array:
        """Read-only, so that a rule can keep it without a copy."""
        if constant.dtype == self._dtype:
            return constant
        reserve(constant.size * self._dtype.itemsize)
        converted = constant.astype(self._dtype)
        converted.setflags(write=False)
        return converted

    def literal(self, values: Any, dtype: np.dtype) -> _Flow:
        """A number in an op's definition, such as √½. Only an execution rounds it."""
        array = np.asarray(values, np.float64 if dtype == FLOAT32 else dtype)
        if dtype != FLOAT32 or self._real or (array.astype(FLOAT32) == array).all():
            return _Flow(self, array.shape, dtype, array)
        bias = Bias(array.astype(self._dtype).ravel(), roundings=1)
        return self.add(Affine([], [bias], array.size, self._dtype), (), array.shape)

    def computed(self, flow: _Flow) -> int:
        if flow.masked is not None:
            raise InputError(_ONLY_MASKS)
        if flow.constant is None:
            return flow.step
        value = flow.constant.astype(self._dtype).ravel()
        return self.add(Copies([], [Bias(value)], value.size, self._dtype), (), flow.shape).step

    def add(
        self,
        rule: Rule,
        sources: tuple[int, ...],
        shape: Shape,
        context: tuple[int, ...] = (),
        *,
        always_rounds: bool = False,
        position: int = -1,
    ) -> _Flow:
        """A step that is no node gets a position after those of all the nodes."""
        step = Step(rule, sources, shape, position, context, always_rounds or not self._real)
        if position < 0:
            step = step._replace(start=self._spare(step.size))
        self.steps.append(step)
        return _Flow(self, shape, FLOAT32, len(self.steps) - 1)

    def _spare(self, count: int) -> int:
        self._spare_position += count
        return self._spare_position - count
