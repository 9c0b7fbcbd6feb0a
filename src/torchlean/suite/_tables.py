"""The list of instances, and the table of results."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._errors import InputError, located
from torchlean._files import read_text
from torchlean.formats._table import table_rows


class Instance(NamedTuple):
    onnx: str
    vnnlib: str
    timeout: float
    folder: Path

    def paths(self) -> tuple[Path, Path]:
        return self._find(self.onnx), self._find(self.vnnlib)

    def _find(self, name: str) -> Path:
        spellings = (name, name.replace("\\", "/"))  # the second as Windows writes it
        places = [self.folder / f"{item}{ending}" for item in spellings for ending in ("", ".gz")]
        return next(filter(os.path.exists, places), places[0])


class Outcome(NamedTuple):
    """A row of the results."""

    onnx: str
    vnnlib: str
    verdict: str
    seconds: float
    certificate: str
    reason: str


def read_instances(path: Path) -> list[Instance]:
    """Rows of `onnx,vnnlib,seconds`, with paths relative to the file; a header is skipped."""
    text, instances = read_text(path), []
    with located(path):
        for line, cells in table_rows(text):
            if [cell.lower() for cell in cells[:2]] != ["onnx", "vnnlib"]:
                with located(f"line {line}"):
                    instances.append(_instance(cells, path.parent))
    if not instances:
        raise InputError(f"{path}: it lists no instance")
    return instances


def _instance(cells: list[str], folder: Path) -> Instance:
    onnx, vnnlib, limit = [*cells, "", ""][:3]
    if not onnx or not vnnlib:
        raise InputError("expected onnx,vnnlib,seconds, separated by commas")
    try:
        timeout = float(limit) if limit else TIMEOUT_SECONDS
    except ValueError:
        timeout = 0.0
    if not timeout > 0:
        raise InputError(f"the timeout {limit!r} is not a positive number")
    return Instance(onnx, vnnlib, timeout, folder)


def format_results(outcomes: Sequence[Outcome], header: bool = True) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([Outcome._fields] * header)
    writer.writerows(outcome._replace(seconds=round(outcome.seconds, 3)) for outcome in outcomes)
    return text.getvalue()
