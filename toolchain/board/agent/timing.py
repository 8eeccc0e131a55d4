"""Times compiled files, alone or together. Sent by edgekiln, and removed when its job is done."""

from __future__ import annotations

import gc
import itertools
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from time import perf_counter, sleep
from typing import cast

import numpy as np

from toolchain.board.agent.machine import describe_machine, memory_mb, others_cpu_seconds
from toolchain.board.agent.serving import serve, stored_samples
from toolchain.board.entries import ModelEntry
from toolchain.board.hints import TypedDict
from toolchain.board.runtime import Arrays, BoardRuntime, RemoteRuntime, RuntimeClass, StreamingRuntime
from toolchain.board.tensors import prepare

SHORTEST_WATCH = 0.2  # seconds: the kernel counts CPU time in hundredths


class RoundJob(TypedDict):
    artifacts: list[ModelEntry]
    units: list[str | None]
    batch: int
    modes: list[str]
    warmup: int
    repetitions: int
    profiled: bool


class ModeTiming(TypedDict):
    seconds: list[list[float]]  # by model, then request
    wall: float
    others: float | None  # the cores that other programs kept busy
    peak_mb: float | None


class Round(TypedDict):
    modes: dict[str, ModeTiming]
    models: list[tuple[dict[str, object], float, int]]  # its runtime, the seconds to load it, and calls for a request
    unloaded_mb: float | None
    platform: dict[str, object] | None
    profile: dict[str, object] | None  # of a model that is timed alone, if its runtime gives one


class Loaded:
    """A loaded file, and its inputs. A request is `batch` samples, in as many calls as the file needs for them."""

    def __init__(
        self, runtime_class: RuntimeClass, folder: Path, *, artifact: ModelEntry, unit: str | None, batch: int
    ) -> None:
        samples = list(stored_samples(folder))
        first = artifact["inputs"][0]
        takes_whole_batch = samples[0][first["name"]].shape[:1] == (1,) and first["shape"][:1] == [batch]
        self.calls = 1 if takes_whole_batch else batch
        if takes_whole_batch and batch > 1:
            chosen = list(itertools.islice(itertools.cycle(samples), batch))
            samples = [{name: np.concatenate([each[name] for each in chosen]) for name in chosen[0]}]
        self._inputs = itertools.cycle([prepare(artifact, sample) for sample in samples])

        started = perf_counter()
        self.runtime = runtime_class(folder.resolve(), artifact, unit)
        self.load_seconds = perf_counter() - started
        self.about = self.runtime.describe()

    def request(self) -> float:
        """Makes one request, and returns its seconds."""
        started = perf_counter()
        for _ in range(self.calls):
            self.runtime.run(next(self._inputs))
        return perf_counter() - started

    def sync(self, count: int) -> list[float]:
        """Makes requests one after another, and returns the seconds of each."""
        if not self.about.get("remote"):
            return [self.request() for _ in range(count)]
        # By the server's own clock: `run` would time the network.
        seconds = cast(RemoteRuntime, self.runtime).time(next(self._inputs), count * self.calls)
        return [sum(seconds[start : start + self.calls]) for start in range(0, len(seconds), self.calls)]

    def pipelined(self, warmup: int, count: int) -> tuple[list[float], float]:
        """Returns the seconds of each request, from its first input to its last output, and those of all together.

        The warm-up is part of the one stream, since opening that may load the file again.
        """
        starts = []
        first = warmup * self.calls
        total = (warmup + count) * self.calls

        def feed() -> Iterator[Arrays]:
            for inputs in itertools.islice(self._inputs, total):
                starts.append(perf_counter())
                yield inputs

        ends = [perf_counter() for _ in cast(StreamingRuntime, self.runtime).stream(feed())]
        if len(ends) != total:
            raise RuntimeError(f"the runtime gave {len(ends)} results for {total} inputs")
        seconds = [ends[start + self.calls - 1] - starts[start] for start in range(first, total, self.calls)]
        warmed_up = ends[first - 1] if first else starts[0]
        return seconds, ends[-1] - warmed_up


