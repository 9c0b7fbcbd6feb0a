"""Generated CUDA source, built by the host's C++ compiler and run thread by thread."""

import ctypes
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import pytest

from torchlean.backends._generated._cuda import ENTRY

PRELUDE = """
#define __global__
#define __device__
#define __noinline__
#define BOTH(name) extern "C" { float name##f(float, float); double name(double, double); }
#define ONE(name) extern "C" { float name##f(float); double name(double); }
BOTH(fmod) BOTH(copysign) ONE(sqrt) ONE(fabs) ONE(floor)
extern "C" float fmaf(float, float, float);
static int __clz(unsigned x) { return __builtin_clz(x); }
static long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
static struct { int x; } blockIdx, threadIdx, blockDim = {3}, gridDim = {2};
extern "C" void become(int thread) { blockIdx.x = thread / 3; threadIdx.x = thread % 3; }
"""


@cache
def built(source):
    if shutil.which("g++") is None:
        pytest.skip("needs g++")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "kernel.so")
        flags = ["-O1", "-ffp-contract=off", "-shared", "-fPIC", "-x", "c++", "-", "-o", library]
        subprocess.run(["g++", *flags], input=PRELUDE + source, text=True, check=True)
        return ctypes.CDLL(str(library))


def launch(source, card, stream, count, words):
    library = built(source)
    for thread in range(6):
        library.become(thread)
        getattr(library, ENTRY)(*map(ctypes.c_uint64, words))
