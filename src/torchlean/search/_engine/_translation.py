"""From kernels in Python to LLVM's assembly language."""

import ast
import builtins
import dataclasses
import inspect
import itertools
import operator
import struct
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, get_args

import numpy as np

from torchlean._llvm import Function
from torchlean.search._engine import _language
from torchlean.search._engine._language import KERNELS, LANES

_VECTOR, _MASK = f"<{LANES} x float>", f"<{LANES} x i1>"
_HELD_AS = {"int": "i64", "bool": "i1", "float": "float", "lanes": _VECTOR, "mask": _MASK}
_WIDENING = ("bool", "int", "float", "lanes")
# What each means on constants, on integers and on floats.
_OPERATORS: dict[type, tuple[Callable[[Any, Any], Any], str, str]] = {
    ast.Add: (operator.add, "add nsw", "fadd"),
    ast.Sub: (operator.sub, "sub nsw", "fsub"),
    ast.Mult: (operator.mul, "mul nsw", "fmul"),
    ast.Div: (operator.truediv, "", "fdiv"),
    ast.RShift: (operator.rshift, "ashr", ""),
    ast.BitAnd: (operator.and_, "and", ""),
    ast.BitOr: (operator.or_, "or", ""),
    ast.Lt: (operator.lt, "icmp slt", "fcmp olt"),
    ast.LtE: (operator.le, "icmp sle", "fcmp ole"),
    ast.Gt: (operator.gt, "icmp sgt", "fcmp ogt"),
    ast.GtE: (operator.ge, "icmp sge", "fcmp oge"),
    ast.Eq: (operator.eq, "icmp eq", "fcmp oeq"),
    ast.NotEq: (operator.ne, "icmp ne", "fcmp une"),
}
_UNARY: dict[type, Callable[[Any], Any]] = {ast.USub: operator.neg, ast.Not: operator.not_}
_NUMBERS = itertools.count()


class _Value(NamedTuple):
    kind: Any
    """A name from `_language`, or a dataclass, which is held as one word for each field."""
    text: str


class _Place(NamedTuple):
    """In memory."""

    kind: Any
    pointer: str
    fixed: bool = False


def kind_of(annotation: Any) -> Any:
    if annotation in (int, float, bool):
        return annotation.__name__
    return annotation if dataclasses.is_dataclass(annotation) else get_args(annotation)[1]


def _held_as(kind: Any) -> str:
    return kind if kind in ("i8", "i32") else _HELD_AS.get(kind, "ptr")


def _kind(value: Any) -> Any:
    return value.kind if isinstance(value, _Value) else kind_of(type(value))


@cache
def _syntax(function: Callable[..., Any]) -> ast.FunctionDef:
    (definition,) = ast.parse(inspect.getsource(function)).body
    assert isinstance(definition, ast.FunctionDef)
    return definition


def translate(entries: list[Callable[..., Any]]) -> str:
    """A module in which these kernels have their own names."""
    waiting, written = list(entries), dict[Callable[..., Any], _Kernel]()
    while waiting:
        if (function := waiting.pop()) not in written:
            written[function] = _Kernel(function)
            waiting += written[function].called
    declared = {line: None for code in written.values() for line in code.declarations}
    defined = (
        code.definition(f.__name__, code.result, f in entries) for f, code in written.items()
    )
    return "\n".join([*declared, *defined])


