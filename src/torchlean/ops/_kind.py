"""The kinds of op. Each has one rule in `relaxation`, which any op of that kind gets."""

from enum import Enum, auto


class Kind(Enum):
    # Sums of products with constants, unless both factors are computed.
    LAYOUT = auto()
    GATHER = auto()
    SIGNED_SUM = auto()
    SUMMATION = auto()
    PRODUCT = auto()
    QUOTIENT = auto()
    MATRIX_PRODUCT = auto()
    SCALED_MATRIX_PRODUCT = auto()
    CONVOLUTION = auto()
    TRANSPOSED_CONVOLUTION = auto()
    WINDOW_MEAN = auto()
    FIXED_NORM = auto()
    INTERPOLATION = auto()

    # Choices among the operands, which never round.
    RELU = auto()
    GATE = auto()
    MAGNITUDE = auto()
    LARGER = auto()
    SMALLER = auto()
    LARGEST = auto()
    WINDOW_LARGEST = auto()
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    CHOICE = auto()
    CAST = auto()

    # Steps, whose results are whole numbers or jump with one.
    FLOOR = auto()
    NEAREST = auto()
    FLOOR_QUOTIENT = auto()
    REMAINDER = auto()
    POSITION_OF_LARGEST = auto()
    TOP_K = auto()

    # Conversions to the types that models are shipped in.
    BFLOAT16 = auto()
    QUANTIZE = auto()
    DEQUANTIZE = auto()

    # Functions with an error budget, and what is made of them.
    CURVE = auto()
    POWER = auto()
    LEAKY_RELU = auto()
    PARAMETRIC_RELU = auto()
    ELU = auto()
    SOFTMAX = auto()
    LOG_SOFTMAX = auto()
    LOG_SUM_EXP = auto()
    NORM = auto()

    # Notes.
    KERNEL_ERROR = auto()
    CEILING = auto()
    UNCOVERED = auto()
    SAME_IF_FINITE = auto()
