"""Reverse-mode differentiation. The tape knows no op by name."""

from collections.abc import Sequence

from torchlean._errors import InputError
from torchlean.ops._op import Attributes, Op, Use
from torchlean.ops._shapes import broadcast
from torchlean.runtime._functions import zeros
from torchlean.runtime._tensor import Tensor
from torchlean.storage._scalars import DType, is_discrete, type_name


class Tape:
    """The ops that depend on `inputs`, in order. Tensors are told apart by identity."""

    def __init__(self, primals: Sequence[Tensor]) -> None:
        for primal in primals:
            if is_discrete(primal.dtype):
                raise InputError(f"a tensor of {type_name(primal.dtype)} has no derivative")
        self.inputs = [primal._twin() for primal in primals]
        self.entries: list[tuple[Op, Use[Tensor]]] = []
        self._followed = set(map(id, self.inputs))

    def follows(self, operands: Sequence[Tensor], result: DType) -> bool:
        return not self._followed.isdisjoint(map(id, operands)) and not is_discrete(result)

    def record(self, op: Op, use: Use[Tensor]) -> None:
        if op.detaches:
            return
        self.entries.append((op, use))
        self._followed.add(id(use.result))

    def instead(self, op: Op, operands: Sequence[Tensor], attributes: Attributes) -> Tensor | None:
        return None if op.has_vjp else op.expand(operands, attributes)

    def reading(self, value: Tensor) -> None:
        """Told when Python takes the numbers out of a tensor."""

    def backward(
        self,
        outputs: Sequence[Tensor],
        seeds: Sequence[Tensor],
        *,
        last: bool = False,
        of: Sequence[Tensor] | None = None,
    ) -> list[Tensor]:
        """The cotangents `of` some tensors, by default the inputs.

        The `last` call frees each value once it has been used.
        """
        totals: dict[int, Tensor] = {}

        def add(target: Tensor, share: Tensor) -> None:
            key = id(target)
            totals[key] = totals[key] + share if key in totals else share

        for output, seed in zip(outputs, seeds, strict=True):
            add(output, seed.conj())
        entries = self.entries if last else list(self.entries)
        while entries:
            op, use = entries.pop()
            cotangent = totals.get(id(use.result)) if of else totals.pop(id(use.result), None)
            for position, operand in enumerate(use.operands):
                if cotangent is None or id(operand) not in self._followed:
                    continue
                share = op.vjp(use, position, cotangent)
                if share is not None:
                    add(operand, _fitted(share, operand))
        return [
            totals[id(item)].conj() if id(item) in totals else zeros(item.shape, dtype=item.dtype)
            for item in of or self.inputs
        ]


def _fitted(share: Tensor, operand: Tensor) -> Tensor:
    if share.shape == operand.shape:
        return share
    return share.expand(broadcast(share.shape, operand.shape))._summed_to(operand.shape)
