"""The many spellings of each activation."""

import math


def relu6_shifted(g, x):
    return g.op("Clip", g.op("Add", x, 3), 0, 6)


def gelu_erf(g, x):
    return g.op("Mul", g.op("Mul", x, g.op("Add", g.op("Erf", g.op("Div", x, math.sqrt(2))), 1)), 0.5)


def gelu_tanh(g, x, cube):
    inner = g.op("Mul", math.sqrt(2 / math.pi), g.op("Add", x, g.op("Mul", 0.044715, cube)))
    return g.op("Mul", g.op("Mul", 0.5, x), g.op("Add", 1, g.op("Tanh", inner)))


ACTIVATIONS = {
    "relu": lambda g, x: g.op("Relu", x),
    "relu6": lambda g, x: g.op("Min", g.op("Max", x, 0), 0.75),
    "clip": lambda g, x: g.op("Clip", x, -0.5, 0.25),
    "clip_above": lambda g, x: g.op("Clip", x, "", 0.25),
    "negated_relu": lambda g, x: g.op("Sub", 1, g.op("Relu", g.op("Neg", x))),
    "scale": lambda g, x: g.op("Add", g.op("Mul", g.op("Identity", x), [0.7]), [[[[0.2]]]]),
    "hard_sigmoid": lambda g, x: g.op("HardSigmoid", x, alpha=0.3),
    "hard_sigmoid_spelt": lambda g, x: g.op("Div", relu6_shifted(g, x), 6),
    "hard_swish": lambda g, x: g.op("HardSwish", x),
    "hard_swish_gated": lambda g, x: g.op("Mul", g.op("HardSigmoid", x, alpha=1 / 6), x),
    "hard_swish_spelt": lambda g, x: g.op("Add", g.op("Div", g.op("Mul", x, relu6_shifted(g, x)), 6), 0.1),
    "sigmoid": lambda g, x: g.op("Sigmoid", x),
    "silu": lambda g, x: g.op("Mul", x, g.op("Sigmoid", x)),
    "swish": lambda g, x: g.op("Mul", x, g.op("Sigmoid", g.op("Mul", x, 1.702))),
    "tanh": lambda g, x: g.op("Tanh", x),
    "leaky_relu": lambda g, x: g.op("LeakyRelu", x, alpha=0.1),
    "prelu_shared": lambda g, x: g.op("PRelu", x, [0.25]),
    "gelu": lambda g, x: g.op("Gelu", x),
    "gelu_approximate": lambda g, x: g.op("Gelu", x, approximate="tanh"),
    "gelu_erf": gelu_erf,
    "gelu_power": lambda g, x: gelu_tanh(g, x, g.op("Pow", x, 3)),
    "gelu_products": lambda g, x: gelu_tanh(g, x, g.op("Mul", x, g.op("Mul", x, x))),
}
