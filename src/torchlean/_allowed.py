"""The values that an argument may take."""

import math
from collections.abc import Callable, Collection
from functools import cache
from numbers import Integral, Real
from typing import Any, NamedTuple

from torchlean._errors import InputError


class Range(NamedTuple):
    wording: str
    holds: Callable[[Any], bool]

    def require(self, name: str, value: Any) -> None:
        if not self.holds(value):
            raise InputError(f"{name} must be {self.wording}, not {value!r}")


def _reals(wording: str, holds: Callable[[Any], bool]) -> Range:
    return Range(wording, lambda value: isinstance(value, Real) and holds(value))


@cache
def integers(least: int) -> Range:
    return Range(
        f"an integer of at least {least}",
        lambda value: (
            isinstance(value, Integral) and type(value) is not bool and int(value) >= least
        ),
    )


def one_of(choices: Collection[str]) -> Range:
    wording = f"one of {', '.join(map(repr, choices))}"
    return Range(wording, lambda value: isinstance(value, str) and value in choices)


COUNT, POSITIVE_COUNT = integers(0), integers(1)
NOT_NEGATIVE = _reals("finite and at least 0", lambda value: 0 <= value < math.inf)
POSITIVE = _reals("finite and above 0", lambda value: 0 < value < math.inf)
LIMIT = _reals("a positive number", lambda value: value > 0)
BELOW_ONE = _reals("in [0, 1)", lambda value: 0 <= value < 1)
UP_TO_ONE = _reals("in [0, 1]", lambda value: 0 <= value <= 1)
