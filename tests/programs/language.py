"""A language model with attention written out."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self, dropout, width=8, heads=2, context=6, vocabulary=5):
        super().__init__()
        self.tokens = nn.Embedding(vocabulary, width)
        self.places = nn.Embedding(context, width)
        self.start = nn.Parameter(0.1 * torch.randn(1, 1, width))
        self.gain = nn.Parameter(torch.ones(width))
        self.project = nn.Linear(width, 3 * width)
        self.head = nn.Linear(width, vocabulary, bias=False)
        self.register_buffer("past", torch.tril(torch.ones(context, context)))
        self.heads, self.dropout = heads, dropout

    def forward(self, tokens):
        batch, time = tokens.size()
        places = torch.arange(0, time, dtype=torch.long, device=tokens.device)
        x = torch.cat([self.start.repeat(batch, 1, 1), self.tokens(tokens[:, :-1])], dim=1)
        x = x + self.places(places)
        parts = self.project(F.layer_norm(x, self.gain.shape, self.gain)).split(x.size(-1), dim=2)
        q, k, v = (part.view(batch, time, self.heads, -1).transpose(1, 2) for part in parts)
        scores = torch.matmul(q, k.transpose(-2, -1)) / math.sqrt(k.size(-1))
        scores = scores.masked_fill(self.past[:time, :time] == 0, float("-inf"))
        mixed = F.dropout(F.softmax(scores, dim=-1), self.dropout, self.training) @ v
        return self.head(x + mixed.transpose(1, 2).contiguous().view(batch, time, -1))


def loss(model, x, y):
    logits = model(x.long())
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1, reduction="none")
    losses = criterion(logits.view(-1, logits.size(-1)), x.view(-1))
    counted = (x != 0).float().view(-1)
    return torch.mean(torch.where(counted.bool(), losses, torch.zeros_like(losses)))