class _Kernel(Function):
    """Writes the instructions for values. Constants stay Python's own for as long as they can."""

    def __init__(self, function: Callable[..., Any]) -> None:
        *parameters, returns = function.__annotations__.values()
        given = [_Value(kind_of(kind), f"%p{n}") for n, kind in enumerate(parameters)]
        super().__init__(", ".join(f"{_held_as(kind)} {name}" for kind, name in given))
        self.called: list[Callable[..., Any]] = []
        self.result = _held_as(kind_of(returns)) if returns else "void"
        value = _Frame(self, function, given).run()
        self.do(f"ret {self.typed(value, kind_of(returns))}" if returns else "ret void")

    def text_as(self, value: Any, kind: Any) -> str:
        if _kind(value) != kind and kind == "lanes":
            return self.splat("float", LANES, self.text_as(value, "float"))
        if not isinstance(value, _Value):
            bits = struct.pack(">d", np.float32(value)).hex()
            return f"0x{bits}" if kind == "float" else str(int(value))
        if value.kind == kind:
            return value.text
        cast = {("bool", "int"): "zext", ("float", "int"): "fptosi", ("int", "float"): "sitofp"}
        operand = self.typed(value, value.kind)
        return self.let(f"{cast[value.kind, kind]} {operand} to {_held_as(kind)}")

    def typed(self, value: Any, kind: Any) -> str:
        return f"{_held_as(kind)} {self.text_as(value, kind)}"

    def read(self, place: Any) -> Any:
        if not isinstance(place, _Place):
            return place
        held, note = _held_as(place.kind), ", !invariant.load !{}" * place.fixed
        text = self.let(f"load {held}, ptr {place.pointer}, align 1{note}")
        if place.kind in ("i8", "i32"):
            extension = "zext" if place.kind == "i8" else "sext"
            return _Value("int", self.let(f"{extension} {held} {text} to i64"))
        return _Value(place.kind, text)

    def write(self, place: _Place, value: Any) -> None:
        if place.kind in ("i8", "i32"):
            text = self.let(f"trunc {self.typed(value, 'int')} to {place.kind}")
        else:
            text = self.text_as(value, place.kind)
        self.store(_held_as(place.kind), text, place.pointer)

    def new(self, value: Any) -> _Place:
        place = _Place(_kind(value), self.variable(_held_as(_kind(value))))
        self.write(place, value)
        return place

    def binary(self, op: type, one: Any, other: Any) -> Any:
        on_constants, on_integers, on_floats = _OPERATORS[op]
        if not isinstance(one, _Value) and not isinstance(other, _Value):
            return on_constants(one, other)
        kind = _kind(one) if _kind(one) == _kind(other) else _widest(one, other)
        kind = "float" if kind == "int" and not on_integers else kind
        instruction = on_floats if kind in ("float", "lanes") else on_integers
        text = self.let(f"{instruction} {self.typed(one, kind)}, {self.text_as(other, kind)}")
        if issubclass(op, ast.cmpop):
            return _Value("mask" if kind == "lanes" else "bool", text)
        return _Value(kind, text)

    def where(self, condition: _Value, one: Any, other: Any) -> _Value:
        kind = "lanes" if condition.kind == "mask" else _widest(one, other)
        operands = (
            self.typed(condition, condition.kind),
            *(self.typed(v, kind) for v in (one, other)),
        )
        return _Value(kind, self.let(f"select {', '.join(operands)}"))

    def intrinsic(self, name: str, *operands: Any) -> _Value:
        kind = _widest(0.0, *operands)
        held, suffix = _held_as(kind), f"v{LANES}f32" if kind == "lanes" else "f32"
        arguments = [(held, self.text_as(operand, kind)) for operand in operands]
        return _Value(kind, self.call(held, f"llvm.{name}.{suffix}", *arguments))

    def built_in(self, function: Any, *given: Any) -> Any:
        """None if it is no such function."""
        if function in (np.minimum, np.maximum, min, max):
            order = ast.Lt if function in (np.minimum, min) else ast.Gt
            is_first = self.binary(order, *given)  # so a NaN gives the second
            return self.where(is_first, *given) if isinstance(is_first, _Value) else function(given)
        if function is np.where:
            return self.where(*given)
        if name := {abs: "fabs", np.sqrt: "sqrt", _language.fma: "fmuladd"}.get(function):
            return self.intrinsic(name, *given)
        if name := {np.any: "or", np.all: "and"}.get(function):
            reduction = f"llvm.vector.reduce.{name}.v{LANES}i1"
            return _Value("bool", self.call("i1", reduction, (_MASK, given[0].text)))
        if kind := {int: "int", float: "float", _language.lanes: "lanes"}.get(function):
            return _Value(kind, self.text_as(given[0], kind))
        if function is bool:
            return self.binary(ast.NotEq, given[0], 0)
        if function is _language.lane_numbers:
            return _Value("lanes", f"<{', '.join(f'float {n}.0' for n in range(LANES))}>")
        return range(*given) if function is _language.unrolled else None

    def invoke(self, function: Callable[..., Any], given: list[Any]) -> Any:
        if function not in KERNELS:
            return _Frame(self, function, given).run()
        self.called.append(function)
        *parameters, returns = function.__annotations__.values()
        arguments = ", ".join(map(self.typed, given, map(kind_of, parameters)))
        if not returns:
            return self.do(f"call void @{function.__name__}({arguments})")
        kind = kind_of(returns)
        return _Value(kind, self.let(f"call {_held_as(kind)} @{function.__name__}({arguments})"))


