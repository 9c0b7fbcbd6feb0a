"""One row of a suite, wherever it runs."""

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchlean._budget import Helper
from torchlean._errors import InputError, describe
from torchlean._types import Semantics
from torchlean.api._arguments import make_budget
from torchlean.api._verify import verify_within
from torchlean.suite._tables import Instance, Outcome


@dataclass(frozen=True)
class Settings:
    semantics: Semantics
    max_memory: float
    """For one instance."""
    certificates: Path | None


def failed(instance: Instance, verdict: str, seconds: float, reason: str) -> Outcome:
    return Outcome(instance.onnx, instance.vnnlib, verdict, seconds, "", reason)


def solve(
    row: int, instance: Instance, settings: Settings, cores: int, helpers: Sequence[Helper] = ()
) -> Outcome:
    started, budget = time.monotonic(), make_budget(instance.timeout, cores, settings.max_memory)
    budget.borrow(helpers)
    try:
        # The reason repeats any warning.
        with warnings.catch_warnings(action="ignore"):
            result = verify_within(budget, *instance.paths(), settings.semantics)
        name = ""
        if result.certificate is not None and settings.certificates is not None:
            stems = (
                Path(file.removesuffix(".gz")).stem.encode()[:100].decode(errors="ignore")
                for file in (instance.onnx, instance.vnnlib)
            )
            name = f"{row + 1}-{'-'.join(stems)}.cert"
            result.certificate.save(settings.certificates / name)
    except InputError as error:
        return failed(instance, "error", time.monotonic() - started, describe(error))
    return Outcome(
        instance.onnx, instance.vnnlib, result.verdict, result.seconds, name, result.reason
    )
