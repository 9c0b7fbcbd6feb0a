"""From a Python function of scalars to a kernel that does the same operations in the same order."""

import inspect
from dataclasses import dataclass
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from torchlean.backends._generated._kernel import Kernel, Unsupported
from torchlean.floats._float import is_format
from torchlean.runtime._scalar import _builtins
from torchlean.runtime._scalar._captured import Captured, default_of
from torchlean.runtime._scalar._frame import SEQUENCES, Frame, Outcomes
from torchlean.runtime._scalar._numbers import (
    Raises,
    Unknown,
    Writer,
    class_of,
    computed,
    is_number,
    kind_of,
    result_type,
)
from torchlean.runtime._scalar._paths import Counter, same
from torchlean.storage._scalars import DType, same_type

_DEEPEST_CALL = 100
_BASE_CASES = (0, 1, 2)


@dataclass(frozen=True)
class _Recurrence:
    """A function whose last argument counts down, with the values of its others."""

    function: FunctionType
    fixed: list[Any]


class Translator:
    def __init__(self, function: Any) -> None:
        self._function = function
        self.writer, self.captured = Writer(), Captured(function)
        self.steps = 0
        self.depth = 0
        """How deep the function's own recursion goes, where it became a loop."""
        self.settled = True
        """Whether the same reads would give the same translation, or the same refusal."""
        self._calls = 0
        self._looping: dict[FunctionType, tuple[list[Any], list[Any]]] = {}
        self._inlined: set[FunctionType] = set()

    def kernel(self, dtype: DType, arity: int) -> Kernel:
        writer, kernel = self.writer, self.writer.kernel
        arguments = [writer.fresh(class_of(dtype)) for _ in range(arity)]
        kernel.inputs = [argument.variable for argument in arguments]
        try:
            with np.errstate(all="ignore"):
                self._finish(self.call(self._function, [*arguments], {}), dtype)
        except (Unsupported, Raises, RecursionError) as error:
            cause = str(error) or "it cannot be called with these arguments"
            raise Unsupported(f"{writer.place}: {cause}".removeprefix(": ")) from None
        return kernel

    def _finish(self, outcomes: Outcomes, given: DType) -> None:
        writer, kernel = self.writer, self.writer.kernel
        if not outcomes or not all(is_number(value) for _, value in outcomes):
            raise Unsupported("it does not return a number")
        kernel.dtype, *others = (result_type(given, [kind_of(value)]) for _, value in outcomes)
        if not all(same_type(kernel.dtype, other) for other in others):
            raise Unsupported("the type of its result depends on the path")
        types = {variable.dtype for variable in kernel.variables()} & {np.dtype("f4"), given}
        if self.captured.tensor_types and len(self.captured.tensor_types | types) > 1:
            raise Unsupported("a captured tensor must have the input's type")
        for writer.block, value in outcomes:
            writer.write("return", writer.variable(value, class_of(kernel.dtype)))

    def call(self, function: Any, arguments: list[Any], keywords: dict[str, Any]) -> Outcomes:
        read = self.captured.read
        if type(function) is partial:
            earlier = {name: read(dict.get, function.keywords, name) for name in function.keywords}
            return self.call(function.func, [*function.args, *arguments], earlier | keywords)
        if type(function) is MethodType:
            return self.call(function.__func__, [function.__self__, *arguments], keywords)
        if type(function) is _Recurrence:
            return self._step(function, arguments)
        if (function is min or function is max) and not keywords:
            function = _builtins.IN_PYTHON[function]
        if type(function) is FunctionType and (function is self._function or _may_inline(function)):
            return self._python(function, arguments, keywords)
        if isinstance(function, type) and issubclass(function, BaseException):
            raise Raises
        value = None if keywords else self._builtin(function, arguments)
        if value is None:
            name = getattr(function, "__name__", type(function).__name__)
            raise Unsupported(f"calling {name} like this is not supported")
        return [(self.writer.block, value)]

    def _builtin(self, function: Any, arguments: list[Any]) -> Any:
        if function is len and [type(item) in SEQUENCES for item in arguments] == [True]:
            return computed(self.captured.read, len, arguments[0])
        known = not any(isinstance(item, Unknown) for item in arguments)
        if known and is_format(function):
            return computed(function, *arguments)
        if known and function is float and [type(item) for item in arguments] == [str]:
            return computed(function, *arguments)
        if not all(map(is_number, arguments)):
            return None
        if known and (function is range or _builtins.is_builtin(function)):
            return computed(function, *arguments)
        if function is range and all(kind_of(item) is int for item in arguments):
            start, stop, step = [*[0] * (len(arguments) == 1), *arguments, 1][:3]
            return None if isinstance(step, Unknown) or not step else Counter(start, stop, step)
        if _builtins.is_builtin(function):
            return _builtins.call_builtin(self.writer, function, arguments)
        return None

    def _python(
        self, function: FunctionType, arguments: list[Any], keywords: dict[str, Any]
    ) -> Outcomes:
        variables = self._bound(function, arguments, keywords)
        if function in self._looping:
            return self._previous(function, list(variables.values()))
        if function not in self._inlined and _may_recur(function, variables):
            *fixed, count = variables.values()
            for base in _BASE_CASES:
                looped = self._attempt(_Recurrence(function, fixed), base, count)
                if looped is not None:
                    self.depth += count
                    return looped
            self._inlined.add(function)
        return self._inline(function, variables)

    def _bound(
        self, function: FunctionType, arguments: list[Any], keywords: dict[str, Any]
    ) -> dict[str, Any]:
        signature = inspect.Signature.from_callable(function, follow_wrapped=False)
        given = computed(lambda: signature.bind(*arguments, **keywords)).arguments
        variables = {}
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                raise Unsupported("a function with **keywords is not supported")
            if name in given or parameter.kind is parameter.VAR_POSITIONAL:
                variables[name] = given.get(name, ())
            else:
                variables[name] = self.captured.read(default_of, function, name)
        return variables

    def _inline(self, function: FunctionType, variables: dict[str, Any]) -> Outcomes:
        if self._calls >= _DEEPEST_CALL:
            raise Unsupported(
                "the recursion is too deep; a loop is made only if the last argument falls by one "
                "and the others stay fixed"
            )
        self._calls += 1
        try:
            return Frame(self, function).outcomes(variables)
        finally:
            self._calls -= 1

    def _attempt(self, recurrence: _Recurrence, base: int, count: int) -> Outcomes | None:
        """The recurrence as a loop from `base`, or None, with nothing written."""
        writer = self.writer
        before, writer.block = writer.block, writer.new_block()
        entry = writer.block
        try:
            outcomes = self.call(_builtins.bottom_up, [recurrence, base, count], {})
        except Unsupported:
            outcomes = []
        writer.block = before
        if not outcomes or count < base:
            del writer.kernel.blocks[entry:]
            return None
        writer.write("jump", to=[entry])
        return outcomes

    def _step(self, recurrence: _Recurrence, arguments: list[Any]) -> Outcomes:
        function, given = recurrence.function, [*recurrence.fixed, arguments[0]]
        self._looping[function] = given, arguments[1:]
        try:
            names = function.__code__.co_varnames
            return self._inline(function, dict(zip(names, given, strict=False)))
        finally:
            del self._looping[function]

    def _previous(self, function: FunctionType, arguments: list[Any]) -> Outcomes:
        """The loop meets the defining equation only if each inner call is the step before."""
        (*fixed, count), previous = self._looping[function]
        last = arguments[-1]
        if isinstance(last, Unknown):
            falls = same(self.writer.decrements.get(last.variable), count)
        else:
            falls = type(last) is int and same(last + 1, count)
        if not (previous and falls and all(map(same, fixed, arguments))):
            raise Unsupported("this is no recurrence")
        return [(self.writer.block, previous[0])]


def _may_inline(function: FunctionType) -> bool:
    """A library's insides would only move the error away from the user's line."""
    module = function.__module__ or ""
    return module in _builtins.OWN_MODULES or module.split(".")[0] not in ("numpy", "torchlean")


def _may_recur(function: FunctionType, variables: dict[str, Any]) -> bool:
    code = function.__code__
    counts = bool(variables) and type([*variables.values()][-1]) is int
    plain = len(variables) == code.co_argcount
    return counts and plain and code.co_name in (*code.co_names, *code.co_freevars)
