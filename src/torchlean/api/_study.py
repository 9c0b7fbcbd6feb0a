"""The claim about a data set, example by example. `certify` searches it and `audit` replays it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from torchlean._budget import Budget
from torchlean._errors import InputError
from torchlean._types import Array, Resident, Semantics
from torchlean.api._numbers import exact
from torchlean.api._robustness import Adversarial, Robustness
from torchlean.api._threats import Size, Threat, Transforming, size_text
from torchlean.checker._certificate import Certificate
from torchlean.checker._judge import Judge
from torchlean.checker._replay import Replay, replay_certificate
from torchlean.checker._witness import Witness
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property, Region
from torchlean.ops._execute import run_float32
from torchlean.relaxation._semantics import resolve

NO_RADII, COARSE_RADII, FINE_RADII = range(3)
"""How far other radii than eps were looked for: not at all, a few below it, or to within 1%."""
_PORTION_SECONDS = 0.05

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
Replayer: TypeAlias = Callable[[Graph, Property, Certificate, Budget], Replay]


class Example(NamedTuple):
    number: int
    x: Array
    label: int
    eps: Size


class Finding(NamedTuple):
    """What is said of one example."""

    verdict: Literal["unsat", "sat", "unknown", "timeout"]
    prediction: int
    correct: bool
    timeout: float
    radius: Fraction | None = None
    """The largest that was proved, if that is not eps."""
    radii: int = NO_RADII


class Record(NamedTuple):
    """A finding, with its evidence."""

    finding: Finding
    certificate: Certificate | None = None
    radius_certificate: Certificate | None = None
    witness: Witness | None = None
    """One that the checker has confirmed."""
    point: dict[str, Array] | None = None
    """One from a file, which it has not: its "inputs", and any "parameters"."""


class Refused(Exception):
    """The evidence does not show what is said."""


@dataclass(frozen=True, eq=False)
class Study(Resident):
    graph: Graph
    threat: Threat
    semantics: Semantics

    def question(self, example: Example, eps: Size) -> tuple[Graph, Property]:
        claim = Robustness(self.threat, exact("x", example.x), example.label, eps, None)
        return claim._posed(self.graph)

    def words(self, sizes: Sequence[Size]) -> str:
        """What it means that an example is certified."""
        eps = size_text(sizes[0]) if len(sizes) == 1 else "eps (the example's own)"
        lowest, highest = (size_text(end) for end in self.threat.clip)
        clip = f" Inputs are limited to clip, from {lowest} to {highest}."
        return (
            "An example is certified if the model gives its label alone the highest score for "
            f"every {self.threat.words(eps)}, {arithmetic(self.graph, self.semantics)}."
        ) + clip * ((lowest, highest) != ("-inf", "inf"))

    def classified(self, example: Example) -> tuple[int, bool]:
        """The first class with the highest score, and whether the label alone has that."""
        scores, label = run_float32(self.graph, example.x.ravel()), example.label
        return int(scores.argmax()), bool((scores[label] > np.delete(scores, label)).all())

    def unchanged(self, example: Example, graph: Graph) -> Array:
        """The input of a question's graph that stands for the example itself."""
        is_direct = not isinstance(self.threat, Transforming)
        return example.x.ravel() if is_direct else np.zeros(graph.input_size)

    def confirmed(
        self,
        example: Example,
        record: Record,
        budget: Budget,
        replay: Replayer = replay_certificate,
    ) -> Record:
        """With its point as a witness. Raises Refused unless all that it says holds."""
        finding = record.finding
        if (finding.prediction, finding.correct) != self.classified(example):
            raise Refused("the model's prediction is not the one recorded")
        if finding.radius is not None:
            try:
                self.threat.size(finding.radius)
            except InputError as fault:
                raise Refused(f"its radius is none: {fault}") from None
        claims = [(example.eps, record.certificate)] * (finding.verdict == "unsat")
        claims += [(finding.radius, record.radius_certificate)] * (finding.radius is not None)
        for eps, certificate in claims:
            if certificate is None or certificate._asked != self.semantics:
                raise Refused(f"it has no certificate in {self.semantics} semantics")
            outcome = replay(*self.question(example, eps), certificate, budget)
            if not outcome.accepted:
                raise Refused(f"its certificate proves nothing: {outcome.reason}")
        if finding.verdict != "sat":
            return record
        return record._replace(witness=self._witness(example, record.point or {}, budget))

    def _witness(self, example: Example, stored: dict[str, Array], budget: Budget) -> Witness:
        graph, prop = self.question(example, example.eps)
        point = stored.get("parameters" if isinstance(self.threat, Transforming) else "inputs")
        if point is None or point.shape != (graph.input_size,):
            raise Refused("its counterexample has another size")
        judge = Judge(graph, prop, self.semantics, budget)
        judge.submit_point(_nearest(prop._regions, point, example.x.ravel()), point)
        # The checker moves a point into the region, so it may have confirmed another.
        if judge.witness is None or not np.array_equal(judge.witness.inputs, stored["inputs"]):
            raise Refused("its counterexample is none")
        return judge.witness


def arithmetic(graph: Graph, semantics: Semantics) -> str:
    """In which a claim holds, in words."""
    claim = resolve(graph, semantics)
    if claim.name == "real":
        return "in exact real arithmetic"
    covers = f" (also with {', '.join(claim.covers)})" * bool(claim.covers)
    return f"in exact arithmetic and in any {claim.name} execution{covers}"


def _nearest(regions: Sequence[Region], point: Array, x: Array) -> int:
    """Of a patch's positions, the one that covers the elements which differ from x."""
    if len(regions) == 1:
        return 0
    moved = np.flatnonzero(point.astype(np.float32) != x.astype(np.float32)).tolist()
    covers = (all(r.lower[at] != r.upper[at] for at in moved) for r in regions)
    return next((number for number, does in enumerate(covers) if does), 0)


def lightened(witness: Witness | None, x: Array | None = None) -> Witness | None:
    """Without its fractions, which take thirty times the room of its floats."""
    if witness is None:
        return None
    assert isinstance(witness, Adversarial)
    example: Any = x
    return replace(witness, _exact_inputs=(), _box=(), _example=example)


def in_portions(
    budget: Budget, items: Iterator[Item], count: int, work: Callable[[list[Item]], list[Outcome]]
) -> Iterator[Outcome]:
    """Items go to the workers whole: most take milliseconds, too few to share out."""
    taken = done = 0

    def take() -> list[Item] | None:
        nonlocal taken
        # Enough to outweigh the exchange with a worker, and few enough to end together.
        pace = done / max(budget.deadline.elapsed, 1e-3) / budget.plan.workers
        size = max(1, int(min(_PORTION_SECONDS * pace, (count - taken) / 8)))
        portion = [item for _, item in zip(range(size), items, strict=False)]
        taken += len(portion)
        return portion or None

    for outcomes in budget.pool.drain(take, work):
        done += len(outcomes)
        yield from outcomes
