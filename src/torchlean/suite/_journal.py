"""The table of results while it is being filled, so that a run that is killed can go on."""

import csv
import hashlib
import io
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from torchlean._errors import InputError
from torchlean._files import read_text, write_bytes
from torchlean.formats._model import suffix_of
from torchlean.formats._onnx import external_files
from torchlean.suite._instances import Instance
from torchlean.suite._results import Outcome, as_cell, format_results
from torchlean.suite._solve import UNWRITTEN

_FORMAT = "torchlean-unfinished-suite 2"
_TAKEN = "another suite is writing it; give another --out"


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Two runs that wrote one table would each take the other's rows for their own."""
    if path.exists() and not path.is_file():
        yield
        return
    # Not beside the table, where a kill would leave it behind.
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    lock = FileLock(Path(tempfile.gettempdir(), f"torchlean-{name}.lock"), mode=0o666)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{path}: {_TAKEN}") from None
    with held:
        yield


class Journal:
    """While the run lasts, a marker beside the table says which run its rows belong to."""

    def __init__(self, path: Path, instances: Sequence[Instance], settings: object) -> None:
        self._path, self._instances = path, instances
        self._marker = path.with_name(f"{path.name}.unfinished")
        self._appends = path.suffix.lower() != ".gz" and (path.is_file() or not path.exists())
        self.outcomes: dict[int, Outcome] = {}
        self._begun = False
        if not self._appends:
            return
        models = [file for item in instances for file in item.model_files()]
        properties = [item.paths()[1] for item in instances]
        weights = [file for model in sorted(set(models)) for file in _weights_of(model)]
        files = list(map(_stamp, (*models, *properties, *weights)))
        run = hashlib.sha256(repr((instances, settings, files)).encode()).hexdigest()
        self._stamp = f"{_FORMAT} {run}\n"
        if self._marker.is_file() and path.is_file() and read_text(self._marker) == self._stamp:
            self._recall()

    def waiting(self) -> list[int]:
        return [row for row in range(len(self._instances)) if row not in self.outcomes]

    def add(self, row: int, outcome: Outcome) -> None:
        """An earlier table stays until there is a row to put in its place."""
        self.outcomes[row] = outcome
        if self._begun:
            self._append(outcome)
        elif self._appends:
            self._marker.unlink(missing_ok=True)
            self._write()
            write_bytes(self._marker, self._stamp.encode())
            self._begun = True

    def _append(self, outcome: Outcome) -> None:
        # The lock does not reach a run on another machine.
        if not self._marker.is_file() or read_text(self._marker) != self._stamp:
            raise InputError(f"{self._path}: {_TAKEN}")
        try:
            with self._path.open("a", encoding="utf-8", newline="") as file:
                file.write(format_results([outcome], header=False))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise InputError(f"{self._path}: cannot be written: {error.strerror}") from None

    def finish(self) -> list[Outcome]:
        """The outcomes, and the table, in the instances' order."""
        self._write()
        if self._appends:
            self._marker.unlink(missing_ok=True)
        return [self.outcomes[row] for row in sorted(self.outcomes)]

    def _write(self) -> None:
        ordered = [self.outcomes[row] for row in sorted(self.outcomes)]
        write_bytes(self._path, format_results(ordered).encode())

    def _recall(self) -> None:
        """A row that was cut short, or that ended in an error, is done again."""
        rows: dict[tuple[str, ...], list[int]] = {}
        for row, item in enumerate(self._instances):
            rows.setdefault((as_cell(item.onnx), as_cell(item.vnnlib)), []).append(row)
        # Rows of the same two files may differ in their limits, and the table cannot tell which.
        alike = {k: v for k, v in rows.items() if len({self._instances[r] for r in v}) == 1}
        whole_lines = read_text(self._path).rpartition("\n")[0]
        for cells in csv.reader(io.StringIO(whole_lines, newline="")):
            with suppress(ValueError):
                onnx, vnnlib, verdict, seconds, certificate, reason, witness = cells
                outcome = Outcome(
                    onnx, vnnlib, verdict, float(seconds), certificate, reason, witness
                )
                if not has_failed(outcome) and (free := alike.get((onnx, vnnlib))):
                    self.outcomes[free.pop(0)] = outcome


def has_failed(outcome: Outcome) -> bool:
    return outcome.verdict == "error" or outcome.reason.startswith(UNWRITTEN)


def _weights_of(model: Path) -> list[Path]:
    """A model that cannot be read fails in its own row."""
    if suffix_of(model) != ".graph" and os.path.isfile(model):  # noqa: PTH113 (it never raises)
        with suppress(InputError):
            return external_files(model)
    return []


def _stamp(file: Path) -> object:
    try:
        status = file.stat()
        # A copy can keep the time of the last change to the contents, but not that of the entry.
        return str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns
    except (OSError, ValueError):
        return None
