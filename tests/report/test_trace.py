import json

import numpy as np
import pytest

import gimbal
from support.models import cli, oracle, parse, save

PATCHES = parse(
    """g (float[N,3,16,20] x, float[4,3,3,3] w, float[63,5] m) => (float[N,4,5] y) {
        [first] conv = Conv <strides = [2, 2]> (x, w)
        active = Relu(conv)
        target = Constant <value = int64[3] {0, 4, 63}> ()
        r = Reshape(active, target)
        [matmul] y = MatMul(r, m)
    }""",
    weights=["w", "m"],
)


def trace(model, axis, **options):
    (found,) = gimbal.inspect(model, trace=axis, **options)["traces"]
    return found


def reached(links, tensor, end="to"):
    return {link[end]["axis"] for link in links if link[end] and link[end]["tensor"] == tensor}


@pytest.mark.parametrize(
    ("axis", "sentence"),
    [
        ("r:2", 'axis 2 of "r" is height and width of "conv", merged; "matmul" contracts it'),
        ("r:1", 'axis 1 of "r" is channels of "conv"; it reaches axis 1 of output "y"'),
        ("active:-1", 'axis 3 of "active" comes from axis 3 of input "x" through "first" (stride 2);'),
        ("x:1", 'axis 1 of input "x" starts there; "first" contracts it'),
        ("y:2", 'axis 2 of "y" is axis 1 of constant "m"'),
    ],
)  # fmt: skip
def test_a_trace_in_words(axis, sentence):
    assert trace(PATCHES, axis)["text"].startswith(sentence)


@pytest.mark.parametrize("length", ["T", "9"])
def test_a_joined_axis_comes_from_its_larger_part(length):
    model = parse(
        f"g (float[1] token, float[{length}] x) => (y) {{ y = Concat<axis=0>(token, x) }}"
    )
    assert 'comes from axis 0 of input "x"' in trace(model, "y:0")["text"]


def test_an_axis_of_size_one_is_followed():
    assert reached(trace(PATCHES, "x:0", set={"N": 1})["after"], "y") == {0}


@pytest.mark.parametrize(
    ("shapes", "order"),
    [
        (([6, 4], [2, 3, 4]), [0, 1, 2]),
        (([24], [2, 3, 2, 2]), [2, 0, 3, 1]),
        (([2, 12], [2, 6, 2]), [2, 1, 0]),
        (([24], [4, 6]), [1, 0]),
    ],
)
def test_an_axis_reaches_the_axes_along_which_its_elements_move(shapes, order):
    first, second = (f"int64[{len(shape)}] {{{str(shape)[1:-1]}}}" for shape in shapes)
    model = parse(f"""g (float[2,3,4] x) => (float[] y) <{first.replace(" {", " a = {")},
                                                        {second.replace(" {", " b = {")}> {{
        merged = Reshape(x, a)
        same = Identity(merged)
        split = Reshape(same, b)
        y = Transpose <perm = {order}> (split)
    }}""")
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    (y,) = oracle(model).run(None, {"x": x})
    places = np.stack(np.unravel_index(np.argsort(y, axis=None), y.shape), -1).reshape(2, 3, 4, -1)
    for axis in range(3):
        moves = np.diff(places, axis=axis).reshape(-1, y.ndim).any(0)
        assert reached(trace(model, f"x:{axis}")["after"], "y") == set(np.flatnonzero(moves))


def test_symbolic_axes_come_apart_again():
    model = parse("""g (float[B,T,4] x, float[4,4] w) => (float[B,T,4] y) {
        rows = Flatten <axis = 2> (x)
        product = Gemm(rows, w)
        sizes = Shape(x)
        y = Reshape(product, sizes)
    }""")
    for axis in (0, 1):
        assert reached(trace(model, f"x:{axis}")["after"], "y") == {axis}
        assert reached(trace(model, f"y:{axis}")["before"], "x", "from") == {axis}


def test_an_axis_that_is_needed_whole_goes_on():
    model = parse(
        "g (float[N,4] x, float[4] s) => (float[N,4] y) { y = LayerNormalization(x, s) }",
        weights=["s"],
    )
    assert [(link["change"], link["to"]["axis"]) for link in trace(model, "x:1")["after"]] == [
        ("mixed", 1)
    ]


def test_a_trace_goes_through_a_function():
    model = parse("""g (float[N,3,5] x) => (float[5,N] y) { y = local.Turn(x) }
        <domain: "local", opset_import: ["": 21]>
        Turn (a) => (c) {
            one = Constant <value_ints = [1]> ()
            b = ReduceSum <keepdims = 0> (a, one)
            c = Transpose(b)
        }""")
    assert reached(trace(model, "x:0")["after"], "y") == {1}
    assert [link["change"] for link in trace(model, "x:1")["after"]] == ["reduced"]


BROKEN = """g (float[1,4,132] signal, float[8,4,2] w, float[1,8,64] other) => (float[] y) {
    [conv2] c = Conv <strides = [2]> (signal, w)
    r = Relu(c)
    [head] %s
}"""


@pytest.mark.parametrize("node", ["y = Add(r, other)", "y = Concat <axis = 1> (other, r)"])
@pytest.mark.parametrize("command", ["run", "inspect"])
def test_a_shape_error_says_where_the_size_comes_from(node, command, tmp_path):
    done = cli(command, save(BROKEN % node, tmp_path / "m.onnx"), status=1)
    assert done.stderr.splitlines()[1:] == [
        '  axis 2 of "r" comes from axis 2 of input "signal" through "conv2" (stride 2)'
    ]


def test_so_does_one_that_only_the_input_brings_about():
    session = gimbal.Session(parse((BROKEN % "y = Add(r, other)").replace("132", "T")))
    shapes = {"signal": (1, 4, 132), "w": (8, 4, 2), "other": (1, 8, 64)}
    with pytest.raises(gimbal.Error, match='axis 2 of "r" comes from axis 2 of input "signal"'):
        session.run(None, {name: np.zeros(shape, np.float32) for name, shape in shapes.items()})


def test_a_broken_model_is_traced_up_to_its_fault(tmp_path):
    path = save(BROKEN % "y = Add(r, other)", tmp_path / "m.onnx")
    done = cli("inspect", path, "--trace", "signal:2", "--json", status=1)
    assert reached(json.loads(done.stdout)["traces"][0]["after"], "r") == {2}
    assert '"y" are not known' in cli("inspect", path, "--trace", "y:0", status=1).stderr


@pytest.mark.parametrize(
    ("axis", "cause"),
    [("r", "TENSOR:AXIS"), ("actve:0", 'did you mean "active"'), ("r:3", "has no axis 3")],
)
def test_a_wrong_axis_is_refused(axis, cause):
    with pytest.raises(gimbal.Error, match=cause):
        trace(PATCHES, axis)
