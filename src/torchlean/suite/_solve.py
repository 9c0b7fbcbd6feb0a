"""One row of a suite, wherever it runs."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torchlean._budget import Budget
from torchlean._errors import InputError, describe
from torchlean._pool import Helper
from torchlean._types import Semantics
from torchlean.api._arguments import make_budget
from torchlean.api._query import verify_query
from torchlean.api._verify import Result, verify_within
from torchlean.formats._json import stamp, write_json
from torchlean.formats._query import Listed, Query, holds_a_query, named_models
from torchlean.suite._instances import Instance
from torchlean.suite._results import Outcome

UNWRITTEN = "Its file was not written"
"""In the reason of a row that has a verdict, but whose evidence is lost."""


@dataclass(frozen=True)
class Settings:
    semantics: Semantics
    max_memory: float
    """For one instance."""
    certificates: Path | None
    witnesses: Path | None


class Solved(NamedTuple):
    outcome: Outcome
    lacked_memory: bool = False


def failed(instance: Instance, verdict: str, seconds: float, reason: str) -> Solved:
    return Solved(Outcome(instance.onnx, instance.vnnlib, verdict, seconds, reason=reason))


def solve(
    row: int,
    instance: Instance,
    settings: Settings,
    cores: int,
    helpers: Sequence[Helper] = (),
    owns_the_process: bool = False,
) -> Solved:
    started, budget = time.monotonic(), make_budget(instance.timeout, cores, settings.max_memory)
    budget.pool.borrow(helpers)
    if owns_the_process:
        budget.cap.own_the_process()
    try:
        # The reason repeats any warning.
        with warnings.catch_warnings(action="ignore"):
            query, result = _decided(budget, *instance.paths(), settings.semantics)
    except Exception as error:  # whatever it is, it costs only this row
        return failed(instance, "error", time.monotonic() - started, describe(error))
    outcome = Outcome(instance.onnx, instance.vnnlib, result.verdict, result.seconds)
    try:
        outcome = _with_evidence(
            outcome._replace(reason=result.reason), row, result, query, settings
        )
    except InputError as error:
        outcome = outcome._replace(reason=f"{UNWRITTEN}: {describe(error)}")
    return Solved(outcome, budget.cap.ended_the_job and result.verdict == "unknown")


def _decided(
    budget: Budget, models: Listed | Path, prop: Path, semantics: Semantics
) -> tuple[Query | None, Result]:
    if isinstance(models, Listed) or holds_a_query(prop):
        return verify_query(budget, prop, models, semantics)
    return None, verify_within(budget, models, prop, semantics)


def _with_evidence(
    outcome: Outcome, row: int, result: Result, query: Query | None, settings: Settings
) -> Outcome:
    is_list = query is not None and isinstance(named_models(outcome.onnx), Listed)
    model = query.networks[0].file.name if query and is_list else outcome.onnx
    stems = (
        Path(file.removesuffix(".gz")).stem.encode()[:100].decode(errors="ignore")
        for file in (model, outcome.vnnlib)
    )
    name = f"{row + 1}-{'-'.join(stems)}"
    if result.certificate is not None and settings.certificates is not None:
        result.certificate.save(settings.certificates / f"{name}.cert")
        return outcome._replace(certificate=f"{name}.cert")
    if result.witness is not None and settings.witnesses is not None:
        document = stamp("witness") | {"semantics": result.semantics} | result.witness._as_json()
        if query is not None:
            pairs = query.assignment(result.witness.inputs, result.witness.outputs)
            document["variables"] = {item.name: values.tolist() for item, values in pairs}
        write_json(settings.witnesses / f"{name}.json", document)
        return outcome._replace(witness=f"{name}.json")
    return outcome
