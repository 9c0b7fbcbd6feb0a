"""JSON files that nobody vouches for. Numbers are read exactly, as the decimals that they spell."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from torchlean._errors import InputError, located
from torchlean._limits import MAX_DIGITS
from torchlean._types import Array
from torchlean.formats._json import read_object

DEFAULTS = Path(__file__).parent / "defaults"

_RATIONAL = re.compile(rf"-?[0-9]{{1,{MAX_DIGITS}}}(/(?=0*[1-9])[0-9]{{1,{MAX_DIGITS}}})?")
_MISSING: Any = object()


def exact_number(value: Any, name: str) -> Fraction:
    if type(value) is int and abs(value) < 2**1024:
        return Fraction(value)
    if isinstance(value, Decimal) and math.isfinite(value):
        exponent = value.as_tuple().exponent
        if isinstance(exponent, int) and abs(exponent) <= MAX_DIGITS:
            return Fraction(value)
    raise InputError(f"'{name}' must be a finite number, with {MAX_DIGITS:,} decimals at most")


def rational(value: Any, name: str) -> Fraction:
    if not (isinstance(value, str) and _RATIONAL.fullmatch(value)):
        raise InputError(f"'{name}' must be a rational string, such as \"-3/2\"")
    return Fraction(value)


class Fields:
    """An object's entries, each checked as it is read."""

    def __init__(self, entries: Any, name: str = "") -> None:
        if not isinstance(entries, dict):
            raise InputError(f"'{name}' must be an object")
        self.entries: dict[str, Any] = entries

    def __contains__(self, name: str) -> bool:
        return self.entries.get(name) is not None

    def get(self, name: str, kind: Any = object, default: Any = _MISSING) -> Any:
        if name not in self and default is not _MISSING:
            return default
        if name not in self or not isinstance(self.entries[name], kind):
            raise InputError(f"'{name}' is missing, or is of the wrong type")
        return self.entries[name]

    def require_format(self, *known: str) -> None:
        if self.entries.get("format") not in known:
            raise InputError(f"its format is {self.entries.get('format')!r}, not {known[0]!r}")

    def child(self, name: str) -> "Fields":
        return Fields(self.get(name), name)

    def children(self, name: str, least: int = 1) -> list["Fields"]:
        items = self.get(name, list) if least else self.get(name, list, [])
        if len(items) < least:
            raise InputError(f"'{name}' is empty")
        return [Fields(item, name) for item in items]

    def number(self, name: str, default: Any = _MISSING) -> Fraction:
        return exact_number(self.get(name, default=default), name)

    def integer(self, name: str, least: int = 0, limit: int = 2**31) -> int:
        value = self.get(name)
        if type(value) is not int or not least <= value < limit:
            raise InputError(f"'{name}' must be an integer from {least} to {limit - 1}")
        return value

    def integers(self, name: str, limit: int = 2**31, count: int | None = None) -> list[int]:
        items = self._list(name, count)
        return [Fields({name: item}).integer(name, 0, limit) for item in items]

    def numbers(
        self, name: str, count: int | None = None, read: Any = exact_number
    ) -> list[Fraction]:
        return [read(item, name) for item in self._list(name, count)]

    def matrix(self, name: str, columns: int | None = None, read: Any = exact_number) -> Array:
        """Of Fractions, with at least one row and one column."""
        rows = [Fields({name: row}).numbers(name, columns, read) for row in self.get(name, list)]
        if not rows or not rows[0] or len(set(map(len, rows))) > 1:
            raise InputError(f"'{name}' must be rows of one length")
        return np.array(rows, object)

    def box(
        self, count: int | None = None, read: Any = exact_number, prefix: str = ""
    ) -> list[tuple[Fraction, Fraction]]:
        """From `lo` and `hi`."""
        lower = self.numbers(f"{prefix}lo", count, read)
        pairs = list(zip(lower, self.numbers(f"{prefix}hi", len(lower), read), strict=True))
        if not pairs or any(low > high for low, high in pairs):
            raise InputError(f"'{prefix}lo' is empty, or exceeds '{prefix}hi'")
        return pairs

    def _list(self, name: str, count: int | None) -> list[Any]:
        items: list[Any] = self.get(name, list)
        if count not in (None, len(items)):
            raise InputError(f"'{name}' has {len(items)} entries, and should have {count}")
        return items


@contextmanager
def opened(path: Path) -> Iterator[Fields]:
    """Errors inside name the file."""
    document = read_object(path, Decimal)
    with located(path):
        yield Fields(document)
