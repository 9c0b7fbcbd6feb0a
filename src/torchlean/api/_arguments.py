"""Checking the arguments that the public functions share."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, get_args

from torchlean._allowed import LIMIT, one_of
from torchlean._budget import Budget
from torchlean._defaults import MEMORY_GB
from torchlean._errors import InputError, located
from torchlean._files import FilePath
from torchlean._meter import LIMITS
from torchlean._pool import available_cores
from torchlean.api import _wording as wording
from torchlean.formats._model import read_model
from torchlean.formats._vnnlib import read_vnnlib
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property, require_fit

Item = TypeVar("Item")


def given_or_read(
    value: Item | FilePath, kind: type[Item], read: Callable[[FilePath], Item]
) -> Item:
    if isinstance(value, kind):
        return value
    if isinstance(value, str | os.PathLike):
        return read(value)
    raise InputError(f"expected a {kind.__name__} or a path, not a {type(value).__name__}")


def given_graph(model: Graph | FilePath) -> Graph:
    if callable(model) and not isinstance(model, Graph):
        is_pytorch = any(kind.__module__.startswith("torch.") for kind in type(model).__mro__)
        call = "from_torch" if is_pytorch else "trace"
        raise InputError(
            f"expected a Graph or a path, not a {type(model).__name__}; "
            f"trace it first, with torchlean.{call}(model, example)"
        )
    return given_or_read(model, Graph, read_model)


def naming(source: object) -> contextlib.AbstractContextManager[None]:
    """Errors inside name the file, if `source` is one."""
    return located(source) if isinstance(source, str | os.PathLike) else contextlib.nullcontext()


def problem(model: Graph | FilePath, prop: Property | FilePath) -> tuple[Graph, Property]:
    graph = given_graph(model)
    unsafe = given_or_read(prop, Property, read_vnnlib)
    with naming(prop):
        graph, unsafe = unsafe._posed(graph)
        require_fit(graph, unsafe)
    return graph, unsafe


def require_choice(name: str, value: str, choices: Any) -> None:
    """`choices` is a Literal type."""
    one_of(get_args(choices)).require(name, value)


@contextlib.contextmanager
def within(budget: Budget, when: str) -> Iterator[None]:
    """For a job that has no answer to give once it reaches a limit."""
    try:
        with budget.running():
            yield
    except LIMITS as limit:
        raise InputError(wording.stopped(limit, when)) from None


def make_budget(
    timeout: float = math.inf,
    workers: int | None = None,
    max_memory: float = MEMORY_GB,
    device: str = "cpu",
) -> Budget:
    workers = available_cores() if workers is None else workers
    for name, value in (("timeout", timeout), ("workers", workers), ("max_memory", max_memory)):
        LIMIT.require(name, value)
    if device == "cpu":
        return Budget(timeout, workers, max_memory * 1e9)
    from torchlean.backends import use

    with use(device) as profile:  # raises if it is not there
        budget = Budget(timeout, workers if profile.device == "cpu" else 1, max_memory * 1e9)
    budget.device = profile.device
    return budget
