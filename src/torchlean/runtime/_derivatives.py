"""Derivatives of functions. They nest to any order, and can be traced like any other function.

An argument may be a tensor, a module, or tuples, lists and dicts of these. Its derivative has the
same nesting, with a dict by parameter name in a module's place.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchlean._errors import InputError, located
from torchlean.ops._shapes import numbered
from torchlean.runtime._functions import ones, stack, tensor, zeros
from torchlean.runtime._recording import LISTENERS, listening
from torchlean.runtime._tape import Tape
from torchlean.runtime._tensor import Tensor
from torchlean.runtime._trees import computed_leaves, leaves, matching, rebuilt, substituted
from torchlean.storage._scalars import is_discrete, kind, type_name

Function = Callable[..., Any]
Positions = int | Sequence[int]


def record(function: Function, *primals: Any) -> tuple[Tape, Any]:
    tape = Tape(leaves(primals))
    with (
        substituted(primals, tape.inputs) as arguments,
        listening((*LISTENERS.tapes, tape), LISTENERS.tracer),
    ):
        return tape, function(*arguments)


def value_and_grad(function: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives the value, one real number, and its gradient in `argnums`.

    With `has_aux`, `function` returns that number and anything else, and the pair is the value.
    The gradient in a complex argument is PyTorch's: ∂/∂real + i·∂/∂imaginary.
    """

    def both(*arguments: Any, **keywords: Any) -> tuple[Any, Any]:
        partial, primal = _isolated(function, argnums, arguments, keywords)
        tape, value = record(partial, primal)
        if has_aux and not (isinstance(value, tuple | list) and len(value) == 2):
            raise InputError("with has_aux, the function must return a pair")
        loss = value[0] if has_aux else value
        if not isinstance(loss, Tensor):
            found = type(loss).__name__
            raise InputError(f"a gradient needs one number, made by tensor ops, not a {found}")
        if loss.numel() != 1 or kind(loss.dtype) == "c" or is_discrete(loss.dtype):
            found = f"{type_name(loss.dtype)} of shape {list(loss.shape)}"
            raise InputError(f"a gradient needs one real number, but the function gave {found}")
        seed = ones(loss.shape, dtype=loss.dtype)
        return value, rebuilt(primal, tape.backward([loss], [seed], last=True))

    return both


def grad(function: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function that gives the gradient in `argnums`; with `has_aux`, that and the other value."""
    both = value_and_grad(function, argnums, has_aux)

    def gradient(*arguments: Any, **keywords: Any) -> Any:
        value, slope = both(*arguments, **keywords)
        return (slope, value[1]) if has_aux else slope

    return gradient


def vjp(function: Function, *primals: Any) -> tuple[Any, Function]:
    """The value at `primals`, and a function from its cotangent to a tuple of theirs."""
    tape, value = record(function, *primals)
    outputs = computed_leaves(value)

    def pull_back(cotangent: Any) -> Any:
        with located("the cotangent"):
            seeds = matching(cotangent, value)
        return rebuilt(primals, tape.backward(outputs, seeds))

    return value, pull_back


def jvp(function: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """The value at the tuple `primals`, and its derivative along the tuple `tangents`."""
    directions = _directions(primals, tangents)
    tape, value = record(function, *primals)
    outputs = computed_leaves(value)
    # The backward pass is linear in its seed, and its transpose is the forward derivative.
    seeds = [zeros(output.shape, dtype=output._floating().dtype) for output in outputs]
    outer, cotangents = record(lambda given: tape.backward(outputs, given, last=True), seeds)
    return value, rebuilt(value, outer.backward(cotangents, directions, last=True))


def jacobian(function: Function, argnums: Positions = 0) -> Function:
    """A function that gives the Jacobian, with the output's axes before the argument's."""

    def evaluate(*arguments: Any, **keywords: Any) -> Any:
        partial, primal = _isolated(function, argnums, arguments, keywords)
        tape, value = record(partial, primal)
        return rebuilt(
            value, (rebuilt(primal, _blocks(tape, out)) for out in computed_leaves(value))
        )

    return evaluate


def hessian(function: Function, argnums: Positions = 0) -> Function:
    """A function that gives the second derivatives of one number."""
    return jacobian(jacobian(function, argnums), argnums)


def hvp(function: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """The Hessian at `primals` times `tangents`, as a tuple, without forming the Hessian."""
    flat = _directions(primals, tangents)
    gradient = grad(function, tuple(range(len(primals))))
    return vjp(gradient, *primals)[1](rebuilt(tuple(primals), flat))


def detach(tree: Any) -> Any:
    """The same values, through which no derivative flows."""
    return rebuilt(tree, (leaf.detach() for leaf in leaves(tree)))


def _blocks(tape: Tape, output: Tensor) -> list[Tensor]:
    if not output.numel():
        return [zeros(*output.shape, *item.shape, dtype=item.dtype) for item in tape.inputs]
    positions = numbered(output.shape)
    seeds = (tensor((positions == at).astype(int), output.dtype) for at in positions.flat)
    rows = [tape.backward([output], [seed]) for seed in seeds]
    return [
        stack([row[at].conj() for row in rows]).reshape(output.shape + item.shape)
        for at, item in enumerate(tape.inputs)
    ]


def _isolated(
    function: Function, argnums: Positions, arguments: Sequence[Any], keywords: dict[str, Any]
) -> tuple[Function, Any]:
    """The function of the chosen arguments alone, and their value."""
    places = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(arguments) <= place < len(arguments) for place in places):
        raise InputError(f"argnums is {argnums}, but there are {len(arguments)} arguments")
    if len({place % len(arguments) for place in places}) != len(places):
        raise InputError(f"argnums is {argnums}, which names an argument twice")

    def partial(chosen: Any) -> Any:
        given = [tensor(item) if isinstance(item, np.ndarray) else item for item in arguments]
        for place, item in zip(
            places, [chosen] if isinstance(argnums, int) else chosen, strict=True
        ):
            given[place] = item
        return function(*given, **keywords)

    picked = tuple(arguments[place] for place in places)
    return partial, picked[0] if isinstance(argnums, int) else picked


def _directions(primals: Any, tangents: Any) -> list[Tensor]:
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise InputError("primals and tangents must be tuples, with one entry for each argument")
    with located("the tangents"):
        return matching(tangents, primals)
