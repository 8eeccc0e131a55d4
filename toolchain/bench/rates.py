"""Has each target fit its estimates to the boards that a run has timed, and writes what it gives."""

import json
from collections import defaultdict
from collections.abc import Iterator

from toolchain.bench.setups import task_word
from toolchain.engine.store.reports import ReportFile, ReportFiles
from toolchain.records.bench import BenchRun, Timed
from toolchain.targets.base import installed_targets

OUR_START = r'\{\s*"schema"'


def write_rates(run: BenchRun, reports: ReportFiles) -> Iterator[str]:
    """Writes a file for each device and chip whose target has rates to fit, and says what to do with it."""
    groups: defaultdict[tuple[str, str, str], list[Timed]] = defaultdict(list)
    for timing in run.timed:
        if timing.device and timing.profile and timing.batch == 1 and timing.mode == "sync":
            chip = str((timing.built_for or {}).get("chip", timing.variant))
            groups[timing.target, chip, timing.device].append(timing)
    for (target, chip, device), timings in groups.items():
        fit = installed_targets()[target].fit_rates
        if fit is None or (fitted := fit(timings)) is None:
            continue
        file = ReportFile(f"rates/{task_word(f'{device}-{chip}')}.json", start=OUR_START)
        reports.write(file, json.dumps(fitted.to_json(), indent=2) + "\n")
        yield (
            f"Rates fitted to {device} are in artifacts/{file.name}. To estimate by them, copy that file into the "
            f"project, and name it as `rates` under [targets.{target}]."
        )
