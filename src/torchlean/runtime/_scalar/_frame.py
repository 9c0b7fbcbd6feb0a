"""One call of a Python function, interpreted on unknown numbers along all of its paths."""

import inspect
import operator
from types import FunctionType
from typing import Any, Protocol, TypeAlias

import numpy as np

from torchlean.backends._generated._kernel import Unsupported
from torchlean.runtime._scalar import _builtins
from torchlean.runtime._scalar._bytecode import EXHAUSTED_ITERATOR_SLOTS, place, routine_of
from torchlean.runtime._scalar._captured import Captured, cell_of, global_of
from torchlean.runtime._scalar._numbers import (
    OPERATORS,
    Raises,
    Unknown,
    Writer,
    computed,
    is_number,
    kind_of,
)
from torchlean.runtime._scalar._paths import Counter, Frontier, Path
from torchlean.runtime._tensor import Tensor

Outcomes: TypeAlias = list[tuple[int, Any]]
"""The blocks in which a call ends, each with its value."""

SEQUENCES = (tuple, list, range, np.ndarray, Tensor)

_MOST_STEPS = 50_000
_MOST_ITEMS = 256
_UNROLLED_TURNS, _UNROLLED_INSTRUCTIONS = 32, 1000


class Caller(Protocol):
    """What a frame needs of the translation that it is a part of."""

    writer: Writer
    captured: Captured
    steps: int
    settled: bool

    def call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Outcomes: ...


