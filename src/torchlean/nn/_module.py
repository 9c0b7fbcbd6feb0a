"""The base of every layer and model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Shape
from torchlean.backends._capsule import names_device
from torchlean.runtime._cell import Cell, Draw, Stateful, assign
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import is_discrete, scalar_type, type_name


class _Member:
    def __init__(self, cell: Cell) -> None:
        self._cell = cell


class Parameter(_Member):
    """Assign one to a module's attribute, which then reads as a tensor and is trained."""

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        super().__init__(Cell.around(tensor(data)))
        self._cell.trainable = requires_grad


class Buffer(_Member):
    """A module's state that is not trained. Assigning a tensor to the attribute updates it."""

    def __init__(self, data: Any, persistent: bool = True) -> None:
        super().__init__(Cell.around(tensor(data)))
        self._cell.persistent = persistent


class _DrawnCell(Cell):
    device = "cpu"
    just_drawn = False
    """The latest read through a module was what drew it."""
    stand_in: Tensor | None = None
    """What was drawn only because tying has to read a weight. A seed may still replace it."""

    def redraw(self, random: np.random.Generator) -> Tensor:
        self.stand_in = None
        self.held = value = super().redraw(random).to(self.device)
        return value


def drawn(shape: Shape, draw: Draw, dtype: Any = "float32", *, trainable: bool = True) -> Any:
    """A parameter, or else a buffer left out of state dicts, that the model's seed decides."""
    cell = _DrawnCell(shape, scalar_type(dtype), draw)
    cell.trainable = cell.persistent = trainable
    return _Member(cell)


