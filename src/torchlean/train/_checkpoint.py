"""All that a run needs to go on as if it had not stopped."""

from array import array
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes
from torchlean._types import Array
from torchlean.runtime._cell import Cell
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import FLOAT64, INT64, type_name
from torchlean.train._log import TrainLog
from torchlean.train._tensor_files import CHECKPOINT, decode_tensors, is_checkpoint, write_tensors
from torchlean.train._update import Update
from torchlean.train._upstream import decode_upstream

MODEL = "model."
_LOSSES = "log.loss"


@dataclass
class History:
    seed: int
    losses: "array[float]" = field(default_factory=lambda: array("d"))
    """One for each step, so their number is that of the steps taken."""
    evaluations: dict[int, dict[str, float]] = field(default_factory=dict)

    def log(self) -> TrainLog:
        count = len(self.losses)
        log = TrainLog(steps=list(range(1, count + 1)), series={"loss": self.losses.tolist()})
        for step, values in self.evaluations.items():
            for name, value in values.items():
                if name not in log.series:
                    log.series[name] = [np.nan] * count
                log.series[name][step - 1] = value
        return log


def write_checkpoint(path: FilePath, update: Update, history: History) -> None:
    tensors = {name: cell.value for name, cell in _cells(update).items()}
    tensors[_LOSSES] = tensor(np.array(history.losses, FLOAT64))
    header = {"optimizer": type(update.optimizer).__name__, "seed": history.seed}
    write_tensors(path, CHECKPOINT, tensors, **header, evaluations=history.evaluations)


def read_checkpoint(path: FilePath, update: Update) -> tuple[dict[Cell, Tensor], History]:
    """What to assign. Nothing is converted: that would not be the same run."""
    data = read_bytes(path)
    with located(path):
        arrays, header = decode_tensors(data) if decode_upstream(data) is None else ({}, {})
        if not is_checkpoint(header):
            raise InputError("it holds only weights, not a run; read it with load_weights")
        theirs, ours = header.get("optimizer"), type(update.optimizer).__name__
        if theirs != ours:
            raise InputError(f"it was trained with {theirs}, not {ours}")
        history, cells = _history(header, arrays.pop(_LOSSES, None)), _cells(update)
        if missing := [name for name in cells if name not in arrays]:
            raise InputError(f"it does not fit: it has no '{missing[0]}'")
        if unknown := sorted(name for name in arrays if name not in cells):
            raise InputError(f"it does not fit: there is no place for its '{unknown[0]}'")
        for name, cell in cells.items():
            found, wanted = (f"{type_name(t.dtype)} {list(t.shape)}" for t in (arrays[name], cell))
            if found != wanted:
                raise InputError(f"it does not fit: its '{name}' is {found}, not {wanted}")
    values = {cell: tensor(arrays[name]) for name, cell in cells.items()}
    return values | {update.counter: tensor(len(history.losses), INT64)}, history


def read_history(path: FilePath) -> History:
    arrays, header = decode_tensors(read_bytes(path))
    return _history(header, arrays.get(_LOSSES))


def _cells(update: Update) -> dict[str, Cell]:
    cells = {MODEL + name: cell for name, cell in update.model._named_cells().items()}
    for name, cell in update.parameters.items():
        cells |= {f"optimizer.{name}.{slot}": own for slot, own in update.slots[cell].items()}
    return cells


def _history(header: dict[str, Any], losses: Array | None) -> History:
    damaged = InputError("its seed or its log is damaged")
    seed = header.get("seed")
    if losses is None or losses.ndim != 1 or type(seed) is not int or seed < 0:
        raise damaged
    try:
        history = History(seed, array("d", losses.tolist()))
        for step, values in header["evaluations"].items():
            history.evaluations[int(step)] = {name: float(v) for name, v in values.items()}
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise damaged from None
    if not all(0 < step <= len(losses) for step in history.evaluations):
        raise damaged
    return history
