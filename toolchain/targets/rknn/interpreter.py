"""Chooses an NPU's cores and reads its versions, for rknn-toolkit-lite2 and for the link over adb alike."""

from __future__ import annotations

import re

_CORE_MASKS = {"auto": 0, "0": 1, "1": 2, "2": 4, "0,1": 3, "0,1,2": 7, "all": 0xFFFF}
_CORES = {"rk3588": list(_CORE_MASKS), "rk3576": ["auto", "0", "1", "0,1", "all"]}  # the others have one


def core_mask(chip: str, unit: str | None) -> int:
    """Returns the runtime's mask for the cores that a `unit` names."""
    cores = (unit or "auto").lower().replace(" ", "")
    choices = _CORES.get(chip, ["auto"])
    if cores not in choices:
        raise ValueError(f"the NPU of an {chip} has no cores {unit!r}: choose {' or '.join(choices)}")
    return _CORE_MASKS[cores]


def other_cores(chip: str, unit: str | None) -> list[str]:
    """Names the cores for further contexts, where no `unit` was chosen.

    The first context stays with `auto`, so that models which are called one frame at a time spread over the cores. It
    gets core 0 whenever that is idle.
    """
    if core_mask(chip, unit) != _CORE_MASKS["auto"]:
        return []
    return [core for core in ("1", "2") if core in _CORES.get(chip, ())]


def versions_in(text: str | None) -> dict[str, str | None]:
    """Reads the runtime's and the driver's versions from what `get_sdk_version` gives."""
    versions = dict(re.findall(r"(API|DRV):\D*(\d+\.\d+\.\d+)", text or ""))
    return {"version": versions.get("API"), "driver": versions.get("DRV")}
