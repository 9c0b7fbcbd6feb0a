"""`audit`: replay all that a folder of evidence holds, without any search."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchlean._budget import Budget
from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes
from torchlean._types import Resident
from torchlean.api import _evidence as evidence
from torchlean.api._arguments import make_budget, within
from torchlean.api._check import CheckResult, check
from torchlean.api._evidence import CLAIM, RESULTS, SUMS
from torchlean.api._study import Example, Finding, Refused, Study, in_portions
from torchlean.checker._certificate import Certificate, read_certificate
from torchlean.checker._replay import Replay, replay_certificate
from torchlean.formats._graph_file import read_graph
from torchlean.formats._vnnlib import read_vnnlib
from torchlean.ir._graph import Graph, graph_digest
from torchlean.ir._property import Property, require_fit
from torchlean.relaxation._semantics import resolve

_PROOF_FILES: dict[str, Callable[[Path], Any]] = {
    "model.graph": read_graph,
    "claim.vnnlib": read_vnnlib,
    "proof.cert": read_certificate,
}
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
    if not any((place / name).exists() for name in list(_PROOF_FILES)[1:]):
        raise InputError(f"{folder}: it holds no evidence; certify --certificates writes some")
    try:
        graph, prop, certificate = (read(place / name) for name, read in _PROOF_FILES.items())
        require_fit(graph, prop)
    except InputError as fault:
        return _not_whole(fault)
    return check(graph, prop, certificate, lean=lean)


def _not_whole(fault: Exception) -> CheckResult:
    return CheckResult(False, "real", f"The evidence is not whole: {fault}.")


def _of_a_data_set(
    folder: Path, lean: bool, workers: int | None, progress: Callable[[int, int], object]
) -> CheckResult:
    budget = make_budget(math.inf, workers, math.inf)
    try:
        sums = _Sums(folder)
    except (Refused, InputError) as fault:
        return _not_whole(fault)
    study, data = evidence.read_claim(folder)  # it is as written, but may be of a later version
    try:
        findings = sums.findings()
    except (Refused, InputError) as fault:
        return _not_whole(fault)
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
        f"folder  {sums.digest}",
    ]
    return CheckResult(True, resolve(study.graph, study.semantics).name, "\n".join(lines))


class _Sums:
    """Raises Refused unless each file is as the list of sums has it, and in its order."""

    def __init__(self, folder: Path) -> None:
        if not (folder / SUMS).exists():
            raise Refused(f"{SUMS} is missing; if certify was stopped, run it again to finish")
        text = read_bytes(folder / SUMS)
        self.digest = hashlib.sha256(text).hexdigest()
        self._folder, self._lines = folder, iter(text.splitlines(keepends=True))
        self._require(evidence.FIRST_FILES)

    def _require(self, names: Iterable[str]) -> None:
        for name in names:
            if not (self._folder / name).is_file():
                raise Refused(f"{name} is missing")
            if evidence.sum_line(self._folder, name) != next(self._lines, None):
                raise Refused(f"{name} is not as {SUMS} lists it")

    def findings(self) -> dict[int, Finding]:
        found: dict[int, Finding] = {}
        for at, line in enumerate(read_bytes(self._folder / RESULTS).splitlines(), 1):
            with located(f"{RESULTS}, line {at}"):
                number, finding = evidence.parsed_line(line)
            if found.setdefault(number, finding) is not finding:
                raise Refused(f"{RESULTS} has example {number} twice")
        named = list(evidence.all_files(found))[len(evidence.FIRST_FILES) :]
        self._require(named)
        held = self._folder.glob(f"{evidence.CERTIFICATES}/*.cert")
        if strays := {f"{path.parent.name}/{path.name}" for path in held} - set(named):
            raise Refused(f"{min(strays)} belongs to no result")
        if next(self._lines, None) is not None:
            raise Refused(f"{SUMS} lists more than the results name")
        return found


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
