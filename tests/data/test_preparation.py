from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.integrate import solve_ivp
from scipy.io import savemat
from workspace import output, refusal

import torchlean as tl
from torchlean.data._burgers import simulated

pytestmark = pytest.mark.usefixtures("empty_folder")


def test_burgers_agrees_with_finite_differences():
    (initial,), (final,) = simulated(1, 32, seed=1)
    step = 2 * np.pi / len(initial)

    def change(_, u):
        left, right = np.roll(u, 1), np.roll(u, -1)
        return (left**2 - right**2) / (4 * step) + 0.1 * (left - 2 * u + right) / step**2

    theirs = solve_ivp(change, (0, 1), initial, t_eval=[1], rtol=1e-7, atol=1e-9).y[:, 0]
    assert np.abs(theirs - final).max() < 1e-3 < 0.1 < np.abs(initial - final).max()


def test_burgers_from_a_matlab_file():
    a = np.arange(6)[:, None] * 100.0 + np.arange(16)
    savemat("b.mat", {"a": a, "u": -a})
    output("data burgers --mat b.mat --grid 4 --ntrain 4 --ntest 2 --out-dir .")
    x, y = (
        np.vstack([np.load(f"burgers_{p}_{side}.npy") for p in ("train", "test")]) for side in "Xy"
    )
    assert sorted(x.tolist()) == a[:, ::4].tolist() != x.tolist()
    assert (y == -x).all()
    assert "too few" in refusal("data burgers --mat b.mat")
    assert "exactly one of" in refusal("data burgers")
    savemat("b.mat", {"a": a})
    assert "no field 'u'" in refusal("data burgers --mat b.mat")
    Path("b.mat").write_text("nonsense" * 99)
    assert "not a MATLAB file" in refusal("data burgers --mat b.mat")


def test_an_image_folder():
    for name, mode, colour in [
        ("dog/a.PNG", "L", 51),
        ("cat/deep/b.bmp", "RGB", (255, 0, 0)),
        ("dog/c.png", "I;16", 0x3300),
    ]:
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new(mode, (9, 5), colour).save(Path("in", name))
    line = "data image-folder --input in --x-output o/x.npy --height 2 --width 3"
    output(f"{line} --labels-from-dirs --y-output o/y.npy")
    x = np.load("o/x.npy")
    assert (x.shape, x.dtype, np.load("o/y.npy").tolist()) == ((3, 3, 2, 3), "float32", [0, 1, 1])
    assert x[:, :, 0, 0] == pytest.approx(np.array([[1, 0, 0], [0.2] * 3, [0.2] * 3]))
    assert "(1, 3, 2, 3)" in output(f"{line} --ext png --limit 1")
    assert "no images" in refusal(f"{line} --ext gif")
    assert "go together" in refusal(f"{line} --labels-from-dirs")
    Path("in/broken.jpg").write_text("no picture")
    assert "broken.jpg: cannot be read as an image" in refusal(line)


def test_the_samples():
    output("data samples --out-dir .")
    first, second, y = tl.data.load_csv("small_regression.csv", ["x1", "x2", "y"]).T
    assert y == pytest.approx(0.7 * first - 0.4 * second + 0.5 * first * second, abs=1e-6)
    images, labels = (np.load(f"small_cifar10like_{side}.npy") for side in "Xy")
    squares = (images > 0.5).reshape(200, -1)
    assert (squares.sum(1) == 36).all()
    assert ((squares @ squares.T) == (labels[:, None] == labels)).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n", "at least one row"),
        ("a,b\n\n1\n", "line 3 has 1 cells"),
        ("a,b\n1,nan", "line 2, column b"),
    ],
)
def test_bad_tables(text, message):
    Path("t.csv").write_text(text)
    with pytest.raises(tl.InputError, match=f"t.csv: .*{message}"):
        tl.data.load_csv("t.csv")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([{}], "not an .npy file of numbers"),
        ([np.inf], "infinite"),
        ([[1.0]], "should be"),
        (["a"], "no real"),
    ],
)
def test_bad_arrays(values, message):
    np.save("a.npy", np.array(values))
    with pytest.raises(tl.InputError, match=message):
        tl.data.load_npy("a.npy", (None,))
