"""Views and shape operators against onnxruntime, in old opsets and at awkward sizes."""

import itertools

import numpy as np
import pytest

import gimbal
from support.models import assert_runs_like_oracle, draw_inputs, parse

LARGEST = 2**63 - 1


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (9, "y = Slice<starts=[1,-2], ends=[9,-1], axes=[2,0]>(x)"),
        (9, "y = Pad<pads=[0,1,2,1,0,-1], value=1.5>(x)"),
        (9, 'y = Pad<pads=[0,2,1,0,1,3], mode="reflect">(x)'),
        (11, "t = Unsqueeze<axes=[-1,0]>(x)  y = Squeeze<axes=[0]>(t)"),
        (11, "t, y = Split<axis=-1, split=[1,3]>(x)"),
        (13, "t, y = Split<axis=2>(x)"),
        (18, "t, y = Split<axis=1, num_outputs=2>(x)"),
        (13, "y = Flatten<axis=3>(x)"),
        (13, "y = Transpose(x)"),
        (13, "r = Constant<value_ints=[2,1,3]>()  y = Tile(x, r)"),
        (13, "i = Constant<value=int64[2,2]{-1,0,2,2}>()  y = Gather<axis=1>(x, i)"),
        (13, "s = Constant<value_ints=[0,2,-1]>()  y = Reshape(x, s)"),
        (15, "s = Shape<start=-2>(x)  y = ConstantOfShape<value=float[1]{7}>(s)"),
        (19, 'p = Constant<value_ints=[0,0,3,0,2,1]>()  y = Pad<mode="wrap">(x, p)'),
        (19, 'p = Constant<value_ints=[0,0,-1,0,2,3]>()  y = Pad<mode="edge">(x, p)'),
    ],
)
@pytest.mark.parametrize("rows", [1, 2])
def test_view(opset, body, rows):
    model = parse(f"g (float[N,3,4] x) => (float[] y) {{ {body} }}", opset)
    assert_runs_like_oracle(model, draw_inputs(model, N=rows))


@pytest.mark.parametrize("size", [0, 1, 4])
def test_slice_clamps_as_python_does(size):
    """The bounds are constants, so the symbolic rule and the evaluation both meet them."""
    x = np.arange(size, dtype=np.float32)
    positions = [-LARGEST, -2, 0, 3, LARGEST]
    for start, end, step in itertools.product(positions, positions, [1, 2, -1, -3]):
        session = gimbal.Session(
            parse(f"""g (float[N] x) => (float[?] y, int64[1] n)
            <int64[1] s = {{{start}}}, int64[1] e = {{{end}}}, int64[1] a = {{0}}, int64[1] t = {{{step}}}>
            {{ y = Slice(x, s, e, a, t)  n = Shape(y) }}"""),
            threads=1,
        )
        # Going backward from before the start, ONNX begins at the first element and Python nowhere.
        expected = x[0 if start < -size else start : end : step]
        y, length = session.run(None, {"x": x})
        assert (y.tolist(), length.tolist()) == (expected.tolist(), [len(expected)])


def test_an_index_out_of_range_names_the_node():
    session = gimbal.Session(
        parse("g (float[3] x, int64[1] i) => (float[1] y) { [pick] y = Gather(x, i) }")
    )
    with pytest.raises(gimbal.Error, match=r'node "pick": index 3 is out of range'):
        session.run(None, {"x": np.zeros(3, np.float32), "i": np.array([3])})
