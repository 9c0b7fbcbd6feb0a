"""Fuzz one reader: `python tests/fuzz.py NAME [libFuzzer's flags]`. Without a name, list them."""

import random
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

# Numerical code gains nothing from coverage, and would slow every run.
_UNWATCHED = [f"torchlean.{name}" for name in ("backends", "floats", "runtime", "nn", "search")]

with atheris.instrument_imports(include=["torchlean"], exclude=_UNWATCHED):
    from readers import READERS, damaged

    import torchlean.tools._exact
    import torchlean.tools._ir
    import torchlean.tools._leaves  # noqa: F401


def mutated(data, most, seed):
    return damaged(data, random.Random(seed))[:most] if seed % 2 else atheris.Mutate(data, most)


def main(name, *flags):
    reader = READERS[name]
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as scratch:
        (corpus := Path(scratch, "corpus")).mkdir()
        for number, sample in enumerate(reader.samples):
            (corpus / str(number)).write_bytes(sample)
        arguments = [sys.argv[0], "-timeout=20", "-rss_limit_mb=4096", *flags, str(corpus)]
        atheris.Setup(
            arguments, lambda data: reader.try_on(data, Path(scratch)), custom_mutator=mutated
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else print(*READERS)
