"""A function's bytecode, as steps that are the same in every version of Python.

Bytecode is there for a lambda and in the REPL, where source is not. The marker that CPython keeps
beside a callable is left out.
"""

import dis
import linecache
import sys
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

_IGNORED = (
    *("RESUME", "NOP", "NOT_TAKEN", "EXTENDED_ARG", "PRECALL", "PUSH_NULL", "COPY_FREE_VARS"),
    "TO_BOOL",  # whatever follows it takes the truth itself
)
_WITH_ITS_VALUE = {
    **dict.fromkeys(("LOAD_CONST", "LOAD_SMALL_INT"), "constant"),
    **dict.fromkeys(("LOAD_FAST", "LOAD_FAST_CHECK", "LOAD_FAST_BORROW"), "load"),
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD"), "attribute"),
    **dict.fromkeys(("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"), "jump"),
    **dict.fromkeys(("BUILD_TUPLE", "BUILD_LIST"), "pack"),
    **dict.fromkeys(("RAISE_VARARGS", "LOAD_ASSERTION_ERROR"), "raise"),
    **{"STORE_FAST": "store", "LOAD_GLOBAL": "global", "LOAD_DEREF": "cell"},
    **{"COMPARE_OP": "binary", "IS_OP": "identity", "UNARY_NOT": "not", "COPY": "copy"},
    **{"SWAP": "swap", "UNPACK_SEQUENCE": "unpack", "LIST_EXTEND": "extend", "GET_ITER": "iterate"},
    **{"RETURN_VALUE": "return"},
}
_FIXED = {
    "UNARY_NEGATIVE": ("unary", "-"),
    "UNARY_POSITIVE": ("unary", "+"),
    "BINARY_SUBSCR": ("binary", "[]"),
    "POP_TOP": ("drop", 1),
    "POP_ITER": ("drop", 1),
}
_PAIRS = {
    "LOAD_FAST_LOAD_FAST": ("load", "load"),
    "LOAD_FAST_BORROW_LOAD_FAST_BORROW": ("load", "load"),
    "STORE_FAST_LOAD_FAST": ("store", "load"),
    "STORE_FAST_STORE_FAST": ("store", "store"),
}
JUMPS = ("jump", "if_true", "if_false", "next")
EXHAUSTED_ITERATOR_SLOTS = 0 if sys.version_info < (3, 12) else 2


class Move(NamedTuple):
    action: str
    argument: Any
    """Of a jump, the index of its target."""
    line: int


class Routine(NamedTuple):
    steps: list[Move]
    live: list[frozenset[str]]
    """Before each step, the local variables that may yet be read."""
    joins: frozenset[int]
    loop_ends: dict[int, int]
    """For the head of each loop, the last step that jumps back to it."""


@lru_cache(maxsize=512)
def routine_of(code: CodeType) -> Routine:
    steps: list[Move] = []
    indices: dict[int, int] = {}
    line, keywords = code.co_firstlineno, ()
    for item in dis.get_instructions(code):
        indices[item.offset] = len(steps)
        line = (item.positions and item.positions.lineno) or line
        if item.opname == "KW_NAMES":
            keywords = code.co_consts[item.arg or 0]
        elif item.opname == "CALL":
            steps += [Move("constant", keywords, line), Move("call", item.arg, line)]
            keywords = ()
        else:
            steps += [Move(action, argument, line) for action, argument in _actions(item)]
    steps = [s._replace(argument=indices[s.argument]) if s.action in JUMPS else s for s in steps]
    jumps = [(at, step.argument) for at, step in enumerate(steps) if step.action in JUMPS]
    loop_ends = {target: at for at, target in jumps if target <= at}
    return Routine(steps, _liveness(steps), frozenset(to for _, to in jumps), loop_ends)


def place(code: CodeType, line: int) -> str:
    text = linecache.getline(code.co_filename, line).strip()
    return f"{code.co_filename}:{line}" + (f": `{text}`" if text else "")


def _actions(item: dis.Instruction) -> list[tuple[str, Any]]:
    name, value = item.opname, item.argval
    if name in _IGNORED:
        return []
    if name in _WITH_ITS_VALUE:
        return [(_WITH_ITS_VALUE[name], value)]
    if name in _FIXED:
        return [_FIXED[name]]
    if name in _PAIRS:
        return list(zip(_PAIRS[name], value, strict=True))
    if name == "BINARY_OP":
        return [("binary", item.argrepr.removesuffix("="))]
    if name.startswith("POP_JUMP"):
        sense = "if_false" if name.endswith(("FALSE", "NOT_NONE")) else "if_true"
        return [*[("constant", None), ("identity", 0)] * name.endswith("NONE"), (sense, value)]
    if name.endswith("_OR_POP"):
        return [("copy", 1), ("if_true" if "TRUE" in name else "if_false", value), ("drop", 1)]
    if name == "END_FOR":
        return [("drop", -dis.stack_effect(item.opcode))]
    others: dict[tuple[str, str], list[tuple[str, Any]]] = {
        ("CALL_INTRINSIC_1", "INTRINSIC_UNARY_POSITIVE"): [("unary", "+")],
        ("LOAD_COMMON_CONSTANT", "AssertionError"): [("raise", None)],
        ("RETURN_CONST", item.argrepr): [("constant", value), ("return", None)],
        ("FOR_ITER", item.argrepr): [("next", value)],
        ("CALL_KW", item.argrepr): [("call", value)],
    }
    return others.get((name, item.argrepr), [("unknown", name)])


def _liveness(steps: list[Move]) -> list[frozenset[str]]:
    live: list[frozenset[str]] = [frozenset()] * (len(steps) + 1)
    before = None
    while live != before:
        before = list(live)
        for at, (action, argument, _) in reversed(list(enumerate(steps))):
            after = frozenset() if action in ("jump", "return", "raise") else live[at + 1]
            if action in JUMPS:
                after |= live[argument]
            elif action in ("load", "store"):
                after = after | {argument} if action == "load" else after - {argument}
            live[at] = after
    return live
