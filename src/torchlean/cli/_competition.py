"""One instance of VNN-COMP, with its result file. `vnncomp/run_instance.sh` calls this."""

from pathlib import Path

import click

from torchlean._errors import describe
from torchlean._files import read_text, write_bytes
from torchlean.cli import _options as options
from torchlean.cli._main import main

_START_AND_END_SECONDS = 2.0  # a late answer scores nothing


@click.command()
@options.model
@options.prop
@click.argument("result", type=options.PATH)
@click.argument("timeout", type=options.Positive())
def instance(model: Path, prop: Path, result: Path, timeout: float) -> int:
    try:
        text = _answer(model, prop, max(timeout - _START_AND_END_SECONDS, timeout / 2))
    except Exception as error:  # any exit status but 0 would discard the result
        click.echo(f"error: {describe(error)}", err=True)
        text = "error"
    write_bytes(result, f"{text}\n".encode())
    return 0


def _answer(model: Path, prop: Path, seconds: float) -> str:
    from torchlean.api._arguments import make_budget
    from torchlean.api._verify import verify_within
    from torchlean.cli._query import verify_query
    from torchlean.cli._render import assignment_text
    from torchlean.formats._query import is_query

    budget = make_budget(seconds)
    if is_query(read_text(prop)):
        # Whatever the query declares, a witness is replayed in float32.
        query, result = verify_query(budget, prop, model, "float32")
    else:
        query, result = None, verify_within(budget, model, prop, "float32")
    witness = result.witness
    if witness is None:
        return result.verdict
    if not witness.robust:
        return "unknown"  # one that the judges' runtime does not reproduce costs 15 right answers
    if query is not None:
        return f"sat\n{assignment_text(query, witness)}"
    sides = {"X": witness.inputs.tolist(), "Y": witness.outputs.tolist()}
    pairs = (f"({side}_{i} {value!r})" for side in sides for i, value in enumerate(sides[side]))
    return "sat\n(" + "\n ".join(pairs) + ")"


if __name__ == "__main__":
    main(instance, "run_instance.sh")
