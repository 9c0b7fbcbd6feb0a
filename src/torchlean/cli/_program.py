"""The top level: its help, and which command an argument list means."""

import click

from torchlean.cli._catalogue import EXAMPLES, GROUPS
from torchlean.cli._certify import certify
from torchlean.cli._commands import bounds, check, inspect, verify, view
from torchlean.cli._contract import contract
from torchlean.cli._data import data
from torchlean.cli._example import RUNTIME, split_at_command
from torchlean.cli._suite import suite

_COMMANDS = verify, check, bounds, certify, suite, inspect, view, data, contract
_HELP = """\
TorchLean runnable examples

Usage: torchlean [--choose] [runtime flags] COMMAND [flags]

Prove or refute a property of a network, for the float32 program that really runs:
  torchlean verify model.onnx property.vnnlib --certificate proof.cert
  torchlean check  model.onnx property.vnnlib proof.cert

To start with:
  torchlean quickstart_tensors
  torchlean quickstart_autograd
  torchlean quickstart_mlp --steps 20

{groups}
Runtime flags, for the examples:
{flags}
`torchlean COMMAND --help` gives a command's flags. There are also `--list` and `--version`.
`torchlean verify list` names the tools for certificates, PINNs, ODEs and controllers.
"""


class _Program(click.Group):
    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = (
            f"{heading}:\n"
            + "".join(f"  {c.name} - {c.get_short_help_str(80).rstrip('.')}\n" for c in commands)
            for heading, commands in {"Verifying, data and pictures": _COMMANDS, **GROUPS}.items()
        )
        flags = "".join("  {:<34}{}\n".format(*flag.row()) for flag in RUNTIME)
        formatter.write(_HELP.format(groups="\n".join(groups), flags=flags))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        runtime, rest = split_at_command(args)
        if not rest:
            click.echo(ctx.get_help())
            ctx.exit(1)
        name, *own = rest
        if name in EXAMPLES:
            return super().parse_args(ctx, [name, *runtime, *own[own[:1] == ["--"] :]])
        if name not in self.commands and not name.startswith("-"):
            click.echo(f"Unknown example: {name}\n\n{ctx.get_help()}", err=True)
            ctx.exit(1)
        if runtime and name in self.commands:
            raise click.UsageError(f"{name} takes its own flags, after its name.", ctx)
        return super().parse_args(ctx, rest)


def _list(ctx: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        click.echo("\n".join(EXAMPLES))
        ctx.exit()


@click.group(
    cls=_Program,
    commands=[*_COMMANDS, *EXAMPLES.values()],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.option("--list", is_flag=True, is_eager=True, expose_value=False, callback=_list)
@click.version_option(package_name="torchlean")
def torchlean() -> None:
    pass
