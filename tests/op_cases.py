"""Sample uses of every op."""

import numpy as np
import torch
from cases import Case, integers, normal, positive, same
from torch.nn import functional as F

import torchlean as tl

TIES = np.float32([[0, 1, 1, -2], [3, 3, 3, 3], [-1, 0, -0.0, -5]])
WIDE = normal(5, 37) * 6
GEOMETRY = {"stride": (2, 1), "padding": ((1, 1), (2, 2)), "dilation": (1, 2)}
POOL = {"kernel": (3, 2), "stride": (2, 1), "padding": ((1, 1), (0, 0)), "dilation": (1, 1)}


def op(name, **attributes):
    return lambda first, *rest: first._op(name, *rest, **attributes)


def gemm(swap_a, swap_b):
    ours = op("gemm", alpha=0.5, beta=-2.0, transpose_a=swap_a, transpose_b=swap_b)

    def theirs(a, b, c):
        return torch.addmm(c, a.T if swap_a else a, b.T if swap_b else b, alpha=0.5, beta=-2)

    a, b = normal(3, 4), normal(4, 5)
    return Case(ours, theirs, (a.T if swap_a else a, b.T if swap_b else b, normal(5)))


def in_complex(join):
    def loss(a, b):
        z = join(a, b)
        w = (z * z.conj().exp() + 2j) / (z + 5) @ z.mT
        return w.abs() + w.real * w.imag

    return loss


def through_codes(a):
    scale, zero = a._like(0.125), a._constant(3, np.dtype("int8"))
    return a._op("quantize", scale, zero)._op("dequantize", scale, zero) * a


def fake_quantized(a):
    return torch.fake_quantize_per_tensor_affine(a, 0.125, 3, -128, 127)


cube = tl.custom("cube", lambda x: x**3, lambda cotangent, x: [3 * x * x * cotangent])

