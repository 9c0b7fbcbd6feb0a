"""Time torchlean and its peers on the same rows, in turn, whole process against whole process."""

import argparse
import csv
import re
import shlex
import statistics
import sys
import tempfile
from pathlib import Path

from measure import TORCHLEAN, Measurement, measure
from oracle import contents

OURS = f"{shlex.quote(TORCHLEAN)} verify {{onnx}} {{vnnlib}} --timeout {{timeout}}"
_WORDS = {"holds": "unsat", "violated": "sat", "timed-out": "timeout"}
_VERDICT = re.compile(
    r"^(?:result: *)?(unsat|sat|holds|violated|unknown|timeout|timed-out)\s*$", re.I | re.M
)


def run(template: str, files: dict[str, Path], timeout: float) -> tuple[str, Measurement]:
    """The verdict is a line of the {result} file, if one is written, and else of the output."""
    files["result"].unlink(missing_ok=True)
    values = {**files, "timeout": f"{timeout:g}"}
    found = measure([word.format(**values) for word in shlex.split(template)], timeout)
    text = files["result"].read_text() if files["result"].exists() else found.output
    words = [word.lower() for word in _VERDICT.findall(text)] or ["error"]
    return "timeout" if found.killed else _WORDS.get(words[-1], words[-1]), found


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", type=Path, help="rows of onnx,vnnlib,seconds")
    parser.add_argument(
        "--peer",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "COMMAND"),
        help="a command with {onnx} and {vnnlib}, and perhaps {timeout} and {result}",
    )
    parser.add_argument("--timeout", type=float, help="replaces each row's own")
    parser.add_argument("--only", type=Path, help="a CSV whose onnx and vnnlib columns pick rows")
    parser.add_argument("--over", type=float, default=0, help="seconds; for the geometric mean")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    rows = [row for row in csv.reader(arguments.instances.read_text().splitlines()) if row]
    if arguments.only:
        picks = csv.DictReader(arguments.only.read_text().splitlines())
        wanted = {(pick["onnx"], pick["vnnlib"]) for pick in picks}
        rows = [row for row in rows if tuple(row[:2]) in wanted]
    if not rows:
        sys.exit("no rows to run")
    tools = {"torchlean": OURS, **dict(arguments.peer)}
    results: dict[str, list[tuple[str, Measurement]]] = {name: [] for name in tools}
    disagreements = 0
    with tempfile.TemporaryDirectory() as scratch:
        files = {kind: Path(scratch, f"instance.{kind}") for kind in ("onnx", "vnnlib", "result")}
        for onnx, vnnlib, seconds in rows:
            # Not every peer reads gzip, so nobody is timed on it.
            files["onnx"].write_bytes(contents(arguments.instances.parent / onnx))
            files["vnnlib"].write_bytes(contents(arguments.instances.parent / vnnlib))
            for name, template in tools.items():
                results[name].append(run(template, files, arguments.timeout or float(seconds)))
            latest = {name: runs[-1] for name, runs in results.items()}
            disagreements += {"sat", "unsat"} <= {verdict for verdict, _ in latest.values()}
            cells = (f"{name} {word} {found.seconds:.2f}" for name, (word, found) in latest.items())
            print(onnx, vnnlib, *cells, sep="  ", flush=True)

    totals = {name: sum(found.seconds for _, found in runs) for name, runs in results.items()}
    print(
        "\n| Tool | Solved | Errors | Seconds | torchlean ÷ tool | Peak MB |\n" + "|---" * 6 + "|"
    )
    for name, runs in results.items():
        verdicts = [verdict for verdict, _ in runs]
        print(
            f"| {name} | {verdicts.count('sat') + verdicts.count('unsat')} of {len(rows)} "
            f"| {verdicts.count('error')} | {totals[name]:.1f} "
            f"| {totals['torchlean'] / totals[name]:.3f} "
            f"| {max(found.megabytes for _, found in runs):.0f} |"
        )
    for name, _ in arguments.peer:
        ratios = [
            own.seconds / other.seconds
            for (ours, own), (theirs, other) in zip(
                results["torchlean"], results[name], strict=True
            )
            if ours == theirs == "unsat" and other.seconds > arguments.over
        ]
        if ratios:
            mean = statistics.geometric_mean(ratios)
            print(f"\nShared proofs over {arguments.over:g} s for {name}: {len(ratios)}", end="")
            print(f"; geometric mean of torchlean ÷ {name}: {mean:.3f}")
    print(f"\nRows on which one tool says sat and another unsat: {disagreements}")
    return int(disagreements > 0)


if __name__ == "__main__":
    sys.exit(main())
