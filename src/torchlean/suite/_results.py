"""The table of results."""

import csv
import io
from collections.abc import Sequence
from typing import NamedTuple

from torchlean._errors import printable

_FORMULA_STARTS = ("=", "+", "-", "@")


class Outcome(NamedTuple):
    """A row of the results."""

    onnx: str
    vnnlib: str
    verdict: str
    seconds: float
    certificate: str = ""
    reason: str = ""
    witness: str = ""


def as_cell(text: str) -> str:
    """Text to a terminal, and to a spreadsheet, which would run what starts as a formula does."""
    shown = printable(text)
    return f"'{shown}" if shown.lstrip().startswith(_FORMULA_STARTS) else shown


def format_results(outcomes: Sequence[Outcome], header: bool = True) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([Outcome._fields] * header)
    for outcome in outcomes:
        writer.writerow(as_cell(c) if isinstance(c, str) else round(c, 3) for c in outcome)
    return text.getvalue()
