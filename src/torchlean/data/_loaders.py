"""Arrays and tables in files. Nothing is unpickled."""

import io
import re
import warnings
from array import array
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from torchlean._allowed import one_of
from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes, read_text, write_artifact
from torchlean._types import Array
from torchlean.floats._rounding import BINARY32
from torchlean.formats._table import DECIMAL_MARKS, SEPARATORS, Row, Table

_LARGEST = BINARY32.largest
_NO_TABLE = "it needs a header and at least one row"
_MISSING = {"", "?", "-", "--", ".", "na", "n/a", "#n/a", "<na>", "nan", "none", "null", "nil"}
_LIKE_A_NUMBER = re.compile(r"[-+−]?([.,]?\d[\d.,' ]*([eE][-+]?\d*)?%?|inf(inity)?)", re.IGNORECASE)


def load_npy(path: FilePath, shape: Sequence[int | None] | None = None) -> Array:
    """A `.npy` file of finite numbers, in its own type. In `shape`, None allows any size."""
    with _opened(path) as file, located(path):
        try:
            values = np.lib.format.read_array(file, allow_pickle=False)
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


def _opened(path: FilePath) -> BinaryIO:
    """A plain file is read straight into its array, which halves the memory."""
    with suppress(OSError, ValueError):  # `read_bytes` names the cause
        if Path(path).is_file():
            file = Path(path).open("rb")  # noqa: SIM115
            if file.peek().startswith(np.lib.format.MAGIC_PREFIX):
                return file
            file.close()
    return io.BytesIO(read_bytes(path))


def _fits(found: Sequence[int], wanted: Sequence[int | None]) -> bool:
    pairs = zip(found, wanted, strict=False)
    return len(found) == len(wanted) and all(want in (None, size) for size, want in pairs)


def load_csv(
    path: FilePath,
    header: Sequence[str] | None = None,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    index: bool | None = None,
) -> Array:
    """The rows below a header line, as finite float32 numbers.

    `header` names the columns to take, in order. By default, they are all. `separator` (a comma, a
    semicolon or a tab) and `decimal` (a point or a comma) are found from the file unless given;
    once `decimal` is, the other mark may separate thousands. `index` says whether the first column
    only labels the rows, as pandas writes it, and is to be left out.
    """
    for name, value, choices in (
        ("separator", separator, SEPARATORS),
        ("decimal", decimal, DECIMAL_MARKS),
    ):
        if value is not None:
            one_of(choices).require(name, value)
    text, numbers = read_text(path), array("f")
    with located(path):
        table = Table(text, separator, decimal, "decimal={!r}")
        rows = table.rows()
        names = _names(next(rows, None))
        if header is None:
            _warn_of_doubts(path, names, index)
        every = range(bool(index), len(names))
        columns = every if header is None else [_column(name, names) for name in header]
        for line, cells in rows:
            if len(cells) < len(names) or any(cells[len(names) :]):
                raise InputError(f"line {line} has {len(cells)} cells, and the header {len(names)}")
            numbers.extend([_value(table, cells[at], line, names[at]) for at in columns])
        if not numbers:
            raise InputError(_NO_TABLE)
    return np.frombuffer(numbers, np.float32).reshape(-1, len(columns))


def _names(first: Row | None) -> list[str]:
    if first is None:
        raise InputError(_NO_TABLE)
    line, names = first
    if all(name.lower() in _MISSING or _LIKE_A_NUMBER.fullmatch(name) for name in names):
        raise InputError(f"line {line} holds values, and no names: {_NO_TABLE}")
    while not names[-1]:  # a separator at the end of each line
        names.pop()
    return names


def _warn_of_doubts(path: FilePath, names: list[str], index: bool | None) -> None:
    doubt = ""
    if index is None and names[0] in ("", "Unnamed: 0"):
        doubt = (
            "its first column has no name, and is read as a feature; give index=True if it only "
            "labels the rows, or index=False to keep it"
        )
    elif any(map(_LIKE_A_NUMBER.fullmatch, names)):
        doubt = (
            "its first row holds numbers, and is read as names; give them as header= if it is so"
        )
    if doubt:
        warnings.warn(f"{path}: {doubt}", stacklevel=3)


def _column(name: str, names: list[str]) -> int:
    places = [at for at, other in enumerate(names) if other == name] or [
        at for at, other in enumerate(names) if other.casefold() == str(name).casefold()
    ]
    if len(places) != 1:
        raise InputError(f"its header is {','.join(names)}, and should have {name} once")
    return places[0]


def _value(table: Table, cell: str, line: int, name: str) -> float:
    try:
        if (number := table.number(cell)) is not None and abs(number) <= _LARGEST:
            return number
        missing = "a value is missing; fill it in, or remove the row"
        cause = missing if cell.lower() in _MISSING else f"{cell!r} is no finite float32 number"
    except InputError as error:
        cause = str(error)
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
