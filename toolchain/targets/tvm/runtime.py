"""Runs a library that TVM compiled, here or on a TVM RPC server."""

from __future__ import annotations

import itertools
import platform
import queue
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from time import monotonic
from typing import Any, ClassVar
from urllib.parse import unquote, urlsplit

import tvm
import tvm.rpc
from tvm.runtime.vm import VirtualMachine

from toolchain.board.entries import ModelEntry


class LibraryEntry(ModelEntry, total=False):
    board: str
    machine: str


class Runtime:
    gives_new_arrays = True

    def __init__(self, folder: Path, artifact: LibraryEntry, unit: str | None = None) -> None:
        """Loads the model. `unit` is rpc://host:port[/key], or the number of a GPU in this machine."""
        self._place = TvmServer.at(unit) if unit and "://" in unit else TvmHere(int(unit or 0))
        self._place.check(artifact)
        self._place.call(self._load, folder / artifact["file"], artifact["runtime"]["device"])

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return list(self._place.call(self._run, inputs))

    def time(self, inputs: Sequence[Any], repeat: int) -> list[float]:
        """Returns the seconds of each run, by the clock of the machine that runs the model.

        Transfers are not in them.
        """
        started = monotonic()
        self.run(inputs)
        extra_seconds = 10 * repeat * (monotonic() - started)
        timer = self._place.call(lambda: self._machine.time_evaluator("invoke_stateful", self._device, 1, repeat))
        return list(self._place.call(lambda: timer("main").results, more_patience=extra_seconds))

    def describe(self) -> dict[str, object]:
        return {"name": "tvm", "version": tvm.__version__, **self._place.describe()}

    def close(self) -> None:
        vars(self).clear()  # TVM ends a session when the last of its objects goes

    def _load(self, library: Path, kind: str) -> None:
        self._device = self._place.device(kind)
        if not self._device.exist:
            raise RuntimeError(f"{self._place} has no {kind} device, or its TVM runtime was built without {kind}.")
        self._machine = VirtualMachine(self._place.load(library), self._device)

    def _run(self, inputs: Sequence[Any]) -> list[Any]:
        self._machine.set_input("main", *(tvm.runtime.tensor(each, self._device) for each in inputs))
        self._machine.invoke_stateful("main")
        outputs = self._machine.get_outputs("main")
        return [each.numpy() for each in (outputs if isinstance(outputs, tuple) else [outputs])]


class TvmHere:
    """This process, as a place to run a library."""

    def __init__(self, number: int = 0) -> None:
        self._number = number

    def __str__(self) -> str:
        return "This machine"

    def check(self, artifact: LibraryEntry) -> None:
        """Refuses code for another CPU, which would end the process with no word of why."""
        built = f"{artifact['file']} was compiled for the board {artifact['board']}"
        if artifact["machine"] in ("x86_64", "aarch64") and platform.machine() != artifact["machine"]:
            raise RuntimeError(f"{built}, which is {artifact['machine']}. This machine is {platform.machine()}.")
        present = set(Path("/proc/cpuinfo").read_text().split())
        missing = [flag for flag in artifact["runtime"]["cpu_flags"] if flag not in present]
        if missing:
            raise RuntimeError(f"{built}, whose CPU has {', '.join(missing)}. This one does not.")

    def call(self, function: Callable[..., Any], *arguments: Any, more_patience: float = 0) -> Any:
        return function(*arguments)

    def device(self, kind: str) -> Any:
        return tvm.device(kind, self._number)

    def load(self, library: Path) -> Any:
        return tvm.runtime.load_module(str(library.absolute()))

    def describe(self) -> dict[str, object]:
        return {"threads": tvm.runtime.num_threads(), "remote": False}


class TvmServer:
    """A session on an RPC server. TVM's client waits for ever on a silent one, so a thread does the waiting."""

    GREETING = 30.0  # seconds
    PATIENCE = 300.0  # seconds for an upload, or for one run

    _open: ClassVar[weakref.WeakValueDictionary[str, TvmServer]] = weakref.WeakValueDictionary()
    _opening = threading.Lock()
    _uploads = itertools.count()

    @classmethod
    def at(cls, url: str) -> TvmServer:
        """Returns the connection to a server.

        A server holds one session at a time, so the models of one process share it.
        """
        with cls._opening:
            server = cls._open.get(url)
            if server is None or server._lost:
                server = cls._open[url] = cls(url)
            return server

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme != "rpc" or not parts.hostname or not parts.port:
            raise ValueError(f"{url} is not of the form rpc://host:port or rpc://host:port/key.")
        self._address = parts.netloc
        self._lost = ""
        key = unquote(parts.path.strip("/"))
        try:
            self._session = _tvm_within(self.GREETING, lambda: tvm.rpc.connect(parts.hostname, parts.port, key))
        except TimeoutError:
            raise ConnectionError(f"{self} does not answer. It may be serving another client.") from None
        except Exception as error:  # TVM raises whichever of Python's errors its C++ names
            if "matches key" in str(error):
                raise ConnectionError(f"{self} was started with another key than {key!r}.") from None
            raise ConnectionError(f"{self} cannot be reached: {_tvm_reason(error)}") from None

    def __str__(self) -> str:
        return f"The TVM RPC server at {self._address}"

    def check(self, artifact: LibraryEntry) -> None:
        """Checks nothing: a server does not tell its CPU, but itself refuses to load a library for another."""

    def call(self, function: Callable[..., Any], *arguments: Any, more_patience: float = 0) -> Any:
        """Calls a function that uses the session, and tells a lost server from an error that the server reports."""
        if not self._lost:
            try:
                return _tvm_within(self.PATIENCE + more_patience, lambda: function(*arguments))
            except TimeoutError:
                self._lost = f"it was silent for {self.PATIENCE + more_patience:g} s"
            except Exception as error:
                if self._answers():
                    raise RuntimeError(f"{self} reports: {_tvm_reason(error)}") from None
                self._lost = "it closed the connection"
        raise ConnectionError(f"{self} was lost: {self._lost}.")

    def device(self, kind: str) -> Any:
        return self._session.device(kind)

    def load(self, library: Path) -> Any:
        name = f"model-{next(self._uploads)}.so"  # a loader gives the old library for a name that it has seen
        self._session.upload(str(library), name)
        return self._session.load_module(name)

    def describe(self) -> dict[str, object]:
        threads = self.call(lambda: self._session.get_function("runtime.NumThreads")())
        return {"threads": threads, "remote": True, "server": self._address}

    def _answers(self) -> bool:
        """Says whether the server still answers."""
        try:
            _tvm_within(self.GREETING, lambda: self._session.get_function("runtime.NumThreads")())
        except Exception:
            return False
        return True


def _tvm_within(seconds: float, function: Callable[[], Any]) -> Any:
    """Calls a function in a thread, and raises TimeoutError if it takes longer than this."""
    outcome: queue.Queue[tuple[Any, Exception | None]] = queue.Queue()

    def work() -> None:
        try:
            outcome.put((function(), None))
        except Exception as error:
            outcome.put((None, error))

    threading.Thread(target=work, daemon=True).start()
    try:
        value, error = outcome.get(timeout=seconds)
    except queue.Empty:
        raise TimeoutError from None
    if error:
        raise error
    return value


def _tvm_reason(error: Exception) -> str:
    """Returns the cause in one of TVM's errors, which put their stack first and then the condition that failed."""
    last = (str(error).strip().splitlines() or [type(error).__name__])[-1]
    return last.rpartition(" is false: ")[2].strip()
