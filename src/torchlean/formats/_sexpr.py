"""S-expressions with line numbers."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import TypeAlias

from torchlean._errors import InputError
from torchlean._limits import MAX_DEPTH
from torchlean._meter import tick

Expression: TypeAlias = "str | tuple[Expression, ...]"

_RUN = 4096
_ATOM = r'[^\s();"|]+'
# Nearly all of a large file is comparisons of two atoms, so each of those is one token.
_TOKEN = re.compile(
    rf"\({_ATOM} {_ATOM} {_ATOM}\)|" r';[^\r\n]*|\r\n?|[\n()]|"[^"\r\n]*"|\|[^|]*\||[^\s();]+'
)


def parse_expressions(text: str) -> Iterator[tuple[int, tuple[Expression, ...]]]:
    """Each top-level list, with the line on which it starts."""
    stack: list[list[Expression]] = []
    line = start = 1
    triple = functools.cache(lambda token: tuple(token[1:-1].split(" ")))
    for token in itertools.chain.from_iterable(_token_runs(text)):
        if token[0] == "(" and token != "(":
            if stack:
                stack[-1].append(triple(token))
            else:
                yield line, triple(token)
        elif token == "(":
            if not stack:
                start = line
            elif len(stack) == MAX_DEPTH:
                raise InputError(f"line {line}: nested more than {MAX_DEPTH} deep")
            stack.append([])
        elif token[0] in "\r\n":
            line += 1
        elif token[0] == ";":
            continue
        elif not stack:
            raise InputError(f"line {line}: expected '(', found {token[:30]!a}")
        elif token != ")":
            stack[-1].append(token.strip("|") or token)  # |X_0| is X_0
            line += token.count("\n")
        elif len(stack) > 1:
            done = tuple(stack.pop())
            stack[-1].append(done)
        else:
            yield start, tuple(stack.pop())
    if stack:
        raise InputError(f"line {start}: '(' is never closed")


def _token_runs(text: str) -> Iterator[list[str]]:
    matches = _TOKEN.finditer(text)
    while run := [match[0] for match in itertools.islice(matches, _RUN)]:
        tick()
        yield run


def show(expression: Expression) -> str:
    """A short rendering, for an error message."""
    text = expression if isinstance(expression, str) else f"({' '.join(map(show, expression))})"
    return text if len(text) <= 60 else text[:57] + "..."
