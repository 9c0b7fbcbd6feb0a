"""Reading files that may be gzipped, and writing them whole or not at all."""

import gzip
import io
import math
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from torchlean._errors import InputError, located
from torchlean._limits import MAX_UNPACKED_BYTES
from torchlean._meter import reserve, tick

FilePath: TypeAlias = str | os.PathLike[str]

_CHUNK = 2**20
_GZIP_MAGIC = b"\x1f\x8b\x08"


def read_bytes(path: FilePath) -> bytes:
    try:
        reserve(Path(path).stat().st_size)
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{os.fspath(path)!r} cannot name a file") from None
    if not data.startswith(_GZIP_MAGIC):
        return data
    unpacked = io.BytesIO()
    try:
        with gzip.open(io.BytesIO(data)) as file:
            while unpacked.tell() <= MAX_UNPACKED_BYTES and unpacked.write(file.read(_CHUNK)):
                tick()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: damaged gzip file: {error}") from None
    if unpacked.tell() > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path}: it unpacks to over {MAX_UNPACKED_BYTES:,} bytes; unpack it first"
        )
    return unpacked.getvalue()


def read_text(path: FilePath) -> str:
    data = read_bytes(path)
    reserve(2 * len(data))
    with located(path):
        return decoded(data)


def decoded(data: bytes) -> str:
    """UTF-8, UTF-16 with its mark, or else Windows' superset of Latin-1. Lines end in \\n."""
    from charset_normalizer import from_bytes

    # With no sample to judge, it takes the first that decodes, and guesses nothing from the words.
    text = from_bytes(
        data,
        steps=1,
        chunk_size=0,
        threshold=math.inf,
        cp_isolation=["utf_8", "utf_16", "cp1252", "latin_1"],
        preemptive_behaviour=False,
        language_threshold=math.inf,
    ).best()
    if text is None or "\0" in str(text):
        raise InputError("it is not text in UTF-8, Latin-1, or UTF-16 with a byte-order mark")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def cache_folder(name: str) -> Path:
    """Raises RuntimeError if there is no home folder."""
    if chosen := os.environ.get("TORCHLEAN_CACHE_DIR"):
        return Path(chosen, name)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "torchlean", name)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be made a folder: {error.strerror}") from None


def require_writable(path: FilePath, sparing: Iterable[Path]) -> None:
    """Fail before a long run rather than after it, and never overwrite one of its inputs."""
    target = Path(path)
    if target.exists() and any(kept.exists() and target.samefile(kept) for kept in sparing):
        raise InputError(f"{path}: cannot be written: it is an input of this command")
    if target.is_dir():
        raise InputError(f"{path}: cannot be written: it is a folder")
    if not target.parent.is_dir():
        raise InputError(f"{path}: cannot be written: there is no folder {target.parent}")
    if not os.access(target if _is_device(target) else target.parent, os.W_OK):
        raise InputError(f"{path}: cannot be written: permission denied")


def write_bytes(path: FilePath, data: bytes) -> None:
    """Replace `path` atomically; a name that ends in .gz is compressed."""
    target = Path(path)
    if target.suffix.lower() == ".gz":
        data = gzip.compress(data, compresslevel=6, mtime=0)
    try:
        if _is_device(target):
            target.write_bytes(data)
        else:
            with replacing(target.resolve()) as file:
                file.write(data)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def write_artifact(path: FilePath, data: bytes) -> None:
    """As `write_bytes`, making its folders too."""
    make_folder(Path(path).parent)
    write_bytes(path, data)


def _is_device(path: Path) -> bool:
    """A pipe or a name like /dev/null must be written to, never replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `target` only if the block ends well."""
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):  # there is none yet, or the file system has no modes
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
