"""Arrays and tables in files. Nothing is unpickled."""

import io
import math
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes, read_text, write_artifact
from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.formats._table import table_rows

_LARGEST = BINARY32.largest
_NO_TABLE = "it needs a header and at least one row"


def load_npy(path: FilePath, shape: Sequence[int | None] | None = None) -> Array:
    """A `.npy` file of finite numbers, in its own type. In `shape`, None allows any size."""
    data = read_bytes(path)
    with located(path):
        try:
            values = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        except Exception:  # NumPy raises many kinds on a damaged header.
            raise InputError("not an .npy file of numbers, as numpy.save writes") from None
        if values.dtype.kind not in "biuf" or not values.size:
            raise InputError(f"it holds no real numbers, but {values.size} of {values.dtype}")
        if shape is not None and not _fits(values.shape, shape):
            wanted = ", ".join("N" if size is None else str(size) for size in shape)
            raise InputError(f"its shape is {values.shape}, and should be ({wanted})")
        if not np.isfinite(values).all():
            raise InputError("it holds NaN or infinite values")
    return values


def _fits(found: Sequence[int], wanted: Sequence[int | None]) -> bool:
    pairs = zip(found, wanted, strict=False)
    return len(found) == len(wanted) and all(want in (None, size) for size, want in pairs)


def load_csv(path: FilePath, header: Sequence[str] | None = None) -> Array:
    """The rows below a header line, as finite float32 numbers.

    `header` names the columns to take, in order. By default, they are all.
    """
    text, numbers = read_text(path), array("f")
    with located(path):
        rows = table_rows(text)
        _, names = next(rows, (0, []))
        if not any(name and math.isnan(_number(name)) for name in names):
            raise InputError(_NO_TABLE)
        while not names[-1]:  # a separator at the end of each line
            names.pop()
        columns = range(len(names)) if header is None else [_column(n, names) for n in header]
        for line, cells in rows:
            if len(cells) < len(names) or any(cells[len(names) :]):
                raise InputError(f"line {line} has {len(cells)} cells, and the header {len(names)}")
            numbers.extend([_value(cells[column], line, names[column]) for column in columns])
        if not numbers:
            raise InputError(_NO_TABLE)
    return np.frombuffer(numbers, np.float32).reshape(-1, len(columns))


def _column(name: str, names: list[str]) -> int:
    if names.count(name) != 1:
        raise InputError(f"its header is {','.join(names)}, and should have {name} once")
    return names.index(name)


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _value(cell: str, line: int, name: str) -> float:
    if abs(number := _number(cell)) <= _LARGEST:
        return number
    missing = "a value is missing; fill it in, or remove the row"
    cause = missing if cell in ("", "?", "NA") else f"{cell!r} is no finite float32 number"
    raise InputError(f"line {line}, column {name}: {cause}")


def save_npy(path: Path, values: Array) -> str:
    """As float32. Each writer returns a line about what it wrote."""
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(values, np.float32))
    write_artifact(path, buffer.getvalue())
    return f"{path}: float32 {values.shape}"


def save_csv(path: Path, header: Sequence[str], table: Array) -> str:
    lines = [",".join(header), *(",".join(f"{cell:.9g}" for cell in row) for row in table.tolist())]
    write_artifact(path, "".join(f"{line}\n" for line in lines).encode())
    return f"{path}: {len(table)} rows"
