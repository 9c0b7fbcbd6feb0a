"""A convolutional classifier, with a penalty on its last weights."""

import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.stem = nn.Conv2d(1, 4, 3, padding=1)
        self.block = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.PReLU(4))
        self.drop = nn.Dropout2d(dropout)
        self.head = nn.Linear(16, 3)
        self.dropout = dropout

    def forward(self, x):
        x = F.leaky_relu(F.max_pool2d(self.stem(x), 2), 0.1)
        x = F.adaptive_avg_pool2d(F.relu(x + self.drop(self.block(x)), inplace=True), 2)
        x = F.dropout(x.view(x.size(0), -1), self.dropout, training=self.training)
        return F.log_softmax(self.head(torch.flatten(x, 1)), dim=1)


criterion = nn.NLLLoss(weight=torch.tensor([1.0, 2.0, 1.0]))


def loss(model, x, y):
    return criterion(model(x), y) + 1e-2 * model.head.weight.norm()
