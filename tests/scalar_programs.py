"""Random scalar functions, and what calling one on each element gives."""

import math

import numpy as np
from hypothesis import strategies as st

from torchlean.floats._float import format_of
from torchlean.floats._samples import edges

NAMES = ("x", "y", "a", "b")
constants = st.sampled_from(
    ["0", "1", "2", "3", "(-1)", "0.0", "0.1", "(-2.5)", "1e-30", "3e38", "k"]
)
leaves = st.one_of(st.sampled_from(NAMES), st.sampled_from(NAMES), constants)
relations = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])


def written(template, *parts):
    return st.builds(template.format, *parts)


def conditions(values):
    simple = written("{} {} {}", values, relations, values)
    joined = written("({} {} {})", simple, st.sampled_from(["and", "or"]), simple)
    return simple | joined | written("not {}", simple) | written("{} < {} <= {}", *[values] * 3)


def compound(values):
    arithmetic = written("({} {} {})", values, st.sampled_from("+-*/"), values)
    return st.one_of(
        arithmetic,
        arithmetic,
        written("({} * {} + {})", values, values, values),
        written("({} {} {})", values, st.sampled_from(["%", "//"]), st.sampled_from(["y", "3"])),
        written("{}({})", st.sampled_from(["-", "abs", "float", "twice"]), values),
        written("np.sqrt({} * x)", values),
        written("{}({}, {})", st.sampled_from(["min", "max"]), values, values),
        written("({} if {} else {})", values, conditions(leaves), values),
    )


expressions = st.recursive(leaves, compound, max_leaves=5)


def indented(block):
    return "\n".join(f"    {line}" for line in "\n".join(block).splitlines())


def structured(statements):
    body = st.lists(statements, min_size=1, max_size=2).map(indented)
    test = conditions(leaves)
    return st.one_of(
        written("if {}:\n{}\nelse:\n{}", test, body, body),
        written("if {}:\n    return {}", test, expressions),
        written("for _ in range({}):\n{}", st.sampled_from([0, 2, 40]), body),
        written("for i in range(35):\n    a = a + i\n    if {}:\n        break\n{}", test, body),
        written("n = 0\nwhile n < 5 and {}:\n    n += 1\n    b = {}", test, expressions),
    )


assignments = st.one_of(
    written("{} {}= {}", st.sampled_from("ab"), st.sampled_from(["", "+", "*"]), expressions),
    written("a, b = b, {}", expressions),
)
programs = written(
    "def f(x, y):\n    a, b = {}, y\n{}\n    return a - {}",
    st.sampled_from(["x", "0", "1.5"]),
    st.lists(st.recursive(assignments, structured, max_leaves=3), max_size=3).map(indented),
    expressions,
)


def defined(source):
    """With no file behind it, as in the REPL."""
    scope = {"np": np, "math": math, "k": 0.7, "twice": lambda value: value + value}
    exec(source, scope)
    return scope["f"]


def operands(dtype):
    dtype, random = np.dtype(dtype), np.random.default_rng(5)
    special = np.array(edges(format_of(dtype)), f"u{dtype.itemsize}").view(dtype)
    pool = np.concatenate([special, random.normal(size=90) * 3, np.arange(-4, 5)], dtype=dtype)
    return random.choice(pool, (2, 301))


def called(function, *columns):
    with np.errstate(all="ignore"):
        return np.array(list(map(function, *columns)), object).astype(columns[0].dtype)


def same_bits(found, wanted):
    """Which NaN comes out is left open."""
    found = np.asarray(found)
    ours, theirs = (np.where(item != item, np.nan, item) for item in (found, wanted))
    return found.dtype == wanted.dtype and ours.tobytes() == theirs.tobytes()
