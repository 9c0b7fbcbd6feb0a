"""Kernels for the affine steps of a tape."""

from torchlean.search._engine._language import (
    BLOCK,
    Floats,
    Ints,
    Vectors,
    fma,
    kernel,
    lanes,
    unrolled,
)
from torchlean.search._engine._records import PANEL_FIELDS, Circuit, Tape


@kernel
def _multiply(
    vectors: Vectors,
    members: Ints,
    matrix: Floats,
    row_length: int,
    first: int,
    last: int,
    first_source: int,
    last_source: int,
) -> None:
    """Add matrix·sources to the members from `first` to before `last`."""
    for block in range(first, last, BLOCK):
        rows = [members[2 * min(block + k, last - 1) + 1] * row_length for k in unrolled(BLOCK)]
        totals = [lanes(0.0) for k in unrolled(BLOCK)]
        for source in range(first_source, last_source):
            operand, column = vectors[members[2 * source]], members[2 * source + 1]
            for k in unrolled(BLOCK):
                totals[k] = fma(operand, matrix[rows[k] + column], totals[k])
        for k in unrolled(BLOCK):
            if block + k < last:
                vectors[members[2 * (block + k)]] += totals[k]


@kernel
def sums_forward(c: Circuit, t: Tape, step: int) -> None:
    value = t.value
    for slot in range(t.first_slot[step], t.first_slot[step + 1]):
        value[slot] = lanes(t.bias[slot])
    for term in range(t.first_term[step], t.first_term[step + 1]):
        slot, source = t.term_slots[2 * term], t.term_slots[2 * term + 1]
        value[slot] = fma(value[source], t.term_weight[term], value[slot])
    for panel in range(t.first_panel[step], t.first_panel[step + 1]):
        which, outputs, inputs, end = [t.panels[PANEL_FIELDS * panel + k] for k in unrolled(4)]
        matrix, row_length = c.matrices[which], c.row_length[which]
        _multiply(value, t.members, matrix, row_length, outputs, inputs, inputs, end)


@kernel
def sums_backward(c: Circuit, t: Tape, step: int) -> None:
    coefficient = t.coefficient
    for term in range(t.first_term[step], t.first_term[step + 1]):
        slot, source = t.term_slots[2 * term], t.term_slots[2 * term + 1]
        coefficient[source] = fma(coefficient[slot], t.term_weight[term], coefficient[source])
    for panel in range(t.first_panel[step], t.first_panel[step + 1]):
        which, outputs, inputs, end = [t.panels[PANEL_FIELDS * panel + k] for k in unrolled(4)]
        matrix, row_length = c.matrices[which + 1], c.row_length[which + 1]
        _multiply(coefficient, t.members, matrix, row_length, inputs, end, outputs, inputs)
