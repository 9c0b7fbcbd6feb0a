"""The examples' flags. They keep TorchLean's grammar and messages, which Click's parser cannot:
it lets a flag repeat, and stops at the first stray argument."""

import math
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from torchlean._errors import InputError

_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]*)?([eE][-+]?[0-9]+)?")
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_NO_LOG = ("false", "off", "none", "no", "disabled")


class Kind(NamedTuple):
    metavar: str
    read: Callable[[str, str], Any]
    """From a flag's name and its text."""


def _natural(flag: str, text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"{flag}: expected a natural number, got `{text}`")
    return int(text)


def _float(flag: str, text: str) -> float:
    if not _FLOAT.fullmatch(text):
        raise InputError(f"{flag}: expected a float literal, got `{text}`")
    return float(text)


def _decimal(flag: str, text: str) -> Fraction:
    if not math.isfinite(_float(flag, text)) or len(text.lower().partition("e")[2]) > 4:
        raise InputError(f"{flag} must be finite, with an exponent of three digits at most")
    return Fraction(text.replace(".e", "e").removesuffix("."))


def _boolean(flag: str, text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise InputError(f"{flag}: expected true, false, 1, or 0; got `{text}`")
    return _TRUTH[text.lower()]


def _path(flag: str, text: str) -> Path:
    if not text:
        raise InputError(f"{flag}: expected a value")
    return Path(text)


def _within(kind: Kind, holds: Callable[[Any], bool], wanted: str) -> Kind:
    def read(flag: str, text: str) -> Any:
        if not holds(value := kind.read(flag, text)):
            raise InputError(f"{flag} must be {wanted}")
        return value

    return Kind(kind.metavar, read)


def refused(alternative: str) -> Kind:
    def read(flag: str, _: str) -> None:
        raise InputError(f"{flag} is refused: {alternative}")

    return Kind("PATH", read)


def one_of(*choices: str) -> Kind:
    def read(flag: str, text: str) -> str:
        if text not in choices:
            raise InputError(f"{flag}: expected {' | '.join(choices)}, got `{text}`")
        return text

    return Kind("|".join(choices), read)


NATURAL, _NUMBER = Kind("N", _natural), Kind("X", _float)
COUNT = _within(NATURAL, lambda n: n > 0, "> 0")
ROWS = Kind("N|all", lambda flag, text: text if text == "all" else COUNT.read(flag, text))
EXACT = Kind("X", _decimal)
RADIUS = _within(EXACT, lambda x: x >= 0, ">= 0")
DIGIT = _within(NATURAL, lambda n: n < 10, "a digit from 0 to 9")
POSITIVE = _within(_NUMBER, lambda x: 0 < x < math.inf, "finite and > 0")
NOT_NEGATIVE = _within(_NUMBER, lambda x: 0 <= x < math.inf, "finite and >= 0")
SHARE = _within(_NUMBER, lambda x: 0 <= x < 1, "in [0, 1)")
TEXT, PATH = Kind("TEXT", lambda _, text: text), Kind("PATH", _path)
ONNX = _within(PATH, lambda file: file.name.endswith((".onnx", ".onnx.gz")), "an .onnx file")
LOG = Kind("PATH|false", lambda flag, text: None if text.lower() in _NO_LOG else _path(flag, text))
SWITCH = Kind("", _boolean)
"""True if given. It takes a value only after `=`."""
BOOLEAN = Kind("[true|false]", _boolean)


class Flag(NamedTuple):
    name: str
    """Without dashes, it is positional."""
    kind: Kind
    default: str | None
    """As it would be typed."""
    help: str

    @property
    def key(self) -> str:
        return self.name.removeprefix("--").replace("-", "_")

    def value(self, text: str | None) -> Any:
        return None if text is None else self.kind.read(self.name, text)

    def row(self) -> tuple[str, str]:
        shown = self.default is not None and self.kind is not SWITCH
        default = self.default and self.default.replace("\n", "\\n")
        return f"{self.name} {self.kind.metavar}".rstrip(), self.help + f"  [{default}]" * shown


def switch(name: str, help: str) -> Flag:
    return Flag(name, SWITCH, "false", help)


def path(name: str, help: str, default: str | Path | None = None) -> Flag:
    return Flag(name, PATH, None if default is None else str(default), help)


def given(
    flags: Sequence[Flag], arguments: Sequence[str], more: list[str] | None = None
) -> dict[str, Any]:
    """The values of the flags that appear, by key. Surplus positional arguments go into `more`."""
    named = {flag.name: flag for flag in flags if flag.name.startswith("--")}
    positional = [flag for flag in flags if flag.name not in named]
    found: dict[str, Any] = {}
    stray, pending = list[str](), list(reversed(arguments))
    while pending:
        argument = pending.pop()
        name, equals, text = argument.partition("=")
        flag = named.get(name)
        if flag is None and positional and not stray and not argument.startswith("--"):
            flag, equals, text = positional.pop(0), "=", argument
        if flag is None:
            (stray if more is None or stray or argument.startswith("--") else more).append(argument)
            continue
        if flag.key in found:
            raise InputError(f"{name}: duplicate flag")
        follows = flag.kind is not SWITCH and bool(pending) and not pending[-1].startswith("--")
        if not (equals or follows or flag.kind is SWITCH or flag.kind is BOOLEAN):
            raise InputError(f"{name}: expected a value")
        found[flag.key] = flag.value(text if equals else pending.pop() if follows else "true")
    if stray:
        raise InputError(f"unexpected arguments: [{', '.join(stray)}]")
    return found
