"""The launch, through NVIDIA's real bindings to a mock driver."""

import os
import shutil
import subprocess
import sys

import pytest

MOCK = r"""
#include <stdio.h>
#include <string.h>
typedef unsigned n;
static int nothing() { return 0; }
static int handle(void** made) { *made = (void*)8; return 0; }
static int number(int* made) { *made = 0; return 0; }
static int capability(int* made, int which) { *made = which == 75 ? 9 : 0; return 0; }
static int load(void** made, char* code) { return memcmp(code + 1, "ELF", 3) ? 200 : handle(made); }
static int launch(void* f, n blocks, n y, n z, n threads, n v, n w, n m, void* s, long** given) {
  printf("%u blocks of %u on %ld: %ld %ld\n", blocks, threads, (long)s, *given[0], *given[1]);
  return *given[1] ? 0 : 700;
}
int cuGetProcAddress_v2(const char* name, void** found) {
#define WHEN(wanted, function) !strcmp(name, wanted) ? (void*)function :
  *found = WHEN("cuDeviceGet", number) WHEN("cuDeviceGetAttribute", capability)
    WHEN("cuDevicePrimaryCtxRetain", handle) WHEN("cuModuleGetFunction", handle)
    WHEN("cuModuleLoadData", load) WHEN("cuLaunchKernel", launch) (void*)nothing;
  return 0;
}
"""
SCRIPT = """
import ctypes, sys
ctypes.CDLL(sys.argv[1])
from torchlean.backends._generated._driver import launch
source = 'extern "C" __global__ void torchlean_kernel(long long a, long long b) {}'
launch(source, 0, 5, 300, [300, 2**40])
launch(source, 0, 0, 10**9, [7, 0])
"""


def test_arguments_and_errors_cross_the_bindings(tmp_path):
    pytest.importorskip("cuda.bindings")
    if shutil.which("gcc") is None:
        pytest.skip("needs gcc")
    library = tmp_path / "libcuda.so.1"
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-x", "c", "-", "-o", library]
    subprocess.run(["gcc", *flags], input=MOCK, text=True, check=True)
    settings = os.environ | {"CUDA_PYTHON_DISABLE_MAJOR_VERSION_WARNING": "1"}
    command = [sys.executable, "-c", SCRIPT, library]
    done = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert done.stderr.endswith("cuLaunchKernel failed with CUDA_ERROR_ILLEGAL_ADDRESS\n")
    assert done.stdout == f"3 blocks of 128 on 5: 300 {2**40}\n65536 blocks of 128 on 0: 7 0\n"
