"""Running the kernels on a bound pass."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from torchlean._pool import in_threads
from torchlean._types import Array
from torchlean.relaxation._pass import BoundPass
from torchlean.relaxation._program import Program
from torchlean.relaxation._rule import Rule
from torchlean.search._engine import _machine_code
from torchlean.search._engine._ascent import optimise
from torchlean.search._engine._circuit import Unsupported, circuit_of
from torchlean.search._engine._descent import descend
from torchlean.search._engine._language import LANES, vectors
from torchlean.search._engine._machine_code import Record
from torchlean.search._engine._records import (
    CURVE,
    PANEL_FIELDS,
    SEED_VECTORS,
    UNIT_VECTORS,
    Circuit,
    Relaxation,
    Tape,
    Work,
)
from torchlean.search._engine._tables import tables_of
from torchlean.search._objectives import Listed, Objectives, Outcome, Probes
from torchlean.search._schedule import paces

_EFFORT = 2**20  # of one call, between two looks at the deadline
_LEAST_SEEDS = 64
_THREADED_FROM = 10**7  # rows × iterations × elements
_NO_PROBES = Probes(np.zeros(0, int), *np.zeros((3, 0), np.float32))


@cache
def kernels() -> dict[str, Callable[..., int]]:
    entries: list[Callable[..., int]] = [optimise, descend]
    return {f.__name__: code for f, code in zip(entries, _machine_code.load(entries), strict=True)}


class _Capacity(NamedTuple):
    steps: int
    elements: int
    terms: int
    panels: int
    members: int
    units: int
    stored: int
    seeds: int


class _Bench(NamedTuple):
    """What one thread works in."""

    capacity: _Capacity
    tape: Record
    hint_position: Array
    hint_value: Array


def _bench(room: _Capacity) -> _Bench:
    def ints(count: int) -> Array:
        return np.zeros(count + 2, np.int32)

    slots, steps = room.elements + 1, room.steps + 1
    words = np.zeros(slots // 8 + 1, np.int64)
    tape = Tape(
        last=0,
        row=ints(LANES),
        runs=0,
        run_box=ints(LANES),
        run_lane=np.zeros(LANES, np.float32),
        state=words.view(np.uint8),
        state_words=words,
        slot=ints(slots),
        is_live=np.zeros(room.panels, np.uint8),
        slots=0,
        first_slot=ints(steps),
        step_of=ints(slots),
        bias=np.zeros(slots, np.float32),
        slack=vectors(slots),
        coefficient=vectors(slots),
        value=vectors(slots),
        typical=vectors(steps),
        terms=0,
        first_term=ints(steps),
        term_slots=ints(2 * room.terms),
        term_weight=np.zeros(room.terms + 1, np.float32),
        panel_count=0,
        first_panel=ints(steps),
        panels=ints(PANEL_FIELDS * room.panels),
        member_count=0,
        members=ints(room.members),
        units=0,
        first_unit=ints(steps),
        unit_element=ints(room.units),
        unit_slots=ints(3 * room.units),
        unit_vectors=ints(room.units),
        stored=0,
        store=vectors(room.stored),
        seed_slot=ints(LANES * room.seeds),
        seeds=vectors(SEED_VECTORS * room.seeds),
        spare=vectors(2),
    )
    tape.value[0] = 0
    hints = _EFFORT + LANES * room.units + 1
    return _Bench(room, Record(tape), np.empty(hints, np.int32), np.empty(hints, np.float32))


class Engine:
    """For one program. The goals of one network share their benches."""

    def __init__(self, circuit: Circuit, benches: list[_Bench]) -> None:
        self.circuit, self._benches = Record(circuit), benches
        self.has_curves = bool((circuit.kind == CURVE).any())
        sizes = np.diff(circuit.first)
        stored = np.take(UNIT_VECTORS, circuit.kind)
        self._capacity = _Capacity(
            len(sizes),
            int(sizes.sum()),
            len(circuit.source),
            len(circuit.panels) // PANEL_FIELDS,
            len(circuit.members),
            int(sizes[0] + sizes @ (stored > 0)),
            int(sizes @ stored.astype(np.int64)),
            _LEAST_SEEDS,
        )

    @contextmanager
    def bench(self, seeds: int) -> Iterator[_Bench]:
        needed = self._capacity._replace(seeds=max(seeds, _LEAST_SEEDS))
        try:
            bench = self._benches.pop()
        except IndexError:
            bench = _bench(needed)
        if any(map(int.__gt__, needed, bench.capacity)):
            bench = _bench(_Capacity(*map(max, needed._replace(seeds=2 * seeds), bench.capacity)))
        yield bench
        self._benches.append(bench)

    def numbers(self, program: Program, position: Array) -> Array:
        step, element = program.locate(position)
        return np.asarray(self.circuit.value.first[step] + element)


_ENGINES: WeakKeyDictionary[Rule, Engine | None] = WeakKeyDictionary()
_BENCHES: WeakKeyDictionary[Rule, list[_Bench]] = WeakKeyDictionary()


def engine_for(program: Program) -> Engine | None:
    """It lives as long as the program's last rule."""
    own = program.steps[-1].rule
    if own not in _ENGINES:
        try:
            benches = _BENCHES.setdefault(program.steps[0].rule, [])
            _ENGINES[own] = Engine(circuit_of(program), benches)
        except Unsupported:
            _ENGINES[own] = None
    return _ENGINES[own]


