"""A table that is filled as modules load, and that loads them only as far as a search needs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import import_module
from typing import TypeVar

Entry = TypeVar("Entry")


class Registry(Mapping[str, Entry]):
    def __init__(self, modules: Sequence[str]) -> None:
        self._entries: dict[str, Entry] = {}
        self._modules = modules

    def add(self, name: str, entry: Entry) -> None:
        if self._entries.setdefault(name, entry) is not entry:
            raise TypeError(f"{name} is defined twice")

    def first(self, is_wanted: Callable[[Entry], bool]) -> Entry | None:
        for _ in self._loading():
            for entry in list(self._entries.values()):
                if is_wanted(entry):
                    return entry
        return None

    def __getitem__(self, name: str) -> Entry:
        if name in self._entries or any(name in self._entries for _ in self._loading()):
            return self._entries[name]
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        list(self._loading())
        return iter(sorted(self._entries))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _loading(self) -> Iterator[None]:
        """Pauses before the first module, and after each."""
        yield
        for module in self._modules:
            import_module(module)
            yield
