"""`torchlean-vnnlib`: the command line that the VNN-LIB 2.0 standard gives every solver."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import click

from torchlean._errors import InputError
from torchlean.cli import _options as options
from torchlean.cli._main import main as run_main

_ANSWERS = {
    "onnx-opset-versions": ["7", "23"],
    "vnnlib-versions": ["2.0", "2.0"],
    "onnx-element-types": ["real", "float32"],
    "onnx-operators": [],
    "hidden-node-theories": ["NH", "H"],
    "multiple-input-output-theories": ["SIO", "MIO"],
    "multiple-network-theories": ["SNET", "MENET", "MINET", "MNET"],
    "multiple-node-comparison-theories": ["SNC", "MNC"],
    "arithmetic-complexity-theories": ["BND", "OUTC", "LIN", "POLY"],
    "optimised-disjunctive-reasoning": ["true"],
    "serialise-assignments": ["true"],
}


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, no_args_is_help=False)
@click.version_option(None, "--version", package_name="torchlean", message="%(version)s")
@click.version_option("", "--name", message="torchlean", help="Show the name and exit.")
def solver() -> None:
    """Decide VNN-LIB 2.0 queries, for real or for float32 arithmetic."""


@solver.command()
@click.argument("query", type=options.PATH)
@click.option("--network", "networks", multiple=True, metavar="NAME=FILE", help="An ONNX model.")
@options.no_timeout
@click.option(
    "--serialise-assignments",
    "folder",
    type=options.PATH,
    metavar="DIR",
    help="Write a witness there, as NAME.pb for each variable, instead of printing it.",
)
def verify(
    query: Path, networks: tuple[str, ...], timeout: float | None, folder: Path | None
) -> int:
    """Print sat, unsat, unknown or timed-out; after sat, the value of each variable."""
    from torchlean._files import make_folder, write_bytes
    from torchlean.api._arguments import make_budget
    from torchlean.api._query import verify_query
    from torchlean.cli._render import assignment_text
    from torchlean.formats._onnx_proto import make_tensor

    pairs = [item.partition("=")[::2] for item in networks]
    if not all(map(all, pairs)) or len(dict(pairs)) < len(pairs):
        raise InputError("each --network must be NAME=FILE, with a name of its own")
    budget = make_budget(timeout or math.inf)
    read, result = verify_query(budget, query, {name: Path(file) for name, file in pairs})
    lines: list[str] = ["timed-out" if result.verdict == "timeout" else result.verdict]
    if read and result.witness and folder is None:
        lines.append(assignment_text(read, result.witness))
    click.echo("\n".join(lines))
    click.echo(result.reason, err=True)
    if read and result.witness and folder is not None:
        make_folder(folder)
        for item, values in read.assignment(result.witness.inputs, result.witness.outputs):
            write_bytes(
                folder / f"{item.name}.pb", make_tensor(values, item.name).SerializeToString()
            )
    return 0


def _capabilities(command: Callable[..., Any]) -> Callable[..., Any]:
    for name in reversed(_ANSWERS):
        command = click.option(f"--{name}", "asked", flag_value=name)(command)
    return command


@solver.command()
@_capabilities
def supports(asked: str | None) -> int:
    """List one kind of capability, an item a line."""
    if asked not in _ANSWERS:
        raise click.UsageError("Name one capability.")
    if asked == "onnx-operators":
        from torchlean.formats._onnx_readers import NEVER_BOUNDED, readable_ops

        bounded = (op for op in readable_ops() if op not in NEVER_BOUNDED)
        click.echo("\n".join(op for op in bounded if "." not in op))
    else:
        click.echo("\n".join(_ANSWERS[asked]))
    return 0


def main() -> NoReturn:
    run_main(solver, "torchlean-vnnlib")
