"""Seeded random valid graphs, rich in views, broadcasts and contractions.

A size is a tuple of its factors, numbers or symbols, so that any Reshape is a regrouping. Every
operator is continuous, so rounding never turns into a jump.
"""

import math
import random
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.models import draw_inputs


class Tensor(NamedTuple):
    name: str
    shape: list


def size(number):
    prime = next((p for p in range(2, number) if number % p == 0), number)
    return () if number == 1 else (0,) if not number else (prime, *size(number // prime))


def fixed(factors):
    """The number that a size is, or None if it is symbolic."""
    return None if any(isinstance(factor, str) for factor in factors) else math.prod(factors)


class Generator:
    def __init__(self, seed, symbolic, empty):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.opset = self.random.choice([13, 14, 17, 18, 21])
        self.nodes, self.inputs, self.weights, self.tensors = [], [], [], []
        chance = self.random.random()
        self.sizes = [size(number) for number in (1, 1, 2, 2, 3, 4, 6)]
        if symbolic and chance < 0.4:
            self.sizes += [("N",), ("N",), ("T",)]
        if empty and chance > 0.95 and self.opset > 13:
            self.sizes.append(size(0))

    def chance(self, probability):
        return self.random.random() < probability

    def emit(self, kind, inputs, shape, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, [x.name for x in inputs], [name], **attributes))
        return Tensor(name, list(shape))

    def constant(self, numbers, dtype=np.int64):
        self.weights.append(
            numpy_helper.from_array(np.asarray(numbers, dtype), f"c{len(self.weights)}")
        )
        return Tensor(self.weights[-1].name, [])

    def weight(self, dims, scale=1.0):
        numbers = scale * self.numbers.standard_normal(dims)
        return self.constant(numbers, np.float32)._replace(shape=[size(n) for n in dims])

    def input(self, shape):
        """A new input; axes that mix symbols and numbers come from reshaping it."""
        name = f"x{len(self.inputs)}"
        plain = all(len(axis) == 1 or fixed(axis) is not None for axis in shape)
        own = shape if plain else [(factor,) for axis in shape for factor in axis]
        dims = [axis[0] if fixed(axis) is None else fixed(axis) for axis in own]
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, dims))
        return Tensor(name, own) if plain else self.reshape_to(Tensor(name, own), shape)

    def operand(self, shape):
        """A tensor that exists, a weight or an input, maybe by way of a view."""
        known = [x for x in self.tensors if x.shape == shape]
        dims = [fixed(axis) for axis in shape]
        if known and self.chance(0.7):
            return self.random.choice(known)
        if None not in dims and self.chance(0.6):
            return self.weight(dims, 0.7)
        if len(shape) > 1 and self.chance(0.3):
            order = self.random.sample(range(len(shape)), len(shape))
            source = self.input([shape[order.index(axis)] for axis in range(len(shape))])
            return self.emit("Transpose", [source], shape, perm=order)
        return self.input(shape)

    def symbol(self, name):
        source, axis = next(
            (value.name, axis)
            for value in self.inputs
            for axis, dim in enumerate(value.type.tensor_type.shape.dim)
            if dim.dim_param == name
        )
        return self.emit(
            "Gather", [self.emit("Shape", [Tensor(source, [])], []), self.constant([axis])], []
        )

    def sizes_of(self, shape, inferred=None):
        parts = []
        for position, axis in enumerate(shape):
            number = math.prod(factor for factor in axis if not isinstance(factor, str))
            parts.append(self.constant([-1 if position == inferred else number]))
            for factor in axis:
                if isinstance(factor, str) and position != inferred:
                    parts[-1] = self.emit("Mul", [parts[-1], self.symbol(factor)], [])
        return self.emit("Concat", parts, [], axis=0) if parts else self.constant([])

    def reshape_to(self, x, shape):
        if (0,) in [(factor,) for axis in shape for factor in axis]:
            return self.emit("Reshape", [x, self.sizes_of(shape)], shape, allowzero=1)
        inferred = self.random.randrange(len(shape)) if shape and self.chance(0.5) else None
        return self.emit("Reshape", [x, self.sizes_of(shape, inferred)], shape)

    def axis(self, x, test=lambda axis: True):
        """An axis whose size passes the test, and its spelling, which may count from the back."""
        found = [position for position, axis in enumerate(x.shape) if test(axis)]
        if not found:
            raise LookupError
        position = self.random.choice(found)
        return position, position - len(x.shape) * self.chance(0.3)

    def reshape(self, x):
        factors = [factor for axis in x.shape for factor in axis]
        if self.chance(0.2):
            self.random.shuffle(factors)
        cuts = sorted(self.random.choices(range(len(factors) + 1), k=self.random.randint(0, 3)))
        spans = zip([0, *cuts], [*cuts, len(factors)], strict=True)
        return self.reshape_to(x, [tuple(factors[begin:end]) for begin, end in spans])

    def transpose(self, x):
        self.axis(x)
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        return self.emit("Transpose", [x], [x.shape[axis] for axis in order], perm=order)

    def flatten(self, x):
        axis, spelled = self.axis(x)
        return self.emit(
            "Flatten", [x], [sum(x.shape[:axis], ()), sum(x.shape[axis:], ())], axis=spelled
        )

    def squeeze(self, x):
        axis, spelled = self.axis(x, lambda axis: axis == ())
        return self.emit("Squeeze", [x, self.constant([spelled])], replaced(x, axis))

    def unsqueeze(self, x):
        axis = self.random.randint(0, len(x.shape))
        return self.emit(
            "Unsqueeze", [x, self.constant([axis])], [*x.shape[:axis], (), *x.shape[axis:]]
        )

    def expand(self, x):
        axis, _ = self.axis(x, lambda axis: axis == ())
        shape = replaced(x, axis, size(self.random.randint(1, 3)))
        return self.emit("Expand", [x, self.sizes_of(shape)], shape)

    def slice(self, x):
        axis, spelled = self.axis(x, fixed)
        length, step = fixed(x.shape[axis]), self.random.choice([1, 1, 1, 2, -1])
        first, last = sorted(self.random.choices(range(length), k=2))
        bounds = (first, last + 1) if step > 0 else (last, first - length - 1)
        parameters = [self.constant([number]) for number in (*bounds, spelled, step)]
        return self.emit(
            "Slice", [x, *parameters], replaced(x, axis, size((last - first) // abs(step) + 1))
        )

    def split(self, x):
        axis, spelled = self.axis(x, lambda axis: (fixed(axis) or 0) > 1)
        length = fixed(x.shape[axis])
        first = self.random.randint(1, length - 1)
        parts = [first, length - first]
        kept = self.emit(
            "Split", [x, self.constant(parts)], replaced(x, axis, size(first)), axis=spelled
        )
        self.nodes[-1].output.append(f"{kept.name}_rest")
        self.tensors.append(Tensor(f"{kept.name}_rest", replaced(x, axis, size(parts[1]))))
        return kept

    def concat(self, x):
        axis, spelled = self.axis(x, fixed)
        length = self.random.choice([fixed(x.shape[axis]), 1, 2])
        parts = self.random.sample([x, self.operand(replaced(x, axis, size(length)))], 2)
        return self.emit(
            "Concat", parts, replaced(x, axis, size(length + fixed(x.shape[axis]))), axis=spelled
        )

    def pad(self, x):
        axis, _ = self.axis(x, fixed)
        pads = [0] * (2 * len(x.shape))
        pads[axis :: len(x.shape)] = self.random.choices(range(3), k=2)
        fill = [self.constant(self.random.choice([0, 0.5]), np.float32)] * self.chance(0.3)
        shape = replaced(x, axis, size(fixed(x.shape[axis]) + sum(pads)))
        return self.emit("Pad", [x, self.constant(pads), *fill], shape)

    def gather(self, x):
        axis, spelled = self.axis(x, fixed)
        length = fixed(x.shape[axis])
        dims = self.random.choice([[], [1], [2], [length]])
        indices = self.constant(self.numbers.integers(-length, length, dims))
        return self.emit("Gather", [x, indices], replaced(x, axis, *map(size, dims)), axis=spelled)

    def unary(self, x):
        kind = self.random.choice(
            ["Relu", "Tanh", "Sigmoid", "Neg", "Abs", "Identity", "Clip", "LeakyRelu"]
        )
        bounds = sorted(self.random.uniform(-1, 1) for _ in range(2 * (kind == "Clip")))
        return self.emit(
            kind, [x, *(self.constant(bound, np.float32) for bound in bounds)], x.shape
        )

    def binary(self, x):
        kind = self.random.choice(["Add", "Add", "Mul", "Mul", "Sub", "Max", "Min"])
        if self.chance(0.2):
            other = self.constant(self.random.choice([0, 1, 0.5, -2]), np.float32)
        else:
            shape = [() if self.chance(0.3) else axis for axis in x.shape]
            other = self.operand(shape[self.random.randint(0, len(shape)) * self.chance(0.4) :])
        return self.emit(kind, self.random.sample([x, other], 2), x.shape)

    def reduce(self, x):
        axis, spelled = self.axis(x, lambda axis: fixed(axis) != 0)
        kind, keep = self.random.choice(["ReduceSum", "ReduceMean", "ReduceMax"]), self.chance(0.5)
        if any(fixed(axis) == 0 for axis in x.shape):
            raise LookupError
        shape = replaced(x, axis, *[()] * keep)
        if kind == "ReduceSum" or self.opset >= 18:
            return self.emit(kind, [x, self.constant([spelled])], shape, keepdims=keep)
        return self.emit(kind, [x], shape, axes=[spelled], keepdims=keep)

    def softmax(self, x):
        return self.emit("Softmax", [x], x.shape, axis=self.axis(x)[1])

    def matmul(self, x):
        if not x.shape or any(fixed(axis) == 0 for axis in x.shape):
            raise LookupError
        free = size(self.random.randint(1, 4))
        batch = [() if self.chance(0.2) else axis for axis in x.shape[:-2]] * self.chance(0.5)
        if len(x.shape) > 1 and self.chance(0.25):
            left = self.operand([*batch, free, x.shape[-2]])
            return self.emit("MatMul", [left, x], replaced(x, len(x.shape) - 2, free))
        columns = [free] * (bool(batch) or self.chance(0.9))
        return self.emit(
            "MatMul", [x, self.operand([*batch, x.shape[-1], *columns])], [*x.shape[:-1], *columns]
        )

    def gemm(self, x):
        """A linear layer as exporters write it, between Reshapes."""
        if not x.shape or any(fixed(axis) == 0 for axis in x.shape):
            raise LookupError
        rows, free, flipped = (
            sum(x.shape[:-1], ()),
            size(self.random.randint(1, 4)),
            self.chance(0.5),
        )
        right = self.operand([free, x.shape[-1]] if flipped else [x.shape[-1], free])
        bias = [
            self.operand(self.random.choice([[free], [(), free], [rows, ()], []]))
        ] * self.chance(0.7)
        scales = {name: 0.5 for name in ("alpha", "beta") if self.chance(0.2)}
        flat = self.reshape_to(x, [rows, x.shape[-1]])
        y = self.emit("Gemm", [flat, right, *bias], [rows, free], transB=flipped, **scales)
        return self.reshape_to(y, [*x.shape[:-1], free]) if self.chance(0.7) else y

    def convolution(self, x):
        dims = [fixed(axis) for axis in x.shape[1:]]
        if len(dims) not in (2, 3) or not all(dims) or fixed(x.shape[0]) == 0:
            raise LookupError
        group = self.random.choice([1, dims[0]])
        channels, stride = group * self.random.randint(1, 3), self.random.choice([1, 1, 2])
        kernel = [self.random.randint(1, min(3, length)) for length in dims[1:]]
        pads = [self.random.randrange(taps) for taps in kernel * 2]
        spans = [
            (dims[1 + i], kernel[i], pads[i] + pads[i + len(kernel)]) for i in range(len(kernel))
        ]
        kind, weights = "Conv", [channels, dims[0] // group, *kernel]
        lengths = [(length + padding - taps) // stride + 1 for length, taps, padding in spans]
        if self.chance(0.2):
            kind, weights = "ConvTranspose", [dims[0], channels // group, *kernel]
            lengths = [(length - 1) * stride + taps - padding for length, taps, padding in spans]
        inputs = [x, self.weight(weights, 0.5), *[self.weight([channels])] * self.chance(0.6)]
        shape = [x.shape[0], size(channels), *map(size, lengths)]
        return self.emit(
            kind, inputs, shape, group=group, pads=pads, strides=[stride] * len(kernel)
        )

    def normalize(self, x):
        channels = fixed(x.shape[1]) if len(x.shape) > 1 else None
        if not channels or any(fixed(axis) == 0 for axis in x.shape):
            raise LookupError
        variance = self.constant(self.numbers.uniform(0.5, 2, channels), np.float32)
        return self.emit(
            "BatchNormalization",
            [x, *(self.weight([channels]) for _ in range(3)), variance],
            x.shape,
        )


def replaced(x, axis, *sizes):
    return [*x.shape[:axis], *sizes, *x.shape[axis + 1 :]]


STEPS = {
    Generator.reshape: 5, Generator.transpose: 6, Generator.flatten: 1, Generator.squeeze: 2,
    Generator.unsqueeze: 2, Generator.expand: 1, Generator.slice: 2, Generator.split: 1,
    Generator.concat: 2, Generator.pad: 1, Generator.gather: 1, Generator.unary: 3,
    Generator.binary: 6, Generator.reduce: 2, Generator.softmax: 1, Generator.matmul: 4,
    Generator.gemm: 1, Generator.convolution: 4, Generator.normalize: 1,
}  # fmt: skip


def random_graph(seed, steps=10, symbolic=True, empty=True):
    """A model of up to `steps` steps. Its inputs may have the symbolic sizes N and T, or size 0."""
    generator = Generator(seed, symbolic, empty)
    draw, tensors = generator.random, generator.tensors
    tensors.append(
        generator.input(draw.choices(generator.sizes, k=draw.choice([0, 1, 2, 3, 3, 4, 4])))
    )
    remaining = draw.randint(2, steps)
    while remaining:
        x = tensors[-1] if generator.chance(0.8) else draw.choice(tensors)
        large = len(x.shape) > 4 or sum(map(len, x.shape)) > 8
        step = Generator.unary if large else draw.choices(list(STEPS), STEPS.values())[0]
        try:
            tensors.append(step(generator, x))
            remaining -= 1
        except LookupError:
            continue
    read = {name for node in generator.nodes for name in node.input}
    outputs = [
        helper.make_tensor_value_info(
            x.name, onnx.TensorProto.FLOAT, [fixed(axis) for axis in x.shape]
        )
        for x in tensors[1:]
        if x.name not in read or generator.chance(0.05)
    ]
    graph = helper.make_graph(
        generator.nodes, f"seed{seed}", generator.inputs, outputs, generator.weights
    )
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", generator.opset)]
    )


def random_feeds(model):
    """Inputs with the symbols at distinct sizes and, if there are any, at 1."""
    feeds = [draw_inputs(model, N=2, T=5), draw_inputs(model, N=1, T=3)]
    is_static = all(feeds[0][name].shape == feeds[1][name].shape for name in feeds[0])
    return feeds[:1] if is_static else feeds
