"""Arrays and tables in files. Nothing is unpickled."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes, read_text, write_artifact
from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.formats._table import table_rows


def load_npy(path: FilePath, shape: Sequence[int | None] | None = None) -> Array:
    """A `.npy` file of finite numbers, in its own type. In `shape`, None allows any size."""
    data = read_bytes(path)
    with located(path):
        try:
            array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
        except Exception:  # NumPy raises many kinds on a damaged header.
            raise InputError("not an .npy file of numbers, as numpy.save writes") from None
        if array.dtype.kind not in "biuf" or not array.size:
            raise InputError(f"it holds no real numbers, but {array.size} of {array.dtype}")
        if shape is not None and not _fits(array.shape, shape):
            wanted = ", ".join("N" if size is None else str(size) for size in shape)
            raise InputError(f"its shape is {array.shape}, and should be ({wanted})")
        if not np.isfinite(array).all():
            raise InputError("it holds NaN or infinite values")
    return array


def _fits(found: Sequence[int], wanted: Sequence[int | None]) -> bool:
    pairs = zip(found, wanted, strict=False)
    return len(found) == len(wanted) and all(want in (None, size) for size, want in pairs)


def load_csv(path: FilePath, header: Sequence[str] | None = None) -> Array:
    """The rows below a header line, as finite float32 numbers. `header` is what it must say."""
    text = read_text(path)
    with located(path):
        rows = table_rows(text)
        if len(rows) < 2 or not any(math.isnan(_number(name)) for name in rows[0].cells):
            raise InputError("it needs a header and at least one row")
        names = rows[0].cells
        if header is not None and names != list(header):
            raise InputError(f"its header is {','.join(names)}, and should be {','.join(header)}")
        return np.array([_numbers(line, cells, names) for line, cells in rows[1:]], np.float32)


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan


def _numbers(line: int, cells: list[str], names: list[str]) -> list[float]:
    if len(cells) != len(names):
        raise InputError(f"line {line} has {len(cells)} cells, and the header {len(names)}")
    numbers = list(map(_number, cells))
    for name, cell, number in zip(names, cells, numbers, strict=True):
        if not abs(number) <= BINARY32.largest:
            missing = "a value is missing; fill it in, or remove the row"
            cause = missing if cell in ("", "?", "NA") else f"{cell!r} is no finite float32 number"
            raise InputError(f"line {line}, column {name}: {cause}")
    return numbers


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
