"""Time α-CROWN and compare its width with auto_LiRPA's, which must be importable, in one run.

The cases are those of a JSON list with `benchmark`, `onnx`, `vnnlib` and `method`. Both sides
compute in float64, in real semantics, with 20 iterations; neither is timed on reading.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import onnx
import onnx2pytorch
import torch
from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm
from oracle import contents

import torchlean as tl


def peer(model, shape, lower, upper):
    module = onnx2pytorch.ConvertModel(onnx.load_from_string(contents(model)), experimental=True)
    ends = [torch.tensor(end).reshape(shape) for end in (lower, upper)]
    x = BoundedTensor(sum(ends) / 2, PerturbationLpNorm(x_L=ends[0], x_U=ends[1]))
    options = {"optimize_bound_args": {"iteration": 20}}
    bounded = BoundedModule(module.double().eval(), sum(ends) / 2, options)
    started = time.perf_counter()
    least, most = bounded.compute_bounds(x=(x,), method="alpha-CROWN")
    return time.perf_counter() - started, (most - least).sum().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("folder", type=Path, help="holds a folder for each benchmark")
    arguments = parser.parse_args()
    torch.set_default_dtype(torch.float64)
    for case in json.loads(arguments.cases.read_text()):
        if case["method"] != "alpha-CROWN":
            continue
        model, prop = (arguments.folder / case["benchmark"] / case[k] for k in ("onnx", "vnnlib"))
        graph, region = tl.load(f"{model}.gz"), tl.load(f"{prop}.gz")._regions[0]
        lower, upper = np.array([region.lower, region.upper], float)
        started = time.perf_counter()
        least, most = tl.bounds(graph, lower, upper, method="alpha-crown", semantics="real")
        ours = time.perf_counter() - started
        theirs, width = peer(model, graph.nodes[graph.inputs[0]].shape, lower, upper)
        ratios = f"time {ours / theirs:.3f}, width {(most - least).sum() / width:.3f}"
        print(f"{model.name}: {ours:.2f} s; of auto_LiRPA's, {ratios}", flush=True)


if __name__ == "__main__":
    main()
