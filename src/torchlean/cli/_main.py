"""The entry point, which turns every failure into one line and exit status 1."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any, NoReturn, TextIO

import click

from torchlean._errors import InputError, describe, printable
from torchlean.cli._top_level import torchlean

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def main(command: click.Command = torchlean, name: str = "torchlean") -> NoReturn:
    # Being told to end cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Our workers are processes; idle BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may be in any encoding
    # Imports make many objects and no garbage, and at exit nothing needs to be looked through.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:], command, name)
    gc.freeze()
    sys.exit(status)


class _OnlyText:
    """Names from files reach standard output in many places, and none may steer a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return self._stream.write(printable(text, kept="\n\t"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def run(
    arguments: Sequence[str], command: click.Command = torchlean, name: str = "torchlean"
) -> int:
    try:
        with warnings.catch_warnings(), redirect_stdout(_OnlyText(sys.stdout)):
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            # Not Click's own handling: its status 2 for a usage error would read as sat.
            return int(command.main(list(arguments), name, standalone_mode=False))
    except (KeyboardInterrupt, click.Abort):
        _say("interrupted")
        return _INTERRUPTED
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else name
        problem = InputError(f"{error.format_message()} See '{path} --help'.")
        _say(f"error: {describe(problem)}")
    except Exception as error:
        _say(f"error: {describe(error)}")
    return 1


def _say(line: str) -> None:
    click.echo(printable(line), err=True)