class Frame:
    """Each action of `_bytecode` is a method. It returns the paths that follow, or None for one."""

    def __init__(self, translator: Caller, function: FunctionType) -> None:
        self._translator, self._function = translator, function
        self._writer, self._captured = translator.writer, translator.captured
        self._code = self._captured.read(getattr, function, "__code__")
        self._routine = routine_of(self._code)
        self._outcomes: Outcomes = []

    def outcomes(self, variables: dict[str, Any]) -> Outcomes:
        frontier = Frontier(self._writer, self._routine)
        frontier.add(Path(0, self._writer.block, variables, []))
        for path in frontier:
            at, following = self._advance(path)
            for successor in following:
                frontier.add(successor, backward=successor.at <= at)
        return self._outcomes

    def _advance(self, path: Path) -> tuple[int, list[Path]]:
        """To the next fork or join."""
        writer, is_own = self._writer, self._function.__module__ in _builtins.OWN_MODULES
        writer.block = path.block
        while True:
            at = path.at
            action, argument, line = self._routine.steps[at]
            writer.place = writer.place if is_own else place(self._code, line)
            self._translator.steps += 1
            if self._translator.steps > _MOST_STEPS:
                raise Unsupported("the function has too many paths, or is too long")
            path.at += 1
            try:
                following = getattr(self, f"_{action}")(path, argument)
            except Raises:
                writer.write("fail")
                return at, []
            if following is not None or path.at in self._routine.joins:
                return at, [path] if following is None else following

    def _unknown(self, path: Path, name: str) -> None:
        raise Unsupported(f"this kind of code ({name}) is not supported")

    def _raise(self, path: Path, _: Any) -> None:
        raise Raises

    def _return(self, path: Path, _: Any) -> list[Path]:
        self._outcomes.append((path.block, path.stack.pop()))
        return []

    def _constant(self, path: Path, value: Any) -> None:
        path.stack.append(value)

    def _load(self, path: Path, name: str) -> None:
        path.stack.append(computed(operator.getitem, path.variables, name))

    def _store(self, path: Path, name: str) -> None:
        path.variables[name] = path.stack.pop()

    def _global(self, path: Path, name: str) -> None:
        path.stack.append(self._read(global_of, self._function, name))

    def _cell(self, path: Path, name: str) -> None:
        path.stack.append(self._read(cell_of, self._function, self._code.co_freevars.index(name)))

    def _read(self, *how: Any) -> Any:
        try:
            return computed(self._captured.read, *how)
        except Raises:  # no failure of the element, since it may be there next time
            self._translator.settled = False
            raise Unsupported("something that it reads does not exist") from None

    def _attribute(self, path: Path, name: str) -> None:
        owner = path.stack.pop()
        if is_number(owner) or type(owner) in (tuple, Counter):
            raise Unsupported(f".{name} of a {kind_of(owner).__name__} is not supported")
        if isinstance(inspect.getattr_static(type(owner), name, None), property):
            raise Unsupported(f"the property .{name} is not supported")
        if isinstance(owner, Tensor) and name != "shape":
            raise Unsupported(f".{name} of a tensor is not supported")
        path.stack.append(self._read(getattr, owner, name))

    def _drop(self, path: Path, count: int) -> None:
        path.pop(count)

    def _copy(self, path: Path, depth: int) -> None:
        path.stack.append(path.stack[-depth])

    def _swap(self, path: Path, depth: int) -> None:
        path.stack[-1], path.stack[-depth] = path.stack[-depth], path.stack[-1]

    def _pack(self, path: Path, count: int) -> None:
        path.stack.append(tuple(path.pop(count)))

    def _extend(self, path: Path, _: Any) -> None:
        start, more = path.pop(2)
        path.stack.append((*start, *self._items(more)))

    def _unpack(self, path: Path, count: int) -> None:
        items = self._items(path.stack.pop())
        if len(items) != count:
            raise Raises
        path.stack += reversed(items)

    def _items(self, sequence: Any) -> tuple[Any, ...]:
        if type(sequence) not in SEQUENCES:
            raise Unsupported(f"iterating over a {kind_of(sequence).__name__} is not supported")
        count = self._read(len, sequence)
        if count > _MOST_ITEMS:
            raise Unsupported(f"iterating over more than {_MOST_ITEMS} items is not supported")
        return tuple(self._read(operator.getitem, sequence, index) for index in range(count))

    def _identity(self, path: Path, inverted: int) -> None:
        a, b = path.pop(2)
        if a is not None and b is not None:
            raise Unsupported("`is` is supported only with None")
        path.stack.append((a is b) != bool(inverted))

    def _not(self, path: Path, _: Any) -> None:
        value = path.stack.pop()
        varies = isinstance(value, Unknown)
        path.stack.append(self._writer.negation(value) if varies else not _truth(value))

    def _unary(self, path: Path, symbol: str) -> None:
        value = path.stack.pop()
        if not is_number(value):
            raise Unsupported(f"{symbol} of a {type(value).__name__} is not supported")
        if isinstance(value, Unknown):
            path.stack.append(self._writer.unary("neg" if symbol == "-" else "cast", value))
        else:
            path.stack.append(computed(operator.neg if symbol == "-" else operator.pos, value))

    def _binary(self, path: Path, symbol: str) -> list[Path] | None:
        a, b = path.pop(2)
        if symbol == "[]":
            path.stack.append(self._item(a, b))
            return None
        if symbol not in OPERATORS:
            raise Unsupported(f"{symbol} is not supported")
        if symbol == "**" and self._captured.tensor_types:
            raise Unsupported("** is not supported in a function that reads tensors")
        if all(_is_constant(item) for item in (a, b)):
            path.stack.append(computed(OPERATORS[symbol], a, b))
        elif symbol in _builtins.FLOORED:
            kind = self._writer.common_kind(symbol, a, b)
            arguments = [_builtins.FLOORED[symbol], kind, kind in (int, float), a, b]
            return self._after(path, self._translator.call(_builtins.floored, arguments, {}))
        else:
            path.stack.append(self._writer.binary(symbol, a, b))
        return None

    def _item(self, container: Any, key: Any) -> Any:
        if type(container) not in (*SEQUENCES, dict):
            raise Unsupported(f"indexing a {kind_of(container).__name__} is not supported")
        if not all(map(_is_constant, key if type(key) is tuple else [key])):
            raise Unsupported("an index must be a constant")
        return self._read(operator.getitem, container, key)

    def _call(self, path: Path, count: int) -> list[Path]:
        function, *given, names = path.pop(count + 2)
        split = count - len(names)
        keywords = dict(zip(names, given[split:], strict=True))
        return self._after(path, self._translator.call(function, given[:split], keywords))

    def _after(self, path: Path, outcomes: Outcomes) -> list[Path]:
        return [path.fork(path.at, block, value) for block, value in outcomes]

    def _jump(self, path: Path, target: int) -> list[Path]:
        return [path.fork(target, path.block)]

    def _if_true(self, path: Path, target: int) -> list[Path]:
        return [item for item in self._branch(path, path.stack.pop(), target, path.at) if item]

    def _if_false(self, path: Path, target: int) -> list[Path]:
        return [item for item in self._branch(path, path.stack.pop(), path.at, target) if item]

    def _branch(self, path: Path, condition: Any, yes: int, no: int) -> list[Path | None]:
        writer = self._writer
        if not isinstance(condition, Unknown):
            taken = _truth(condition)
            return (
                [path.fork(yes, path.block), None] if taken else [None, path.fork(no, path.block)]
            )
        blocks = writer.new_block(), writer.new_block()
        writer.write("branch", writer.truth(condition).variable, to=blocks)
        return [path.fork(yes, blocks[0]), path.fork(no, blocks[1])]

    def _iterate(self, path: Path, _: Any) -> None:
        source = path.stack.pop()
        if type(source) is range:
            small = len(source) <= _UNROLLED_TURNS and self._writer.written < _UNROLLED_INSTRUCTIONS
            source = source if small else Counter(source.start, source.stop, source.step)
        path.stack.append(source if type(source) is Counter else self._items(source))

    def _next(self, path: Path, end: int) -> list[Path]:
        iterator = path.stack.pop()
        if type(iterator) is Counter:
            current, stop, step = iterator
            more = self._arithmetic("<" if step > 0 else ">", current, stop)
        else:
            more = bool(iterator)
        inside, outside = self._branch(path, more, path.at, end)
        if outside:
            outside.stack += [None] * EXHAUSTED_ITERATOR_SLOTS
        if inside and type(iterator) is Counter:
            self._writer.block = inside.block
            inside.stack += [Counter(self._arithmetic("+", current, step), stop, step), current]
        elif inside:
            inside.stack += [iterator[1:], iterator[0]]
        return [item for item in (inside, outside) if item]

    def _arithmetic(self, symbol: str, a: Any, b: Any) -> Any:
        known = _is_constant(a) and _is_constant(b)
        return OPERATORS[symbol](a, b) if known else self._writer.binary(symbol, a, b)


def _is_constant(value: Any) -> bool:
    plain = value is None or isinstance(value, str) or is_number(value)
    return plain and not isinstance(value, Unknown)


def _truth(value: Any) -> bool:
    if not _is_constant(value):
        raise Unsupported(f"the truth of a {type(value).__name__} is not supported")
    return bool(value)