OP_CASES = {
    "arithmetic": same(lambda a, b: -(a + b) * (a - b) / b, normal(2, 1, 19), positive(4, 1)),
    "numbers": same(lambda a: (1 - a) * 2 + 3 / a, positive(3)),
    "rank 0": same(lambda a, b: a * b + a.exp(), normal(), normal()),
    "float64": same(lambda a: (a @ a.T).tanh().erf().exp().log(), normal(3, 5).astype(float)),
    "promotion": same(lambda a, i: (a * i + (i > 1), i / 2, i * i - 7), normal(4), integers(5, 4)),
    "powers": same(lambda a, b: a**2 + a**3 + a**-1.5 + a**b + 2**b, positive(5), normal(5)),
    "remainder": same(lambda a, b: a % b + a.floor(), normal(9) * 5, positive(9)),
    "floor division": same(lambda a, i: (a * ((i - 5) // 3), i % 4), normal(9), integers(9, 9)),
    "abs and sign": same(lambda a: a.abs() + a.sign(), TIES),
    "roots": same(lambda a: a.sqrt() + a.rsqrt() + a.reciprocal(), positive(21)),
    "exp": same(lambda a: a.exp(), WIDE),
    "log": same(lambda a: a.log(), np.exp(WIDE)),
    "tanh": same(lambda a: a.tanh(), WIDE / 4),
    "erf": same(lambda a: a.erf(), WIDE / 4),
    "sin and cos": same(lambda a: a.sin() * a.cos(), WIDE),
    "sigmoid": same(lambda a: a.sigmoid(), WIDE),
    "relu": same(lambda a: a.relu(), TIES),
    "softplus": Case(op("softplus"), F.softplus, (WIDE,)),
    "gelu": Case(op("gelu", approximate="none"), F.gelu, (WIDE / 3,)),
    "gelu by tanh": Case(
        op("gelu", approximate="tanh"), lambda a: F.gelu(a, approximate="tanh"), (WIDE / 3,)
    ),
    "leaky relu": Case(op("leaky_relu", alpha=0.25), lambda a: F.leaky_relu(a, 0.25), (TIES,)),
    "elu": Case(op("elu", alpha=1.5), lambda a: F.elu(a, 1.5), (WIDE / 4,)),
    "interpolate": Case(
        op("interpolate", axis=2, rows=8, alpha=0.625, beta=-0.1875),
        lambda a: F.interpolate(a, 8, mode="linear"),
        (normal(2, 3, 5),),
    ),
    "interpolate cubically": Case(
        op("interpolate_cubically", axis=3, rows=8, alpha=0.625, beta=-0.1875, slope=-0.75),
        lambda a: F.interpolate(a, (3, 8), mode="bicubic"),
        (normal(1, 2, 3, 5),),
    ),
    "prelu": Case(op("prelu"), F.prelu, (WIDE, normal(37))),
    "round": Case(lambda a: a._op("round") * a, lambda a: a.round() * a, (np.round(WIDE * 2) / 2,)),
    **{
        name: Case(op(name), getattr(torch, name), (values,))
        for names, values in (
            ("atan asinh sinh cosh expm1", WIDE / 4),
            ("asin acos atanh log1p", np.tanh(WIDE / 12)),
            ("acosh", 1 + positive(21)),
        )
        for name in names.split()
    },
    "logsumexp": Case(op("logsumexp", axes=(1,)), lambda a: a.logsumexp(1, True), (WIDE,)),
    "bfloat16": Case(
        lambda a: a.to("float32")._op("round_to_bfloat16").detach().to(a.dtype) * a,
        lambda a: a.float().bfloat16().to(a.dtype).detach() * a,
        (WIDE,),
    ),
    "quantisers": Case(through_codes, lambda a: fake_quantized(a.detach()) * a, (WIDE,)),
    "clamp": same(lambda a: a.clamp(-1, 1), TIES),
    "extremes": same(lambda a, b: a.maximum(b) + 2 * a.minimum(b), TIES, TIES[0]),
    "comparisons": same(
        lambda a, b: a.where((a < b) | ~(a >= 3) & (a != b), b).masked_fill(a == 0, 7),
        TIES,
        TIES[0],
    ),
    "detach": same(lambda a: a * a.detach(), normal(3)),
    "cast": Case(lambda a: a.to("float64") * 3, lambda a: a.double() * 3, (normal(3),)),
    "complex": Case(
        in_complex(tl.complex), in_complex(torch.complex), (normal(2, 3), normal(2, 3))
    ),
    "complex parameter": same(
        lambda z: (z * z + z.conj()).abs().sum(), (normal(4) + 1j * normal(4)).astype("complex64")
    ),
    "matmul": same(lambda a, b: a @ b, normal(13, 70), normal(70, 83)),
    "matmul batched": same(lambda a, b: a @ b.mT, normal(3, 1, 2, 4), normal(2, 5, 4)),
    "matmul by a matrix": same(lambda a, b: a @ b, normal(3, 2, 4), normal(4, 5)),
    "matmul vectors": same(lambda a, v: (a @ v) @ a @ v, normal(3, 4), normal(4)),
    **{f"gemm {a} {b}": gemm(a, b) for a in (False, True) for b in (False, True)},
    "layout": same(
        lambda a: a.permute(2, 0, 1).reshape(4, -1).unsqueeze(0).expand(2, -1, -1).flatten(1),
        normal(2, 3, 4),
    ),
    "slices": same(lambda a: a[1:, None, ..., ::2] * a[0, -1, 1], normal(3, 4, 5)),
    "backwards": Case(lambda a: a[:, ::-1], lambda a: a.flip(1), (normal(2, 5),)),
    "split": same(lambda a: a.split([1, 4], 1)[1] * a.chunk(2, 1)[1].sum(), normal(2, 5)),
    "fixed indices": same(
        lambda a: (a[:, [[2, -1], [2, 0]]], a[[0, 1], :, [4, 4]]), normal(2, 3, 5)
    ),
    "computed indices": same(
        lambda a, i: (a[i], a[:, i - 3, i]), normal(3, 3, 4), integers(3, 2, 4)
    ),
    "gather": same(lambda a, i: a.gather(0, i), normal(3, 4), integers(3, 5, 4)),
    "cat and stack": Case(
        lambda a, b: tl.stack([tl.cat([a, b, a], 1)] * 2, -1),
        lambda a, b: torch.stack([torch.cat([a, b, a], 1)] * 2, -1),
        (normal(2, 3), normal(2, 1)),
    ),
    "sums": same(lambda a: (a.sum(), a.sum(0), a.sum((0, 2), True), a.sum(-1)), normal(5, 19, 35)),
    "means": same(lambda a: (a.mean(), a.mean(1), a.var(0), a.std()), normal(4, 5)),
    "max and min": Case(
        lambda a: (a.max(1), a.min(0), a.max()), lambda a: (a.amax(1), a.amin(0), a.amax()), (TIES,)
    ),
    "argmax": same(lambda a: (a * a.argmax(1, True), (a > 0).any(0), (a > 0).all(1)), TIES),
    "top k": Case(
        lambda a: a * a._op("top_k_mask", k=2),
        lambda a: a * torch.zeros_like(a).scatter(-1, a.topk(2).indices, 1),
        (normal(3, 5),),
    ),
    "softmax": same(lambda a: (a.softmax(-1), a.softmax(0)), WIDE),
    "log softmax": same(lambda a: (a.log_softmax(-1), a.log_softmax(0)), WIDE),
    "normalize rows": Case(
        op("normalize", axes=(1, 2), eps=1e-5),
        lambda a, w, b: F.layer_norm(a, (3, 7), w, b),
        (normal(4, 3, 7), normal(3, 7), normal(3, 7)),
    ),
    "normalize channels": Case(
        op("normalize", axes=(0, 2), eps=1e-5),
        lambda a, w, b: F.batch_norm(a, None, None, w[:, 0], b[:, 0], True),
        (normal(4, 3, 7), normal(3, 1), normal(3, 1)),
    ),
    "batch norm": Case(
        lambda a, w, b: a._op("batch_norm", w, b, w.detach(), b.detach(), eps=1e-5),
        lambda a, w, b: F.batch_norm(a, w.detach(), b.detach(), w, b),
        (normal(4, 3, 2), normal(3), positive(3)),
    ),
    "conv": Case(
        op("conv", groups=2, **GEOMETRY),
        lambda *operands: F.conv2d(*operands, (2, 1), (1, 2), (1, 2), 2),
        (normal(2, 4, 8, 6), normal(6, 2, 3, 2), normal(6)),
    ),
    "conv transpose": Case(
        op("conv_transpose", size=(8, 6), groups=2, **GEOMETRY),
        lambda *operands: F.conv_transpose2d(*operands, (2, 1), (1, 2), (1, 0), 2, (1, 2)),
        (normal(2, 6, 4, 8), normal(6, 2, 3, 2), normal(4)),
    ),
    "max pool": Case(
        op("max_pool", **POOL),
        lambda a: F.max_pool2d(a, (3, 2), (2, 1), (1, 0)),
        (np.round(normal(2, 3, 7, 6)),),
    ),
    "average pool": Case(
        op("avg_pool", **POOL),
        lambda a: F.avg_pool2d(a, (3, 2), (2, 1), (1, 0)),
        (normal(2, 3, 7, 6),),
    ),
    "uniform": Case(
        lambda a, key: a * tl.rand(5, 7, seed=key),
        lambda a, key: a * torch.from_dlpack(tl.rand(5, 7, seed=int(key))),
        (normal(5, 7), np.array(-(2**40) + 3)),
    ),
    "notes": Case(
        lambda a: [
            a._op("note_error", a, rank=1, roundings=3.0, constants=0.0) * 2,
            a._op("note_ceiling", a, limit=88.0)._op("note_uncovered", kernel_name="k") * 2,
            a.sign()._op("note_nan", a) + a._op("note_saturated"),
            a._op("note_twins")._op("note_signs")._op("note_is_nan", a) * 2,
        ],
        lambda a: [a * 2, a * 2, a.sign() + a, a * 2],
        (normal(2, 3),),
    ),
    "custom": Case(cube, lambda a: a**3, (normal(3),)),
}
