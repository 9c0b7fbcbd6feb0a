"""The part of a program that some elements of one step depend on.

After convolutions that is a small window of each earlier step. The backward pass over it adds the
same terms as over the whole program, but for those whose coefficients are zero.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from torchlean._types import Array
from torchlean.ir._interval import Interval
from torchlean.relaxation._program import Program, Step
from torchlean.relaxation._rule import Enclosure, Entries, Rule, Tables

_LEAST_SIDES = 96  # in one tile: fewer would not repay making its cone
_OF_A_VECTOR = 6  # times as many, since a row through sparse weights is cheap
_WORTHWHILE = 0.5  # of the program's width


class Embedded(Rule):
    """A restricted rule, whose inputs are some of the elements of its sources."""

    def __init__(self, rule: Rule, places: list[Array | None], sizes: list[int]) -> None:
        self.inner, self.places, self._sizes = rule, places, sizes
        self.nonlinear = rule.nonlinear

    def spread(self, parts: list[Array]) -> list[Array]:
        for number, (places, size) in enumerate(zip(self.places, self._sizes, strict=True)):
            if places is not None:
                whole = np.zeros(
                    (len(parts[number]), size), parts[number].dtype, like=parts[number]
                )
                whole[:, places] = parts[number]
                parts[number] = whole
        return parts

    def backward(
        self, weight: Array, tables: Tables, slopes: Entries | None
    ) -> tuple[list[Array], Array]:
        parts, offset = self.inner.backward(weight, tables, slopes)
        return self.spread(parts), offset

    def enclose(self, inputs: Sequence[Interval], rounding: bool) -> Enclosure:
        raise NotImplementedError  # a cone takes its intervals from the whole program


def cone_of(program: Program, last: int, elements: Array) -> tuple[Program, list[Array]] | None:
    """A program with the same numbers for its steps, and the elements that each step keeps."""
    steps = program.steps[: last + 1]
    wanted = [np.zeros(step.size, bool) for step in steps]
    wanted[last][elements] = True
    kept, parts = [np.zeros(0, np.int64)] * len(steps), {}
    for index in range(last, 0, -1):
        step, outputs = steps[index], np.flatnonzero(wanted[index])
        if len(outputs):
            found = step.rule.restricted(outputs) if len(outputs) < step.size else None
            every = [np.arange(steps[source].size) for source in step.sources]
            rule, kept[index], inputs = found or (step.rule, np.arange(step.size), every)
            parts[index] = rule, inputs
            for source, needed in zip(step.sources, inputs, strict=True):
                wanted[source][needed] = True
    kept[0] = np.flatnonzero(wanted[0])
    if sum(map(len, kept)) > _WORTHWHILE * sum(steps[index].size for index in (0, *parts)):
        return None
    narrowed = []
    for index, step in enumerate(steps):
        rule, inputs = parts.get(index, (steps[0].rule, []))
        sources = step.sources if index in parts else ()
        places = [
            None if len(needed) == len(kept[source]) else np.searchsorted(kept[source], needed)
            for source, needed in zip(sources, inputs, strict=True)
        ]
        if any(item is not None for item in places):
            rule = Embedded(rule, places, [len(kept[source]) for source in sources])
        narrowed.append(Step(rule, sources, (len(kept[index]),), step.start))
    return replace(program, steps=tuple(narrowed)), kept


def with_fewer_outputs(program: Program, outputs: Array) -> tuple[Program, Array] | None:
    """With only these elements in a last step that has no position, and the elements kept."""
    *steps, last = program.steps
    if last.start >= 0 or (found := last.rule.restricted(outputs)) is None:
        return None
    rule, kept, inputs = found
    embedded = Embedded(rule, list(inputs), [steps[source].size for source in last.sources])
    return replace(program, steps=(*steps, Step(embedded, last.sources, (len(kept),)))), kept


def reached(program: Program, last: int) -> list[Array]:
    """For each step, a mask of the elements that step `last` may depend on."""
    steps = program.steps[: last + 1]
    wanted = [np.full(step.size, index == last) for index, step in enumerate(steps)]
    for index in range(last, 0, -1):
        if wanted[index].any():
            found = steps[index].rule.restricted(np.flatnonzero(wanted[index]))
            for place, source in enumerate(steps[index].sources):
                wanted[source][found[2][place] if found else slice(None)] = True
    return wanted


def tiles(step: Step, elements: Array) -> Iterator[Array]:
    """Indices into `elements`, in groups that lie close together on the step's last two axes."""
    height, width = (1, 1, *step.shape)[-2:]
    row, column = np.divmod(elements % (height * width), width)
    side, least = 1, _LEAST_SIDES * (_OF_A_VECTOR if height == 1 else 1)
    while side < max(height, width):
        tile = row // side * width + column // side
        if len(elements) >= least * len(np.unique(tile)):
            order = np.argsort(tile, kind="stable")
            yield from np.split(order, np.flatnonzero(np.diff(tile[order])) + 1)
            return
        side *= 2
    yield np.arange(len(elements))
