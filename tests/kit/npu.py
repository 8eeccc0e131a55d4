"""A Rockchip NPU whose cores take real time, behind the interface of rknn-toolkit-lite2, and a bundle for it."""

import threading
import time
from types import SimpleNamespace

from kit.plain_bundle import plain_bundle
from toolchain.engine.files import copy_files
from toolchain.release.board_code import PACKAGE

CORES = {"rk3588": 3, "rk3576": 2, "rk3566": 1}


class Npu:
    """Each core runs one job at a time. `work` gives a job's outputs from its inputs, and may wait or raise."""

    def __init__(self, chip="rk3588", seconds=0.0, work=lambda inputs: [inputs[0].mean((1, 2))]):
        self.chip = chip
        self.seconds = seconds
        self.work = work
        self.masks = []  # of the contexts that are open
        self.most_busy = 0
        self.runs = 0
        self._busy = set()
        self._freed = threading.Condition()

    @property
    def modules(self):
        """What takes the library's place in `sys.modules`."""
        module = SimpleNamespace(RKNNLite=lambda: Context(self))
        return {"rknnlite": module, "rknnlite.api": module}

    def run(self, mask, inputs):
        """A mask of 0 takes the first idle core. Any other takes all that it names."""
        every = range(CORES[self.chip])

        def idle():
            if mask == 0:
                return {core for core in every if core not in self._busy and set(range(core)) <= self._busy}
            wanted = {core for core in every if mask >> core & 1}
            return set() if wanted & self._busy else wanted

        with self._freed:
            cores = self._freed.wait_for(idle)
            self._busy |= cores
            self.most_busy = max(self.most_busy, len(self._busy))
            self.runs += 1
        try:
            time.sleep(self.seconds)
            return self.work(inputs)
        finally:
            with self._freed:
                self._busy -= cores
                self._freed.notify_all()


class Context:
    def __init__(self, npu):
        self._npu = npu
        self._mask = None
        self._in_use = threading.Lock()

    def load_rknn(self, path):
        return 0

    def init_runtime(self, core_mask=0):
        if core_mask and (CORES[self._npu.chip] == 1 or 1 << CORES[self._npu.chip] <= core_mask < 0xFFFF):
            return -1
        self._mask = core_mask
        self._npu.masks.append(core_mask)
        return 0

    def inference(self, inputs):
        assert self._mask is not None, "the context was released"
        assert self._in_use.acquire(blocking=False), "two threads are in one context"
        try:
            return self._npu.run(self._mask, inputs)
        finally:
            self._in_use.release()

    def release(self):
        assert not self._in_use.locked(), "released in the middle of a run"
        if self._mask is not None:
            self._npu.masks.remove(self._mask)
            self._mask = None


def rknn_bundle(folder, chip="rk3588", **fields):
    """`plain_bundle` with the real runtime.py for Rockchip."""
    plain_bundle(folder, file="net.rknn", runtime={"chip": chip, "version": "2.3.2"}, **fields)
    (folder / "_code/toolchain/runtime.py").unlink()
    copy_files({"toolchain/runtime.py": PACKAGE / "targets/rknn/runtime.py"}, folder / "_code")
    return folder
