"""A denoising diffusion model, sampled by DDIM."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import torchlean as tl
from torchlean import nn, optim
from torchlean._files import write_artifact
from torchlean._types import Array
from torchlean.examples._images import CIFAR10, CIFAR10_HOW, cropped
from torchlean.examples._run import Run, arrays, held_out
from torchlean.examples._training import compare, finish, rate, train, trainer_for
from torchlean.nn import models

_IMAGENET = Path("data/real/imagenet64/imagenet64_train")
_IMAGENET_HOW = f"image-folder --input FOLDER --height 64 --width 64 --x-output {_IMAGENET}_X.npy"
_DATASETS = {
    "imagenet64": (_IMAGENET, _IMAGENET_HOW, 64, 64, 200),
    "cifar10": (CIFAR10, CIFAR10_HOW, 32, 4, 1),
}
"""Where it is, how it is made, its side, and the default crop and rows."""


def diffusion(run: Run) -> None:
    start = run.T // 4 if run.reconstruct_step is None else run.reconstruct_step
    if start >= run.T or not 0 < run.beta_start <= run.beta_end:
        raise tl.InputError("it needs --reconstruct-step < --T, and 0 < --beta-start <= --beta-end")
    stem, how, side, crop, rows = _DATASETS[run.dataset]
    files = [(run.x or Path(f"{stem}_X.npy"), (None, 3, side, side))]
    pixels, *_ = arrays(how, run.n_total or rows, *files, *[(run.y, (None,))] * bool(run.y))
    (x,), test = held_out(run.holdout, 2 * cropped(pixels, run.crop or crop) - 1)
    run.outputs("sample_ppm", "reference_ppm", "noisy_ppm", "reconstruct_ppm")

    kept = np.cumprod(1 - np.linspace(run.beta_start, run.beta_end, run.T))[:, None, None, None]
    signal, spread = np.sqrt(kept).astype(np.float32), np.sqrt(1 - kept).astype(np.float32)
    times = np.linspace(0, 1, run.T, dtype=np.float32)

    def noisy(images: Array, count: int) -> Callable[..., Any]:
        def batch(step: int, random: np.random.Generator) -> Any:
            clean, t = random.choice(images, count), random.integers(run.T, size=count)
            noise = random.standard_normal(clean.shape, np.float32)
            return (signal[t] * clean + spread[t] * noise, times[t]), noise

        return batch

    def denoised(image: Array, level: int) -> Array:
        for t in range(level, -1, -1):
            noise = model(image[None], times[t : t + 1]).numpy()[0]
            clean = ((image - spread[t] * noise) / signal[t]).clip(-1, 1)
            noise = (image - signal[t] * clean) / spread[t]  # or clipped errors would pile up
            image = signal[t - 1] * clean + spread[t - 1] * noise if t else clean
        return image

    model = models.NoisePredictor(x.shape[1:], width=run.hidden_c, num_blocks=run.layers)
    trainer = trainer_for(run, model, nn.mse_loss, optim.Adam(rate(run)))
    log = train(run, trainer, noisy(x, run.batch_size))
    for images in test:
        (blurred, when), noise = noisy(images, 128)(0, run.random)
        found, baseline = trainer.evaluate((blurred, when), noise), np.mean((blurred - noise) ** 2)
        compare(log, "mse", found["loss"], baseline, "taking the input for the noise")
    finish(run, log, model)

    reference, noise = (test or (x,))[0][0], run.random.standard_normal(x.shape[1:], np.float32)
    spoiled = signal[start] * reference + spread[start] * noise
    _write_ppm(run.reference_ppm, lambda: reference)
    _write_ppm(run.noisy_ppm, lambda: spoiled)
    _write_ppm(run.reconstruct_ppm, lambda: denoised(spoiled, start))
    _write_ppm(run.sample_ppm, lambda: denoised(noise, run.T - 1))


def _write_ppm(path: Path | None, image: Callable[[], Array]) -> None:
    if path is not None:
        pixels = np.rint((image().clip(-1, 1) + 1) * 127.5).astype(np.uint8).transpose(1, 2, 0)
        write_artifact(path, b"P6\n%d %d\n255\n" % pixels.shape[1::-1] + pixels.tobytes())
        print(f"wrote {path}")
