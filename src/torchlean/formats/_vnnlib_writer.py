"""Writing VNN-LIB 1.0, in the forms that the competition's tools read wherever they suffice."""

from decimal import Decimal, Inexact, localcontext
from fractions import Fraction

from torchlean.ir._property import Clause, Constraint, Property, Region


def format_vnnlib(prop: Property) -> str:
    lines = [f"(declare-const X_{index} Real)" for index in range(prop.input_size)]
    lines += [f"(declare-const Y_{index} Real)" for index in range(prop.output_size)]
    if len(prop._regions) > 1:
        asserted = [_any([_box(r) + _clause(c) for r in prop._regions for c in r.clauses])]
    else:
        (region,) = prop._regions
        clauses = [_clause(clause) for clause in region.clauses]
        asserted = _box(region) + (clauses[0] if len(clauses) == 1 else [_any(clauses)])
    return "\n".join([*lines, "", *(f"(assert {formula})" for formula in asserted), ""])


def format_number(value: Fraction) -> str:
    words = literals_of(value)
    return words[0] if len(words) == 1 else f"(/ {' '.join(words)})"


def literals_of(value: Fraction) -> list[str]:
    """Exactly: a decimal if there is one, and else a numerator and a denominator."""
    with localcontext() as context:
        context.prec = value.numerator.bit_length() + value.denominator.bit_length()
        context.traps[Inexact] = True
        try:
            text = format(Decimal(value.numerator) / value.denominator, "f")
        except Inexact:
            return [f"{value.numerator}.0", f"{value.denominator}.0"]
    return [text if "." in text else text + ".0"]


def _any(conjunctions: list[list[str]]) -> str:
    rows = "".join(f"    (and {' '.join(items or ['true'])})\n" for items in conjunctions)
    return f"(or\n{rows})"


def _box(region: Region) -> list[str]:
    return [
        f"({relation} X_{index} {format_number(end)})"
        for index, ends in enumerate(zip(region.lower, region.upper, strict=True))
        for relation, end in zip((">=", "<="), ends, strict=True)
    ]


def _clause(clause: Clause) -> list[str]:
    return [_comparison(constraint) for constraint in clause]


def _comparison(constraint: Constraint) -> str:
    below, above = ("<", ">") if constraint.strict else ("<=", ">=")
    bound = constraint.bound.value
    match sorted((coefficient.value, str(name)) for name, coefficient in constraint.terms):
        case [(-1, name)]:
            return f"({above} {name} {format_number(-bound)})"
        case [(-1, larger), (1, smaller)] if bound == 0:
            return f"({below} {smaller} {larger})"
        case terms:
            items = [name if c == 1 else f"(* {format_number(c)} {name})" for c, name in terms]
    total = f"(+ {' '.join(items)})" if len(items) > 1 else "".join(items) or "0.0"
    return f"({below} {total} {format_number(bound)})"
