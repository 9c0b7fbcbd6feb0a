"""Reading ONNX's RNN, GRU and LSTM, unrolled into the steps of their definitions.

A gate's products and biases are added so that they count as the terms of one sum, in any order.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import add

import numpy as np

from torchlean._errors import InputError
from torchlean._limits import MAX_TIME_STEPS
from torchlean.formats._onnx_call import Call
from torchlean.ops._builder import Symbol
from torchlean.ops._value import concatenate

_ACTIVATIONS = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


class _Direction:
    def __init__(self, call: Call, kind: str, number: int, activations: list[str]) -> None:
        self.call, self.activations, self._gates = call, activations, _GATES[kind]
        self._inward, self._around = (
            [weight.T for weight in call.symbol(at)[number].chunk(self._gates)] for at in (1, 2)
        )
        self._biases = call.symbol(3)[number].chunk(2 * self._gates) if call.has(3) else []

    def total(self, gate: int, x: Symbol | None, state: Symbol | None) -> Symbol:
        """The terms of the input, if it is given, and those of the state."""
        pairs = [(x, self._inward, gate), (state, self._around, gate + self._gates)]
        given = [(value, weights[gate], at) for value, weights, at in pairs if value is not None]
        products = [value @ weight for value, weight, _ in given]
        return reduce(add, products + [self._biases[at] for _, _, at in given if self._biases])

    def apply(self, which: int, value: Symbol) -> Symbol:
        return value._op(self.activations[which])


def _rnn(cell: _Direction, x: Symbol, h: Symbol) -> list[Symbol]:
    return [cell.apply(0, cell.total(0, x, h))]


def _gru(cell: _Direction, x: Symbol, h: Symbol) -> list[Symbol]:
    update, reset = (cell.apply(0, cell.total(gate, x, h)) for gate in (0, 1))
    if cell.call.attributes.get("linear_before_reset"):
        candidate = cell.total(2, x, None) + reset * cell.total(2, None, h)
    else:
        candidate = cell.total(2, x, reset * h)
    return [(1 - update) * cell.apply(1, candidate) + update * h]


def _lstm(cell: _Direction, x: Symbol, h: Symbol, c: Symbol) -> list[Symbol]:
    inward, outward, forget = (cell.apply(0, cell.total(gate, x, h)) for gate in range(3))
    c = forget * c + inward * cell.apply(1, cell.total(3, x, h))
    return [outward * cell.apply(2, c), c]


def _read(kind: str, step: Callable[..., list[Symbol]], call: Call) -> list[int]:
    for name in ("clip", "input_forget", "layout", "activation_alpha", "activation_beta"):
        if call.attributes.get(name):
            raise InputError(f"the attribute '{name}' is not supported")
    x, direction = call.symbol(), call.text("direction", "forward")
    if call.has(7) or (call.has(4) and (call.integer_value(4) != x.shape[0]).any()):
        raise InputError("peepholes and sequences of different lengths are not supported")
    backwards = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}.get(
        direction
    )
    usual = _ACTIVATIONS[kind]
    names = [name.decode().lower() for name in call.attributes.get("activations", [])]
    if backwards is None or not set(names) <= {"relu", "sigmoid", "tanh"}:
        raise InputError("its direction or one of its activations is not supported")
    if x.shape[0] > MAX_TIME_STEPS:
        raise InputError(f"it has {x.shape[0]:,} time steps, and the limit is {MAX_TIME_STEPS:,}")
    call.builder.require_room(x.shape[1] * call.shape(2)[-1])
    zero = x._like(np.zeros((x.shape[1], call.shape(2)[-1])))
    sequences, finals = [], []
    for number, reverse in enumerate(backwards):
        cell = _Direction(call, kind, number, names[number * len(usual) :] or usual)
        given = (5, 6) if kind == "LSTM" else (5,)
        state = [call.symbol(at)[number] if call.has(at) else zero for at in given]
        outputs = {}
        for time in range(x.shape[0])[:: -1 if reverse else 1]:
            state = step(cell, x[time], *state)
            outputs[time] = state[0][None, None]
        sequences.append(concatenate([outputs[time] for time in sorted(outputs)]))
        finals.append([item[None] for item in state])
    joined = [concatenate(sequences, 1), *map(concatenate, zip(*finals, strict=True))]
    return [item.index for item in joined]


read_rnn = partial(_read, "RNN", _rnn)
read_gru = partial(_read, "GRU", _gru)
read_lstm = partial(_read, "LSTM", _lstm)
