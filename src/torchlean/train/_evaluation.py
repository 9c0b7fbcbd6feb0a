"""Loss and accuracy over many batches."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.runtime._cell import Draft, overlaid
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import kind
from torchlean.train._batches import Batch
from torchlean.train._update import Update


def evaluated(update: Update, batches: Iterable[Batch]) -> dict[str, float]:
    """It changes no cell, and leaves each module in the mode it was in."""
    modes = [(module, module.training) for module in update.model.modules()]
    total, rows, right, labelled = 0.0, 0, 0, 0
    try:
        update.model.eval()
        with overlaid(Draft()):
            for form, parts in batches:
                x, y = form.split(parts)
                loss, output = update.measure(x, y)
                count = len(parts[0]) if parts and parts[0].ndim else 1
                total, rows = total + count * float(loss), rows + count
                hits = _hits(update, output, x, y)
                right, labelled = right + int(hits.sum()), labelled + hits.size
    finally:
        for module, mode in modes:
            module.training = mode
    return {"loss": total / rows} | ({"accuracy": right / labelled} if labelled else {})


def _hits(update: Update, output: Any, x: Any, y: Any) -> Array:
    """For each label, whether its class scored highest. A negative label is padding."""
    nothing = np.empty(0, bool)
    if not isinstance(y, Tensor) or kind(y.dtype) not in "iu":
        return nothing
    if output is None:
        # An Objective may call the model with other arguments than x.
        with suppress(InputError, TypeError):
            output = update.predict(x)
    if not isinstance(output, Tensor) or output.ndim != y.ndim + 1 or not y.ndim:
        return nothing
    # PyTorch's losses have the classes on axis 1. Users' own mostly have them last.
    ours = getattr(update.loss, "func", update.loss).__module__.startswith("torchlean.nn")
    for axis in (1, y.ndim) if ours else (y.ndim, 1):
        if output.shape[axis] > 1 and output.shape[:axis] + output.shape[axis + 1 :] == y.shape:
            scores, labels = output.numpy(), y.numpy()
            hits: Array = (scores.argmax(axis) == labels) & (scores == scores).all(axis)
            return hits[labels >= 0]
    return nothing
