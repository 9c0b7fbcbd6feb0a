"""Time `verify`, `check` and `check --lean` on each row that is `unsat`, as whole processes."""

import argparse
import csv
import statistics
import tempfile
from pathlib import Path

from measure import TORCHLEAN, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", type=Path, help="rows of onnx,vnnlib,seconds")
    parser.add_argument("--timeout", default="30", help="of each search")
    parser.add_argument("--limit", type=float, default=120, help="seconds for Lean")
    arguments = parser.parse_args()
    folder, times, answers = arguments.instances.parent, [], []
    with tempfile.TemporaryDirectory() as scratch:
        certificate = str(Path(scratch, "proof.cert"))
        for *names, _ in filter(None, csv.reader(arguments.instances.read_text().splitlines())):
            files = [str(p if p.exists() else f"{p}.gz") for p in map(folder.joinpath, names)]
            options = ["--certificate", certificate, "--timeout", arguments.timeout]
            search = measure([TORCHLEAN, "verify", *files, *options])
            if not search.output.startswith("unsat"):
                continue
            check = [TORCHLEAN, "check", *files, certificate]
            python, lean = measure(check), measure([*check, "--lean"], arguments.limit)
            answers.append("unfinished" if lean.killed else lean.output.partition("\n")[0])
            times.append((search.seconds, python.seconds, lean.seconds))
            print(*names, *(f"{t:.2f}" for t in times[-1]), answers[-1], flush=True)
    search_times, python_times, lean_times = zip(*times, strict=True)
    slower = sum(python > search for search, python, _ in times)
    print(
        f"{len(times)} proofs; check ÷ verify {sum(python_times) / sum(search_times):.2f}, "
        f"and above 1 for {slower}; Lean accepts {answers.count('accepted')}, "
        f"rejects {answers.count('rejected')}, median {statistics.median(lean_times):.1f} s"
    )


if __name__ == "__main__":
    main()
