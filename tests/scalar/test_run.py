import functools
import math
import os
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from scalar_programs import called, operands, same_bits

import torchlean as tl
from torchlean import floats, nn
from torchlean.runtime._scalar import _kernels, _numbers

X = tl.tensor([-2.0, 1.0, 3.0])
SCALE = 0.3
TABLE = {"weights": np.float32([0.5, -0.25, 3]), "mode": "steep"}


def horner(x, coefficients=(1.0, -0.5, 0.1)):
    total = 0
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


def recurrence(x, steps):
    return 1.0 if steps == 0 else recurrence(x, steps - 1) * x / steps + 1


def from_one(x, steps):
    if steps == 1:
        return x
    before = from_one(x, steps - 1)
    return before * 0.5 if before > 4 else before * before + x


def fibonacci(x, n):
    return x if n < 2 else fibonacci(x, n - 1) + fibonacci(x, n - 2) / 2


def accumulating(x, n):
    return x if n == 0 else accumulating(x * 0.9 + 1, n - 1)


def escape_time(c):
    z, count = c, 0
    while abs(z) <= 2 and count < 200:
        z = z * z + c
        count += 1
    return count // 2 + count % 3


def indexed(x):
    weights = TABLE["weights"]
    for i in range(len(weights)):
        if TABLE["mode"] == "flat" or weights[i] < 0:
            continue
        x = x * weights[i] + i
    return x


def many_branches(x):
    for _ in range(30):
        x = x * 1.5 if x < 1 else x - 0.75
    return x


class Affine:
    slope = 1.5

    def apply(self, x, *, shift=None):
        return x * self.slope if shift is None else x * self.slope + shift


EVERYWHERE = {
    "square": lambda x: x * x,
    "branch": lambda x: 0 if x < 0 else x * x,
    "global": lambda x: x * SCALE,
    "Python floats are doubles": lambda x: (0.1 if x > 0 else 0.7) * 3.3 - 0.33 + x * 0,
    "horner": horner,
    "keywords": lambda x: horner(coefficients=[2, x, 0.3], x=x),
    "partial": functools.partial(horner, coefficients=(3, 2)),
    "method": Affine().apply,
    "recurrence": lambda x: recurrence(x, 50),
    "recurrence from one": lambda x: from_one(x, 20),
    "two calls": lambda x: fibonacci(x, 7),
    "changing argument": lambda x: accumulating(x, 12),
    "while": escape_time,
    "indexed": indexed,
    "2^30 paths": many_branches,
    "builtins": lambda x: max(min(x, 2), -1.5, x / 4) + np.sqrt(abs(x)) + np.floor(x),
    "remainders": lambda x: x % 0.3 + x // -1.5,
    "truth as a number": lambda x: x * (x > 0) + (not x),
    "wider inside": lambda x: np.float32(float(x) * 0.1 + math.sqrt(abs(x))) * x,
    "a builtin itself": np.sqrt,
}
ON_THE_CPU = {
    "power": lambda x: x**2 + abs(x) ** 0.3,
    "libm": lambda x: math.tanh(x) + math.atan(x) if x == x else x,
}


def is_compiled(function, x):
    return not isinstance(_kernels.kernel_of(function, [tl.tensor(x).storage], "cpu"), str)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", EVERYWHERE | ON_THE_CPU)
def test_compiled_functions_give_the_bits_of_a_call(name, dtype):
    function, x = (EVERYWHERE | ON_THE_CPU)[name], operands(dtype)[0]
    assert is_compiled(function, x)
    assert same_bits(tl.run(function, x.reshape(7, 43)), called(function, x).reshape(7, 43))


@pytest.mark.parametrize("name", EVERYWHERE)
def test_and_so_do_they_on_a_gpu(cuda, name):
    function, x = EVERYWHERE[name], operands("float32")[0]
    result = tl.run(function, x, device="gpu")
    assert result.device == "cuda"
    assert same_bits(result, called(function, x))


def test_a_recurrence_becomes_a_loop_deeper_than_python_goes():
    limit = sys.getrecursionlimit()
    found = tl.run(lambda x: recurrence(x, 5 * limit), [0.5])
    total = 1.0
    for steps in range(1, 5 * limit + 1):
        total = total * np.float32(0.5) / steps + 1
    assert (found.item(), sys.getrecursionlimit()) == (total, limit)


