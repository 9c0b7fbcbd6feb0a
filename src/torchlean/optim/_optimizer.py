"""What all optimizers share."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from torchlean._allowed import NOT_NEGATIVE, Range
from torchlean._errors import InputError, located
from torchlean.runtime._functions import complex as from_parts
from torchlean.runtime._functions import full
from torchlean.runtime._tensor import Tensor
from torchlean.runtime._trees import leaves, matching, updated
from torchlean.storage._scalars import FLOAT64, DType, convert, is_discrete, kind, type_name

Rate: TypeAlias = float | Callable[[int], float]
Slots: TypeAlias = dict[str, Tensor]
"""What an optimizer remembers of one parameter, under PyTorch's names."""
Setting: TypeAlias = tuple[str, Any, Range]


class State(NamedTuple):
    steps: int
    slots: list[Slots]


@dataclass(frozen=True)
class Optimizer(ABC):
    """A rule for updating parameters. It holds no state, so any number of runs can share one.

    `lr` is a number, or a function of the number of steps taken.
    """

    lr: Rate = 1e-3

    _by_parts: ClassVar[bool] = True
    """A complex number counts as two real ones."""

    def __post_init__(self) -> None:
        self._check(None)

    def init(self, parameters: Any) -> State:
        """The state before the first step, for a module, or tensors nested in any way."""
        return State(0, self._first_slots(leaves(parameters)))

    def step(self, parameters: Any, gradients: Any, state: State) -> tuple[Any, State]:
        """The next parameters and state. A module is updated in place, and returned."""
        values = leaves(parameters)
        with located("the gradients"):
            slopes = matching(gradients, parameters)
        if len(state.slots) != len(values) or any(
            {name: slot.shape for name, slot in slots.items()}
            != dict.fromkeys(self._slots(), value.shape)
            for slots, value in zip(state.slots, values, strict=True)
        ):
            raise InputError("the state is of another optimizer, or of other parameters")
        slots = [dict(item) for item in state.slots]
        new = self._apply(values, slopes, slots, self._coefficients(state.steps))
        return updated(parameters, new), State(state.steps + 1, slots)

    @abstractmethod
    def _settings(self) -> Iterator[Setting]:
        """Those to check, besides `lr`."""

    def _slots(self) -> dict[str, float]:
        """Each with the value that it starts from."""
        return {}

    def _scalars(self, lr: float, step: int) -> tuple[float, ...]:
        """All that changes from step to step. It is computed on the host, in float64."""
        return (lr,)

    @abstractmethod
    def _update(self, value: Tensor, grad: Tensor, slots: Slots, scalars: list[Tensor]) -> Tensor:
        """The parameter's next value. It replaces the entries of `slots` with theirs."""

    def _is_ours(self) -> bool:
        """Whether an update runs none of the user's code, which might read values or keep state."""
        hooks = (value for name, value in vars(self).items() if name != "lr")
        return type(self).__module__.startswith("torchlean.") and not any(map(callable, hooks))

    def _rate(self, step: int) -> float:
        if not callable(self.lr):
            return self.lr
        rate = self.lr(step)
        if not (type(rate) is float and 0 <= rate < math.inf):
            NOT_NEGATIVE.require(f"lr({step})", rate)
        return rate

    def _check(self, dtype: DType | None) -> None:
        """With `dtype`, each setting must also hold after rounding to that type."""
        rate = [] if callable(self.lr) and dtype is None else [("lr", self._rate(0), NOT_NEGATIVE)]
        for name, value, allowed in itertools.chain(rate, self._settings()):
            allowed.require(name, value)
            if isinstance(dtype, np.dtype):
                rounded = convert(value, dtype).real
                if not allowed.holds(float(rounded)):
                    became = f"{value!r} rounds to {rounded} in {rounded.dtype}"
                    raise InputError(f"{name} must be {allowed.wording}, but {became}")

    def _first_slots(self, values: Sequence[Tensor]) -> list[Slots]:
        for dtype in dict.fromkeys(value.dtype for value in values):
            if is_discrete(dtype):
                raise InputError(f"a parameter of {type_name(dtype)} cannot be trained")
            self._check(dtype)
        return [
            {
                name: full(v.shape, start * (1 + 1j) if kind(v.dtype) == "c" else start, v.dtype)
                for name, start in self._slots().items()
            }
            for v in values
        ]

    def _coefficients(self, step: int) -> Tensor:
        """As one vector: each input of a replayed graph costs time."""
        return Tensor._around(np.array(self._scalars(self._rate(step), step), FLOAT64), FLOAT64)

    def _apply(
        self,
        values: Sequence[Tensor],
        grads: Sequence[Tensor],
        slots: Sequence[Slots],
        coefficients: Tensor,
    ) -> list[Tensor]:
        rounded: dict[DType, list[Tensor]] = {}

        def update(value: Tensor, grad: Tensor, own: Slots) -> Tensor:
            if kind(value.dtype) == "c" and self._by_parts:
                reals = {name: slot.real for name, slot in own.items()}
                imags = {name: slot.imag for name, slot in own.items()}
                parts = update(value.real, grad.real, reals), update(value.imag, grad.imag, imags)
                own.update({name: from_parts(reals[name], imags[name]) for name in own})
                return from_parts(*parts)
            if value.dtype not in rounded:
                rounded[value.dtype] = list(coefficients.to(value.dtype))
            return self._update(value, grad, own, rounded[value.dtype])

        return [update(*triple) for triple in zip(values, grads, slots, strict=True)]


def decayed(grad: Tensor, value: Tensor, weight_decay: float) -> Tensor:
    """With the gradient of the L2 penalty."""
    return grad + weight_decay * value if weight_decay else grad


def average(slots: Slots, name: str, new: Tensor, keep: float) -> Tensor:
    """Move an exponential moving average on, and return it."""
    slots[name] = keep * slots[name] + (1 - keep) * new
    return slots[name]


def squared_norm(value: Tensor) -> Tensor:
    return (value * value.conj()).real.sum()


def clipped(grads: Sequence[Tensor], max_norm: float) -> list[Tensor]:
    """As PyTorch's `clip_grad_norm_`."""
    first, *rest = map(squared_norm, grads)
    scale = (max_norm / (sum(rest, first).sqrt() + 1e-6)).clamp(max=1)
    return [grad * scale.to(grad.dtype) for grad in grads]
