"""Reading VNN-LIB 1.0: from text to a formula in disjunctive normal form."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import TypeAlias

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_text
from torchlean._limits import MAX_DIGITS, MAX_DISJUNCTS, MAX_MAGNITUDE
from torchlean._meter import tick, ticking
from torchlean.formats._literals import (
    Number,
    covering_constraint,
    nominal_constraint,
)
from torchlean.formats._regions import (
    Conjunction,
    Side,
    box_side,
    build_property,
    require_few_comparisons,
)
from torchlean.formats._sexpr import Expression, parse_expressions, show
from torchlean.ir._property import Constraint, Property, Variable, property_digest

_MAX_BITS = 4 * MAX_DIGITS

_NUMBER = re.compile(r"[+-]?(\d++\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_VARIABLE = re.compile(r"([XY])_(0|[1-9]\d{0,9})", re.ASCII)
SOLVER_COMMANDS = {
    "set-logic",
    "set-info",
    "set-option",
    "check-sat",
    "get-model",
    "get-value",
    "exit",
}
_OPPOSITE = {"<=": ">", "<": ">=", ">=": "<", ">": "<=", "=": "!=", "==": "!=", "!=": "="}
_ZERO, _ONE = Number.literal(Fraction(0)), Number.literal(Fraction(1))

# The key None holds the constant term.
Linear: TypeAlias = dict[Variable | None, Number]
Commands: TypeAlias = Iterable[tuple[int, tuple[Expression, ...]]]
"""Each with its line."""


def read_vnnlib(path: FilePath) -> Property:
    text = read_text(path)
    with located(path):
        return parse_vnnlib(text)


def parse_vnnlib(text: str, numbers: Mapping[str, Number] | None = None) -> Property:
    """`numbers` are what further atoms of the text stand for."""
    reader = _Reader(numbers or {}, rounding=True)
    prop = _read(reader, parse_expressions(text), "X_{}".format)
    if not reader.compounded:
        return prop
    nominal = _read(_Reader(numbers or {}, rounding=False), parse_expressions(text), "X_{}".format)
    return prop._known_by(property_digest(nominal))


def property_of(commands: Commands, input_name: Callable[[int], str]) -> Property:
    """Of commands whose arithmetic on literals is meant exactly."""
    return _read(_Reader({}, rounding=False), commands, input_name)


def _read(reader: "_Reader", commands: Commands, input_name: Callable[[int], str]) -> Property:
    assertions = []
    for line, command in ticking(commands):
        try:
            match command:
                case ("declare-const", str(name), sort) | ("declare-fun", str(name), (), sort):
                    reader.declare(name, sort)
                case ("assert", formula):
                    assertions.append(reader.formula(formula, True))
                case ("vnnlib-version" | "declare-network", *_):
                    raise InputError("this is VNN-LIB 2.0; use the command torchlean-vnnlib")
                case (head, *_) if head in SOLVER_COMMANDS:
                    pass
                case _:
                    raise InputError(f"expected a declaration or an assertion: {show(command)}")
        except InputError as error:
            raise InputError(f"line {line}: {error}") from None
    # Most assertions are plain bounds, which need not be copied into every disjunct.
    common = tuple(item for options in assertions if len(options) == 1 for item in options[0])
    choices = reader.conjoin([options for options in assertions if len(options) > 1])
    return build_property(reader.count("X"), reader.count("Y"), common, choices, input_name)


class _Reader:
    def __init__(self, numbers: Mapping[str, Number], rounding: bool) -> None:
        self._numbers, self._rounding = numbers, rounding
        self.compounded = False
        """Some drift has come out above the nominal one."""
        self._variables: dict[str, Variable] = {}
        self._expanded = 0
        # Large files repeat the same few comparisons in thousands of disjuncts.
        self._at_most = functools.cache(self._constraint)
        self._short_formula = functools.cache(self._formula)
        self._moderate = functools.cache(lambda text: moderate(fraction_of(text)))

    def declare(self, name: str, sort: Expression) -> None:
        match = _VARIABLE.fullmatch(name)
        if match is None:
            raise InputError(f"'{show(name)}' is not a name of the form X_0 or Y_0")
        if sort != "Real":
            raise InputError(f"{name} is declared {show(sort)}; only Real is supported")
        self._variables[name] = Variable("X" if match[1] == "X" else "Y", int(match[2]))

    def count(self, side: str) -> int:
        declared = {v.position for v in self._variables.values() if v.side == side}
        missing = next(index for index in itertools.count() if index not in declared)
        if not declared or missing < len(declared):
            raise InputError(f"{side}_{missing} is not declared")
        return missing

    def formula(self, expression: Expression, holds: bool) -> list[Conjunction]:
        """The disjuncts of the formula, or of its negation."""
        if len(expression) == 3 and type(expression[1]) is type(expression[2]) is str:
            return self._short_formula(expression, holds)
        return self._formula(expression, holds)

    def _formula(self, expression: Expression, holds: bool) -> list[Conjunction]:
        tick()
        match expression:
            case "true" | "false":
                always = (expression == "true") == holds
                return [()] if always else [(self._at_most("1", "0", False),)]
            case ("not", inner):
                return self.formula(inner, not holds)
            case ("=>", premise, conclusion):
                return self.formula(("or", ("not", premise), conclusion), holds)
            case ("and" | "or" as connective, *operands) if operands:
                parts = [self.formula(operand, holds) for operand in operands]
                return self.conjoin(parts) if (connective == "and") == holds else _disjoin(parts)
            case (str(relation), left, right) if relation in _OPPOSITE:
                return self._compare(relation if holds else _OPPOSITE[relation], left, right)
            case (str(relation), *chain) if (
                relation in _OPPOSITE and relation != "!=" and len(chain) > 2
            ):
                links = ((relation, *pair) for pair in itertools.pairwise(chain))
                return self.formula(("and", *links), holds)
        raise InputError(f"expected a comparison, 'and', 'or' or 'not': {show(expression)}")

    def conjoin(self, parts: list[list[Conjunction]]) -> list[Conjunction]:
        if len(parts) == 1:
            return parts[0]
        count = 1
        for part in parts:
            _require_few(count := count * len(part))
        if count > 1:
            # Over the whole file, since each of many small formulas may expand.
            self._expanded += sum(count // len(p) * sum(len(c) or 1 for c in p) for p in parts)
            require_few_comparisons(self._expanded)
        return [tuple(itertools.chain(*choice)) for choice in ticking(itertools.product(*parts))]

    def _compare(self, relation: str, left: Expression, right: Expression) -> list[Conjunction]:
        if relation in ("=", "=="):
            return [(self._at_most(left, right, False), self._at_most(right, left, False))]
        if relation == "!=":
            return [(self._at_most(left, right, True),), (self._at_most(right, left, True),)]
        if relation[0] == ">":
            left, right = right, left
        return [(self._at_most(left, right, len(relation) == 1),)]

    def _side(self, name: Expression, end: Expression, is_upper: bool) -> Side | None:
        if not isinstance(name, str) or not isinstance(end, str) or end in self._variables:
            return None
        variable = self._variables.get(name)
        if variable is None or variable.side != "X":
            return None
        return Side(variable.position, is_upper, self._moderate(end), says_all=True)

    def _constraint(self, left: Expression, right: Expression, strict: bool) -> Constraint | Side:
        if not strict and (side := self._side(left, right, True) or self._side(right, left, False)):
            return side
        difference = _sum([self._linear(left), _negated(self._linear(right))])
        for number in difference.values():
            _require_moderate(number)
        bound = difference.get(None, _ZERO).negated()
        terms = {variable: c for variable, c in difference.items() if variable is not None}
        nominal = nominal_constraint(terms, bound, strict)
        covering = covering_constraint(terms, bound, strict) if self._rounding else nominal
        if covering == nominal:
            return nominal
        if (side := box_side(nominal)) and side.says_all and (wider := box_side(covering)):
            return side._replace(reach=wider.end)
        self.compounded = True
        return covering

    def _linear(self, expression: Expression) -> Linear:
        tick()
        match expression:
            case str(name) if name in self._numbers:
                return {None: self._numbers[name]}
            case str(name) if name in self._variables:
                return {self._variables[name]: _ONE}
            case str(text):
                return {None: Number.literal(fraction_of(text))}
            case ("+", *operands) if operands:
                return _sum([self._linear(operand) for operand in operands])
            case ("-", operand):
                return _negated(self._linear(operand))
            case ("-", first, *rest):
                return _sum([self._linear(first), *(_negated(self._linear(o)) for o in rest)])
            case ("*" | "/" as operator, first, *rest) if rest:
                result = self._linear(first)
                for factor in map(self._linear, rest):
                    if operator == "*" and list(result) == [None]:
                        result, factor = factor, result
                    if list(factor) != [None]:
                        raise InputError(f"only linear terms are supported: {show(expression)}")
                    scale = Number.times if operator == "*" else Number.over
                    result = {
                        v: _require_moderate(scale(c, factor[None]))
                        for v, c in ticking(result.items())
                    }
                return result
        raise InputError(f"expected a number, a variable or arithmetic: {show(expression)}")


def fraction_of(text: str) -> Fraction:
    match = _NUMBER.fullmatch(text)
    if match is None:
        hint = "; write a decimal point" if _NUMBER.fullmatch(text.replace(",", ".")) else ""
        raise InputError(f"'{show(text)}' is neither a number nor a declared variable{hint}")
    if len(text) > MAX_DIGITS or (match[2] and abs(int(match[2][1:])) > MAX_DIGITS):
        raise InputError(f"the number {show(text)} is too long, or its exponent is")
    return Fraction(Decimal(text))


def _require_moderate(number: Number) -> Number:
    moderate(*number.nominal)
    return number


def moderate(value: Fraction, drift: Fraction | int = 0) -> Fraction:
    top, bottom = value.as_integer_ratio()
    if abs(top) > MAX_MAGNITUDE * bottom or drift > MAX_MAGNITUDE:
        raise InputError("a number exceeds 1e100 in magnitude")
    if bottom.bit_length() > _MAX_BITS or drift.denominator.bit_length() > 2 * _MAX_BITS:
        raise InputError(f"a number has more than {MAX_DIGITS} digits")
    return value


def _negated(linear: Linear) -> Linear:
    return {variable: number.negated() for variable, number in linear.items()}


def _sum(linears: list[Linear]) -> Linear:
    total: Linear = {}
    for variable, number in ticking(item for linear in linears for item in linear.items()):
        known = total.get(variable)
        total[variable] = number if known is None else _require_moderate(known.plus(number))
    return total


def _disjoin(parts: list[list[Conjunction]]) -> list[Conjunction]:
    _require_few(sum(map(len, parts)))
    return list(itertools.chain(*parts))


def _require_few(disjuncts: int) -> None:
    if disjuncts > MAX_DISJUNCTS:
        raise InputError(f"the formula expands to more than {MAX_DISJUNCTS:,} disjuncts")
