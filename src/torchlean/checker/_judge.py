"""The checker as the search meets it. A verdict is read from here, never from the search."""

from collections.abc import Mapping

from torchlean._budget import Budget
from torchlean._types import Array, Semantics
from torchlean.checker._certificate import Certificate
from torchlean.checker._replay import Replay, replay
from torchlean.checker._witness import Witness, WitnessChecker
from torchlean.ir._graph import Graph, graph_digest
from torchlean.ir._property import Property, property_digest


class Judge:
    def __init__(self, graph: Graph, prop: Property, semantics: Semantics, budget: Budget) -> None:
        self.graph, self.prop, self.semantics, self.budget = graph, prop, semantics, budget
        self._witnesses = WitnessChecker(graph, semantics, budget)
        self._certificate: Certificate | None = None
        self._witness: Witness | None = None
        self._last = Replay(False)

    @property
    def certificate(self) -> Certificate | None:
        """One whose every leaf was replayed and accepted."""
        return self._certificate

    @property
    def witness(self) -> Witness | None:
        """The last one that was replayed and confirmed."""
        return self._witness

    def submit_proof(self, tables: Mapping[str, Array], moved: Array | None = None) -> Replay:
        """If it extends the last one, whose node i is now moved[i], only the rest is replayed."""
        network = self._witnesses.network  # one copy of the weights serves both
        earlier = None if moved is None else self._last.renumbered(len(self.prop._regions), moved)
        outcome = self._last = replay(network, self.prop, tables, self.budget, True, earlier)
        if outcome.accepted:
            digests = graph_digest(self.graph), property_digest(self.prop)
            self._certificate = Certificate(self.semantics, *digests, tables)
        return outcome

    def submit_point(self, region: int, point: Array) -> Witness | None:
        if (where := self.prop._regions[region]).ball is None:
            witness = self._witnesses.replay(where, point)
        else:
            from torchlean.checker._ball_witness import replay_in_ball

            witness = replay_in_ball(self._witnesses, where, point)
        if witness is not None:
            self._witness = self.prop._shown(witness)
        return witness
