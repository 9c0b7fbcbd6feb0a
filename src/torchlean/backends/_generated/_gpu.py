"""A kernel on the card. PyTorch owns the memory."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch

from torchlean._errors import InputError
from torchlean._types import Array, Shape
from torchlean.backends._aten._device import TORCH_TYPES, Device, OnDevice, download
from torchlean.backends._generated import _driver
from torchlean.backends._generated._cuda import cuda_source
from torchlean.backends._generated._kernel import COMPARISONS, PATIENCE, Kernel
from torchlean.backends._generated._wide import decoded, encoded, limbs
from torchlean.floats._float import is_format
from torchlean.ops._shapes import broadcast
from torchlean.storage._scalars import type_name
from torchlean.storage._storage import Storage, adopt

_OF_FORMATS = ("add", "sub", "mul", "div", "neg", "abs", *COMPARISONS)


class GpuKernel:
    """Numbers of a configured format live on the host, and visit the card as whole words."""

    def __init__(self, kernel: Kernel) -> None:
        self._source, self._may_fail = cuda_source(kernel), kernel.may_fail
        self._dtype: Any = kernel.dtype
        slots = (
            encoded([value], variable.dtype) if is_format(variable.dtype) else value.tobytes()
            for variable, value in kernel.constants.items()
        )
        self._constants = b"".join(slot + bytes(-len(slot) % 8) for slot in slots)

    def __call__(self, operands: Sequence[Storage], patience: int) -> tuple[Storage, Array | None]:
        device, count, dtype = Device("cuda"), len(operands[0]), self._dtype
        card, soft = device.handle, is_format(dtype)
        size, held = (4 * limbs(dtype), torch.uint8) if soft else (1, TORCH_TYPES[dtype])
        results = torch.zeros(count * size, dtype=held, device=card)
        failed = torch.ones(count * self._may_fail, dtype=torch.bool, device=card)
        inputs = [_uploaded(device, operand) for operand in operands]
        buffers = [
            device.upload(np.frombuffer(self._constants, np.uint8)),
            results,
            failed,
            *inputs,
        ]
        if count:
            stream = torch.cuda.current_stream(card).cuda_stream if card.type == "cuda" else 0
            words = [count, patience, *(buffer.data_ptr() for buffer in buffers)]
            _driver.launch(self._source, card.index or 0, stream, count, words)
        marks = download(failed) if self._may_fail else None
        if soft:
            return adopt(decoded(download(results).tobytes(), dtype), dtype), marks
        return OnDevice(results, dtype, device.name), marks


def run_in_format(op: str, operands: Sequence[Storage], shapes: Sequence[Shape]) -> Storage:
    """One op on tensors of a configured format."""
    dtype = next(item.dtype for item in operands if is_format(item.dtype))
    if op not in _OF_FORMATS:
        raise InputError(
            f"{op} is not available for {type_name(dtype)} on cuda, where a configured format has "
            "+, −, ×, ÷, negation, abs and comparisons"
        )
    arrays = (item._elements().reshape(shape) for item, shape in zip(operands, shapes, strict=True))
    spread = [adopt(np.broadcast_to(array, broadcast(*shapes)).ravel(), dtype) for array in arrays]
    return _single(op, dtype, len(operands))(spread, PATIENCE)[0]


@cache
def _single(op: str, dtype: Any, arity: int) -> GpuKernel:
    return GpuKernel(Kernel.of(op, dtype, arity))


def _uploaded(device: Device, storage: Storage) -> torch.Tensor:
    if is_format(storage.dtype):
        return device.upload(np.frombuffer(encoded(storage._elements(), storage.dtype), np.uint8))
    return device.tensor(storage, (len(storage),)).contiguous()
