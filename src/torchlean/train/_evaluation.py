"""Loss and accuracy over many batches."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from torchlean._errors import InputError
from torchlean._types import Array
from torchlean.nn._criteria import CrossEntropyLoss, NLLLoss
from torchlean.nn._losses import cross_entropy, nll_loss
from torchlean.runtime._cell import Draft, overlaid
from torchlean.runtime._recording import restoring_listeners
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import kind
from torchlean.train._batches import Batch
from torchlean.train._update import Update


def evaluated(update: Update, batches: Iterable[Batch]) -> dict[str, float]:
    """It changes no cell, and leaves each module in the mode it was in."""
    total, rows, right, labelled = 0.0, 0, 0, 0
    with update.model._evaluating(), restoring_listeners(), overlaid(Draft()):
        for form, parts in batches:
            x, y = form.split(parts)
            loss, output = update.measure(x, y)
            count = len(parts[0]) if parts and parts[0].ndim else 1
            total, rows = total + count * float(loss), rows + count
            with update.drawing():
                hits = _hits(update, output, x, y)
            right, labelled = right + int(hits.sum()), labelled + hits.size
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
    for axis in _class_axes(update.loss, y.ndim):
        if output.shape[axis] > 1 and output.shape[:axis] + output.shape[axis + 1 :] == y.shape:
            scores, labels = output.numpy(), y.numpy()
            hits: Array = (scores.argmax(axis) == labels) & (scores == scores).all(axis)
            return hits[labels >= 0]
    return nothing


def _class_axes(loss: Any, last: int) -> tuple[int, int]:
    """The likelier first, in case the shapes do not tell."""
    function, options = (loss.func, loss.keywords) if isinstance(loss, partial) else (loss, {})
    if function in (cross_entropy, nll_loss) or isinstance(loss, CrossEntropyLoss | NLLLoss):
        return options.get("dim", 1) % (last + 1), last
    return last, 1
