"""What a step's process starts with: its interpreter, its imports, its variables and its network."""

import os
from dataclasses import dataclass
from pathlib import Path

from toolchain.engine.step import Step

# Relative paths keep the environment the same for every run, which reproducible output needs.
VARIABLES = {
    "PATH": "/usr/bin:/bin",
    "HOME": "../home",
    "TMPDIR": "../home",
    "PYTHONPATH": "../code",
    "LANG": "C.UTF-8",
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
# How a kernel shares a sum among threads changes its last bits. Spare cores take other samples instead.
ONE_THREAD = {
    f"{library}_THREADS": "1"
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "TVM_NUM", "ORT_INTRA_OP_NUM", "TF_NUM_INTRAOP")
}
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}  # or each copy of a model costs thousands of page faults
# What ssh, adb and containers' clients need of the user's session. Nothing else is passed on, for it may be secret.
SESSION = (
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SSH_AUTH_SOCK",
    "XDG_RUNTIME_DIR",
    "ADB_SERVER_SOCKET",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "CONTAINER_HOST",
)


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The way in which a fork server is started. Steps with equal setups share one server."""

    python: Path
    preload: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    network: bool


def setup_for(step: Step) -> Setup:
    """Returns the setup that a step needs. One that takes timings starts as a user's own program would."""
    in_session = bool(step.device or (step.tool and step.tool.in_container))
    inherited = ["LD_LIBRARY_PATH"]  # some Pythons cannot start without it
    if in_session:
        inherited += SESSION
    elif step.tool:
        inherited.append("PATH")
    variables = VARIABLES | {name: os.environ[name] for name in inherited if name in os.environ}
    preload: tuple[str, ...] = ()
    if not step.alone:
        variables |= ONE_THREAD | HUGE_PAGES
        preload = step.environment.preload
    return Setup(
        python=step.environment.python,
        preload=preload,
        variables=tuple(variables.items()),
        network=in_session,
    )
