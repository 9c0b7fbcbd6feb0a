"""Leaves of another verifier's branch and bound."""

from fractions import Fraction
from pathlib import Path

import torchlean as tl
from torchlean.formats._json import write_json
from torchlean.ir._property import Clause
from torchlean.proofs._proof import Box, at_most, below, unsafe
from torchlean.tools._documents import Fields, opened
from torchlean.tools._networks import read_network
from torchlean.tools._report import Options, conclude

_FORMAT = "abcrown_leaf_artifact_v0_1"
_AGREEMENT = Fraction(1, 10**6)
_MOST_CELLS = 10**6


def _contains(outer: Box, inner: Box) -> bool:
    return all(a <= c and d <= b for (a, b), (c, d) in zip(outer, inner, strict=True))


def covers(root: Box, leaves: list[Box]) -> bool:
    """Cuts the root at the leaves' ends, until each cell lies in a leaf or meets none."""
    cells = [(root, leaves)]
    for _ in range(_MOST_CELLS):
        if not cells:
            return True
        cell, near = cells.pop()
        near = [leaf for leaf in near if _overlap(leaf, cell)]
        if not near:
            return False
        if any(_contains(leaf, cell) for leaf in near):
            continue
        cuts = [(k, end) for leaf in near for k, pair in enumerate(leaf) for end in pair]
        inner = ((k, end) for k, end in cuts if cell[k][0] < end < cell[k][1])
        axis, cut = min(
            inner,
            key=lambda c: abs(
                (c[1] - cell[c[0]][0]) / (cell[c[0]][1] - cell[c[0]][0]) - Fraction(1, 2)
            ),
        )
        for half in ((cell[axis][0], cut), (cut, cell[axis][1])):
            cells.append(([*cell[:axis], half, *cell[axis + 1 :]], near))
    raise tl.InputError(f"the cover needs over {_MOST_CELLS:,} cells to check")


def _overlap(leaf: Box, cell: Box) -> bool:
    """In more than a face, unless the cell is flat there."""
    pairs = zip(leaf, cell, strict=True)
    return all(max(a, c) < min(b, d) or a <= c == d <= b for (a, b), (c, d) in pairs)


def _faults(leaf: Fields, root: Box, model: tl.Graph | None, timeout: float) -> list[str]:
    box, bounds = leaf.box(len(root)), leaf.numbers("lb")
    thresholds = leaf.numbers("threshold", len(bounds))
    margins = [bound - threshold for bound, threshold in zip(bounds, thresholds, strict=True)]
    named = [leaf.integer("witness_idx")] if "witness_idx" in leaf else range(len(bounds))
    witnesses = [k for k in named if k < len(margins) and margins[k] > 0]
    faults = [] if _contains(root, box) else ["it leaves the root box"]
    faults += [] if witnesses else ["no witness has lb above its threshold"]
    if "witness_margin" in leaf and not (
        "witness_idx" in leaf
        and witnesses
        and abs(leaf.number("witness_margin") - margins[witnesses[0]]) <= _AGREEMENT
    ):
        faults.append("its witness_margin does not follow")
    if model is None or faults:
        return faults
    if (model.input_size, model.output_size) != (len(box), len(bounds)):
        raise tl.InputError(f"the model does not have {len(box)} inputs and {len(bounds)} outputs")

    def verdict(clauses: list[Clause]) -> str:
        return tl.verify(
            model, unsafe(model, (box, clauses)), semantics="real", timeout=timeout
        ).verdict

    if not any(verdict([(at_most({k: 1}, thresholds[k]),)]) == "unsat" for k in witnesses):
        return ["the model's output is not shown to exceed the threshold"]
    if verdict([(below(k, bound - _AGREEMENT),) for k, bound in enumerate(bounds)]) == "sat":
        return ["the model goes below an lb"]
    return []


def _convert(dump: Fields, target: Path) -> None:
    names = {"lo": "x_L", "hi": "x_U", "lb": "lower_bounds", "threshold": "thresholds"}
    leaves = [
        {new: item.numbers(old) for new, old in names.items()} for item in dump.children("domains")
    ]
    root = {end: dump.child("root").numbers(end) for end in ("lo", "hi")}
    document = {"format": _FORMAT, "input_dim": len(root["lo"]), "root": root, "leaves": leaves}
    write_json(target, document)
    print(f"[artifact] wrote {target}")


def abcrown_leaf(options: Options) -> None:
    if options.convert:
        with opened(options.path) as dump:
            _convert(dump, options.convert)
    model = options.model and read_network(options.model, "relu")
    with opened(options.convert or options.path) as fields:
        fields.require_format(_FORMAT)
        root, leaves, bad = (
            fields.child("root").box(fields.integer("input_dim", 1)),
            fields.children("leaves"),
            0,
        )
        for number, leaf in enumerate(leaves):
            if faults := _faults(leaf, root, model, options.timeout):
                print(f"[artifact] leaf {number} rejected: {'; '.join(faults)}")
                bad += 1
        print(f"[artifact] Checked {len(leaves)} leaves: ok={len(leaves) - bad}, bad={bad}")
        if bad or not covers(root, [leaf.box() for leaf in leaves]):
            raise tl.InputError("a leaf is rejected" if bad else "the leaves do not cover the root")
    print("[artifact] consistent: the leaves cover the root, and each clears its threshold.")
    if model is None:
        return conclude(
            "the file agrees with itself", "its bounds, which were not recomputed; see --model"
        )
    return conclude(
        "on each leaf, an output of the model exceeds that leaf's threshold, in real arithmetic",
        "the lb values, for which only no counterexample was found; that the thresholds are right",
    )
