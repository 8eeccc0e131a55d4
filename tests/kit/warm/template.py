"""A process that has imported edgekiln, and forks into one `doit` or `edgekiln` after another.

Its arguments are the descriptor of its connection to the session, and the folder that the session's processes share.
"""

import gc
import importlib
import os
import pickle
import runpy
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path

from pydantic import BaseModel

import toolchain
from kit.warm.runner import WarmRunner
from toolchain.engine.execution import runner
from toolchain.engine.execution.forkserver import preload
from toolchain.engine.files import replacing
from toolchain.engine.keys import code
from toolchain.engine.keys.hashes import sha256_of
from toolchain.release.pages import html

LIBRARIES = ["doit.__main__", "rich.progress"]
# What a build imports only if one of these variables is set.
LIBRARIES_FOR = {"EDGEKILN_REMOTE_CACHE": "fsspec", "AWS_ENDPOINT_URL": "s3fs", "EDGEKILN_CLUSTER": "distributed"}
# Files and folders that run in other processes, or that read the variables as they are imported.
NOT_PRELOADED = {"workers", "board", "onnx_graph", "launchers", "runtime", "link", "agent", "plugin", "tasks", "hub"}


@dataclass(frozen=True, kw_only=True)
class Call:
    command: list[str]  # a Python script and its arguments, or `python -m` with a module and its arguments
    folder: Path
    variables: dict[str, str]
    output: Path
    replays: bool


def main():
    """Waits for each call and its fork to end. Only the forks leave the loop, and they end as their commands do."""
    session = Connection(int(sys.argv[1]))
    shared = Path(sys.argv[2])
    preload([*LIBRARIES, *_our_modules()])
    _do_first_uses()
    code.summary_of = partial(_remembered, code.summary_of, shared / "summaries")
    while True:
        call = session.recv()
        preload(library for variable, library in LIBRARIES_FOR.items() if variable in call.variables)
        child = os.fork()
        if child == 0:
            break
        _, status = os.waitpid(child, 0)
        session.send(os.waitstatus_to_exitcode(status))

    recordings = shared / "recordings" if call.replays else None
    runner.Runner = partial(WarmRunner, borrow=partial(_borrow, session, threading.Lock()), recordings=recordings)
    _enter(call)
    _run(call.command)


def _our_modules():
    package = Path(toolchain.__file__).parent
    for file in sorted(package.rglob("*.py")):
        parts = file.relative_to(package.parent).with_suffix("").parts
        if NOT_PRELOADED.isdisjoint(parts):
            yield ".".join(parts).removesuffix(".__init__")


def _do_first_uses():
    """Builds the schemas and compiles the templates, which edgekiln leaves until it needs them."""
    waiting = [BaseModel]
    for model in waiting:
        waiting += model.__subclasses__()
        if model.__module__.startswith("toolchain."):
            model.model_rebuild(raise_errors=False)
    templates = html._templates()
    for name in templates.list_templates():
        templates.get_template(name)
    gc.freeze()


def _remembered(summary_of, folder, path):
    """Parses each text only once in a session."""
    note = folder / sha256_of(path)
    with suppress(FileNotFoundError):
        return pickle.loads(note.read_bytes())
    summary = summary_of(path)
    with replacing(note) as temporary:
        temporary.write_bytes(pickle.dumps(summary))
    return summary


def _borrow(session, mutex, setup):
    with mutex:
        session.send(setup)
        return socket.socket(fileno=recv_handle(session))


def _enter(call):
    """Makes this process look as if it had just been started for the call."""
    os.setsid()
    os.chdir(call.folder)
    with call.output.open("ab") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.clear()
    os.environ.update(call.variables)
    tempfile.tempdir = None
    sys.path[:0] = filter(None, call.variables.get("PYTHONPATH", "").split(os.pathsep))
    importlib.invalidate_caches()


def _run(command):
    if command[1:2] == ["-m"]:
        sys.argv = command[2:]
        runpy.run_module(command[2], run_name="__main__")
    else:
        sys.argv = command
        runpy.run_path(command[0], run_name="__main__")
