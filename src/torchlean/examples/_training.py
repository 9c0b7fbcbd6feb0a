"""What the training examples share: `Trainer.fit`, with the flags' progress lines and files."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean._extras import optional
from torchlean._types import Array
from torchlean.examples._run import Run

_REPORTS = 10
_SCORED_ROWS, _SCORED_BATCHES = 256, 4


def rate(run: Run, more_steps: int = 0) -> Any:
    """`--lr`, or with `--decay` a schedule that peaks there."""
    if not vars(run).get("decay") or not run.steps:
        return run.lr
    return optim.WarmupCosineLR(run.lr, run.steps // 20, run.steps + more_steps)


def trainer_for(
    run: Run, model: nn.Module, loss: Any, optimizer: Any, **options: Any
) -> tl.Trainer:
    model.initialize(run.seed)
    if checkpoint := vars(run).get("load_checkpoint"):
        tl.load_weights(model, checkpoint)
    return tl.Trainer(model, loss, optimizer, seed=run.seed, execution=run.execution, **options)


def train(
    run: Run,
    trainer: tl.Trainer,
    x: Any,
    y: Any = None,
    *,
    rows: int = 1,
    every: int | None = None,
    validation: Callable[[], Mapping[str, float]] | None = None,
    eval_every: int = 0,
) -> tl.TrainLog:
    """`rows` go into each update. The summary scores the same training data before and after."""
    run.outputs("log", "export", "save_checkpoint")
    every, watch = every or max(run.steps // _REPORTS, 1), vars(run).get("cuda_mem_watch")
    if watch and run.device != "cuda":
        print("cuda_mem: there is no CUDA allocator on the CPU")

    def score() -> float:
        sample = (x, None) if callable(x) else (x[:_SCORED_ROWS], y[:_SCORED_ROWS])
        return trainer.evaluate(*sample, batches=_SCORED_BATCHES)["loss"]

    def report(step: int, loss: float) -> None:
        if (step - 1) % every == 0:
            print(f"step {step - 1}: loss={loss:.6f}", flush=True)
        if watch and run.device == "cuda" and step % watch == 0:
            allocated = optional("torch", "torch").cuda.memory_allocated()
            print(f"cuda_mem: step={step} allocated_bytes={allocated}")

    before = score()
    options: dict[str, Any] = {"validation": validation, "eval_every": eval_every}
    log = trainer.fit(
        x, y, steps=run.steps, batch_size=rows, callback=report, progress=False, **options
    )
    after, scalar = score(), "IEEE32" if run.arithmetic == "ieee" else "Float32"
    summary = f"arithmetic={run.arithmetic} scalar={scalar} loss={before:.6f} -> {after:.6f}"
    print(f"steps={run.steps} {summary}")
    if not log.steps:
        log.record(0, loss=before)
    log.notes += [f"loss_before={before:.6f}", f"loss_after={after:.6f}"]
    return log


def compare(log: tl.TrainLog, measure: str, found: float, baseline: float, how: str) -> None:
    """A score on held-out data, beside that of a trivial method."""
    log.notes += [f"heldout_{measure}={found:.6f}", f"baseline={baseline:.6f}"]
    print(f"heldout_{measure}={found:.6f} baseline={baseline:.6f} ({how})")


def predictions(model: nn.Module, x: Array, rows: int = 200) -> Array:
    return np.concatenate([model(x[at : at + rows]).numpy() for at in range(0, len(x), rows)])


def compare_regression(log: tl.TrainLog, model: nn.Module, y: Array, *test: Array) -> None:
    if test:
        guesses = predictions(model, test[0]), y.mean(0)
        found, baseline = (float(np.mean((guess - test[1]) ** 2)) for guess in guesses)
        compare(log, "mse", found, baseline, "the training mean")


def compare_classes(log: tl.TrainLog, model: nn.Module, y: Array, *test: Array) -> None:
    if test:
        guesses = predictions(model, test[0]).argmax(1), np.bincount(y).argmax()
        found, baseline = (float(np.mean(guess == test[1])) for guess in guesses)
        compare(log, "accuracy", found, baseline, "the commonest class")


def finish(run: Run, log: tl.TrainLog, model: nn.Module, example: Array | None = None) -> None:
    """Write the files that were asked for."""
    if path := vars(run).get("log"):
        log.title = f"{run.command}: {run.title}"
        log.notes += [f"seed={run.seed}", f"device={run.device}", f"lr={run.lr}"]
        log.save(path)
        print(f"wrote {path}")
    if path := vars(run).get("save_checkpoint"):
        tl.save_weights(model, path)
        print(f"wrote {path}")
    if path := vars(run).get("export"):
        tl.save(tl.trace(model.eval(), example), path)
        print(f"wrote {path}")


def transformer_sizes(run: Run) -> dict[str, Any]:
    if run.width % run.heads:
        raise tl.InputError("--heads must divide --width")
    sizes = {"width": run.width, "num_heads": run.heads, "num_layers": run.layers}
    return sizes | {"feedforward": vars(run).get("feedforward")}
