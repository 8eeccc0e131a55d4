"""Has a device time one case, round after round, and works out its figures."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import Literal

from toolchain.bench.figures import BUSY_CORES, latency, rounded
from toolchain.bench.requests import TimeCase
from toolchain.board.agent.serving import SAMPLES_FILE
from toolchain.board.agent.timing import Round, RoundJob
from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.devices.workers.session import MissingModuleError, open_session
from toolchain.engine.files import read_json
from toolchain.engine.worker import announce, warn
from toolchain.records.bench import Figures, Timings

TIMED_SAMPLES = 4  # taken in turn, so that no cache holds the one input


def time_case(out: Path, request: TimeCase) -> str:
    name = request.device.name
    sent = dict(request.files)
    count = len(request.artifacts)
    for folder, path in request.samples.items():
        records = TensorFile(path)
        few = list(islice(records, TIMED_SAMPLES))
        samples = Path(f"{folder}.bin")
        write_tensors(samples, records.names, len(few), few)
        sent[f"{folder}/{SAMPLES_FILE}"] = samples
    job = RoundJob(
        artifacts=list(map(read_json, request.artifacts.values())),
        units=request.units,
        batch=request.batch,
        modes=request.modes,
        warmup=request.warmup,
        repetitions=request.repetitions,
        profiled=count == 1,
    )
    rounds: list[Round] = []
    try:
        with open_session(request, sent) as session:
            session.push(job, {})
            for done in range(request.rounds):
                announce(f"timing on {name}, round", done + 1, request.rounds)
                rounds.append(session.run({"OMP_NUM_THREADS": str(request.threads)} if request.threads else {}))
                if not rounds[0]["modes"]:
                    return _skip(out, "Its runtime cannot pipeline.")
    except MissingModuleError as error:
        if not request.optional:
            raise
        return _skip(out, str(error).splitlines()[0])

    timings = [_figures(rounds, mode, number, request) for mode in rounds[0]["modes"] for number in range(count)]
    Timings(timings).save(out)
    if any((each.others_cores or 0) > BUSY_CORES for each in timings):
        warn(f"Other programs kept {name} busy during some timings, which are marked `busy`.")
    if count > 1:
        return f"{timings[0].total_per_second:,.1f} inferences/s together"
    return f"{timings[0].median_ms:,.3f} ms"


def _skip(out: Path, reason: str) -> str:
    Timings(timings=[], skipped=reason).save(out)
    return "not timed"


def _figures(rounds: Sequence[Round], mode: str, number: int, request: TimeCase) -> Figures:
    """Works out the figures of one of the case's models, in one mode, from all the rounds."""
    timed = [each["modes"][mode] for each in rounds]
    runtime, _, calls = rounds[-1]["models"][number]
    seconds = [each["seconds"][number] for each in timed]
    speeds = [request.batch * request.repetitions / each["wall"] for each in timed]
    peak = round(max(each["peak_mb"] or 0 for each in timed), 1) or None
    others = [each["others"] for each in timed if each["others"] is not None]
    added = None
    if peak is not None:
        added = round(peak - median(each["unloaded_mb"] or 0 for each in rounds), 1)
    after_switch = None
    if mode.startswith("switch-"):
        turn = int(mode.removeprefix("switch-"))
        after_switch = rounded(1000 * median(each for own in seconds for each in own[::turn]))
    batching: Literal["compiled", "queued"] | None = None
    if request.batch != 1:
        batching = "compiled" if calls == 1 else "queued"
    return Figures(
        **latency([each for own in seconds for each in own]),
        position=number,
        mode=mode,
        batching=batching,
        requests=sum(map(len, seconds)),
        per_second=rounded(median(speeds)),
        total_per_second=rounded(median(speeds) * len(request.units)) if len(request.units) > 1 else None,
        after_switch_ms=after_switch,
        load_ms=rounded(1000 * median(each["models"][number][1] for each in rounds)),
        peak_mb=peak,
        added_mb=added,
        others_cores=round(max(0, fmean(others)), 2) if others else None,
        rounds_ms=[rounded(1000 * median(own)) for own in seconds],
        rounds_per_second=[rounded(each) for each in speeds],
        runtime=runtime,
        platform=rounds[-1]["platform"],
        profile=rounds[-1]["profile"],
    )
