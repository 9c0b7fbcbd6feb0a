"""Tensor methods as functions, as PyTorch has them too: `exp(x)` is `x.exp()`."""

import inspect
from collections.abc import Callable
from typing import Any

from torchlean.runtime._functions import tensor
from torchlean.runtime._tensor import Tensor


def _function(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(input: Any, *arguments: Any, **options: Any) -> Tensor:
        return method(tensor(input), *arguments, **options)

    first, *others = inspect.signature(method).parameters.values()
    vars(function)["__signature__"] = inspect.Signature([first.replace(name="input"), *others])
    function.__name__ = function.__qualname__ = method.__name__
    function.__doc__ = f"As `Tensor.{method.__name__}`."
    return function


abs = _function(Tensor.abs)
argmax = _function(Tensor.argmax)
clamp = _function(Tensor.clamp)
cos = _function(Tensor.cos)
exp = _function(Tensor.exp)
flatten = _function(Tensor.flatten)
log = _function(Tensor.log)
log_softmax = _function(Tensor.log_softmax)
logsumexp = _function(Tensor.logsumexp)
matmul = _function(Tensor.matmul)
maximum = _function(Tensor.maximum)
mean = _function(Tensor.mean)
minimum = _function(Tensor.minimum)
norm = _function(Tensor.norm)
relu = _function(Tensor.relu)
sigmoid = _function(Tensor.sigmoid)
sin = _function(Tensor.sin)
softmax = _function(Tensor.softmax)
sqrt = _function(Tensor.sqrt)
sum = _function(Tensor.sum)
tanh = _function(Tensor.tanh)
tril = _function(Tensor.tril)
triu = _function(Tensor.triu)
