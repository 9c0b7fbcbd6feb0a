"""The arguments and options that commands share."""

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


model = click.argument("model", type=PATH)
prop = click.argument("prop", metavar="PROPERTY", type=PATH)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
semantics = click.option(
    "--semantics",
    type=click.Choice(["float32", "real"]),
    default="float32",
    help="The arithmetic that the answer holds in.",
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
