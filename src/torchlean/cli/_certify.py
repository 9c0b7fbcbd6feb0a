"""The `certify` command."""

import json
import math
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from torchlean._defaults import EXAMPLE_SECONDS
from torchlean._progress import progress_line
from torchlean.cli import _options as options

if TYPE_CHECKING:
    from torchlean.api._certify import Certification

_LISTS = ("--mean", "--std")
_MOST_LISTED = 20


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


@click.command(cls=_WithLists)
@options.model
@click.option("--x", type=options.PATH, required=True, metavar="X.npy", help="The examples.")
@click.option("--y", type=options.PATH, required=True, metavar="Y.npy", help="Their labels.")
@click.option("--eps", type=float, required=True, metavar="E", help="The radius, in x's units.")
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
def certify(
    model: Path,
    x: Path,
    y: Path,
    mean: tuple[float, ...],
    std: tuple[float, ...],
    as_json: bool,
    **settings: Any,
) -> int:
    """Measure a classifier's certified accuracy.

    An example is certified if its label alone scores highest for every input within E of it,
    in each element. With --mean and --std, the model reads (x - mean) / std. Exits with 0
    whatever the verdicts are.
    """
    from torchlean.api._certify import certify as certify_examples
    from torchlean.data import load_npy

    with progress_line() as show:
        found = certify_examples(
            model,
            load_npy(x),
            load_npy(y),
            mean=mean or None,
            std=std or None,
            progress=lambda done, total: show(f"{done:,} of {total:,} examples", done / total),
            **settings,
        )
    click.echo(_json(found) if as_json else _text(found))
    return 0


def _json(found: "Certification") -> str:
    names = ("eps", "semantics", "seconds", "clean_accuracy", "certified_accuracy", "verdicts")
    radii = None if found.radii is None else found.radii.tolist()
    return json.dumps(
        {name: getattr(found, name) for name in names}
        | {
            "predictions": found.predictions.tolist(),
            "correct": found.correct.tolist(),
            "witnesses": [witness and witness._as_json() for witness in found.witnesses],
            # JSON has no infinity.
            "radii": radii and [radius if radius < math.inf else None for radius in radii],
        }
    )


def _text(found: "Certification") -> str:
    total, counts = len(found.verdicts), Counter(found.verdicts)
    lines = [
        f"{total:,} examples at radius {found.eps:g}, in {found.semantics} semantics, "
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
