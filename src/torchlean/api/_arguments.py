"""Checking the arguments that the public functions share."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar, get_args

from torchlean._allowed import LIMIT, one_of
from torchlean._budget import Budget
from torchlean._defaults import MEMORY_GB
from torchlean._errors import InputError, located
from torchlean._files import FilePath
from torchlean._meter import LIMITS
from torchlean._pool import available_cores
from torchlean._types import Shape
from torchlean.api import _wording as wording
from torchlean.formats._model import read_model, suffix_of
from torchlean.formats._vnnlib import read_vnnlib
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property, require_fit

Item = TypeVar("Item")
Model: TypeAlias = Graph | FilePath | Callable[..., Any]
"""A Graph, a path, a Module or a PyTorch module."""


def given_or_read(
    value: Item | FilePath, kind: type[Item], read: Callable[[FilePath], Item]
) -> Item:
    if isinstance(value, kind):
        return value
    if isinstance(value, str | os.PathLike):
        return read(value)
    raise InputError(f"expected a {kind.__name__} or a path, not a {type(value).__name__}")


def given_graph(model: Model, shapes: Sequence[Shape] = (), example: Any = None) -> Graph:
    """A module is traced on `example`, or else on the first of the `shapes` that it takes."""
    if isinstance(model, Graph) or not callable(model):
        return given_or_read(model, Graph, read_model)
    from torchlean.api._modules import module_graph

    return module_graph(model, shapes, example)


def with_example(model: Any, example: Any) -> Any:
    return given_graph(model, example=example) if example is not None and callable(model) else model


def read_property(path: FilePath) -> Property:
    if suffix_of(path) != ".property":
        return read_vnnlib(path)
    from torchlean.api._property_file import read_robustness

    return read_robustness(path)


def naming(source: object) -> contextlib.AbstractContextManager[None]:
    """Errors inside name the file, if `source` is one."""
    return located(source) if isinstance(source, str | os.PathLike) else contextlib.nullcontext()


def problem(model: Model, prop: Property | FilePath) -> tuple[Graph, Property]:
    model = model if callable(model) else given_graph(model)
    unsafe = given_or_read(prop, Property, read_property)
    graph = given_graph(model, unsafe._input_shapes)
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
