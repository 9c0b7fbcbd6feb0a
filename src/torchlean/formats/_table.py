"""CSV as spreadsheets save it: commas, semicolons or tabs, a title, blank rows, decimal commas."""

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from torchlean._errors import InputError

SEPARATORS = ("\t", ";", ",")
"""Where two would do, the first is meant: commas also stand in text and in numbers."""
DECIMAL_MARKS = (".", ",")

_MARK_NAMES = {".": "point", ",": "comma"}
_DECIMAL = {mark: re.compile(rf"[-+]?\d*+[{mark}]\d+([eE][-+]?\d+)?") for mark in DECIMAL_MARKS}
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    decimal: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{decimal}]\d*)?")
    for decimal, other in itertools.permutations(DECIMAL_MARKS)
}
_NO_SEPARATORS = re.compile(
    r'"[^"]*"|(?<=[;\t]) *[-+]?\d*+,\d+(?= *(?:[;\t]|$))|^[-+]?\d*+,\d+(?= *[;\t])', re.MULTILINE
)
"""Quoted text, and a number with a comma that fills a cell between the other separators."""
_LINE = re.compile(r".*\n|.+")
_SAMPLED = 5  # lines at each end


class Row(NamedTuple):
    line: int
    cells: list[str]
    """Stripped."""


class Table:
    """`hint` says how to name the decimal mark: `{}` in it stands for the mark."""

    def __init__(self, text: str, separator: str | None, decimal: str | None, hint: str) -> None:
        self._text, self._hint = text, hint
        self._separator = separator or _sniffed(text)
        self._is_told = decimal is not None
        self._decimal = decimal or ("." if self._separator == "," else self._mark_in_use())

    def titles(self) -> list[Row]:
        """Rows of a single cell above the first wider one."""
        narrow: list[Row] = []
        for row in self._all_rows():
            if any(row.cells[1:]):
                return narrow
            narrow.append(row)
        return []

    def rows(self) -> Iterator[Row]:
        """Without titles and blank rows."""
        return itertools.islice(self._all_rows(), len(self.titles()), None)

    def _all_rows(self) -> Iterator[Row]:
        lines = (line[0] for line in _LINE.finditer(self._text))
        reader = csv.reader(lines, delimiter=self._separator)
        try:
            for row in reader:
                if any(cells := list(map(str.strip, row))):
                    yield Row(reader.line_num, cells)
        except csv.Error as error:
            raise InputError(f"line {reader.line_num}: {error}") from None

    def _mark_in_use(self) -> str | None:
        """That of the first number which can be read in one way only."""
        for cell in (cell for row in self.rows() for cell in row.cells):
            for mark, pattern in _DECIMAL.items():
                if pattern.fullmatch(cell) and not _MAY_BE_THOUSANDS.fullmatch(cell):
                    return mark
        return None

    def number(self, cell: str) -> float | None:
        """None if the cell holds no number."""
        if self._decimal != "." or "," in cell:
            cell = self._with_a_point(cell)
        try:
            return float(cell)
        except ValueError:
            return None

    def _with_a_point(self, cell: str) -> str:
        for mark, other in itertools.permutations(DECIMAL_MARKS):
            if mark == self._decimal and self._is_told and _GROUPED[mark].fullmatch(cell):
                return cell.replace(other, "").replace(mark, ".")
        for mark, other in itertools.permutations(DECIMAL_MARKS):
            if mark == self._decimal or not (
                _DECIMAL[mark].fullmatch(cell) or _GROUPED[other].fullmatch(cell)
            ):
                continue
            if self._is_told:
                raise InputError(f"{cell!r} is no number with a decimal {_MARK_NAMES[other]}")
            ways = " or ".join(map(self._hint.format, DECIMAL_MARKS))
            raise InputError(
                f"the {_MARK_NAMES[mark]} in {cell!r} may separate thousands; "
                f"name the decimal mark with {ways}, or save the file without grouped digits"
            )
        return cell.replace(",", ".") if _DECIMAL[","].fullmatch(cell) else cell


def _sniffed(text: str) -> str:
    """Rows may differ in length, so the sniffer sees only which separators each line has."""
    lines = (match[0] for match in _LINE.finditer(_NO_SEPARATORS.sub("", text)))
    marks = filter(None, ("".join(s for s in SEPARATORS if s in line) for line in lines))
    sample = [*itertools.islice(marks, _SAMPLED), *deque(marks, _SAMPLED)]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    for titles in range(max(len(sample) - 1, 1)):
        try:
            return sniffer.sniff("\n".join(sample[titles:]), "".join(SEPARATORS)).delimiter
        except csv.Error:
            continue
    return ","
