"""CSV as spreadsheets save it: commas, semicolons or tabs, a title, blank rows, decimal commas."""

import csv
import io
import re
from typing import NamedTuple

from torchlean._errors import InputError

_DECIMAL_COMMA = re.compile(r"[-+]?\d*+,\d+([eE][-+]?\d+)?")
_DECIMAL_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_QUOTED = re.compile(r'"[^"]*"')


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Stripped, with a point in each decimal number."""


def table_rows(text: str) -> list[Row]:
    """Without blank rows, and without rows of a single cell above the first wider one."""
    last = _QUOTED.sub("", text).rstrip().rpartition("\n")[2]
    delimiter = next((mark for mark in ";\t" if mark in last), ",")
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    try:
        rows = [Row(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None
    rows = [row for row in rows if any(row.cells)]
    start = next((at for at, row in enumerate(rows) if any(row.cells[1:])), 0)
    return _with_points(rows[start:]) if delimiter != "," else rows[start:]


def _with_points(rows: list[Row]) -> list[Row]:
    commas, points = (
        next((row.line for row in rows if any(map(form.fullmatch, row.cells))), None)
        for form in (_DECIMAL_COMMA, _DECIMAL_POINT)
    )
    if commas and points:
        raise InputError(
            f"line {commas} has a comma in a number and line {points} a point, "
            "so one of them may separate thousands"
        )
    return [
        Row(line, [c.replace(",", ".") if _DECIMAL_COMMA.fullmatch(c) else c for c in cells])
        for line, cells in rows
    ]
