"""Certified accuracy in the log, and the best checkpoint."""

import numpy as np
import pytest
from training import X, Y, bits, plain, trainer

import torchlean as tl

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_the_log_has_what_certify_says_and_the_best_is_kept():
    def start():
        return trainer(plain(), tl.IntervalLoss(0.2, ramp=10))

    run, options = start(), {"validation": (X[:8], Y[:8]), "eval_every": 2}
    log = run.fit(X, Y, steps=12, certify=True, best_checkpoint="best", **options)
    found = log.series["certified_accuracy"][1::2]
    assert found[0] < max(found)
    (best := start()).load("best")
    assert tl.certify(best.model, X[:8], Y[:8], 0.2, workers=1).certified_accuracy == max(found)
    assert bits(run.model) == bits(_after(start(), 12))
    run.fit(X, Y, steps=1, certify={"eps": 9, "workers": 1}, **options)
    assert run.log.series["certified_accuracy"][-1] == 0


def _after(run, steps):
    run.fit(X, Y, steps=steps)
    return run.model


def fit(run, *evaluations, **options):
    supply = iter(evaluations)
    options |= {"validation": lambda: next(supply), "eval_every": 1, "best_checkpoint": "best"}
    run.fit(X, Y, steps=len(evaluations), **options)
    (best := trainer(execution="eager")).load("best")
    return best.steps


def test_what_counts_as_better():
    def best_of(*rows):
        names = ("certified_accuracy", "accuracy", "loss")[-len(rows[0]) :]
        return fit(trainer(execution="eager"), *(dict(zip(names, r, strict=True)) for r in rows))

    assert best_of((0.5, 0.9, 1), (0.6, 0.7, 2), (0.4, 1, 0)) == 2
    assert best_of((0.5, 0.7, 1), (0.5, 0.8, 3), (0.5, 0.8, 2), (0.5, 0.8, 2)) == 3
    assert best_of((np.nan,), (2,), (np.nan,), (3,)) == 2


def test_a_resumed_run_keeps_a_better_file_and_another_run_replaces_it():
    first, resumed, other = (trainer(execution="eager", seed=seed) for seed in (0, 0, 1))
    fit(first, {"loss": 3}, checkpoint="early")
    assert fit(first, {"loss": 4}, {"loss": 1}) == 3
    resumed.load("early")
    assert fit(resumed, {"loss": 2}) == 3
    other.step(X, Y)
    assert fit(other, {"loss": 9}) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"certify": True}, "needs validation"),
        ({"certify": True, "validation": (X, Y)}, "one radius"),
        ({"certify": 0.1, "validation": (X, Y)}, "True, or a dict"),
        ({"certify": {"eps": -1}, "validation": (X, Y)}, "negative"),
        ({"best_checkpoint": "a"}, "needs validation"),
        ({"best_checkpoint": "a", "checkpoint": "./a", "validation": (X, Y)}, "two files"),
    ],
)
def test_bad_options_fail_before_the_first_step(options, message):
    run = trainer()
    with pytest.raises(tl.InputError, match=message):
        run.fit(X, Y, steps=1, **options)
    assert run.steps == 0