class Runner:
    """An engine, with the tables of one pass as far as its sweep has come."""

    def __init__(self, engine: Engine, bounds: BoundPass) -> None:
        self.engine, self._bounds = engine, bounds
        self._tables: dict[tuple[int, bool], list[Array]] = {}

    def relaxation(self, last: int, with_knots: bool) -> Record:
        tables = []
        for step, kind in enumerate(self.engine.circuit.value.kind[: last + 1].tolist()):
            if (key := (step, with_knots and kind == CURVE)) not in self._tables:
                self._tables[key] = tables_of(self._bounds, step, kind, key[1])
            tables += self._tables[key]
        strides = np.array([table.shape[1] * (len(table) > 1) for table in tables], np.int32)
        return Record(Relaxation(tables, strides))

    def optimise(self, asked: Objectives, threads: int) -> Outcome:
        bounds, rows = self._bounds, len(asked.box)
        program = bounds.program
        found = Outcome.blank(bounds, asked)
        relaxation = self.relaxation(asked.last, asked.has_slopes)
        is_long = rows * asked.iterations * program.width > _THREADED_FROM
        # Two threads must not add to the scores of one case.
        threads = threads if is_long and not asked.scores_by_case else 1
        size = LANES * -(-rows // (LANES * (1 if threads == 1 else 8 * threads)))
        spans = [range(first, min(first + size, rows)) for first in range(0, rows, size)]
        pieces: dict[range, list[Listed]] = {}
        in_threads(
            lambda s: pieces.update({s: self._run(relaxation, asked, found, s)}), spans, threads
        )
        found.bound[~bounds.finite[asked.box]] = -np.inf
        slopes = Listed.joined([listed for span in spans for listed in pieces[span]])
        return found._replace(slopes=slopes)

    def _run(
        self, relaxation: Record, asked: Objectives, found: Outcome, span: range
    ) -> list[Listed]:
        listed, row, circuit = [], span.start, self.engine.circuit
        with self.engine.bench(asked.elements.shape[1] + asked.cuts.sign.shape[1] + 1) as bench:
            work = Record(self._work(asked, found, bench))
            addresses = [item.address for item in (circuit, relaxation, bench.tape, work)]
            while row < span.stop:
                self._bounds.budget.meter.tick()
                start, row = row, kernels()["optimise"](*addresses, row, span.stop, _EFFORT)
                hints = (table[: work["hints"]].copy() for table in bench[2:])
                listed.append(Listed(found.slopes.per_row[start:row], *hints))
        return listed

    def _work(self, asked: Objectives, found: Outcome, bench: _Bench) -> Work:
        cuts, memory, probes = asked.cuts, asked.memory, asked.probes or _NO_PROBES
        elements = self.engine.circuit.value.first[asked.last] + asked.elements
        cut_elements = self.engine.numbers(self._bounds.program, cuts.position)
        return Work(
            last=asked.last,
            box=asked.box.astype(np.int32),
            places=elements.shape[1],
            elements=np.where(asked.elements < 0, -1, elements).astype(np.int32, order="C"),
            weights=memory.weights,
            depth=cuts.sign.shape[1],
            cut_element=np.where(cuts.sign == 0, -1, cut_elements).astype(np.int32, order="C"),
            cut_sign=cuts.sign,
            cut_point=cuts.point,
            multipliers=memory.multipliers,
            probes=asked.probes is not None,
            probe_element=self.engine.numbers(self._bounds.program, probes.position).astype(
                np.int32
            ),
            probe_sign=probes.sign,
            probe_end=probes.end,
            probe_size=probes.size,
            slope_columns=memory.slopes.shape[1],
            slopes=memory.slopes,
            iterations=asked.iterations,
            paces=paces(asked.iterations) * np.float32(asked.pace),
            enough=asked.enough,
            trifle=np.asarray(asked.trifle, np.float32),
            useful_above=np.asarray(asked.useful_above, np.float32),
            bound=found.bound,
            rounding=found.rounding,
            inputs=found.on_inputs.shape[1],
            on_inputs=found.on_inputs,
            scoring=asked.scoring,
            other_side=asked.other_side,
            scores_by_case=asked.scores_by_case,
            score_columns=found.scores.shape[1],
            scores=found.scores,
            hints=0,
            hint_count=found.slopes.per_row,
            hint_position=bench.hint_position,
            hint_value=bench.hint_value,
        )
