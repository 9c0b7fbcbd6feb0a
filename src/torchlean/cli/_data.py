"""`torchlean data`: preparing the examples' files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from torchlean._errors import InputError, located
from torchlean.cli._options import PATH

_COUNT = click.IntRange(1)
_BURGERS = (
    "https://huggingface.co/datasets/kks32/sciml-dataset/resolve/main/fno/burgers_data_R10.mat"
)
_seed = click.option("--seed", type=click.IntRange(0), default=0, metavar="N")


def _limit(_: click.Context, __: click.Parameter, value: int) -> int:
    if value < 1 and value != -1:
        raise click.BadParameter("it must be positive, or -1 for all.")
    return value


def _report(lines: list[str]) -> int:
    click.echo("\n".join(f"wrote {line}" for line in lines))
    return 0


@click.group(no_args_is_help=False)
def data() -> None:
    """Prepare data for the examples."""


@data.command()
@click.option("--auto-mpg", is_flag=True, help="392 cars (UCI, CC BY 4.0).")
@click.option("--tiny-shakespeare", is_flag=True, help="1 MB of plays.")
@click.option("--tinystories-valid", is_flag=True, help="Short stories (CDLA-Sharing-1.0).")
@click.option("--cifar10", is_flag=True, help="32 x 32 photographs in ten classes.")
@click.option("--household-power", is_flag=True, help="Hourly power use (UCI, CC BY 4.0).")
@click.option("--all", "everything", is_flag=True, help="All five.")
@click.option("--root", type=PATH, default="data/real", help="Downloads stay in its raw/.")
@click.option("--from", "copy", metavar="FOLDER_OR_URL", help="A copy or a mirror, packed or not.")
@click.option("--cifar10-limit-train", default=200, callback=_limit, help="-1 takes all.")
@click.option("--cifar10-limit-test", default=100, callback=_limit, help="-1 takes all.")
@click.option("--household-power-windows", "windows", type=_COUNT, default=512, metavar="N")
@click.option("--household-power-stride", "stride", type=_COUNT, default=3, metavar="HOURS")
def download(
    everything: bool,
    root: Path,
    copy: str | None,
    cifar10_limit_train: int,
    cifar10_limit_test: int,
    windows: int,
    stride: int,
    **asked: bool,
) -> int:
    """Fetch and convert public data sets."""
    from torchlean.data import _public_sets as sets
    from torchlean.data._sources import Source, obtain

    cifar10 = partial(sets.write_cifar10, train=cifar10_limit_train, test=cifar10_limit_test)
    power = partial(sets.write_household_power, windows=windows, stride=stride)
    jobs: dict[str, tuple[Source, Callable[[Any, Path], list[str]], str]] = {
        "auto_mpg": (sets.AUTO_MPG, sets.write_auto_mpg, "auto_mpg/auto_mpg.csv"),
        "tiny_shakespeare": (sets.TINY_SHAKESPEARE, sets.write_text, "text/tiny_shakespeare.txt"),
        "tinystories_valid": (
            sets.TINYSTORIES_VALID,
            sets.write_text,
            "text/tinystories_valid.txt",
        ),
        "cifar10": (sets.CIFAR10, cifar10, "cifar10"),
        "household_power": (sets.HOUSEHOLD_POWER, power, "household_power"),
    }
    if not (everything or any(asked.values())):
        raise click.UsageError("Name a data set, or --all.")
    for name, (source, write, target) in jobs.items():
        if everything or asked[name]:
            files = obtain(source, root / "raw", copy)
            with located(source.name):
                _report(write(files, root / target))
    return 0


@data.command("image-folder")
@click.option("--input", "folder", type=PATH, required=True, help="Searched with its subfolders.")
@click.option("--x-output", type=PATH, required=True, help="For (N, 3, height, width) in [0, 1].")
@click.option("--y-output", type=PATH, help="For the labels.")
@click.option("--labels-from-dirs", is_flag=True, help="A class is the rank of its subfolder.")
@click.option("--height", type=_COUNT, default=32, metavar="N")
@click.option("--width", type=_COUNT, default=32, metavar="N")
@click.option("--limit", type=_COUNT, metavar="N", help="Take the first N files.")
@click.option("--ext", multiple=True, default=["png,jpg,jpeg,bmp,webp"], help="File endings.")
def image_folder(
    folder: Path,
    x_output: Path,
    y_output: Path | None,
    labels_from_dirs: bool,
    height: int,
    width: int,
    limit: int | None,
    ext: tuple[str, ...],
) -> int:
    """Turn a folder of pictures into arrays."""
    from torchlean.data._images import image_files, labels, pixels
    from torchlean.data._loaders import save_npy

    if labels_from_dirs != (y_output is not None):
        raise click.UsageError("--labels-from-dirs and --y-output go together.")
    files = image_files(folder, " ".join(ext).replace(",", " ").split(), limit)
    images, written = pixels(files, height, width), []
    if y_output is not None:
        classes, names = labels(files, folder)
        written.append(f"{save_npy(y_output, classes)}, for {', '.join(names)}")
    return _report([save_npy(x_output, images), *written])


@data.command()
@click.option("--download", "fetch", is_flag=True, help="Fetch the published data.")
@click.option("--url", default=_BURGERS, show_default=False, help="Where from; HTTPS only.")
@click.option("--mat", type=PATH, help="Read a MATLAB file with the fields a and u.")
@click.option("--solve", is_flag=True, help="Solve the equation for random initial values.")
@click.option("--grid", type=_COUNT, default=32, metavar="N")
@click.option("--ntrain", type=_COUNT, default=128, metavar="N")
@click.option("--ntest", type=_COUNT, default=32, metavar="N")
@_seed
@click.option("--out-dir", type=PATH, default="data/real/fno")
def burgers(
    fetch: bool,
    url: str,
    mat: Path | None,
    solve: bool,
    grid: int,
    ntrain: int,
    ntest: int,
    seed: int,
    out_dir: Path,
) -> int:
    """Make pairs of initial and final values of Burgers' equation."""
    from torchlean.data._burgers import read_mat, simulated, write_burgers
    from torchlean.data._sources import Source, downloaded

    if fetch + solve + (mat is not None) != 1:
        raise InputError("data burgers needs exactly one of --download, --mat PATH and --solve")
    if solve:
        pairs = simulated(ntrain + ntest, grid, seed)
    else:
        pairs = read_mat(mat or downloaded(Source(url), out_dir / "raw"))
    return _report(write_burgers(pairs, out_dir, grid, ntrain, ntest, seed))


@data.command()
@click.option("--out-dir", type=PATH, default="data/samples")
@_seed
def samples(out_dir: Path, seed: int) -> int:
    """Write small made-up data sets, offline."""
    from torchlean.data._samples import write_samples

    return _report(write_samples(out_dir, seed))
