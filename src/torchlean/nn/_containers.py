"""Modules that hold other modules."""

import functools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from torchlean.nn._checks import require, require_counts, require_shape
from torchlean.nn._module import Module
from torchlean.runtime._tensor import Tensor


class _Holder(Module):
    def _add(self, name: str, module: Module) -> None:
        require(self, isinstance(module, Module), f"it holds modules, not {module!r}")
        free = name in self._members or not hasattr(self, name)
        require(self, free and name != "" and "." not in name, f"{name!r} cannot name a module")
        setattr(self, name, module)

    def __len__(self) -> int:
        return len(list(self.children()))


class _Ordered(_Holder):
    def __iter__(self) -> Iterator[Module]:
        return self.children()

    def __setitem__(self, index: int, module: Module) -> None:
        self._add([name for name, _ in self.named_children()][index], module)

    def append(self, module: Module) -> Self:
        number = len(self)
        while str(number) in self._members:  # a slice keeps the numbers that it had
            number += 1
        self._add(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in list(modules):
            self.append(module)
        return self


class ModuleList(_Ordered):
    """A list whose modules are trained and saved with their owner."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(list(self)[index]) if isinstance(index, slice) else list(self)[index]


class ModuleDict(_Holder):
    """A dict whose modules are trained and saved with their owner."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        for name, module in dict(modules or {}).items():
            self[name] = module

    def __getitem__(self, name: str) -> Any:
        return dict(self.items())[name]

    def __setitem__(self, name: str, module: Module) -> None:
        self._add(name, module)

    def __iter__(self) -> Iterator[str]:
        return self.keys()

    def keys(self) -> Iterator[str]:
        return (name for name, _ in self.items())

    def values(self) -> Iterator[Module]:
        return self.children()

    def items(self) -> Iterator[tuple[str, Module]]:
        return self.named_children()


class Sequential(_Ordered):
    """Each module in turn. Give the modules, or one dict that names them."""

    def __init__(self, *modules: Any) -> None:
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            for name, module in modules[0].items():
                self._add(name, module)
        else:
            self.extend(modules)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Sequential(dict(list(self.named_children())[index]))
        return list(self)[index]

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class SummedBranches(_Ordered):
    """The sum of what each branch makes of the input."""

    def __init__(self, *branches: Module) -> None:
        require(self, bool(branches), "it needs a branch")
        self.extend(branches)

    def __getitem__(self, index: int) -> Any:
        return list(self)[index]

    def forward(self, input: Tensor) -> Tensor:
        return _total(self, [branch(input) for branch in self])


class Residual(Module):
    """input + body(input), or shortcut(input) + body(input)."""

    def __init__(self, body: Module, shortcut: Module | None = None) -> None:
        self.body, self.shortcut = body, shortcut

    def forward(self, input: Tensor) -> Tensor:
        skipped = input if self.shortcut is None else self.shortcut(input)
        return _total(self, [skipped, self.body(input)])


class MapLeading(Module):
    """Runs a module that takes one batch axis on an input that has `dims` of them."""

    def __init__(self, module: Module, dims: int = 2) -> None:
        require_counts(self, 0, dims=dims)
        self.module, self.dims = module, dims

    def forward(self, input: Tensor) -> Tensor:
        require_shape(self, ("...", *["batch"] * self.dims), input=input)
        leading, rest = input.shape[: self.dims], input.shape[self.dims :]
        result: Tensor = self.module(input.reshape(math.prod(leading), *rest))
        return result.reshape(*leading, *result.shape[1:])


def _total(owner: Module, terms: list[Tensor]) -> Tensor:
    # Broadcasting here would hide a wrong width.
    require_shape(owner, terms[0].shape, **{f"branch {at}": term for at, term in enumerate(terms)})
    return functools.reduce(operator.add, terms)
