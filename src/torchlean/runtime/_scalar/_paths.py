"""Paths through one call of a function, and how they merge.

Paths merge only where each value has the same class on both, since a class decides how arithmetic
rounds. A number stays a constant for as long as all the paths agree on it.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from types import MethodType
from typing import Any, NamedTuple

from torchlean.runtime._scalar._bytecode import Routine
from torchlean.runtime._scalar._numbers import Unknown, Writer, can_vary, kind_of
from torchlean.storage._values import identical


class Counter(NamedTuple):
    """An iterator over a range. One over a sequence is the tuple of the items left."""

    current: Any
    stop: Any
    step: int


@dataclass
class Path:
    at: int
    block: int
    variables: dict[str, Any]
    stack: list[Any]

    def fork(self, at: int, block: int, *pushed: Any) -> "Path":
        return Path(at, block, dict(self.variables), [*self.stack, *pushed])

    def pop(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]


class Frontier:
    """The paths that wait at a join. A loop's body is finished before its head is met again."""

    def __init__(self, writer: Writer, routine: Routine) -> None:
        self._writer, self._routine = writer, routine
        self._waiting: dict[tuple[float, int], list[Path]] = {}
        self._heads: dict[Hashable, tuple[int, list[Any]]] = {}

    def add(self, path: Path, backward: bool = False) -> None:
        turn = self._routine.loop_ends[path.at] + 0.5 if backward else path.at
        self._waiting.setdefault((turn, path.at), []).append(path)

    def __iter__(self) -> Iterator[Path]:
        while self._waiting:
            groups: dict[Hashable, list[tuple[Path, list[Any]]]] = {}
            for path in self._waiting.pop(min(self._waiting)):
                names = sorted(self._routine.live[path.at] & path.variables.keys())
                path.variables = {name: path.variables[name] for name in names}
                numbers: list[Any] = []
                key = path.at, *names, _outline((*path.variables.values(), *path.stack), numbers)
                groups.setdefault(key, []).append((path, numbers))
            merged = [self._merged(key, group) for key, group in groups.items()]
            yield from filter(None, merged)

    def _merged(self, key: Hashable, group: list[tuple[Path, list[Any]]]) -> Path | None:
        """None if the head of a loop already covers them."""
        writer, (first, _) = self._writer, group[0]
        rows = [numbers for _, numbers in group]
        if key in self._heads:
            block, slots = self._heads[key]
            if all(all(map(_covers, slots, row)) for row in rows):
                self._enter(group, "repeat", block, slots)
                return None
            rows.append([slot.value if isinstance(slot, _Parameter) else slot for slot in slots])
        slots = [
            column[0]
            if all(same(column[0], other) for other in column)
            else _Parameter(writer.fresh(kind_of(column[0])))
            for column in zip(*rows, strict=True)
        ]
        if key in self._heads:  # what varied before goes on varying, so that this ends
            pairs = zip(slots, self._heads[key][1], strict=True)
            slots = [
                _Parameter(writer.fresh(old.value.kind)) if isinstance(old, _Parameter) else new
                for new, old in pairs
            ]
        block = writer.new_block()
        self._enter(group, "jump", block, slots)
        if first.at in self._routine.loop_ends:
            self._heads[key] = block, slots
        numbers = iter([slot.value if isinstance(slot, _Parameter) else slot for slot in slots])
        variables = {name: _refilled(value, numbers) for name, value in first.variables.items()}
        return Path(first.at, block, variables, [_refilled(item, numbers) for item in first.stack])

    def _enter(
        self, group: list[tuple[Path, list[Any]]], op: str, block: int, slots: list[Any]
    ) -> None:
        writer = self._writer
        for path, numbers in group:
            writer.block = path.block
            pairs = [p for p in zip(slots, numbers, strict=True) if isinstance(p[0], _Parameter)]
            # Through copies, since one parameter may be passed as another.
            copies = [writer.apply("cast", slot.value.kind, value) for slot, value in pairs]
            for (slot, _), copy in zip(pairs, copies, strict=True):
                writer.write("cast", copy.variable, target=slot.value.variable)
            writer.write(op, to=[block])


class _Parameter(NamedTuple):
    """A number that each path sets as it enters a block."""

    value: Unknown


def same(one: Any, other: Any) -> bool:
    if isinstance(one, Unknown) or isinstance(other, Unknown):
        return isinstance(one, Unknown) and isinstance(other, Unknown) and one == other
    return one is other or (can_vary(one) and identical(one, other))


def _covers(slot: Any, value: Any) -> bool:
    return isinstance(slot, _Parameter) or same(slot, value)


def _outline(value: Any, numbers: list[Any]) -> Hashable:
    """All but its numbers, which are appended to `numbers`."""
    if type(value) is Counter:
        return _outline(value[:2], numbers), "by", value.step
    if type(value) is tuple:
        return tuple([_outline(item, numbers) for item in value])
    if can_vary(value):
        numbers.append(value)
        return kind_of(value)
    return value if isinstance(value, str | range | MethodType) else _Identity(value)


def _refilled(value: Any, numbers: Iterator[Any]) -> Any:
    if type(value) is Counter:
        return Counter(next(numbers), next(numbers), value.step)
    if type(value) is tuple:
        return tuple([_refilled(item, numbers) for item in value])
    return next(numbers) if can_vary(value) else value


class _Identity:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value
