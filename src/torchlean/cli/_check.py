"""The `check` command."""

import math
from pathlib import Path

import click

from torchlean.cli import _options as options


@click.command()
@options.model
@options.prop
@click.argument("certificate", type=options.PATH)
@click.option("--lean", is_flag=True, help="Use the checker proved in Lean; built on first use.")
@options.no_timeout
@options.no_max_memory
def check(
    model: Path,
    prop: Path,
    certificate: Path,
    lean: bool,
    timeout: float | None,
    max_memory: float | None,
) -> int:
    """Replay a certificate, without any search.

    Exits with 0 if it is accepted and with 2 if it is rejected. Reaching a limit is an error.
    """
    from torchlean.api._check import check as check_certificate

    limits = {"timeout": timeout or math.inf, "max_memory": max_memory or math.inf}
    outcome = check_certificate(model, prop, certificate, lean=lean, **limits)
    click.echo(f"{'accepted' if outcome.accepted else 'rejected'}\n{outcome.reason}")
    return 0 if outcome.accepted else 2
