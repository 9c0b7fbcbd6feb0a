"""Noticing the Python state that a traced graph would freeze."""

import dataclasses
import dis
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import lru_cache, partial
from operator import attrgetter, call
from types import CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from torchlean.ir._graph import Graph
from torchlean.nn._module import Module
from torchlean.runtime._cell import Cell
from torchlean.runtime._tensor import Untraceable
from torchlean.train._objective import Objective

_TRAITS = attrgetter("trainable", "dtype")
_LIBRARIES = sys.stdlib_module_names | {"torchlean", "numpy", "scipy", "torch"}
"""Their global variables are none of the model's."""


class Watch:
    """The attributes of modules and objectives, and the outer variables that their code reads.

    It follows containers, dataclasses, functions and callable objects, but nothing else.
    """

    def __init__(self, *roots: Any) -> None:
        self._containers: list[Any] = []
        self._cells: list[Cell] = []
        self._getters: list[Callable[[], Any]] = []
        self._setters: list[Callable[[Any], None]] = []
        self._generators: list[Any] = [np.random, random]
        seen: dict[int, Any] = {}
        pending = list(roots)
        while pending:
            item = pending.pop()
            if id(item) not in seen and not isinstance(item, str | int | float):
                seen[id(item)] = item
                pending.extend(self._visit(item))
        self._copies = list(map(copy, self._containers))
        self._traits = list(map(_TRAITS, self._cells))
        self._values = list(map(call, self._getters))

    def unchanged(self) -> bool:
        try:
            return (
                self._containers == self._copies
                and list(map(_TRAITS, self._cells)) == self._traits
                and list(map(call, self._getters)) == self._values
            )
        except (ValueError, RuntimeError):
            return False  # an array was replaced, and == on it has no one answer

    @contextmanager
    def forbidding_changes(self) -> Iterator[None]:
        """Whatever changes inside is put back, and is an error."""
        states = [_state(generator) for generator in self._generators]
        try:
            yield
            if not self.unchanged():
                raise Untraceable("the model or the loss changes Python state when it runs")
            if not _equal(states, [_state(generator) for generator in self._generators]):
                raise Untraceable("the model or the loss draws from a random generator in Python")
        except BaseException:
            for generator, state in zip(self._generators, states, strict=True):
                _set_state(generator, state)
            self._restore()
            raise

    def _restore(self) -> None:
        for live, saved in zip(self._containers, self._copies, strict=True):
            if _identities(live) != _identities(saved):
                live.clear()
                (live.update if isinstance(live, dict | set) else live.extend)(saved)
        for setter, value in zip(self._setters, self._values, strict=True):
            setter(value)

    def _visit(self, item: Any) -> Iterable[Any]:
        if isinstance(item, dict | list | set | deque):
            self._containers.append(item)
            return list(item.values() if isinstance(item, dict) else item)
        if isinstance(item, tuple):
            return item
        if isinstance(item, Module):
            return item._members, vars(item), *_methods(type(item))
        if isinstance(item, Graph):
            return ()
        if isinstance(item, SimpleNamespace) or _is_users(item):
            return getattr(item, "__dict__", None), *_methods(type(item))
        if isinstance(item, MethodType):
            return item.__self__, item.__func__
        if isinstance(item, partial):
            return item.func, item.args, item.keywords
        if isinstance(item, FunctionType):
            return list(self._variables(item))
        if isinstance(item, Cell):
            self._cells.append(item)
        elif isinstance(item, np.random.Generator | np.random.RandomState | random.Random):
            self._generators.append(item)
        return ()

    def _variables(self, function: FunctionType) -> Iterator[Any]:
        scope = function.__globals__
        for name in () if _in_library(function) else _global_names(function.__code__):
            if name in scope:
                self._getters.append(partial(scope.get, name))
                self._setters.append(partial(scope.__setitem__, name))
                yield scope[name]
        for variable in function.__closure__ or ():
            with suppress(ValueError):  # not assigned yet
                yield variable.cell_contents
                self._getters.append(partial(getattr, variable, "cell_contents"))
                self._setters.append(partial(setattr, variable, "cell_contents"))


def _in_library(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] in _LIBRARIES


def _is_users(item: Any) -> bool:
    """Whether an object is likely a part of the model or the loss: a setting, or a function."""
    if isinstance(item, Objective) or dataclasses.is_dataclass(type(item)):
        return True
    return callable(item) and not isinstance(item, type) and not _in_library(type(item))


def _methods(kind: type) -> Iterator[FunctionType]:
    for base in kind.__mro__:
        if not _in_library(base):
            members = vars(base).items()
            yield from (f for n, f in members if isinstance(f, FunctionType) and n != "__init__")


@lru_cache(maxsize=256)
def _global_names(code: CodeType) -> frozenset[str]:
    own = frozenset(op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
    return own.union(*(_global_names(c) for c in code.co_consts if isinstance(c, CodeType)))


def _identities(container: Any) -> list[int]:
    values = container.values() if isinstance(container, dict) else ()
    return list(map(id, (*container, *values)))


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if isinstance(generator, random.SystemRandom):
        return None
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state(False)


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif state is not None:
        (generator.setstate if hasattr(generator, "setstate") else generator.set_state)(state)


def _equal(one: Any, other: Any) -> bool:
    if isinstance(one, dict):
        return _equal(list(one.values()), list(other.values()))
    if isinstance(one, list):
        return all(map(_equal, one, other))
    return np.array_equal(one, other) if isinstance(one, np.ndarray) else bool(one == other)
