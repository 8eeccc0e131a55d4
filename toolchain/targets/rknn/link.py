"""Runs an RKNN file on a board that has no Python, through the toolkit's own link to its rknn_server over adb."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from rknn.api import RKNN

from toolchain.board.entries import ModelEntry
from toolchain.targets.rknn.interpreter import core_mask, versions_in

_TOTAL = re.compile(r"^Total Time\(us\):\s*([\d.]+)", re.MULTILINE)
_LAYER = re.compile(r"^\d+ +(\w+) +\w+ +(NPU|CPU|GPU) +\S+ +\S+ +(?:\d+/\d+/\d+ +)?(\d+) .*?(\S*) *$", re.MULTILINE)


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
        chip = artifact["runtime"]["chip"]
        self._arguments = folder / artifact["file"], chip, core_mask(chip, unit)
        self._board = _Connection(*self._arguments)

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        outputs = self._board.toolkit.inference(inputs=list(inputs))
        if outputs is None:
            raise ConnectionError("rknn_server gave no outputs.")
        return list(outputs)

    def time(self, inputs: Sequence[Any], repeat: int) -> list[float]:
        """The seconds of each run by the board's clock, without the transfers. Its frequencies are left as they are."""
        self.run(inputs)
        reports = [str(self._board.toolkit.eval_perf(is_print=False, fix_freq=False)) for _ in range(repeat)]
        totals = [total for report in reports for total in _TOTAL.findall(report)[:1]]
        if len(totals) < repeat:
            raise RuntimeError(f"eval_perf gave no total time, but: {reports[-1][-200:]}")
        return [float(total) / 1e6 for total in totals]

    def profile(self) -> dict[str, object]:
        """Either slows the model down, so each has a connection of its own."""
        self._board.close()
        with closing(_Connection(*self._arguments, perf_debug=True)) as board:
            rows = _LAYER.findall(str(board.toolkit.eval_perf(is_print=False, fix_freq=False)))
        with closing(_Connection(*self._arguments, eval_mem=True)) as board:
            memory = board.toolkit.eval_memory(is_print=False) or {}
        self._board = _Connection(*self._arguments)
        layers = [{"name": name or op, "op": op, "on": on, "ms": int(time) / 1000} for op, on, time, name in rows]
        return {"layers": layers, "memory": {key: int(size) for key, size in memory.items()}}

    def describe(self) -> dict[str, object]:
        return {"name": "rknn_server", "remote": True, **versions_in(self._board.toolkit.get_sdk_version())}

    def close(self) -> None:
        self._board.close()
