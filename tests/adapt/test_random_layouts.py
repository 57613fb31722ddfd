"""Random graphs, adapted. GIMBAL_SEEDS=0:100000 makes it a soak."""

import itertools
import math
import os
import random

import onnx
import pytest

import gimbal
from support.adapting import assert_adapts, operators
from support.random_graphs import random_feeds, random_graph
from support.rewrites import with_weights

SEEDS = range(*map(int, os.environ.get("GIMBAL_SEEDS", "0:200").split(":")))

NARROW = """

other_operators: true
operators:
  - {op: Conv, rank: 4, attributes: {group: 1}, inputs: [channels-last, [2, 3, 1, 0]], outputs: [channels-last]}
  - {op: [Softmax, LogSoftmax], last_axis: true}
  - {op: [Add, Sub, Mul, Transpose, Expand], max_rank: 3}
  - {op: MatMul, max_rank: 3, transposes: true}
"""


@pytest.mark.parametrize("backend", ["nhwc", "onnx", "narrow"])
def test_random_graphs_agree(backend, tmp_path):
    if backend == "narrow":
        backend = tmp_path / "narrow.yaml"
        backend.write_text(NARROW)
    for seed in SEEDS:
        model = random_graph(seed)
        try:
            result = assert_adapts(
                model, backend, feeds=random_feeds(model), no_optimize=seed % 3 == 0
            )
            assert backend == "onnx" or "Conv" not in operators(result)
        except Exception as error:
            error.add_note(f"seed {seed}\n{onnx.printer.to_text(model)}")
            raise


ORDERS = list(itertools.permutations(range(3)))
PLAIN, LAST = (0, 1, 2), (0, 2, 1)


class Network:
    """A graph of rank-3 tensors, and beside it the cost of any choice of orders for its nodes."""

    def __init__(self, seed):
        draw = random.Random(seed)
        self.lines, self.weights, self.nodes = [], [], []
        # Each tensor is a root in some order; Transposes make no new root.
        self.shapes, self.aliases = {"x": (2, 3, 5)}, {"x": ("x", PLAIN)}
        for number in range(draw.randint(4, 9)):
            self.add(draw, f"t{number}", draw.choice(list(self.shapes)[-3:]))
        read = {name for _, _, inputs in self.nodes for name in inputs}
        self.outputs = [name for name in list(self.shapes)[1:] if name not in read]

    def add(self, draw, name, x):
        shape, axis = list(self.shapes[x]), draw.randrange(3)
        other = draw.choice([y for y in self.shapes if self.shapes[y] == self.shapes[x]])
        free = sum(order is None for _, order, _ in self.nodes)
        kind = draw.choice(
            ["Conv", "Transpose"] + ["Mul", "Softmax", "Concat", "ReduceL2"] * (free < 4)
        )
        inputs, attributes = [x], ""
        self.aliases[name] = (name, PLAIN)
        if kind == "Transpose":
            order = draw.choice(ORDERS[1:])
            root, before = self.aliases[x]
            self.aliases[name] = (root, tuple(before[k] for k in order))
            shape, attributes = [shape[k] for k in order], f"<perm = {list(order)}>"
        elif kind == "Conv":
            self.weights.append(f"float[{draw.choice([2, 4, 7])},{shape[1]},1] w{name}")
            shape[1] = int(self.weights[-1][6])
        elif kind == "ReduceL2":
            shape[axis], attributes = 1, f"<axes = [{axis}]>"
        else:
            inputs += [other] * (kind != "Softmax")
            shape[axis] *= 1 + (kind == "Concat")
            attributes = f"<axis = {axis}>" * (kind != "Mul")
        operands = ", ".join(inputs + [f"w{name}"] * (kind == "Conv"))
        self.lines.append(f"{name} = {kind} {attributes} ({operands})")
        self.shapes[name] = tuple(shape)
        if kind != "Transpose":
            self.nodes.append((name, LAST if kind == "Conv" else None, inputs))

    def model(self):
        inputs = ", ".join(["float[2,3,5] x", *self.weights])
        outputs = ", ".join(f"float{list(self.shapes[name])} {name}" for name in self.outputs)
        return with_weights(f"g ({inputs}) => ({outputs}) {{ {' '.join(self.lines)} }}", opset=17)

    def cost(self, orders):
        held = {("x", PLAIN)}
        uses = [(name, PLAIN) for name in self.outputs]
        for (name, _, inputs), order in zip(self.nodes, orders, strict=True):
            uses += [(tensor, order) for tensor in (name, *inputs)]
        for tensor, order in uses:
            root, before = self.aliases[tensor]
            held.add((root, tuple(before[k] for k in order if self.shapes[tensor][k] > 1)))
        roots = ["x", *(name for name, _, _ in self.nodes)]
        size = {root: 4 * math.prod(self.shapes[root]) for root in roots}
        return sum(size[root] for root, _ in held) - sum(size.values())

    def least_cost(self):
        choices = [[order] if order else ORDERS for _, order, _ in self.nodes]
        return min(map(self.cost, itertools.product(*choices)))


def test_the_bytes_moved_are_the_fewest_possible(tmp_path):
    for seed in SEEDS:
        network = Network(seed)
        report = gimbal.adapt(
            network.model(), tmp_path / "out.onnx", backend="nhwc", no_optimize=True, no_verify=True
        )
        moved = sum(transpose["bytes"] for transpose in report["transposes"])
        assert moved == network.least_cost(), (seed, network.lines)
