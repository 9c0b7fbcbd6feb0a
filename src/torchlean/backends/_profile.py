"""Which provider runs each op."""

from collections.abc import Iterator
from contextlib import contextmanager

PROFILES = ("checked_cpu",)


@contextmanager
def use(profile: str) -> Iterator[None]:
    yield
