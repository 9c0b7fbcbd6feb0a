"""How a notebook finds an object's view. The views, built on all that they show, register here."""

from collections.abc import Callable
from typing import Any

_show: Callable[[Any], Any]


def display_with(show: Callable[[Any], Any]) -> None:
    global _show
    _show = show


class Displayed:
    __slots__ = ()

    def _repr_html_(self) -> str:
        return str(_show(self)._repr_html_())
