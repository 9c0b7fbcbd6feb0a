"""An example command: its flags, its presets, and the runtime choices that it supports."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple

import click

from torchlean._errors import InputError, located
from torchlean.cli._flags import NATURAL, SWITCH, TEXT, Flag, given, one_of

RUNTIME = (
    Flag("--device", TEXT._replace(metavar="cpu|auto|cuda"), "cpu", "Where to run."),
    Flag("--arithmetic", one_of("native", "ieee", "complex"), "native", "ieee runs in software."),
    Flag("--execution", one_of("eager", "typed-graph"), "eager", "typed-graph is faster."),
    Flag("--seed", NATURAL, "0", "The same value repeats a run exactly."),
    Flag("--show-backend", SWITCH, "false", "Describe each kernel at its first use."),
    Flag("--choose", SWITCH, "false", "Ask for the device."),
)
_ANSWERS = {"": "cpu", "1": "cpu", "cpu": "cpu", "2": "cuda", "cuda": "cuda"}


class Support(NamedTuple):
    cuda: bool = False
    asks: bool = False
    """`--choose` offers the devices."""
    arithmetics: tuple[str, ...] = ("native",)
    typed_graph: bool = False
    banner: bool = True


CPU_ONLY = Support()
MODEL = Support(cuda=True, asks=True, typed_graph=True)
SUPERVISED = MODEL._replace(arithmetics=("native", "ieee"))


class Example(click.Command):
    """Runs the function of its name in `module`, of `torchlean.examples`.

    A preset is flags, as they would be typed. Those on the command line win over it.
    """

    def __init__(
        self,
        module: str,
        name: str,
        title: str,
        *flags: Flag,
        support: Support = MODEL,
        presets: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(name, help=f"{title}.")
        self.title, self.support, self._module = title, support, module
        self._presets = {"smoke": "", **presets} if presets else {}
        preset = Flag("--preset", one_of(*self._presets), "smoke", "Other defaults; see below.")
        self._flags = (*flags, preset) if presets else flags

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        names = [f"[{flag.name}]" for flag in self._flags if not flag.name.startswith("--")]
        formatter.write_usage(ctx.command_path, " ".join(["[OPTIONS]", *names]))

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        device, arithmetic, execution, seed, backend, choose = RUNTIME
        support = self.support
        arithmetic = arithmetic._replace(kind=one_of(*support.arithmetics), help="Of the numbers.")
        offered = support.cuda, support.arithmetics[1:], support.typed_graph, 1, 1, support.asks
        runtime = device, arithmetic, execution, seed, backend, choose
        sections = {
            "Options": [flag.row() for flag in self._flags],
            "Presets": [(name, text) for name, text in self._presets.items() if text],
            "Runtime": [flag.row() for flag, yes in zip(runtime, offered, strict=True) if yes],
        }
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if {"-h", "--help"} & set(args):
            return super().parse_args(ctx, ["--help"])
        flags = (*self._flags, *RUNTIME)
        with located(self.name):
            typed = given(flags, args[args[:1] == ["--"] :])
            preset = given(flags, shlex.split(self._presets.get(typed.get("preset", ""), "")))
            ctx.params = {flag.key: flag.value(flag.default) for flag in flags} | preset | typed
            self._require_supported(ctx.params)
        if ctx.params["choose"] and self.support.asks and "device" not in typed:
            ctx.params["device"] = _chosen_device()
        return []

    def _require_supported(self, settings: dict[str, Any]) -> None:
        arithmetics = self.support.arithmetics
        if settings["arithmetic"] not in arithmetics:
            if self.support == SUPERVISED:
                raise InputError(
                    "supervised training supports native or IEEE arithmetic; "
                    "for complex-valued training, see `torchlean complex_regression`"
                )
            offered = " or ".join(f"`--arithmetic {name}`" for name in arithmetics)
            raise InputError(f"this program only supports {offered}")
        if settings["execution"] != "eager" and not self.support.typed_graph:
            raise InputError("this program only supports `--execution eager`")
        if settings["device"] in ("cuda", "gpu") and not self.support.cuda:
            raise InputError("this program only supports `--device cpu`")

    def invoke(self, ctx: click.Context) -> int:
        from torchlean.examples._run import Run

        run = Run(command=self.name, title=self.title, **ctx.params)
        recipe = getattr(import_module(f"torchlean.examples._{self._module}"), run.command)
        with located(self.name), run.running(self.support.banner):
            recipe(run)
        return 0


def _chosen_device() -> str:
    click.echo("TorchLean runtime chooser\nRuntime device:\n  1) CPU\n  2) CUDA")
    while True:
        click.echo("Select device [1]: ", nl=False)
        if device := _ANSWERS.get(sys.stdin.readline().strip().lower()):
            return device
        click.echo("Please choose 1/cpu or 2/cuda.")


def split_at_command(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The runtime flags that come before a command's name, and the rest."""
    rest = list(arguments[list(arguments[:1]) == ["--"] :])
    flags, at = {flag.name: flag for flag in RUNTIME}, 0
    while at < len(rest) and (flag := flags.get(rest[at].partition("=")[0])):
        has_value = flag.kind is not SWITCH and "=" not in rest[at]
        at += 1 + (has_value and not "".join(rest[at + 1 : at + 2]).startswith("-"))
    return rest[:at], rest[at:]
