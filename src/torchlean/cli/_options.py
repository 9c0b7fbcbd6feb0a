"""The arguments and options that commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from torchlean._defaults import MEMORY_GB

PATH = click.Path(path_type=Path, readable=False)


class Positive(click.types.FloatParamType):
    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        number: float = super().convert(value, param, ctx)
        if not number > 0:
            self.fail(f"{value} is not a positive number.", param, ctx)
        return number


class _ModelFile(type(Path())):  # type: ignore[misc]
    dims: dict[str, int]
    """The sizes of its symbolic dimensions."""


def _keep_dims(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> None:
    pairs = [item.rpartition("=")[::2] for item in given]
    if not all(name and size.isdecimal() for name, size in pairs) or len(dict(pairs)) < len(pairs):
        raise click.BadParameter("each must be NAME=SIZE, with a name of its own.")
    ctx.meta["dims"] = {name: int(size) for name, size in pairs}


def _with_dims(ctx: click.Context, param: click.Parameter, path: Path) -> Path:
    sized = _ModelFile(path)
    sized.dims = ctx.meta.get("dims", {})
    return sized if sized.dims else path


def model(command: Callable[..., Any]) -> Callable[..., Any]:
    dims = click.option(
        "--dim",
        multiple=True,
        is_eager=True,
        expose_value=False,
        callback=_keep_dims,
        metavar="NAME=SIZE",
        help="The size of a symbolic dimension of the model; 1 by default.",
    )
    return click.argument("model", type=PATH, callback=_with_dims)(dims(command))


prop = click.argument("prop", metavar="PROPERTY", type=PATH)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
semantics = click.option(
    "--semantics",
    type=click.Choice(["auto", "float32", "real", "tf32", "float16", "bfloat16", "int8-exact"]),
    default="auto",
    help="The arithmetic that the answer holds in; auto is the model's own.",
)
max_memory = click.option(
    "--max-memory",
    type=Positive(),
    default=MEMORY_GB,
    metavar="GB",
    help="For all workers together.",
)
no_timeout = click.option(
    "--timeout", type=Positive(), metavar="S", help="In seconds; none by default."
)
no_max_memory = click.option("--max-memory", type=Positive(), metavar="GB", help="None by default.")
workers = click.option(
    "--workers",
    type=click.IntRange(1),
    metavar="N",
    help="Processes; by default one for each core that the memory allows.",
)
