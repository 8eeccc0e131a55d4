"""Runs an ONNX file in onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import onnxruntime


class Runtime:
    def __init__(self, folder: Path, artifact: Mapping[str, Any], unit: str | None = None) -> None:
        options = onnxruntime.SessionOptions()
        for key, value in artifact["runtime"]["session_config"].items():
            options.add_session_config_entry(key, value)
        path = str(folder / artifact["file"])
        self._session = onnxruntime.InferenceSession(path, options, providers=[unit or "CPUExecutionProvider"])
        self._inputs, self._outputs = ([each["name"] for each in artifact[side]] for side in ("inputs", "outputs"))

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return list(self._session.run(self._outputs, dict(zip(self._inputs, inputs))))

    def describe(self) -> dict[str, Any]:
        return {"name": "onnxruntime", "version": onnxruntime.__version__}

    def close(self) -> None:
        del self._session
