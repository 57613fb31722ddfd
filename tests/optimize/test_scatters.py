"""ScatterND at constant indices."""

import pytest

from support.rewrites import assert_rewrites


@pytest.mark.parametrize(
    ("indices", "updates", "expected"),
    [
        ("[2,2,2] i = {0,0, 0,1, 1,0, 1,1}", "2,2,3", "Exp"),
        ("[2,1] i = {-1, 0}", "2,2,3", "Slice Exp"),
        ("[1,1] i = {1}", "1,2,3", "ScatterND Exp"),
    ],
)
def test_a_scatter_over_every_row_is_its_updates(indices, updates, expected):
    assert_rewrites(
        f"""g (float[2,2,3] x, float[{updates}] u) => (float[2,2,3] y) <int64{indices}>
        {{ s = ScatterND(x, i, u)  y = Exp(s) }}""",
        expected,
    )
