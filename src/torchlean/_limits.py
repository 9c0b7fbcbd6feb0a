"""What a file may ask of us. docs/formats.md states each, and a test holds it to these."""

MAX_UNPACKED_BYTES = 2**30
MAX_DEPTH = 200
MAX_DIGITS = 1200  # enough to write any binary64 exactly
MAX_MAGNITUDE = 10**100
MAX_DISJUNCTS = 100_000
MAX_EXPANDED_COMPARISONS = 20_000_000
MAX_RANK = 32
MAX_SIZE = 2**31 - 1
MAX_NODES = 1_000_000
MAX_TIME_STEPS = 10_000
MAX_PATCH_ENDS = 10**8
MAX_QUESTIONED_OUTPUTS, MAX_COMPARED_CLASSES, MAX_REACH_STEPS = 1024, 128, 10_000
MAX_RESIZED = 2**16
MAX_DERIVED_ELEMENTS = 2**27
"""Of constants that reading an ONNX file computes, beyond a few copies of those that it stores."""
MAX_BOUNDED_ELEMENTS = 2**27
