"""Random networks: odd sizes and channel counts, every kind of layer, and tensors with several readers."""

import math
import runpy
from pathlib import Path

from _fusion_graph import Graph

ACTIVATIONS = runpy.run_path(Path(__file__).parents[1] / "python/engine/activations.py")["ACTIVATIONS"] | {
    "prelu": lambda g, x: g.op("Mul", g.op("PRelu", x, g.per_channel(x, -0.5, 0.5)), 1.5),
}
CHANNELS = [1, 2, 3, 5, 8, 8, 12, 16, 16, 17, 24, 32, 40, 64, 70, 96, 136]


class RandomNetwork:
    def __init__(self, seed, half):
        self.g = Graph(None, half=half, seed=seed)
        self.g.channels["x"] = self.pick(CHANNELS[:12])
        self.shapes = [(self.between(1, 3), self.between(1, most), self.between(1, most)) for most in (7, 19)]
        self.sizes = {"x": [shape[1:] for shape in self.shapes]}  # of each tensor, for each input shape
        self.read = set()

    def pick(self, choices):
        return choices[self.g.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.g.random.integers(low, high + 1))

    def pair(self, low, high):
        return [self.between(low, high), self.between(low, high)]

    def resized(self, x, along):
        """Nothing if the result would be empty, or slow to emulate."""
        sizes = [tuple(along(axis, size[axis]) for axis in (0, 1)) for size in self.sizes[x]]
        return sizes if all(min(size) > 0 and math.prod(size) < 900 for size in sizes) else None

    def slid(self, x, kernel, strides, pads, dilations=(1, 1)):
        return self.resized(
            x, lambda i, n: (n + pads[i] + pads[i + 2] - (kernel[i] - 1) * dilations[i] - 1) // strides[i] + 1
        )

    def grouping(self, x):
        inputs = self.g.channels[x]
        group = self.pick([1, 1, self.pick([n for n in range(1, inputs + 1) if inputs % n == 0])])
        return group, group * max(1, self.pick(CHANNELS) // group)

    def convolution(self, x):
        group, outputs = self.grouping(x)
        kernel, strides, dilations = self.pair(1, 4), self.pair(1, self.pick([1, 3])), self.pair(1, self.pick([1, 3]))
        pads = self.pair(0, 3) + self.pair(0, 3)
        options = {"group": group, "strides": strides, "dilations": dilations, "pads": pads}
        sizes = self.slid(x, kernel, strides, pads, dilations)
        return sizes and (self.g.conv(x, outputs, kernel, bias=self.pick([True, False]), **options), sizes)

    def pointwise(self, x):
        return self.g.conv(x, self.pick(CHANNELS)), self.sizes[x]

    def depthwise(self, x):
        channels, size = self.g.channels[x], self.pick([2, 3, 3, 5, 5, 7])
        strides, dilations = self.pair(1, self.pick([1, 2])), self.pair(1, self.pick([1, 1, 2]))
        pads = self.pick([[size // 2] * 4, self.pair(0, size) + self.pair(0, size)])
        options = {"group": channels, "strides": strides, "dilations": dilations, "pads": pads}
        sizes = self.slid(x, (size, size), strides, pads, dilations)
        return sizes and (self.g.conv(x, channels, (size, size), **options), sizes)

    def transposed(self, x):
        group, outputs = self.grouping(x)
        kernel, strides, dilations = self.pair(1, 4), self.pair(1, 3), self.pair(1, self.pick([1, 2]))
        pads, extra = self.pair(0, 1) + self.pair(0, 1), [self.between(0, stride - 1) for stride in strides]
        options = {"group": group, "strides": strides, "dilations": dilations, "pads": pads, "output_padding": extra}
        sizes = self.resized(
            x, lambda i, n: (n - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1 - pads[i] - pads[i + 2] + extra[i]
        )
        return sizes and (self.g.conv(x, outputs, kernel, transposed=True, **options), sizes)

    def pool(self, x):
        kernel, strides = self.pair(1, self.pick([3, 7])), self.pair(1, 2)
        pads = [self.between(0, k // 2) for k in kernel] * 2
        kind, options = self.pick([("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})])
        sizes = self.slid(x, kernel, strides, pads)
        return sizes and (self.g.op(kind, x, kernel_shape=kernel, strides=strides, pads=pads, **options), sizes)

    def mean(self, x):
        return self.g.op("GlobalAveragePool", x), [(1, 1)] * len(self.shapes)

    def enlarge(self, x):
        scales = self.pair(1, 3)
        linear = self.pick(["half_pixel", "align_corners", "asymmetric"])
        options = self.pick([{}, {}, {"mode": "linear", "coordinate_transformation_mode": linear}])
        sizes = self.resized(x, lambda i, n: n * scales[i])
        return sizes and (self.g.enlarge(x, *scales, **options), sizes)

    def activation(self, x):
        return self.pick(list(ACTIVATIONS.values()))(self.g, x), self.sizes[x]

    def scale(self, x):
        kind = self.pick(["Add", "Sub", "Mul", "Div", None, None])
        return (self.g.op(kind, x, self.g.per_channel(x)) if kind else self.g.normalise(x)), self.sizes[x]

    def excite(self, x):
        gated = self.g.excite(x, self.pick(CHANNELS), self.pick(["HardSigmoid", "Sigmoid"]))
        return self.pick([gated, self.g.op("Add", x, gated)]), self.sizes[x]

    def combine(self, x):
        pooled = [(1, 1)] * len(self.shapes)
        other = self.pick([name for name, sizes in self.sizes.items() if sizes in (self.sizes[x], pooled)])
        sizes = self.sizes[x]
        self.read.add(other)
        if self.g.channels[other] != self.g.channels[x]:
            other = self.g.conv(other, self.g.channels[x])
        return self.g.op(self.pick(["Add", "Add", "Mul"]), *self.pick([(x, other), (other, x)])), sizes

    def concat(self, x):
        alike = [name for name, sizes in self.sizes.items() if sizes == self.sizes[x]]
        parts = [self.pick(alike) for _ in range(self.pick([1, 1, 2, 7]))]
        if sum(self.g.channels[part] for part in [*parts, x]) > 300:
            return None
        self.read.update(parts)
        return self.g.concat(*parts, x), self.sizes[x]

    def slice(self, x):
        begin = self.between(0, self.g.channels[x] - 1) // 4 * 4
        end = min(self.g.channels[x], begin + self.pick([4, 8, 16, 999]))
        return self.g.slice(x, begin, end), self.sizes[x]

    def foreign(self, x):
        return self.g.op("Abs", x), self.sizes[x]

    def build(self):
        convolutions = [self.convolution, self.pointwise, self.depthwise, self.transposed]
        others = [self.pool, self.mean, self.enlarge, self.excite, self.concat, self.slice, self.foreign]
        layers = convolutions * 2 + others + [self.activation, self.combine] * 4 + [self.scale] * 2
        while len(self.sizes) <= 10:
            names = list(self.sizes)
            x = self.pick([names[-1]] * 3 + [self.pick(names)])
            if made := self.pick(layers if len(names) > 1 else convolutions)(x):
                self.read.add(x)
                self.sizes[made[0]] = made[1]
        outputs = [name for name in list(self.sizes)[1:] if name not in self.read or self.between(0, 9) == 0]
        channels = self.g.channels["x"]
        return self.g.model(outputs, ["n", channels, "h", "w"]), [(n, channels, h, w) for n, h, w in self.shapes]
