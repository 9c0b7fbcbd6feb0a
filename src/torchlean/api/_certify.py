"""`certify`: the robustness of a classifier on a data set."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from torchlean._budget import Budget
from torchlean._defaults import EXAMPLE_SECONDS, MEMORY_GB
from torchlean._errors import InputError
from torchlean._files import FilePath
from torchlean._types import Semantics
from torchlean.api._arguments import Model, make_budget, naming, require_choice, within
from torchlean.api._certification import Certification, Details
from torchlean.api._classifier import classifier, examples, from_loader, sizes_of
from torchlean.api._evidence import DataSet, Evidence, evidence_in
from torchlean.api._examining import Examined, Examiner
from torchlean.api._properties import threat_of
from torchlean.api._regions_around import box_around
from torchlean.api._robustness import class_count, warn_of_units
from torchlean.api._study import (
    COARSE_RADII,
    FINE_RADII,
    NO_RADII,
    Example,
    Finding,
    Study,
    in_portions,
    lightened,
)
from torchlean.api._threats import Linf, Threat
from torchlean.checker._replay import case_bytes
from torchlean.checker._witness import Witness
from torchlean.ir._graph import Graph, graph_digest
from torchlean.relaxation._lowering import lower
from torchlean.relaxation._semantics import resolve

_LEAST_SECONDS = 0.5  # for reading the model, however short the timeout


def certify(
    model: Model,
    x: Any,
    y: Any = None,
    eps: Any = None,
    *,
    threat: str | Callable[[Any, Any], Any] = "linf",
    clip: Any = None,
    mean: Any = None,
    std: Any = None,
    radii: bool | str = False,
    certificates: FilePath | None = None,
    semantics: Semantics = "auto",
    timeout: float = EXAMPLE_SECONDS,
    workers: int | None = None,
    scheduler: str | None = None,
    max_memory: float = MEMORY_GB,
    progress: Callable[[int, int], object] | None = None,
    example: Any = None,
) -> Certification:
    """Verify `robustness(x[i], y[i], eps, clip, threat=threat)` for each example.

    `model` is a Module or a PyTorch module, which is traced in evaluation mode, a Graph for one
    example, or a path. Without `y`, `x` is a loader of pairs (x, y). `eps` may have a radius for
    each example. With `mean` and `std`, by channel or by element, the model reads (x − mean) / std;
    `eps`, `clip` and the witnesses stay in the units of x.

    `radii` also looks for each example's largest certified radius: to within 1%, or with "coarse"
    in eighths of eps and no further. `certificates` is a folder for the evidence, which `audit`
    replays, and from which a run that was stopped goes on. `scheduler` is the address of Dask's.
    `timeout` is in seconds, for one example at one radius, with its share of reading the model.
    `progress` is called with the number of examples done and in all.
    """
    require_choice("semantics", semantics, Semantics)
    make_budget(timeout)
    budget = make_budget(math.inf, 1 if scheduler and workers is None else workers, max_memory)
    if eps is None and y is not None and not hasattr(x, "shape") and not np.ndim(y):
        y, eps = None, y  # certify(model, loader, eps)
    if eps is None:
        raise InputError("eps is missing: give the size of the threat")
    inputs, labels = from_loader(x) if y is None else examples(x, y)
    chosen = threat_of(threat, inputs.shape[1:], clip, eps)
    data = DataSet(inputs, labels, sizes_of(chosen, eps, len(labels)))
    if radii and not chosen.has_radius:
        raise InputError("radii cannot be found where the threat is a function, which has none")
    if isinstance(chosen, Linf):
        warn_of_units(inputs, np.array(data.sizes))

    preparing = make_budget(max(timeout * len(labels), _LEAST_SECONDS), 1, max_memory)
    with within(preparing, "before the first example"):
        graph = classifier(model, inputs.shape[1:], mean, std, example)
        budget.plan.hold_inputs(preparing.cap.growth())
        with naming(model):
            _make_room(graph, semantics, budget)
        _require_valid(graph, chosen, data)

    study, spent = Study(graph, chosen, semantics), budget.deadline.elapsed / len(labels)
    depth = COARSE_RADII if radii == "coarse" else FINE_RADII if radii else NO_RADII
    found: dict[int, tuple[Finding, Witness | None]] = {}
    with ExitStack() as stack:
        if scheduler is not None:
            from torchlean.api._cluster import borrowed

            budget.pool.borrow(stack.enter_context(borrowed(scheduler)))
        evidence = None
        if certificates is not None:
            evidence = stack.enter_context(evidence_in(certificates, study, data))
        stack.enter_context(within(budget, "between the examples"))
        examiner = Examiner(study, depth, timeout, spent, budget.plan.room_for_processes)
        for number, record, is_new, _ in _examined(examiner, data, evidence, budget):
            if evidence is not None and is_new:
                evidence.add(number, record)
            found[number] = record.finding, lightened(record.witness, inputs[number])
            if progress is not None:
                progress(len(found), len(data))
    name = Path(model).name if isinstance(model, str | os.PathLike) else type(model).__name__
    findings, witnesses = zip(*map(found.__getitem__, range(len(data))), strict=True)
    return _summary(study, data, name, depth, budget.deadline.elapsed, findings, witnesses)


def _make_room(graph: Graph, semantics: Semantics, budget: Budget) -> None:
    class_count(graph)
    # Each process has the graph, the checker's program, and the search's at half its size.
    weights, program = sum(value.nbytes for value in graph.values.values()), lower(graph, semantics)
    budget.plan.hold(weights + 1.5 * program.nbytes)
    budget.plan.fitting(case_bytes(program), 1)


def _require_valid(graph: Graph, threat: Threat, data: DataSet) -> None:
    """Fail now, not at the last example."""
    if (label := data.labels.max()) >= graph.output_size:
        raise InputError(f"y holds label {label}, but the model has {graph.output_size} classes")
    for extreme in (data.x.min(0), data.x.max(0)):
        box_around(extreme, 0, threat.clip)
    threat.require_bounded(data.x[0])
    threat.before(graph, data.x[0])


def _examined(
    examiner: Examiner, data: DataSet, evidence: Evidence | None, budget: Budget
) -> Iterator[Examined]:
    """An example that lacks memory beside others is done again, alone."""
    processes, cramped = budget.plan.processes, []
    shared = replace(examiner, memory=examiner.memory / processes)
    items = ((example, evidence.recall(example.number) if evidence else None) for example in data)
    for examined in in_portions(budget, items, len(data), shared.examine):
        if examined.lacked_memory and processes > 1:
            cramped.append(examined.number)
        else:
            yield examined
    for number in cramped:
        yield from examiner.examine([(data[number], None)])


def _summary(
    study: Study,
    data: DataSet,
    name: str,
    depth: int,
    seconds: float,
    findings: tuple[Finding, ...],
    witnesses: tuple[Witness | None, ...],
) -> Certification:
    threat, proved = study.threat, None
    if threat.has_radius:
        proved = np.array(
            [_proved(threat, *pair, depth) for pair in zip(data, findings, strict=True)]
        )
    eps = np.array(data.sizes[0] if len(data.sizes) == 1 else data.sizes, float)
    claim, digest = study.words(data.sizes), graph_digest(study.graph)
    resolved = resolve(study.graph, study.semantics)
    return Certification(
        eps if eps.ndim else float(eps),
        resolved.name,
        seconds,
        tuple(finding.verdict for finding in findings),
        np.array([finding.prediction for finding in findings]),
        np.array([finding.correct for finding in findings]),
        witnesses,
        None if proved is None or depth == NO_RADII else np.maximum(proved, 0),
        threat.name,
        Details(claim, name, digest, data.labels, proved, depth, threat.is_whole),
        resolved.covers,
    )


def _proved(threat: Threat, example: Example, finding: Finding, depth: int) -> float:
    radius = finding.radius or (example.eps if finding.verdict == "unsat" else None)
    if radius is None:
        return -1.0
    is_all = depth == FINE_RADII and threat.is_saturated(example.x, radius)
    return math.inf if is_all else float(radius)
