"""A folder of pictures as arrays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from torchlean._errors import InputError
from torchlean._extras import optional
from torchlean._types import Array


def image_files(folder: Path, extensions: Sequence[str], limit: int | None) -> list[Path]:
    endings = {f".{extension.lower().lstrip('.')}" for extension in extensions}
    files = sorted(p for p in folder.rglob("*") if p.suffix.lower() in endings and p.is_file())
    if not files:
        raise InputError(f"{folder}: there are no images ({', '.join(sorted(endings))})")
    return files[:limit]


def pixels(files: Sequence[Path], height: int, width: int) -> Array:
    """(N, 3, height, width), in [0, 1]."""
    pillow, upright = optional("PIL.Image"), optional("PIL.ImageOps").exif_transpose
    images = np.empty((len(files), 3, height, width), np.float32)
    for image, path in zip(images, files, strict=True):
        try:
            with pillow.open(path) as picture:
                turned = upright(picture)
                if turned.mode.startswith("I;16"):  # Pillow would clip these at 255
                    turned = pillow.fromarray((np.asarray(turned) >> 8).astype(np.uint8))
                resized = turned.convert("RGB").resize((width, height))
        except (OSError, ValueError, pillow.DecompressionBombError) as error:
            raise InputError(f"{path}: cannot be read as an image: {error}") from None
        image[:] = np.asarray(resized).transpose(2, 0, 1) / 255
    return images


def labels(files: Sequence[Path], folder: Path) -> tuple[Array, list[str]]:
    """Each file's class, and the classes' names: the subfolders, in order."""
    names = sorted(p.name for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))
    tops = [path.relative_to(folder).parts[0] for path in files]
    for path, top in zip(files, tops, strict=True):
        if top not in names:
            raise InputError(f"{path}: it lies in no class's subfolder")
    return np.array([names.index(top) for top in tops]), names
