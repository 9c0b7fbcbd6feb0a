"""The error that bad input raises."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A file or an argument cannot be used. The message is one line: place, then cause."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefix any InputError raised inside with the place it concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def describe(error: BaseException | None) -> str:
    """One printable line, whatever a file or a library put into the message."""
    text = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return "".join(char if char.isprintable() else " " for char in text).strip()
