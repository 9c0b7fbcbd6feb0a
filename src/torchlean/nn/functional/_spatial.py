"""Convolution and pooling, with the rank in the name."""

import inspect
from collections.abc import Callable
from typing import Any

from torchlean.nn._checks import per_axis, require
from torchlean.nn._convolution import conv, conv_transpose
from torchlean.nn._pooling import adaptive_avg_pool, avg_pool, max_pool
from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor


def _of_rank(general: Callable[..., Tensor], rank: int) -> Callable[..., Tensor]:
    """The second argument of `general` tells it the rank: a weight, or sizes."""
    name, signature = f"{general.__name__}{rank}d", inspect.signature(general)
    second = list(signature.parameters)[1]

    def function(*arguments: Any, **options: Any) -> Tensor:
        given = signature.bind(*arguments, **options).arguments
        x = tensor(given.pop("input"))
        problem = f"it needs {rank} axes after the channels, not shape {list(x.shape)}"
        require(name, x.ndim - rank in (1, 2), problem)
        if second == "weight":
            shape = tensor(given[second]).shape
            require(name, len(shape) == rank + 2, f"a weight of shape {list(shape)} does not fit")
        else:
            given[second] = per_axis(name, second, given[second], rank)
        return general(x, **given)

    vars(function)["__signature__"] = signature
    function.__name__ = function.__qualname__ = name
    function.__doc__ = general.__doc__
    return function


conv1d = _of_rank(conv, 1)
conv2d = _of_rank(conv, 2)
conv3d = _of_rank(conv, 3)
conv_transpose1d = _of_rank(conv_transpose, 1)
conv_transpose2d = _of_rank(conv_transpose, 2)
conv_transpose3d = _of_rank(conv_transpose, 3)
max_pool1d = _of_rank(max_pool, 1)
max_pool2d = _of_rank(max_pool, 2)
max_pool3d = _of_rank(max_pool, 3)
avg_pool1d = _of_rank(avg_pool, 1)
avg_pool2d = _of_rank(avg_pool, 2)
avg_pool3d = _of_rank(avg_pool, 3)
adaptive_avg_pool1d = _of_rank(adaptive_avg_pool, 1)
adaptive_avg_pool2d = _of_rank(adaptive_avg_pool, 2)
adaptive_avg_pool3d = _of_rank(adaptive_avg_pool, 3)
