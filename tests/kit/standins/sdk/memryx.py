"""MemryX's Python package, which runs the models that the stand-in mx_nc put into a DFP.

`old_runtime` makes it SDK 1.0. `simulator` is the layout that its simulator takes, if that returns outputs.
"""

import inspect
import json
import threading
import time
from pathlib import Path

import numpy as np
import onnxruntime

import toolchain
from kit.standins.script import BEHAVIOUR, record

toolchain.__path__.append(str(Path(__file__).parents[4] / "toolchain"))  # a bundle's own package has no reader
from toolchain.targets.memryx.dfp import read_dfp  # noqa: E402

OLD = BEHAVIOUR.get("old_runtime", False)
__version__ = "1.0.0" if OLD else "2.1.0"


class _Chip:
    def __init__(self, dfp, model_layout):
        self._dfp = read_dfp(Path(dfp))
        self._model_layout = model_layout and read_dfp(Path(dfp)).sub_version
        programs = json.loads(Path(dfp).read_bytes().partition(b"MODELS:")[2])
        self._sessions = [onnxruntime.InferenceSession(bytes.fromhex(each)) for each in programs]

    def _compute(self, data, index):
        session = self._sessions[index]
        feed = {}
        ports = [port for port in self._dfp.inputs if port.model == index]
        for port, wanted, array in zip(
            ports, session.get_inputs(), data if isinstance(data, list) else [data], strict=True
        ):
            if array.dtype != np.float32 or list(array.shape) != (
                wanted.shape if self._model_layout else port.chip_shape
            ):
                raise RuntimeError(f"Input shape {array.shape} provided does not match expected model's input shape.")
            feed[wanted.name] = array if self._model_layout else array.transpose(2, 3, 0, 1).reshape(wanted.shape)
        outputs = session.run(None, feed)
        if self._model_layout:
            return outputs
        return [each[0].transpose(1, 2, 0) if each.ndim == 4 else each.reshape(1, 1, -1) for each in outputs]


class _Accl(_Chip):
    in_use = False

    def _take(self, dfp, model_layout, unit):
        if _Accl.in_use or unit:
            raise RuntimeError("Error getting lock on the accelerator")
        _Accl.in_use = True
        record(type(self).__name__)
        _Chip.__init__(self, dfp, model_layout)
        self._waiting = {}
        self._inputs = {}
        self._outputs = {}

    if OLD:

        def __init__(self, dfp, group_id=0):
            self._take(dfp, False, group_id)

    else:

        def __init__(self, dfp, device_ids=(0,), use_model_shape=(True, True)):
            self._take(dfp, use_model_shape[0], device_ids[0])

    def shutdown(self):
        assert not any(self._waiting.values()), "shut down with a frame under way"
        _Accl.in_use = False


class SyncAccl(_Accl):
    def send(self, data, model_idx=0, timeout=None):
        self._waiting.setdefault(model_idx, []).append(self._compute(data, model_idx))

    def receive(self, model_idx=0, timeout=None):
        time.sleep(0.002)
        outputs = self._waiting[model_idx].pop(0)
        return outputs[0] if len(outputs) == 1 else outputs


class AsyncAccl(_Accl):
    def connect_input(self, callback, model_idx=0):
        def pump():  # it starts at once
            for frame in callback() if inspect.isgeneratorfunction(callback) else iter(callback, None):
                self._outputs[model_idx](*self._compute(frame, model_idx))

        self._inputs[model_idx] = threading.Thread(target=pump)
        self._inputs[model_idx].start()

    def connect_output(self, callback, model_idx=0):
        self._outputs[model_idx] = callback

    def wait(self):
        if not len(self._inputs) == len(self._outputs) == len(self._sessions):
            raise RuntimeError("every model needs both callbacks")
        for thread in self._inputs.values():
            thread.join()


class Simulator(_Chip):
    def __init__(self, dfp, verbose=0):
        super().__init__(dfp, BEHAVIOUR.get("simulator") == "model")

    if BEHAVIOUR.get("simulator"):

        def infer(self, inputs, model_idx=0):
            return self._compute(inputs, model_idx)
