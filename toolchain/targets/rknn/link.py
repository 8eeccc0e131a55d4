"""Runs an RKNN file on a board that has no Python, through the toolkit's own link to its rknn_server over adb."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from time import perf_counter
from typing import Any

from rknn.api import RKNN

from toolchain.board.entries import ModelEntry
from toolchain.targets.rknn.interpreter import core_mask, versions_in
from toolchain.targets.rknn.profiling import PROFILED_RUNS, layer_times

_TOTAL = re.compile(r"^Total Time\(us\):\s*([\d.]+)", re.MULTILINE)
_WITHOUT_LAYER_TIMES = ("rv1103", "rv1103b", "rv1106", "rv1106b")  # their runtime has no perf_debug
_WITHOUT_SERVER = ("rk2118",)


class _Connection:
    def __init__(self, path: Path, chip: str, cores: int, **flags: bool) -> None:
        self.toolkit = RKNN()
        serial = os.environ.get("ANDROID_SERIAL")
        if self.toolkit.load_rknn(str(path)) != 0:
            raise RuntimeError(f"the toolkit cannot load {path.name}")
        try:
            status = self.toolkit.init_runtime(target=chip, device_id=serial, core_mask=cores, **flags)
        except Exception as error:  # it raises whichever kind its log was given
            status = str(error).strip().rpartition("\n")[2]
        if status != 0:
            self.close()
            raise ConnectionError(f"adb reaches no rknn_server on an {chip} ({status}). Start it on the board.")

    def close(self) -> None:
        self.toolkit.release()


class Runtime:
    def __init__(self, folder: Path, artifact: ModelEntry, unit: str | None = None) -> None:
        self._chip = artifact["runtime"]["chip"]
        if self._chip in _WITHOUT_SERVER:
            raise RuntimeError(f"the toolkit has no link to an {self._chip}, which runs only firmware from its own SDK")
        self._path = folder / artifact["file"]
        self._cores = core_mask(self._chip, unit)
        self._clock = "board"
        self._board = self._connect()

    def _connect(self, **flags: bool) -> _Connection:
        return _Connection(path=self._path, chip=self._chip, cores=self._cores, **flags)

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        outputs = self._board.toolkit.inference(inputs=list(inputs))
        if outputs is None:
            raise ConnectionError("rknn_server gave no outputs.")
        return list(outputs)

    def time(self, inputs: Sequence[Any], repeat: int) -> list[float]:
        """Returns the seconds of each run by the board's clock, without the transfers.

        The board's frequencies are left as they are. One that tells no times is timed by this machine's clock, with the
        transfers, and `describe` says so.
        """
        self.run(inputs)
        if self._clock == "board":
            seconds = self._seconds_on_board(repeat)
            if seconds is not None:
                return seconds
            self._clock = "host"
        return [self._seconds_here(inputs) for _ in range(repeat)]

    def _seconds_on_board(self, repeat: int) -> list[float] | None:
        seconds = []
        for _ in range(repeat):
            try:
                total = _TOTAL.search(str(self._board.toolkit.eval_perf(is_print=False, fix_freq=False)))
            except ValueError:
                return None
            if total is None or not float(total.group(1)):
                return None
            seconds.append(float(total.group(1)) / 1e6)
        return seconds

    def _seconds_here(self, inputs: Sequence[Any]) -> float:
        started = perf_counter()
        self.run(inputs)
        return perf_counter() - started

    def profile(self) -> dict[str, object]:
        """Returns each layer's time, and the memory in use.

        Measuring either slows the model, so each has a connection of its own.
        """
        self._board.close()
        try:
            layers = [] if self._chip in _WITHOUT_LAYER_TIMES else self._layer_times()
            with closing(self._connect(eval_mem=True)) as board:
                memory = board.toolkit.eval_memory(is_print=False) or {}
        finally:
            self._board = self._connect()
        return {"layers": layers, "memory": {key: int(size) for key, size in memory.items()}}

    def _layer_times(self) -> list[dict[str, object]]:
        with closing(self._connect(perf_debug=True)) as board:
            tables = [str(board.toolkit.eval_perf(is_print=False, fix_freq=False)) for _ in range(PROFILED_RUNS)]
        return layer_times(tables)

    def describe(self) -> dict[str, object]:
        about: dict[str, object] = {"name": "rknn_server", "remote": True}
        about.update(versions_in(self._board.toolkit.get_sdk_version()))
        if self._clock == "host":
            about["clock"] = "host"
        return about

    def close(self) -> None:
        self._board.close()
