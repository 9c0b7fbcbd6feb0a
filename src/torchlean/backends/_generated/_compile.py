"""From a kernel to its code for a device. Each compiler is imported when first needed."""

from torchlean.backends._generated._kernel import Compiled, Kernel, Unsupported
from torchlean.floats._float import is_format
from torchlean.storage._scalars import FLOAT32, FLOAT64, DType, same_type


def has_kernels(dtype: DType, device: str) -> bool:
    native = same_type(dtype, FLOAT32) or same_type(dtype, FLOAT64)
    return native or (device == "cuda" and is_format(dtype))


def compile_kernel(kernel: Kernel, device: str) -> Compiled:
    if device == "cuda":
        from torchlean.backends._generated._gpu import GpuKernel

        return GpuKernel(kernel)
    if any(is_format(variable.dtype) for variable in kernel.variables()):
        raise Unsupported("configured formats are not compiled for the CPU")
    from torchlean.backends._generated._cpu import CpuKernel

    return CpuKernel(kernel)
