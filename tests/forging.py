"""Certificates written by hand, with digests that match."""

import numpy as np

import torchlean as tl
from torchlean.checker._certificate import TABLE_TYPES
from torchlean.ir._graph import graph_digest
from torchlean.ir._property import property_digest


def certificate(network, claim, tree, semantics="float32"):
    """For each node: its split, its point, its flags, and the kind and clauses of its claims."""
    claims = [(at, node[3], clause) for at, node in enumerate(tree) for clause in node[4]]
    names = "node.split", "node.point", "node.tighten", "claim.node", "claim.kind", "claim.target"
    columns = *list(zip(*tree, strict=True))[:3], *zip(*claims, strict=True)
    none, ones = [0] * len(claims), [1] * len(claims)
    tables = dict(zip(names, columns, strict=True))
    tables |= {"slope.count": none, "multiplier.count": none, "claim.point": none}
    tables |= {"weight.count": ones, "weight.position": none, "weight.value": ones}
    typed = {name: np.array(tables.get(name, []), kind) for name, kind in TABLE_TYPES.items()}
    return tl.Certificate(semantics, graph_digest(network), property_digest(claim), typed)
