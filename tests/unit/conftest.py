"""Holds this tier to its promise. pytest.fail raises no Exception, so the code under test cannot swallow it."""

import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from kit.project import Project
from toolchain.engine.environments import Environment

PROGRAMS = re.compile(r"doit|edgekiln|uv|pip3?|qemu-.*|sshd?|adb|chromium|weed")


def refuse(what):
    pytest.fail(f"A unit test may not {what}. Move it to tests/integration or tests/real.")


@pytest.fixture(scope="package", autouse=True)
def no_toolchains():
    """Of the package's scope, so that it holds for modules' fixtures too, and ends before another tier begins."""
    python = Environment.python.fget
    start = subprocess.Popen.__init__
    connect = socket.socket.connect

    def only_the_hosts(environment):  # installing and launching both ask for it
        if environment.lock is not None:
            refuse(f"use the {environment.name} toolchain")
        return python(environment)

    def only_light_programs(process, args, *more, **options):
        program = Path(os.fsdecode(args if isinstance(args, str | bytes | os.PathLike) else args[0])).name
        if PROGRAMS.fullmatch(program.partition(" ")[0]):
            refuse(f"run {program}")
        start(process, args, *more, **options)

    def only_unix_sockets(connection, address):
        if connection.family != socket.AF_UNIX:
            connection.close()
            refuse(f"connect to {address}")
        connect(connection, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Environment, "python", property(only_the_hosts))
        patch.setattr(Project, "session", None)
        patch.setattr(subprocess.Popen, "__init__", only_light_programs)
        patch.setattr(socket.socket, "connect", only_unix_sockets)
        # A child process has none of these patches. It finds no toolchain there, and cannot make one.
        patch.setenv("EDGEKILN_ENVS", f"{os.devnull}/no-toolchains-in-unit-tests")
        for name in [name for name in os.environ if name.startswith("EDGEKILN_PYTHON_")]:
            patch.delenv(name)
        yield


@pytest.fixture
def corpus():
    refuse("read the corpus")
