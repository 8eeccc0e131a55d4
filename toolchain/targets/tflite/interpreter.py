"""Runs a plain TFLite file on the CPU, in LiteRT."""

from __future__ import annotations

import importlib
import os
import threading
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

from toolchain.board.entries import ModelEntry


class TfliteEntry(ModelEntry, total=False):
    stateful: bool
    reference_kernels: bool


class _Segment:
    """One file in its interpreter, which serves one thread at a time."""

    def __init__(self, interpreter: Any, *, is_stateful: bool) -> None:
        interpreter.allocate_tensors()
        self._interpreter = interpreter
        self._is_stateful = is_stateful
        self._reads = {each["name"]: each["index"] for each in interpreter.get_input_details()}
        self._writes = {each["name"]: each["index"] for each in interpreter.get_output_details()}
        self._lock = threading.Lock()

    def run(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Gives copies of its outputs by name, from the values that it reads."""
        with self._lock:
            if self._is_stateful:  # Otherwise an LSTM would remember the last sample.
                self._interpreter.reset_all_variables()
            for name, index in self._reads.items():
                self._interpreter.set_tensor(index, values[name])
            self._interpreter.invoke()
            return {name: self._interpreter.get_tensor(index) for name, index in self._writes.items()}


class LiteRuntime:
    """A model in LiteRT: one file, or several segments that run one after the other."""

    gives_new_arrays = True

    def __init__(self, folder: Path, artifact: TfliteEntry, unit: str | None = None) -> None:
        """Loads the model.

        `unit` is for subclasses. It names a device for each segment, with commas between. Further devices are offered
        in `other_units`, for further copies of the model.
        """
        self._artifact = artifact
        threads = os.environ.get("OMP_NUM_THREADS", "")  # LiteRT does not read it by itself.
        self._threads = int(threads) if threads.isdecimal() else os.cpu_count()

        files = artifact.get("segments") or [artifact["file"]]
        units = [each.strip() for each in (unit or "").split(",")]
        self._segments = [
            _Segment(self._interpreter(str(folder / file), each), is_stateful=bool(artifact.get("stateful")))
            for file, each in zip(files, cycle(units))
        ]
        # While one device works on a frame's second segment, another can start on the next frame's first.
        self.in_flight = len(set(units[: len(files)]))
        self.other_units = []
        for copy in range(1, len(units) // len(files)):
            start = copy * len(files)
            self.other_units.append(",".join(units[start : start + len(files)]))

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        values = {spec["name"]: each for spec, each in zip(self._artifact["inputs"], inputs)}
        for segment in self._segments:
            values.update(segment.run(values))
        return [values[spec["name"]] for spec in self._artifact["outputs"]]

    def describe(self) -> dict[str, Any]:
        return {"name": "litert", "threads": self._threads}

    def close(self) -> None:
        self._segments.clear()

    def _interpreter(self, path: str, unit: str, **options: Any) -> Any:
        lite = litert()
        if self._artifact.get("reference_kernels"):
            options["experimental_op_resolver_type"] = lite.OpResolverType.BUILTIN_REF
        return lite.Interpreter(model_path=path, num_threads=self._threads, **options)


def litert() -> Any:
    """Imports the interpreter's module, under its present name or its earlier one."""
    module = first_of("ai_edge_litert.interpreter", "tflite_runtime.interpreter")
    if module is None:
        raise RuntimeError("This Python has neither ai-edge-litert nor tflite-runtime, nor Google's PyCoral.")
    return module


def first_of(*modules: str) -> Any:
    """Imports the first of these modules that is installed, or returns None."""
    for name in modules:
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    return None
