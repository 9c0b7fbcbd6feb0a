"""How many images a classifier certifies in each form in which it might be shipped.

    python benchmarks/shipped.py mnist-net_256x4.onnx.gz IMAGES.npz

The archive holds uint8 `images` and `labels`. The last 200 images calibrate the quantiser.
"""

import argparse
import gzip
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx

import torchlean as tl

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))


def forms(serialised, samples):
    """By name: the file, and the semantics."""
    from shipped_draws import retyped, statically_quantised

    proto = onnx.version_converter.convert_version(onnx.load_from_string(serialised), 17)
    proto.ir_version = 8
    yield "float32", serialised, "float32"
    yield "tf32", serialised, "tf32"
    yield "float16", retyped(serialised, "float16"), "auto"
    unsigned = {"activation_type": "uint8", "weight_type": "uint8"}
    yield "int8", statically_quantised(proto.SerializeToString(), samples, **unsigned), "auto"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", type=Path)
    parser.add_argument("archive")
    parser.add_argument("--radius", type=float, default=0.005)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--timeout", type=float, default=5)
    parser.add_argument("--forms", nargs="*")
    options = parser.parse_args()

    network = tl.load(options.network)
    with np.load(options.archive) as archive:
        x = np.float32(archive["images"] / 255).reshape(-1, *network.nodes[network.inputs[0]].shape)
        labels = archive["labels"]
    serialised = options.network.read_bytes()
    if options.network.suffix == ".gz":
        serialised = gzip.decompress(serialised)
    with tempfile.TemporaryDirectory() as folder:
        for name, contents, semantics in forms(serialised, x[-200:]):
            if options.forms and name not in options.forms:
                continue
            (path := Path(folder, f"{name}.onnx")).write_bytes(contents)
            graph, verdicts, started = tl.load(path), Counter(), time.monotonic()
            for image, label in zip(x[: options.count], labels, strict=False):
                claim = tl.robustness(image, int(label), options.radius, classes=10, clip=(0, 1))
                result = tl.verify(
                    graph, claim, semantics=semantics, timeout=options.timeout, workers=1
                )
                verdicts[result.verdict] += 1
            print(f"{name}: {dict(verdicts)} in {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
