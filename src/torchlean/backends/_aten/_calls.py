"""From ops to calls of PyTorch. Equal calls are made once, which is how results are shared."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np

from torchlean._types import Array, Shape
from torchlean.backends._aten._device import Device, download
from torchlean.backends._native._kernel import Kernel
from torchlean.ops._op import OPS, Attributes
from torchlean.ops._value import Value
from torchlean.storage._scalars import DType, convert


@dataclass(eq=False)
class Call:
    """A function of other calls and of fixed arguments. Without one, an input or a constant."""

    function: Callable[..., Any] | None
    arguments: tuple[Any, ...] = ()
    shape: Shape = ()
    dtype: Any = None
    aliases: bool = False
    """Its result may share memory with its first argument."""
    dense: bool = True
    """Its result covers that memory once, so that it could be written to."""
    in_place: Mapping[int, Callable[..., Any]] = field(default_factory=dict)
    """By position, functions that give the same bits in that argument's memory."""
    is_product: bool = False
    """PyTorch's switches for precision apply to it."""
    constant: Any = None

    @property
    def parents(self) -> list["Call"]:
        return [item for item in self.arguments if isinstance(item, Call)]


WANTED = object()
"""An argument that becomes a list: whether each of the call's three results is used."""


class Pending(Value):
    """A call's result, on which a composite op's definition can be run."""

    __slots__ = ("call", "dtype", "lowering", "shape")

    def __init__(self, lowering: "Lowering", call: Call) -> None:
        self.lowering, self.call, self.shape, self.dtype = lowering, call, call.shape, call.dtype

    def _emit(self, op: str, operands: Sequence[Self], attributes: Mapping[str, Any]) -> Any:
        return self.lowering.apply(op, operands, attributes)

    def _constant(self, values: Any, dtype: DType) -> Any:
        return self.lowering.constant(convert(values, dtype))


class Site:
    """One application of an op, as its rule sees it."""

    def __init__(
        self, lowering: "Lowering", attributes: Attributes, shape: Shape, dtype: DType
    ) -> None:
        self.lowering, self.attributes, self.shape, self.dtype = lowering, attributes, shape, dtype

    def __getitem__(self, name: str) -> Any:
        return self.attributes[name]

    def call(self, function: Callable[..., Any], *arguments: Any, **facts: Any) -> Pending:
        """`facts` are fields of `Call`. The shape and the type are the op's, unless given."""
        facts = {"shape": self.shape, "dtype": self.dtype} | facts
        return self.lowering.call(function, arguments, facts)

    def view(self, function: Callable[..., Any], *arguments: Any, **facts: Any) -> Pending:
        return self.call(function, *arguments, **{"aliases": True, "dense": False} | facts)


Rule: TypeAlias = Callable[..., Pending | None]
"""From a Site and the operands to the result; None leaves the op to its definition."""


class Lowering:
    def __init__(
        self, device: Device, rules: Mapping[str, Rule], hosted: Mapping[str, Kernel]
    ) -> None:
        self.device, self._rules, self._hosted = device, rules, hosted
        self._calls: dict[Any, Call] = {}
        self.inputs: list[Call] = []
        self.shared: dict[Any, Any] = {}
        """What a forward op's rule leaves for the rules of its backward ops."""

    def input(self, shape: Shape, dtype: DType) -> Pending:
        self.inputs.append(Call(None, (), shape, dtype))
        return Pending(self, self.inputs[-1])

    def needed_for(self, outputs: Sequence[Call]) -> list[Call]:
        """The calls to make, in the order of their ops."""
        needed = set(outputs)
        for call in reversed(self._calls.values()):
            if call in needed:
                needed.update(call.parents)
        return [call for call in self._calls.values() if call.function and call in needed]

    def constant(self, array: Array) -> Pending:
        made = Call(None, (), array.shape, array.dtype, constant=self.device.upload(array))
        if array.size == 1:
            made = self._calls.setdefault((array.tobytes(), array.dtype, array.shape), made)
        return Pending(self, made)

    def call(
        self, function: Callable[..., Any], arguments: Sequence[Any], facts: dict[str, Any]
    ) -> Pending:
        given = tuple(item.call if isinstance(item, Pending) else item for item in arguments)
        return Pending(
            self, self._calls.setdefault((function, given), Call(function, given, **facts))
        )

    def apply(self, name: str, operands: Sequence[Pending], attributes: Attributes) -> Pending:
        op = OPS[name]
        shape = op.shape([operand.shape for operand in operands], attributes)
        dtype = op.dtype([operand.dtype for operand in operands], attributes)
        site, rule = Site(self, attributes, shape, dtype), self._rules.get(name)
        if name in self._hosted:
            return on_host(site, self._hosted[name], operands)
        result = None if rule is None else rule(site, *operands)
        if result is None:
            result = op.expand(operands, attributes)
        if result is None:
            raise NotImplementedError(f"aten has no kernel for {name}")
        return result


def on_host(site: Site, kernel: Kernel, operands: Sequence[Pending]) -> Pending:
    """A NumPy kernel: its operands are downloaded and its result uploaded."""
    device, attributes = site.lowering.device, site.attributes

    def run(*tensors: Any) -> Any:
        arrays = [download(tensor) for tensor in tensors]
        for array in arrays:
            array.setflags(write=False)
        return device.upload(np.array(kernel(arrays, attributes), order="C"))

    return site.call(run, *operands, dense=False)  # an uploaded number is shared
