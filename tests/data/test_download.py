"""Downloads, from a server on the loopback interface that these tests start."""

import functools
import hashlib
import http.server
import io
import json
import tarfile
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from workspace import number, output, refusal, torchlean

import torchlean as tl
from torchlean.data import _sources
from torchlean.data._public_sets import AUTO_MPG, CIFAR10, HOUSEHOLD_POWER

pytestmark = pytest.mark.usefixtures("empty_folder")

CARS = """\
18.0 8 307.0 130.0 3504. 12.0 70 1\t"a"
25 4 98 ? 2046. 19 71 1\t"b"
9 4 97 46 1835 20 82 2 "c"
"""


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/short/"):
            self.send_response(200)
            self.send_header("Content-Length", "100")
            self.end_headers()
            self.wfile.write(b"only this")
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Its URL. It serves the folder `served`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "served").mkdir()
    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def pack(source, members):
    path = Path("served", source.name)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, data in members.items():
            item = tarfile.TarInfo(name)
            item.size = len(data)
            archive.addfile(item, io.BytesIO(data))


def files():
    return {str(p) for p in Path().rglob("*") if p.is_file() and p.parts[0] != "served"}


def records(archive):
    images = archive["images"].transpose(0, 3, 1, 2).reshape(-1, 3072)
    return np.column_stack([archive["labels"], images]).tobytes()


def test_the_real_data_sets(data, mirror):
    sets = data / "datasets"
    train, test = (np.load(sets / f"cifar10/cifar10_{n}.npz") for n in ("train_2000", "test_100"))
    power = sets / "household_power/household_power_consumption.txt"
    stories = sets / "tinystories/tinystories_train_head.txt"
    pack(AUTO_MPG, {"auto-mpg.data": (sets / "auto_mpg/auto-mpg.data").read_bytes()})
    pack(HOUSEHOLD_POWER, {power.name: power.read_bytes()})
    pack(CIFAR10, {"c/data_batch_1.bin": records(train), "c/test_batch.bin": records(test)})
    Path("served/input.txt").write_bytes((sets / "tinyshakespeare/input.txt").read_bytes())
    Path("served/TinyStories-valid.txt").write_bytes(stories.read_bytes())
    line = f"data download --all --from {mirror} --household-power-stride 1"
    assert "205 hours give 181 windows" in torchlean(line)[2]
    status, _, warnings = torchlean(f"{line} --household-power-windows 150")
    assert (status, warnings) == (0, f"warning: this {CIFAR10.name} differs from the publisher's\n")

    cars = tl.data.load_csv("data/real/auto_mpg/auto_mpg.csv")
    assert cars.shape == (392, 8)
    assert cars[0, [0, 7]] == pytest.approx([1, (18 - 9) / (46.6 - 9)])
    images = np.load("data/real/cifar10/cifar10_train_X.npy")
    assert (np.rint(255 * images).transpose(0, 2, 3, 1) == train["images"][:200]).all()
    assert (np.load("data/real/cifar10/cifar10_test_y.npy") == test["labels"]).all()
    assert Path("data/real/text/tinystories_valid.txt").read_bytes() == stories.read_bytes()
    x, y = (np.load(f"data/real/household_power/household_power_{side}.npy") for side in "XY")
    assert x.shape == (150, 24, 1)
    assert (x[1:] == y[:-1]).all()
    minutes = np.genfromtxt(power, delimiter=";", skip_header=37, max_rows=23 * 60, usecols=2)
    assert np.corrcoef(minutes.reshape(23, 60).mean(1), x[0, 1:, 0])[0, 1] > 1 - 1e-9
    assert number("heldout_rmse_mpg", output("mlp --preset learn")) < 3.2


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("where", ["url", "folder", "file"])
def test_a_copy_may_be_packed_or_not(mirror, where, packed):
    if packed:
        pack(AUTO_MPG, {"auto-mpg.data": CARS})
    else:
        Path("served/auto-mpg.data").write_text(CARS)
    copy = {"url": mirror, "folder": ".", "file": next(Path("served").iterdir())}[where]
    output(f"data download --auto-mpg --root out --from {copy}")
    table = tl.data.load_csv("out/auto_mpg/auto_mpg.csv")
    assert table.tolist() == [[1, 1, 1, 1, 0, 0, 0, 1], [0, 0, 0, 0, 1, 1, 1, 0]]
    assert json.loads(Path("out/auto_mpg/auto_mpg.ranges.json").read_text())["ranges"]["y"] == [
        9,
        18,
    ]


