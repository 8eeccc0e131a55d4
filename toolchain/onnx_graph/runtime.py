"""Runs onnxruntime so that its results depend neither on the CPU's int8 instructions nor on its number of cores."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from toolchain.board.arrays import Array, Tensors
from toolchain.engine.worker import cores

MOST_AT_ONCE = 16  # samples that are under way
MOST_BYTES = 256 * 2**20  # of their results


class Session:
    """A model that is ready to run in onnxruntime."""

    def __init__(self, model: Path | onnx.ModelProto, *, optimize: bool = True, plain: bool = False) -> None:
        """Opens a model. A `plain` session computes as one with no options does, for judging a file that ships."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        if not plain:  # without this, uint8 x int8 products saturate on x86 CPUs that lack VNNI
            options.add_session_config_entry("session.x64quantprecision", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.intra_op_num_threads = 1  # or sums would be split, and so rounded, by the number of cores
        if not optimize:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        source = model.read_bytes() if isinstance(model, Path) else model.SerializeToString()
        self._session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        self.inputs: list[str] = [each.name for each in self._session.get_inputs()]
        self.outputs: list[str] = [each.name for each in self._session.get_outputs()]

    def __call__(self, feed: Mapping[str, Array]) -> Tensors:
        values = self._session.run(None, {name: np.asarray(feed[name], order="C") for name in self.inputs})
        return dict(zip(self.outputs, values, strict=True))

    def beside_outputs(self, feed: Iterable[Mapping[str, Array]]) -> Iterator[tuple[Mapping[str, Array], Tensors]]:
        """Yields each sample with its outputs, in order. Spare cores work on the next ones."""
        under_way: deque[tuple[Mapping[str, Array], Future[Tensors]]] = deque()
        most_under_way = 1  # until the first result shows how large they are
        with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
            for inputs in feed:
                under_way.append((inputs, pool.submit(self, inputs)))
                while len(under_way) >= min(most_under_way, cores()):
                    first, running = under_way.popleft()
                    outputs = running.result()
                    size = sum(each.nbytes for each in outputs.values())
                    most_under_way = max(1, min(MOST_AT_ONCE, MOST_BYTES // (size + 1)))
                    yield first, outputs
            yield from ((inputs, running.result()) for inputs, running in under_way)

    def outputs_for(self, feed: Iterable[Mapping[str, Array]]) -> Iterator[Tensors]:
        return (outputs for _, outputs in self.beside_outputs(feed))


def run_tail(tail: Path | onnx.ModelProto | None, outputs: Iterable[Tensors]) -> Iterator[Tensors]:
    """Yields the tail's outputs for each of the head's, or the head's own if there is no tail."""
    return map(Session(tail), outputs) if tail else iter(outputs)
