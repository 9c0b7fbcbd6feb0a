"""Public data sets, from their publishers' form to the examples' files."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from torchlean._errors import InputError
from torchlean._files import decoded, write_artifact
from torchlean._types import Array
from torchlean.data._loaders import save_csv, save_npy
from torchlean.data._sources import Source
from torchlean.formats._json import stamp, write_json

_UCI = "https://archive.ics.uci.edu/static/public"
_CIFAR_TRAIN, _CIFAR_TEST = tuple(f"data_batch_{n}.bin" for n in range(1, 6)), "test_batch.bin"
_CIFAR_RECORD = 1 + 3 * 32 * 32
_DAY = 24

AUTO_MPG = Source(f"{_UCI}/9/auto+mpg.zip", ("auto-mpg.data",))
TINY_SHAKESPEARE = Source(
    "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt",
    digest=("sha256", "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"),
)
TINYSTORIES_VALID = Source(
    "https://huggingface.co/datasets/roneneldan/TinyStories/resolve/main/TinyStories-valid.txt"
)
CIFAR10 = Source(
    "https://cave.cs.toronto.edu/kriz/cifar-10-binary.tar.gz",
    (*_CIFAR_TRAIN, _CIFAR_TEST),
    ("md5", "c32a1d4ab5d03f1284b67883e8d87530"),
)
HOUSEHOLD_POWER = Source(
    f"{_UCI}/235/individual+household+electric+power+consumption.zip",
    ("household_power_consumption.txt",),
)


def _only(files: dict[str, bytes]) -> str:
    (data,) = files.values()
    return decoded(data)


def _number(cell: str, line: int) -> float:
    try:
        if np.isfinite(value := float(cell)):
            return value
    except ValueError:
        pass
    raise InputError(f"line {line}: {cell!r} is no number")


def _scaled(values: Array) -> Array:
    spread = np.ptp(values, axis=0)
    return np.asarray((values - values.min(0)) / np.where(spread > 0, spread, 1))


def write_text(files: dict[str, bytes], target: Path) -> list[str]:
    text = _only(files)
    if not text.strip() or text.lstrip()[:14].lower().startswith(("<!doctype html", "<html")):
        raise InputError("it is empty, or a web page")
    write_artifact(target, text.encode())
    return [f"{target}: {len(text):,} characters"]


def write_auto_mpg(files: dict[str, bytes], target: Path) -> list[str]:
    """Beside the table go the ranges that undo its scaling."""
    rows = []
    for line, text in enumerate(_only(files).splitlines(), 1):
        cells = text.split()[:8]
        if cells and len(cells) < 8:
            raise InputError(f"line {line} has {len(cells)} of 8 numbers")
        if cells and "?" not in cells:
            rows.append([_number(cell, line) for cell in (*cells[1:], cells[0])])
    if not rows:
        raise InputError("it has no complete row")
    table, header = np.array(rows), [*(f"x{n}" for n in range(1, 8)), "y"]
    ends = dict(zip(header, np.stack([table.min(0), table.max(0)], 1).tolist(), strict=True))
    write_json(
        target.with_suffix(".ranges.json"), stamp("ranges") | {"unit": "mpg", "ranges": ends}
    )
    return [save_csv(target, header, _scaled(table))]


def write_cifar10(files: dict[str, bytes], folder: Path, train: int, test: int) -> list[str]:
    """A limit of −1 takes every image."""
    parts = {"train": _records(files, _CIFAR_TRAIN, train)}
    parts["test"] = _records(files, (_CIFAR_TEST,), test)
    written = []
    for part, records in parts.items():
        images = records[:, 1:].reshape(-1, 3, 32, 32) / np.float32(255)
        written.append(save_npy(folder / f"cifar10_{part}_X.npy", images))
        written.append(save_npy(folder / f"cifar10_{part}_y.npy", records[:, 0]))
    return written


def _records(files: dict[str, bytes], names: tuple[str, ...], limit: int) -> Array:
    batches = []
    for name in filter(files.__contains__, names):
        data = np.frombuffer(files[name], np.uint8)
        if not len(data) or len(data) % _CIFAR_RECORD or data[::_CIFAR_RECORD].max() > 9:
            raise InputError(f"{name} is not made of CIFAR-10 records")
        batches.append(data.reshape(-1, _CIFAR_RECORD))
    if not batches:
        raise InputError(f"there is no {names[0]}")
    records = np.concatenate(batches)
    if limit > len(records):
        raise InputError(f"{limit} images were asked for, and {names[0]} on has {len(records)}")
    return records if limit < 0 else records[:limit]


def write_household_power(
    files: dict[str, bytes], folder: Path, windows: int, stride: int
) -> list[str]:
    """No window spans an hour without readings."""
    header, *lines = _only(files).splitlines() or [""]
    if header.split(";")[:3] != ["Date", "Time", "Global_active_power"]:
        raise InputError("its header does not start with Date;Time;Global_active_power")
    hours: dict[tuple[str, str], list[float]] = defaultdict(list)
    for line, text in enumerate(lines, 2):
        if text.strip():
            date, time, power, *_ = [*text.split(";", 3), "", ""]
            readings = hours[date, time.partition(":")[0]]
            readings += [] if power == "?" else [_number(power, line)]
    means = np.array([np.mean(readings) if readings else np.nan for readings in hours.values()])
    known = ~np.isnan(means)
    spans = np.arange(0, len(means) - _DAY, stride)[:, None] + np.arange(_DAY + 1)
    spans = spans[known[spans].all(1)]
    if len(spans) < windows:
        raise InputError(
            f"its {len(means)} hours give {len(spans)} windows at a stride of {stride}, "
            f"not {windows}; lower --household-power-windows or --household-power-stride"
        )
    means[known] = _scaled(means[known])
    series = means[spans[:windows], None]
    return [
        save_npy(folder / "household_power_X.npy", series[:, :-1]),
        save_npy(folder / "household_power_Y.npy", series[:, 1:]),
    ]