def test_names_in_an_archive_never_reach_the_disk(mirror):
    pack(AUTO_MPG, {"../../auto-mpg.data": CARS, "../outside": "x"})
    output("data download --auto-mpg --root a/b/c --from served")
    assert files() == {f"a/b/c/auto_mpg/auto_mpg.{end}" for end in ("csv", "ranges.json")}


def test_an_hour_without_readings_is_in_no_window():
    hours = [f"{1 + h // 24}/1/2007;{h % 24:02}:00:00;{'?' if h == 3 else h};" for h in range(30)]
    Path(HOUSEHOLD_POWER.members[0]).write_text(
        "\r\n".join(["Date;Time;Global_active_power", *hours])
    )
    output(
        "data download --from . --household-power "
        "--household-power-windows 2 --household-power-stride 1"
    )
    x = np.load("data/real/household_power/household_power_X.npy")
    assert 29 * x[:, 0, 0] == pytest.approx([4, 5])


@pytest.mark.parametrize(
    ("flag", "source", "members", "message"),
    [
        ("--auto-mpg", AUTO_MPG, {"other": "x"}, "holds no auto-mpg.data"),
        ("--auto-mpg", AUTO_MPG, {"auto-mpg.data": "1 2 3"}, "line 1 has 3 of 8 numbers"),
        (
            "--auto-mpg",
            AUTO_MPG,
            {"auto-mpg.data": CARS.replace("98", "z").replace("?", "1")},
            "line 2: 'z'",
        ),
        ("--auto-mpg", AUTO_MPG, {"auto-mpg.data": CARS * 999}, "a member has over"),
        ("--cifar10", CIFAR10, {"data_batch_1.bin": b"\0" * 5}, "not made of CIFAR-10 records"),
        ("--cifar10", CIFAR10, {"data_batch_1.bin": b"\0" * 3073}, "200 images were asked for"),
    ],
)
def test_a_wrong_archive_makes_no_data(mirror, monkeypatch, flag, source, members, message):
    monkeypatch.setattr(_sources, "MAX_UNPACKED_BYTES", 10_000)
    pack(source, members)
    status, _, error = torchlean(f"data download {flag} --from served")
    assert status == 1
    assert message in error
    assert not files()


def test_failed_downloads_leave_nothing(mirror):
    assert "91 bytes did not arrive" in refusal(f"data download --auto-mpg --from {mirror}/short")
    assert "there is no auto+mpg.zip or" in refusal(f"data download --auto-mpg --from {mirror}")
    assert not files()
    Path("served", AUTO_MPG.name).write_text("<html>")
    assert "damaged archive" in refusal(f"data download --auto-mpg --from {mirror}")


def test_a_publishers_file_must_have_its_checksum(mirror):
    Path("served/f").write_text("text")
    source = _sources.Source(f"{mirror}/f", digest=("md5", hashlib.md5(b"text").hexdigest()))
    with pytest.raises(tl.InputError, match="only HTTPS"):
        _sources.downloaded(source, Path("raw"))
    _sources._download(source, Path("raw/f"))
    Path("served/f").write_text("other")
    with pytest.raises(tl.InputError, match="checksum"):
        _sources._download(source, Path("raw/f"))
    assert (files(), Path("raw/f").read_text()) == ({"raw/f"}, "text")
    kept = source._replace(url=source.url.replace("http:", "https:"))
    assert _sources.obtain(kept, Path("raw"), None) == {"f": b"text"}


def test_a_data_set_must_be_named():
    assert "Name a data set" in refusal("data download")
