"""CSV as spreadsheets save it: commas, semicolons or tabs, a title, blank rows, decimal commas."""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from torchlean._errors import InputError

_DECIMAL_COMMA = re.compile(r"[-+]?\d*+,\d+([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_QUOTED = re.compile(r'"[^"]*"')
_LINE = re.compile(r".*\n|.+")


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Stripped, with a point in each decimal number."""


def table_rows(text: str) -> Iterator[Row]:
    """Without blank rows, and without titles: rows of a single cell above the first wider one."""
    last = _QUOTED.sub("", text).rstrip().rpartition("\n")[2]
    delimiter = next((mark for mark in ";\t" if mark in last), ",")
    rows = _without_titles(_rows(text, delimiter))
    return rows if delimiter == "," else _with_points(rows)


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader((line[0] for line in _LINE.finditer(text)), delimiter=delimiter)
    try:
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                yield Row(reader.line_num, cells)
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None


def _without_titles(rows: Iterator[Row]) -> Iterator[Row]:
    narrow = []
    for row in rows:
        if any(row.cells[1:]):
            return itertools.chain([row], rows)
        narrow.append(row)
    return iter(narrow)


def _with_points(rows: Iterator[Row]) -> Iterator[Row]:
    commas = points = 0
    for line, cells in rows:
        commas = commas or line * any(map(_DECIMAL_COMMA.fullmatch, cells))
        points = points or line * any(map(_DECIMAL_POINT.fullmatch, cells))
        if commas and points:
            raise InputError(
                f"line {commas} has a comma in a number and line {points} a point, "
                "so one of them may separate thousands"
            )
        yield Row(line, [c.replace(",", ".") if _DECIMAL_COMMA.fullmatch(c) else c for c in cells])
