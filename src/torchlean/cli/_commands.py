"""The commands. Each imports what it calls, so that help starts at once."""

import json
import math
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._errors import InputError
from torchlean._files import make_folder, require_writable
from torchlean._progress import progress_line
from torchlean.cli import _options as options
from torchlean.cli._tools import Verify

if TYPE_CHECKING:
    from torchlean._types import Semantics
    from torchlean.search._enclose import Method

_EXIT_STATUS = {"unsat": 0, "sat": 2, "unknown": 3, "timeout": 3}


@click.command(cls=Verify)
@options.model
@options.prop
@options.semantics
@click.option(
    "--timeout", type=options.Positive(), default=TIMEOUT_SECONDS, metavar="S", help="In seconds."
)
@click.option("--certificate", type=options.PATH, metavar="FILE", help="Where to write the proof.")
@click.option(
    "--picture", type=options.PATH, metavar="FILE", help="Draw the result: .png or .html."
)
@click.option("--no-attack", is_flag=True, help="Leave out the gradient attack.")
@options.workers
@options.max_memory
@click.option("--device", default="cpu", metavar="D", help="Where to search: cpu or cuda.")
@options.as_json
def verify(
    model: Path,
    prop: Path,
    semantics: "Semantics",
    timeout: float,
    certificate: Path | None,
    picture: Path | None,
    no_attack: bool,
    workers: int | None,
    max_memory: float,
    device: str,
    as_json: bool,
) -> int:
    """Prove or refute a property.

    MODEL is an ONNX or a .graph file. PROPERTY is a VNN-LIB file, which describes what must
    not happen.

    \b
      unsat             exit 0   the property holds
      sat               exit 2   it is violated, and a witness follows
      unknown, timeout  exit 3   undecided
    """
    from torchlean.api._arguments import make_budget
    from torchlean.api._verify import verify_within
    from torchlean.cli._render import result_json, result_text
    from torchlean.search._solver import Progress

    if certificate is not None:
        require_writable(certificate, sparing=[model, prop])
    if picture is not None:
        from torchlean import views
        from torchlean.views._view import require_drawable

        require_drawable(picture)
    with progress_line() as show:

        def report(progress: Progress) -> None:
            show(f"{progress.stage}: {progress.cases:,} cases", progress.share)

        budget = make_budget(timeout, workers, max_memory, device)
        result = verify_within(budget, model, prop, semantics, not no_attack, report)
    if certificate is not None and result.certificate is not None:
        result.certificate.save(certificate)
    click.echo(result_json(result) if as_json else result_text(result, certificate))
    if picture is not None and (result.witness or result.certificate):
        views.show(result).save(picture)
    return _EXIT_STATUS[result.verdict]


@click.command()
@options.model
@options.prop
@click.argument("certificate", type=options.PATH)
@click.option("--lean", is_flag=True, help="Use the checker proved in Lean; built on first use.")
def check(model: Path, prop: Path, certificate: Path, lean: bool) -> int:
    """Replay a certificate, without any search.

    Exits with 0 if it is accepted and with 2 if it is rejected.
    """
    from torchlean.api._check import check as check_certificate

    outcome = check_certificate(model, prop, certificate, lean=lean)
    click.echo(f"{'accepted' if outcome.accepted else 'rejected'}\n{outcome.reason}")
    return 0 if outcome.accepted else 2


@click.command()
@options.model
@options.prop
@click.option(
    "--method",
    type=click.Choice(["ibp", "crown", "alpha-crown"]),
    default="crown",
    help="From the fastest to the tightest.",
)
@options.semantics
@options.as_json
def bounds(model: Path, prop: Path, method: "Method", semantics: "Semantics", as_json: bool) -> int:
    """Bound each output over the property's input boxes."""
    from torchlean.api._bounds import property_bounds

    lower, upper = (side.tolist() for side in property_bounds(model, prop, method, semantics))
    if as_json:
        # JSON has no infinity.
        lower, upper = ([x if math.isfinite(x) else None for x in side] for side in (lower, upper))
        click.echo(json.dumps({"lower": lower, "upper": upper}))
    else:
        click.echo(f"Bounds by {method}, in {semantics} semantics:")
        for index, (low, high) in enumerate(zip(lower, upper, strict=True)):
            click.echo(f"  Y_{index} in [{low}, {high}]")
    return 0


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
    help="Instances at once; one for each core by default.",
)
@options.max_memory
@click.option("--certificates", type=options.PATH, metavar="DIR", help="Where to write the proofs.")
@click.option("--scheduler", metavar="ADDRESS", help="Of a Dask cluster to run on.")
def suite(
    instances: Path,
    out: Path,
    timeout: float | None,
    semantics: "Semantics",
    workers: int | None,
    max_memory: float,
    certificates: Path | None,
    scheduler: str | None,
) -> int:
    """Verify every row of a list.

    A row is onnx,vnnlib,seconds, with paths relative to the list. Exits with 1 if a row ended
    in an error. If it is stopped, the same command goes on from the rows that are done.
    """
    from torchlean._budget import available_cores
    from torchlean.suite._cluster import run_on_cluster
    from torchlean.suite._journal import Journal
    from torchlean.suite._run import run_here
    from torchlean.suite._solve import Settings
    from torchlean.suite._tables import read_instances

    rows = [row._replace(timeout=timeout or row.timeout) for row in read_instances(instances)]
    if certificates is not None:
        make_folder(certificates)
    require_writable(out, sparing=[instances])
    settings = Settings(semantics, max_memory, certificates)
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
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in [*_EXIT_STATUS, "error"])
    click.echo(f"{len(rows)} instances in {semantics} semantics: {tally}. Results are in {out}.")
    if errors := [outcome.reason for outcome in outcomes if outcome.verdict == "error"]:
        raise InputError(f"{len(errors)} of {len(rows)} rows failed, the first with: {errors[0]}")
    return 0


@click.command()
@options.model
def inspect(model: Path) -> int:
    """Show a model as torchlean reads it."""
    from torchlean.cli._render import graph_text
    from torchlean.formats._model import read_model

    click.echo(graph_text(read_model(model)))
    return 0


@click.command()
@click.argument("artifact", type=options.PATH)
@click.option("--out", type=options.PATH, required=True, metavar="FILE", help=".html or .png.")
def view(artifact: Path, out: Path) -> int:
    """Draw a log, a policy, a path, a model or a certificate."""
    from torchlean.views import show

    show(artifact).save(out)
    click.echo(f"wrote {out}")
    return 0
