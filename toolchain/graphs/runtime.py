"""onnxruntime, set up so that int8 arithmetic is the same on every host."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]


class Session:
    def __init__(self, model: Path | onnx.ModelProto, *, optimize: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        # Without this, uint8 x int8 products saturate on x86 CPUs that lack VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        source = model.read_bytes() if isinstance(model, Path) else model.SerializeToString()
        self._session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        self.inputs: list[str] = [each.name for each in self._session.get_inputs()]
        self.outputs: list[str] = [each.name for each in self._session.get_outputs()]

    def __call__(self, feed: Mapping[str, Array]) -> Tensors:
        values = self._session.run(None, {name: np.asarray(feed[name], order="C") for name in self.inputs})
        return dict(zip(self.outputs, values, strict=True))