def test_result_types_follow_from_the_function():
    assert tl.run(lambda v: v > 0, X).tolist() == [False, True, True]
    assert tl.run(lambda v: 1, X).dtype == tl.run(lambda v: round(v), X).dtype == np.float32
    assert tl.run(lambda v: v * np.float64(2), X).dtype == np.float64
    assert tl.run(lambda v: np.float64(v) if v > 2 else v, X).dtype == np.float64
    assert tl.run(lambda v: v * 2, [1, 2]).dtype == np.int64
    assert tl.run(lambda v: int(v) / 2, [1, 2]).tolist() == [0.5, 1]
    assert tl.run(lambda v: v + 1, np.zeros((0, 2), "f4")).shape == (0, 2)
    assert tl.run(lambda v: v + 1, 2.0).tolist() == 3


def test_what_cannot_be_compiled_is_called():
    seen = []

    def noting(v):
        if isinstance(v, np.float32):
            seen.append(v)
        return sum([v for _ in range(3)]) + np.exp(v)

    assert not is_compiled(noting, X)
    found = tl.run(noting, X)
    assert seen == [-2, 1, 3]
    assert same_bits(found, called(noting, X.numpy()))
    assert tl.run(lambda v: v / 3, [Fraction(1)]).item() == Fraction(1, 3)
    assert tl.run(lambda v: v.sqrt() if v > 1 else v, [Decimal(4), Decimal(1)]).tolist() == [2, 1]


def test_exceptions_and_large_integers_behave_as_in_a_call():
    def guarded(v):
        assert v < 3, "too large"
        return v

    def caught(v):
        try:
            return 1 / float(v - 1)
        except ZeroDivisionError:
            return 7

    def growing(v):
        n = 1
        for _ in range(80):
            n = n * 3 if v > 2 else n
        return n % 1000

    with pytest.raises(ValueError, match=r"math domain|nonnegative"):
        tl.run(lambda v: math.sqrt(v), X)
    with pytest.raises(AssertionError, match="too large"):
        tl.run(guarded, X)
    for function in (caught, growing):
        assert is_compiled(function, X)
        assert same_bits(tl.run(function, X), called(function, X.numpy()))
    with pytest.raises(tl.InputError, match="must return a number, not a tuple"):
        tl.run(lambda v: (v, v), X)


def test_a_loop_that_never_ends_on_edge_values():
    def doubled(v):
        while v < 100:
            v = v * 2
        return v

    assert is_compiled(doubled, [1.0])
    assert tl.run(doubled, [1.0, 3.0]).tolist() == [128, 192]


def test_captured_values_are_read_at_each_call(monkeypatch):
    box, weights, offset = Affine(), [1.0, 2.0], tl.tensor([5.0, 6.0])

    def function(v):
        return box.apply(v) * weights[-1] + SCALE + offset[1] + horner(v)

    def require_fresh():
        assert is_compiled(function, X)
        assert same_bits(tl.run(function, X), np.float32([function(v) for v in X.numpy()]))

    require_fresh()
    for change in (
        lambda: setattr(box, "slope", -4),
        lambda: weights.append(0.1),
        lambda: monkeypatch.setitem(globals(), "SCALE", np.float32(9)),
        lambda: monkeypatch.setattr(horner, "__defaults__", ((1, 1),)),
        lambda: monkeypatch.setattr(Affine, "apply", lambda self, x: -x),
    ):
        change()
        require_fresh()
    offset = offset * 2
    require_fresh()
    zeros = [tl.run(lambda v, z=z: v * z, [1.0]).numpy().view("u4")[0] for z in (0.0, -0.0)]
    assert zeros == [0, 2**31]


def test_a_function_made_anew_is_translated_once(monkeypatch):
    made, translator = [], _kernels.Translator
    monkeypatch.setattr(_kernels, "Translator", lambda f: made.append(f) or translator(f))
    for scale in (2.0, 2.0, 3.0, 2.0):
        assert tl.run((lambda k: lambda v: v * k)(scale), X)[2].item() == 3 * scale
    assert len(made) == 2


def test_a_wrong_translation_is_an_error(monkeypatch):
    monkeypatch.setitem(_numbers._RELATIONS, "<=", "less")
    with pytest.raises(tl.InputError, match=r"differs from the function: at \(0.37\) it gives 2"):
        tl.run(lambda v: 1 if v <= 0.37 else 2, X)


def test_whole_tensor_functions():
    matrix, model = tl.tensor([[1.0, 2], [3, 4], [5, 6]]), nn.Linear(3, 2)
    assert tl.run(lambda v: v.sum(), X).tolist() == 2
    assert tl.run(lambda v: (v * v).sum() / len(v), X).item() == np.float32(14) / 3
    assert tl.run(lambda v: v @ matrix, X).tolist() == [16, 18]
    assert tl.run(lambda v: X * v, X).tolist() == tl.run(lambda v: v * X, X).tolist() == [4, 1, 9]
    assert tl.run(lambda v: v[1:] if v.sum() > 0 else v, X).shape == (2,)
    assert tl.run(np.cumsum, X).tolist() == [-2, -1, 2]
    assert tl.run(model, X).tolist() == model(X).tolist()


