"""The top level: its help, and which command an argument list means."""

import pkgutil
from collections.abc import Iterator, Mapping
from typing import cast

import click

_OWN = {
    "verify": "_commands",
    "check": "_check",
    "bounds": "_commands",
    "certify": "_certify",
    "audit": "_audit",
    "suite": "_suite",
    "inspect": "_commands",
    "view": "_commands",
    "data": "_data",
    "contract": "_contract",
}
"""The module of each command that is no example."""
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


def _examples() -> Mapping[str, click.Command]:
    from torchlean.cli._catalogue import EXAMPLES

    return EXAMPLES


class _Commands(Mapping[str, click.Command]):
    """Only the one that runs is loaded."""

    def __getitem__(self, name: str) -> click.Command:
        if name not in _OWN:
            return _examples()[name]
        return cast(click.Command, pkgutil.resolve_name(f"{__package__}.{_OWN[name]}:{name}"))

    def __iter__(self) -> Iterator[str]:
        return iter([*_OWN, *_examples()])

    def __len__(self) -> int:
        return len(_OWN) + len(_examples())


class _TopLevel(click.Group):
    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from torchlean.cli._catalogue import GROUPS
        from torchlean.cli._example import RUNTIME

        own = [self.commands[name] for name in _OWN]
        groups = (
            f"{heading}:\n"
            + "".join(f"  {c.name} - {c.get_short_help_str(80).rstrip('.')}\n" for c in commands)
            for heading, commands in {"Verifying, data and pictures": own, **GROUPS}.items()
        )
        flags = "".join("  {:<34}{}\n".format(*flag.row()) for flag in RUNTIME)
        formatter.write(_HELP.format(groups="\n".join(groups), flags=flags))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] in _OWN:
            return super().parse_args(ctx, args)
        from torchlean.cli._example import split_at_command

        runtime, rest = split_at_command(args)
        if not rest:
            click.echo(ctx.get_help())
            ctx.exit(1)
        name, *own = rest
        if name in _examples():
            return super().parse_args(ctx, [name, *runtime, *own[own[:1] == ["--"] :]])
        if name not in self.commands and not name.startswith("-"):
            click.echo(f"Unknown example: {name}\n\n{ctx.get_help()}", err=True)
            ctx.exit(1)
        if runtime and name in self.commands:
            raise click.UsageError(f"{name} takes its own flags, after its name.", ctx)
        return super().parse_args(ctx, rest)


def _list(ctx: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        click.echo("\n".join(_examples()))
        ctx.exit()


@click.group(
    cls=_TopLevel,
    commands=_Commands(),
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.option("--list", is_flag=True, is_eager=True, expose_value=False, callback=_list)
@click.version_option(package_name="torchlean")
def torchlean() -> None:
    pass
