"""The entry point, which turns every failure into one line and exit status 1."""

import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import click

from torchlean._errors import InputError, describe
from torchlean.cli._certify import certify
from torchlean.cli._commands import bounds, check, inspect, suite, verify
from torchlean.cli._contract import contract
from torchlean.cli._examples import EXAMPLES, command_first

_INTERRUPTED = 130


@click.group(
    commands=[verify, check, bounds, certify, suite, inspect, contract, *EXAMPLES],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    no_args_is_help=False,
)
@click.version_option(package_name="torchlean")
def torchlean() -> None:
    """Prove or refute a property of a neural network, for the float32 program that really runs.

    \b
      torchlean verify model.onnx property.vnnlib --certificate proof.cert
      torchlean check  model.onnx property.vnnlib proof.cert
    """


def main(command: click.Command = torchlean, name: str = "torchlean") -> NoReturn:
    # Being told to end cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Our workers are processes; idle BLAS threads would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.exit(run(sys.argv[1:], command, name))


def run(
    arguments: Sequence[str], command: click.Command = torchlean, name: str = "torchlean"
) -> int:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            # Not Click's own handling: its status 2 for a usage error would read as sat.
            return int(command.main(command_first(arguments), name, standalone_mode=False))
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
    click.echo(line, err=True)
