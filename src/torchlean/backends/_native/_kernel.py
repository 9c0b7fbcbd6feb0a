"""How other providers plug into this one."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from torchlean._types import Array
from torchlean.ops._op import Attributes

Kernel: TypeAlias = Callable[[Sequence[Array], Attributes], Array]
Foreign: TypeAlias = tuple[tuple[str, Kernel], ...]
"""Ops, by name, that another provider runs: also where a composite op expands into them."""
