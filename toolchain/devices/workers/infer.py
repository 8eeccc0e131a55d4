"""Runs the validation samples on a device, and stores its outputs."""

import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from toolchain.board.agent.inference import Portion
from toolchain.board.agent.serving import SAMPLES_FILE
from toolchain.board.arrays import Tensors
from toolchain.board.entries import ModelEntry
from toolchain.data.workers.tensor_file import TensorFile, write_tensors
from toolchain.devices.requests import Infer
from toolchain.devices.workers.session import open_session
from toolchain.engine.files import read_json
from toolchain.errors import BuildError
from toolchain.records.artifact import RunInfo
from toolchain.records.files import OUTPUTS
from toolchain.validate.workers.stored import store_outputs

PORTION = 128 * 2**20  # bytes of samples and outputs on the device at a time: its /tmp is often its memory


def infer(out: Path, request: Infer) -> str:
    access = request.device
    described = read_json(request.artifact)
    records = TensorFile(request.samples)
    total = len(records)
    size = _portion(records, described)
    has_state = any("state" in each for each in described["inputs"])
    starts = records.starts
    waiting = iter(records)
    runtime: dict[str, Any] = {}

    with open_session(request, {f"model/{name}": path for name, path in request.files.items()}) as session:

        def outputs() -> Iterator[Tensors]:
            for first in range(0, total, size):
                count = min(size, total - first)
                write_tensors(Path(SAMPLES_FILE), records.names, count, islice(waiting, count))
                job = Portion(
                    artifact=described,
                    unit=access.unit,
                    first=first,
                    count=count,
                    total=total,
                    starts=[row - first for row in range(first, first + count) if has_state and row in starts],
                )
                session.push(job, {SAMPLES_FILE: Path(SAMPLES_FILE)})
                runtime.update(session.run())
                if runtime["objections"]:  # for which the bundle's self-test would fail on this very device
                    raise BuildError(
                        f"{access.name} cannot validate this file. {' '.join(runtime['objections'])}",
                        "Update the device's runtime, or build for the one that it has.",
                    )
                session.pull(OUTPUTS, Path("portion.bin"))
                yield from TensorFile(Path("portion.bin"))

        store_outputs(
            out,
            request=request,
            names=[each["name"] for each in described["outputs"]],
            count=total,
            outputs=outputs(),
            has_own_state=has_state,
        )

    where = f"on {access.name}, in {runtime.get('name', 'its runtime')} {runtime.get('version') or ''}".strip()
    RunInfo(where).save(out)
    return f"{total:,} samples {where}"


def _portion(records: TensorFile, artifact: ModelEntry) -> int:
    """Returns how many samples fit on the device at a time, with their outputs."""
    sent = sum(array.nbytes for array in next(iter(records)).values())
    returned = sum(4 * math.prod(size or 1 for size in each["shape"]) for each in artifact["outputs"])
    return int(max(1, PORTION // (sent + returned)))
