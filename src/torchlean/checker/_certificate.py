"""The certificate and its file. docs/certificates.md describes the format."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast, get_args

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from torchlean._errors import InputError, located
from torchlean._files import read_bytes, write_bytes
from torchlean._types import Array, FilePath, Semantics

FORMAT = "torchlean-certificate"
VERSION = 1

LEAF = -1
LOWER_BOUND, UPPER_BOUND, REFUTATION = range(3)
HINT_KINDS = ("slope", "multiplier", "weight")

TABLE_TYPES = {
    "node.split": np.int64,
    "node.point": np.float64,
    "node.tighten": np.uint8,
    "claim.node": np.int64,
    "claim.kind": np.uint8,
    "claim.target": np.int64,
    **{f"{kind}.count": np.uint32 for kind in HINT_KINDS},
    **{f"{kind}.position": np.uint32 for kind in HINT_KINDS},
    **{f"{kind}.value": np.float32 for kind in HINT_KINDS},
}


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """A proof that a property holds. Nothing in it is trusted until `check` has replayed it."""

    semantics: Semantics
    _graph_digest: str
    _property_digest: str
    _tables: Mapping[str, Array]

    def __repr__(self) -> str:
        return f"<Certificate: {self.semantics}, {self.leaves} leaves>"

    @property
    def leaves(self) -> int:
        """The number of cases into which the proof divides the input region."""
        return int((self._tables["node.split"] == LEAF).sum())

    def save(self, path: FilePath) -> None:
        """Write it, whole or not at all."""
        header = {
            "format": FORMAT,
            "version": str(VERSION),
            "semantics": self.semantics,
            "graph": self._graph_digest,
            "property": self._property_digest,
        }
        tables = {name: np.ascontiguousarray(table) for name, table in self._tables.items()}
        write_bytes(path, safetensors.numpy.save(tables, header))


def read_certificate(path: FilePath) -> Certificate:
    data = read_bytes(path)
    with located(path):
        try:
            tables = safetensors.numpy.load(data)
            length = int.from_bytes(data[:8], "little")
            header = json.loads(data[8 : 8 + length]).get("__metadata__") or {}
        except (SafetensorError, ValueError, KeyError, TypeError):
            raise InputError("not a certificate, or a damaged one") from None
        if header.get("format") != FORMAT:
            raise InputError("not a certificate: a safetensors file of another kind")
        if header.get("version") != str(VERSION):
            raise InputError(
                f"a certificate of version {header.get('version')}; "
                f"this torchlean reads version {VERSION}"
            )
        if header.get("semantics") not in get_args(Semantics):
            raise InputError(f"a certificate with unknown semantics {header.get('semantics')!r}")
        if set(tables) != set(TABLE_TYPES):
            raise InputError("a damaged certificate: its tables are not those of the format")
    semantics = cast(Semantics, header["semantics"])
    return Certificate(semantics, header.get("graph", ""), header.get("property", ""), tables)
