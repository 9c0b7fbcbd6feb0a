"""The error that bad input raises."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

# Control characters, line breaks, marks that reorder text, and halves of a surrogate pair.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class InputError(ValueError):
    """A file or an argument cannot be used. The message is one line: place, then cause."""

    def __init__(self, *parts: object) -> None:
        super().__init__(*(printable(part) if isinstance(part, str) else part for part in parts))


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
    return printable(text).strip()


def printable(text: str, kept: str = "") -> str:
    """With a space for each character that a terminal would obey, other than those `kept`."""
    return _CONTROLS.sub(lambda found: found[0] if found[0] in kept else " ", text)


class WorkerLost(RuntimeError):
    """The process ended before it answered."""
