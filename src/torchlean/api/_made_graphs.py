"""Errors about graphs that we make, in the user's terms."""

import re

from torchlean._errors import InputError
from torchlean.ir._graph import Graph
from torchlean.relaxation._lowering import lower


def require_bounded(graph: Graph, name: str) -> None:
    """The numbers of its nodes would tell the user nothing."""
    try:
        lower(graph, "real")
    except InputError as error:
        cause = re.sub(r"^node '.*?' \((\w+)\)", r"at \1", str(error))
        raise InputError(f"{name} cannot be bounded: {cause}") from None
