"""Time both checkers on the proofs that `audit.py --keep` left, beside the search for each.

`check` has one core, as a row of the audit had. Lean has all.
"""

import argparse
import os
import statistics
import time
from pathlib import Path

from audit import files, table

import torchlean as tl
from torchlean.lean._executable import executable, find_lake


def timed(paths: list[Path], **options) -> tuple[bool, float]:
    started = time.monotonic()
    accepted = tl.check(*paths, **options).accepted
    return accepted, time.monotonic() - started


def on_one_core(paths: list[Path]) -> float:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        return timed(paths)[1]
    finally:
        os.sched_setaffinity(0, cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kept", type=Path, help="holds what was kept of each family, by its name")
    parser.add_argument("families", type=Path, nargs="+", help="folders with an instances.csv")
    parser.add_argument("--rows", type=int, default=8, help="of each, evenly spread")
    parser.add_argument("--within", type=float, default=10, help="seconds of `verify`")
    parser.add_argument("--limit", type=float, default=120, help="seconds for Lean")
    arguments = parser.parse_args()
    executable(find_lake())
    print("Family, proofs, sample, check ÷ verify; Lean accepts, median, most, Lean ÷ verify")
    for folder in arguments.families:
        made = arguments.kept / folder.name
        proofs = [
            row
            for row in table(made / "results.csv")
            if row["verdict"] == "unsat" and float(row["seconds"]) <= arguments.within
        ]
        count = min(arguments.rows, len(proofs))
        search, python, lean, accepted = 0.0, 0.0, [], 0
        for row in (proofs[number * len(proofs) // count] for number in range(count)):
            paths = [*files(folder, row), made / row["certificate"]]
            search += float(row["seconds"])
            python += on_one_core(paths)
            try:
                holds, seconds = timed(paths, lean=True, timeout=arguments.limit)
            except tl.InputError as refusal:
                print(f"{row['certificate']}: {refusal}")
                continue
            if not holds:
                print(f"{row['certificate']}: rejected")
            accepted += holds
            lean.append(seconds)
        cells = [f"`{folder.name}`", len(proofs), count]
        if lean:
            cells += [f"{python / search:.2f}", accepted, f"{statistics.median(lean):.2f}"]
            cells += [f"{max(lean):.1f}", f"{sum(lean) / search:.1f}"]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