def test_an_annotation_decides_where_the_body_would_mislead():
    def whole(v: tl.Tensor):
        return isinstance(v, tl.Tensor)

    def each(v: float):
        return 0 if np.clip(v, 0, 2) < 1 else v

    assert tl.run(whole, X).tolist() is True
    assert tl.run(each, X).tolist() == [0, 1, 3]


def test_zip():
    assert tl.zip(lambda a, b: a * b + 1, X, [1.0, 2.0, 3.0]).tolist() == [-1, 3, 10]
    assert tl.zip(math.hypot, [3.0], [4.0]).tolist() == [5]
    assert tl.zip(max, [1, 5], [2, 2]).tolist() == [2, 5]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tl.zip(max, X, X[:1]), r"shapes \[3\] and \[1\] differ"),
        (lambda: tl.zip(max, X, X.to("float64")), "types float32 and float64 differ"),
        (lambda: tl.run(X, abs), "must be a function"),
        (lambda: tl.run(3, X), "must be a function"),
        (lambda: tl.run(abs, X, device="rocm"), "no maintained runtime profile"),
        (lambda: tl.run(abs, X, device="banana"), "unknown device banana"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(tl.InputError, match=message):
        call()


def test_a_missing_card_is_an_error():
    import torch

    if torch.cuda.is_available():
        pytest.skip("there is a card")
    for x in (X, [Fraction(1)]):
        with pytest.raises(tl.InputError, match="CUDA is unavailable"):
            tl.run(abs, x, device="cuda")


def test_errors_on_a_gpu_point_at_the_line(cuda):
    def unsupported(v):
        doubled = v * 2
        return np.exp(doubled)

    line = unsupported.__code__.co_firstlineno + 2
    with pytest.raises(tl.InputError, match=rf"test_run.py:{line}: `return np.exp.*calling exp"):
        tl.run(unsupported, X, device="cuda")
    with pytest.raises(tl.InputError, match=r"test_run.py:\d+: .*pow .*write a product"):
        tl.run(lambda v: v**2, X, device="cuda")
    with pytest.raises(tl.InputError, match="element 1, where the function raises ZeroDivision"):
        tl.run(lambda v: 1 / float(v - 1), X, device="cuda")


def test_a_type_with_no_encoding_falls_back_with_a_warning(cuda):
    with pytest.warns(UserWarning, match="Fraction has no encoding on cuda"):
        result = tl.run(lambda v: v * v / 3, [Fraction(1, 2)], device="cuda", grad=True)
    assert (result.device, result.value.item()) == ("cpu", Fraction(1, 12))
    assert result.backward().item() == Fraction(1, 3)
    with pytest.warns(UserWarning, match="Decimal has no encoding on cuda"):
        assert tl.zip(max, [Decimal(1)], [Decimal(2)], device="cuda").dtype is Decimal


def test_binary128_keeps_what_binary64_loses():
    x = tl.tensor([3, 5, 1 + Fraction(1, 2**100)], floats.binary128)
    assert tl.run(lambda v: v * v, x).tolist()[:2] == [9, 25]
    assert tl.run(lambda v: v - 1, x).tolist()[2] == 2.0**-100
    assert tl.run(lambda v: v - 1, x.to("float64")).tolist()[2] == 0


def test_the_repl_and_the_disk_cache(tmp_path):
    script = (
        "import torchlean as tl, torchlean._llvm as llvm\n"
        "plain = llvm.optimized\n"
        "llvm.optimized = lambda *given: print('compiling') or plain(*given)\n"
        "def f(v):\n    return 0.0 if v < 0 else v * v\n\n"
        "print(tl.run(f, [-2.0, 3.0]).tolist())\n"
    )

    def session(folder):
        settings = os.environ | {"TORCHLEAN_CACHE_DIR": str(folder)}
        command = [sys.executable, "-q", "-i"]
        run = subprocess.run(command, input=script, env=settings, capture_output=True, text=True)
        assert run.stdout.endswith("[0.0, 9.0]\n"), run.stderr
        return "compiling" in run.stdout

    assert [session(tmp_path), session(tmp_path)] == [True, False]
    (stored,) = tmp_path.glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-9] + bytes(8) + b"!")
    assert session(tmp_path)
    assert session(stored)  # a file, where no folder can be made
