"""Train a classifier of handwritten digits, certify it, check one proof, and fool it once."""

import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import torchlean as tl
from torchlean import nn, optim

EPS, CLIP, TEST_SIZE = 0.02, (0, 1), 360
SHADES = " .:-=+*#%@"


def main(folder):
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(x))
    (x_test, x_train), (y_test, y_train) = (
        np.split(table[order], [TEST_SIZE]) for table in (np.float32(x / 16), y)
    )

    print(f"1. Train a 64-32-10 network on {len(x_train):,} images of 8 by 8 pixels.")
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    trainer = tl.Trainer(model, loss=nn.cross_entropy, optimizer=optim.Adam(lr=1e-2), seed=0)
    trainer.fit(x_train, y_train, steps=500, batch_size=64)
    print(f"   Its training loss is {nn.cross_entropy(model(x_train), y_train):.3f}.\n")

    print(f"2. Certify {TEST_SIZE} other images: can moving each pixel by {EPS} change the answer?")
    graph = tl.trace(model, x_test[:1])
    report = tl.certify(graph, x_test, y_test, EPS, clip=CLIP)
    undecided = TEST_SIZE - report.verdicts.count("unsat") - report.verdicts.count("sat")
    print(
        f"   {report.clean_accuracy:.1%} correct, {report.certified_accuracy:.1%} proved robust, "
        f"{undecided} undecided, in {report.seconds:.1f} s.\n"
    )

    safe = report.verdicts.index("unsat")
    print(f"3. Write the model, the claim about image {safe} and its certificate.")
    prop = tl.robustness(x_test[safe], label=y_test[safe], eps=EPS, clip=CLIP, classes=10)
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / name for name in ("digits.onnx", "digit.vnnlib", "digit.cert")]
    for item, path in zip((graph, prop, tl.verify(graph, prop).certificate), files, strict=True):
        tl.save(item, path)
    print(f"   {', '.join(map(str, files))}\n")

    print("4. Check the certificate from those files alone, as `torchlean check` does.")
    outcome = tl.check(*files)
    if not outcome.accepted:
        sys.exit(outcome.reason)
    print(f"   Accepted. {outcome.reason}\n")

    fooled = next(i for i, witness in enumerate(report.witnesses) if witness and report.correct[i])
    print(f"5. Image {fooled} is read correctly, but has a counterexample.")
    show(graph, x_test[fooled], report.witnesses[fooled].inputs)


def show(graph, image, witness):
    change = witness - image
    columns = [
        [SHADES[round(pixel * (len(SHADES) - 1))] * 2 for pixel in image],
        [" +" if step > 0 else " -" if step < 0 else " ." for step in change],
        [SHADES[round(pixel * (len(SHADES) - 1))] * 2 for pixel in witness],
    ]
    before, after = graph(np.stack([image, witness])).argmax(1).tolist()
    titles = f"read as {before}", f"at most {np.abs(change).max():.2f}", f"read as {after}"
    print("\n   " + "   ".join(title.center(18) for title in titles))
    for row in range(0, 64, 8):
        print("   " + "   ".join(f"|{''.join(cells[row : row + 8])}|" for cells in columns))


if __name__ == "__main__":
    main(Path("build"))
