"""The commands. Each imports what it calls, so that help starts at once."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING

import click

from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._files import require_writable
from torchlean._progress import progress_line
from torchlean.cli import _options as options
from torchlean.cli._tools import Verify

if TYPE_CHECKING:
    from torchlean._types import Semantics
    from torchlean.api._bounds import Method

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
@click.option(
    "--expect",
    type=click.Choice(["sat", "unsat"]),
    help="Exit with 0 on this verdict, and with 2 on any other.",
)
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
    expect: str | None,
) -> int:
    """Prove or refute a property.

    MODEL is an ONNX or a .graph file. PROPERTY is a VNN-LIB file, which describes what must
    not happen, or a .property file.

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
    is_written = False
    try:
        if certificate is not None and result.certificate is not None:
            result.certificate.save(certificate)
            is_written = True
    finally:  # a full disk must not cost the verdict
        click.echo(result_json(result) if as_json else result_text(result, certificate, is_written))
    if picture is not None:
        views.show(result).save(picture)
    if expect is None:
        return _EXIT_STATUS[result.verdict]
    if result.verdict != expect:
        click.echo(f"missed: the verdict is {result.verdict}, and --expect is {expect}", err=True)
    return 0 if result.verdict == expect else 2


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
@options.no_timeout
@options.no_max_memory
def bounds(
    model: Path,
    prop: Path,
    method: "Method",
    semantics: "Semantics",
    as_json: bool,
    timeout: float | None,
    max_memory: float | None,
) -> int:
    """Bound each output over the property's input boxes."""
    from torchlean.api._arguments import make_budget
    from torchlean.api._bounds import property_bounds

    budget = make_budget(timeout or math.inf, max_memory=max_memory or math.inf)
    found = property_bounds(model, prop, method, semantics, budget)
    lower, upper = (side.tolist() for side in found)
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
