"""Stands in for rknn-toolkit2 with a board on adb. It computes $BOARD_MODEL, and reports as eval_perf is seen to.
The file $BOARD_TABLE replaces its table of layers.

The small chips' runtime answers no timing query, with or without perf_debug.
"""

import os
import re
from pathlib import Path

import numpy as np
import onnxruntime

TABLE = """\
ID   OpType         DataType Target InputShape           OutputShape  Cycles(DDR/NPU/Total) Time(us) MacUsage(%)  FullName
1    InputOperator  INT8     CPU    \\                    (1,3,32,48)  0/0/0                 15                    InputOperator:image
2    ConvRelu       INT8     NPU    (1,3,32,48),(8,3,3,3) (1,8,16,24) 762/921/921           1990     4.34/0.00/0.00  Conv:first
Total Operator Elapsed Per Frame Time(us): 2005
"""  # noqa: E501
BOARDS = {"cam1": "rv1106", "phone": "rk3588"}


def _own_table():
    return Path(os.environ["BOARD_TABLE"]).read_text() if "BOARD_TABLE" in os.environ else ""


def _whole_microseconds():
    """A run takes as long as the layers of $BOARD_TABLE."""
    return sum(map(int, re.findall(r"/\d+ (\d+) ", _own_table()))) or 1500


class RKNN:
    is_taken = False

    def load_rknn(self, path):
        with open(path, "rb") as file:  # noqa: PTH123
            return 0 if file.read(4) == b"RKNN" else -1

    def init_runtime(self, target, device_id, core_mask, perf_debug=False, eval_mem=False):
        if BOARDS.get(device_id) != target or RKNN.is_taken:
            return -1
        self._session = onnxruntime.InferenceSession(os.environ["BOARD_MODEL"])
        self._flags = (perf_debug, eval_mem)
        self._target = target
        RKNN.is_taken = True
        return 0

    def inference(self, inputs):
        return self._session.run(None, {"image": inputs[0].transpose(0, 3, 1, 2) / np.float32(255)})

    def eval_perf(self, is_print, fix_freq):
        if self._target == "rv1106":
            raise ValueError("rknn_query failed")
        if not self._flags[0]:
            return f"Performance\nTotal Time(us): {_whole_microseconds()}\nFPS: 666.67\n"
        return _own_table() or TABLE

    def eval_memory(self, is_print):
        assert self._flags[1]
        return {"weight_memory": 1000, "internal_memory": 2000, "other_memory": 30, "total_memory": 3030}

    def get_sdk_version(self):
        return "RKNN VERSION:\n  API: 2.3.2 (a@2026-01-01T00:00:00)\n  DRV: rknn_server: 2.3.2 (b)\n"

    def release(self):
        RKNN.is_taken = False
