"""Runs an ONNX file in onnxruntime."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import onnxruntime

from toolchain.board.entries import ModelEntry


class Runtime:
    gives_new_arrays = True
    in_flight = 2  # one session serves several threads, so one run can use the cores that another leaves idle

    def __init__(self, folder: Path, artifact: ModelEntry, unit: str | None = None) -> None:
        """Opens a session. `unit` is an execution provider."""
        options = onnxruntime.SessionOptions()
        self._provider = unit or "CPUExecutionProvider"
        for key, value in artifact["runtime"]["session_config"].items():
            options.add_session_config_entry(key, value)
        threads = os.environ.get("OMP_NUM_THREADS", "")  # which onnxruntime does not read by itself
        options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
        self._threads = options.intra_op_num_threads or None

        self._session = onnxruntime.InferenceSession(
            str(folder / artifact["file"]), options, providers=[self._provider]
        )
        # onnxruntime would otherwise go on with the CPU, and only warn.
        self._session.disable_fallback()
        if self._provider not in self._session.get_providers():
            offered = ", ".join(onnxruntime.get_available_providers())
            raise RuntimeError(f"onnxruntime cannot use {self._provider} here. It was built with {offered}.")
        self._inputs = [each["name"] for each in artifact["inputs"]]
        self._outputs = [each["name"] for each in artifact["outputs"]]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return list(self._session.run(self._outputs, dict(zip(self._inputs, inputs))))

    def stream(self, inputs: Iterable[Sequence[Any]]) -> Iterator[list[Any]]:
        running: deque[Future[list[Any]]] = deque()
        with ThreadPoolExecutor(self.in_flight) as pool:
            for each in inputs:
                running.append(pool.submit(self.run, each))
                if len(running) == self.in_flight:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()

    def describe(self) -> dict[str, object]:
        version = onnxruntime.__version__
        return {"name": "onnxruntime", "version": version, "provider": self._provider, "threads": self._threads}

    def close(self) -> None:
        del self._session
