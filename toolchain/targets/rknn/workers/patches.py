"""What edgekiln changes in the toolkit's process, besides the native compiler. None of it changes what is computed."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import onnxruntime
from rknn.api import graph_optimizer, quantizer
from ruamel.yaml import YAML


@cache
def keep_to_one_thread() -> None:
    """The toolkit folds constants and simulates in onnxruntime, whose last bits follow its number of threads."""
    start = onnxruntime.InferenceSession.__init__

    def start_with_one(session: Any, model: Any, sess_options: Any = None, *more: Any, **named: Any) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False  # it has a session for each layer, which can then share their buffers
        start(session, model, options, *more, **named)

    onnxruntime.InferenceSession.__init__ = start_with_one


def keep_table_in_json() -> None:
    """The hybrid route's table. The toolkit's YAML parser takes most of a second over it, in every step."""
    _replace(YAML, "dump", lambda _, table, file: json.dump(table, file))
    _replace(YAML, "load", lambda _, file: json.load(file))


def skip_surveys(config: Mapping[str, object]) -> None:
    """Half of the hybrid route's first step goes into figures that change no byte of the compiled file."""
    _replace(quantizer.Quantizer, "_cal_entropy", lambda *_, **__: 0.0)  # which sorts every tensor
    if not config.get("sparse_infer"):
        _replace(graph_optimizer.GraphOptimizer, "sparse_weight", lambda _: False)


def _replace(owner: type, method: str, replacement: Callable[..., object]) -> None:
    assert hasattr(owner, method), f"this toolkit has no {owner.__name__}.{method}"
    setattr(owner, method, replacement)
