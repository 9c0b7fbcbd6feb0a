"""Recurrent cells, and their unrolling in time."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torchlean.nn._linear import linear
from torchlean.nn._shaping import unbind
from torchlean.runtime._functions import cat, stack
from torchlean.runtime._tensor import Tensor

WEIGHTS = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"

Transition: TypeAlias = Callable[..., tuple[Tensor, ...]]
"""From one step's projected input and the state to the next state, whose first part is output."""
Cell: TypeAlias = Callable[[Tensor, Tensor | None, Tensor | None], Transition]
"""From the state's weight, its bias and any projection."""
Product: TypeAlias = Callable[[Tensor, Tensor, Tensor | None], Tensor]
"""As `linear`."""


def elman(nonlinearity: str, weight: Tensor, bias: Tensor | None, _: Tensor | None) -> Transition:
    squash = getattr(Tensor, nonlinearity)
    return lambda x, h: (squash(x + linear(h, weight, bias)),)


def gru(
    weight: Tensor, bias: Tensor | None, _: Tensor | None, reset_after: bool = True
) -> Transition:
    sizes = [2 * weight.shape[1], weight.shape[1]]
    biases = [None, None] if bias is None else bias.split(sizes)
    of_gates, of_new = zip(weight.split(sizes), biases, strict=True)

    def step(x: Tensor, h: Tensor) -> tuple[Tensor]:
        gates, new = x.split(sizes, -1)
        reset, update = (gates + linear(h, *of_gates)).sigmoid().chunk(2, -1)
        past = reset * linear(h, *of_new) if reset_after else linear(reset * h, *of_new)
        new = (new + past).tanh()
        return (new + update * (h - new),)

    return step


def lstm(
    weight: Tensor, bias: Tensor | None, projection: Tensor | None, product: Product = linear
) -> Transition:
    def step(x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        enter, forget, new, leave = (x + product(h, weight, bias)).chunk(4, -1)
        c = forget.sigmoid() * c + enter.sigmoid() * new.tanh()
        h = leave.sigmoid() * c.tanh()
        return h if projection is None else linear(h, projection), c

    return step


def unrolled(
    cell: Cell,
    x: Tensor,
    starts: Sequence[Tensor],
    weights: Sequence[Sequence[Any]],
    directions: int,
    between: Callable[[Tensor], Tensor] = lambda x: x,
    product: Product = linear,
) -> tuple[Tensor, ...]:
    """The outputs for `x`, time first, and then each part of the last states.

    `starts` and `weights` have a row for each layer and direction; the latter's are `WEIGHTS`.
    """
    initial, final = list(zip(*map(unbind, starts), strict=True)), list[tuple[Tensor, ...]]()
    while len(final) < len(weights):
        x, runs = between(x) if final else x, []
        for order in (1, -1)[:directions]:
            inward, around, inward_bias, *rest = weights[len(final)]
            step, state, outputs = cell(around, *rest), initial[len(final)], []
            for projected in unbind(product(x, inward, inward_bias))[::order]:
                state = step(projected, *state)
                outputs.append(state[0])
            runs.append(stack(outputs[::order]))
            final.append(state)
        x = cat(runs, -1)
    return x, *(stack(part) for part in zip(*final, strict=True))
