"""Each layer's time on a Rockchip board: reads the runtime's table, and asks librknnrt.so for it."""

from __future__ import annotations

import ctypes
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from toolchain.board.entries import ModelEntry, TensorEntry

PROFILED_RUNS = 5  # a single run's table has layers that were interrupted

# Between the time and RW stand columns that differ by chip, such as MacUsage. None of them is a whole number.
_TIMED_ROW = re.compile(
    r"^\d+ +(?P<op>\w+) +(?P<dtype>\w+) +(?P<on>NPU|CPU|GPU) +(?P<inputs>\S+) +(?P<outputs>\S+) +(?:\d+/\d+/\d+ +)?"
    r"(?P<us>\d+)\b(?: +(?:\\|\d[\d.%/]*[.%/][\d.%/]*)(?!\S))*(?: +(?P<read_kb>\d+)(?!\S))?(?P<name>.*)",
    re.MULTILINE,
)

# From rknn_api.h.
_LIBRARY = "librknnrt.so"
_FLAG_COLLECT_PERF = 8
_QUERY_PERF_DETAIL = 3
_NHWC = 1
_UNDEFINED_LAYOUT = 3
_TENSOR_TYPES = ("float32", "float16", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "bool")


class _RknnInput(ctypes.Structure):
    _fields_ = (
        ("index", ctypes.c_uint32),
        ("buf", ctypes.c_void_p),
        ("size", ctypes.c_uint32),
        ("pass_through", ctypes.c_uint8),
        ("type", ctypes.c_int),
        ("fmt", ctypes.c_int),
    )


class _RknnOutput(ctypes.Structure):
    _fields_ = (
        ("want_float", ctypes.c_uint8),
        ("is_prealloc", ctypes.c_uint8),
        ("index", ctypes.c_uint32),
        ("buf", ctypes.c_void_p),
        ("size", ctypes.c_uint32),
    )


class _RknnPerfDetail(ctypes.Structure):
    _fields_ = (("perf_data", ctypes.c_char_p), ("data_len", ctypes.c_uint64))


def layer_times(tables: Sequence[str]) -> list[dict[str, object]]:
    """Describes each layer, with the median of its times in the tables of several runs."""
    layers: list[dict[str, object]] = []
    for rows in zip(*map(_TIMED_ROW.finditer, tables)):
        row = rows[0]
        layers.append(
            {
                "name": row["name"].strip() or row["op"],
                "op": row["op"],
                "on": row["on"],
                "ms": median(int(each["us"]) for each in rows) / 1000,
                "dtype": row["dtype"],
                "inputs": row["inputs"],
                "outputs": row["outputs"],
                "read_kb": int(row["read_kb"]) if row["read_kb"] else None,
            }
        )
    return layers


def tables_from_library(path: Path, artifact: ModelEntry, cores: int) -> list[str]:
    """Profiles a file through the C interface, since rknn-toolkit-lite2 cannot.

    That is done in a child process, so that a crash in the library costs no timing.
    """
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            with os.fdopen(writing, "w") as pipe:
                json.dump(_tables_or_error(path, artifact, cores), pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        said = pipe.read()
    os.waitpid(child, 0)
    if not said:
        raise RuntimeError(f"{_LIBRARY} crashed while it timed the layers")
    answer = json.loads(said)
    if isinstance(answer, str):
        raise RuntimeError(answer)
    return list(answer)


def _tables_or_error(path: Path, artifact: ModelEntry, cores: int) -> list[str] | str:
    try:
        return _profile_in_library(path, artifact, cores)
    except (OSError, AttributeError, RuntimeError) as error:
        return str(error)


def _profile_in_library(path: Path, artifact: ModelEntry, cores: int) -> list[str]:
    library = ctypes.CDLL(_LIBRARY)

    def call(function: str, *arguments: Any) -> None:
        status = getattr(library, function)(*arguments)
        if status != 0:
            raise RuntimeError(f"{function} gave the error {status}")

    context = ctypes.c_size_t()
    content = path.read_bytes()
    call("rknn_init", ctypes.byref(context), content, len(content), _FLAG_COLLECT_PERF, None)
    if cores:
        call("rknn_set_core_mask", context, cores)

    zeros = [np.zeros(spec["shape"], spec["dtype"]) for spec in artifact["inputs"]]
    described = map(_rknn_input, range(len(zeros)), artifact["inputs"], zeros)
    inputs = (_RknnInput * len(zeros))(*described)
    count = len(artifact["outputs"])
    tables = []
    for _ in range(PROFILED_RUNS):
        outputs = (_RknnOutput * count)(*(_RknnOutput(want_float=1, index=index) for index in range(count)))
        detail = _RknnPerfDetail()
        call("rknn_inputs_set", context, len(inputs), inputs)
        call("rknn_run", context, None)
        call("rknn_outputs_get", context, count, outputs, None)  # only then is the table ready
        call("rknn_query", context, _QUERY_PERF_DETAIL, ctypes.byref(detail), ctypes.sizeof(detail))
        tables.append((detail.perf_data or b"").decode(errors="replace"))
        call("rknn_outputs_release", context, count, outputs)
    call("rknn_destroy", context)
    return tables


def _rknn_input(index: int, spec: TensorEntry, values: np.ndarray) -> _RknnInput:
    return _RknnInput(
        index=index,
        buf=values.ctypes.data,
        size=values.nbytes,
        type=_TENSOR_TYPES.index(spec["dtype"]),
        fmt=_NHWC if values.ndim == 4 else _UNDEFINED_LAYOUT,
    )
