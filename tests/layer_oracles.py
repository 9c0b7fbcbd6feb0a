"""Plain PyTorch versions of what PyTorch lacks. `w` holds weights by our names."""

import math

import torch
from torch.nn import functional as F


def dense(w, name, x):
    return F.linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))


def masked_softmax(x, mask):
    weights = x.exp() * mask
    return weights / (weights.sum(-1, True) + ~mask.any(-1, True))


def smooth_max(x, beta):
    return (F.pad(beta * x, (1, 1), value=-math.inf).unfold(-1, 3, 2)).logsumexp(-1) / beta


def conv4d(x, w):
    steps = range(x.shape[2] - w.shape[2] + 1)
    taps = range(w.shape[2])
    return torch.stack([sum(F.conv3d(x[:, :, t + k], w[:, :, k]) for k in taps) for t in steps], 2)


def gru(w, x):
    (xr, xz, xn), h, outputs = dense_gates(w, "ih", x), torch.zeros(x.shape[1], 3), []
    for t in range(len(x)):
        hr, hz, _ = dense_gates(w, "hh", h)
        r, z = (xr[t] + hr).sigmoid(), (xz[t] + hz).sigmoid()
        h = (1 - z) * (xn[t] + dense_gates(w, "hh", r * h)[2]).tanh() + z * h
        outputs.append(h)
    return torch.stack(outputs), h[None]


def dense_gates(w, name, x):
    return F.linear(x, w[f"weight_{name}_l0"], w[f"bias_{name}_l0"]).chunk(3, -1)


def scan(x, delta, A, B, C, D):
    h, outputs = 0, []
    for t in range(x.shape[1]):
        step = delta[:, t, :, None]
        h = (step * A).exp() * h + step * B[:, t, None] * x[:, t, :, None]
        outputs.append(torch.einsum("ncs,ns->nc", h, C[:, t]) + D * x[:, t])
    return torch.stack(outputs, 1)


def mamba(w, u):
    x, gate = dense(w, "in_proj", u).chunk(2, -1)
    x = F.conv1d(x.mT, w["conv1d.weight"], w["conv1d.bias"], padding=1, groups=4)
    x = F.silu(x[..., :-1].mT)
    step, B, C = dense(w, "x_proj", x).split([1, 3, 3], -1)
    y = scan(x, F.softplus(dense(w, "dt_proj", step)), -w["A_log"].exp(), B, C, w["D"])
    return dense(w, "out_proj", y * F.silu(gate))


def sinusoids(x):
    def wave(position, i):
        return (math.cos if i % 2 else math.sin)(position / 10000 ** (i // 2 * 2 / 5))

    return x + torch.tensor([[wave(position, i) for i in range(5)] for position in range(3)])


def rotary(x, interleaved=True):
    angles = torch.outer(torch.arange(x.shape[-2]) * 1.0, torch.tensor([1, 0.01]))
    pairs = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
    z = torch.complex(*pairs) * torch.polar(torch.ones(()), angles)
    return torch.view_as_real(z).flatten(-2) if interleaved else torch.cat([z.real, z.imag], -1)


def rotary_attention(w, *inputs):
    projected = map(F.linear, inputs, w["in_proj_weight"].chunk(3), w["in_proj_bias"].chunk(3))
    q, k, v = (x.unflatten(-1, (2, 4)).transpose(0, 1) for x in projected)
    weights = (rotary(q) @ rotary(k).mT / 2).softmax(-1)
    return dense(w, "out_proj", (weights @ v).transpose(0, 1).flatten(1)), weights.mean(0)


def experts(w, x):
    scores, chosen = dense(w, "router", x).topk(2)
    outputs = torch.stack([dense(w, f"experts.{at}", x) for at in range(3)], 1)
    return (outputs[torch.arange(len(x))[:, None], chosen] * scores.softmax(-1)[..., None]).sum(1)


def ppo(logits, values, actions, old, advantages, returns):
    policy, advantages = torch.distributions.Categorical(logits=logits), advantages.detach()
    ratio = (policy.log_prob(actions) - old.detach()).exp()
    surrogate = torch.min(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages).mean()
    return -surrogate + 0.5 * F.mse_loss(values, returns.detach()) - 0.01 * policy.entropy().mean()
