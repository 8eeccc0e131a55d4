"""Gets files from a web server, the Hugging Face hub, or a wheel in the package index."""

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
from toolchain.sources.pinned import file_name
from toolchain.sources.transfer import Transfer

WHEEL_PYTHONS = ("3.11", "3.13", "3.9")  # any will do, but the choice must not depend on this machine


def download(location: Location, out: Path, pin: Pin | None, activity: Activity) -> str | None:
    """Gives the revision, where the source has one."""
    if location.scheme == "hf":
        from toolchain.sources.hub import from_hub  # its client is slow to import

        return from_hub(location, out, pin, activity)
    if location.scheme == "pypi":
        _from_wheel(location, out, activity)
    else:
        Transfer(location.url, out / file_name(location), activity).run()
    return None


def _from_wheel(location: Location, out: Path, activity: Activity) -> None:
    wheels = [location.parts["requirement"]]
    wanted = location.parts["file"]
    cure = "Check the name, the version and the network."
    with wheel_files(wheels, "x86_64-manylinux_2_34", WHEEL_PYTHONS, out, activity, cure) as files:
        if wanted not in files:
            raise BuildError(f"{location.address}: the wheel has no such file. {suggest(wanted, files)}")
        shutil.copyfile(files[wanted], out / file_name(location))


@contextmanager
def wheel_files(
    wheels: Sequence[str], platform: str, pythons: Sequence[str], out: Path, activity: Activity, cure: str
) -> Iterator[dict[str, Path]]:
    """Unpacks the wheels for the first of `pythons` that has them, in a passing folder under `out`."""
    title = " and ".join(wheels)
    # uv knows the user's index and credentials. Taking only wheels means that no code of the package runs.
    command = [find_uv_bin(), "pip", "install", *wheels, "--target", "wheel", "--no-deps", "--quiet"]
    command += ["--only-binary", ":all:", "--python-platform", platform, "--python", sys.executable]
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        statuses = (
            Sandbox().run(
                [*command, "--python-version", python],
                cwd=Path(scratch),
                variables=uv_variables(),
                log=Path(scratch, python),
                timeout=TIMEOUT,
                network=True,
                tick=lambda: activity.progress(f"downloading {title}"),
            )
            for python in pythons
        )
        if 0 not in statuses:
            raise BuildError(f"No wheel of {title} could be downloaded:\n{log_tail(Path(scratch, pythons[0]))}", cure)
        yield files_in(Path(scratch, "wheel"))
