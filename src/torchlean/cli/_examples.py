"""The example commands, which keep TorchLean's grammar and messages."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import click

from torchlean._errors import InputError, located


def _natural(flag: str, text: str) -> int:
    if not (text.isascii() and text.isdigit()):
        raise InputError(f"{flag}: expected a natural number, got `{text}`")
    return int(text)


def _positive(flag: str, text: str) -> int:
    if not _natural(flag, text):
        raise InputError(f"{flag} must be > 0")
    return int(text)


def _one_of(*choices: str) -> Callable[[str, str], str]:
    def read(flag: str, text: str) -> str:
        if text not in choices:
            raise InputError(f"{flag}: expected {' | '.join(choices)}, got `{text}`")
        return text

    return read


class Flag(NamedTuple):
    name: str
    default: Any
    read: Callable[[str, str], Any] | None
    """None for a switch."""
    metavar: str
    help: str


_RUNTIME = (
    Flag("--device", "cpu", lambda _, text: text, "D", "cpu, auto or cuda."),
    Flag("--arithmetic", "native", _one_of("native", "ieee", "complex"), "A", "native or ieee."),
    Flag("--execution", "eager", _one_of("eager", "typed-graph"), "E", "eager or typed-graph."),
    Flag("--seed", 0, _natural, "N", "The same value repeats a run exactly."),
    Flag("--show-backend", False, None, "", "Describe each kernel at its first use."),
)


class Example(click.Command):
    """Runs the function of its name in `torchlean.examples`."""

    def __init__(self, name: str, title: str, *flags: Flag) -> None:
        super().__init__(name, help=title)
        self._flags = flags

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, flags in (("Options", self._flags), ("Runtime", _RUNTIME)):
            with formatter.section(heading):
                formatter.write_dl([_row(flag) for flag in flags])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if {"-h", "--help"} & set(args):
            return super().parse_args(ctx, ["--help"])
        with located(self.name):
            ctx.params = _parsed([*self._flags, *_RUNTIME], args[args[:1] == ["--"] :])
        return []

    def invoke(self, ctx: click.Context) -> int:
        from torchlean.examples._runtime import Runtime

        name, settings = str(self.name), dict(ctx.params)
        runtime = Runtime(**{_key(flag): settings.pop(_key(flag)) for flag in _RUNTIME})
        recipe = getattr(import_module(f"torchlean.examples._{name}"), name)
        with located(name), runtime.running(name, str(self.help).rstrip(".")):
            recipe(runtime, **settings)
        return 0


EXAMPLES = (
    Example(
        "quickstart_mlp",
        "Train a 2-8-1 ReLU network on a grid.",
        Flag("--steps", 200, _positive, "N", "Updates of the weights."),
    ),
)


def command_first(arguments: Sequence[str]) -> list[str]:
    """Runtime flags mean the same before an example's name as after it."""
    given = list(arguments[list(arguments[:1]) == ["--"] :])
    flags, at = {flag.name: flag for flag in _RUNTIME}, 0
    while at < len(given) and (flag := flags.get(given[at].partition("=")[0])):
        at += 1 if flag.read is None or "=" in given[at] else 2
    if at < len(given) and any(given[at] == example.name for example in EXAMPLES):
        rest = given[at + 1 :]
        return [given[at], *given[:at], *rest[rest[:1] == ["--"] :]]
    return given


def _parsed(flags: Sequence[Flag], arguments: Sequence[str]) -> dict[str, Any]:
    """Click would let a flag repeat, and would stop at the first stray argument."""
    known, found, stray = {flag.name: flag for flag in flags}, {}, []
    pending = list(reversed(arguments))
    while pending:
        argument = pending.pop()
        name, equals, text = argument.partition("=")
        flag = known.get(name)
        if flag is None or (flag.read is None and equals):
            stray.append(argument)
        elif flag in found:
            raise InputError(f"{name}: duplicate flag")
        elif flag.read is None:
            found[flag] = True
        elif equals or (pending and not pending[-1].startswith("--")):
            found[flag] = flag.read(name, text if equals else pending.pop())
        else:
            raise InputError(f"{name}: expected a value")
    if stray:
        raise InputError(f"unexpected arguments: [{', '.join(stray)}]")
    return {_key(flag): found.get(flag, flag.default) for flag in flags}


def _key(flag: Flag) -> str:
    return flag.name.removeprefix("--").replace("-", "_")


def _row(flag: Flag) -> tuple[str, str]:
    default = f"  [default: {flag.default}]" if flag.read else ""
    return f"{flag.name} {flag.metavar}".rstrip(), flag.help + default
