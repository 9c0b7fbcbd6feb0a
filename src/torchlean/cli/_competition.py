"""One instance of VNN-COMP, with its result file. `vnncomp/run_instance.sh` calls this."""

from dataclasses import replace
from pathlib import Path
from typing import Any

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
    from torchlean.api._query import verify_query
    from torchlean.api._verify import verify_within
    from torchlean.cli._render import assignment_text
    from torchlean.formats._query import is_query, named_models

    budget = make_budget(seconds)
    if is_query(read_text(prop)):
        # Whatever the query declares, a witness is replayed in floats.
        query, result = verify_query(budget, prop, named_models(model), "auto")
    else:
        query, result = None, verify_within(budget, model, prop, "auto")
    witness = result.witness
    if witness is None:
        return result.verdict
    if not witness.robust:
        if (outputs := _as_judged(model, prop, query, witness)) is None:
            return "unknown"  # one that the judges do not reproduce costs 15 right answers
        witness = replace(witness, outputs=outputs)
    if query is not None:
        return f"sat\n{assignment_text(query, witness)}"
    sides = {"X": witness.inputs.tolist(), "Y": witness.outputs.tolist()}
    pairs = (f"({side}_{i} {value!r})" for side in sides for i, value in enumerate(sides[side]))
    return "sat\n(" + "\n ".join(pairs) + ")"


def _as_judged(model: Path, prop: Path, query: Any, witness: Any) -> Any:
    from torchlean.cli._judges import replayed_outputs, replayed_query
    from torchlean.formats._vnnlib import read_vnnlib

    try:
        if query is not None:
            return replayed_query(query, witness)
        return replayed_outputs(model, read_vnnlib(prop), witness)
    except Exception as error:  # onnxruntime is missing, or refuses the model
        click.echo(f"the witness was not replayed: {describe(error)}", err=True)
        return None


if __name__ == "__main__":
    main(instance, "run_instance.sh")