class Module(Stateful):
    """Subclass it as in PyTorch: set layers and parameters in `__init__`, and write `forward`."""

    training = True
    forward: Callable[..., Any]

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        given = {name: _as_tensor(item) for name, item in options.items()}
        return self.forward(*map(_as_tensor, inputs), **given)

    @property
    def _members(self) -> dict[str, "Cell | Module"]:
        members: dict[str, Cell | Module] = vars(self).setdefault("_member_table", {})
        return members

    def __getattr__(self, name: str) -> Any:
        member = vars(self).get("_member_table", {}).get(name)
        if member is None:
            return object.__getattribute__(self, name)
        if isinstance(member, _DrawnCell):
            member.just_drawn = member.published is None
        return member.value if isinstance(member, Cell) else member

    def __setattr__(self, name: str, value: Any) -> None:
        present = self._members.get(name)
        shared = value._cell and value._cell() if isinstance(value, Tensor) else None
        is_buffer = isinstance(present, Cell) and not present.trainable
        if shared and shared.trainable and shared.held is value and not is_buffer:
            if isinstance(shared, _DrawnCell) and shared.just_drawn:
                shared.stand_in = value
            value = _Member(shared)  # tied weights
        if isinstance(value, _Member | Module):
            vars(self).pop(name, None)
            self._members[name] = value if isinstance(value, Module) else value._cell
        elif isinstance(present, Cell) and value is not None:
            present.value = _fitting(name, present, value)
        elif _hides_members(value):
            raise InputError(f"'{name}' would hide layers from training; use nn.ModuleList")
        else:
            self._members.pop(name, None)
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if self._members.pop(name, None) is None:
            object.__delattr__(self, name)

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        return ((n, item) for n, item in self._members.items() if isinstance(item, Module))

    def children(self) -> Iterator["Module"]:
        return (child for _, child in self.named_children())

    def named_modules(self) -> Iterator[tuple[str, "Module"]]:
        """This one, named "", and all below it. A shared one comes once."""
        found: dict[int, tuple[str, Module]] = {id(self): ("", self)}
        for name, child in self.named_children():
            for path, module in child.named_modules():
                found.setdefault(id(module), (f"{name}.{path}" if path else name, module))
        return iter(found.values())

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """PyTorch's other way to write `self.name = Buffer(tensor)`."""
        setattr(self, name, None if tensor is None else Buffer(tensor, persistent))

    def _all_cells(self, prefix: str = "") -> Iterator[tuple[str, Cell]]:
        """A tied cell comes under each of its names."""
        for name, member in self._members.items():
            if isinstance(member, Cell):
                yield prefix + name, member
        for name, child in self.named_children():
            yield from child._all_cells(f"{prefix}{name}.")

    def _named_cells(self) -> dict[str, Cell]:
        first: dict[Cell, str] = {}
        for name, cell in self._all_cells():
            first.setdefault(cell, name)
        return {name: cell for cell, name in first.items()}

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """Those that are trained."""
        return ((n, cell.value) for n, cell in self._named_cells().items() if cell.trainable)

    def parameters(self) -> Iterator[Tensor]:
        return (value for _, value in self.named_parameters())

    def state_dict(self) -> dict[str, Tensor]:
        return {name: cell.value for name, cell in self._all_cells() if cell.persistent}

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> None:
        """Takes tensors, arrays or PyTorch's tensors. After an error, nothing has changed."""
        cells = {name: cell for name, cell in self._all_cells() if cell.persistent}
        new = {cells[n]: _fitting(n, cells[n], item) for n, item in state.items() if n in cells}
        if strict:
            require_same_names([n for n, cell in cells.items() if cell not in new], state, cells)
        assign({cell: value.to(_device(cell)) for cell, value in new.items()})

    def initialize(self, seed: int) -> Self:
        """Draw the layers' weights and dropout streams anew."""
        self._draw(seed, again=True)
        return self

    def _draw(self, seed: int, *, again: bool) -> None:
        cells = self._named_cells().values()
        random_cells = [cell for cell in cells if isinstance(cell, _DrawnCell)]
        # A model that has not been used yet is the seed's entirely, tied weights included.
        again = again or all(
            cell.held is None or cell.held is cell.stand_in for cell in random_cells
        )
        # A stream for each, so that loading one weight leaves the others as they would be.
        for cell, random in zip(cells, np.random.default_rng(seed).spawn(len(cells)), strict=True):
            if cell.draw is not None and (again or cell.held is None):
                cell.redraw(random)

    def train(self, mode: bool = True) -> Self:
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Evaluation mode inside, and each module's own mode again afterwards."""
        modes = [(module, module.training) for module in self.modules()]
        try:
            self.eval()
            yield
        finally:
            for module, mode in modes:
                module.training = mode

    def freeze(self) -> Self:
        """Stop training these parameters. They stay in the state dict."""
        for cell in self._named_cells().values():
            cell.trainable = False
        return self

    def to(self, dtype: Any) -> Self:
        """Move the parameters and buffers to "cpu", or to "cuda" or "gpu". Or, given a scalar type,
        convert those that are not integers or Booleans. After an error, nothing has changed."""
        cells = list(self._named_cells().values())
        # Raises for a missing device even if no weight has been drawn yet.
        device = tensor(0).to(dtype).device if names_device(dtype) else None
        if device is None:
            if is_discrete(scalar_type(dtype)):
                raise InputError(f"weights cannot be {type_name(scalar_type(dtype))}")
            cells = [cell for cell in cells if not is_discrete(cell.dtype)]
        values = [None if cell.held is None else cell.held.to(dtype) for cell in cells]
        for cell, value in zip(cells, values, strict=True):
            if isinstance(cell, _DrawnCell):
                cell.stand_in = value if cell.held is cell.stand_in else None
                cell.device = device or cell.device
            cell.dtype, cell.held = cell.dtype if device else scalar_type(dtype), value
        return self

    def extra_repr(self) -> str:
        simple = (int, float, str, tuple)
        shown = (n for n in vars(self) if n != "training" and not n.startswith("_"))
        return ", ".join(
            f"{n}={vars(self)[n]!r}" for n in shown if isinstance(vars(self)[n], simple)
        )

    def __repr__(self) -> str:
        lines = "".join(f"\n({name}): {child!r}" for name, child in self.named_children())
        inside = lines.replace("\n", "\n  ") + "\n" if lines else self.extra_repr()
        return f"{type(self).__name__}({inside})"


def _as_tensor(item: Any) -> Any:
    return tensor(item) if hasattr(item, "__dlpack__") else item


def _device(cell: Cell) -> str:
    return getattr(cell, "device", "cpu") if cell.held is None else cell.held.device


def _hides_members(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value
    plain = isinstance(value, list | tuple | dict)
    return plain and any(isinstance(item, Module | _Member) for item in items)


def _fitting(name: str, cell: Cell, data: Any) -> Tensor:
    value = tensor(data, cell.dtype)
    require_same_shape(name, cell.shape, value.shape)
    return value


def require_same_shape(name: str, wanted: Shape, given: Shape) -> None:
    if given != wanted:
        raise InputError(f"'{name}' has shape {list(wanted)}, not {list(given)}")


def require_same_names(
    missing: list[str], state: Mapping[str, Any], places: Mapping[str, Any]
) -> None:
    unknown = [name for name in state if name not in places]
    if missing or unknown:
        raise InputError(f"the state does not fit: missing {missing}, unexpected {unknown}")
