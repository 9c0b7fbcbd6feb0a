"""The list of instances."""

import os
import re
import warnings
from pathlib import Path
from typing import NamedTuple

from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._errors import InputError, located
from torchlean._files import read_text
from torchlean.formats._query import Listed, named_models
from torchlean.formats._table import Table

_MODEL_NAMES = {"onnx", "model", "network"}
_PROPERTY_NAMES = {"vnnlib", "property"}
_TIME_NAMES = (re.compile(r"time[ _-]?(out|limit)"), re.compile(r"\b(time|seconds?|secs?|limit)\b"))
_ROW_IN_ONE_CELL = re.compile(r"\.(onnx|graph)(\.gz)?\s*($|[,;|\t])|\.vnnlib\b", re.IGNORECASE)
_EXPECTED = "expected onnx,vnnlib,seconds with one separator throughout; --separator names it"


class Instance(NamedTuple):
    onnx: str
    vnnlib: str
    timeout: float
    folder: Path

    def paths(self) -> tuple[Listed | Path, Path]:
        return named_models(self.onnx, self._find), self._find(self.vnnlib)

    def model_files(self) -> list[Path]:
        models, _ = self.paths()
        return [models] if isinstance(models, Path) else list(models.values())

    def _find(self, name: str) -> Path:
        spellings = (name, name.replace("\\", "/"))  # the second as Windows writes it
        places = [self.folder / f"{item}{ending}" for item in spellings for ending in ("", ".gz")]
        return next(filter(os.path.exists, places), places[0])


class _Columns(NamedTuple):
    onnx: int = 0
    vnnlib: int = 1
    timeout: int | None = 2


def read_instances(
    path: Path, separator: str | None = None, decimal: str | None = None
) -> list[Instance]:
    """Rows of `onnx,vnnlib,seconds`, or in a header's order, with paths relative to the file."""
    text, instances, columns = read_text(path), [], _Columns()
    with located(path):
        table = Table(text, separator, decimal, "--decimal {}")
        for line, (title, *_) in table.titles():
            if _ROW_IN_ONE_CELL.search(title):
                raise InputError(f"line {line}: {_EXPECTED}")
        for line, cells in table.rows():
            with located(f"line {line}"):
                if named := _header(cells):
                    columns = named
                else:
                    instances.append(_instance(table, cells, columns, path.parent))
    if not instances:
        raise InputError(f"{path}: it lists no instance")
    return instances


def _header(cells: list[str]) -> _Columns | None:
    names = [cell.lower() for cell in cells]
    files = [
        [at for at, name in enumerate(names) if name in known]
        for known in (_MODEL_NAMES, _PROPERTY_NAMES)
    ]
    if not all(files):
        return None
    # Another column may be called "model" beside the one called "onnx".
    onnx, vnnlib = (
        names.index(usual) if usual in names else found[0]
        for usual, found in zip(("onnx", "vnnlib"), files, strict=True)
    )
    for pattern in _TIME_NAMES:
        found = [at for at, name in enumerate(names) if pattern.search(name.replace("_", " "))]
        if found[1:]:
            listed = " and ".join(repr(cells[at]) for at in found)
            raise InputError(f"{listed} may each hold the timeout; name only one so")
        if found:
            return _Columns(onnx, vnnlib, found[0])
    if sum(map(bool, names)) > 2:
        warnings.warn("no column is named timeout, so the list sets none", stacklevel=3)
    is_unnamed = (onnx, vnnlib) == (0, 1) and not any(names[2:])
    return _Columns(onnx, vnnlib, 2 if is_unnamed else None)


def _instance(table: Table, cells: list[str], columns: _Columns, folder: Path) -> Instance:
    onnx, vnnlib, limit = ("" if at is None or at >= len(cells) else cells[at] for at in columns)
    if not onnx or not vnnlib:
        raise InputError(_EXPECTED)
    timeout = table.number(limit) if limit else TIMEOUT_SECONDS
    if timeout is None or not timeout > 0:
        raise InputError(f"the timeout {limit!r} is not a positive number")
    named_models(onnx)  # a list that is malformed is an error of this line
    return Instance(onnx, vnnlib, timeout, folder)
