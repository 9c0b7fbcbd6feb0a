"""How a notebook finds an object's view."""

from importlib import import_module


class Displayed:
    __slots__ = ()

    def _repr_html_(self) -> str:
        # By name, since the views are built on everything that they show.
        return str(import_module("torchlean.views").show(self)._repr_html_())
