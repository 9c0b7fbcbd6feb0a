"""Each op's shape rule, meaning, derivative and facts."""

# Those that define ops. One is looked for in each in turn, so the commonest come first.
_MODULES = (
    *("_arithmetic", "_linalg", "_relu", "_layout", "_reductions", "_windows", "_spatial"),
    *("_normalization", "_pointwise", "_activations", "_elementary", "_selection"),
    *("_interpolation", "_transcendental", "_narrow", "_notes", "_random", "_custom"),
)
