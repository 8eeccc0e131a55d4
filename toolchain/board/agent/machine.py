"""What a timing depends on, besides the file and its runtime. A fact that this system hides is None."""

from __future__ import annotations

import os
import platform
import re
from pathlib import Path

import numpy as np


def describe_machine() -> dict[str, object]:
    """Returns the board, its system, its clocks and its temperature."""
    cpuinfo = _system_text("/proc/cpuinfo")
    policies = sorted(Path("/sys/devices/system/cpu/cpufreq").glob("policy*"))
    governors = dict.fromkeys(_system_text(each / "scaling_governor") for each in policies)
    degrees = [_system_number(each, 1e3) for each in Path("/sys/class/thermal").glob("thermal_zone*/temp")]
    system = re.search(r'^PRETTY_NAME="?([^"\n]+)', _system_text("/etc/os-release"), re.M)
    return {
        "board": _system_text("/proc/device-tree/model") or None,
        "cpu": _cpu_name(cpuinfo),
        "machine": platform.machine(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "os": system[1] if system else platform.system(),
        "kernel": platform.release(),
        "governor": " + ".join(governors) or None,
        "mhz": _cpu_clocks(policies, cpuinfo) or None,
        "max_mhz": [_system_number(each / "scaling_max_freq", 1e3) for each in policies] or None,
        "clocks": {  # of the NPU, the GPU and the memory
            each.name: {"governor": _system_text(each / "governor"), "mhz": _system_number(each / "cur_freq", 1e6)}
            for each in sorted(Path("/sys/class/devfreq").glob("*"))
        },
        "celsius": max(filter(None, degrees), default=None),
        "python": platform.python_version(),
        "numpy": np.__version__,
    }


def _cpu_name(cpuinfo: str) -> str | None:
    names = re.findall(r"^model name\s*: (.+)", cpuinfo, re.M)
    if not names:  # Arm's kernels name no model, only a part number for each core
        names = re.findall(r"^CPU (part\s*: .+)", cpuinfo, re.M)
    distinct = dict.fromkeys(re.sub(r"\s*: ", " ", name) for name in names)
    return " + ".join(distinct) or platform.processor() or None


def _cpu_clocks(policies: list[Path], cpuinfo: str) -> list[int | None]:
    """Returns the MHz of each group of cores, or else that of the first core."""
    if policies:
        return [_system_number(each / "scaling_cur_freq", 1e3) for each in policies]
    first = re.search(r"^cpu MHz\s*: (.+)", cpuinfo, re.M)
    return [round(float(first[1]))] if first else []


def memory_mb(field: str) -> float | None:
    """Returns this process's memory: now for the field VmRSS, and at its peak for VmHWM."""
    found = re.search(rf"^{field}:\s*(\d+) kB", _system_text("/proc/self/status"), re.M)
    return int(found[1]) * 1024 / 1e6 if found else None


def others_cpu_seconds() -> float | None:
    """Returns the CPU time of all other processes so far. Only the difference between two calls has a meaning."""
    ticks = _system_text("/proc/stat").split()[1:9]
    if len(ticks) < 8:
        return None
    user, nice, system, _, _, _, _, stolen = map(int, ticks)
    return (user + nice + system + stolen) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:2])


def _system_text(path: str | Path) -> str:
    try:
        return Path(path).read_bytes().decode(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def _system_number(path: Path, unit: float) -> int | None:
    text = _system_text(path)
    return round(int(text) / unit) if text.isdecimal() else None
