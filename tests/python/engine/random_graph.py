"""Grows a random graph a layer at a time. ONNX Runtime runs each layer as it is added, which gives the shapes for the
next, and the expected results. A layer is taken back if its result would say more about rounding than about the engine.
"""

import math
from dataclasses import dataclass
from random import Random

import numpy as np
from model_builder import Graph, declare, error_between, names_read, on_stock, tolerance
from onnx import helper

# These give the same bits everywhere, on small multiples of an eighth.
EXACT = {
    "Abs", "Add", "And", "ArgMax", "ArgMin", "BitwiseAnd", "BitwiseXor", "Cast", "Ceil", "Clip", "Compress", "Concat",
    "ConstantOfShape", "CumSum", "DepthToSpace", "Equal", "Expand", "Flatten", "Floor", "Gather", "GatherElements",
    "GatherND", "Greater", "GreaterOrEqual", "Identity", "Less", "LessOrEqual", "Max", "MaxPool", "Min", "Mod", "Mul",
    "Neg", "NonZero", "Not", "OneHot", "Or", "Pad", "Range", "ReduceMax", "ReduceMin", "ReduceSum", "Relu", "Reshape",
    "Round", "ScatterElements", "ScatterND", "Shape", "Sign", "Size", "Slice", "SpaceToDepth", "Split", "Squeeze",
    "Sub", "Tile", "TopK", "Transpose", "Trilu", "Unsqueeze", "Where", "Xor",
}  # fmt: skip
# What these make of a NaN or an Inf differs among ONNX Runtime's own kernels, or is not defined.
FINITE_ONLY = {
    "ArgMax", "ArgMin", "GlobalMaxPool", "GridSample", "GRU", "Hardmax", "LogSoftmax", "LRN", "LSTM", "MaxPool",
    "ReduceLogSumExp", "ReduceMax", "ReduceMin", "RNN", "Sign", "TopK",
}  # fmt: skip
LARGEST = 60


class UnsuitableError(Exception):
    """The layer does not fit the values that it was given."""


def need(condition):
    if not condition:
        raise UnsuitableError


@dataclass
class Known:
    """A value in each of the runs, and again with rounding errors exaggerated."""

    arrays: dict
    disturbed: dict
    exact: bool


