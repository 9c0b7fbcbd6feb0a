"""What the tools share: their options, enclosures, and the last two lines."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise, product
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._types import Array, Semantics
from torchlean.api._bounds import Method, hull
from torchlean.ir._property import Region
from torchlean.proofs import Proof
from torchlean.proofs._proof import Box

_NUMBER = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*"
_PAIR = re.compile(rf"\s*\[{_NUMBER},{_NUMBER}\]\s*")


class Options(SimpleNamespace):
    def require(self, *names: str) -> None:
        for name in names:
            if vars(self)[name] is None:
                raise tl.InputError(f"--{name} is required")


def conclude(established: str, left_open: str) -> None:
    print(f"Established: {established}.\nNot established: {left_open}.")


def save_proof(label: str, proof: Proof, folder: Path) -> None:
    try:
        proof.save(folder)
    except tl.InputError:  # a full disk must not cost the result
        print(f"[{label}] {'proved' if proof else 'not proved'}: {proof.claim}")
        raise
    print(f"[{label}] wrote {folder}")


def report_proof(label: str, proof: Proof, folder: Path | None) -> None:
    """Raises unless it is a proof."""
    print(f"[{label}]", *(f"{name}={value:.6g}" for name, value in proof.figures.items()))
    if folder is not None:
        save_proof(label, proof, folder)
    if folder is not None and proof.certificate is not None:
        files = (folder / name for name in ("model.graph", "claim.vnnlib", "proof.cert"))
        print(f"[{label}] to check it again: torchlean check", *files)
    if proof.counterexample is not None:
        print(f"[{label}] refuting point: {proof.counterexample.tolist()}")
    if not proof:
        raise tl.InputError(f"not proved: {proof.claim}. {proof.reason}")
    conclude(f"{proof.claim}, in real arithmetic", "anything about float32 execution")


def parse_box(flag: str, text: str, *axes: int) -> list[tuple[Fraction, Fraction]]:
    pairs = [_PAIR.fullmatch(part) for part in text.split("x")]
    box = [(Fraction(pair[1]), Fraction(pair[2])) for pair in pairs if pair]
    if not all(pairs) or len(box) not in axes or any(low > high for low, high in box):
        raise tl.InputError(f"{flag}: expected a box such as [-1,1]x[0,1], got `{text}`")
    return box


def around(centre: Sequence[Any], radius: Any) -> list[tuple[Fraction, Fraction]]:
    return [(Fraction(x) - Fraction(radius), Fraction(x) + Fraction(radius)) for x in centre]


def enclosed(
    graph: tl.Graph,
    box: Box,
    method: Method = "crown",
    depth: int = 0,
    semantics: Semantics = "real",
) -> tuple[Array, Array]:
    """Bounds on the outputs. With `depth`, each axis is also halved so many times."""
    if graph.input_size != len(box):
        raise tl.InputError(f"the model has {graph.input_size} inputs, and the box {len(box)}")
    found = []
    for parts in {1, 2**depth}:
        cuts = ([low + (high - low) * k / parts for k in range(parts + 1)] for low, high in box)
        pieces = (zip(*piece, strict=True) for piece in product(*map(pairwise, cuts)))
        found.append(
            hull(graph, [Region(low, high, ((),)) for low, high in pieces], method, semantics)
        )
    return np.max([ends[0] for ends in found], 0), np.min([ends[1] for ends in found], 0)


def outward(value: Any, upper: bool) -> str:
    """Six decimals, rounded away from what it bounds."""
    if not math.isfinite(value):
        return str(value)
    millionths = (math.ceil if upper else math.floor)(Fraction(value) * 10**6)
    return f"{'-' * (millionths < 0)}{abs(millionths) // 10**6}.{abs(millionths) % 10**6:06}"


def interval(lower: Any, upper: Any) -> str:
    return f"[{outward(lower, False)},{outward(upper, True)}]"


def listed(values: Sequence[Any] | Array, upper: bool) -> str:
    return f"[{', '.join(outward(value, upper) for value in values)}]"
