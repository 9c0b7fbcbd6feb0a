"""The certificate and its file. docs/certificates.md describes the format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast, get_args

import numpy as np

from torchlean._display import Displayed
from torchlean._errors import InputError, located
from torchlean._files import FilePath, read_bytes, write_bytes
from torchlean._meter import reserve
from torchlean._types import Array, Resolved, Semantics
from torchlean.formats._container import pack, unpack

KIND = "certificate"
VERSION = 2

LEAF, BY_CLAUSE = -1, -2
"""The values of `node.split` that are no position."""
LOWER_BOUND, UPPER_BOUND, REFUTATION, CLIP, SHAVE_LOWER, SHAVE_UPPER = range(6)
BACKWARD, FORWARD, INHERITED, IN_CONE = 1, 2, 4, 8
"""The flags of `node.tighten`."""
HINT_KINDS = ("slope", "multiplier", "weight")

_CLAIM_TYPES: dict[str, type] = {
    "claim.node": np.int64,
    "claim.kind": np.uint8,
    "claim.target": np.int64,
    "claim.point": np.float32,
    **{f"{kind}.count": np.uint32 for kind in HINT_KINDS},
    **{f"{kind}.position": np.uint32 for kind in HINT_KINDS},
    **{f"{kind}.value": np.float32 for kind in HINT_KINDS},
}
TABLE_TYPES: dict[str, type] = {
    "node.split": np.int64,
    "node.point": np.float64,
    "node.tighten": np.uint8,
    **_CLAIM_TYPES,
}


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Displayed):
    """A proof that a property holds. Nothing in it is trusted until `check` has replayed it."""

    semantics: str
    """The arithmetic that it speaks of, as a Result names it."""
    _graph_digest: str
    _property_digest: str
    _tables: Mapping[str, Array]
    _resolved_from: Semantics | None = None

    @property
    def _asked(self) -> Semantics:
        """What it is replayed under."""
        return self._resolved_from or cast(Semantics, self.semantics)

    def __repr__(self) -> str:
        return f"<Certificate: {self.semantics}, {self.leaves} leaves>"

    @property
    def leaves(self) -> int:
        """The number of cases into which the proof divides the input region."""
        return int((self._tables["node.split"] == LEAF).sum())

    def save(self, path: FilePath) -> None:
        """Write it, whole or not at all."""
        header = {
            "semantics": self._asked,
            **({} if self._asked == self.semantics else {"type": self.semantics}),
            "graph": self._graph_digest,
            "property": self._property_digest,
        }
        tables = {name: self._tables[name] for name in _stored(self._version)}
        write_bytes(path, pack(KIND, self._version, tables, header))

    @property
    def _version(self) -> int:
        """The oldest that can hold it."""
        tighten, kind = self._tables["node.tighten"], self._tables["claim.kind"]
        is_new = self._asked not in ("float32", "real") or (tighten > BACKWARD).any()
        by_clause = self._tables["node.split"] == BY_CLAUSE
        return 2 if is_new or (kind > REFUTATION).any() or by_clause.any() else 1


def _stored(version: int) -> list[str]:
    return [name for name in TABLE_TYPES if version > 1 or name != "claim.point"]


def read_certificate(path: FilePath) -> Certificate:
    data = read_bytes(path)
    with located(path):
        tables, header = unpack(KIND, VERSION, data)
        if header.get("semantics") not in get_args(Semantics):
            raise InputError(f"a certificate with unknown semantics {header.get('semantics')!r}")
        if set(tables) != set(_stored(header["version"])):
            raise InputError("a damaged certificate: its tables are not those of the format")
    if header["version"] == 1:
        tables["claim.point"] = np.zeros(tables["claim.node"].size, np.float32)
        # There, any value but 0 meant BACKWARD.
        tables["node.tighten"] = tables["node.tighten"].astype(bool).astype(np.uint8)
    asked = cast(Semantics, header["semantics"])
    digests = str(header.get("graph")), str(header.get("property"))
    name = header.get("type") if header.get("type") in get_args(Resolved) else asked
    return Certificate(str(name), *digests, tables, None if name == asked else asked)


class Claims:
    """The claim and hint tables of a certificate, or those of some of its claims."""

    def __init__(self, tables: Mapping[str, Array]) -> None:
        self.tables: dict[str, Array] = {
            name: tables[name].astype(dtype, copy=False) for name, dtype in _CLAIM_TYPES.items()
        }
        self.node, self.kind, self.target, self.point = (
            self.tables[f"claim.{column}"] for column in ("node", "kind", "target", "point")
        )
        self._first_entry: dict[str, Array] = {}

    @staticmethod
    def joined(parts: Sequence["Claims"]) -> "Claims":
        reserve(sum(part.nbytes for part in parts))
        return Claims(
            {
                name: np.concatenate([np.zeros(0, dtype), *(part.tables[name] for part in parts)])
                for name, dtype in _CLAIM_TYPES.items()
            }
        )

    @property
    def nbytes(self) -> int:
        return sum(table.nbytes for table in self.tables.values())

    @property
    def is_on_a_clause(self) -> Array:
        """The target of any other is a position."""
        return np.asarray((self.kind == REFUTATION) | (self.kind == CLIP))

    def at(self, nodes: Array) -> "Claims":
        """The same claims, made at other nodes."""
        return Claims(self.tables | {"claim.node": nodes})

    def first_entry(self, kind: str) -> Array:
        """Where each claim's hints of this kind start, and where the last claim's end."""
        if kind not in self._first_entry:
            ends = np.cumsum(self.tables[f"{kind}.count"], dtype=np.int64)
            self._first_entry[kind] = np.concatenate([[0], ends])
        return self._first_entry[kind]

    def take(self, index: Array) -> "Claims":
        per_claim = (name for name in self.tables if not name.endswith((".position", ".value")))
        taken = {name: self.tables[name][index] for name in per_claim}
        for kind in HINT_KINDS:
            first = self.first_entry(kind)
            entries, _ = spans(first[index], first[index + 1])
            for name in (f"{kind}.position", f"{kind}.value"):
                taken[name] = self.tables[name][entries]
        return Claims(taken)

    def entries(self, kind: str) -> tuple[Array, Array, Array]:
        """The claim, the position and the value of each hint of this kind."""
        count, position, value = (
            self.tables[f"{kind}.{k}"] for k in ("count", "position", "value")
        )
        claim = np.arange(len(count)).repeat(count.astype(np.int64))
        return claim, position.astype(np.int64), value.astype(np.float64)


def spans(starts: Array, ends: Array) -> tuple[Array, Array]:
    """Every index in each range, and the number of its range."""
    owner = np.arange(len(starts)).repeat(ends - starts)
    return np.arange(len(owner)) + (ends - np.cumsum(ends - starts))[owner], owner
