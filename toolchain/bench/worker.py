"""Has a device time one case, round after round, and works out its figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

from toolchain.bench.figures import BUSY_CORES, latency, rounded
from toolchain.data.records import Records, write_records
from toolchain.devices.access import Access
from toolchain.devices.agent.serving import SAMPLES_FILE
from toolchain.devices.visit import MissingModuleError, visit
from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import announce, warn

SAMPLES = 4  # taken in turn, so that no cache holds the one input


def time_case(
    out: Path,
    agent: Mapping[str, Path],
    files: Mapping[str, Path],
    artifacts: Mapping[str, Path],
    samples: Mapping[str, Path],
    device: dict[str, Any],
    job: dict[str, Any],
    rounds: int,
    threads: int | None,
    optional: bool,
    run: str,
) -> str:
    """`artifacts` and `samples` are by folder on the device. `run` is new each time, so that no timing is reused."""
    access, sent = Access(**device), dict(files)
    for folder, path in samples.items():
        records, sent[f"{folder}/{SAMPLES_FILE}"] = Records(path), Path(f"{folder}.bin")
        few = [record for _, record in zip(range(SAMPLES), records, strict=False)]
        write_records(Path(f"{folder}.bin"), records.names, len(few), few)

    answers = []
    try:
        with visit(access, agent, sent) as stay:
            stay.push(job | {"artifacts": [read_json(path) for path in artifacts.values()]}, {})
            for done in range(rounds):
                announce(f"timing on {access.name}, round", done + 1, rounds)
                answers.append(stay.run({"OMP_NUM_THREADS": str(threads)} if threads else {}))
                if not answers[0]["modes"]:
                    return _skip(out, "Its runtime cannot pipeline.")
    except MissingModuleError as error:
        if not optional:
            raise
        return _skip(out, str(error).splitlines()[0])

    timings = [_figures(answers, mode, number, job) for mode in answers[0]["modes"] for number in range(len(artifacts))]
    write_json(out / "timings.json", {"timings": timings})
    if any((each["others_cores"] or 0) > BUSY_CORES for each in timings):
        warn(f"Other programs kept {access.name} busy during some timings, which are marked `busy`.")
    if len(artifacts) > 1:
        return f"{timings[0]['total_per_second']:,.1f} inferences/s together"
    return f"{timings[0]['median_ms']:,.3f} ms"


def _skip(out: Path, reason: str) -> str:
    write_json(out / "timings.json", {"skipped": reason})
    return "not timed"


def _figures(answers: Sequence[Mapping[str, Any]], mode: str, number: int, job: Mapping[str, Any]) -> dict[str, Any]:
    """Of one model in one mode."""
    rounds, about = [answer["modes"][mode] for answer in answers], answers[-1]["models"][number]
    seconds = [each["seconds"][number] for each in rounds]
    speeds = [job["batch"] * job["repetitions"] / each["wall"] for each in rounds]
    figures = {
        "position": number,
        "mode": mode,
        "batching": None if job["batch"] == 1 else "compiled" if about["calls"] == 1 else "queued",
        "requests": sum(map(len, seconds)),
        **latency([each for own in seconds for each in own]),
        "per_second": rounded(median(speeds)),
        "load_ms": rounded(1000 * median(answer["models"][number]["load"] for answer in answers)),
        "peak_mb": None,
        "added_mb": None,
        "others_cores": None,
    }
    if len(rounds[0]["seconds"]) > 1:
        figures["total_per_second"] = rounded(median(speeds) * len(rounds[0]["seconds"]))
    if mode.startswith("switch-"):
        turn = int(mode.rpartition("-")[2])
        figures["after_switch_ms"] = rounded(1000 * median(each for own in seconds for each in own[::turn]))
    if rounds[0]["peak_mb"] is not None:
        figures["peak_mb"] = round(max(each["peak_mb"] for each in rounds), 1)
        figures["added_mb"] = round(figures["peak_mb"] - median(answer["unloaded_mb"] for answer in answers), 1)
    if rounds[0]["others"] is not None:
        figures["others_cores"] = round(max(0, fmean(each["others"] for each in rounds)), 2)
    return figures | {
        "rounds_ms": [rounded(1000 * median(own)) for own in seconds],
        "rounds_per_second": [rounded(each) for each in speeds],
        "runtime": about["runtime"],
        "platform": answers[-1]["platform"],
    }