def take_turns(models: Sequence[Loaded], count: int, turn: int) -> list[list[float]]:
    """Times `count` requests to each model, of which each makes `turn` before the next has its turn."""
    seconds: list[list[float]] = [[] for _ in models]
    for done in range(0, count, turn):
        for model, own in zip(models, seconds):
            own += model.sync(min(turn, count - done))
    return seconds


def side_by_side(models: Sequence[Loaded], count: int) -> list[list[float]]:
    """Times `count` requests to each model, with each on a thread of its own."""
    start = threading.Barrier(len(models))

    def work(model: Loaded) -> list[float]:
        start.wait()
        return model.sync(count)

    with ThreadPoolExecutor(len(models)) as pool:
        return list(pool.map(work, models))


def time_mode(models: Sequence[Loaded], mode: str, warmup: int, count: int) -> tuple[list[list[float]], float]:
    """Returns the seconds of `count` requests to each model, and those of all together."""
    if mode == "pipelined":
        own, wall = models[0].pipelined(warmup, count)
        return [own], wall
    if mode in ("threads", "devices"):
        requests = partial(side_by_side, models)
    elif mode == "sync":
        requests = partial(take_turns, models, turn=count)
    else:  # its name ends in the length of a turn
        requests = partial(take_turns, models, turn=int(mode.rpartition("-")[2]))
    requests(warmup)
    started = perf_counter()
    seconds = requests(count)
    if models[0].about.get("remote"):
        return seconds, sum(seconds[0])
    return seconds, perf_counter() - started


def watch_mode(models: Sequence[Loaded], mode: str, job: RoundJob) -> ModeTiming:
    """Times one mode, and notes meanwhile how busy other programs are and how much memory is used."""
    others_before = others_cpu_seconds()
    started = perf_counter()
    seconds, wall = time_mode(models, mode, warmup=job["warmup"], count=job["repetitions"])
    sleep(max(0, started + SHORTEST_WATCH - perf_counter()))
    watched = perf_counter() - started
    others_after = others_cpu_seconds()
    if models[0].about.get("remote"):
        return ModeTiming(seconds=seconds, wall=wall, others=None, peak_mb=None)
    others = None
    if others_before is not None and others_after is not None:
        others = (others_after - others_before) / watched
    return ModeTiming(seconds=seconds, wall=wall, others=others, peak_mb=memory_mb("VmHWM"))


def time_round(runtime_class: RuntimeClass, job: RoundJob) -> Round:
    """Loads the job's files, and times them in each of its modes that their runtime has."""
    unloaded = memory_mb("VmRSS")
    with ExitStack() as opened:
        models = []
        for number, (artifact, unit) in enumerate(zip(job["artifacts"], job["units"])):
            model = Loaded(runtime_class, Path(f"model-{number}"), artifact=artifact, unit=unit, batch=job["batch"])
            opened.callback(model.runtime.close)
            models.append(model)
        is_remote = models[0].about.get("remote")
        can_stream = hasattr(models[0].runtime, "stream")
        gc.disable()
        timings = {mode: watch_mode(models, mode, job) for mode in job["modes"] if can_stream or mode != "pipelined"}
        return Round(
            modes=timings,
            models=[(dict(each.runtime.describe()), each.load_seconds, each.calls) for each in models],
            unloaded_mb=None if is_remote else unloaded,
            platform=None if is_remote else describe_machine(),
            profile=profile_of(models[0].runtime) if job["profiled"] else None,
        )


def profile_of(runtime: BoardRuntime) -> dict[str, object] | None:
    """Returns the runtime's profile, if it gives one. An error is returned too, so that it costs no timings."""
    if not hasattr(runtime, "profile"):
        return None
    try:
        return dict(runtime.profile())
    except Exception as error:  # a vendor's library may raise any kind
        return {"error": str(error).strip().rpartition("\n")[2]}


def main(runtime_class: RuntimeClass) -> None:
    serve(partial(time_round, runtime_class))
