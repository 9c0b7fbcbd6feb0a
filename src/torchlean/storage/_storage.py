"""A flat row-major buffer that behaves as a value."""

from torchlean._types import Array
from torchlean.storage._scalars import DType


class Storage:
    """The elements of a tensor."""

    device = "cpu"

    def __init__(self, elements: Array, dtype: DType) -> None:
        elements.setflags(write=False)
        self._flat, self.dtype = elements, dtype

    def _elements(self) -> Array:
        """Flat, read-only and never changed afterwards."""
        return self._flat


def adopt(elements: Array, dtype: DType) -> Storage:
    """The storage of `dtype` around a flat contiguous array that nobody will write to."""
    return Storage(elements, dtype)
