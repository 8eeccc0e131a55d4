"""The doit process's side of a step: starts the worker, and accepts or explains its end."""

import json
import os
import signal
from pathlib import Path

from toolchain.engine.code import import_root
from toolchain.engine.files import read_note, shown
from toolchain.engine.graph import Step
from toolchain.engine.installer import install
from toolchain.engine.observer import Activity
from toolchain.engine.sandbox import Sandbox, can_cut_network, last_lines
from toolchain.engine.tools import Tool, in_folder
from toolchain.engine.worker import JOB, PROGRESS, REPLY
from toolchain.errors import BuildError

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
# What ssh, adb and containers' clients need of the user's session. Nothing else is passed on, for it may be secret.
SESSION = (
    *("PATH", "HOME", "USER", "LOGNAME", "SSH_AUTH_SOCK", "XDG_RUNTIME_DIR", "ADB_SERVER_SOCKET"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "CONTAINER_HOST"),
)


def run_step(
    step: Step, scratch: Path, *, log: Path, timeout: float, sandbox: Sandbox, activity: Activity
) -> tuple[str, tuple[str, ...]]:
    """Leaves the step's files in `scratch/out`, and gives its summary and warnings."""
    install(step.environment, sandbox, activity)
    _furnish(scratch, step)
    log.unlink(missing_ok=True)
    in_session = bool(step.device or (step.tool and step.tool.in_container))
    # Some Pythons cannot start without their library path.
    inherited = ("LD_LIBRARY_PATH", *(SESSION if in_session else ("PATH",) if step.tool else ()))
    status = sandbox.run(
        [str(step.environment.python), "-s", "-P", "-c", "from toolchain.engine.worker import main; main()"],
        cwd=scratch / "work",
        variables=VARIABLES | {name: os.environ[name] for name in inherited if name in os.environ},
        log=log,
        timeout=timeout,
        network=in_session,
        tick=lambda: activity.progress(**read_note(scratch / PROGRESS) or {"doing": "working"}),
    )
    reply = read_note(scratch / REPLY)
    if status != 0 or not reply:
        problem = f"{_describe_end(status, timeout)}\n{last_lines(log)}".strip()
    elif "error" in reply:
        problem = reply["error"]
    elif not any(path.is_file() for path in (scratch / "out").rglob("*")):
        problem = "The worker ended without writing anything."
    else:
        return reply["summary"], (*reply["warnings"], *_exposure(step.tool))
    raise BuildError(problem.replace(f"{Path.cwd()}/", ""), f"Log: {shown(log)}")


def _furnish(scratch: Path, step: Step) -> None:
    for name in ("out", "work", "home", "code"):
        (scratch / name).mkdir()
    # Only these packages are visible. Their neighbours in site-packages would clash with the toolchain's.
    for package in {name.partition(":")[0].partition(".")[0] for name in (step.worker, __name__)}:
        root = import_root(package)
        entry = package if (root / package).is_dir() else f"{package}.py"
        (scratch / "code" / entry).symlink_to(root / entry)
    options = dict(step.options)
    if step.tool:
        options |= {"command": in_folder(step.tool.command or (), scratch / "work"), "version": step.tool.version}
    job = {"worker": step.worker, "inputs": step.inputs, "options": options}
    (scratch / JOB).write_text(json.dumps(job, default=os.fspath))


def _exposure(tool: Tool | None) -> list[str]:
    if tool is None or not tool.phones_home or (tool.container_is_offline if tool.in_container else can_cut_network()):
        return []
    cure = "Add `--network none` to its command." if tool.in_container else "This system cannot cut a step off from it."
    return [f"{tool.program} has been seen to attempt an upload, and it ran with the network open. {cure}"]


def _describe_end(status: int | None, timeout: float) -> str:
    if status is None:
        return f"The worker was stopped after {timeout:g} s. If it needs longer, raise `timeout` under [project]."
    if status == -signal.SIGKILL:
        return "The worker was killed (SIGKILL), perhaps for want of memory. Run the build again to resume."
    if status < 0:
        return f"The worker crashed: {signal.strsignal(-status)} (signal {-status})."
    return f"The worker exited with status {status} before it had finished."
