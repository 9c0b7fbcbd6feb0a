"""The models that the training benchmarks use. Each is written once, for either library's `nn`."""

import numpy as np


def tiny_mlp(nn, _):
    return nn.Sequential(nn.Linear(7, 32), nn.ReLU(), nn.Linear(32, 1))


def mlp(nn, _):
    return nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)
    )


def cnn(nn, _):
    layers = []
    for inputs, outputs in ((3, 32), (32, 64), (64, 128)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(2048, 256), nn.ReLU(), nn.Linear(256, 10))


def gpt(nn, functional, width=128, heads=4, context=64, vocabulary=256):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
            self.mix = nn.Linear(width, width)
            self.mlp = nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.GELU(approximate="tanh"),
                nn.Linear(4 * width, width),
            )

        def forward(self, x):
            parts = self.project(x).split(width, -1)
            q, k, v = (p.reshape(-1, context, heads, width // heads).transpose(1, 2) for p in parts)
            attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + self.mix(attended.transpose(1, 2).reshape(x.shape))
            return x + self.mlp(x)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens, self.places = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
            blocks = (Block() for _ in range(4))
            self.body = nn.Sequential(*blocks, nn.LayerNorm(width), nn.Linear(width, vocabulary))

        def forward(self, x):
            return self.body(self.tokens(x) + self.places.weight).reshape(-1, vocabulary)

    return Model()


def certifiable(nn, shape):
    """BatchNorm after every hidden layer, as Shi et al. advise."""
    channels, height, width = shape
    return nn.Sequential(
        *(nn.Conv2d(channels, 16, 4, stride=2, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 4, stride=2, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(2 * height * width, 100), nn.BatchNorm1d(100), nn.ReLU()),
        nn.Linear(100, 10),
    )


def batch(name):
    random = np.random.default_rng(0)
    if name == "gpt":
        return random.integers(256, size=(16, 64)), random.integers(256, size=16 * 64)
    shape = {"tiny_mlp": (32, 7), "mlp": (128, 784), "cnn": (64, 3, 32, 32)}[name]
    x = random.normal(size=shape).astype(np.float32)
    return x, x[:, :1] ** 2 if name == "tiny_mlp" else random.integers(10, size=len(x))


MODELS = {build.__name__: build for build in (tiny_mlp, mlp, cnn, gpt)}
