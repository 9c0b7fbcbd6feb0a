"""A function gives the same bits when called, compiled for the CPU, and built from CUDA source."""

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from scalar_programs import called, defined, operands, programs, same_bits

import torchlean as tl
from torchlean import floats
from torchlean.backends._generated._cuda import cuda_source
from torchlean.backends._generated._driver import compiled
from torchlean.backends._generated._kernel import PATIENCE, Unsupported
from torchlean.runtime._scalar._kernels import kernel_of
from torchlean.runtime._scalar._translate import Translator
from torchlean.storage._scalars import FLOAT32

dtypes = st.sampled_from(["float32", "float32", "float64"])


def fewer(share):
    return settings(max_examples=settings().max_examples // share)


def require_same_bits(source, dtype, device):
    function, columns = defined(source), operands(dtype)
    storages = [tl.tensor(column).storage for column in columns]
    kernel = kernel_of(function, storages, device)
    if isinstance(kernel, str):
        assert any(cause in kernel for cause in ("return a number", "too large", "too many"))
        reject()
    results, failed = kernel(storages, PATIENCE)
    done = np.ones(len(results), bool) if failed is None else ~failed
    assert same_bits(results._elements()[done], called(function, *columns[:, done]))
    return function, done


@fewer(2)
@given(programs, dtypes)
def test_on_the_cpu(source, dtype):
    require_same_bits(source, dtype, "cpu")


@fewer(4)
@given(programs, dtypes)
def test_from_cuda_source(cuda, source, dtype):
    require_same_bits(source, dtype, "cuda")


@fewer(10)
@given(programs)
def test_the_source_compiles_for_sm_90_without_contraction_or_flushing(source):
    pytest.importorskip("cuda.bindings")
    try:
        text = cuda_source(Translator(defined(source)).kernel(FLOAT32, 2))
    except Unsupported:
        reject()
    assert compiled(text, 90).startswith(b"\x7fELF")
    if "fmod" not in text:  # CUDA's own, which is exact, is made of such instructions
        assembly = compiled(text, 90, "PTX").decode()
        assert not [word for word in ("fma.", ".ftz", ".approx", "div.full") if word in assembly]


def test_nvrtc_would_contract_without_our_options(monkeypatch):
    pytest.importorskip("cuda.bindings")
    text = cuda_source(Translator(lambda x: x * x + 1).kernel(FLOAT32, 1))
    assert b"fma." not in compiled(text, 90, "PTX")
    monkeypatch.setattr("torchlean.backends._generated._driver.EXACT", ())
    assert b"fma." in compiled(text, 90, "PTX")


def test_a_configured_format_compiles_and_bad_source_is_one_error():
    pytest.importorskip("cuda.bindings")
    kernel = Translator(lambda x: -x / 3 + (0.1 if x < 1 else 2) * x).kernel(floats.binary128, 1)
    assert compiled(cuda_source(kernel), 90).startswith(b"\x7fELF")
    with pytest.raises(tl.InputError, match=r"NVRTC_ERROR_COMPILATION: .*undefined"):
        compiled("__global__ void f() { missing(); }", 90)


@pytest.mark.parametrize("widths", [(2, 1), (8, 23), (15, 112), (30, 12)])
def test_configured_formats_from_cuda_source(cuda, widths):
    dtype, random = floats.binary(*widths), np.random.default_rng(0)
    size = dtype._format.width
    patterns = [int.from_bytes(random.bytes(20)) % 2**size for _ in range(200)]
    pool = [*map(dtype.from_bits, patterns), *(dtype(x) / 3 for x in random.normal(size=200))]
    pool += [dtype(x) for x in ("0", "-0", "inf", "-inf", "nan", 1, -1)] * 10
    x, y = (random.choice(np.array(pool), 1500) for _ in range(2))

    def mixed(a, b):
        factor = 0.1 if a <= b else -3
        return a * factor if a == b or abs(b) < 1 else -(a - b)

    for function in (lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a / b, mixed):
        found = tl.zip(function, x, y, device="cuda").tolist()
        assert [item.bits for item in found] == [item.bits for item in map(function, x, y)]
