"""The time of each question, on real models.

    python benchmarks/questions.py DATA [range lipschitz reach equivalent patch l2 evidence]

DATA holds `vnncomp` and `datasets/mnist`. `l2` also times auto_LiRPA, if that can be imported.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import torchlean as tl
from torchlean import nn, optim, proofs

MNIST_NET = "vnncomp/mnist_fc/onnx/mnist-net_256x2.onnx.gz"


def timed(function, *arguments, **options):
    started = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - started


def mnist(data, count):
    with np.load(data / "datasets/mnist/mnist_2000.npz") as archive:
        images, labels = np.float32(archive["images"] / 255), archive["labels"].astype(np.int64)
    return np.resize(images, (count, 28, 28)), np.resize(labels, count)


def range_(options):
    folder = options.data / "vnncomp/acasxu"
    (region,) = tl.load(next(folder.glob("vnnlib/prop_3.*")))._regions
    for path in sorted(folder.glob("onnx/*"))[:: options.stride]:
        box = list(region.lower), list(region.upper)
        proof, seconds = timed(proofs.output_range, path, *box, timeout=30, workers=options.workers)
        print(f"{path.name}: {proof.established}, {seconds:.1f} s, {proof.certificate}")


def lipschitz(options):
    x = np.float32(np.random.default_rng(0).uniform(-1, 1, (4000, 4)))
    y = np.sin(2 * x[:, :1]) * np.cos(x[:, 1:2]) + x[:, 2:3] * x[:, 3:]
    model = nn.Sequential(
        nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1)
    )
    tl.Trainer(model, nn.mse_loss, optim.Adam(lr=3e-3), seed=0).fit(
        x, y, steps=3000, batch_size=128
    )
    for norm in (2, 1, np.inf):
        settings = {"norm": norm, "timeout": 60, "workers": options.workers}
        proof, seconds = timed(proofs.lipschitz, model, [-1] * 4, [1] * 4, **settings)
        ends = "{lower:.4f} to {upper:.4f}".format(**proof.figures)
        print(f"norm {norm}: {proof.established}, {ends}, {seconds:.1f} s, {proof.certificate}")


def pendulum(controller):
    """Upright at 0, with g/l = 9.81, by steps of 0.05 s."""

    def step(state):
        angle, speed = state[..., :1], state[..., 1:]
        speed = speed + 0.05 * (9.81 * angle.sin() - 0.1 * speed + controller(state))
        return tl.cat([angle + 0.05 * speed, speed], -1)

    return step


def reach(options):
    x = np.float32(np.random.default_rng(0).uniform(-1, 1, (4000, 2)))
    torque = -9.81 * np.sin(x[:, :1]) - 6 * x[:, :1] - 3 * x[:, 1:]
    for activation in (nn.Tanh, nn.ReLU):
        model = nn.Sequential(
            nn.Linear(2, 32), activation(), nn.Linear(32, 32), activation(), nn.Linear(32, 1)
        )
        tl.Trainer(model, nn.mse_loss, optim.Adam(lr=1e-2), seed=0).fit(
            x, torque, steps=2000, batch_size=128
        )
        settings = {"steps": 50, "safe": (-1, 1), "timeout": 120, "workers": options.workers}
        proof, seconds = timed(proofs.reach, pendulum(model), [-0.3] * 2, [0.3] * 2, **settings)
        last = proof.figures["lower"][-1].round(4), proof.figures["upper"][-1].round(4)
        print(f"{activation.__name__}: {proof.established}, {seconds:.1f} s, last box {last}")


def equivalent(options):
    model, results = tl.load(options.data / MNIST_NET), []
    halved = {at: np.float32(np.float16(value)) for at, value in model.values.items()}
    copy = tl.Graph(model.nodes, model.outputs, halved)
    for image in mnist(options.data, 20)[0].reshape(20, -1):
        box = (image - 0.02).clip(0, 1), (image + 0.02).clip(0, 1)
        results.append(
            timed(
                proofs.equivalent, model, copy, *box, atol=0.02, timeout=20, workers=options.workers
            )
        )
    seconds = [seconds for _, seconds in results]
    proved = sum(proof.established for proof, _ in results)
    print(f"{proved} of 20; median {statistics.median(seconds):.2f} s, most {max(seconds):.2f} s")


def patch(options):
    model, seconds = tl.load(options.data / MNIST_NET), defaultdict(list)
    for image, label in zip(*mnist(options.data, 100 // options.stride), strict=True):
        settings = {"threat": "patch", "clip": (0, 1), "timeout": 60, "workers": 1}
        started, found = time.process_time(), tl.certify(model, image[None], [label], 2, **settings)
        for group in (found.verdicts[0], "in all"):
            seconds[group].append((found.seconds, time.process_time() - started))
    for group, times in seconds.items():
        wall, processor = np.median(times, axis=0)
        print(f"{len(times)} {group}: median {wall:.2f} s, {processor:.2f} s of CPU")


def alpha_crown(model, x, y, radius):
    """All images in one batch, with its default 20 iterations. Its L2 ball takes no clip."""
    import torch
    from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm

    torch.set_num_threads(1)
    weights = sorted(map(torch.tensor, model.values.values()), key=lambda value: -value.ndim)
    layers = []
    for weight, bias in zip(weights[:3], weights[3:], strict=True):
        layers += [torch.nn.Linear(*weight.shape[::-1]), torch.nn.ReLU()]
        layers[-2].load_state_dict({"weight": weight, "bias": bias})
    inputs, own = torch.tensor(x).flatten(1), torch.eye(10)[y]
    leads = (own[:, None] - torch.eye(10))[own == 0].reshape(len(y), 9, 10)
    bounded = BoundedModule(torch.nn.Sequential(*layers[:-1]), inputs[:1])
    ball = BoundedTensor(inputs, PerturbationLpNorm(norm=2, eps=radius))
    settings = {"C": leads, "method": "alpha-CROWN", "bound_upper": False}
    (least, _), seconds = timed(bounded.compute_bounds, x=(ball,), **settings)
    return int((least > 0).all(1).sum()), seconds


def l2(options):
    model, (x, y) = tl.load(options.data / MNIST_NET), mnist(options.data, 100)
    for radius in (0.2, 0.5):
        try:
            print(f"{radius}, α-CROWN: %d certified, %.1f s" % alpha_crown(model, x, y, radius))
        except ImportError:
            print("auto_LiRPA cannot be imported")
        for clip in (None, (0, 1)):
            settings = {"threat": "l2", "clip": clip, "timeout": options.timeout, "workers": 1}
            found = tl.certify(model, x, y, radius, **settings)
            print(f"{radius}, clip {clip}: {dict(Counter(found.verdicts))}, {found.seconds:.1f} s")


def evidence(options):
    """Each in a process of its own, for its peak memory."""
    for count in (1000, 10_000):
        with tempfile.TemporaryDirectory() as folder:
            for name, values in zip("xy", mnist(options.data, count), strict=True):
                np.save(f"{folder}/{name}.npy", values)
            data = f"--x {folder}/x.npy --y {folder}/y.npy --eps 0.005 --clip 0 1"
            lines = f"certify {options.data / MNIST_NET} {data} --certificates", "audit"
            for line in lines:
                command = [sys.executable, "-m", "torchlean", *line.split(), f"{folder}/kept"]
                started = time.perf_counter()
                with subprocess.Popen(
                    [*command, "--workers", "1"], stdout=subprocess.PIPE, text=True
                ) as job:
                    printed, (_, status, used) = job.stdout.read(), os.wait4(job.pid, 0)
                print(
                    f"{line.split()[0]} {count:,}: status {status}, "
                    f"{time.perf_counter() - started:.1f} s, "
                    f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {used.ru_maxrss / 1e3:.0f} MB"
                )
                print(*(row[:80] for row in printed.splitlines()[1:3]), sep="\n")


if __name__ == "__main__":
    questions = {
        f.__name__.rstrip("_"): f
        for f in (range_, lipschitz, reach, equivalent, patch, l2, evidence)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="|".join(questions))
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--stride", type=int, default=1, help="take only every so many")
    parser.add_argument("--timeout", type=float, default=1.0, help="for an example under l2")
    arguments = parser.parse_args()
    for name in arguments.names or questions:
        print(name)
        questions[name](arguments)
