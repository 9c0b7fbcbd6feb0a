"""Spelling a program out as a circuit."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from torchlean._meter import reserve, ticking
from torchlean._types import Array
from torchlean.ops._shapes import numbered
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._bilinear import Bilinear
from torchlean.relaxation._convolution import Convolution
from torchlean.relaxation._flow import Settled
from torchlean.relaxation._maps import Collect, LinearMap, Pick, Product
from torchlean.relaxation._program import Program, Step
from torchlean.relaxation._relu import ReluRule
from torchlean.relaxation._rule import Rule
from torchlean.relaxation._smooth import Smooth
from torchlean.search._columns import score_columns, slope_columns
from torchlean.search._engine._records import CURVE, INPUT, PRODUCT, RELU, SUMS, TABLES, Circuit
from torchlean.search._windows import pixels_read

_SPARSE_SHARE = 0.2  # of a matrix: single terms cost about five times as much
_MOST_TERMS = 2**21  # of one matrix
_KINDS = {Affine: SUMS, Settled: SUMS, ReluRule: RELU, Bilinear: PRODUCT, Smooth: CURVE}


class Unsupported(Exception):
    """The program has a rule that only the plain pass knows."""


class _Terms(NamedTuple):
    output: Array
    source: Array
    weight: Array


class _Panels(NamedTuple):
    matrix: Array
    """(inputs, outputs)"""
    inputs: Array
    """(panels, inputs): the elements, or −1."""
    outputs: Array

    def as_terms(self) -> _Terms | None:
        """If that is the cheaper form."""
        entries = np.count_nonzero(self.matrix)
        is_thin = min(self.matrix.shape) == 1 or entries < _SPARSE_SHARE * self.matrix.size
        if not is_thin or entries * len(self.inputs) > _MOST_TERMS:
            return None
        row, column = np.nonzero(self.matrix)
        output, source = self.outputs[:, column], self.inputs[:, row]
        real = (output >= 0) & (source >= 0)
        weight = np.broadcast_to(self.matrix[row, column], real.shape)
        return _Terms(output[real], source[real], weight[real])


def kind_of(rule: Rule) -> int:
    """A subclass may have other tables or another envelope, but must bound as its parent does."""
    for known, kind in _KINDS.items():
        if isinstance(rule, known) and type(rule).backward is known.backward:
            return kind
    raise Unsupported


def _pieces(part: LinearMap) -> Iterator[_Terms | _Panels]:
    every = np.arange(part.weights.size if part.weights.ndim == 1 else 0)
    if isinstance(part, Pick):
        yield _Terms(every, part.index, part.weights)
    elif isinstance(part, Collect):
        yield _Terms(part.index, every, part.weights)
    elif isinstance(part, Product):
        yield from _of_product(part)
    elif isinstance(part, Convolution):
        yield from _of_convolution(part)
    else:
        from torchlean.relaxation._sparse import Sparse

        if not isinstance(part, Sparse):
            raise Unsupported
        lengths = np.diff(part.starts)
        yield _Terms(np.arange(len(lengths)).repeat(lengths), part.index, part.weights)


def _of_product(part: Product) -> Iterator[_Panels]:
    def laid_out(shape: tuple[int, ...], swap: bool) -> Array:
        return numbered((*shape[:-2], shape[-1], shape[-2])).mT if swap else numbered(shape)

    batch = np.broadcast_shapes(part.input_shape[:-2], part.weights.shape[:-2])
    rows, (depth, width) = part.input_shape[-2], part.weights.shape[-2:]
    inputs = np.broadcast_to(laid_out(part.input_shape, part.swap_input), (*batch, rows, depth))
    outputs = laid_out((*batch, rows, width), part.swap_output)
    which = np.broadcast_to(numbered(part.weights.shape[:-2]), batch)
    for number, matrix in enumerate(part.weights.reshape(-1, depth, width)):
        here = which == number
        yield _Panels(matrix, inputs[here].reshape(-1, depth), outputs[here].reshape(-1, width))


def _of_convolution(part: Convolution) -> Iterator[_Panels]:
    reads = pixels_read(part)[:, None]
    (positions, _, taps), (groups, filters, depth) = reads.shape, part.weights.shape
    pixels = math.prod(axis.pixels for axis in part.axes)
    planes = numbered((part.batch, groups, 1, depth // taps, 1)) * pixels
    filtered = numbered((part.batch, groups, filters, positions)).mT
    for group, matrix in enumerate(part.weights):
        reserve(16 * part.batch * positions * depth)
        image = np.where(reads >= 0, planes[:, group] + reads, -1).reshape(-1, depth)
        made = filtered[:, group].reshape(-1, filters)
        yield _Panels(matrix, made, image) if part.transposed else _Panels(matrix.T, image, made)


def _ints(*pieces: Array | list[int]) -> Array:
    return np.concatenate(
        [np.zeros(0, int), *map(np.ravel, pieces)], dtype=np.int32, casting="unsafe"
    )


class _Writer:
    def __init__(self, program: Program) -> None:
        self.first = np.cumsum([0, *(step.size for step in program.steps)])
        self.bias = np.zeros(program.width, np.float32)
        self.readers = np.zeros(program.width, np.int64)
        self.made: list[Array] = []
        self.makers: list[Array] = []
        self.is_square = np.zeros(program.width, np.uint8)
        self.terms = [_Terms(*np.zeros((3, 0), int))]
        self.matrices: list[Array] = []
        self.panels: list[Array] = []
        self.members: list[Array] = []
        self.first_panel = [0, 0]
        self._member_count = 0
        for index, step in enumerate(ticking(program.steps[1:]), 1):
            self._add(self.first[index], step)
            self.first_panel.append(sum(map(len, self.panels)))

    def _add(self, first: int, step: Step) -> None:
        rule, sources, every = step.rule, self.first[list(step.sources)], np.arange(step.size)
        if not isinstance(rule, Affine):
            picked = [every]
            if isinstance(rule, Bilinear):
                picked = [pick.index for pick in rule.picks]
                self.is_square[first : first + step.size] = rule.square
            for source, index in zip(sources, picked, strict=True):
                self.terms.append(_Terms(first + every, source + index, np.ones(step.size)))
            return
        self.bias[first : first + step.size] = rule.bias
        for part, source in zip(rule.parts, sources, strict=True):
            for piece in _pieces(part):
                terms = piece.as_terms() if isinstance(piece, _Panels) else piece
                if terms is not None:
                    output, operand, weight = (column[terms.weight != 0] for column in terms)
                    self.terms.append(_Terms(first + output, source + operand, weight))
                elif isinstance(piece, _Panels):
                    self._add_panels(piece, first, source)

    def _add_panels(self, piece: _Panels, first: int, source: int) -> None:
        matrix, inputs, outputs = piece
        both = np.hstack([outputs, inputs], dtype=np.int32, casting="unsafe")
        real, width = both >= 0, outputs.shape[1]
        both[:, :width] += first
        both[:, width:] += source
        lines = np.broadcast_to(_ints(np.arange(width), np.arange(len(matrix))), both.shape)
        self.members.append(np.stack([both[real], lines[real]], axis=1))
        self.made.append(first + outputs[outputs >= 0])
        self.makers.append(sum(map(len, self.panels)) + np.nonzero(outputs >= 0)[0])
        ends = self._member_count + np.cumsum(real.sum(1))
        starts = ends - real.sum(1)
        middles = starts + real[:, :width].sum(1)
        self.panels.append(np.column_stack([0 * ends + len(self.matrices), starts, middles, ends]))
        self._member_count = int(ends[-1])
        reserve(matrix.nbytes)
        self.matrices += [np.ascontiguousarray(matrix.T), np.ascontiguousarray(matrix)]
        self.readers[source + inputs[inputs >= 0]] += 1


def circuit_of(program: Program) -> Circuit:
    steps = program.steps
    kinds = [INPUT, *(kind_of(step.rule) for step in steps[1:])]
    written = _Writer(program)
    output, source, weight = map(np.concatenate, zip(*written.terms, strict=True))
    order = np.argsort(output, kind="stable")
    source, weight = source[order], weight[order].astype(np.float32)
    first_term = np.searchsorted(output[order], np.arange(program.width + 1))

    readers = written.readers + np.bincount(source, minlength=program.width)
    made = _ints(*written.made)
    makers = np.bincount(made, minlength=program.width)
    is_copy = (np.diff(first_term) == 1) & (written.bias == 0) & (makers == 0)
    only = first_term[:-1][is_copy]
    is_copy[is_copy] = (weight[only] == 1) & (readers[source[only]] == 1)

    score_column, slopes = np.full(program.width, -1, np.int32), slope_columns(program).spans
    for index, span in score_columns(program).spans.items():
        score_column[slice(*written.first[index : index + 2])] = np.arange(span.start, span.stop)
    return Circuit(
        kind=_ints(kinds),
        first=_ints(written.first),
        first_table=_ints(np.cumsum([0, *(1 + TABLES[kind] for kind in kinds)])),
        position=_ints([step.start for step in steps]),
        by_position=_ints(sorted(program.nonlinear, key=lambda index: steps[index].start)),
        nonlinear_steps=len(program.nonlinear),
        slope_column=_ints([slopes[s].start if s in slopes else 0 for s in range(len(steps))]),
        score_column=score_column,
        bias=written.bias,
        is_copy=is_copy.astype(np.uint8),
        is_square=written.is_square,
        first_term=_ints(first_term),
        source=_ints(source),
        weight=weight,
        first_maker=_ints([0], np.cumsum(makers)),
        maker=_ints(*written.makers)[np.argsort(made, kind="stable")],
        first_panel=_ints(written.first_panel),
        panels=_ints(*written.panels),
        members=_ints(*written.members),
        matrices=written.matrices,
        row_length=_ints([matrix.shape[1] for matrix in written.matrices]),
    )
