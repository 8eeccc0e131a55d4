"""Runs the validation samples on a device, and stores its outputs."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from toolchain.data.records import Records, Tensors, write_records
from toolchain.devices.access import Access
from toolchain.devices.agent.serving import SAMPLES_FILE
from toolchain.devices.visit import visit
from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import warn

PORTION = 128 * 2**20  # bytes of samples and outputs on the device at a time: its /tmp is often its memory


def infer(
    out: Path,
    agent: Mapping[str, Path],
    files: Mapping[str, Path],
    artifact: Path,
    samples: Path,
    device: dict[str, Any],
) -> str:
    access, described, records = Access(**device), read_json(artifact), Records(samples)
    total, size, waiting = len(records), _portion(records, described), iter(records)
    runtime: dict[str, Any] = {}

    with visit(access, agent, {f"model/{name}": path for name, path in files.items()}) as stay:

        def outputs() -> Iterator[Tensors]:
            for first in range(0, total, size):
                count = min(size, total - first)
                write_records(Path(SAMPLES_FILE), records.names, count, islice(waiting, count))
                job = {"artifact": described, "unit": access.unit, "first": first, "count": count, "total": total}
                stay.push(job, {SAMPLES_FILE: Path(SAMPLES_FILE)})
                runtime.update(stay.run())
                stay.pull("outputs.bin", Path("portion.bin"))
                yield from Records(Path("portion.bin"))

        write_records(out / "outputs.bin", [each["name"] for each in described["outputs"]], total, outputs())

    for objection in runtime["objections"]:
        warn(f"On {access.name}: {objection}")
    where = f"on {access.name}, in {runtime.get('name', 'its runtime')} {runtime.get('version') or ''}".strip()
    write_json(out / "run.json", {"note": where})
    return f"{total:,} samples {where}"


def _portion(records: Records, artifact: Mapping[str, Any]) -> int:
    sent = sum(array.nbytes for array in next(iter(records)).values())
    returned = sum(4 * math.prod(size or 1 for size in each["shape"]) for each in artifact["outputs"])
    return int(max(1, PORTION // (sent + returned)))
