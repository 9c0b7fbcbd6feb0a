"""The `audit` command."""

from pathlib import Path

import click

from torchlean._progress import progress_line
from torchlean.cli import _options as options


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option("--lean", is_flag=True, help="Use the checker proved in Lean; built on first use.")
@options.workers
def audit(folder: Path, lean: bool, workers: int | None) -> int:
    """Replay a folder of evidence, without any search.

    DIR is what `certify --certificates` or `Proof.save` wrote; nothing else is needed. Exits with
    0 if it is accepted, and with 2 if it is rejected, as it is when a file is missing or altered.
    """
    from torchlean.api._audit import audit as audit_folder

    with progress_line() as show:
        outcome = audit_folder(
            folder,
            lean=lean,
            workers=workers,
            progress=lambda done, total: show(f"{done:,} of {total:,} examples", done / total),
        )
    click.echo(f"{'accepted' if outcome.accepted else 'rejected'}\n{outcome.reason}")
    return 0 if outcome.accepted else 2
