"""The `certify` command."""

import json
import math
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchlean._defaults import EXAMPLE_SECONDS
from torchlean._errors import InputError
from torchlean._files import make_folder, require_writable
from torchlean._progress import progress_line
from torchlean.cli import _options as options

if TYPE_CHECKING:
    from torchlean.api._certification import Certification

_LISTS = ("--mean", "--std")
_MOST_LISTED = 20
_THREATS = ("linf", "l2", "l1", "pixels", "patch", "brightness", "contrast")


class _WithLists(click.Command):
    """Click has no option of any length, so `--mean 1 2` becomes `--mean 1 --mean 2`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for word in args:
            numbers = _numbers(word)
            if numbers and spelled[-1:] and spelled[-1] in _LISTS:
                option = spelled.pop()
            elif numbers and spelled[-2:-1] and spelled[-2] in _LISTS:
                option = spelled[-2]
            else:
                spelled.append(word)
                continue
            spelled += [part for number in numbers for part in (option, number)]
        return super().parse_args(ctx, spelled)


def _numbers(word: str) -> list[str]:
    try:
        return [repr(float(part)) for part in word.rstrip(",").split(",")]
    except ValueError:
        return []


class _Radius(click.types.FloatParamType):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).lower().endswith((".npy", ".npy.gz")):
            return Path(value)
        return super().convert(value, param, ctx)


class _Share(click.types.StringParamType):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        text, share = str(value).strip(), Fraction(-1)
        with suppress(ValueError):
            share = Fraction(repr(float(text.removesuffix("%")))) / (100 if "%" in text else 1)
        if not 0 <= share <= 1:
            self.fail(f"{value} is no share from 0 to 1, such as 0.9 or 90%.", param, ctx)
        return share


@click.command(cls=_WithLists)
@options.model
@click.option("--x", type=options.PATH, required=True, metavar="X.npy", help="The examples.")
@click.option("--y", type=options.PATH, required=True, metavar="Y.npy", help="Their labels.")
@click.option(
    "--eps",
    type=_Radius(),
    required=True,
    metavar="E",
    help="The threat's size, in x's units; or an .npy file with one for each example.",
)
@click.option("--clip", type=float, nargs=2, metavar="LO HI", help="The range of valid inputs.")
@click.option("--mean", type=float, multiple=True, metavar="M...", help="One, or one a channel.")
@click.option("--std", type=float, multiple=True, metavar="S...", help="Likewise.")
@click.option("--radii", is_flag=True, help="Find each example's largest certified radius too.")
@options.semantics
@click.option(
    "--timeout",
    type=options.Positive(),
    default=EXAMPLE_SECONDS,
    metavar="S",
    help="In seconds, for one example at one radius.",
)
@options.workers
@options.max_memory
@options.as_json
@click.option(
    "--threat", type=click.Choice(_THREATS), default="linf", help="What may change an example."
)
@click.option(
    "--certificates",
    type=options.PATH,
    metavar="DIR",
    help="Keep the evidence here, for audit. A run that was stopped goes on from it.",
)
@click.option(
    "--min-certified", type=_Share(), metavar="SHARE", help="Exit with 2 if less is certified."
)
@click.option("--report", type=options.PATH, metavar="FILE.html", help="Write a page about it all.")
@click.option("--scheduler", metavar="ADDRESS", help="Share the examples out on Dask.")
def certify(
    model: Path,
    x: Path,
    y: Path,
    eps: float | Path,
    mean: tuple[float, ...],
    std: tuple[float, ...],
    radii: bool,
    as_json: bool,
    min_certified: Fraction | None,
    report: Path | None,
    **settings: Any,
) -> int:
    """Measure a classifier's certified accuracy.

    An example is certified if its label alone scores highest for all that the threat can make of
    it. With --mean and --std, the model reads (x - mean) / std. Exits with 0 whatever the verdicts
    are, unless --min-certified is missed.

    \b
      linf, l2, l1   E is the radius
      pixels         E pixels may take any value in --clip
      patch          so may a square of side E, anywhere
      brightness     x + d, for |d| <= E
      contrast       m + (1 + d)(x - m), for |d| <= E, where m is the example's mean
    """
    from torchlean.api._certify import certify as certify_examples
    from torchlean.data import load_npy

    if report is not None:
        if report.suffix.lower() != ".html":
            raise InputError(f"{report}: the name of a report must end in .html")
        if report.parent == settings["certificates"]:
            make_folder(report.parent)
        require_writable(report, sparing=[model, x, y])
    with progress_line() as show:
        found = certify_examples(
            model,
            load_npy(x),
            load_npy(y),
            load_npy(eps) if isinstance(eps, Path) else eps,
            mean=mean or None,
            std=std or None,
            radii=radii or (report is not None and "coarse"),
            progress=lambda done, total: show(f"{done:,} of {total:,} examples", done / total),
            **settings,
        )
    shown = found if radii else replace(found, radii=None)
    click.echo(_json(shown) if as_json else _text(shown))
    if report is not None:
        from torchlean import views

        views.show(found).save(report)
    count, total = found.verdicts.count("unsat"), len(found.verdicts)
    if min_certified is not None and count < min_certified * total:
        needed = math.ceil(min_certified * total)
        click.echo(
            f"missed: {count:,} are certified, and --min-certified needs {needed:,}", err=True
        )
        return 2
    return 0


def _json(found: "Certification") -> str:
    names = ("semantics", "covers", "seconds", "clean_accuracy", "certified_accuracy", "verdicts")
    radii = None if found.radii is None else found.radii.tolist()
    return json.dumps(
        {"eps": found.eps if isinstance(found.eps, float) else found.eps.tolist()}
        | {name: getattr(found, name) for name in names}
        | {
            "predictions": found.predictions.tolist(),
            "correct": found.correct.tolist(),
            "witnesses": [witness and witness._as_json() for witness in found.witnesses],
            # JSON has no infinity.
            "radii": radii and [radius if radius < math.inf else None for radius in radii],
            "threat": found.threat,
        }
    )


def _text(found: "Certification") -> str:
    total, counts = len(found.verdicts), Counter(found.verdicts)
    lines = [
        f"{total:,} examples {found._under}, in {found.semantics} semantics, "
        f"took {found.seconds:.1f} s.",
        f"clean accuracy      {found.clean_accuracy:7.2%}  {found.correct.sum():,} correct",
        f"certified accuracy  {found.certified_accuracy:7.2%}  {counts['unsat']:,} proved robust",
    ]
    meanings = {
        "sat": "with a counterexample",
        "timeout": "undecided, as time ran out (try a longer --timeout)",
        "unknown": "undecided, within rounding error or out of memory",
    }
    for verdict, meaning in meanings.items():
        if numbers := [str(at) for at, given in enumerate(found.verdicts) if given == verdict]:
            listed = ", ".join(numbers[:_MOST_LISTED]) + ", ..." * (len(numbers) > _MOST_LISTED)
            lines.append(f"{len(numbers):,} {meaning}: {listed}")
    if found.radii is not None:
        lines.append("example  verdict  largest certified radius")
        rows = enumerate(zip(found.verdicts, found.radii, strict=True))
        lines += [f"{number:7}  {verdict:7}  {radius}" for number, (verdict, radius) in rows]
    return "\n".join(lines)
