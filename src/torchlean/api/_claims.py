"""What `verify` and `check` take a claim to be, and what it covers in plain words."""

from typing import Any

from torchlean._errors import InputError
from torchlean.api import _wording as wording
from torchlean.api._arguments import problem
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property
from torchlean.relaxation._semantics import Claim

NARROWER = "It is about the graph as written, and not about onnxruntime's default rewrites of it."


def posed(model: Any, prop: Any) -> tuple[Graph, Property]:
    """As `problem`, but a model that does not fit as it stands is read anew."""
    try:
        return problem(model, prop)
    except InputError as error:
        misfit = error
    from torchlean.api._fitting import refitted

    return refitted(model, prop, misfit)


def holds(claim: Claim) -> str:
    if not claim.covers:
        return wording.holds("real" if claim.name == "real" else "float32")
    return (
        "The property holds: no input in its region reaches the unsafe set, in any "
        f"{claim.name} execution or in exact arithmetic. That includes {', '.join(claim.covers)}."
    )
