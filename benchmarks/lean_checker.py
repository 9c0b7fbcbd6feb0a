"""CPU seconds of `verify` and of `check(lean=True)`, on each family's rows that are `unsat`."""

import argparse
import csv
import os
import statistics
from pathlib import Path

import torchlean as tl
from torchlean.api._arguments import problem
from torchlean.lean._executable import executable, find_lake


def seconds() -> float:
    """Of this process and its children."""
    return sum(os.times()[:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", type=Path, nargs="+", help="folders with an expected.csv")
    parser.add_argument("--rows", type=int, default=4, help="of each, evenly spread")
    parser.add_argument("--timeout", type=float, default=10, help="of each search")
    arguments = parser.parse_args()
    executable(find_lake())
    for folder in arguments.families:
        rows = csv.DictReader((folder / "expected.csv").read_text().splitlines())
        safe = [row for row in rows if row["expected"] == "unsat"]
        searches, checks, accepted = [], [], 0
        for row in safe[:: max(1, len(safe) // arguments.rows)][: arguments.rows]:
            paths = (folder / row[kind] for kind in ("onnx", "vnnlib"))
            claim = problem(*(path if path.exists() else Path(f"{path}.gz") for path in paths))
            started = seconds()
            proof = tl.verify(*claim, timeout=arguments.timeout, workers=1).certificate
            found = seconds()
            if proof is not None:
                accepted += tl.check(*claim, proof, lean=True).accepted
                searches.append(found - started)
                checks.append(seconds() - found)
        print(f"{folder.name}: {len(checks)} proofs, {accepted} accepted", end="")
        if checks:
            print(f"; median {statistics.median(checks):.2f} s, most {max(checks):.2f} s", end="")
            print(f"; in all {sum(checks):.1f} s, and verify {sum(searches):.1f} s", end="")
        print(flush=True)


if __name__ == "__main__":
    main()
