"""The interface of onnx.backend, so that ONNX's own test runner can drive Gimbal.

This module, unlike the rest of the package, needs `onnx`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._request import SessionOptions
from ._session import Session
from ._values import element_of


class BackendRep(base.BackendRep):
    def __init__(self, session: Session) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a dict, a list in the model's order, or the array of a single input."""
        if isinstance(inputs, np.ndarray):
            inputs = [inputs]
        if not isinstance(inputs, Mapping):
            names = (port.name for port in self.session.get_inputs())
            inputs = zip(names, inputs, strict=True)
        outputs = self.session.run(None, dict(inputs))
        names = (port.name for port in self.session.get_outputs())
        return base.namedtupledict("Outputs", list(names))(*outputs)


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Takes the keywords of a Session, and ignores others, which ONNX's runner passes."""
        if not cls.supports_device(device):
            raise ValueError(f"Gimbal runs on the CPU, not on {device}")
        options = {k: v for k, v in kwargs.items() if k in SessionOptions.__annotations__}
        return BackendRep(Session(model, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        feed = {name: np.asarray(value) for name, value in inputs.items()}
        ports = [
            onnx.helper.make_tensor_value_info(name, element_of(array.dtype), array.shape)
            for name, array in feed.items()
        ]
        outputs = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        newest = 1 if node.domain else onnx.defs.onnx_opset_version()
        opset = onnx.helper.make_operatorsetid(node.domain, kwargs.get("opset_version", newest))
        graph = onnx.helper.make_graph([node], node.op_type, ports, outputs)
        model = onnx.helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
