"""Corridors for the solution of a scalar ODE, segment by segment."""

import sys
from fractions import Fraction
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import torchlean as tl
from torchlean.proofs._ode import corridor_within
from torchlean.tools._documents import Fields, opened
from torchlean.tools._networks import read_network
from torchlean.tools._report import Options, conclude, save_proof

_INLINE = "rhs", "t0", "t1", "init", "lower", "upper"


class _Segment(NamedTuple):
    lower: tl.Graph
    upper: tl.Graph
    span: tuple[Fraction, Fraction]
    initial: tuple[Fraction, Fraction]


def _segment(fields: Fields, folder: Path) -> _Segment:
    def network(key: str) -> tl.Graph:
        """It may be named from the file's folder, the current one, or another machine's."""
        name = fields.get(key, str)
        places = folder / name, Path(name), folder / PurePosixPath(name).name
        return read_network(next(filter(Path.is_file, places), places[0]))

    if isinstance(fields.get("init"), dict):
        initial = fields.child("init").number("lo"), fields.child("init").number("hi")
    else:
        initial = fields.number("init"), fields.number("init")
    span = fields.number("t0"), fields.number("t1")
    return _Segment(network("lowerWeights"), network("upperWeights"), span, initial)


def _problem(options: Options) -> tuple[str, list[_Segment], Fraction]:
    if options.cert is None:
        options.require(*_INLINE)
        networks = read_network(options.lower), read_network(options.upper)
        segment = _Segment(*networks, (options.t0, options.t1), (options.init, options.init))
        return options.rhs, [segment], options.slack or Fraction(0)
    if any(vars(options)[name] is not None for name in _INLINE):
        raise tl.InputError("give --cert, or the problem inline, but not both")
    with opened(options.cert) as fields:
        slack = Fields(fields.get("settings", dict, {})).number("slack", 0)
        if slack < 0:
            raise tl.InputError("'slack' is negative")
        segments = [_segment(item, options.cert.parent) for item in fields.children("segments")]
        return fields.get("rhs", str), segments, slack if options.slack is None else options.slack


def _fail(reason: str) -> tl.InputError:
    print(f"[ODE] FAIL {reason}", file=sys.stderr)
    print("[ODE] certificate verification failed.")
    return tl.InputError("the corridor is not proved")


def ode(options: Options) -> None:
    rhs, segments, slack = _problem(options)
    for one, other in pairwise(segments):
        if one.span[1] != other.span[0]:
            ends = f"{float(one.span[1])}, and the next starts at {float(other.span[0])}"
            raise _fail(f"the segments do not join: one ends at {ends}")
    finals = [*(segment.initial for segment in segments[1:]), None]
    for number, (segment, final) in enumerate(zip(segments, finals, strict=True)):
        problem = rhs, *segment, final, options.timeout, None
        proof = corridor_within(Fraction(0), *problem)
        if options.out:
            save_proof("ODE", proof, options.out / f"segment{number}")
        if not proof and slack and corridor_within(slack, *problem):
            raise _fail(
                f"it passes only with slack {float(slack)}, which voids the proof. {proof.reason}"
            )
        if not proof:
            raise _fail(proof.reason)
        print(f"[ODE] initial OK at t0={float(segment.span[0]):.6f}")
        if options.verbose or proof.certificate is None:
            print(f"[ODE] segment {number}: {proof.reason}")
    done = (
        "certificate verified: all segments succeeded" if options.cert else "verification succeeded"
    )
    print(f"[ODE] {done}.")
    span = f"[{float(segments[0].span[0])}, {float(segments[-1].span[1])}]"
    conclude(
        f"the solution of u' = {' '.join(rhs.split())} exists on {span}, is unique, "
        "and stays between the networks; no slack was used",
        "anything about a numerical solver, or about float32 execution",
    )
