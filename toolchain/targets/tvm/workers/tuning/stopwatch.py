"""Builds single kernels and times them, here or on an RPC server. MetaSchedule's own runner needs a tracker."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms

from toolchain.targets.tvm.runtime import TvmHere, TvmServer
from toolchain.targets.tvm.workers.linker import export_library

SHORTEST_MS = 10  # a kernel is run over and over for this long, which makes one timing
TIMINGS = 3


class Stopwatch:
    def __init__(self, target: Any, place: TvmHere | TvmServer) -> None:
        self._target = target
        self._place = place
        self._numbers = itertools.count()

    def build(self, module: Any) -> Path:
        library = Path(f"kernel-{next(self._numbers)}.so")
        export_library(tvm.tirx.build(module, self._target), library)
        return library

    def timer(self, library: Path, arguments: Sequence[Any]) -> Callable[[], float]:
        """Loads a kernel, and returns a function that gives the seconds of one run each time that it is called."""

        def load() -> Callable[[], float]:
            device = self._place.device("cpu")
            rng = np.random.default_rng(0)
            values = [rng.uniform(0, 1, tuple(each.shape)).astype(str(each.dtype)) for each in arguments]
            tensors = [tvm.runtime.tensor(each, device) for each in values]
            timer = self._place.load(library).time_evaluator("main", device, 1, TIMINGS, SHORTEST_MS)
            return lambda: float(self._place.call(lambda: timer(*tensors).min))

        try:
            return self._place.call(load)  # type: ignore[no-any-return]
        finally:
            library.unlink()

    def time_in_turns(self, modules: Sequence[Any], rounds: int) -> list[list[float]]:
        """Returns each module's seconds in each round. They take turns, so that a busy spell falls on all alike."""
        timers = [self.timer(self.build(each), ms.arg_info.ArgInfo.from_entry_func(each)) for each in modules]
        by_round = [[timer() for timer in timers] for _ in range(rounds)]
        return [list(times) for times in zip(*by_round, strict=True)]


@derived_object
class Builder(ms.builder.PyBuilder):  # type: ignore[misc]
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch

    def build(self, candidates: Sequence[Any]) -> list[Any]:
        return [ms.builder.BuilderResult(str(self._stopwatch.build(each.mod)), None) for each in candidates]


@derived_object
class Runner(ms.runner.PyRunner):  # type: ignore[misc]
    def __init__(self, stopwatch: Stopwatch) -> None:
        self._stopwatch = stopwatch

    def run(self, candidates: Sequence[Any]) -> list[Any]:
        timers = (self._stopwatch.timer(Path(each.artifact_path), each.args_info) for each in candidates)
        return [ms.runner.LocalRunnerFuture([timer()]) for timer in timers]
