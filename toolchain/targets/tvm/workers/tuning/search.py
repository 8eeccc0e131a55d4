"""Tunes each convolution and matrix product of a model, on the machine that will run it."""

import statistics
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import tvm
from tvm.s_tir import meta_schedule as ms

from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.targets.tvm.requests import Tune
from toolchain.targets.tvm.runtime import TvmHere, TvmServer
from toolchain.targets.tvm.workers.compiler import load_graph, target_of
from toolchain.targets.tvm.workers.kernels.graph import fuse_kernels, kernels_of
from toolchain.targets.tvm.workers.kernels.schedules import Product, design_space, schedule_kernel
from toolchain.targets.tvm.workers.kernels.vectors import Vectors
from toolchain.targets.tvm.workers.tuning.database import Database, replay, workload_of
from toolchain.targets.tvm.workers.tuning.stopwatch import Builder, Runner, Stopwatch

FINALISTS = 2
ROUNDS = 5
MARGIN = 0.97  # of the default's time. A smaller gain is within the noise


def tune(out: Path, request: Tune) -> str:
    board = request.board
    server = request.server
    earlier = Database(board=board, path=request.database, name=request.database_name)
    kept = Database(board)
    with target_of(board) as target:
        vectors = Vectors.of(target)
        module = fuse_kernels(load_graph(request), vectors)
    products = {name: each for name, each in kernels_of(module).items() if Product.find(tvm.s_tir.Schedule(each))}
    calls = _calls(module)
    before = 0.0
    after = 0.0
    try:
        stopwatch = Stopwatch(target, TvmServer.at(server) if server else TvmHere())
        for name, kernel in tracked(products.items(), "tuning kernels", len(products)):
            records = _search(kernel, target=target, stopwatch=stopwatch, trials=request.trials, seed=request.seed)
            if (earlier_best := earlier.record_for(kernel)) is not None:
                records.append(earlier_best)
            usual, best, record = _choose_fastest(workload_of(kernel), records, vectors, stopwatch)
            if record is not None:
                kept.add(record)
            before += calls[name] * usual
            after += calls[name] * best
    except ConnectionError as error:
        raise BuildError(str(error), "Start the server, and tune again. The database is as it was.") from None
    kept.write(out / "database.json")
    return f"{len(kept)} of {len(products)} kernels are faster: {before * 1e3:.3g} ms in all, now {after * 1e3:.3g} ms"


def _search(kernel: Any, target: Any, stopwatch: Stopwatch, trials: int, seed: int) -> list[Any]:
    """Tries schedules for a kernel, and returns the records of the fastest few."""
    # Every TuneContext imports this, which takes half a minute, for instructions that these schedules never use.
    sys.modules.setdefault("tvm.s_tir.tensor_intrin", ModuleType("tensor_intrin"))
    workload = workload_of(kernel)
    found = ms.database.MemoryDatabase()
    task = ms.TuneContext(
        workload,
        target=target,
        space_generator=ms.space_generator.ScheduleFn(partial(design_space, vectors=Vectors.of(target)), [], [], {}),
        search_strategy=ms.search_strategy.EvolutionarySearch(
            population_size=2 * trials, init_min_unmeasured=trials, genetic_num_iters=0
        ),
        rand_state=seed,
        num_threads=1,
    )
    ms.tune_tasks(
        tasks=[task],
        task_weights=[1],
        work_dir=".",
        max_trials_global=trials,
        num_trials_per_iter=trials,
        builder=Builder(stopwatch),
        runner=Runner(stopwatch),
        database=found,
        cost_model=ms.cost_model.RandomModel(seed=seed),  # the space is too small for a model to learn in
        measure_callbacks=[ms.measure_callback.AddToDatabase()],
        task_scheduler="round-robin",
    )
    return list(found.get_top_k(found.commit_workload(workload), FINALISTS))


def _choose_fastest(
    workload: Any, records: list[Any], vectors: Vectors, stopwatch: Stopwatch
) -> tuple[float, float, Any]:
    """Returns the default schedule's seconds, the fastest one's, and its record, which is None for the default.

    The schedules are timed again, since the search's fastest may only have been its luckiest.
    """
    schedules = [schedule_kernel(workload, vectors)]
    schedules += [replay(record, workload) for record in records]
    usual, *others = stopwatch.time_in_turns([each.mod for each in schedules], ROUNDS)
    ratios = [statistics.median(ours / theirs for ours, theirs in zip(times, usual, strict=True)) for times in others]
    seconds = statistics.median(usual)
    if min(ratios, default=1) > MARGIN:
        return seconds, seconds, None
    return seconds, seconds * min(ratios), records[ratios.index(min(ratios))]


def _calls(module: Any) -> Counter[str]:
    """Counts how often the model calls each kernel."""
    calls: Counter[str] = Counter()

    def count(node: Any) -> None:
        if isinstance(node, tvm.relax.Call) and node.args and isinstance(node.args[0], tvm.ir.GlobalVar):
            calls[node.args[0].name_hint] += 1

    tvm.relax.analysis.post_order_visit(module["main"], count)
    return calls