def _widest(*values: Any) -> str:
    return max(map(_kind, values), key=_WIDENING.index)  # type: ignore[no-any-return]


class _Frame:
    """One call of a function, written into a kernel's code."""

    def __init__(self, code: _Kernel, function: Callable[..., Any], given: list[Any]) -> None:
        self._code, self._globals, self._syntax = code, function.__globals__, _syntax(function)
        nodes = (node for node in ast.walk(self._syntax) if isinstance(node, ast.Name))
        assigned = {node.id for node in nodes if isinstance(node.ctx, ast.Store)}
        self._names = {
            parameter.arg: code.new(value) if parameter.arg in assigned else value
            for parameter, value in zip(self._syntax.args.args, given, strict=True)
        }
        self._returned: list[_Place] = []
        self._end = f"end{next(_NUMBERS)}"
        self._loops: list[tuple[str, str]] = []

    def run(self) -> Any:
        self._block(self._syntax.body)
        self._arrive(self._end)
        values = list(map(self._code.read, self._returned))
        return values[0] if len(values) == 1 else values

    def _arrive(self, label: str) -> None:
        self._code.do(f"br label %{label}\n{label}:")

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        code = self._code
        match statement:
            case ast.Expr(value):
                self._value(value)
            case ast.Assign([target], value):
                self._assign(target, self._value(value))
            case ast.AugAssign(target, op, value):
                place = self._place(target)
                code.write(place, code.binary(type(op), code.read(place), self._value(value)))
            case ast.If(test, body, otherwise):
                self._choose(test, lambda: self._block(body), lambda: self._block(otherwise))
            case ast.While(test, body, []):
                with self._loop(lambda: self._value(test)):
                    self._block(body)
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), limits), body, []):
                self._count(name, list(map(self._value, limits)), body)
            case ast.For(ast.Name(name), constants, body, []):
                for _ in self._binding(name, constants):
                    self._block(body)
            case ast.Continue() | ast.Break():
                code.escape(self._loops[-1][isinstance(statement, ast.Break)])
            case ast.Return(value):
                self._return([] if value is None else self._value(value))
            case _:
                raise SyntaxError(f"a kernel cannot hold `{ast.unparse(statement)}`")

    def _binding(self, name: str, constants: ast.expr) -> Iterator[None]:
        for constant in self._value(constants):
            self._names[name] = constant
            yield

    def _return(self, value: Any) -> None:
        for number, item in enumerate(value if isinstance(value, list) else [value]):
            if number < len(self._returned):
                self._code.write(self._returned[number], item)
            else:
                self._returned.append(self._code.new(item))
        self._code.escape(self._end)

    def _assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Tuple):
            for part, item in zip(target.elts, value, strict=True):
                self._assign(part, item)
        elif isinstance(target, ast.Name) and isinstance(value, list):
            self._names[target.id] = list(map(self._code.new, value))
        elif isinstance(target, ast.Name) and target.id not in self._names:
            self._names[target.id] = self._code.new(value)
        else:
            self._code.write(self._place(target), value)

    def _choose(
        self, test: ast.expr, then: Callable[[], Any], otherwise: Callable[[], Any]
    ) -> None:
        condition, label = self._value(test), f"if{next(_NUMBERS)}"
        if not isinstance(condition, _Value):
            (then if condition else otherwise)()
            return
        self._branch(condition, label, f"{label}.else")
        then()
        self._code.do(f"br label %{label}.end\n{label}.else:")
        otherwise()
        self._arrive(f"{label}.end")

    def _branch(self, condition: Any, here: str, otherwise: str) -> None:
        truth = (
            condition if _kind(condition) == "bool" else self._code.binary(ast.NotEq, condition, 0)
        )
        self._code.do(f"br {self._code.typed(truth, 'bool')}, label %{here}, label %{otherwise}")
        self._code.do(f"{here}:")

    @contextmanager
    def _loop(self, test: Callable[[], Any]) -> Iterator[None]:
        label = f"loop{next(_NUMBERS)}"
        self._arrive(label)
        self._branch(test(), f"{label}.body", f"{label}.end")
        self._loops.append((label, f"{label}.end"))
        yield
        self._loops.pop()
        self._code.do(f"br label %{label}\n{label}.end:")

    def _count(self, name: str, limits: list[Any], body: list[ast.stmt]) -> None:
        code = self._code
        first, last, step = [0, *limits, 1] if len(limits) == 1 else [*limits, 1][:3]
        order, counter = ast.Gt if isinstance(step, int) and step < 0 else ast.Lt, code.new(first)
        with self._loop(lambda: code.binary(order, code.read(counter), last)):
            self._assign(ast.Name(name), code.read(counter))
            code.write(counter, code.binary(ast.Add, code.read(counter), step))
            self._block(body)

    def _value(self, node: ast.expr) -> Any:
        code = self._code
        match node:
            case ast.Constant(value):
                return value
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return code.read(self._place(node))
            case ast.Tuple(items):
                return list(map(self._value, items))
            case ast.ListComp(item, [ast.comprehension(ast.Name(name), constants, [])]):
                return [self._value(item) for _ in self._binding(name, constants)]
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return code.binary(type(op), self._value(left), self._value(right))
            case ast.UnaryOp(op, operand):
                value = self._value(operand)
                if not isinstance(value, _Value):
                    return _UNARY[type(op)](value)
                return code.binary(ast.Sub if isinstance(op, ast.USub) else ast.Eq, 0, value)
            case ast.BoolOp(op, [first, *others]):
                last = ast.Compare(others[0], [ast.NotEq()], [ast.Constant(False)])
                rest = last if len(others) == 1 else ast.BoolOp(op, others)
                decided = ast.Constant(isinstance(op, ast.Or))
                halves = (decided, rest) if decided.value else (rest, decided)
                return self._value(ast.IfExp(first, *halves))
            case ast.IfExp(test, body, otherwise):
                chosen = ast.Name(f"choice {next(_NUMBERS)}")
                self._choose(
                    test,
                    lambda: self._assign(chosen, self._value(body)),
                    lambda: self._assign(chosen, self._value(otherwise)),
                )
                return self._value(chosen)
            case ast.Call(callee, arguments, []):
                function, given = self._value(callee), list(map(self._value, arguments))
                result = code.built_in(function, *given)
                return code.invoke(function, given) if result is None else result
        raise SyntaxError(f"a kernel cannot hold `{ast.unparse(node)}`")

    def _place(self, node: ast.expr) -> Any:
        """Where it is, or else what it is."""
        code = self._code
        match node:
            case ast.Name(name):
                return ChainMap(self._names, self._globals, vars(builtins))[name]
            case ast.Attribute(owner, name):
                record = self._value(owner)
                if not isinstance(record, _Value):
                    return getattr(record, name)
                fields = record.kind.__annotations__
                kind, word = kind_of(fields[name]), list(fields).index(name)
                return _Place(kind, code.at("i64", record.text, word), kind not in _HELD_AS)
            case ast.Subscript(owner, ast.Tuple([index, lane])):
                vector = self._place(ast.Subscript(owner, index))
                at = code.text_as(self._value(lane), "int")
                return _Place("float", code.at("float", vector.pointer, at))
            case ast.Subscript(owner, index):
                array, at = self._value(owner), self._value(index)
                if not isinstance(array, _Value):
                    return array[at]
                kind = array.kind.removesuffix("*")
                return _Place(kind, code.at(_held_as(kind), array.text, code.text_as(at, "int")))
        raise SyntaxError(f"a kernel cannot assign to `{ast.unparse(node)}`")
