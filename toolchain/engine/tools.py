"""A vendor's program that the user installs, and how it enters a key."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from toolchain.engine.sandbox import Sandbox, can_cut_network, log_tail
from toolchain.errors import BuildError
from toolchain.records.frozen import Frozen

WORK = "{work}"  # in a command, the folder that a container must mount
CONTAINER_CLIENTS = {"docker", "podman", "nerdctl"}
PATIENCE = 300  # seconds for --version, which may import a whole framework or pull an image


class Tool(Frozen):
    program: str
    cure: str  # how to get it
    setting: tuple[str, ...] = ()  # a path or a command, from the project
    phones_home: bool = False  # it may upload what it is given, so it runs only without a network

    @property
    def variable(self) -> str:
        """The name of the environment variable that overrides the setting on one machine."""
        return "EDGEKILN_" + re.sub(r"\W", "_", self.program).upper()

    @property
    def command(self) -> tuple[str, ...] | None:
        """The words that run the program, or None if this machine lacks it."""
        first, *rest = self._words
        found = shutil.which(Path(first).expanduser().absolute() if "/" in first else first)
        if not found and self._chosen:
            found = shutil.which(f"./{first}")
        return (str(Path(found).absolute()), *rest) if found else None

    @property
    def obstacle(self) -> str | None:
        """Why the program cannot run on this machine, or None if it can."""
        if self.command:
            return None
        if self._chosen:
            source = self.variable if os.environ.get(self.variable) else "`compiler`"
            return f"{source} names {self._words[0]}, which is not a program on this machine.\n{self.cure}"
        return f"{self.program} is not on PATH.\n{self.cure}"

    @property
    def version(self) -> str:
        """The program's version.

        It is asked for on every run, since a wrapper or an image can change behind an unchanged file.
        """
        if command := self.command:
            self.require_isolation()
            return _version(command, online=self.in_container)
        raise BuildError(self.obstacle or "")

    @property
    def in_container(self) -> bool:
        """Says whether the command starts a container.

        A container's client needs the user's own session, and cutting its network would not reach the container.
        """
        return not CONTAINER_CLIENTS.isdisjoint(Path(word).name for word in self._words[:2])

    def require_isolation(self) -> None:
        """Refuses to run a program that phones home, unless it will have no network."""
        if not self.phones_home:
            return
        if self.in_container:
            is_offline = re.search(r"--net(work)?[= ]none\b", " ".join(self._words)) is not None
            cure = "Add `--network none` to its command"
        else:
            is_offline = can_cut_network()
            cure = "This system cannot cut a step off from it. Run it in a container with `--network none`"
        if not is_offline:
            raise BuildError(
                f"{self.program} has been seen to attempt an upload, and would run with the network open.",
                f"{cure}, or set `allow_network = true` beside its `compiler`.",
            )

    @property
    def _chosen(self) -> tuple[str, ...]:
        given = os.environ.get(self.variable)
        return (given,) if given else self.setting

    @property
    def _words(self) -> Sequence[str]:
        """The command as it was given. A single string is split as by a shell, unless it is the path of a file."""
        if len(self._chosen) != 1 or Path(self._chosen[0]).expanduser().exists():
            return self._chosen or (self.program,)
        try:
            return shlex.split(self._chosen[0]) or (self.program,)
        except ValueError:
            return self._chosen


def in_folder(command: Sequence[str], work: Path) -> list[str]:
    """Returns a command with the working folder in place of `{work}`."""
    return [word.replace(WORK, str(work)) for word in command]


def forget_versions() -> None:
    """Forgets the versions that programs gave, in a process that outlives a build."""
    _version.cache_clear()


@cache
def _version(command: tuple[str, ...], *, online: bool) -> str:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        log = Path(folder, "version.log")
        asking = [*in_folder(command, work), "--version"]
        status = Sandbox().run(asking, cwd=work, variables=os.environ, log=log, timeout=PATIENCE, network=online)
        # Frameworks log lines with times and process numbers as they start. Those must not reach a key.
        said = re.sub(r".*\d\d:\d\d:\d\d.*", "", log.read_text(errors="replace"))
        versions = re.findall(r"(?<![\w./-])v?(\d+\.\d+[\w.+-]*)", said)
        if status != 0 or not versions:
            problem = f"`{shlex.join(asking)}` did not give a version.\n{log_tail(log)}"
            raise BuildError(problem, "Repair the installation until that command works.")
    return " ".join(dict.fromkeys(versions))
