"""Time and peak memory of CROWN on a convolutional network of over 100,000 ReLUs."""

import resource
import time

import numpy as np

import torchlean as tl
from torchlean import nn


def main():
    layers = [nn.Conv2d(3, 32, 3, padding=1), nn.ReLU()]
    for channels, stride in ((32, 1), (32, 1), (32, 2)):
        layers += [nn.Conv2d(32, channels, 3, stride, 1), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 16 * 16, 10)).initialize(0)
    x = np.random.default_rng(0).random((1, 3, 32, 32), np.float32)
    graph = tl.trace(model, x)
    relus = sum(node.size for node in graph.nodes if node.op == "relu")
    for method in ("ibp", "crown"):
        started = time.perf_counter()
        lower, upper = tl.bounds(graph, x - 2 / 255, x + 2 / 255, method=method)
        seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
        print(
            f"{method}, {relus:,} ReLUs: {seconds:.1f} s, {peak.ru_maxrss / 1e3:.0f} MB, "
            f"mean width {(upper - lower).mean():.3g}"
        )


if __name__ == "__main__":
    main()
