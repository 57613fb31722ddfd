"""Every operator's evaluation, shape rule, index map and expansion, on ONNX's node tests."""

from ops.operator_cases import check_cases, write_case
from support.node_cases import listed_misses, node_cases


def test_descriptors_hold_on_the_node_tests(tmp_path):
    missed = listed_misses()
    for case in node_cases():
        if case.name not in missed and "_expanded" not in case.name:
            write_case(tmp_path / case.name, case.model, *case.data_sets[0])
    failures, checked = check_cases(tmp_path)
    assert failures == {}
    # A rule that claims nothing is never wrong, so enough must have been claimed.
    assert checked["sizes"] > 12_000
    assert checked["symbolic_sizes"] > 5_000
    assert checked["disturbances"] > 18_000
    assert checked["expansions"] > 1_400
