"""Arrays and tables in files. Nothing is unpickled."""

import csv
import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes, read_text, write_artifact
from torchlean._types import Array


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
    reader = csv.reader(io.StringIO(read_text(path), newline=None))
    with located(path):
        rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
        if len(rows) < 2:
            raise InputError("it needs a header and at least one row")
        names = [name.strip() for name in rows[0][1]]
        if header is not None and names != list(header):
            raise InputError(f"its header is {','.join(names)}, and should be {','.join(header)}")
        return np.array([_numbers(line, row, names) for line, row in rows[1:]], np.float32)


def _numbers(line: int, row: list[str], names: list[str]) -> list[float]:
    if len(row) != len(names):
        raise InputError(f"line {line} has {len(row)} cells, and the header {len(names)}")
    numbers = []
    for name, cell in zip(names, row, strict=True):
        try:
            numbers.append(float(cell))
        except ValueError:
            numbers.append(math.nan)
        if not abs(numbers[-1]) <= float(np.finfo(np.float32).max):
            raise InputError(f"line {line}, column {name}: {cell!r} is no finite float32 number")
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
