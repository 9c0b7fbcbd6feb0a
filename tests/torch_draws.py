"""For each ATen op that `from_torch` knows, a function from a `Draw` to a random use of it.

A use is a function of tensors, and the shape of each.
"""

from functools import partial

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

aten = torch.ops.aten


class Use(nn.Module):
    """`function` of the inputs, and then of the `fixed` arguments."""

    def __init__(self, function, shapes, *fixed, **options):
        super().__init__()
        self.function, self.shapes, self.options = function, shapes, options
        self.fixed = fixed
        self.eval()

    def forward(self, *inputs):
        return self.function(*inputs, *self.fixed, **self.options)


def w(d, *shape):
    return torch.from_numpy(d.weights(*shape))


def maybe(d, *shape):
    return d.pick(None, w(d, *shape))


def indices(d, limit, *shape):
    return torch.from_numpy(d.random.integers(0, limit, shape))


def unary(function, *fixed):
    """Each of `fixed` is drawn by a function of the `Draw`."""
    return lambda d: Use(function, [d.shape()], *(draw(d) for draw in fixed))


def of_magnitudes(function):
    return unary(lambda x: function(x.abs()))


def matrix(function):
    return lambda d: Use(function, [(d.int(3, 5), 2 * d.int(2, 4))])


def pair(function, **options):
    def draw(d):
        shape = d.shape()
        other = shape if function in SAME_SHAPES else d.broadcasting_to(shape)
        return Use(function, [shape, other], **d.some(**{k: v(d) for k, v in options.items()}))

    return draw


def binary(function, **options):
    """The second operand may be a number."""
    return lambda d: d.pick(pair(function, **options), unary(function, number))(d)


def triple(function, **options):
    return lambda d: Use(function, [d.shape()] * 3, **{k: v(d) for k, v in options.items()})


def number(d):
    return d.scalar()


def size(d):
    return abs(d.scalar())


def as_floats(function):
    return lambda *inputs: function(*inputs).float()


def on_truths(function, count):
    return unary(lambda x: function(*(x > 0, x < 1)[:count]).float())


def along(function, **options):
    def draw(d):
        shape = d.shape()
        return Use(function, [shape], d.axis(shape), **d.some(**options))

    return draw


def reduction(function, **options):
    def draw(d):
        shape = d.shape()
        return Use(function, [shape], d.axes(shape), **d.some(keepdim=True, **options))

    return draw


def power(d):
    exponent = d.pick(
        d.pick(2, 3, 4, -1, -2, 0.5, -0.5), 2.1, 1.1, round(d.random.uniform(-4, 4), 2)
    )
    shape, gain = d.pick((1,), d.shape()), d.pick(1, 2.0**20, 2.0**-20)
    return Use(lambda x: (x.abs() * gain) ** exponent, [shape])


def product(function, left, right):
    def draw(d):
        sizes = {"b": d.int(1, 3), "m": d.int(1, 5), "k": d.length(), "n": d.int(1, 20)}
        shapes = [tuple(sizes[letter] for letter in side) for side in (left, right)]
        if sizes["k"] < 70 and d.flag():
            return Use(function, shapes)
        return Use(function, shapes[:1], w(d, *shapes[1]))

    return draw


def biased_product(function, left, right):
    def draw(d):
        bias, scales = w(d, 1), d.some(alpha=d.scalar(), beta=d.pick(0, d.scalar()))
        return product(partial(function, bias, **scales), left, right)(d)

    return draw


def linear(d):
    terms, outputs = d.length(), d.int(1, 20)
    shape = (*d.ints(d.int(0, 2), 1, 3), terms)
    return Use(F.linear, [shape], w(d, outputs, terms), maybe(d, outputs))


