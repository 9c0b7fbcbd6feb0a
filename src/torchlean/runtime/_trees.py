"""Tensors nested in tuples, lists, dicts and modules."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torchlean.runtime._cell import Cell, Stateful, assign, holding
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor


def leaves(tree: Any) -> list[Tensor]:
    """A module's leaves are its trainable parameters."""
    found: list[Tensor] = []
    _walk(tree, lambda leaf: found.append(tensor(leaf)), _as_dict)
    return found


def rebuilt(tree: Any, new: Iterable[Any]) -> Any:
    """The same nesting around new leaves. A module becomes a dict by parameter name."""
    supply = iter(new)
    return _walk(tree, lambda _: next(supply), _as_dict)


@contextmanager
def substituted(tree: Any, new: Iterable[Tensor]) -> Iterator[Any]:
    """The same nesting around new leaves. A module stays itself, and holds them meanwhile."""
    supply = iter(new)
    with ExitStack() as stack:

        def lend(module: Stateful, _: Any) -> Stateful:
            cells = list(_trainable(module).values())
            stack.enter_context(holding(cells, [next(supply) for _ in cells]))
            return module

        yield _walk(tree, lambda _: next(supply), lend)


def updated(tree: Any, new: Iterable[Tensor]) -> Any:
    """The same nesting around new leaves. A module stays itself, and is assigned them."""
    supply = iter(new)

    def store(module: Stateful, _: Any) -> Stateful:
        assign({cell: next(supply) for cell in _trainable(module).values()})
        return module

    return _walk(tree, lambda _: next(supply), store)


def _walk(tree: Any, on_leaf: Callable[[Any], Any], on_module: Callable[..., Any]) -> Any:
    if isinstance(tree, Stateful):
        return on_module(tree, on_leaf)
    if isinstance(tree, dict):
        return {key: _walk(item, on_leaf, on_module) for key, item in tree.items()}
    if isinstance(tree, tuple | list):
        items = [_walk(item, on_leaf, on_module) for item in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return None if tree is None else on_leaf(tree)


def _trainable(module: Stateful) -> dict[str, Cell]:
    return {name: cell for name, cell in module._named_cells().items() if cell.trainable}


def _as_dict(module: Stateful, on_leaf: Callable[[Any], Any]) -> dict[str, Any]:
    return {name: on_leaf(cell.value) for name, cell in _trainable(module).items()}
