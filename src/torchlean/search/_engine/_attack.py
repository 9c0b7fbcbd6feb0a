"""Running the attack's kernel."""

import numpy as np

from torchlean._meter import ticking
from torchlean._types import Array
from torchlean.search._engine._descent import Descent
from torchlean.search._engine._driver import Engine, kernels
from torchlean.search._engine._language import LANES, vectors
from torchlean.search._engine._machine_code import Record
from torchlean.search._engine._records import Relaxation

_EFFORT = 2**20  # elements in one call, between two looks at the deadline


def descend(
    engine: Engine, members: Array, start: list[Array], sizes: Array, momentum: float
) -> Array:
    """The best point of each row. `start` has its box's two ends, its reach and its first point."""
    circuit, (rows, inputs) = engine.circuit.value, start[-1].shape
    # Tables of halves leave every ReLU unstable, and nothing else is read from them.
    halves, tables = np.full(np.diff(circuit.first).max(), 0.5, np.float32), circuit.first_table[-1]
    relaxation = Record(Relaxation([halves] * tables, np.zeros(tables, np.int32)))
    last, found = len(circuit.kind) - 1, np.empty((rows, inputs), np.float32)
    elements = np.where(members < 0, -1, circuit.first[last] + members).astype(np.int32)
    lower, upper, reach, point, direction, best = state = [vectors(inputs) for _ in range(6)]
    margin, box, at_once = vectors(1), np.zeros(LANES, np.int32), _EFFORT // len(circuit.bias) + 1
    with engine.bench(0) as bench:
        for first in range(0, rows, LANES):
            group = np.minimum(first + np.arange(LANES), rows - 1)
            for table, given in zip(state, start, strict=False):
                table[:] = np.broadcast_to(given, found.shape)[group].T
            direction[:], best[:], margin[:] = 0, point, np.inf
            own = Descent(
                last,
                box,
                members.shape[1],
                elements[group],
                momentum,
                sizes.astype(np.float32),
                lower,
                upper,
                reach,
                point,
                direction,
                best,
                margin,
            )
            records = engine.circuit, relaxation, bench.tape, Record(own)
            for turn in ticking(range(0, len(sizes), at_once)):
                end = min(turn + at_once, len(sizes))
                kernels()["descend"](*(record.address for record in records), turn, end)
            found[group] = best.T
    return found
