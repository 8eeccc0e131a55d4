"""Drives rknn-toolkit2 as far as a built network, which can then be exported or simulated."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from rknn.api import RKNN, rknn_compiler

from toolchain.contract import Contract, Input
from toolchain.data.records import Array, Records
from toolchain.engine.worker import announce
from toolchain.errors import BuildError
from toolchain.targets.rknn import native

NATIVE_LOG = Path("native.log")
UNSCALED_REWRITES = ["fuse_concat_conv"]  # it makes tensors that have no scale, which then run in float16
ALGORITHMS = {"normal": "normal", "kl": "kl_divergence", "mmse": "mmse"}


def build(model: Path, contract: Contract, calibration: Path | None, chip: str, mode: str, *, to_export: bool) -> Any:
    """A build `to_export` leaves the native compiler's layer table in NATIVE_LOG."""
    announce("compiling" if calibration is None else f"calibrating ({mode}) and compiling")
    library = rknn_compiler.g_rknnc
    compiler = partial(native.compile_apart, library._name, NATIVE_LOG) if to_export else native.compile_nothing
    setattr(library, native.FUNCTION, compiler)
    _keep_to_one_thread()
    rknn = RKNN(verbose=False)
    means, deviations = zip(*map(_normalisation, contract.inputs), strict=True)
    normalisation = {"mean_values": list(means), "std_values": list(deviations)} if contract.picture else {}
    rules = {} if calibration or mode == "float16" else {"disable_rules": UNSCALED_REWRITES}
    call(
        rknn.config, **rules, target_platform=chip, quantized_algorithm=ALGORITHMS.get(mode, "normal"), **normalisation
    )
    Path("model.onnx").symlink_to(model)  # it goes by the ending
    call(rknn.load_onnx, "model.onnx")
    call(
        rknn.build,
        do_quantization=calibration is not None,
        dataset=calibration and _dataset(calibration, contract),
    )
    return rknn


def call(method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The toolkit fails by returning -1, or by raising with a whole traceback as the text."""
    try:
        answer = method(*arguments, **options)
        problem = "it returned -1" if isinstance(answer, int) and answer != 0 else None
    except ValueError as error:
        lines = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).strip().splitlines()
        last_frame = max((at for at, line in enumerate(lines) if line.startswith("  File ")), default=-1)
        problem = " ".join(" ".join(lines[last_frame + 1 :]).split()).rpartition("ValueError: ")[2][:500]
    if problem is not None:
        raise BuildError(
            f"rknn-toolkit2 failed in {method.__name__}: {problem}",
            "If it names an operator near the outputs, `cut` the model before it.",
        )
    return answer


def _keep_to_one_thread() -> None:
    """The toolkit folds constants and simulates in onnxruntime, whose last bits follow its number of threads."""
    start = onnxruntime.InferenceSession.__init__

    def start_with_one(session: Any, model: Any, sess_options: Any = None, *more: Any, **named: Any) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        start(session, model, options, *more, **named)

    onnxruntime.InferenceSession.__init__ = start_with_one


def _normalisation(spec: Input) -> tuple[list[float], list[float]]:
    """On the scale of pixels. It is compiled in, so the artifact takes raw uint8."""
    if spec.picture is None:
        channels = spec.shape[1] if len(spec.shape) > 1 else 1
        return [0.0] * channels, [1.0] * channels
    return [mean / spec.scale for mean in spec.mean], [std / spec.scale for std in spec.std]


def _dataset(samples: Path, contract: Contract) -> str:
    """Our own pixels as .npy files, so that the toolkit decodes and resizes nothing."""
    lines = []
    for number, record in enumerate(Records(samples)):
        files = [f"sample-{number}-{position}.npy" for position in range(len(contract.inputs))]
        for file, spec in zip(files, contract.inputs, strict=True):
            values: Array = record[spec.name]
            np.save(file, values.transpose(0, 3, 1, 2) if spec.picture else values)
        lines.append(" ".join(files))
    Path("dataset.txt").write_text("\n".join(lines) + "\n")
    return "dataset.txt"
