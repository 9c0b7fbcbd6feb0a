"""Random shapes and numbers of the kinds that make roundings add up."""

import zlib

import numpy as np


class Draw:
    def __init__(self, name, seed):
        self.random = np.random.default_rng([zlib.crc32(name.encode()), seed])

    def int(self, least, most):
        return int(self.random.integers(least, most + 1))

    def ints(self, count, least, most):
        return [self.int(least, most) for _ in range(count)]

    def flag(self):
        return bool(self.int(0, 1))

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def some(self, **options):
        """Each is left out half of the time."""
        return {name: value for name, value in options.items() if self.flag()}

    def length(self):
        return self.int(*self.pick((1, 4), (2, 9), (10, 70), (200, 900)))

    def shape(self, least=1, most=3):
        """One axis may be long."""
        sizes = self.ints(self.int(least, most), 1, 4)
        sizes[self.int(0, len(sizes) - 1)] = self.length()
        return tuple(sizes)

    def broadcasting_to(self, shape):
        return tuple(self.pick(size, 1) for size in shape[self.int(0, len(shape)) :])

    def axis(self, shape):
        return self.int(-len(shape), len(shape) - 1)

    def axes(self, shape):
        chosen = self.random.permutation(len(shape))[: self.int(1, len(shape))]
        return [int(axis) - len(shape) * self.flag() for axis in chosen]

    def scalar(self):
        """Seldom a float32."""
        size = self.pick(1, 1, 1, 10, 1e-3, 1e4)
        return (
            round(float(self.random.uniform(0.1, 3)), self.int(1, 3)) * size * self.pick(1, 1, -1)
        )

    def scale(self):
        return self.pick(2.0, 3.0, 0.5, 1.2, 2.1, round(float(self.random.uniform(0.3, 3.5)), 2))

    def values(self, *shape):
        random, kind = self.random, self.int(0, 11)
        normal = random.normal(size=shape)
        if kind < 2:
            found = normal
        elif kind < 4:  # equal terms round the same way, time after time
            found = np.full(shape, self.pick(0.7, 0.1, self.scalar()))
        elif kind == 4:
            found = np.indices(shape).sum(0) % 2
        elif kind == 5:
            found = normal * 10.0 ** self.int(1, 36)
        elif kind == 6:
            found = normal * 10.0 ** -self.int(1, 44)
        elif kind == 7:
            found = normal * 10.0 ** random.uniform(-8, 8, shape)
        elif kind == 8:
            found = normal + self.pick(30, 1000.1, -1e6)
        elif kind == 9:
            found = np.round(normal * 2) / 2
        elif kind == 10:
            found = random.uniform(-110, 110, shape)
        else:
            found = np.abs(normal) * self.pick(1, 10, 1e6)
        return np.asarray(found, np.float32).reshape(shape)

    def weights(self, *shape):
        """Mostly of an ordinary size."""
        if self.int(0, 3):
            return np.asarray(self.random.normal(size=shape) * self.pick(0.1, 1), np.float32)
        return self.values(*shape)
