"""Tile edges against an oracle that knows no index map: a NaN spreads to all that read it."""

import json
import math
import random
from collections import Counter

import numpy as np
import pytest

import gimbal
from support.models import cli, oracle, parse, save


class Chain:
    """Random views of `p`, as lines of ONNX text."""

    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []
        self.shape = [1] + [self.random.randint(2, 5) for _ in range(3)]

    def add(self, operator, *inputs):
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {operator}({', '.join(inputs)})")
        return name

    def integers(self, *items):
        return self.add(f"Constant <value = int64[{len(items)}] {{{str(list(items))[1:-1]}}}>")

    def view(self, name, shape):
        """One more view; every shape has four axes."""
        pick, shape, axis = self.random.choice, list(shape), self.random.randrange(4)
        size = shape[axis]
        kind = pick(["reshape", "transpose", "slice", "pad", "concat", "gather", "expand", "space"])
        if kind == "transpose":
            order = self.random.sample(range(4), 4)
            return self.add(f"Transpose <perm = {order}>", name), [shape[i] for i in order]
        if kind == "slice":
            begin, step = self.random.randrange(size), pick([1, 2, 3, -1, -2])
            shape[axis] = len(range(size)[begin::step])
            bounds = map(self.integers, (begin, 999 * step, axis, step))
            return self.add("Slice", name, *bounds), shape
        if kind == "pad":
            pads = [0] * 8
            pads[axis], pads[axis + 4] = min(pick([0, 1, 2]), size - 1), min(1, size - 1)
            shape[axis] += sum(pads)
            mode = pick(["constant", "reflect", "edge"])
            return self.add(f'Pad <mode = "{mode}">', name, self.integers(*pads)), shape
        if kind == "concat":
            picked = [self.random.randrange(size) for _ in range(2)]
            part = self.add(f"Gather <axis = {axis}>", name, self.integers(*picked))
            shape[axis] += 2
            return self.add(f"Concat <axis = {axis}>", part, name), shape
        if kind == "gather":
            picked = [self.random.randrange(size) for _ in range(3)]
            shape[axis] = 3
            return self.add(f"Gather <axis = {axis}>", name, self.integers(*picked)), shape
        if kind == "expand" and 1 in shape:
            shape[shape.index(1)] = 2
            return self.add("Expand", name, self.integers(*shape)), shape
        if kind == "space" and shape[2] % 2 == shape[3] % 2 == 0:
            shape = [shape[0], shape[1] * 4, shape[2] // 2, shape[3] // 2]
            return self.add("SpaceToDepth <blocksize = 2>", name), shape
        if kind == "space" and shape[1] % 4 == 0:
            shape = [shape[0], shape[1] // 4, shape[2] * 2, shape[3] * 2]
            mode = pick(["DCR", "CRD"])
            return self.add(f'DepthToSpace <blocksize = 2, mode = "{mode}">', name), shape
        left = math.prod(shape)
        for axis in range(3):
            shape[axis] = pick([d for d in range(1, left + 1) if left % d == 0][:4])
            left //= shape[axis]
        shape[3] = left
        return self.add("Reshape", name, self.integers(*shape)), shape

    def ones(self, *shape):
        return self.add("ConstantOfShape <value = float[1] {1}>", self.integers(*shape))

    def model(self):
        name, shape = "p", self.shape
        for _ in range(self.random.randint(0, 4)):
            name, shape = self.view(name, shape)
        window = "strides = [2, 1], pads = [1, 1, 1, 1]"
        last = self.random.choice(
            [
                lambda: (
                    f"Conv <{window}, dilations = [1, 2], group = {shape[1]}> "
                    f"({name}, {self.ones(2 * shape[1], 1, 3, 2)})"
                ),
                lambda: (
                    f"ConvTranspose <strides = [2, 3]> ({name}, {self.ones(shape[1], 2, 3, 2)})"
                ),
                lambda: f"AveragePool <{window}, kernel_shape = [2, 3]> ({name})",
                lambda: f"MatMul({self.ones(3, shape[2])}, {name})",
                lambda: f"MatMul({name}, {self.add('Transpose <perm = [0, 1, 3, 2]>', name)})",
                lambda: f"ReduceSum({name}, {self.integers(2)})",
                lambda: f"Mul({name}, {name})",
            ]
        )()
        body = "\n".join(["p = Neg(x)", *self.lines, f"y = {last}"])
        return parse(f"g (float{self.shape} x) => (float[?,?,?,?] y) {{ {body} }}")


def reaches(model, feed, source):
    """For each element of the input `source`, which elements of the first output read it."""
    session, masks = oracle(model), []
    for position in np.ndindex(feed[source].shape):
        marked = feed[source].copy()
        marked[position] = np.nan
        masks.append(np.isnan(session.run(None, feed | {source: marked})[0]))
    return np.reshape(masks, feed[source].shape + masks[0].shape)


def assert_edges(model, producer, consumer, relation, rank, chance):
    """`relation` has the producer's `rank` axes, and then the consumer's."""
    shapes = {producer: relation.shape[:rank], consumer: relation.shape[rank:]}
    split = {
        name: {axis: chance.randint(1, min(size, 3)) for axis, size in enumerate(shape)}
        for name, shape in shapes.items()
    }
    graph = gimbal.tiles(model, split)
    boxes = {name: {} for name in shapes}
    for number, tile in enumerate(graph["tiles"]):
        boxes.get(tile["tensor"], {})[number] = tuple(slice(*span) for span in tile["box"])
    for name, shape in shapes.items():
        covered = np.zeros(shape, int)
        for box in boxes[name].values():
            covered[box] += 1
        assert (covered == 1).all() and len(boxes[name]) == math.prod(split[name].values())
    expected = []
    for reader, box in boxes[consumer].items():
        read = relation[(..., *box)].any(axis=tuple(range(rank, relation.ndim)))
        expected += [[tile, reader, read[part].sum()] for tile, part in boxes[producer].items()]
    found = [e for e in graph["edges"] if e[0] in boxes[producer] and e[1] in boxes[consumer]]
    assert sorted(found) == sorted(edge for edge in expected if edge[2])


@pytest.mark.parametrize("seed", range(80))
def test_edges_through_random_views_are_exact(seed):
    chain = Chain(seed)
    model = chain.model()
    relation = reaches(model, {"x": np.ones(chain.shape, np.float32)}, "x")
    assert_edges(model, "p", "y", relation, 4, chain.random)


WINDOW = "strides = [2, 1], pads = [1, 0, 0, 1], kernel_shape = [3, 2]"


@pytest.mark.parametrize(
    ("forward", "weights", "backward"),
    [
        ("Conv <group = 2, ", [6, 2, 3, 2], "x_grad, w_grad = com.microsoft.ConvGrad <group = 2, "),
        (
            "ConvTranspose <group = 2, ",
            [4, 3, 3, 2],
            "x_grad, w_grad = com.microsoft.ConvTransposeGrad <group = 2, ",
        ),
        ("AveragePool <", None, "x_grad = AveragePoolGrad <"),
    ],
)
def test_a_gradient_reads_what_its_forward_operator_writes(forward, weights, backward):
    feed = {"x": np.ones([2, 4, 6, 3], np.float32)}
    if weights:
        feed["w"] = np.ones(weights, np.float32)
    ports = ", ".join(f"float{list(value.shape)} {name}" for name, value in feed.items())
    call = f"y = {forward}{WINDOW}> ({', '.join(feed)})"
    model = parse(f"g ({ports}) => (float[?,?,?,?] y) {{ {call} }}")
    relation = np.moveaxis(reaches(model, feed, "x"), range(4), range(4, 8))
    training = parse(f"""g ({ports}) => (float[2,4,6,3] x_grad) {{ {call}
        dy = Neg(y)
        {backward}{WINDOW}> ({"dy, x, w" if weights else "dy"}) }}""")
    assert_edges(training, "dy", "x_grad", relation, 4, random.Random(1))


def test_a_conv_feeds_the_second_operand_of_a_matmul_through_views(tmp_path):
    path = save(
        """g (float[2,3,6,6] x, float[4,3,3,3] w, float[2,5,16] a) => (float[2,5,4] y)
        <int64[3] rows = {2,16,4}> {
            c = Conv(x, w)
            t = Transpose <perm = [0,2,3,1]> (c)
            r = Reshape(t, rows)
            y = MatMul(a, r)
        }""",
        tmp_path / "m.onnx",
    )
    splits = ["--split=c:1=2", "--split=c:2=2", "--split=y:-1=2"]
    graph = json.loads(cli("tiles", path, *splits, "--json").stdout)
    assert graph["tiles"][1] == {"tensor": "c", "box": [[0, 2], [0, 2], [2, 4], [0, 4]]}
    assert graph["edges"] == [[0, 4, 32], [1, 4, 32], [2, 5, 32], [3, 5, 32]]
    assert "is a view" in cli("tiles", path, "--split=r:1=2", status=1).stderr
    assert "into 9 parts" in cli("tiles", path, "--split=c:1=9", status=1).stderr
    assert "TENSOR:AXIS=COUNT" in cli("tiles", path, "--split=c=2", status=2).stderr


def test_time_does_not_follow_the_elements_and_a_shape_reads_none():
    model = parse("""g (float[100000,1000000] x) => (float[] y, int64[2] s) {
        p = Neg(x)
        t = Transpose(p)
        y = Relu(t)
        s = Shape(p)
    }""")
    graph = gimbal.tiles(model, {"p": {0: 10}, "y": {0: 4}})
    assert Counter(elements for _, _, elements in graph["edges"]) == {10**11 // 40: 40}
