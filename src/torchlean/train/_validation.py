"""What a run measures on held-out data, and the best checkpoint by that."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from torchlean._errors import InputError, located
from torchlean._files import FilePath
from torchlean.nn._module import Module
from torchlean.train._checkpoint import History, read_history
from torchlean.train._interval import IntervalLoss

CERTIFIED = "certified_accuracy"
LOGGED_AS = {"loss": "val_loss", "accuracy": "val_accuracy"}

_SIGNS = {CERTIFIED: 1, "val_accuracy": 1, "val_loss": -1}
"""What makes a checkpoint better, the weightiest first."""
_SECONDS = 1.0


def certifier(
    model: Module, loss: Any, validation: Any, options: bool | Mapping[str, Any]
) -> Callable[[], float]:
    """A function that gives the model's certified accuracy."""
    from torchlean.api._certify import certify

    if not isinstance(validation, tuple):
        raise InputError("certify needs validation=(x, y)")
    if not isinstance(options, bool | Mapping):
        raise InputError(f"certify must be True, or a dict of its arguments, not {options!r}")
    threat = loss._threat if isinstance(loss, IntervalLoss) else {}
    given = {} if isinstance(options, bool) else options
    if "eps" not in given and np.size(threat.get("eps", ())) != 1:
        raise InputError('certify needs one radius: give certify={"eps": ...}')
    settings: dict[str, Any] = {"timeout": _SECONDS, **threat, **given}
    x, y = validation
    if np.size(settings["eps"]) == 1:
        alone: dict[str, Any] = settings | {"workers": 1}
        with located("certify"):  # fail now, not after the run
            certify(model, x[:1], y[:1], **alone)
    return lambda: certify(model, x, y, **settings).certified_accuracy


class Best:
    """Knows the evaluation to beat. A file from earlier in the same run counts."""

    def __init__(self, path: FilePath, history: History) -> None:
        self.path, self._values = path, dict[str, float]()
        with suppress(InputError):
            stored = read_history(path)
            shared = min(len(stored.losses), len(history.losses))
            if shared and stored.losses[:shared] == history.losses[:shared]:
                self._values = stored.evaluations.get(len(stored.losses), {})

    def is_beaten_by(self, values: dict[str, float]) -> bool:
        """If so, these are the values to beat from now on."""
        names = [name for name in _SIGNS if name in values]
        if not names:
            raise InputError(f"best_checkpoint needs {CERTIFIED}, accuracy or loss from validation")

        def score(found: dict[str, float]) -> list[float]:
            signed = (_SIGNS[name] * found.get(name, math.nan) for name in names)
            return [-math.inf if math.isnan(number) else number for number in signed]

        if is_better := score(values) > score(self._values):
            self._values = values
        return is_better
