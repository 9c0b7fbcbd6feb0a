"""What the kernels read and write."""

from dataclasses import dataclass

from torchlean.search._engine._language import Bytes, Floats, Ints, Matrices, Vectors, Words

INPUT, SUMS, RELU, PRODUCT, CURVE = range(5)
"""The kinds of step."""

KNOTS = 5
"""A curve's line for a hint is interpolated between those of so many evenly spaced hints."""
SIDE_TABLES = 2 * KNOTS + 3
"""For each side of a curve: slopes, offsets, and the first, default and last point of tangency."""
TABLES = 1, 0, 3, 6, 2 * SIDE_TABLES + 1
"""By kind, how many a step has after its slack. A curve's last is its gap."""

HINT, BEST, MEAN, SQUARE, DEFAULT = range(5)
STATE = 5
"""The vectors of a hint under ascent. A unit's tables follow them."""
LINE = STATE + TABLES[CURVE]
"""Where a curve's unit keeps the slope and the offset in use."""
UNIT_VECTORS = 0, 0, STATE + TABLES[RELU], STATE + TABLES[PRODUCT], LINE + 2

SIGN, POINT, RATE, PREVIOUS, GRADIENT = range(STATE, STATE + 5)
SEED_VECTORS = STATE + 5

PANEL_FIELDS = 4
"""Its matrix; then where its outputs start, where its inputs start, and where those end."""


@dataclass
class Circuit:
    """A program, element by element. Elements are numbered through all the steps.

    A sum has single terms, and panels: lists of inputs and outputs that one matrix joins. The
    operands of a nonlinear element are its terms.
    """

    kind: Ints
    first: Ints
    """Of each step's elements, and one more."""
    first_table: Ints
    position: Ints
    by_position: Ints
    """The nonlinear steps."""
    nonlinear_steps: int
    slope_column: Ints
    """Of each step's first element."""
    score_column: Ints
    """Of each element."""
    bias: Floats
    is_copy: Bytes
    """The element is its one term, which nothing else reads."""
    is_square: Bytes
    first_term: Ints
    source: Ints
    weight: Floats
    first_maker: Ints
    maker: Ints
    """The panels that have an element among their outputs."""
    first_panel: Ints
    panels: Ints
    members: Ints
    """Pairs: an element, and its row or column of the matrix."""
    matrices: Matrices
    """Each with a row for each output, and then with a row for each input."""
    row_length: Ints


@dataclass
class Relaxation:
    """The tables of a bound pass, as (boxes, elements)."""

    tables: Matrices
    stride: Ints
    """0 where all boxes share a row."""


@dataclass
class Tape:
    """The part of a circuit that one group of rows reaches, with one row in each lane.

    Each element has a slot. An active ReLU or a copy shares that of its source, and a dead ReLU has
    slot 0, whose value is 0. A unit is an input or an element that is relaxed.
    """

    last: int
    row: Ints
    runs: int
    """Of lanes that have the same box."""
    run_box: Ints
    run_lane: Floats
    state: Bytes
    state_words: Words
    """The same bytes, to pass over eight at a time."""
    slot: Ints
    is_live: Bytes
    """Of each panel."""

    slots: int
    first_slot: Ints
    step_of: Ints
    bias: Floats
    slack: Vectors
    coefficient: Vectors
    value: Vectors
    typical: Vectors
    """For each step, the mean size of its coefficients."""

    terms: int
    first_term: Ints
    term_slots: Ints
    term_weight: Floats

    panel_count: int
    first_panel: Ints
    panels: Ints
    member_count: int
    members: Ints

    units: int
    first_unit: Ints
    unit_element: Ints
    unit_slots: Ints
    """Its result and its two operands."""
    unit_vectors: Ints
    stored: int
    store: Vectors

    seed_slot: Ints
    """The backward pass starts from seeds: the objective's places, the cuts, and a probe."""
    seeds: Vectors
    spare: Vectors


@dataclass
class Work:
    """`Objectives` and their `Outcome`. Elements are a circuit's."""

    last: int
    box: Ints
    places: int
    elements: Ints
    weights: Floats
    depth: int
    cut_element: Ints
    cut_sign: Floats
    cut_point: Floats
    multipliers: Floats
    probes: int
    """1 if each row has one, and else 0."""
    probe_element: Ints
    probe_sign: Floats
    probe_end: Floats
    probe_size: Floats
    slope_columns: int
    slopes: Bytes

    iterations: int
    paces: Floats
    enough: float
    trifle: Floats
    useful_above: Floats

    bound: Floats
    rounding: Floats
    inputs: int
    on_inputs: Floats
    scoring: int
    other_side: float
    scores_by_case: int
    score_columns: int
    scores: Floats
    hints: int
    hint_count: Ints
    hint_position: Ints
    hint_value: Floats
