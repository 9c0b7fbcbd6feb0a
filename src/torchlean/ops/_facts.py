"""What interval training needs to know of ops. No verdict rests on it."""

from collections.abc import Callable

from torchlean.ops._op import Attributes, Op, Use, V

_INCREASING = frozenset(
    {"add", "sum", "mean", "scatter_add", "overlap_add", "avg_pool", "max", "max_pool", "cast"}
    | {"relu", "sigmoid", "tanh", "softplus", "exp", "erf"}
    | {"maximum", "minimum", "clamp_min", "clamp_max"}
)
_DIRECTIONS = {"neg": (-1,), "sub": (1, -1), "where": (0, 1, 1)}
_PRODUCTS = frozenset({"mul", "matmul", "gemm", "conv", "conv_transpose"})
_WEIGHT_IS_TRANSPOSED: dict[str, Callable[[Attributes], bool | None]] = {
    "matmul": lambda _: False,
    "gemm": lambda given: None if given["transpose_a"] else given["transpose_b"],
}


def direction(op: Op, position: int) -> int:
    """1 if the result never falls as this operand rises, −1 if it never rises, and else 0."""
    if op.name in _DIRECTIONS:
        return _DIRECTIONS[op.name][position]
    return int(op.moves_only or op.name in _INCREASING)


def factors(op: Op) -> int:
    """The number of leading operands in each of which it is linear, or 0.

    Each result is then a sum of terms with one element of each, plus any operand after the second.
    The terms have one sign if the first two operands are positive.
    """
    return 2 if op.name in _PRODUCTS else int(op.name == "div")


def only_shifts(op: Op, use: Use[V], position: int) -> bool:
    """Whether the result is this operand, or its negation, plus the other operands."""
    return op.name in ("add", "sub", "neg") and use.operands[position].shape == use.result.shape


def keeps_differences(op: Op, use: Use[V]) -> bool:
    """Whether it only subtracts one number from each row."""
    return op.name == "log_softmax" and use.attributes["axis"] == use.result.ndim - 1


def dense_weight(op: Op, use: Use[V]) -> V | None:
    """The matrix (outputs, inputs), if the op applies one to each row of its first operand."""
    transposed = _WEIGHT_IS_TRANSPOSED.get(op.name, lambda _: None)(use.attributes)
    if transposed is None or (use.operands[0].ndim, use.operands[1].ndim) != (2, 2):
        return None
    weight, scale = use.operands[1], use.attributes.get("alpha", 1)
    weight = weight if transposed else weight.T
    return weight if scale == 1 else weight * scale
