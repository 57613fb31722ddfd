"""ONNX's own node tests, through gimbal.backend. node_misses.txt lists each miss with its reason."""

import numpy as np
import onnx

import gimbal
import gimbal.backend
from support.models import assert_same
from support.node_cases import listed_misses, node_cases


def plain(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def fault_of(case):
    try:
        prepared = gimbal.backend.prepare(case.model, threads=1)
        for inputs, outputs in case.data_sets:
            results = prepared.run([plain(value) for value in inputs])
            for result, expected in zip(results, map(plain, outputs), strict=True):
                # The expected values round at each step, where Gimbal may round once.
                is_coarse = getattr(expected, "itemsize", 4) <= 2
                rtol, atol = (1e-2, 1e-3) if is_coarse else (case.rtol, 1e-5)
                assert_same(result, expected, rtol, max(atol, case.atol))
    except (gimbal.Error, AssertionError) as error:
        return " ".join(str(error).split())[:200] or "the type or shape differs"
    return None


def test_only_the_listed_cases_miss():
    cases = node_cases()
    faults = {case.name: fault for case in cases if (fault := fault_of(case))}
    listed = listed_misses()
    assert not [f"{name}: {fault}" for name, fault in faults.items() if name not in listed]
    assert not [name for name in listed if name not in faults], "these pass now"
    assert len(faults) <= 0.05 * len(cases)
