"""One training step, as functions that read and assign cells. Both execution modes run these."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np

from torchlean._errors import InputError
from torchlean.nn._module import Module
from torchlean.optim._optimizer import Optimizer, clipped
from torchlean.runtime._cell import Cell, holding
from torchlean.runtime._derivatives import value_and_grad
from torchlean.runtime._functions import tensor, where, zeros
from torchlean.runtime._fused import Fused
from torchlean.runtime._noise import drawing
from torchlean.runtime._recording import LISTENERS
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import FLOAT32, INT64, DType, same_type
from torchlean.train._batches import NOISE, Form
from torchlean.train._objective import Objective

Loss: TypeAlias = Callable[..., Any] | Objective


class Update:
    def __init__(
        self, model: Module, loss: Loss, optimizer: Optimizer, max_norm: float | None
    ) -> None:
        self.model, self.loss, self.optimizer, self._max_norm = model, loss, optimizer, max_norm
        self.counter = Cell.around(zeros(dtype=INT64))
        """Of steps. It changes together with the weights, whatever interrupts a step."""
        self.seed = 0
        self.parameters: dict[str, Cell] = {}
        self.slots: dict[Cell, dict[str, Cell]] = {}
        self._types: dict[Cell, DType] = {}
        self._sums: dict[Cell, Cell] = {}
        self._advance = Fused(self._advanced) if optimizer._is_ours() else self._advanced

    def follow_model(self) -> bool:
        """Whether the parameters are others. A new or thawed one starts with a fresh state."""
        named = {name: c for name, c in self.model._named_cells().items() if c.trainable}
        if not named:
            raise InputError("the model has no parameters to train")
        types = {cell: cell.dtype for cell in named.values()}
        new = [cell for cell in types if not same_type(self._types.get(cell, object), cell.dtype)]
        first = self.optimizer._first_slots([cell.value for cell in new])
        for cell, slots in zip(new, first, strict=True):
            self.slots[cell] = {name: Cell.around(value) for name, value in slots.items()}
        changed = bool(new) or list(types) != list(self._types)
        if changed:
            self.slots, self._sums = {cell: self.slots[cell] for cell in types}, {}
        self.parameters, self._types = named, types
        return changed

    def measure(self, x: Any, y: Any, first_row: Tensor | int = 0) -> tuple[Tensor, Any]:
        """The loss, and the model's output unless an Objective keeps it to itself."""
        with self.drawing(first_row):
            if isinstance(self.loss, Objective):
                return self.loss(self.model, x, y, self.counter.value), None
            output = self.predict(x)
            return self.loss(output) if y is None else self.loss(output, y), output

    def drawing(self, first_row: Tensor | int = 0) -> AbstractContextManager[None]:
        """Each draw without a seed has a key of its own, which a resumed run finds again."""
        draws = itertools.count()

        def next_key() -> Tensor:
            random = np.random.default_rng([self.seed, NOISE, next(draws)])
            start, by_step, by_row = (random.integers(2**62, size=3) * 2 + 1).tolist()
            key: Tensor = start + self.counter.value * by_step + tensor(first_row) * by_row
            return key

        return drawing(next_key)

    def predict(self, x: Any) -> Any:
        return self.model(*x) if isinstance(x, tuple) else self.model(x)

    def whole(self, form: Form, coefficients: Tensor, *batch: Tensor) -> Tensor:
        loss, grads = self._differentiated(form, batch)
        self._descend(grads, coefficients)
        return loss

    def prepare_sums(self) -> None:
        if not self._sums:
            self._sums = {c: Cell.around(zeros(c.shape, dtype=c.dtype)) for c in self.slots}

    def part(self, form: Form, first_row: Tensor, share: Tensor, *batch: Tensor) -> Tensor:
        """Add a share of the gradient to the sums."""
        loss, grads = self._differentiated(form, batch, first_row)
        for total, grad in zip(self._sums.values(), grads, strict=True):
            total.value = where(first_row == 0, 0, total.value) + share.to(grad.dtype) * grad
        return loss

    def finish(self, _: None, coefficients: Tensor, loss: Tensor) -> Tensor:
        self._descend([total.value for total in self._sums.values()], coefficients)
        return loss

    def _differentiated(
        self, form: Form, batch: Sequence[Tensor], first_row: Tensor | int = 0
    ) -> tuple[Tensor, list[Tensor]]:
        def followed(values: list[Tensor]) -> Tensor:
            with holding(self.slots, values):
                loss, _ = self.measure(*form.split(batch), first_row)
            if isinstance(loss, Tensor) and not LISTENERS.tapes[-1].follows([loss], FLOAT32):
                raise InputError("the loss does not depend on the model's parameters")
            if len({cell for _, cell in self.model._all_cells() if cell.trainable}) != len(values):
                raise InputError("the model made parameters as it ran; make them in __init__")
            return loss

        loss, grads = value_and_grad(followed)([cell.value for cell in self.slots])
        return loss, grads

    def _descend(self, grads: list[Tensor], coefficients: Tensor) -> None:
        cells = [
            self.counter,
            *self.slots,
            *(c for own in self.slots.values() for c in own.values()),
        ]
        new = self._advance([coefficients, *grads, *[cell.value for cell in cells]])
        for cell, value in zip(cells, new, strict=True):
            cell.value = value

    def _advanced(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The next counter, parameters and slots, from the coefficients, gradients and those."""
        given = iter(inputs)
        coefficients, grads = next(given), [next(given) for _ in self.slots]
        counter, values = next(given), [next(given) for _ in self.slots]
        slots = [{name: next(given) for name in own} for own in self.slots.values()]
        if self._max_norm is not None:
            grads = clipped(grads, self._max_norm)
        new = self.optimizer._apply(values, grads, slots, coefficients)
        kept = zip(self.slots.values(), slots, strict=True)
        return [counter + 1, *new, *(found[name] for own, found in kept for name in own)]
