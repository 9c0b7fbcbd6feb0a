"""Compare a `crown-ibp` step with auto_LiRPA's, which must be importable: values, then time.

    python benchmarks/train_certified.py IMAGES.npz

Each side takes Adam steps on one batch, in turns in one process.
"""

import argparse
import copy
import statistics
import time
import warnings

import numpy as np
import torch
from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm
from certified import read_images
from torch.nn import functional
from train_models import certifiable

import torchlean as tl
from torchlean import nn, optim

RATE = 1e-5


def peer_loss(module, x, y, eps):
    bounded = BoundedModule(module, x, {"conv_mode": "patches"})
    bounded.train()
    classes = torch.eye(10, dtype=x.dtype)

    def loss():
        box = PerturbationLpNorm(x_L=(x - eps).clamp(min=0), x_U=(x + eps).clamp(max=1))
        rows = (classes[y][:, None] - classes)[classes[y] == 0].reshape(len(y), 9, 10)
        bounded(BoundedTensor(x, box))  # for the batch's statistics
        least, _ = bounded.compute_bounds(C=rows, method="CROWN-IBP", bound_upper=False)
        return functional.cross_entropy(functional.pad(-least, (1, 0)), torch.zeros_like(y))

    return bounded, loss


def compare(module, objective, x, y, eps):
    """The gradients' difference is relative to their largest entry."""
    ours = copy.deepcopy(module)
    bounded, loss = peer_loss(copy.deepcopy(module), x, y, eps)
    values = objective.for_torch(ours)(x, y), loss()
    sum(values).backward()
    found, expected = (torch.cat([p.grad.ravel() for p in m.parameters()]) for m in (ours, bounded))
    apart = (found - expected).abs().max() / expected.abs().max()
    losses = " and ".join(f"{value.item():.7f}" for value in values)
    print(f"{x.dtype}: losses {losses}; gradients differ by {apart:.1e}")


def stepping(module, loss):
    optimizer = torch.optim.Adam(module.parameters(), lr=RATE)

    def step():
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("archive")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--eps", type=float, default=0.1)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    images, labels = (array[: options.batch] for array in read_images(options.archive))
    x, y = torch.tensor(images), torch.tensor(labels)
    objective = tl.IntervalLoss(options.eps, clip=(0, 1), method="crown-ibp")
    torch.manual_seed(0)
    module = objective.initialize(certifiable(torch.nn, images.shape[1:]))
    compare(module, objective, x, y, options.eps)
    compare(copy.deepcopy(module).double(), objective, x.double(), y, options.eps)

    twin = certifiable(nn, images.shape[1:])
    tl.copy_weights(module, twin)
    trainer = tl.Trainer(twin, objective, optim.Adam(RATE), execution="typed-graph")
    step_loss = objective.for_torch(module)
    steps = {
        "auto_LiRPA": stepping(*peer_loss(copy.deepcopy(module), x, y, options.eps)),
        "Trainer": lambda: trainer.step(images, labels),
        "for_torch": stepping(module, lambda: step_loss(x, y)),
    }
    times = {name: [] for name in steps}
    for _ in range(options.rounds):
        for name, step in steps.items():
            step()  # while the other side's threads go to sleep
            for _ in range(4):
                started = time.perf_counter()
                step()
                times[name].append(time.perf_counter() - started)
    medians = np.array([statistics.median(found) for found in times.values()])
    for name, median in zip(steps, medians, strict=True):
        print(f"{name:10} {median * 1e3:7.1f} ms  {median / medians[0]:.2f}")


if __name__ == "__main__":
    main()
