"""Tensors nested in tuples, lists, dicts and modules."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torchlean._errors import InputError
from torchlean.runtime._cell import Cell, Stateful, assign, holding
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor


def leaves(tree: Any) -> list[Tensor]:
    """A module's leaves are its trainable parameters."""
    found: list[Tensor] = []
    _walk(tree, lambda leaf: found.append(tensor(leaf)), _as_dict)
    return found


def computed_leaves(tree: Any) -> list[Tensor]:
    """Of a function's result. Anything but a tensor has lost track of how it was made."""

    def require(leaf: Any) -> None:
        if not isinstance(leaf, Tensor):
            found = type(leaf).__name__
            raise InputError(f"the function must return tensors, made by tensor ops, not {found}")

    _walk(tree, require, _as_dict)
    return leaves(tree)


def matching(tree: Any, like: Any) -> list[Tensor]:
    """A leaf of `tree` for each of `like`, of its shape and in its type. Dicts match by key."""
    tree, like = (_as_dict(t, tensor) if isinstance(t, Stateful) else t for t in (tree, like))
    if isinstance(like, dict):
        if not isinstance(tree, dict) or tree.keys() != like.keys():
            raise InputError(f"expected a dict with the keys {list(like)}")
        return [leaf for key in like for leaf in matching(tree[key], like[key])]
    if isinstance(like, tuple | list):
        if not isinstance(tree, tuple | list) or len(tree) != len(like):
            raise InputError(f"expected a tuple or a list of {len(like)}")
        return [leaf for pair in zip(tree, like, strict=True) for leaf in matching(*pair)]
    if like is None:
        return []
    wanted = tensor(like)
    if tree is None or isinstance(tree, dict):
        raise InputError(f"expected shape {list(wanted.shape)}, not {type(tree).__name__}")
    leaf = tensor(tree, wanted.dtype)
    if leaf.shape != wanted.shape:
        raise InputError(f"expected shape {list(wanted.shape)}, not {list(leaf.shape)}")
    return [leaf]


def rebuilt(tree: Any, new: Iterable[Any]) -> Any:
    """The same nesting around new leaves. A module becomes a dict by parameter name."""
    supply = iter(new)
    return _walk(tree, lambda _: next(supply), _as_dict)


@contextmanager
def substituted(tree: Any, new: Iterable[Tensor]) -> Iterator[Any]:
    """The same nesting around new leaves. A module stays itself, and holds them meanwhile."""
    supply = iter(new)
    seen: set[Cell] = set()
    with ExitStack() as stack:

        def lend(module: Stateful, _: Any) -> Stateful:
            cells = _unseen(module, seen)
            stack.enter_context(holding(cells, [next(supply) for _ in cells]))
            return module

        yield _walk(tree, lambda _: next(supply), lend)


def updated(tree: Any, new: Iterable[Tensor]) -> Any:
    """The same nesting around new leaves. A module stays itself, and is assigned them."""
    supply = iter(new)
    seen: set[Cell] = set()
    values: dict[Cell, Tensor] = {}

    def store(module: Stateful, _: Any) -> Stateful:
        values.update({cell: next(supply) for cell in _unseen(module, seen)})
        return module

    result = _walk(tree, lambda _: next(supply), store)
    assign(values)
    return result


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


def _unseen(module: Stateful, seen: set[Cell]) -> list[Cell]:
    """A cell cannot stand for two leaves at once."""
    cells = _trainable(module)
    for name, cell in cells.items():
        if cell in seen:
            raise InputError(f"two modules share '{name}'; pass them in one nn.ModuleList")
    seen.update(cells.values())
    return list(cells.values())


def _as_dict(module: Stateful, on_leaf: Callable[[Any], Any]) -> dict[str, Any]:
    return {name: on_leaf(cell.value) for name, cell in _trainable(module).items()}
