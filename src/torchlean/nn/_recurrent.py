"""RNN, GRU and LSTM. A traced graph holds one copy of the cell for each time step."""

from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

from torchlean.nn._cells import WEIGHTS, Cell, elman, gru, lstm, unrolled
from torchlean.nn._checks import (
    require,
    require_choice,
    require_counts,
    require_shape,
    require_share,
)
from torchlean.nn._draws import uniform
from torchlean.nn._dropout import Dropout
from torchlean.nn._module import Module
from torchlean.runtime._functions import tensor, zeros
from torchlean.runtime._tensor import Tensor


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
        require_share(self, dropout=dropout)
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
    def _cell(self) -> Cell: ...

    def forward(self, input: Tensor, hx: Any = None) -> tuple[Tensor, Any]:
        """From (L, N, input_size), or (N, L, ·) if `batch_first`, or (L, ·), to the last layer's
        output at each step, and the last state of each layer and direction."""
        batched = input.ndim != 2
        swapped = batched and self.batch_first
        axes = ("N", "L") if swapped else ("L", "N")[: 1 + batched]
        require_shape(self, (*axes, self.input_size), input=input)
        x = input.transpose(0, 1) if swapped else input
        require(self, len(x) > 0, "the sequence is empty")
        weights = [
            [getattr(self, f"{name}_l{layer}{direction}", None) for name in WEIGHTS]
            for layer in range(self.num_layers)
            for direction in self._directions
        ]
        starts, directions = self._initial(x._floating(), hx), len(self._directions)
        x, *parts = unrolled(self._cell(), x, starts, weights, directions, self.layer_dropout)
        return x.transpose(0, 1) if swapped else x, tuple(parts) if parts[1:] else parts[0]

    def _initial(self, x: Tensor, hx: Any) -> list[Tensor]:
        count = self.num_layers * len(self._directions)
        shapes = [(*x.shape[1:-1], size) for size in self._state_sizes()]
        if hx is None:
            return [zeros(count, *shape, dtype=x.dtype) for shape in shapes]
        is_pair = isinstance(hx, tuple | list) and len(hx) == 2
        require(self, is_pair or len(shapes) == 1, "hx must be a pair of h and c")
        parts = [tensor(part) for part in (hx if shapes[1:] else [hx])]
        for part, shape in zip(parts, shapes, strict=True):
            require_shape(self, (count, *shape), hx=part)
        return parts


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

    def _cell(self) -> Cell:
        return partial(elman, self.nonlinearity)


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

    def _cell(self) -> Cell:
        return partial(gru, reset_after=self.reset_after)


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

    def _cell(self) -> Cell:
        return lstm
