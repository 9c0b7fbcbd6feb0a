"""Sample uses of every layer and loss."""

LAYER_CASES = {}
