"""Every op's curve, in each of its forms."""

from torchlean.ops._curved import curved_ops

CURVES = {name: op.curve_for(attributes) for name, (op, attributes) in curved_ops().items()}


def op_of(name):
    op, attributes = curved_ops()[name]
    return op.name, attributes
