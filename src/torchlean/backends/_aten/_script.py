"""Calls made ready to run many times."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import getitem
from typing import Any

import torch

from torchlean.backends._aten._calls import WANTED, Call, Lowering
from torchlean.backends._aten._settings import full_precision


class Script:
    """Each value is dropped at its last use, or overwritten by it."""

    def __init__(self, lowering: Lowering, outputs: Sequence[Call]) -> None:
        inputs, order = lowering.inputs, lowering.needed_for(outputs)
        self._has_products = any(call.is_product for call in order)
        self._table: list[Any] = [None] * len(inputs)
        places = {call: at for at, call in enumerate(inputs)}

        def place(item: Any) -> int:
            if not isinstance(item, Call):
                self._table.append(item)
                return len(self._table) - 1
            if item not in places:
                places[item] = place(item.constant)
            return places[item]

        last_use = {parent: at for at, call in enumerate(order) for parent in call.parents}
        last_use |= dict.fromkeys(outputs, len(order))
        memory_until: dict[Call, int] = defaultdict(int)
        for call, at in last_use.items():
            memory_until[_owner(call)] = max(memory_until[_owner(call)], at)
        picked = {call.arguments for call in order if call.function is getitem}
        self._steps: list[tuple[Callable[..., Any], list[int], int, list[int]]] = []
        for at, call in enumerate(order):
            wanted = [(call, item) in picked for item in range(3)]
            reads = [place(wanted if item is WANTED else item) for item in call.arguments]
            dead = [places[parent] for parent in set(call.parents) if last_use[parent] == at]
            function = _cheapest(call, {p for p in call.parents if memory_until[_owner(p)] == at})
            self._steps.append((function, reads, place(call), dead))
        self._outputs = [place(call) for call in outputs]

    def __call__(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        if torch._C._is_any_autocast_enabled():
            with torch._C._DisableAutocast():
                return self._run_precisely(inputs)
        return self._run_precisely(inputs)

    def _run_precisely(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        if not self._has_products:
            return self._run(inputs)
        with full_precision:
            return self._run(inputs)

    def _run(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        values = self._table.copy()
        values[: len(inputs)] = inputs
        read = values.__getitem__
        for function, reads, result, dead in self._steps:
            values[result] = function(*map(read, reads))
            for at in dead:
                values[at] = None
        return [values[at] for at in self._outputs]


def _owner(call: Call) -> Call:
    """The call that allocated this one's memory."""
    while call.aliases:
        call = call.arguments[0]
    return call


def _writable(call: Call) -> bool:
    while call.aliases and call.dense:
        call = call.arguments[0]
    return call.dense and call.function is not None


def _cheapest(call: Call, dying: set[Call]) -> Callable[..., Any]:
    for position, function in call.in_place.items():
        target = call.arguments[position]
        fits = (target.shape, target.dtype) == (call.shape, call.dtype)
        alone = all(p is target or _owner(p) is not _owner(target) for p in call.parents)
        if target in dying and fits and alone and _writable(target):
            return function
    assert call.function is not None
    return call.function
