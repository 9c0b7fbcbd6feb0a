"""The tools of `torchlean verify`, in TorchLean's order, and their dispatcher."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import click

from torchlean._defaults import TIMEOUT_SECONDS
from torchlean._errors import InputError, located
from torchlean.cli._flags import (
    COUNT,
    EXACT,
    NATURAL,
    NOT_NEGATIVE,
    POSITIVE,
    RADIUS,
    SHARE,
    TEXT,
    Flag,
    given,
    one_of,
    path,
    refused,
    switch,
)

_DEFAULTS = Path(__file__).parents[1] / "tools" / "defaults"


class Tool(NamedTuple):
    name: str
    module: str
    summary: str
    flags: tuple[Flag, ...]
    in_all: bool = False

    def row(self) -> str:
        default = next((flag.default for flag in self.flags if flag.name == "path"), None)
        if default is None:
            return f"  {self.name}   -- {self.summary}"
        return f"  {self.name} [<path>]   -- {self.summary} (default: {Path(default).name})"

    def run(self, arguments: list[str]) -> int:
        if {"-h", "--help"} & set(arguments) or (self.name == "ode" and not arguments):
            click.echo(self._help())
            return 0
        with located(self.name):
            more: list[str] = []
            typed = given(self.flags, arguments, more)
            if more and self.name != "ir":
                raise InputError(f"unexpected positional argument: {more[0]}")
            settings = {flag.key: flag.value(flag.default) for flag in self.flags} | typed
            module = import_module(f"torchlean.tools._{self.module}")
            getattr(module, self.name.replace("-", "_"))(module.Options(**settings, requests=more))
        return 0

    def _help(self) -> str:
        formatter = click.HelpFormatter()
        names = [f"[{flag.name}]" for flag in self.flags if not flag.name.startswith("--")]
        formatter.write_usage(f"torchlean verify {self.name}", " ".join(["[OPTIONS]", *names]))
        formatter.write(f"\n  {self.summary}\n")
        with formatter.section("Options"):
            formatter.write_dl([flag.row() for flag in self.flags])
        return formatter.getvalue().replace(f"{_DEFAULTS}/", "").rstrip()


def _file(name: str) -> Flag:
    return path("path", "The file to check.", _DEFAULTS / f"{name}.json")


def _checker(name: str, module: str, summary: str, *flags: Flag) -> Tool:
    return Tool(name, module, summary, (_file(name), *flags), in_all=True)


_TIMEOUT = Flag("--timeout", POSITIVE, f"{TIMEOUT_SECONDS:g}", "Seconds for each proof.")
_OUT = path("--out", "A folder for the graph, the claim, the certificate and a plot.")
_SEED = Flag("--seed", NATURAL, "0", "Decides the training.")
_ARITHMETIC = Flag("--arithmetic", one_of("native", "ieee"), "native", "Results hold for both.")
_MODEL = path("--model", "Recompute the bounds with this network: JSON, ONNX or .graph.")
_WEIGHTS = path("--weights", "JSON, ONNX or .graph; by default a built-in network.")
_EPS = Flag("--eps", RADIUS, "0.02", "The radius around each image.")
_UNUSED = "Accepted, but not used: the search chooses."
_TRAINING = (
    Flag("--steps", COUNT, None, "Updates before the first round; each round has half as many."),
    Flag("--rounds", NATURAL, "10", "The most rounds of training against counterexamples."),
    switch("--paper", "Ten steps of ascent in each round."),
    switch("--long", "Twenty."),
    *(_SEED, _TIMEOUT, _OUT),
)

# fmt: off
_TOOLS = (
    *(
        _checker(f"lirpa-{name}", "lirpa", f"check an output box of a built-in {name} model")
        for name in ("mlp", "cnn", "attention", "gru", "encoder")
    ),
    Tool("ir", "ir", "check, execute or compare a TorchLean IR file", (
        path("path", "Then any of: structure, types, execute, compare, compare_bitwise."),
        path("--export-pytorch", "Write a script that captures a PyTorch module."),
    )),
    _checker("camera-box3d-cert", "exact", "check that 3D points project into a 2D box"),
    _checker("pinn-cert", "pinn", "check a PINN's intervals around some points"),
    _checker(
        "spline-cert", "exact", "check that a spline meets its knots",
        Flag("--arithmetic", one_of("exact", "ieee"), "exact", "ieee checks binary32 too."),
        switch("--regen", "Check a spline from our own producer."),
        Flag("--script", refused("no script is run; use --regen, or give its output"), None, ""),
    ),
    Tool("pinn-cli", "pinn", "bound a PDE's residual near a point, or on a whole domain", (
        Flag("pde", TEXT, None, "Such as 'u_t + u*u_x - 0.1*u_xx'."),
        Flag("x", EXACT, None, "The point."),
        Flag("y", EXACT, None, "Its second coordinate, if it has one."),
        Flag("eps", EXACT, None, "The radius."),
        Flag("--method", one_of("ibp", "crown-fwd", "crown-bwd", "crown"), "ibp", "For a point."),
        Flag("--split-depth", NATURAL, "0", "For a point: halve each axis so many times."),
        _WEIGHTS,
        Flag("--domain", TEXT, None, "Prove a bound on a box such as [-1,1]x[0,1]."),
        Flag("--bound", RADIUS, None, "The bound to prove."),
        Flag("--factor", POSITIVE, "2", "Or this many times the largest residual found."),
        _TIMEOUT, _OUT,
    )),
    _checker(
        "abcrown-leaf", "leaves", "check the leaves of a branch and bound", _MODEL, _TIMEOUT,
        path("--convert", "Read a raw dump of domains, write it here, and check that."),
    ),
    Tool("crown-query", "exact", "replay a linear query on a ReLU network exactly", (
        path("path", "The query."),
    )),
    _checker(
        "margin-report", "classifiers", "check a report of classification margins", _MODEL,
        path("--dataset", "The examples, for --model."),
        switch("--timing", "Print the time taken."),
        Flag("--timing-every", NATURAL, "0", "And after every N examples."),
    ),
    Tool("torchlean-ibp", "workflows", "bound a small MLP by intervals", (_ARITHMETIC,)),
    Tool("torchlean-transformer-ibp", "workflows", "bound an attention block", (
        _ARITHMETIC, switch("--with-crown", "By linear bounds too."),
    )),
    Tool("torchlean-crown-ops", "workflows", "bound a softmax and a loss", (_ARITHMETIC,)),
    Tool("torchlean-mlp-workflow", "workflows", "train a classifier, and bound it", (
        _ARITHMETIC, Flag("--device", TEXT, "cpu", "Only the CPU."),
        Flag("--execution", one_of("eager", "typed-graph"), "typed-graph", "Of the training."),
    )),
    Tool("pinn-dataset-check", "pinn", "compare a PINN with known values", (
        _file("pinn-dataset-check"), path("--dataset", "The same as path."), _WEIGHTS,
        Flag("--eps", RADIUS, "0", "The radius around each point."),
        Flag("--tol", RADIUS, "1e-3", "How far outside the bounds a value may lie."),
        Flag("--max", COUNT, "200", "Points in each section."),
        switch("--strict", "Fail on a miss."),
    )),
    Tool("ode", "ode", "prove that an ODE's solution stays between two networks", (
        path("--cert", "A file of segments. Or give the next six."),
        Flag("--rhs", TEXT, None, "f(t, u), such as 'u*(1-u)'."),
        Flag("--t0", EXACT, None, "The start."),
        Flag("--t1", EXACT, None, "The end."),
        Flag("--init", EXACT, None, "u at the start."),
        path("--lower", "The lower network: JSON, ONNX or .graph."),
        path("--upper", "The upper one."),
        Flag("--slack", RADIUS, None, "Tells whether a failure is within this; that is no proof."),
        switch("--verbose", "Say how each segment was proved."), _TIMEOUT, _OUT,
        Flag("--maxDepth", NATURAL, None, _UNUSED), Flag("--minWidth", NOT_NEGATIVE, None, _UNUSED),
        Flag("--model", one_of("direct", "torchlean"), None, "Both build the same graph."),
        _ARITHMETIC._replace(help="The proof is in real arithmetic either way."),
    )),
    Tool("digits", "classifiers", "certify a classifier of 8 x 8 digits", (
        path("--weights", "JSON, ONNX or .graph.", _DEFAULTS / "digits-weights.json"),
        path("--dataset", "The images; by default made-up ones.", _DEFAULTS / "digits.json"),
        _EPS, Flag("--max", COUNT, "100", "Examples."), _ARITHMETIC,
    )),
    Tool("digits-train-certify", "classifiers", "train one on scikit-learn's digits, and certify", (
        path("--weights", "Where to write the classifier.", "data/digits/weights.json"),
        path("--dataset", "Where to write the test images.", "data/digits/test.json"),
        _EPS, Flag("--max", COUNT, "100", "Examples to certify."), _ARITHMETIC, _SEED,
        Flag("--epochs", COUNT, "200", "Passes over the data."),
        Flag("--batch", COUNT, "128", "Rows in each update."),
        Flag("--lr", POSITIVE, "1e-2", "The learning rate."),
        Flag("--test-size", SHARE, "0.2", "The share held out."),
        Flag("--max-test", COUNT, "360", "Test images to write."),
        Flag("--script", refused("no script is run; leave it out, or use `digits`"), None, ""),
    )),
    Tool("vnncomp-mnistfc", "suite", "bound a suite of properties without branching", (
        path("--weights", "JSON or ONNX.", "_external/vnncomp/mnist_fc/model_weights.json"),
        path("--suite", "JSON, a VNN-LIB file or a folder of them; by default suite.json."),
        Flag("--max", COUNT, "30", "Instances."),
        Flag("--mode", one_of("ibp", "crown", "crownobj", "crownobj-alpha"), "ibp", "The method."),
        Flag("--alphas", refused("--mode crownobj-alpha finds its own slopes"), None, ""),
    )),
    Tool("twostage-pythononly-certgen", "lyapunov", "bound your Lyapunov function, or prove it", (
        path("--model", "V: JSON, ONNX or .graph. Required."),
        Flag("--region", TEXT, None, "Such as [-1,1]x[-1,1]. Required."),
        Flag(
            "--dynamics", one_of("van_der_pol", "double_integrator", "linear", "pendulum"), None,
            "Required.",
        ),
        path("--controller", "A network from the state to u; by default u = 0."),
        switch("--no-crown", "Bound by intervals."),
        switch("--prove", "Prove stability on a level set."),
        Flag("--level", RADIUS, None, "That level; by default the highest found."),
        Flag("--radius", RADIUS, "0.1", "Of the ball that is left out."),
        Flag("--rate", RADIUS, "0.1", "V' <= -rate V."),
        _TIMEOUT, path("--out", "JSON for the bounds, or a folder for a proof."),
    )),
    Tool("twostage-hybrid-van-stage2", "lyapunov", "go on from stored weights to a proof", (
        path("--weights", "Stage one; made if missing.", "_external/van_stage1_w500_bits.json"),
        switch("--stage1", "Make it again."),
        Flag("--stage1-steps", COUNT, "10", "Updates for that."),
        Flag("--width", COUNT, "500", "Its units."),
        Flag("--candidates", COUNT, "1", "Train so many times as long."), *_TRAINING,
    )),
    Tool("twostage-torchlean-cegis-van", "lyapunov", "train and prove a Van der Pol controller", (
        Flag("--width", COUNT, "100", "Units in V."),
        switch("--two", "Train twice as long; --paper is 10 times, and --long 20."), *_TRAINING,
    )),
)
# fmt: on
TOOLS = {tool.name: tool for tool in _TOOLS}


def _listing() -> str:
    usage = "Usage: torchlean verify MODEL PROPERTY [OPTIONS]\n"
    usage += "       torchlean verify list | all | TOOL [ARGUMENTS]\n"
    return "\n".join([usage, "Tools:", *(tool.row() for tool in _TOOLS)])


class Verify(click.Command):
    """A tool's name wins, and anything else is a model."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"\n{_listing()}\n")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        name, *rest = args[args[:1] == ["--"] :] or ["list"]
        if name == "list":
            click.echo(_listing())
        elif name == "all":
            for tool in filter(lambda tool: tool.in_all, _TOOLS):
                click.echo(f"\n== {tool.name} ==")
                tool.run([])
        elif name in TOOLS:
            TOOLS[name].run(rest[rest[:1] == ["--"] :])
        elif name.startswith("-") or Path(name).exists() or set(name) & set("./\\"):
            return super().parse_args(ctx, args)
        else:
            click.echo(f"Unknown tool: {name}\n\n{_listing()}", err=True)
            ctx.exit(1)
        raise click.exceptions.Exit
