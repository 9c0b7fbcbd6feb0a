"""A matrix of constants that is mostly zeros. Its cost follows the others alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from torchlean._types import Array
from torchlean.relaxation._linear_map import LinearMap


@dataclass(frozen=True, eq=False, kw_only=True)
class Sparse(LinearMap):
    """Output i has the terms weights[k]·input[index[k]], for starts[i] ≤ k < starts[i + 1]."""

    index: Array
    starts: Array
    input_size: int

    is_dot = is_local = True

    @staticmethod
    def of(dense: Array, roundings: int, factor: float) -> "Sparse":
        """`dense` has a row for each input."""
        matrix = csr_array(dense).T.tocsr()
        return Sparse(
            weights=matrix.data,
            index=matrix.indices,
            starts=matrix.indptr,
            input_size=len(dense),
            roundings=roundings,
            factor=factor,
        )

    def _matrix(self, weights: Array) -> Any:
        shape = len(self.starts) - 1, self.input_size
        return csr_array((weights, self.index, self.starts), shape)

    @cached_property
    def _transposed(self) -> Any:
        return self._matrix(self.weights).T.tocsr()

    def apply(self, inputs: Array, weights: Array) -> Array:
        return _times(self._matrix(weights), inputs)

    def transpose(self, coefficients: Array) -> Array:
        return _times(self._transposed, coefficients)

    def restricted(self, outputs: Array) -> tuple[LinearMap, Array, Array] | None:
        part = self._matrix(self.weights)[outputs]
        inputs, index = np.unique(part.indices, return_inverse=True)
        kept = replace(
            self, weights=part.data, index=index, starts=part.indptr, input_size=len(inputs)
        )
        return (kept, outputs, inputs) if len(inputs) else None


def _times(matrix: Any, rows: Array) -> Array:
    return np.ascontiguousarray((matrix @ np.asarray(rows).T).T)
