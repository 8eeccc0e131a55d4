"""Times compiled files, alone or together. Sent by edgekiln, and removed when its job is done."""

from __future__ import annotations

import gc
import itertools
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from toolchain.board.tensors import prepare
from toolchain.devices.agent.machine import describe_machine, memory_mb, others_cpu_seconds
from toolchain.devices.agent.serving import serve, stored_samples
from toolchain.targets.onnx.runtime import Runtime  # in the script, it is that of the files' own target


class Timed:
    """A loaded file, and its inputs. A request is `batch` samples, in as many calls as the file needs for them."""

    def __init__(self, folder: Path, artifact: Mapping[str, Any], unit: str | None, batch: int) -> None:
        samples, first = list(stored_samples(folder)), artifact["inputs"][0]
        whole = samples[0][first["name"]].shape[:1] == (1,) and first["shape"][:1] == [batch]
        self.calls = 1 if whole else batch
        if whole:
            chosen = list(itertools.islice(itertools.cycle(samples), batch))
            samples = (
                samples
                if batch == 1
                else [{name: np.concatenate([each[name] for each in chosen]) for name in chosen[0]}]
            )
        self._inputs = itertools.cycle([prepare(artifact, sample) for sample in samples])

        started = perf_counter()
        self.runtime: Any = Runtime(folder.resolve(), artifact, unit)
        self.load_seconds = perf_counter() - started
        self.about = self.runtime.describe()

    def request(self) -> float:
        started = perf_counter()
        for _ in range(self.calls):
            self.runtime.run(next(self._inputs))
        return perf_counter() - started

    def sync(self, count: int) -> list[float]:
        if not self.about.get("remote") or not count:
            return [self.request() for _ in range(count)]
        # By the server's own clock: `run` would time the network.
        seconds = self.runtime.time(next(self._inputs), count * self.calls)
        return [sum(seconds[start : start + self.calls]) for start in range(0, len(seconds), self.calls)]

    def pipelined(self, count: int) -> list[float]:
        """Each from when the runtime takes the request's first input until it gives its last output."""
        starts = []

        def feed() -> Iterator[Any]:
            for inputs in itertools.islice(self._inputs, count * self.calls):
                starts.append(perf_counter())
                yield inputs

        ends = [perf_counter() for _ in self.runtime.stream(feed())] if count else []
        if len(ends) != count * self.calls:
            raise RuntimeError(f"the runtime gave {len(ends)} results for {count * self.calls} inputs")
        return [ends[start + self.calls - 1] - starts[start] for start in range(0, len(ends), self.calls)]


def take_turns(models: Sequence[Timed], count: int, turn: int) -> list[list[float]]:
    seconds: list[list[float]] = [[] for _ in models]
    for done in range(0, count, turn):
        for model, own in zip(models, seconds):
            own += model.sync(min(turn, count - done))
    return seconds


def side_by_side(models: Sequence[Timed], count: int) -> list[list[float]]:
    start = threading.Barrier(len(models))

    def work(model: Timed) -> list[float]:
        start.wait()
        return model.sync(count)

    with ThreadPoolExecutor(len(models)) as pool:
        return list(pool.map(work, models))


def arranged(models: Sequence[Timed], mode: str, count: int) -> list[list[float]]:
    """The seconds of `count` requests to each model."""
    if mode.startswith("switch-"):
        return take_turns(models, count, int(mode.rpartition("-")[2]))
    if mode in ("threads", "devices"):
        return side_by_side(models, count)
    return [model.pipelined(count) if mode == "pipelined" else model.sync(count) for model in models]


def time_round(
    artifacts: Sequence[Mapping[str, Any]],
    units: Sequence[str | None],
    batch: int,
    modes: Sequence[str],
    warmup: int,
    repetitions: int,
) -> dict[str, Any]:
    unloaded = memory_mb("VmRSS")
    with ExitStack() as opened:
        models = []
        for number, (artifact, unit) in enumerate(zip(artifacts, units)):
            models.append(Timed(Path(f"model-{number}"), artifact, unit, batch))
            opened.callback(models[-1].runtime.close)
        remote, timings = models[0].about.get("remote"), {}
        gc.disable()
        for mode in modes:
            if mode == "pipelined" and not hasattr(models[0].runtime, "stream"):
                continue
            arranged(models, mode, warmup)
            others, started = others_cpu_seconds(), perf_counter()
            seconds = arranged(models, mode, repetitions)
            wall, later = perf_counter() - started, others_cpu_seconds()
            timings[mode] = {
                "seconds": seconds,
                "wall": sum(seconds[0]) if remote else wall,
                "others": None if remote or others is None or later is None else later - others,
                "peak_mb": None if remote else memory_mb("VmHWM"),
            }
        return {
            "modes": timings,
            "models": [{"runtime": each.about, "load": each.load_seconds, "calls": each.calls} for each in models],
            "unloaded_mb": None if remote else unloaded,
            "platform": None if remote else describe_machine(),
        }


if __name__ == "__main__":
    serve(time_round)
