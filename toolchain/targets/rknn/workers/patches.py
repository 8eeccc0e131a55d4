"""Replaces parts of the toolkit in its own process, to make it repeatable and faster. None changes what it computes.

Each patch first asserts that what it replaces is as in the locked versions of the toolkit.
"""

import inspect
import json
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, TextIO

import onnxruntime
from rknn.api import graph_optimizer, quantizer, rknn_compiler
from ruamel.yaml import YAML

from toolchain.targets.rknn.workers import native


def compile_apart(log: Path) -> None:
    """Makes the native compiler run in a process of its own, which writes to `log`."""
    _replace_compiler(partial(native.compile_apart, rknn_compiler.g_rknnc._name, log))


def compile_nothing() -> None:
    """Skips the native compiler, of which the simulator needs nothing."""
    _replace_compiler(native.compile_nothing)


@cache
def keep_to_one_thread() -> None:
    """Gives each onnxruntime session one thread.

    The toolkit folds constants and simulates in onnxruntime, whose last bits follow its number of threads.
    """
    start = onnxruntime.InferenceSession.__init__

    def start_with_one(self: Any, path_or_bytes: Any, sess_options: Any = None, *more: Any, **named: Any) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # it has a session for each layer, which can then share their buffers
        start(self, path_or_bytes, options, *more, **named)

    _replace(onnxruntime.InferenceSession, "__init__", start_with_one)


def keep_table_in_json() -> None:
    """Makes the toolkit keep the hybrid route's table as JSON. As YAML, it takes most of a second in every step."""

    def dump(self: object, data: object, stream: TextIO) -> None:
        json.dump(data, stream)

    def load(self: object, stream: TextIO) -> object:
        return json.load(stream)

    _replace(YAML, "dump", dump)
    _replace(YAML, "load", load)


def skip_surveys(config: Mapping[str, object]) -> None:
    """Skips the figures that take half of the hybrid route's first step, and change no byte of the compiled file."""

    def no_entropy(self: object, tensors: object) -> float:
        return 0.0

    def not_sparse(self: object, do_quantization: bool = True) -> bool:
        return False

    _replace(quantizer.Quantizer, "_cal_entropy", no_entropy)  # the original sorts every tensor
    if not config.get("sparse_infer"):
        _replace(graph_optimizer.GraphOptimizer, "sparse_weight", not_sparse)


def _replace(owner: type, method: str, replacement: Callable[..., object]) -> None:
    """Replaces a method, which must exist and begin with the parameters that its replacement names."""
    title = f"{owner.__name__}.{method}"
    assert hasattr(owner, method), f"this toolkit has no {title}"
    ours = _named_parameters(replacement)
    theirs = _named_parameters(getattr(owner, method))
    assert theirs[: len(ours)] == ours, f"this toolkit's {title} takes {theirs}, and not {ours}"
    setattr(owner, method, replacement)


def _named_parameters(function: Callable[..., object]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]


def _replace_compiler(replacement: Callable[..., int]) -> None:
    library = rknn_compiler.g_rknnc
    assert hasattr(library, native.FUNCTION), f"this toolkit's compiler has no {native.FUNCTION}"
    setattr(library, native.FUNCTION, replacement)
