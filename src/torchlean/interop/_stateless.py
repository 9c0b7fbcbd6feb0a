"""A PyTorch module, in the mode it is in, as a graph that holds none of its state."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from torchlean._errors import InputError
from torchlean.interop._import import import_module
from torchlean.ir._graph import Graph

_DROPOUTS = (functional.dropout, functional.dropout1d, functional.dropout2d, functional.dropout3d)

_Draw = Callable[[], torch.Tensor]


class Stateless(NamedTuple):
    """The graph takes x, the state and the masks. It gives the output and the changed buffers."""

    graph: Graph
    masks: list[_Draw]
    """Each draws one of dropout's masks, from PyTorch's generator."""
    changed: list[str]


def state_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {**dict(module.named_parameters()), **dict(module.named_buffers())}


def stateless(module: torch.nn.Module, x: torch.Tensor) -> Stateless:
    state = {name: value.detach().cpu() for name, value in state_of(module).items()}
    buffers = [name for name, _ in module.named_buffers()]
    draws: list[_Draw] = []

    def run(x: torch.Tensor, values: Sequence[torch.Tensor], mask: Callable[..., Any]) -> Any:
        given = dict(zip(state, values, strict=True))
        given |= {name: given[name].clone() for name in buffers}
        with _Explicit(mask), _averaging_in_tensors(module, given):
            output = torch.func.functional_call(module, given, (x,))
        if not isinstance(output, torch.Tensor):
            raise InputError(f"the module must return one tensor, not a {type(output).__name__}")
        return output, [given[name] for name in buffers]

    def note(draw: _Draw) -> torch.Tensor:
        draws.append(draw)
        return draw()

    class Pure(torch.nn.Module):
        def forward(self, x: torch.Tensor, values: list[Any], masks: list[Any]) -> Any:
            supply = iter(masks)
            output, new = run(x, values, lambda _: next(supply))
            return output, *new

    x = x.detach().cpu()
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        try:
            run(x, list(state.values()), note)
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[0]
            raise InputError(f"the module fails on shape {list(x.shape)}: {cause}") from error
        masks = [draw() for draw in draws]
        graph = import_module(Pure().eval(), [x, list(state.values()), masks])
    inputs = dict(zip(state, graph.inputs[1:], strict=False))
    pairs = zip(buffers, graph.outputs[1:], strict=True)
    changed = {name: node for name, node in pairs if node != inputs[name]}
    outputs = graph.outputs[0], *changed.values()
    return Stateless(Graph(graph.nodes, outputs, graph.values), draws, list(changed))


class _Explicit(TorchFunctionMode):
    """Spells out what the importer refuses in training: random masks and running statistics."""

    def __init__(self, mask: Callable[[_Draw], torch.Tensor]) -> None:
        super().__init__()
        self._mask = mask

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DROPOUTS and kwargs["training"] and kwargs["p"]:
            (x,) = args
            return x * self._mask(partial(_drawn, func, tuple(x.shape), x.dtype, kwargs["p"]))
        if func is functional.batch_norm and kwargs["training"] and args[1] is not None:
            x, mean, variance = args
            _track(x, mean, variance, kwargs["momentum"])
            return func(args[0], None, None, **kwargs | {"momentum": 0.0})
        return func(*args, **kwargs)


def _drawn(dropout: Any, shape: Sequence[int], dtype: torch.dtype, p: float) -> torch.Tensor:
    mask: torch.Tensor = dropout(torch.ones(shape, dtype=dtype), p)
    return mask


def _track(x: torch.Tensor, mean: torch.Tensor, variance: torch.Tensor, rate: Any) -> None:
    axes = [0, *range(2, x.ndim)]
    mean.copy_(mean * (1 - rate) + x.mean(axes) * rate)
    variance.copy_(variance * (1 - rate) + x.var(axes) * rate)


@contextmanager
def _averaging_in_tensors(module: torch.nn.Module, state: dict[str, Any]) -> Iterator[None]:
    """Without a momentum, BatchNorm would read its counter into Python, which export refuses."""
    counters = {
        layer: state[counter]
        for name, layer in module.named_modules()
        if (counter := f"{name}.num_batches_tracked".removeprefix(".")) in state
        and layer.training
        and getattr(layer, "momentum", 0) is None
    }
    try:
        for layer, counter in counters.items():
            vars(layer)["momentum"] = 1 / (counter + 1).double()
        yield
    finally:
        for layer in counters:
            vars(layer)["momentum"] = None
