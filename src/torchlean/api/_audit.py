"""`audit`: replay all that a folder of evidence holds, without any search."""

import hashlib
import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torchlean._budget import Budget
from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes
from torchlean._types import Resident
from torchlean.api import _evidence as evidence
from torchlean.api._arguments import make_budget, within
from torchlean.api._check import CheckResult, check
from torchlean.api._evidence import CLAIM, RESULTS, SUMS
from torchlean.api._study import Example, Finding, Refused, Study, in_portions
from torchlean.checker._certificate import Certificate
from torchlean.checker._replay import Replay, replay_certificate
from torchlean.ir._graph import Graph, graph_digest
from torchlean.ir._property import Property
from torchlean.relaxation._semantics import resolve

PROOF_FILES = "model.graph", "claim.vnnlib", "proof.cert"
"""What `Proof.save` writes."""


def audit(
    folder: FilePath,
    *,
    lean: bool = False,
    workers: int | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> CheckResult:
    """Replay what `certify(certificates=folder)` or `Proof.save(folder)` wrote.

    It needs nothing else. A missing or altered file is a rejection. With `lean`, the checker that
    is proved in Lean replays the certificates. `progress` is as for `certify`.
    """
    place = Path(folder)
    if not place.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    if any((place / name).exists() for name in (CLAIM, RESULTS, SUMS)):
        return _of_a_data_set(place, lean, workers, progress or (lambda *_: None))
    if not any((place / name).exists() for name in PROOF_FILES[1:]):
        raise InputError(f"{folder}: it holds no evidence; certify --certificates writes some")
    if missing := [name for name in PROOF_FILES if not (place / name).exists()]:
        return CheckResult(False, "real", f"{missing[0]} is missing, so nothing is proved.")
    return check(*(place / name for name in PROOF_FILES), lean=lean)


def _of_a_data_set(
    folder: Path, lean: bool, workers: int | None, progress: Callable[[int, int], object]
) -> CheckResult:
    budget = make_budget(math.inf, workers, math.inf)
    try:
        findings, seal = _sealed(folder)
    except (Refused, InputError) as fault:
        return CheckResult(False, "real", f"The evidence is not whole: {fault}.")
    study, data = evidence.read_claim(folder)
    if sorted(findings) != list(range(len(data))):
        reason = f"{RESULTS} does not have one line for each of the {len(data):,} examples."
        return CheckResult(False, resolve(study.graph, study.semantics).name, reason)
    if lean:
        from torchlean.lean._executable import executable, find_lake

        executable(find_lake())  # built once, before the workers need it
    items = ((data[number], findings[number]) for number in range(len(data)))
    with within(budget, "before the evidence was accepted or rejected"):
        outcomes = in_portions(budget, items, len(data), _Auditor(study, folder, lean).faults)
        for done, fault_found in enumerate(outcomes, 1):
            if fault_found:
                return CheckResult(False, resolve(study.graph, study.semantics).name, fault_found)
            progress(done, len(data))
    counts = Counter(finding.verdict for finding in findings.values())
    lines = [
        f"Certified: {counts['unsat']:,} of {len(data):,} examples. With a counterexample: "
        f"{counts['sat']:,}. Undecided: {counts['unknown'] + counts['timeout']:,}.",
        study.words(data.sizes),
        *["Lean checked the certificates."] * lean,
        f"model   {graph_digest(study.graph)}",
        f"folder  {seal}",
    ]
    return CheckResult(True, resolve(study.graph, study.semantics).name, "\n".join(lines))


def _sealed(folder: Path) -> tuple[dict[int, Finding], str]:
    """The findings, and the digest of the list of sums, if each file is as that lists it."""
    if not (folder / SUMS).exists():
        raise Refused(f"{SUMS} is missing; if certify was stopped, run it again to finish")
    sums = read_bytes(folder / SUMS)
    listed, findings = iter(sums.splitlines(keepends=True)), dict[int, Finding]()

    def require_listed(name: str) -> None:
        if not (folder / name).is_file():
            raise Refused(f"{name} is missing")
        if evidence.sum_line(folder, name) != next(listed, None):
            raise Refused(f"{name} is not as {SUMS} lists it")

    first = list(evidence.all_files({}))
    for name in first:
        require_listed(name)
    for at, line in enumerate(read_bytes(folder / RESULTS).splitlines(), 1):
        with located(f"{RESULTS}, line {at}"):
            number, finding = evidence.parsed_line(line)
        if findings.setdefault(number, finding) is not finding:
            raise Refused(f"{RESULTS} has example {number} twice")
    named = list(itertools.islice(evidence.all_files(findings), len(first), None))
    for name in named:
        require_listed(name)
    held = (f"{p.parent.name}/{p.name}" for p in folder.glob(f"{evidence.CERTIFICATES}/*.cert"))
    if strays := set(held) - set(named):
        raise Refused(f"{min(strays)} belongs to no result")
    if next(listed, None) is not None:
        raise Refused(f"{SUMS} lists more than the results name")
    return findings, hashlib.sha256(sums).hexdigest()


@dataclass(frozen=True)
class _Auditor(Resident):
    study: Study
    folder: Path
    lean: bool

    def faults(self, portion: list[tuple[Example, Finding]]) -> list[str]:
        return [self._fault(*item) for item in portion]

    def _fault(self, example: Example, finding: Finding) -> str:
        start, budget = f"Example {example.number} is not shown", Budget(math.inf, 1, math.inf)
        try:
            record = evidence.read_record(self.folder, example.number, finding)
            if finding.radius is not None:
                self.study.threat.size(finding.radius)
        except InputError as fault:
            return f"{start}: {fault}."
        try:
            with located(f"example {example.number}"):
                replay = _in_lean if self.lean else replay_certificate
                self.study.confirmed(example, record, budget, replay)
        except Refused as fault:
            return f"{start}: {fault}."
        return ""


def _in_lean(graph: Graph, prop: Property, certificate: Certificate, _: Budget) -> Replay:
    outcome = check(graph, prop, certificate, lean=True)
    return Replay(outcome.accepted, f"Lean says: {outcome.reason.rstrip('.')}")
