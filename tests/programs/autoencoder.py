"""A variational autoencoder."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self, noise):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(64, 16), nn.ELU(), nn.Linear(16, 8))
        self.decoder = nn.Sequential(
            nn.Linear(4, 32),
            nn.Mish(),
            nn.Unflatten(1, (2, 4, 4)),
            nn.Upsample(scale_factor=2),
            nn.Conv2d(2, 1, 3, padding=1),
        )
        self.noise = noise

    def forward(self, x):
        mean, log_variance = self.encoder(x.view(-1, 64)).chunk(2, dim=-1)
        deviation = torch.exp(0.5 * log_variance)
        code = mean + self.noise * deviation * torch.randn_like(deviation)
        return torch.sigmoid(self.decoder(code)).view_as(x), mean, log_variance


def loss(model, x, y):
    image, mean, log_variance = model(x)
    divergence = -0.5 * torch.sum(1 + log_variance - mean.pow(2) - log_variance.exp())
    return (F.binary_cross_entropy(image, x, reduction="sum") + divergence) / x.size(0)
