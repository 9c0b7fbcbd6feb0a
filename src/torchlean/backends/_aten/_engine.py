"""The provider's entry points. One op is run as a graph of one node, so both modes share code."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from torchlean._errors import InputError, describe
from torchlean._types import Shape
from torchlean.backends._aten import _layout, _normalization, _pointwise, _products, _spatial, _sums
from torchlean.backends._aten._calls import Lowering, Pending
from torchlean.backends._aten._device import TORCH_TYPES, Device, OnDevice
from torchlean.backends._aten._script import Script
from torchlean.backends._native._kernel import Kernel
from torchlean.backends._plan import Plan
from torchlean.ir._graph import Graph, Node
from torchlean.ops._op import OPS, Attributes, Op
from torchlean.storage._scalars import DType
from torchlean.storage._storage import Storage

_FAMILIES = (_pointwise, _layout, _products, _sums, _normalization, _spatial)
RULES = {op: rule for family in _FAMILIES for op, rule in family.RULES.items()}


class Engine:
    """`hosted` are the ops that the profile gives to NumPy kernels."""

    def __init__(self, device: str, hosted: Mapping[str, Kernel]) -> None:
        self._device = Device(device)
        self._hosted = {"custom": OPS["custom"].evaluate, **hosted}
        self._single = lru_cache(maxsize=2048)(self._lower_one)

    def holds(self, dtype: DType) -> bool:
        return dtype in TORCH_TYPES

    def upload(self, storage: Storage, shape: Shape) -> Storage:
        tensor = self._device.tensor(storage, shape)
        return OnDevice(tensor, np.dtype(storage.dtype), self._device.name)

    def run(
        self, op: Op, operands: Sequence[Storage], shapes: Sequence[Shape], attributes: Attributes
    ) -> Storage:
        dtypes = tuple([operand.dtype for operand in operands])
        program, dtype = self._single(op.name, tuple(shapes), dtypes, tuple(attributes.items()))
        (result,) = _run(program, list(map(self._device.tensor, operands, shapes)))
        return OnDevice(result, dtype, self._device.name)

    def compile(self, graph: Graph, carried: int) -> Plan:
        lowering = Lowering(self._device, RULES, self._hosted)
        terms: list[Pending] = []
        for index, node in enumerate(graph.nodes):
            if index in graph.values:
                terms.append(lowering.constant(np.asarray(graph.values[index], order="C")))
            elif node.inputs:
                operands = [terms[parent] for parent in node.inputs]
                terms.append(lowering.apply(node.op, operands, node.attributes))
            else:
                terms.append(lowering.input(node.shape, np.dtype(node.dtype)))
        program = Script(lowering, [terms[index].call for index in graph.outputs])
        return _Replayed(program, self._device, graph, carried)

    def _lower_one(
        self, op: str, shapes: Sequence[Shape], dtypes: Sequence[DType], attributes: Any
    ) -> tuple[Script, Any]:
        lowering = Lowering(self._device, RULES, self._hosted)
        operands = list(map(lowering.input, shapes, dtypes))
        result = lowering.apply(op, operands, dict(attributes))
        return Script(lowering, [result.call]), result.dtype


class _Replayed(Plan):
    def __init__(self, program: Script, device: Device, graph: Graph, carried: int) -> None:
        self._program, self._device, self._carried = program, device, carried
        self._inputs = [graph.nodes[index] for index in graph.inputs]
        self._outputs = [graph.nodes[index] for index in graph.outputs[carried:]]
        self._state: list[torch.Tensor] = []
        self._next = self._state

    def load(self, state: Sequence[Storage]) -> None:
        self._state = self._next = _row_major(self._tensors(state, self._inputs[: self._carried]))

    def run(self, inputs: Sequence[Storage]) -> list[Storage]:
        self._next = self._state
        given = self._tensors(inputs, self._inputs[self._carried :])
        with torch.inference_mode():
            results = _run(self._program, self._state + given)
            self._next = _row_major(results[: self._carried])
        return self._storages(results[self._carried :], self._outputs)

    def commit(self) -> None:
        self._state = self._next

    def state(self) -> list[Storage]:
        return self._storages(self._state, self._inputs[: self._carried])

    def _tensors(self, storages: Sequence[Storage], nodes: Sequence[Node]) -> list[torch.Tensor]:
        return [self._device.tensor(s, node.shape) for s, node in zip(storages, nodes, strict=True)]

    def _storages(self, tensors: Sequence[torch.Tensor], nodes: Sequence[Node]) -> list[Storage]:
        pairs = zip(tensors, nodes, strict=True)
        return [OnDevice(tensor, np.dtype(node.dtype), self._device.name) for tensor, node in pairs]


def _row_major(state: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Strides choose kernels, and so bits: state must be the same after a checkpoint as before."""
    return [tensor.contiguous() for tensor in state]


def _run(program: Script, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    try:
        return program(inputs)
    except NotImplementedError as error:  # such as an order on complex numbers
        raise InputError(f"aten cannot run this: {describe(error)}") from None
