"""JSON, and the stamp that names the kind and the version of each file of ours."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_text, write_artifact
from torchlean._limits import MAX_DEPTH

_TOO_DEEP = f"not valid JSON: nested more than {MAX_DEPTH} deep"


def parsed_json(text: str | bytes, decimal: Callable[[str], Any] = float) -> Any:
    try:
        document = json.loads(text, parse_float=decimal, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"not valid JSON: {error}") from None
    level = [[document]]
    for _ in range(MAX_DEPTH + 1):
        inner = (part.values() if type(part) is dict else part for part in level)
        level = [item for items in inner for item in items if type(item) in (list, dict)]
    if level:
        raise InputError(_TOO_DEEP)
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Another reader might take the other of two values."""
    if len(entries := dict(pairs)) < len(pairs):
        raise ValueError("an object has a key twice")
    return entries


def read_object(path: FilePath, decimal: Callable[[str], Any] = float) -> dict[str, Any]:
    text = read_text(path)
    with located(path):
        document = parsed_json(text, decimal)
        if not isinstance(document, dict):
            raise InputError("it must be a JSON object")
    return document


def json_line(document: Any) -> bytes:
    return json.dumps(document, default=float).encode() + b"\n"


def write_json(path: FilePath, document: Any) -> None:
    write_artifact(path, json_line(document))


def stamp(kind: str, version: int = 1) -> dict[str, Any]:
    return {"format": f"torchlean-{kind}", "version": version}


def require_stamp(document: Mapping[str, Any], kind: str, version: int = 1) -> None:
    """The files of TorchLean, the Lean library, have none, and pass."""
    found = stamp(kind, version) | dict(document)
    if found["format"] != f"torchlean-{kind}":
        raise InputError(f"its format is {found['format']!r}, not 'torchlean-{kind}'")
    require_version(f"a {found['format']} file", found["version"], version)


def require_version(what: str, found: object, newest: int) -> None:
    if type(found) is not int or not 1 <= found <= newest:
        known = "1" if newest == 1 else f"1 to {newest}"
        raise InputError(f"{what} of version {found!r}; this torchlean reads version {known}")
