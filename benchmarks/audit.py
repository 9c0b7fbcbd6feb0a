"""Run `torchlean suite`; hold each verdict against its certificate, onnxruntime and the record.

The record is `expected.csv` beside the instances and `disputed.csv` one folder up, if they exist.
"""

import argparse
import csv
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measure import TORCHLEAN, measure
from oracle import reproduces

import torchlean as tl


def table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def known_answers(folder: Path) -> dict[tuple[str, str], str]:
    answers = {(r["onnx"], r["vnnlib"]): r["expected"] for r in table(folder / "expected.csv")}
    for row in table(folder.resolve().parent / "disputed.csv"):
        if row["family"] == folder.resolve().name and row.get("counterexample_confirmed") == "yes":
            answers[row["onnx"], row["vnnlib"]] = "sat"
    return answers


def files(folder: Path, row: dict[str, str]) -> list[Path]:
    paths = folder / row["onnx"], folder / row["vnnlib"]
    return [path if path.exists() else Path(f"{path}.gz") for path in paths]


def fault(row: dict[str, str], known: str, folder: Path, made: Path) -> str | None:
    model, prop = files(folder, row)
    verdict = row["verdict"]
    if verdict == "error":
        return row["reason"]
    if {verdict, known} == {"sat", "unsat"}:
        return f"{verdict}, but the record says {known}"
    if verdict == "unsat" and not tl.check(model, prop, made / row["certificate"]):
        return "the stored certificate is rejected"
    if verdict == "sat":
        witness = json.loads((made / row["witness"]).read_text())
        if not reproduces(model, prop, witness["inputs"]):
            return "onnxruntime does not reproduce the witness"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", type=Path)
    parser.add_argument("--keep", type=Path, help="a new folder for the results and certificates")
    arguments, for_suite = parser.parse_known_args()
    folder = arguments.instances.parent
    known = known_answers(folder)
    with tempfile.TemporaryDirectory() as scratch:
        made = arguments.keep or Path(scratch)
        made.mkdir(parents=True, exist_ok=arguments.keep is None)
        results = made / "results.csv"
        options = [f"--out={results}", f"--certificates={made}", f"--witnesses={made}", *for_suite]
        found = measure([TORCHLEAN, "suite", str(arguments.instances), *options])
        if not (rows := table(results)):
            sys.exit(found.output)
        faults = 0
        for row in rows:
            if problem := fault(row, known.get((row["onnx"], row["vnnlib"]), ""), folder, made):
                faults += 1
                print(f"FAULT {row['onnx']} {row['vnnlib']}: {problem}")
        largest = max((path.stat().st_size for path in made.glob("*.cert")), default=0)
    solved = [float(row["seconds"]) for row in rows if row["verdict"] in ("sat", "unsat")]
    print(
        f"{folder.resolve().name}: {dict(Counter(row['verdict'] for row in rows))} of {len(rows)}; "
        f"{found.seconds:.1f} s in all; slowest solved {max(solved, default=0):.1f} s; "
        f"peak {found.megabytes:.0f} MB; largest certificate {largest / 1e6:.2f} MB; "
        f"{faults} faults"
    )
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