class RandomGraph(Graph):
    def __init__(self, seed, real, tf32, large):
        """A `large` one spans several tiles, and splits its sums."""
        self.dice = Random(seed)
        super().__init__(real, seed, opset=self.dice.choice([18, 21, 23]))
        self.bound = tolerance(real, tf32)
        self.known = {}
        self.results = []
        self.settled = 0  # the nodes that have run
        self.is_open = self.chance(0.75)
        usual = {"n": self.pick(1, 2, 3), "h": self.between(4, 9), "w": self.between(4, 12)}
        if large:
            usual |= self.pick({"h": self.between(15, 40), "w": self.between(15, 40)}, {"w": self.between(60, 150)})
        self.most_elements = 100_000 if large else 12_000
        self.sizes = {"usual": usual}
        if self.is_open:
            self.sizes["other"] = {"n": usual["n"] % 3 + 1, "h": self.between(3, 12), "w": self.between(3, 9)}
            self.sizes["ones"] = {"n": 1, "h": self.pick(1, 1, 2), "w": self.pick(1, 1, 3)}
            self.sizes["empty"] = usual | {self.pick("n", "n", "n", "w"): 0}
        poisoned = self.chance(0.3)
        # The capitals broadcast against the small letters in some runs, and equal them in others.
        for run, sizes in self.sizes.items():
            self.sizes[run] = sizes | {letter.upper(): self.pick(1, size) for letter, size in sizes.items()}
        if poisoned:
            self.sizes["poisoned"] = self.sizes["usual"]

    def pick(self, *choices):
        return self.dice.choice(choices)

    def between(self, low, high):
        return self.dice.randint(low, high)

    def chance(self, probability=0.5):
        return self.dice.random() < probability

    def eighths(self, shape):
        return self.random.integers(-16, 17, shape) / 8

    def feed(self, shape):
        """An input, whose sizes are numbers or the letters of `sizes`."""
        arrays = {}
        for run, sizes in self.sizes.items():
            array = arrays[run] = self.eighths([sizes.get(size, size) for size in shape]).astype(self.real)
            if run == "poisoned":
                array.flat[self.dice.randrange(array.size)] = self.pick(math.nan, math.inf, -math.inf)
        name = self.input(self.name("x"), shape if self.is_open else arrays["usual"].shape)
        self.known[name] = Known(arrays, arrays, exact=True)
        self.results.append(name)
        return name

    def array(self, x):
        return self.known[x].arrays["usual"]

    def shapes(self, x):
        return [self.known[x].arrays[run].shape for run in self.sizes]

    def rank(self, x):
        return self.array(x).ndim

    def is_finite(self, x):
        return all(np.isfinite(self.known[x].arrays[run]).all() for run in self.sizes)

    def fixed(self, x, axis):
        """The axis' size, if that is the same in every run."""
        sizes = {shape[axis] for shape in self.shapes(x)}
        return sizes.pop() if len(sizes) == 1 else None

    def channels(self, x, axis=1):
        need(-self.rank(x) <= axis < self.rank(x))
        need(size := self.fixed(x, axis))
        return size

    def axis(self, x):
        need(self.rank(x) > 0)
        return self.dice.randrange(self.rank(x))

    def value(self, suits=lambda _: True, kinds="f"):
        """A result so far, and most likely a late one."""
        fitting = [x for x in self.results if self.array(x).dtype.kind in kinds and suits(x)]
        fitting = [x for x in fitting if self.array(x).dtype.kind != "f" or self.array(x).dtype == self.real]
        need(fitting)
        return fitting[-1] if self.chance(0.65) else self.dice.choice(fitting)

    def exact_value(self, kinds="f"):
        return self.value(lambda x: self.known[x].exact, kinds)

    def partner(self, x, kinds="f"):
        """A result that broadcasts with x."""

        def broadcasts(y):
            pairs = [zip(a[::-1], b[::-1], strict=False) for a, b in zip(self.shapes(x), self.shapes(y), strict=True)]
            return y != x and all(a == b or 1 in (a, b) for sizes in pairs for a, b in sizes)

        return self.value(broadcasts, kinds)

    def spread(self, x, make=None):
        """A weight that broadcasts to x."""
        shape = [(self.chance() and self.fixed(x, axis)) or 1 for axis in range(self.rank(x))]
        return self.constant((make or self.eighths)(shape[self.between(0, len(shape)) if self.chance(0.3) else 0 :]))

    def size(self, x, axis):
        """As a vector of one, in the ways that exporters have."""
        if self.chance():
            return self.op("Shape", x, start=axis, end=axis + 1)
        return self.op("Unsqueeze", self.op("Gather", self.op("Shape", x), self.integers(axis)), self.integers([0]))

    def shape_of(self, *sizes):
        return self.op("Concat", *(size if isinstance(size, str) else self.integers([size]) for size in sizes), axis=0)

    def settle(self, *outputs):
        """Runs the nodes that have not run yet, so that the shapes of those outputs are known."""
        nodes = self.nodes[self.settled :]
        read = sorted(names_read(nodes) & self.known.keys())
        if any(node.op_type in FINITE_ONLY for node in nodes):
            need(all(map(self.is_finite, read)))
        inputs = [declare(x, self.array(x).dtype, [None] * self.rank(x)) for x in read]
        exact = all(node.op_type in EXACT for node in nodes) and all(self.known[x].exact for x in read)
        made = [Known({}, {}, exact) for _ in outputs]
        try:
            stock = on_stock(self.assemble(nodes, inputs, list(map(helper.make_empty_tensor_value_info, outputs))))
        except Exception as error:
            raise UnsuitableError(error) from error
        for run in list(self.sizes):
            try:
                arrays = stock.run(None, {x: self.known[x].arrays[run] for x in read})
                disturbed = arrays if exact else stock.run(None, {x: self.known[x].disturbed[run] for x in read})
            except Exception as error:
                if run not in ("ones", "empty") or self.chance(0.7):
                    raise UnsuitableError(error) from error
                del self.sizes[run]
                continue
            for known, array, other in zip(made, arrays, disturbed, strict=True):
                need(array.size <= self.most_elements and (array.size > 0 or run != "usual") and array.ndim <= 6)
                need(error_between(other, array) <= self.bound / 2)
                finite = np.nan_to_num(array.astype(np.float64), posinf=0, neginf=0)
                need(array.dtype.kind != "f" or np.abs(finite).max(initial=0) <= LARGEST)
                known.exact = array.dtype.kind != "f" or (known.exact and not (finite * 8 % 1).any())
                known.arrays[run], known.disturbed[run] = array, other
        for known in made:
            need(len({array.ndim for array in known.arrays.values()}) == 1)
            for run, array in known.disturbed.items() if not known.exact else ():
                noise = self.random.uniform(-self.bound, self.bound, array.shape) / 10
                known.disturbed[run] = np.asarray(array * (1 + noise), array.dtype)
        self.known.update(zip(outputs, made, strict=True))
        self.settled = len(self.nodes)
        return outputs[0]

    def grow(self, layers, count):
        for _ in range(20 * count):
            self.settled = before = len(self.nodes)
            sizes = dict(self.sizes)
            try:
                made = self.dice.choice(layers)(self)
                made = [made] if isinstance(made, str) else made
                need(len(self.nodes) > before)
                if fresh := [x for x in made if x not in self.known]:
                    self.settle(*fresh)
            except UnsuitableError:
                del self.nodes[before:]
                self.sizes = sizes
                continue
            self.results += made
            if (count := count - 1) == 0:
                return

    def finish(self):
        """The model, and for each run its name, its inputs and the expected outputs."""
        read = names_read(self.nodes)
        outputs = [x for x in self.results if x not in read or self.chance(0.08)]
        model = self.model(*((x, self.array(x).dtype) for x in outputs))
        runs = [
            (
                run,
                {port.name: self.known[port.name].arrays[run] for port in self.inputs},
                [self.known[x].arrays[run] for x in outputs],
            )
            for run in self.sizes
        ]
        self.dice.shuffle(runs)
        return model, runs
