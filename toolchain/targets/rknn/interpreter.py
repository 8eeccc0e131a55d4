"""What the two ways to reach a Rockchip NPU share."""

from __future__ import annotations

import re

_CORE_MASKS = {"auto": 0, "0": 1, "1": 2, "2": 4, "0,1": 3, "0,1,2": 7, "all": 0xFFFF}
_CORES = {"rk3588": list(_CORE_MASKS), "rk3576": ["auto", "0", "1", "0,1", "all"]}  # the others have one


def core_mask(chip: str, unit: str | None) -> int:
    cores, choices = (unit or "auto").lower().replace(" ", ""), _CORES.get(chip, ["auto"])
    if cores not in choices:
        raise ValueError(f"the NPU of an {chip} has no cores {unit!r}: choose {' or '.join(choices)}")
    return _CORE_MASKS[cores]


def versions_in(text: str | None) -> dict[str, str | None]:
    versions = dict(re.findall(r"(API|DRV):\D*(\d+\.\d+\.\d+)", text or ""))
    return {"version": versions.get("API"), "driver": versions.get("DRV")}
