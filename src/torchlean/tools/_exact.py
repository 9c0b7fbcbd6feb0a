"""Formats whose predicate is a short computation in exact fractions."""

from fractions import Fraction
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

import torchlean as tl
from torchlean._types import Array
from torchlean.floats import binary32
from torchlean.floats._rounding import as_fraction
from torchlean.tools._documents import Fields, opened, rational
from torchlean.tools._report import Options, conclude


def camera_box3d_cert(options: Options) -> None:
    with opened(options.path) as fields:
        fields.require_format("torchlean.camera.box3d.v2", "torchlean.camera.box3d.v1")
        count = fields.integer("point_count", 1) if fields.get("format").endswith("2") else 8
        width, height, slack = map(fields.number, ("image_width", "image_height", "tol"))
        camera = np.reshape(np.array(fields.numbers("camera_P", 12)), (3, 4))
        points = np.reshape(np.array(fields.numbers("corners3d", 3 * count)), (count, 3))
        left, top, right, bottom = fields.numbers("bbox2d", 4)
    faults = []
    if not (width > 0 and height > 0 and slack >= 0):
        faults.append("the image is empty, or tol is negative")
    if not (0 <= left <= right <= width and 0 <= top <= bottom <= height):
        faults.append("the box is not within the image")
    for number, (a, b, depth) in enumerate(points @ camera[:, :3].T + camera[:, 3]):
        if depth <= 0:
            faults.append(f"point {number} is not in front of the camera")
        elif not (
            max(0, left - slack) <= a / depth <= min(width, right + slack)
            and max(0, top - slack) <= b / depth <= min(height, bottom + slack)
        ):
            faults.append(f"point {number} projects outside the box or the image")
    print(f"3D camera-box certificate {'rejected' if faults else 'verified'}: {options.path}")
    if faults:
        raise tl.InputError(faults[0])
    conclude(
        "every point projects into the image, and into the box widened by tol, in exact arithmetic",
        "that the points form a cuboid, or that the box is tight",
    )


def _horner(coefficients: list[Any], at: Any) -> Any:
    return reduce(lambda total, coefficient: total * at + coefficient, reversed(coefficients))


def _as_binary32(value: Fraction) -> Any:
    number = binary32(value)
    if not number.is_finite() or as_fraction(number) != value:
        raise tl.InputError(f"{value} is no finite binary32 number")
    return number


def linear_spline() -> dict[str, Any]:
    knots = {0: Fraction(1, 2), 1: Fraction(2), 2: Fraction(0), 4: Fraction(1)}
    pieces = [
        {"lo": str(a), "hi": str(b), "coeffs": [str(y), str((z - y) / (b - a))]}
        for (a, y), (b, z) in pairwise(knots.items())
    ]
    ends = {"xs": list(map(str, knots)), "ys": list(map(str, knots.values()))}
    return {"format": "piecewise_poly_v0", "degree": 1, "pieces": pieces, **ends}


def spline_cert(options: Options) -> None:
    if options.regen:
        print("Checking a linear interpolant from torchlean's own producer, in place of a file.")
        _check_spline(Fields(linear_spline()), options.arithmetic == "ieee")
    else:
        with opened(options.path) as fields:
            _check_spline(fields, options.arithmetic == "ieee")
    conclude("each piece meets the values at its two knots", "anything between the knots")


def _check_spline(fields: Fields, in_binary32: bool) -> None:
    fields.require_format("piecewise_poly_v0")
    xs, pieces, degree = (
        fields.numbers("xs", read=rational),
        fields.children("pieces"),
        fields.integer("degree"),
    )
    ys = fields.numbers("ys", len(xs), rational)
    if len(pieces) != len(xs) - 1 or any(a >= b for a, b in pairwise(xs)):
        raise tl.InputError("the knots must increase, with one piece between each two")
    kinds: list[Any] = [Fraction, *[_as_binary32] * in_binary32]
    for number, (piece, span, ends) in enumerate(
        zip(pieces, pairwise(xs), pairwise(ys), strict=True)
    ):
        if tuple(rational(piece.get(end), end) for end in ("lo", "hi")) != span:
            raise tl.InputError(f"piece {number} does not lie between its knots")
        for kind in kinds:
            coefficients = list(map(kind, piece.numbers("coeffs", degree + 1, rational)))
            steps = kind(Fraction(0)), kind(span[1]) - kind(span[0])
            if [_horner(coefficients, step) for step in steps] != list(map(kind, ends)):
                raise tl.InputError(f"piece {number} misses the value at one of its knots")
    print("Piecewise polynomial certificate verified.")
    if in_binary32:
        print("IEEE32Exec semantics check verified (exact representability + endpoint equalities).")


def crown_query(options: Options) -> None:
    if options.path is None:
        raise tl.InputError("it needs the path of a query")
    try:
        with opened(options.path) as fields:
            holds = _replay_query(fields)
        reason = "" if holds else "the recomputed bounds do not prove the query"
    except tl.InputError as error:
        reason = str(error).removeprefix(f"{options.path}: ")
    if reason:
        raise tl.InputError(f"[crown-query] {options.path}: not proved: {reason}")
    print(f"[crown-query] {options.path}: proved for every real input in the box")
    conclude(
        "every row of the query, by the format's own exact replay",
        "anything about float32 execution, or that this is the intended network",
    )


def _replay_query(fields: Fields) -> bool:
    """The format defines this forward pass. A bound's row is coefficients, then a constant."""
    fields.require_format("crown_query_v1")
    box = np.array([*fields.child("input").box(fields.integer("input_dim", 1), rational), (1, 1)])
    lower = upper = np.eye(len(box) - 1, len(box), dtype=int).astype(object)

    def extreme(rows: Array, choose: np.ufunc) -> Array:
        return np.asarray(choose(rows * box[:, 0], rows * box[:, 1]).sum(1))

    def linear(layer: Fields) -> tuple[Array, Array]:
        weight = layer.matrix("weights", len(lower), rational)
        plus, minus = np.maximum(weight, 0), np.minimum(weight, 0)
        rows = np.array([plus @ lower + minus @ upper, plus @ upper + minus @ lower])
        rows[..., -1] += np.array(layer.numbers("bias", len(weight), rational))
        return rows[0], rows[1]

    for layer in fields.children("layers"):
        if layer.get("kind") == "linear":
            lower, upper = linear(layer)
            continue
        if layer.get("kind") != "relu":
            raise tl.InputError("a layer is neither linear nor relu")
        slopes = layer.numbers("alpha", len(lower), rational)
        if not all(0 <= slope <= 1 for slope in slopes):
            raise tl.InputError("an alpha is outside [0, 1]")
        ranges = zip(extreme(lower, np.minimum), extreme(upper, np.maximum), slopes, strict=True)
        lower, upper = lower.copy(), upper.copy()
        for unit, (least, most, slope) in enumerate(ranges):
            if most <= 0:
                lower[unit] = upper[unit] = 0
            elif least <= 0:
                lower[unit] *= slope
                upper[unit, -1] -= least
                upper[unit] *= Fraction(most) / (most - least)
    highest = max(extreme(linear(fields.child("query"))[1], np.maximum))
    return bool(highest < 0 if fields.child("query").get("strict", bool) else highest <= 0)
