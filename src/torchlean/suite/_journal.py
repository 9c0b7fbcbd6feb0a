"""The table of results while it is being filled, so that a run that is killed can go on."""

import csv
import hashlib
import io
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from torchlean._errors import InputError
from torchlean._files import read_text, write_bytes
from torchlean.suite._tables import Instance, Outcome, format_results

_FORMAT = "torchlean-unfinished-suite 1"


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
        files = [_stamp(file) for item in instances for file in item.paths()]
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
            rows.setdefault((item.onnx, item.vnnlib), []).append(row)
        # Rows of the same two files may differ in their limits, and the table cannot tell which.
        alike = {k: v for k, v in rows.items() if len({self._instances[r] for r in v}) == 1}
        whole_lines = read_text(self._path).rpartition("\n")[0]
        for cells in csv.reader(io.StringIO(whole_lines, newline="")):
            with suppress(ValueError):
                onnx, vnnlib, verdict, seconds, certificate, reason = cells
                outcome = Outcome(onnx, vnnlib, verdict, float(seconds), certificate, reason)
                if verdict != "error" and (free := alike.get((onnx, vnnlib))):
                    self.outcomes[free.pop(0)] = outcome


def _stamp(file: Path) -> object:
    try:
        return str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns
    except (OSError, ValueError):
        return None
