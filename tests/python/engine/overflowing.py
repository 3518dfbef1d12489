"""Networks whose values pass 65,504 when their input is loud, and stay far below it when it is of order 1."""

import numpy as np
from model_builder import Graph

LOUD = 100


def convolution(g, x, inputs, outputs, gain=1, **names):
    weights = g.random.normal(0, gain / np.sqrt(9 * inputs), (outputs, inputs, 3, 3))
    return g.op("Conv", x, weights, g.weights([outputs]), pads=[1] * 4, **names)


def product(g, x, inputs, outputs, gain=1, **names):
    return g.op("MatMul", x, g.random.normal(0, gain / np.sqrt(inputs), (inputs, outputs)), **names)


def image_decoder(width=8, calm_layers=1):
    """Three layers in a row are large, up to a group norm."""
    g = Graph()
    x = g.input("x", ["n", 4, "h", "w"])
    for layer in range(calm_layers):
        x = g.op("Relu", convolution(g, x, width if layer else 4, width, 1.4, name=f"calm{layer}"))
    x = convolution(g, x, width, width, 1000, name="loud")
    x = g.op("Add", x, convolution(g, g.op("Relu", x), width, width, name="fed"))
    x = g.op("Resize", x, "", [1, 1, 2, 2], mode="nearest")
    x = g.op("GroupNormalization", x, np.ones(width), np.zeros(width), num_groups=2)
    x = g.op("Mul", x, g.op("Sigmoid", x))
    return g.model(convolution(g, x, width, 3, name="last"))


def root_mean_square_norm(g, x, width):
    mean = g.op("ReduceMean", g.op("Pow", x, 2), g.integers([-1]))
    return g.op("Mul", g.op("Div", x, g.op("Sqrt", g.op("Add", mean, 1e-6))), g.random.uniform(0.5, 1, width))


def attention(g, x, width, head, bias=None):
    def heads(order):
        return g.op("Transpose", g.reshape(product(g, x, width, width, 0.6), [0, 0, -1, head]), perm=order)

    scores = g.op("Mul", g.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), head**-0.5)
    weights = g.op("Softmax", g.op("Add", scores, bias) if bias else scores)
    return g.reshape(g.op("Transpose", g.op("MatMul", weights, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3]), [0, 0, -1])


def t5_blocks(width=32, blocks=1):
    """The residual stream is large, as T5's is, and only the norms read it."""
    g = Graph()
    x = product(g, g.input("x", ["n", "t", width]), width, width, 1000, name="loud")
    for _ in range(blocks):
        attended = attention(g, root_mean_square_norm(g, x, width), width, min(width // 2, 64))
        x = g.op("Add", x, product(g, attended, width, width, 1000))
        hidden = g.op("Relu", product(g, root_mean_square_norm(g, x, width), width, 4 * width))
        x = g.op("Add", x, product(g, hidden, 4 * width, width, 2000))
    return g.model(product(g, root_mean_square_norm(g, x, width), width, width, name="last"))


def variance(width=32):
    """Its values are large, and it takes their variance in a way that is not a norm's."""
    g = Graph()
    x = product(g, g.input("x", ["n", "t", width]), width, width, 1000, name="loud")
    mean = g.op("ReduceMean", x, g.integers([1]))
    spread = g.op("Sub", g.op("ReduceMean", g.op("Mul", x, x), g.integers([1])), g.op("Mul", mean, mean))
    return g.model(product(g, g.op("Div", g.op("Sub", x, mean), g.op("Sqrt", spread)), width, width, name="last"))


#: Each with an input's shape, at a size for the emulator and at one that keeps a GPU busy.
SMALL = {
    "decoder": (image_decoder, (1, 4, 6, 5)),
    "t5": (t5_blocks, (1, 7, 32)),
    "variance": (variance, (1, 9, 32)),
}
LARGE = {
    "decoder": (lambda: image_decoder(128, 6), (1, 4, 128, 128)),
    "t5": (lambda: t5_blocks(512, 2), (8, 256, 512)),
    "variance": (lambda: variance(2048), (2, 1024, 2048)),
}
