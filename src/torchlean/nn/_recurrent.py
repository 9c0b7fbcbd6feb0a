"""RNN, GRU and LSTM. A traced graph holds one copy of the cell for each time step."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from torchlean.nn._checks import (
    require,
    require_between,
    require_choice,
    require_counts,
    require_shape,
)
from torchlean.nn._draws import uniform
from torchlean.nn._dropout import Dropout
from torchlean.nn._linear import linear
from torchlean.nn._module import Module
from torchlean.nn._shaping import unbind
from torchlean.runtime._functions import cat, stack, tensor, zeros
from torchlean.runtime._tensor import Tensor

Step: TypeAlias = Callable[..., tuple[Tensor, ...]]
"""From one step's projected input and the state to the next state, whose first part is output."""


class _Recurrence(Module):
    _gates: ClassVar[int]
    proj_size = 0

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        require_counts(self, input_size=input_size, hidden_size=hidden_size, num_layers=num_layers)
        require_between(self, 0, 1, dropout=dropout)
        require(self, self.proj_size < hidden_size, "proj_size must be less than hidden_size")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.bidirectional = bias, batch_first, bidirectional
        self._directions = ("", "_reverse") if bidirectional else ("",)
        self.layer_dropout = Dropout(dropout)
        rows, width = self._gates * hidden_size, self._state_sizes()[0]
        for layer in range(num_layers):
            columns = width * len(self._directions) if layer else input_size
            shapes: dict[str, Any] = {"weight_ih": (rows, columns), "weight_hh": (rows, width)}
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            shapes |= {"weight_hr": (width, hidden_size)} if self.proj_size else {}
            for direction in self._directions:
                for name, shape in shapes.items():
                    setattr(self, f"{name}_l{layer}{direction}", uniform(shape, hidden_size**-0.5))

    def _state_sizes(self) -> tuple[int, ...]:
        return (self.hidden_size,)

    @abstractmethod
    def _step(self, weight: Tensor, bias: Tensor | None, projection: Tensor | None) -> Step: ...

    def forward(self, input: Tensor, hx: Any = None) -> tuple[Tensor, Any]:
        """From (L, N, input_size), or (N, L, ·) if `batch_first`, or (L, ·), to the last layer's
        output at each step, and the last state of each layer and direction."""
        batched = input.ndim != 2
        swapped = batched and self.batch_first
        axes = ("N", "L") if swapped else ("L", "N")[: 1 + batched]
        require_shape(self, (*axes, self.input_size), input=input)
        x = input.transpose(0, 1) if swapped else input
        require(self, len(x) > 0, "the sequence is empty")
        initial, final = iter(self._initial(x._floating(), hx)), []
        for layer in range(self.num_layers):
            x = self.layer_dropout(x) if layer else x
            runs = [self._run(x, next(initial), layer, direction) for direction in self._directions]
            x = cat([outputs for outputs, _ in runs], -1)
            final += [state for _, state in runs]
        parts = tuple(stack(part) for part in zip(*final, strict=True))
        return x.transpose(0, 1) if swapped else x, parts if parts[1:] else parts[0]

    def _initial(self, x: Tensor, hx: Any) -> list[tuple[Tensor, ...]]:
        count = self.num_layers * len(self._directions)
        shapes = [(*x.shape[1:-1], size) for size in self._state_sizes()]
        if hx is None:
            return [tuple(zeros(shape, dtype=x.dtype) for shape in shapes)] * count
        is_pair = isinstance(hx, tuple | list) and len(hx) == 2
        require(self, is_pair or len(shapes) == 1, "hx must be a pair of h and c")
        parts = [tensor(part) for part in (hx if shapes[1:] else [hx])]
        for part, shape in zip(parts, shapes, strict=True):
            require_shape(self, (count, *shape), hx=part)
        return list(zip(*map(unbind, parts), strict=True))

    def _run(
        self, x: Tensor, state: tuple[Tensor, ...], layer: int, direction: str
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        def own(name: str) -> Any:
            return getattr(self, f"{name}_l{layer}{direction}", None)

        step = self._step(own("weight_hh"), own("bias_hh"), own("weight_hr"))
        order, outputs = -1 if direction else 1, []
        for projected in unbind(linear(x, own("weight_ih"), own("bias_ih")))[::order]:
            state = step(projected, *state)
            outputs.append(state[0])
        return stack(outputs[::order]), state


class RNN(_Recurrence):
    """An Elman network, with "tanh" or "relu"."""

    _gates = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        require_choice(self, ("tanh", "relu"), nonlinearity=nonlinearity)
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        )
        self.nonlinearity = nonlinearity

    def _step(self, weight: Tensor, bias: Tensor | None, projection: Tensor | None) -> Step:
        squash = getattr(Tensor, self.nonlinearity)
        return lambda x, h: (squash(x + linear(h, weight, bias)),)


class GRU(_Recurrence):
    """The reset gate acts after the state's product, as in PyTorch, or before it, as in the
    original paper."""

    _gates = 3

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        reset_after: bool = True,
    ) -> None:
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        )
        self.reset_after = reset_after

    def _step(self, weight: Tensor, bias: Tensor | None, projection: Tensor | None) -> Step:
        sizes = [2 * self.hidden_size, self.hidden_size]
        biases = [None, None] if bias is None else bias.split(sizes)
        of_gates, of_new = zip(weight.split(sizes), biases, strict=True)

        def step(x: Tensor, h: Tensor) -> tuple[Tensor]:
            gates, new = x.split(sizes, -1)
            reset, update = (gates + linear(h, *of_gates)).sigmoid().chunk(2, -1)
            past = reset * linear(h, *of_new) if self.reset_after else linear(reset * h, *of_new)
            new = (new + past).tanh()
            return (new + update * (h - new),)

        return step


class LSTM(_Recurrence):
    """Its state is a pair of h and c."""

    _gates = 4

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
    ) -> None:
        require_counts(self, 0, proj_size=proj_size)
        self.proj_size = proj_size
        super().__init__(
            input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional
        )

    def _state_sizes(self) -> tuple[int, ...]:
        return self.proj_size or self.hidden_size, self.hidden_size

    def _step(self, weight: Tensor, bias: Tensor | None, projection: Tensor | None) -> Step:
        def step(x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
            enter, forget, new, leave = (x + linear(h, weight, bias)).chunk(4, -1)
            c = forget.sigmoid() * c + enter.sigmoid() * new.tanh()
            h = leave.sigmoid() * c.tanh()
            return h if projection is None else linear(h, projection), c

        return step