def conv(function, rank, transposed, d):
    kernel, groups = d.ints(rank, 1, 3), d.int(1, 2)
    inward, outward = d.int(1, d.pick(3, 30 // rank)), d.int(1, 3)
    channels = (groups * inward, outward) if transposed else (groups * outward, inward)
    stride, padding, dilation = d.ints(rank, 1, 3), d.ints(rank, 0, 2), d.ints(rank, 1, 2)
    extra = [d.int(0, step - 1) * transposed for step in stride]
    shape = (d.pick(1, 2, 17 if rank < 3 else 1), groups * inward, *d.ints(rank, 5, 8))
    weights = w(d, *channels, *kernel), maybe(d, groups * outward)
    if function is aten.convolution:
        return Use(
            function, [shape], *weights, stride, padding, dilation, transposed, extra, groups
        )
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    options |= (
        {"output_padding": extra} if transposed else d.pick({}, {"padding": "same", "stride": 1})
    )
    return Use(function, [shape], *weights, **options)


def pool(kind, rank, d):
    kernel = d.ints(rank, 1, d.pick(3, 12 // rank) if kind == "avg" else 3)
    options = d.some(
        stride=d.ints(rank, 1, 3), padding=[d.int(0, k // 2) for k in kernel], ceil_mode=True
    )
    options |= d.some(count_include_pad=False) if kind == "avg" else d.some(dilation=2)
    shape = (1, 2, *(2 * k + d.int(0, 4) for k in kernel))
    return Use(getattr(F, f"{kind}_pool{rank}d"), [shape], kernel, **options)


def adaptive(rank, d):
    longest = (900, 90, 24)[rank - 1]
    shape = (1, d.pick(1, 2), *d.ints(rank, *d.pick((1, 7), (longest // 2, longest))))
    return Use(getattr(F, f"adaptive_avg_pool{rank}d"), [shape], d.ints(rank, 1, 4))


def resize(mode, rank, d):
    shape = (1, d.pick(1, 2, 5), *d.ints(rank, 2, d.pick(5, (300, 70, 9)[rank - 1])))
    target = d.pick(
        {"size": [d.int(1, 3 * length) for length in shape[2:]]},
        {"scale_factor": [d.scale() for _ in range(rank)]},
        {"scale_factor": d.scale(), **d.some(recompute_scale_factor=True)},
        {"scale_factor": d.pick(1, 2) + 0.5 / max(shape)},
    )
    corners = {} if "nearest" in mode else d.some(align_corners=True)
    return Use(F.interpolate, [shape], mode=mode, **target, **corners)


def statistics(d, channels):
    return w(d, channels), w(d, channels).abs()


def batch_norm(d):
    shape = (2, *d.shape(1, 3))
    affine = maybe(d, shape[1]), maybe(d, shape[1])
    own = d.flag()
    known = (None, None) if own else statistics(d, shape[1])
    return Use(F.batch_norm, [shape], *known, *affine, own, eps=size(d) * 1e-4)


def layer_norm(d):
    shape = d.shape()
    last = shape[d.axis(shape) :]
    return Use(F.layer_norm, [shape], last, maybe(d, *last), maybe(d, *last), size(d) * 1e-5)


def group_norm(d):
    groups, each = d.ints(2, 1, 3)
    affine = maybe(d, groups * each), maybe(d, groups * each)
    return Use(F.group_norm, [(2, groups * each, d.length() + 1)], groups, *affine)


def instance_norm(d):
    return Use(F.instance_norm, [(2, 3, d.length() + 1)], weight=maybe(d, 3), bias=maybe(d, 3))


def filled(d, module):
    for parameter in module.parameters():
        parameter.data = w(d, *parameter.shape)
    return module.eval()


def recurrent(kind, d, **options):
    width, hidden = d.pick(d.int(1, 5), 300), d.int(2, d.pick(4, 40))
    options |= d.some(num_layers=2, bias=False, bidirectional=True, batch_first=True)
    if kind is nn.LSTM and not d.int(0, 4):
        options["proj_size"] = hidden - 1
    return Use(filled(d, kind(width, hidden, **options)), [(d.int(1, 3), d.int(1, 3), width)])


def attention(d):
    queries, keys, width = d.int(1, 3), d.pick(d.int(1, 6), d.int(20, 40), 600), d.int(1, 16)
    lead = d.pick((1, 2), (1,))  # only the first reaches the fused kernel
    mask = d.pick(None, w(d, queries, keys), indices(d, 4, queries, keys) > 0)
    options = d.some(is_causal=True) if mask is None else {"attn_mask": mask}
    shapes = [(*lead, queries, width), *[(*lead, keys, width)] * 2]
    return Use(F.scaled_dot_product_attention, shapes, **options, **d.some(scale=size(d)))


def encoder(d):
    options = d.some(activation="gelu", norm_first=True)
    layer = nn.TransformerEncoderLayer(8, 2, d.int(1, 40), batch_first=True, **options)
    return Use(filled(d, layer), [(1, d.int(1, 5), 8)])


def self_attention(d):
    layer = filled(d, nn.MultiheadAttention(8, 2, batch_first=d.flag()))
    use = Use(lambda x: layer(x, x, x, need_weights=wanted)[0], [(d.int(1, 4), d.int(1, 4), 8)])
    use.layer, wanted = layer, d.flag()
    return use


def padded(d, mode, rank):
    shape = (1, 2, *d.ints(rank, 3, 5))
    return Use(getattr(aten, f"{mode}_pad{rank}d"), [shape], d.ints(2 * rank, 0, 2))


def at_random_rows(function):
    return lambda d: Use(function, [(4, d.int(1, 5))], indices(d, 4, d.int(1, 5)))


def written_into(x):
    y = x.clone()
    y[1:3] = x[:1]
    return y


SAME_SHAPES = (F.huber_loss, F.mse_loss, F.smooth_l1_loss)
_PLAIN = (
    "abs ceil clone cos deg2rad detach erf exp flatten floor neg rad2deg reciprocal relu sgn "
    "sigmoid sign sin sinc square squeeze tanh alias_copy squeeze_copy diag_embed nansum"
)
DRAWS = {
    **{name: unary(getattr(torch, name)) for name in _PLAIN.split()},
    **{name: of_magnitudes(getattr(torch, name)) for name in ("log", "rsqrt", "sqrt")},
    **{name: unary(getattr(F, name)) for name in ("hardsigmoid", "hardswish", "mish", "silu")},
    **{name: unary(getattr(F, name), size) for name in ("hardshrink", "softshrink")},
    **{name: unary(getattr(torch, name), number) for name in ("clamp_max", "clamp_min")},
    **{name: binary(getattr(torch, name)) for name in ("div", "floor_divide", "mul", "remainder")},
    **{name: binary(getattr(torch, name), alpha=number) for name in ("add", "rsub", "sub")},
    **{name: pair(getattr(torch, name)) for name in ("maximum", "minimum")},
    **{
        name: binary(as_floats(getattr(torch, name)))
        for name in ("eq", "ge", "gt", "le", "lt", "ne")
    },
    **{
        name: on_truths(getattr(torch, name), 1 if "not" in name else 2)
        for kind in ("bitwise", "logical")
        for name in (f"{kind}_and", f"{kind}_or", f"{kind}_not")
    },
    **{name: reduction(getattr(torch, name)) for name in ("amax", "amin", "mean", "sum")},
    **{f"{n}.correction": reduction(getattr(torch, n)) for n in ("std", "var")},
    **{f"{name}.default": unary(getattr(torch, name)) for name in ("max", "min")},
    **{f"{n}.dim": along(lambda *a, n=n: getattr(torch, n)(*a)[0]) for n in ("max", "min")},
    **{n: along(as_floats(getattr(torch, n))) for n in ("all", "any", "argmax", "argmin")},
    **{name: along(getattr(torch, name)) for name in ("log_softmax", "softmax", "unsqueeze")},
    **{n: along(lambda *a, n=n: getattr(aten, n)(*a, False)) for n in ("_log_softmax", "_softmax")},
    **{name: unary(getattr(aten, name)) for name in ("_to_copy", "alias", "lift_fresh_copy")},
    **{
        name: unary(lambda x, name=name: getattr(aten, name)(x, 0.5, False))
        for name in ("alpha_dropout", "dropout", "feature_dropout")
    },
    **{name: triple(getattr(torch, name), value=number) for name in ("addcdiv", "addcmul")},
    **{f"conv{n}d": partial(conv, getattr(F, f"conv{n}d"), n, False) for n in (1, 2, 3)},
    **{
        f"conv_transpose{n}d": partial(conv, getattr(F, f"conv_transpose{n}d"), n, True)
        for n in (1, 2, 3)
    },
    **{f"{kind}_pool{n}d": partial(pool, kind, n) for kind in ("avg", "max") for n in (1, 2, 3)},
    **{f"adaptive_avg_pool{n}d": partial(adaptive, n) for n in (1, 2, 3)},
    **{f"upsample_nearest{n}d.vec": partial(resize, "nearest", n) for n in (1, 2, 3)},
    "upsample_bicubic2d.vec": partial(resize, "bicubic", 2),
    **{f"_upsample_nearest_exact{n}d.vec": partial(resize, "nearest-exact", n) for n in (1, 2, 3)},
    **{
        f"upsample_{mode}{n}d.vec": partial(resize, mode, n)
        for n, mode in enumerate(("linear", "bilinear", "trilinear"), 1)
    },
    **{
        f"{mode}_pad{n}d": partial(padded, mode=mode, rank=n)
        for mode in ("reflection", "replication")
        for n in (1, 2, 3)
    },
    "_chunk_cat": matrix(lambda x: torch._chunk_cat([x, x], 0, 2)),
    "_euclidean_dist": matrix(lambda x: aten._euclidean_dist(x[:2], x[2:])),
    # An update in place makes PyTorch rewrite the whole program in these.
    "_native_batch_norm_legit.no_stats": lambda d: Use(
        lambda x: F.batch_norm(x, None, None, training=True).neg_(), [(d.length() + 1, 3)]
    ),
    "_native_batch_norm_legit_no_training": lambda d: Use(
        lambda *given: F.batch_norm(*given).neg_(), [(2, 3)], *statistics(d, 3), w(d, 3), w(d, 3)
    ),
    "_prelu_kernel": unary(F.prelu, lambda d: w(d, 1)),
    "_reshape_alias": matrix(lambda x: aten._reshape_alias(x, [x.numel()], [1])),
    "_unsafe_index": at_random_rows(lambda x, at: aten._unsafe_index(x, [at])),
    "_unsafe_view": unary(lambda x: aten._unsafe_view(x, [-1])),
    "addmm": biased_product(torch.addmm, "mk", "kn"),
    "addr": biased_product(torch.addr, "m", "n"),
    "aminmax": along(lambda x, axis: torch.aminmax(x, dim=axis)),
    "baddbmm": biased_product(torch.baddbmm, "bmk", "bkn"),
    "batch_norm": batch_norm,
    "block_diag": matrix(lambda x: torch.block_diag(x, x[:1])),
    "bmm": product(torch.bmm, "bmk", "bkn"),
    "cat": along(lambda x, axis: torch.cat([x, -x], axis)),
    "channel_shuffle": matrix(lambda x: F.channel_shuffle(x[..., None], 2)),
    "chunk": along(lambda x, axis: x.chunk(3, axis)),
    "clamp": unary(torch.clamp, number, number),
    "constant_pad_nd": lambda d: Use(aten.constant_pad_nd, [(4, 5)], d.ints(4, -1, 2), d.scalar()),
    "contiguous": matrix(lambda x: x.t().contiguous()),
    "convolution": lambda d: conv(aten.convolution, d.int(1, 2), d.flag(), d),
    "copy": matrix(written_into),
    "cumsum": lambda d: Use(torch.cumsum, [(2, d.int(1, 60))], d.int(-2, 1)),
    "dot": product(torch.dot, "k", "k"),
    "elu": unary(aten.elu, number, lambda d: d.pick(1, size(d)), lambda d: d.pick(1, size(d))),
    "embedding": at_random_rows(lambda x, at: F.embedding(at, x)),
    "expand": unary(lambda x: x.expand(2, *x.shape)),
    "expand_as": unary(lambda x: x[:1].expand_as(x)),
    "expand_copy": unary(lambda x: torch.expand_copy(x, (2, *x.shape))),
    "fill": unary(lambda x, value: x + x.clone().fill_(value), number),
    "flip": lambda d: Use(torch.flip, [shape := d.shape()], d.axes(shape)),
    "gather": lambda d: Use(torch.gather, [(4, 5)], d.int(-2, 1), indices(d, 4, *d.ints(2, 1, 4))),
    "gelu": lambda d: Use(F.gelu, [d.shape()], **d.some(approximate="tanh")),
    "glu": matrix(F.glu),
    "group_norm": group_norm,
    "gru.input": partial(recurrent, nn.GRU),
    "hardtanh": unary(F.hardtanh, lambda d: -size(d), size),
    "huber_loss": pair(F.huber_loss, delta=size, reduction=lambda d: d.pick("none", "sum")),
    "im2col": matrix(lambda x: F.unfold(x[None, None], 2, padding=1)),
    "index": at_random_rows(lambda x, at: x[at - 2]),
    "index_select": at_random_rows(lambda x, at: x.index_select(0, at)),
    "instance_norm": instance_norm,
    "isnan": unary(as_floats(torch.isnan)),
    "layer_norm": layer_norm,
    "leaky_relu": unary(F.leaky_relu, number),
    "lerp": lambda d: d.pick(triple(torch.lerp)(d), Use(torch.lerp, [d.shape()] * 2, d.scalar())),
    "linalg_cross": lambda d: Use(torch.linalg.cross, [(d.int(1, 20), 3)] * 2),
    "linear": linear,
    "logit": unary(lambda x, eps: x.sigmoid().logit(eps), lambda d: d.pick(None, 1e-6, 0.1)),
    "lstm.input": partial(recurrent, nn.LSTM),
    "masked_fill": unary(lambda x, limit, value: x.masked_fill(x > limit, value), number, number),
    "matmul": product(torch.matmul, "bmk", "kn"),
    "mm": product(torch.mm, "mk", "kn"),
    "mse_loss": pair(F.mse_loss, reduction=lambda d: d.pick("none", "sum")),
    "mv": product(torch.mv, "mk", "k"),
    "narrow": matrix(lambda x: x.narrow(-1, -3, 2)),
    "pad": lambda d: Use(
        F.pad,
        [(1, 2, 4, 5)],
        d.ints(4, -1, 3),
        d.pick("constant", "reflect", "replicate", "circular"),
    ),
    "permute": lambda d: Use(torch.permute, [d.shape(3)], d.random.permutation(3).tolist()),
    "pixel_shuffle": lambda d: Use(F.pixel_shuffle, [(8, *d.ints(2, 1, 3))], 2),
    "pixel_unshuffle": lambda d: Use(F.pixel_unshuffle, [(d.int(1, 3), 4, 6)], 2),
    "pow": power,
    "repeat": lambda d: Use(torch.Tensor.repeat, [d.shape(1, 2)], d.ints(d.int(2, 3), 1, 3)),
    "reshape": unary(lambda x: x.reshape(-1, 1)),
    "rnn_relu.input": partial(recurrent, nn.RNN, nonlinearity="relu"),
    "rnn_tanh.input": partial(recurrent, nn.RNN),
    "rot90": lambda d: Use(torch.rot90, [d.shape(2)], d.int(-3, 3)),
    "scaled_dot_product_attention": attention,
    "select": along(lambda x, axis: x.select(axis, -1)),
    "select_scatter": matrix(lambda x: x.select_scatter(x[0], 0, -1)),
    "slice": lambda d: Use(aten.slice.Tensor, [(9,)], 0, d.int(-12, 3), d.int(5, 12), d.int(1, 3)),
    "slice_scatter": matrix(lambda x: x.slice_scatter(x[:, :2], 1, 0, 4, 2)),
    "smooth_l1_loss": pair(F.smooth_l1_loss, beta=size, reduction=lambda d: d.pick("none", "sum")),
    "softplus": unary(
        F.softplus, lambda d: d.pick(1, size(d)), lambda d: d.pick(20, 100, 50, 5, 0.5, 1e4)
    ),
    "split": lambda d: Use(torch.split, [(7, 2)], d.int(1, 8)),
    "split_with_sizes": matrix(lambda x: x.split([1, len(x) - 1])),
    "split_with_sizes_copy": matrix(lambda x: torch.split_with_sizes_copy(x, [1, len(x) - 1])),
    "stack": along(lambda x, axis: torch.stack([x, -x], axis)),
    "t": matrix(torch.t),
    "t_copy": matrix(torch.t_copy),
    "take": at_random_rows(torch.take),
    "threshold": unary(F.threshold, number, number),
    "to": unary(lambda x: (x > 0).to(torch.float32)),
    "transpose": along(lambda x, axis: x.transpose(0, axis)),
    "transpose_copy": along(lambda x, axis: torch.transpose_copy(x, 0, axis)),
    "tril": lambda d: Use(torch.tril, [d.shape(2)], d.int(-2, 2)),
    "triu": lambda d: Use(torch.triu, [d.shape(2)], d.int(-2, 2)),
    "unbind": matrix(lambda x: x.unbind(-1)),
    "unflatten": matrix(lambda x: x.unflatten(-1, (2, -1))),
    "unsafe_split": matrix(lambda x: x.unsafe_split(2)),
    "unsafe_split_with_sizes": matrix(lambda x: x.unsafe_split_with_sizes([1, len(x) - 1])),
    "unsqueeze_copy": along(torch.unsqueeze_copy),
    "vdot": product(torch.vdot, "k", "k"),
    "view.default": unary(lambda x: x.view(-1)),
    "where.Scalar": unary(lambda x, a, b: torch.where(x > 0, a, b), number, number),
    "where.ScalarOther": unary(lambda x, a: torch.where(x > a, x, a), number),
    "where.ScalarSelf": unary(lambda x, a: torch.where(x > a, a, x), number),
    "where.self": triple(lambda x, a, b: torch.where(x > 0, a, b)),
    "zero": unary(lambda x: x + x.clone().zero_()),
}
FUSED = {"encoder layer": encoder, "multi-head attention": self_attention}
"""Layers that PyTorch runs as one kernel when no gradient is wanted, but exports as many ops."""


def scattered(function, **options):
    def draw(d):
        places = torch.from_numpy(np.argsort(d.random.random((3, 5)))[:, :2])
        repeated = places if function is torch.scatter else indices(d, 5, 3, 4)
        return Use(lambda x, y: function(x, 1, repeated, y, **options), [(3, 5), (3, 4)])

    return draw


def put(d):
    rows, adds = torch.from_numpy(d.random.permutation(4)[:2]), d.flag()
    return Use(lambda x, y: x.index_put((rows,), y, adds), [(4, 3), d.pick((2, 3), (3,))])


def pooled_with_indices(rank, d):
    use = pool("max", rank, d)
    function = partial(use.function, return_indices=True)
    return Use(
        lambda *a, **k: [y.float() for y in function(*a, **k)],
        use.shapes,
        *use.fixed,
        **use.options,
    )


def unpooled(rank, d):
    pooling, unpooling = (getattr(F, f"max_{kind}{rank}d") for kind in ("pool", "unpool"))
    return Use(lambda x: unpooling(*pooling(x, 2, return_indices=True), 2), [(1, 1, *[4] * rank)])


def likelihood(shape):
    def draw(d):
        options = d.some(weight=w(d, 3).abs(), ignore_index=1, reduction=d.pick("none", "sum"))
        return Use(F.nll_loss, [shape], indices(d, 3, shape[0], *shape[2:]), **options)

    return draw


def norm(function):
    return lambda d: Use(
        function,
        [shape := d.shape()],
        d.pick(1, 2, 2, 3, 1.5, float("inf")),
        d.axes(shape),
        d.flag(),
    )


_FURTHER = "asinh atan cosh erfc exp2 expm1 frac nan_to_num sinh tan trunc"
DRAWS |= {
    **{name: unary(getattr(torch, name)) for name in _FURTHER.split()},
    **{name: of_magnitudes(getattr(torch, name)) for name in ("log10", "log1p", "log2")},
    **{n: unary(lambda x, n=n: getattr(torch, n)(x.sin())) for n in ("acos", "asin", "atanh")},
    **{f"{n}_mean.correction": reduction(getattr(torch, f"{n}_mean")) for n in ("std", "var")},
    **{f"max_pool{n}d_with_indices": partial(pooled_with_indices, n) for n in (1, 2, 3)},
    **{f"max_unpool{n}d": partial(unpooled, n) for n in (2, 3)},
    **{
        f"adaptive_max_pool{n}d": lambda d, n=n: Use(
            getattr(F, f"adaptive_max_pool{n}d"), [(1, 2, *d.ints(n, 1, 7))], d.ints(n, 1, 4)
        )
        for n in (1, 2, 3)
    },
    "acosh": unary(lambda x: (x.abs() + 1).acosh()),
    "bilinear": lambda d: Use(
        F.bilinear, [(2, 3), (2, n := d.int(1, 30))], w(d, 2, 3, n), maybe(d, 2)
    ),
    "celu": unary(F.celu, size),
    "col2im": lambda d: Use(F.fold, [(1, 8, 9)], 4, 2, **d.pick({}, {"padding": 1, "stride": 2})),
    "diagonal": lambda d: Use(torch.diagonal, [(3, 4, 5)], d.int(-2, 2), *d.pick((0, 1), (2, 0))),
    "fmod": binary(torch.fmod),
    "index_put": put,
    "linalg_vector_norm": norm(torch.linalg.vector_norm),
    "log_sigmoid": unary(F.logsigmoid),
    "logaddexp": pair(torch.logaddexp),
    "logical_xor": on_truths(torch.logical_xor, 2),
    "logsumexp": reduction(torch.logsumexp),
    "nll_loss2d_forward": likelihood((2, 3, 2, 4)),
    "nll_loss_forward": likelihood((9, 3)),
    "norm.ScalarOpt_dim": norm(aten.norm.ScalarOpt_dim),
    "prod": along(torch.prod, keepdim=True),
    "roll": lambda d: Use(
        torch.roll, [shape := d.shape()], d.int(-5, 5), d.pick([], d.axis(shape))
    ),
    "round.default": unary(torch.round),
    "rrelu": unary(F.rrelu),
    "scatter.src": scattered(torch.scatter),
    "scatter.value": lambda d: Use(torch.scatter, [(3, 5)], 1, indices(d, 5, 2, 2), d.scalar()),
    "scatter_add": scattered(torch.scatter_add),
    "scatter_reduce": lambda d: scattered(torch.scatter_reduce, reduce=d.pick("sum", "amax"))(d),
    "sort": lambda d: Use(lambda *a: torch.sort(*a)[0], [(3, 6)], d.int(-2, 1), d.flag()),
    "topk": lambda d: Use(
        lambda *a: torch.topk(*a)[0], [(3, 6)], d.int(1, 3), d.int(-2, 1), d.flag()
    ),
    "unfold": lambda d: Use(torch.Tensor.unfold, [(5, 6)], d.int(-2, 1), d.int(1, 4), d.int(1, 3)),
}
