"""Runs an RKNN file on a Rockchip board, through rknn-toolkit-lite2."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rknnlite.api import RKNNLite

from toolchain.board.entries import ModelEntry
from toolchain.targets.rknn.interpreter import core_mask, other_cores, versions_in
from toolchain.targets.rknn.profiling import layer_times, tables_from_library

_DEVICE_TREE = Path("/proc/device-tree/compatible")
_SAME_NPU = {"rk3588s": "rk3588", "rk3568": "rk3566"}


class Runtime:
    gives_new_arrays = True

    def __init__(self, folder: Path, artifact: ModelEntry, unit: str | None = None) -> None:
        """Loads the file. `unit` chooses among the NPU cores of an RK3588 or RK3576."""
        chip = artifact["runtime"]["chip"]
        version = artifact["runtime"]["version"]
        self._artifact = artifact
        self._path = folder / artifact["file"]
        self._chip = _board_chip()
        self._cores = core_mask(chip, unit)
        self.other_units = other_cores(chip, unit)
        if self._chip and _SAME_NPU.get(self._chip, self._chip) != _SAME_NPU.get(chip, chip):
            raise RuntimeError(f"{artifact['file']} is compiled for {chip}, and this board has an {self._chip}")

        # The library logs its failures, and returns -1 or None.
        self._npu = RKNNLite()
        try:
            is_ready = self._npu.load_rknn(str(self._path)) == 0 and self._npu.init_runtime(core_mask=self._cores) == 0
        except AttributeError:  # librknnrt.so is so old that it lacks a function
            is_ready = False
        if not is_ready:
            self.close()
            raise RuntimeError(
                f"the NPU did not load {artifact['file']}, which needs an {chip} and librknnrt.so {version} or newer"
            )

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """Takes four-dimensional inputs channels last, and gives floats: the library has no way to ask for others."""
        outputs = self._npu.inference(inputs=list(inputs))
        if outputs is None:
            raise RuntimeError("the NPU gave no outputs: see the runtime's messages above")
        return list(outputs)

    def profile(self) -> dict[str, object]:
        """Gives each layer's time."""
        return {"layers": layer_times(tables_from_library(self._path, self._artifact, self._cores))}

    def describe(self) -> dict[str, object]:
        return {"name": "rknn", **versions_in(self._npu.get_sdk_version()), "chip": self._chip}

    def close(self) -> None:
        self._npu.release()


def _board_chip() -> str | None:
    """Returns this board's chip, which the device tree names last."""
    try:
        chips = re.findall(r"rockchip,(r[kv]\d{4}[bs]?)", _DEVICE_TREE.read_text(errors="replace"))
    except OSError:
        return None
    return chips[-1] if chips else None
