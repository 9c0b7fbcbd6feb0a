"""What onnxruntime's default rewrites add. See docs/guarantees.md, "Rewrites"."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.ir._graph import Graph
from torchlean.ops._kind import Kind
from torchlean.relaxation._affine import Affine
from torchlean.relaxation._chains import Chain, chains
from torchlean.relaxation._flow import Flow
from torchlean.relaxation._roundoff import u
from torchlean.relaxation._semantics import Claim, Lower
from torchlean.relaxation._structure import Structure
from torchlean.relaxation._widened import Share, by_magnitudes, most_terms, widened

_REACH = 2.0**60
"""No product of folded numbers may be larger, so none overflows."""
_UNDERFLOW, _SHORT_UNDERFLOW = 2.0**-80, 2.0**-56
"""All of it together, however it is scaled later."""
_HALF_UNDERFLOW, _HALF_LARGEST = 2.0**-25, 65504


class Rewrites:
    def __init__(self, graph: Graph, claim: Claim) -> None:
        self._structure, self._short = Structure(graph), claim.short
        self._chains: dict[int, list[Chain]] = defaultdict(list)
        # A sum that is widened takes in no later addend, so its chain must answer for those.
        for chain in chains(self._structure, every_sum=bool(claim.short or claim.quantised)):
            for index in (chain.dot, *chain.scalings, *chain.additions):
                self._chains[index].append(chain)
        self._dots: dict[int, tuple[int, Sequence[Flow]]] = {}
        self._roundoff, self._fused = 0.0, None
        if claim.short:
            from torchlean.relaxation._short import combined

            self._roundoff = combined(claim.short).roundoff
        if any(self._structure.kind(i) in _NONLINEAR for i in range(len(graph.nodes))):
            from torchlean.relaxation._fusions import Fusions

            self._fused = Fusions(self._structure, self._roundoff)

    def __call__(self, index: int, operands: Sequence[Flow], lower: Lower) -> Flow:
        result = lower(operands)
        if index < 0 or result.constant is not None:
            return result
        for chain in self._chains.get(index, ()):
            result = self._in_chain(chain, index, operands, result)
        for chain in self._chains.get(index, ()) if "float16" in self._short else ():
            if index in chain.scalings:
                terms, factors = self._dots[chain.dot]
                result = by_magnitudes(result, factors, partial(_in_float16, terms, chain.reach))
        return result if self._fused is None else self._fused(index, operands, result)

    def _in_chain(self, chain: Chain, index: int, operands: Sequence[Flow], result: Flow) -> Flow:
        if index == chain.dot:
            self._dots[index] = most_terms(result, operands), operands
        terms, factors = self._dots[chain.dot]
        floats = 2 + 8 * len({*chain.before, *chain.scalings, *chain.additions})
        constants = (x.constant for x in operands if x.constant is not None and x.masked is None)
        weight = 1 + sum(float(np.abs(value).max()) for value in constants)
        tiny = _SHORT_UNDERFLOW if self._short else _UNDERFLOW
        limit = _REACH / (terms * chain.reach * weight) - 1
        if index == chain.dot:
            relative = self._compounded(floats, chain.short_roundings)
            return widened(result, Share(relative, tiny, limit), factors)
        if index not in chain.additions:
            return widened(result, Share(0, tiny))
        if not isinstance(result.rule, Affine):
            raise InputError(
                "a runtime computes its statistics beforehand and folds them into the layer "
                "before; store them as constants, or use float32 semantics"
            )
        relative = self._compounded(terms + floats, chain.short_roundings + 1)
        if "float16" in self._short:  # ε is rounded, perhaps as a subnormal
            relative += _HALF_UNDERFLOW * chain.inverse_variance * (index in chain.scalings)
        return widened(result, Share(relative, tiny, limit))

    def _compounded(self, floats: int, shorts: int) -> float:
        # Tensor cores err four times as much in each addition.
        return math.expm1(floats * u * (4 if self._short else 1) + shorts * self._roundoff)


_NONLINEAR = (Kind.CURVE, Kind.NORM, Kind.SOFTMAX, Kind.WINDOW_LARGEST)


def _in_float16(terms: int, reach: float, y: Array, x: Array, w: Array, *bias: Array) -> Array:
    """A folded weight, or the factor itself, may be subnormal or overflow."""
    weight = 1 + w + sum(bias)
    E = 4 * _HALF_UNDERFLOW * terms * (1 + x) * weight + 2**11 * _HALF_UNDERFLOW
    return np.asarray(np.where(weight * reach < _HALF_LARGEST, E, np.inf) + 0 * y)
