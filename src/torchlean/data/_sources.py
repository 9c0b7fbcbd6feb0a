"""Getting a publisher's files, from the publisher or from a copy."""

import hashlib
import http.client
import shutil
import tarfile
import urllib.error
import urllib.request
import warnings
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit

from torchlean._errors import InputError, located
from torchlean._files import make_folder, read_bytes, replacing
from torchlean._limits import MAX_UNPACKED_BYTES

_PATIENCE_SECONDS = 60


class Source(NamedTuple):
    url: str
    members: tuple[str, ...] = ()
    """The files that an archive may hold, by their last name."""
    digest: tuple[str, str] | None = None
    """An algorithm and its value, where the file is known not to change."""

    @property
    def name(self) -> str:
        return PurePosixPath(urlsplit(self.url).path).name


class _NotThere(InputError):
    """A mirror may hold the members instead."""


def obtain(source: Source, raw: Path, copy: str | None) -> dict[str, bytes]:
    """The members that were found, or the file itself, by name. Downloads stay in `raw`."""
    if copy is None:
        return _opened(source, downloaded(source, raw))
    if urlsplit(copy).scheme in ("http", "https"):
        found = _from_mirror(source, raw / "mirror", copy.rstrip("/"))
    else:
        found = _from_disk(source, Path(copy))
    if not found:
        raise InputError(f"{copy}: there is no {' or '.join((source.name, *source.members[:1]))}")
    if source.name not in found:
        return {name: read_bytes(path) for name, path in found.items()}
    if not _is_genuine(source, found[source.name]):
        warnings.warn(f"this {source.name} differs from the publisher's", stacklevel=1)
    return _opened(source, found[source.name])


def downloaded(source: Source, raw: Path) -> Path:
    """A file is kept only if it came whole, and has the publisher's checksum."""
    target = raw / source.name
    if urlsplit(source.url).scheme != "https":
        raise InputError(f"{source.url}: only HTTPS is allowed here")
    if not (target.is_file() and _is_genuine(source, target)):
        _download(source, target)
    return target


def _from_mirror(source: Source, raw: Path, mirror: str) -> dict[str, Path]:
    found = {}
    for name in (source.name, *source.members):
        try:
            _download(Source(f"{mirror}/{name}"), raw / name)
        except _NotThere:
            continue
        found[name] = raw / name
        if name == source.name:
            break
    return found


def _from_disk(source: Source, copy: Path) -> dict[str, Path]:
    if copy.is_file():
        return {copy.name if copy.name in source.members else source.name: copy}
    nearest_last = sorted(copy.rglob("*"), key=lambda path: (len(path.parts), path), reverse=True)
    wanted = (source.name, *source.members)
    return {path.name: path for path in nearest_last if path.name in wanted and path.is_file()}


class _NoDowngrade(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, req: urllib.request.Request, *details: Any) -> Any:
        if urlsplit(details[-1]).scheme not in ("https", req.type):
            raise InputError(f"it redirects to {details[-1]}, which is not HTTPS")
        return super().redirect_request(req, *details)


def _download(source: Source, target: Path) -> None:
    make_folder(target.parent)
    opener = urllib.request.build_opener(_NoDowngrade)
    try:
        with opener.open(source.url, timeout=_PATIENCE_SECONDS) as reply, replacing(target) as file:
            shutil.copyfileobj(reply, file)
            file.flush()
            if reply.length:
                raise InputError(f"the last {reply.length:,} bytes did not arrive")
            if not _is_genuine(source, Path(file.name)):
                raise InputError("its checksum is not the publisher's")
    except (OSError, http.client.HTTPException, InputError) as error:
        missing = isinstance(error, urllib.error.HTTPError) and error.code == 404
        problem = f"{source.url}: cannot be downloaded: {getattr(error, 'reason', error)}"
        raise (_NotThere if missing else InputError)(problem) from None


def _is_genuine(source: Source, path: Path) -> bool:
    if source.digest is None:
        return True
    with path.open("rb") as file:
        return hashlib.file_digest(file, source.digest[0]).hexdigest() == source.digest[1]


def _opened(source: Source, path: Path) -> dict[str, bytes]:
    """Members are read into memory, so no name or link in an archive reaches the disk."""
    if not source.members:
        return {source.name: read_bytes(path)}
    with located(path):
        try:
            found = (_unzipped if source.name.endswith(".zip") else _untarred)(source, path)
        except (OSError, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile) as error:
            raise InputError(f"a damaged archive; delete it and try again: {error}") from None
        if not found:
            raise InputError(f"it holds no {source.members[0]}")
    return found


def _unzipped(source: Source, path: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(path) as archive:
        items = {PurePosixPath(item.filename).name: item for item in archive.infolist()}
        return {name: _read(archive.open(items[name])) for name in source.members if name in items}


def _untarred(source: Source, path: Path) -> dict[str, bytes]:
    found = {}
    with tarfile.open(path) as archive:
        for item in archive:
            name = PurePosixPath(item.name).name
            if name in source.members and item.isfile() and (file := archive.extractfile(item)):
                found[name] = _read(file)
    return found


def _read(file: IO[bytes]) -> bytes:
    with file:
        data = file.read(MAX_UNPACKED_BYTES + 1)
    if len(data) > MAX_UNPACKED_BYTES:
        raise InputError(f"a member has over {MAX_UNPACKED_BYTES:,} bytes")
    return data
