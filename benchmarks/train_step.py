"""Time one Adam training step over PyTorch eager's, with the same threads, in one run.

Each measurement is a process of its own. Both sides read the loss after every step.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import time

import psutil
from train_models import MODELS, batch

PROFILES = {"cpu": ["checked_cpu", "blas_cpu", "aten_cpu"], "cuda": ["checked_cuda"]}
PEER = "pytorch"
RATE = 1e-5  # small, so that the one batch is not learnt and no gradient becomes subnormal


def peer_step(name, device):
    import torch
    from torch.nn import functional

    torch.backends.cudnn.allow_tf32 = False
    torch.optim.Adam([torch.zeros(1)])  # imports much
    yield
    model = MODELS[name](torch.nn, functional).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=RATE)
    x, y = (torch.tensor(array, device=device) for array in batch(name))
    criterion = functional.mse_loss if y.is_floating_point() else functional.cross_entropy

    def step():
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    yield step


def our_step(name, profile, execution):
    import torchlean as tl
    from torchlean import nn, optim

    with tl.backends.use(profile):
        tl.ones(128, 128).softmax()  # imports the provider
    yield
    x, y = batch(name)
    loss = nn.mse_loss if y.dtype.kind == "f" else nn.cross_entropy
    trainer = tl.Trainer(
        MODELS[name](nn, nn),
        loss=loss,
        optimizer=optim.Adam(lr=RATE),
        profile=profile,
        execution=execution,
    )
    x, y = tl.tensor(x), tl.tensor(y)
    yield lambda: trainer.step(x, y)


def resident():
    return psutil.Process().memory_info().rss / 1e6


def measure_here(name, side, options):
    if side == PEER:
        stages = peer_step(name, options.device)
    else:
        stages = our_step(name, side, options.execution)
    next(stages)
    imported, started = resident(), time.perf_counter()
    step = next(stages)
    step()
    first, times = time.perf_counter() - started, []
    while len(times) < 10 or time.perf_counter() - started < first + options.seconds:
        before = time.perf_counter()
        step()
        times.append(time.perf_counter() - before)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    early = resident()
    for _ in range(options.long_run):
        step()
    figures = {"step": statistics.median(times), "first": first, "peak": peak}
    return figures | {"added": peak - imported, "growth": resident() - early}


def measure(name, side, options):
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(options.threads))
    command = [sys.executable, __file__, *sys.argv[1:], "--only", name, side]
    return json.loads(subprocess.check_output(command, env=os.environ | threads))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--profiles", nargs="+")
    parser.add_argument("--device", choices=PROFILES, default="cpu")
    parser.add_argument("--execution", choices=["eager", "typed-graph"])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=2, help="of steps in each process")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--long-run", type=int, default=0, help="more steps, to see memory grow")
    parser.add_argument("--only", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure_here(*options.only, options)))
        return
    sides = [PEER, *(options.profiles or PROFILES[options.device])]
    print("model     side          step ms  ratio  first s  peak MB  ratio  added MB  growth MB")
    for name in options.models:
        rounds = [[measure(name, side, options) for side in sides] for _ in range(options.rounds)]
        medians = [
            {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            for runs in zip(*rounds, strict=True)
        ]
        for side, found in zip(sides, medians, strict=True):
            time_ratio, memory_ratio = (found[key] / medians[0][key] for key in ("step", "peak"))
            print(
                f"{name:9} {side:12} {found['step'] * 1e3:8.3f} {time_ratio:6.2f}"
                f" {found['first']:8.2f} {found['peak']:8.0f} {memory_ratio:6.2f}"
                f" {found['added']:9.0f} {found['growth']:10.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
