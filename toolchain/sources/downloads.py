"""Gets files from a web server, the Hugging Face hub, or a wheel in the package index."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from uv import find_uv_bin

from toolchain.engine.execution.installer import TIMEOUT, uv_variables
from toolchain.engine.files import files_in
from toolchain.engine.observer import Activity
from toolchain.engine.sandbox import Sandbox, log_tail
from toolchain.errors import BuildError, suggest
from toolchain.sources.locations import Location
from toolchain.sources.lockfile import Pin
from toolchain.sources.transfer import Transfer

# Any wheel of a release will do, but the choice must not depend on this machine.
WHEEL_PLATFORM = "x86_64-manylinux_2_40"
WHEEL_PYTHONS = ("3.11", "3.13", "3.9")
# By default the hub's client reports on this machine, and Xet keeps files of its own in the user's cache.
HUB_SETTINGS = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}


def download(location: Location, out: Path, pin: Pin | None, activity: Activity) -> str | None:
    """Downloads a location's files into `out`, and returns their revision if the source has one."""
    if location.scheme == "hf":
        for variable, value in HUB_SETTINGS.items():
            os.environ.setdefault(variable, value)
        from toolchain.sources.hub import from_hub  # Its client reads those as it is imported, which is slow.

        return from_hub(location, out, pin, activity)
    if location.scheme == "pypi":
        _from_wheel(location, out, activity)
    else:
        Transfer(url=location.url, path=out / location.file_name, activity=activity).run()
    return None


def _from_wheel(location: Location, out: Path, activity: Activity) -> None:
    wanted = location.parts["file"]
    with wheel_files(
        wheels=[location.parts["requirement"]],
        platform=WHEEL_PLATFORM,
        pythons=WHEEL_PYTHONS,
        out=out,
        activity=activity,
        cure="Check the name, the version and the network.",
    ) as files:
        if wanted not in files:
            raise BuildError(f"{location.address}: the wheel has no such file. {suggest(wanted, files)}")
        shutil.copyfile(files[wanted], out / location.file_name)


@contextmanager
def wheel_files(
    wheels: Sequence[str], platform: str, pythons: Sequence[str], out: Path, activity: Activity, cure: str
) -> Iterator[dict[str, Path]]:
    """Unpacks the wheels for the first of `pythons` that has them, in a temporary folder under `out`."""
    title = " and ".join(wheels)
    # uv knows the user's index and credentials. Taking only wheels means that no code of the package runs.
    command = [find_uv_bin(), "pip", "install", *wheels, "--target", "wheel", "--no-deps", "--quiet"]
    command += ["--only-binary", ":all:", "--python-platform", platform, "--python", sys.executable]
    with tempfile.TemporaryDirectory(dir=out) as folder:
        scratch = Path(folder)
        for python in pythons:
            status = Sandbox().run(
                [*command, "--python-version", python],
                cwd=scratch,
                variables=uv_variables(),
                log=scratch / python,
                timeout=TIMEOUT,
                network=True,
                tick=lambda: activity.progress(f"downloading {title}"),
            )
            if status == 0:
                yield files_in(scratch / "wheel")
                return
        raise BuildError(f"No wheel of {title} could be downloaded:\n{log_tail(scratch / pythons[0])}", cure)
