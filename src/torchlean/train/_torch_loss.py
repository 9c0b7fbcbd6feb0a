"""An Objective in a PyTorch loop. Our tape gives the gradients; PyTorch's passes them on."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch.autograd.function import once_differentiable
from torch.utils.dlpack import from_dlpack

from torchlean._allowed import COUNT
from torchlean._errors import InputError
from torchlean.backends._profile import CURRENT
from torchlean.interop._stateless import state_of, stateless
from torchlean.nn._module import Module
from torchlean.runtime._derivatives import value_and_grad
from torchlean.runtime._functions import tensor
from torchlean.runtime._replay import Replay, interpret
from torchlean.runtime._tensor import Tensor
from torchlean.runtime._trace import trace_graph
from torchlean.train._objective import Objective

_PLANS = 8


class TorchLoss:
    """Call it with a batch `(x, y)`. `steps` counts the calls; set it to resume a run."""

    def __init__(self, objective: Objective, module: torch.nn.Module) -> None:
        self._objective, self._module = objective, module
        self._plans: dict[Hashable, _Plan] = {}
        self.steps = 0

    def __call__(self, x: Any, y: Any) -> torch.Tensor:
        COUNT.require("steps", self.steps)
        x, y = torch.as_tensor(x), torch.as_tensor(y)
        if not x.is_floating_point():
            raise InputError(f"x must hold floats, not {x.dtype}")
        state = state_of(self._module)
        given = [x, *state.values()]
        wanted = tuple(at for at, item in enumerate(given) if item.requires_grad)
        wanted = wanted if torch.is_grad_enabled() else ()
        outlines = [(item.shape, item.dtype) for item in (*given, y)]
        key = CURRENT.get(), wanted, *outlines, *map(_settings, self._module.modules())
        plan = self._plans.pop(key, None) or _Plan(self._objective, self._module, given, y, wanted)
        self._plans = dict([*self._plans.items(), (key, plan)][-_PLANS:])
        loss, *results = plan.run(given, y, self.steps)
        for name, value in zip(plan.changed, results[len(plan.wanted) :], strict=True):
            # Unseen by autograd, as BatchNorm does it: another loss may have saved this buffer.
            state[name].data.copy_(value)
        self.steps += 1
        sources = [given[at] for at in plan.wanted]
        attach: Callable[..., torch.Tensor] = _Known.apply
        return attach(loss.to(x.device), results[: len(sources)], *sources)


class _Plan:
    """One compiled graph, from a batch and the state to the loss, gradients and changed buffers."""

    def __init__(
        self,
        objective: Objective,
        module: torch.nn.Module,
        given: Sequence[torch.Tensor],
        y: torch.Tensor,
        wanted: Sequence[int],
    ) -> None:
        graph, self._masks, self.changed = stateless(module, given[0])
        # What the module does not use keeps a gradient of None, so that optimizers pass over it.
        used = {parent for node in graph.nodes for parent in node.inputs}
        self.wanted = wanted = [at for at in wanted if graph.inputs[at] in used]

        def step(y: Tensor, number: Tensor, *inputs: Tensor) -> list[Tensor]:
            def loss(chosen: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
                replaced = dict(zip(wanted, chosen, strict=True))
                x, *rest = (replaced.get(at, item) for at, item in enumerate(inputs))
                buffers: list[Tensor] = []

                class Model(Module):
                    def forward(self, x: Tensor) -> Tensor:
                        output, *buffers[:] = interpret(graph, [x, *rest])
                        return output

                return objective(Model(), x, y, number), buffers

            both = value_and_grad(loss, has_aux=True)
            (value, buffers), gradients = both([inputs[at] for at in wanted])
            return [value, *gradients, *buffers]

        with torch.random.fork_rng(devices=[]):
            self._replay = Replay(trace_graph(step, self._arguments(given, y, 0)))

    def run(self, given: Sequence[torch.Tensor], y: torch.Tensor, step: int) -> list[torch.Tensor]:
        return list(map(from_dlpack, self._replay.run(*self._arguments(given, y, step))))

    def _arguments(self, given: Sequence[torch.Tensor], y: torch.Tensor, step: int) -> list[Tensor]:
        return list(map(tensor, (y, step, *given, *(draw() for draw in self._masks))))


class _Known(torch.autograd.Function):
    """A loss whose gradients in some tensors have been computed already."""

    @staticmethod
    def forward(ctx: Any, loss: torch.Tensor, gradients: list[Any], *sources: Any) -> torch.Tensor:
        ctx.save_for_backward(*(g.to(s.device) for g, s in zip(gradients, sources, strict=True)))
        return loss.clone()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, scale: torch.Tensor) -> Any:
        return None, None, *(gradient * scale for gradient in ctx.saved_tensors)


def _settings(layer: torch.nn.Module) -> Hashable:
    """Its mode, dropout's rate and the like, which a graph holds fixed."""
    plain = (bool, int, float, str, type(None))
    return type(layer), *(item for item in vars(layer).items() if type(item[1]) in plain)
