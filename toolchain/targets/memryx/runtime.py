"""Runs a DFP on a MemryX module, with the parts that the compiler left to the host."""

from __future__ import annotations

import hashlib
import inspect
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import memryx
import numpy as np

from toolchain.board.entries import ModelEntry, WiredPort


class DfpEntry(ModelEntry, total=False):
    model_index: int
    ports: dict[str, list[WiredPort]]


class Route:
    """Carries the model's inputs to the chip's ports, and the chip's results to the model's outputs."""

    def __init__(self, folder: Path, artifact: DfpEntry) -> None:
        self._artifact = artifact
        self._ports = artifact["ports"]
        self._host = {
            key: _session(folder / str(file)) for key, file in artifact.items() if key in ("host_pre", "host_post")
        }

    def begin(self, inputs: Sequence[Any]) -> dict[str, np.ndarray]:
        """Returns the inputs by name, with the results of the host's part before the chip."""
        named = {spec["name"]: each for spec, each in zip(self._artifact["inputs"], inputs)}
        return self._through("host_pre", named)

    def frame(self, values: Mapping[str, np.ndarray], model_layout: bool) -> list[Any]:
        """Returns an array for each input port, in the model's layout or else in the chip's."""
        arrays = [values[port["tensor"]] for port in self._ports["inputs"]]
        if not model_layout:
            arrays = [
                each.transpose(_chip_order(port)).reshape(port["chip_shape"])
                for port, each in zip(self._ports["inputs"], arrays)
            ]
        return [np.ascontiguousarray(each, np.float32) for each in arrays]

    def end(self, values: dict[str, np.ndarray], answer: Any, model_layout: bool) -> list[Any]:
        """Returns the model's outputs for the chip's answer, after the host's part that follows the chip."""
        arrays = answer if isinstance(answer, (list, tuple)) else [answer]
        if len(arrays) != len(self._ports["outputs"]):
            raise RuntimeError(f"The DFP gave {len(arrays)} outputs, not {len(self._ports['outputs'])}.")
        for port, each in zip(self._ports["outputs"], arrays):
            order = list(range(len(port["shape"]))) if model_layout else _chip_order(port)
            laid = np.array(each, np.float32).reshape([port["shape"][axis] for axis in order])
            values[port["tensor"]] = np.ascontiguousarray(laid.transpose(np.argsort(order)))
        values = self._through("host_post", values)
        return [values[spec["name"]] for spec in self._artifact["outputs"]]

    def _through(self, kind: str, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Runs the host's part of this kind, if there is one, and returns the values with its results added."""
        if kind not in self._host:
            return values
        session = self._host[kind]
        results = session.run(None, {each.name: values[each.name] for each in session.get_inputs()})
        return {**values, **{each.name: result for each, result in zip(session.get_outputs(), results)}}


class _FrameQueue:
    """The frames under way in one model. The chip answers them in the order in which they were sent."""

    def __init__(self) -> None:
        self._sending = threading.Lock()
        self._last = threading.Event()  # set when the frame that was sent last has its answer
        self._last.set()

    def answer(self, send: Callable[[], None], receive: Callable[[], Any]) -> Any:
        """Sends a frame while others are still in the chip, and receives when it is that frame's turn."""
        received = threading.Event()
        with self._sending:
            send()
            before = self._last
            self._last = received
        try:
            before.wait()
            return receive()
        finally:
            received.set()


class _Module:
    """One MX3 module, which takes one client at a time.

    The models of one DFP share that client, and another DFP waits until they are done.
    """

    def __init__(self) -> None:
        self._idle = threading.Condition()
        self._users = 0
        self._client: Any = None
        self._purpose: object = None
        self.queues: dict[int, _FrameQueue] = {}  # by a model's index in the DFP

    @contextmanager
    def client(self, purpose: object, connect: Callable[[], Any]) -> Iterator[Any]:
        """Lends the client. If it was opened for another purpose, this waits until it is idle and connects anew."""
        with self._idle:
            self._idle.wait_for(lambda: self._purpose == purpose or not self._users)
            if self._purpose != purpose:
                self.release()
                self._client = connect()
                self._purpose = purpose
            self._users += 1
        try:
            yield self._client
        finally:
            with self._idle:
                self._users -= 1
                self._idle.notify_all()

    def release(self) -> None:
        with self._idle:
            if self._client is not None and not self._users:
                self._client.shutdown()
                self._client = None
                self._purpose = None


class Runtime:
    """`unit` is a module's number, 0 unless given."""

    gives_new_arrays = True
    in_flight = 4  # the module is a pipeline of chips, which one frame at a time leaves mostly idle
    _modules: ClassVar[dict[int, _Module]] = {}

    def __init__(self, folder: Path, artifact: DfpEntry, unit: str | None = None) -> None:
        self._artifact = artifact
        self._path = folder / artifact["file"]
        self._unit = int(unit or 0)
        self._route = Route(folder, artifact)
        self._index = artifact["model_index"]
        self._sha256 = hashlib.sha256(self._path.read_bytes()).hexdigest()
        self._is_new_sdk = "use_model_shape" in inspect.signature(memryx.SyncAccl).parameters
        # Given an older DFP, a new SDK falls back to the chip's layout without a word.
        self._model_layout = self._is_new_sdk and artifact["runtime"]["dfp_sub_version"] > 0
        self._module = self._modules.setdefault(self._unit, _Module())
        self._queue = self._module.queues.setdefault(self._index, _FrameQueue())

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """Runs one sample. It does not use SyncAccl.run, which sleeps 10 ms on every call."""
        values = self._route.begin(inputs)
        frame = self._route.frame(values, self._model_layout)
        with self._module.client(self._sha256, lambda: self._open(memryx.SyncAccl)) as client:
            answer = self._queue.answer(
                send=lambda: client.send(frame, model_idx=self._index),
                receive=lambda: client.receive(model_idx=self._index),
            )
        return self._route.end(values, answer, self._model_layout)

    def stream(self, inputs: Iterable[Sequence[Any]]) -> Iterator[list[Any]]:
        under_way: deque[dict[str, np.ndarray]] = deque()
        answers: queue.Queue[Any] = queue.Queue()

        def frames() -> Iterator[list[Any]]:
            for each in inputs:
                under_way.append(self._route.begin(each))
                yield self._route.frame(under_way[-1], self._model_layout)

        def wait() -> None:
            try:
                client.wait()
                answers.put(None)
            except Exception as error:  # raised again in the caller's thread
                answers.put(error)

        with self._module.client(object(), lambda: self._open(memryx.AsyncAccl)) as client:
            # It waits only when every model of the DFP has both callbacks.
            for index in range(len(self._artifact.get("holds", [None]))):
                client.connect_output(lambda *outputs: answers.put([np.array(each) for each in outputs]), index)
                client.connect_input(frames if index == self._index else lambda: None, index)
            threading.Thread(target=wait, daemon=True).start()
            for answer in iter(answers.get, None):
                if isinstance(answer, Exception):
                    raise answer
                yield self._route.end(under_way.popleft(), answer, self._model_layout)
            if under_way:
                raise RuntimeError(f"The module did not answer the last {len(under_way)} frames.")

    def describe(self) -> dict[str, object]:
        return {"name": "memryx", "version": getattr(memryx, "__version__", None)}

    def close(self) -> None:
        self._module.release()

    def _open(self, kind: Any) -> Any:
        where = {"device_ids": [self._unit]} if self._is_new_sdk else {"group_id": self._unit}
        return kind(str(self._path), **where)


def _chip_order(port: WiredPort) -> list[int]:
    """Returns the order in which the chip has a tensor's axes.

    The chip has channels last. ONNX has them second, unless the model moved them itself.
    """
    rank = len(port["shape"])
    moved = [0, *range(2, rank), 1] if rank > 2 else list(range(rank))
    moved_sizes = [port["shape"][axis] for axis in moved if port["shape"][axis] > 1]
    chip_sizes = [size for size in port["chip_shape"] if size > 1]
    return moved if moved_sizes == chip_sizes else list(range(rank))


def _session(path: Path) -> Any:
    import onnxruntime  # the SDK brings it, but a DFP without host parts does not need it

    return onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
