"""The one training loop."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from torchlean._allowed import COUNT, POSITIVE, POSITIVE_COUNT
from torchlean._errors import InputError
from torchlean._files import FilePath, require_writable
from torchlean._progress import progress_line
from torchlean.backends._capsule import device_name
from torchlean.backends._profile import use
from torchlean.backends._selection import Profile
from torchlean.nn._module import Module
from torchlean.optim._optimizer import Optimizer
from torchlean.runtime._cell import assign
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import FLOAT64, kind
from torchlean.train import _batches
from torchlean.train._checkpoint import History, read_checkpoint, write_checkpoint
from torchlean.train._evaluation import evaluated
from torchlean.train._log import TrainLog
from torchlean.train._runner import Runner
from torchlean.train._update import Loss, Update
from torchlean.train._validation import CERTIFIED, LOGGED_AS, Best, certifier
from torchlean.train._watch import Watch


class Trainer:
    """Trains a model in place.

    `loss` is a function of the output and the target, or an `Objective`. `seed` decides the batches
    and any weights not drawn yet. `execution` is "eager" or "typed-graph", which give the same
    bits; by default it is the latter wherever the model traces. Without a `device` or a `profile`,
    the caller's current one runs. `accumulate` cuts each batch into that many parts, which run one
    after the other and make one update.

    Everywhere, x and y are each an array or a tuple of arrays, and y may be left out.
    """

    def __init__(
        self,
        model: Module,
        loss: Loss,
        optimizer: Optimizer,
        *,
        seed: int = 0,
        execution: str | None = None,
        device: str | None = None,
        profile: Profile | str | None = None,
        clip_grad_norm: float | None = None,
        accumulate: int = 1,
    ) -> None:
        if not isinstance(model, Module):
            raise InputError("the model must be a torchlean.nn.Module")
        if not callable(loss) or isinstance(loss, type):
            raise InputError(f"the loss must be a function or an Objective, not {loss!r}")
        if not isinstance(optimizer, Optimizer):
            raise InputError(f"the optimizer must be one like optim.Adam(), not {optimizer!r}")
        COUNT.require("seed", seed)
        POSITIVE_COUNT.require("accumulate", accumulate)
        if clip_grad_norm is not None:
            POSITIVE.require("clip_grad_norm", clip_grad_norm)
        self._runner, self._parts = Runner(execution), accumulate
        self._profile = _chosen(device, profile)
        self._history = History(int(seed))
        self._update = Update(model, loss, optimizer, clip_grad_norm)
        self._update.seed = int(seed)
        with self._kernels():
            self._follow_model()

    @property
    def model(self) -> Module:
        return self._update.model

    @property
    def steps(self) -> int:
        """How many updates have been made."""
        return len(self._history.losses)

    @property
    def execution(self) -> str:
        """The mode in which the last step ran."""
        return self._runner.execution

    @property
    def log(self) -> TrainLog:
        """A new log of the run so far, with steps counted from 1."""
        return self._history.log()

    def step(self, x: Any, y: Any = None) -> float:
        """Make one update, in training mode, and return the batch's loss before it.

        A loss that is not finite raises FloatingPointError, and changes nothing.
        """
        if self._profile is None:
            return self._step(*_batches.flattened(x, y))
        with self._kernels():
            return self._step(*_batches.flattened(x, y))

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        steps: int,
        batch_size: int = 32,
        validation: tuple[Any, Any] | Callable[[], Mapping[str, float]] | None = None,
        eval_every: int = 0,
        checkpoint: FilePath | None = None,
        checkpoint_every: int = 0,
        callback: Callable[[int, float], object] | None = None,
        progress: bool = True,
        certify: bool | Mapping[str, Any] = False,
        best_checkpoint: FilePath | None = None,
    ) -> TrainLog:
        """Make `steps` more updates, and leave the model in evaluation mode.

        `x` may be a function `(step, generator)` that returns a batch `(x, y)`. `validation`, a
        pair `(x, y)` or a function that returns named numbers, is logged every `eval_every` steps
        and at the end; `checkpoint` is written likewise. `callback(step, loss)` runs after each
        step, and ends the run by returning True.

        `certify` also logs the certified accuracy on the validation pair: True takes the radius
        and `clip` of an `IntervalLoss`, and a dict holds arguments of `torchlean.certify`.
        `best_checkpoint` is written whenever that, or else the accuracy or the loss, improves.
        """
        COUNT.require("steps", steps)
        POSITIVE_COUNT.require("batch_size", batch_size)
        _require_period("eval_every", eval_every, "validation", validation)
        _require_period("checkpoint_every", checkpoint_every, "checkpoint", checkpoint)
        if checkpoint is not None:
            require_writable(checkpoint, ())
        if best_checkpoint is not None:
            _require_own_file(best_checkpoint, checkpoint, validation)
        validate = self._validator(validation, batch_size, certify, best_checkpoint)
        if callable(x):
            batch = _batches.drawn(x, y, self._history.seed, _batches.TRAINING)
        else:
            batch = _batches.shuffled(x, y, batch_size, self._history.seed)
        try:
            with self._kernels(), progress_line(progress) as show:
                for done in range(1, steps + 1):
                    loss = self._step(*batch(len(self._history.losses)))
                    step = len(self._history.losses)
                    show(f"step {done} of {steps}, loss {loss:.4g}", done / steps)
                    if validate is not None and eval_every and step % eval_every == 0:
                        validate()
                    if checkpoint is not None and checkpoint_every and step % checkpoint_every == 0:
                        self._save_if_finite(checkpoint)
                    if callback is not None and _is_true(callback(step, loss)):
                        break
                is_new = self.steps and self.steps not in self._history.evaluations
                if validate is not None and is_new:
                    validate()
                if checkpoint is not None:
                    self._save_if_finite(checkpoint)
        finally:
            self.model.eval()
        return self.log

    def evaluate(
        self, x: Any, y: Any = None, *, batch_size: int = 256, batches: int = 1
    ) -> dict[str, float]:
        """The mean "loss" over all rows, in evaluation mode, and for class labels the "accuracy".

        If `x` is a function, as in `fit`, it is asked for `batches` batches, the same each time.
        """
        POSITIVE_COUNT.require("batch_size", batch_size)
        POSITIVE_COUNT.require("batches", batches)
        if callable(x):
            draw = _batches.drawn(x, y, self._history.seed, _batches.EVALUATION)
            source: Iterable[_batches.Batch] = map(draw, range(batches))
        else:
            source = _batches.in_order(x, y, batch_size)
        with self._kernels():
            self._follow_model()
            return evaluated(self._update, ((f, list(map(self._convert, p))) for f, p in source))

    def save(self, path: FilePath) -> None:
        """Write a checkpoint, whole or not at all."""
        self._follow_model()
        write_checkpoint(path, self._update, self._history)

    def load(self, path: FilePath) -> None:
        """Go on from a checkpoint, with its seed. After an error, nothing has changed."""
        self._follow_model()
        values, history = read_checkpoint(path, self._update)
        try:
            assign(values)
        finally:
            self._history = history
            if self._update.seed != history.seed:  # which its graphs hold
                self._update.seed, self._runner.watch = history.seed, None

    def _step(self, form: _batches.Form, parts: list[Any]) -> float:
        runner, update, losses = self._runner, self._update, self._history.losses
        if runner.watch is None or not runner.watch.unchanged():
            self._catch_up()
        arguments = [update.optimizer._coefficients(len(losses)), *map(self._convert, parts)]
        try:
            if self._parts == 1:
                loss = runner.run(update.whole, form, arguments)
            else:
                loss = self._accumulated(form, *arguments)
            if math.isfinite(loss):
                losses.append(loss)
                return loss
        except KeyboardInterrupt:
            if int(update.counter.value) > len(losses):
                losses.append(runner.loss)
            raise
        raise FloatingPointError(
            f"the loss of step {len(losses) + 1} is {loss}; the weights are those from before it"
        )

    def _accumulated(self, form: _batches.Form, coefficients: Tensor, *batch: Tensor) -> float:
        runner, update, rows = self._runner, self._update, _batches.row_count(list(batch))
        cuts = sorted({rows * part // self._parts for part in range(self._parts + 1)})
        buffers = {c: c.value for c in self.model._named_cells().values() if not c.trainable}
        update.prepare_sums()
        loss = 0.0
        try:
            for start, stop in pairwise(cuts):
                share = (stop - start) / rows
                arguments = [tensor(start), tensor(share, FLOAT64)]
                arguments += [item[start:stop] for item in batch]
                loss += share * runner.run(update.part, form, arguments)
                if not math.isfinite(loss):
                    return loss
            return runner.run(update.finish, None, [coefficients, tensor(loss, FLOAT64)])
        finally:
            if int(update.counter.value) == self.steps:
                assign(buffers)

    def _catch_up(self) -> None:
        self.model.train()
        if self._runner.watch is None or not self._runner.watch.unchanged():
            self._follow_model()
            self._runner.start_over(Watch(self.model, self._update.loss))

    def _follow_model(self) -> None:
        if any(cell.published is None for cell in self.model._named_cells().values()):
            self.model._draw(self._history.seed, again=False)
        if self._update.follow_model():
            self._runner.watch = None
            self._convert = _batches.Converter(next(iter(self._update.slots)).dtype)

    def _kernels(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._profile is None else use(self._profile)

    def _validator(
        self, validation: Any, batch_size: int, certify: Any, best_path: FilePath | None
    ) -> Callable[[], None] | None:
        if validation is None and certify is False:
            return None
        if validation is not None and not callable(validation):
            if not isinstance(validation, tuple) or len(validation) != 2:
                raise InputError("validation must be a pair (x, y), or a function")
            _batches.in_order(*validation, batch_size)  # fail now, not after the run
        certified = None
        if certify is not False:
            self._follow_model()
            certified = certifier(self.model, self._update.loss, validation, certify)
        best = None if best_path is None else Best(best_path, self._history)

        def validate() -> None:
            if callable(validation):
                self.model.eval()
                found = validation()
            else:
                found = self.evaluate(*validation, batch_size=batch_size)
            if not isinstance(found, Mapping):
                raise InputError(f"validation must return a dict of numbers, not {found!r}")
            named = {LOGGED_AS.get(name, str(name)): float(found[name]) for name in found}
            if certified is not None:
                named[CERTIFIED] = certified()
            self._history.evaluations[self.steps] = named
            if best is not None and best.is_beaten_by(named):
                self._save_if_finite(best.path)

        return validate

    def _save_if_finite(self, path: FilePath) -> None:
        """A finite loss can have a gradient that is not, which must not spoil a good checkpoint."""
        for name, value in self.model.named_parameters():
            if kind(value.dtype) != "O" and not np.isfinite(value.numpy()).all():
                raise FloatingPointError(f"'{name}' is not finite after step {self.steps}")
        self.save(path)


def _chosen(device: str | None, profile: Profile | str | None) -> Profile | None:
    if device is None and profile is None:
        return None
    with use(device if profile is None else profile) as chosen:
        if device not in (None, "auto") and device_name(device) != chosen.device:
            raise InputError(f"profile {chosen.name} runs on {chosen.device}, not on {device}")
        return chosen


def _require_period(name: str, period: int, subject: str, given: Any) -> None:
    COUNT.require(name, period)
    if period and given is None:
        raise InputError(f"{name} needs {subject}=")


def _require_own_file(best: FilePath, checkpoint: FilePath | None, validation: Any) -> None:
    if validation is None:
        raise InputError("best_checkpoint needs validation=")
    if checkpoint is not None and Path(best).resolve() == Path(checkpoint).resolve():
        raise InputError("checkpoint and best_checkpoint must be two files")
    require_writable(best, ())


def _is_true(answer: object) -> bool:
    """Not merely truthy: a callback that ends in `file.write(...)` returns a count."""
    return (
        answer is not None
        and getattr(answer, "dtype", type(answer)) == np.dtype(bool)
        and bool(answer)
    )
