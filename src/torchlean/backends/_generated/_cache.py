"""Compiled code on disk. Losing or damaging the cache costs only time."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from torchlean._errors import InputError
from torchlean._files import cache_folder, write_bytes

_FORMAT = "kernels-1"


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def is_cached(key: str) -> bool:
    with suppress(OSError, RuntimeError):
        return (cache_folder(_FORMAT) / key).exists()
    return False


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """`key` is the fingerprint of all that the code depends on."""
    with suppress(OSError, RuntimeError):
        stored = (cache_folder(_FORMAT) / key).read_bytes()
        if stored[:32] == _seal(key, stored[32:]):
            return stored[32:]
    code = build()
    with suppress(OSError, RuntimeError, InputError):
        cache_folder(_FORMAT).mkdir(mode=0o700, parents=True, exist_ok=True)
        write_bytes(cache_folder(_FORMAT) / key, _seal(key, code) + code)
    return code


def _seal(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
