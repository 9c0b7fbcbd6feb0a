"""The `suite` command."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torchlean._errors import InputError
from torchlean._files import make_folder, require_writable
from torchlean._progress import progress_line
from torchlean.cli import _options as options

if TYPE_CHECKING:
    from torchlean._types import Semantics

_VERDICTS = ("unsat", "sat", "unknown", "timeout", "error")


@click.command()
@click.argument("instances", metavar="INSTANCES.csv", type=options.PATH)
@click.option(
    "--out",
    type=options.PATH,
    required=True,
    metavar="RESULTS.csv",
    help="Where to write the results.",
)
@click.option("--timeout", type=options.Positive(), metavar="S", help="Replaces each row's own.")
@options.semantics
@click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help="Instances at once; by default one for each core that the memory allows.",
)
@options.max_memory
@click.option("--certificates", type=options.PATH, metavar="DIR", help="Where to write the proofs.")
@click.option("--scheduler", metavar="ADDRESS", help="Of a Dask cluster to run on.")
@click.option(
    "--witnesses",
    type=options.PATH,
    metavar="DIR",
    help="Where to write the counterexamples; RESULTS.csv.witnesses by default.",
)
@click.option(
    "--separator",
    type=click.Choice([",", ";", "tab"]),
    help="Of the list's cells, if it is not found.",
)
@click.option("--decimal", type=click.Choice([".", ","]), help="The list's decimal mark, likewise.")
def suite(
    instances: Path,
    out: Path,
    timeout: float | None,
    semantics: "Semantics",
    workers: int | None,
    max_memory: float,
    certificates: Path | None,
    scheduler: str | None,
    witnesses: Path | None,
    separator: str | None,
    decimal: str | None,
) -> int:
    """Verify every row of a list.

    A row is onnx,vnnlib,seconds, with paths relative to the list. For a VNN-LIB 2.0 query, onnx
    may be a list such as "[('f', 'a.onnx'), ('g', 'b.onnx')]". Exits with 1 if a row ended
    in an error. If it is stopped, the same command goes on from the rows that are done.
    """
    from torchlean._pool import available_cores
    from torchlean.suite._cluster import run_on_cluster
    from torchlean.suite._instances import read_instances
    from torchlean.suite._journal import Journal, has_failed, sole_writer
    from torchlean.suite._run import run_here
    from torchlean.suite._solve import Settings

    listed = read_instances(instances, "\t" if separator == "tab" else separator, decimal)
    rows = [row._replace(timeout=timeout or row.timeout) for row in listed]
    for folder in filter(None, (certificates, witnesses)):
        make_folder(folder)
    require_writable(out, sparing=[instances])
    if witnesses is None and (out.is_file() or not out.exists()):
        witnesses = out.with_name(f"{out.name}.witnesses")
    settings = Settings(semantics, max_memory, certificates, witnesses)
    with sole_writer(out):
        journal = Journal(out, rows, settings)
        waiting = {row: rows[row] for row in journal.waiting()}
        if scheduler is None:
            ends = run_here(waiting, settings, workers or available_cores())
        else:
            ends = run_on_cluster(scheduler, waiting, settings)
        with progress_line() as show, closing(ends):
            for row, outcome in ends:
                journal.add(row, outcome)
                show(f"{len(journal.outcomes)} of {len(rows)}", len(journal.outcomes) / len(rows))
        outcomes = journal.finish()
    counts = Counter(outcome.verdict for outcome in outcomes)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _VERDICTS)
    kept = f" Counterexamples are in {witnesses}." * any(outcome.witness for outcome in outcomes)
    click.echo(
        f"{len(rows)} instances in {semantics} semantics: {tally}.{kept} Results are in {out}."
    )
    if errors := [outcome.reason for outcome in outcomes if has_failed(outcome)]:
        raise InputError(f"{len(errors)} of {len(rows)} rows failed, the first with: {errors[0]}")
    return 0
