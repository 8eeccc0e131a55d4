"""Runs the validation samples through the plain file in LiteRT. The compiled one cannot run on a CPU."""

from pathlib import Path

from toolchain.board.tensors import prepare, restore
from toolchain.data.records import Records, write_records
from toolchain.engine.files import read_json
from toolchain.engine.worker import tracked
from toolchain.targets.edgetpu.runtime import Runtime


def run_plain(out: Path, model: Path, artifact: Path, samples: Path) -> str:
    entry, records = read_json(artifact) | {"file": model.name}, Records(samples)
    runtime = Runtime(model.parent, entry)
    outputs = (restore(entry, runtime.run(prepare(entry, record))) for record in records)
    names = [each["name"] for each in entry["outputs"]]
    write_records(out / "outputs.bin", names, len(records), tracked(outputs, "running", len(records)))
    return f"{len(records):,} samples in LiteRT"
