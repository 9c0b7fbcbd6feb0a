"""Deciding a VNN-LIB 2.0 query, with its reading inside the limits."""

from collections.abc import Mapping
from pathlib import Path

from torchlean._budget import Budget
from torchlean._meter import LIMITS
from torchlean._types import Semantics
from torchlean.api._verify import Result, unread, verify_within
from torchlean.formats._query import Query, read_query


def verify_query(
    budget: Budget,
    path: Path,
    models: Mapping[str, Path] | Path,
    semantics: Semantics | None = None,
) -> tuple[Query | None, Result]:
    """There is no query if a limit was reached first. `semantics` overrides its own."""
    try:
        with budget.meter.in_force():
            query = read_query(path, models)
    except LIMITS as limit:
        return None, unread(budget, semantics or "float32", limit)
    own: Semantics = "real" if query.semantics == "real" else "auto"
    return query, verify_within(budget, query.graph, query.prop, semantics or own)
