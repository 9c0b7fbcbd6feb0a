"""Replaying a certificate in Lean. No bound of the Python checker takes part."""

from pathlib import Path

from torchlean.checker._certificate import Certificate
from torchlean.checker._proof import Malformed, Proof
from torchlean.checker._replay import Replay, mismatch
from torchlean.ir._graph import Graph
from torchlean.ir._property import Property
from torchlean.lean._executable import accepts, executable
from torchlean.lean._export import export
from torchlean.lean._network import Network
from torchlean.relaxation._lowering import lower

THEOREM = "TorchLean.check_sound"


def replay_in_lean(graph: Graph, prop: Property, certificate: Certificate, lake: Path) -> Replay:
    network = Network(lower(graph, certificate._asked))
    if reason := mismatch(graph, prop, certificate):
        return Replay(False, reason)
    try:
        Proof(certificate._tables, network.program, len(prop._regions))
    except Malformed as problem:
        return Replay(False, str(problem))
    text = export(network, prop, certificate._tables)
    if accepts(executable(lake), text, len(certificate._tables["node.split"])):
        return Replay(True)
    return Replay(False, "in Lean, some leaf does not exclude the unsafe set")
