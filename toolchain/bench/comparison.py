"""Two runs side by side: what moved, whether by more than the noise, and what else changed."""

from collections.abc import Iterable, Iterator

from toolchain.bench.datasets import labels_differ, same_samples
from toolchain.bench.figures import BUSY_CORES, Ratio, ratio
from toolchain.records.bench import BenchRun, Timed, Untimed
from toolchain.records.codec import Json, Record, null

LEAST_CHANGE = 0.02  # rounds that follow each other can agree more closely than two runs ever do
PLATFORM = ("board", "cpu", "cores", "os", "kernel", "governor", "max_mhz")


class Pair(Record):
    old: Untimed | Timed | None
    new: Untimed | Timed | None
    verdict: str
    latency: Ratio | None = null()
    throughput: Ratio | None = null()
    changed: tuple[str, ...] = ()
    same_dataset: bool | None = null()  # None where that is unknown


def is_busy(entry: Timed) -> bool:
    return (entry.others_cores or 0) > BUSY_CORES


def compare(old: BenchRun, new: BenchRun) -> list[Pair]:
    """Pairs each entry of either run with the same case in the other, and judges the change."""
    before = {entry.identity: entry for entry in old.entries}
    after = {entry.identity: entry for entry in new.entries}
    return [_pair(before.get(key), after.get(key)) for key in after | before]


def _pair(old: Untimed | Timed | None, new: Untimed | Timed | None) -> Pair:
    if old is None or new is None:
        return Pair(old=old, new=new, verdict="only new" if new else "only old")
    if not (isinstance(old, Timed) and isinstance(new, Timed)):
        verdict = f"now {new.status}" if old.status != new.status else f"still {new.status}"
        return Pair(old=old, new=new, verdict=verdict)
    latency = ratio(old.rounds_ms, new.rounds_ms)
    throughput = ratio(old.rounds_per_second, new.rounds_per_second)
    # Where requests overlap or take turns, it is throughput that is sought.
    if new.mode == "sync":
        judged = latency
        is_faster = latency.value < 1
    else:
        judged = throughput
        is_faster = throughput.value > 1
    if judged.is_noise or abs(judged.value - 1) < LEAST_CHANGE:
        verdict = "within noise"
    else:
        verdict = "faster" if is_faster else "slower"
        if is_busy(old) or is_busy(new):
            verdict += "?"
    return Pair(
        old=old,
        new=new,
        verdict=verdict,
        latency=latency,
        throughput=throughput,
        changed=tuple(_changes(old, new)),
        same_dataset=same_samples(old.accuracy, new.accuracy) if old.accuracy and new.accuracy else None,
    )


def _changed_values(old: Json, new: Json, *, keys: Iterable[str]) -> Iterator[str]:
    for key in keys:
        if old.get(key) != new.get(key):
            yield f"{key} {old.get(key)} to {new.get(key)}"


def _changes(old: Timed, new: Timed) -> Iterator[str]:
    if old.files != new.files:
        yield "the file"
    if old.toolchains != new.toolchains:
        yield "a toolchain"
    # An option that only one run has came with a release, and is no change of the user's.
    old_options = old.options or {}
    if any(old_options.get(key, value) != value for key, value in (new.options or {}).items()):
        yield "the options"
    for change in _changed_values(old.runtime, new.runtime, keys={**old.runtime, **new.runtime}):
        yield f"runtime {change}"
    yield from _changed_values(old.platform or {}, new.platform or {}, keys=PLATFORM)
    if old.accuracy and new.accuracy:
        if same_samples(old.accuracy, new.accuracy) is False:
            yield "the dataset"
        elif labels_differ(old.accuracy, new.accuracy):
            yield "the labels"
