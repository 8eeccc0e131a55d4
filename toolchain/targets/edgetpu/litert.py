"""Runs samples through the plain file. The compiled one cannot run on a CPU."""

from itertools import islice
from pathlib import Path

from toolchain.board.tensors import prepare, restore
from toolchain.data.records import Records, write_records
from toolchain.engine.files import read_json, write_json
from toolchain.targets.edgetpu.runtime import Runtime
from toolchain.targets.host import run_on_host

FEW = 4


def run_plain(out: Path, model: Path, artifact: Path, samples: Path) -> str:
    return run_on_host(out, Runtime, model, artifact, samples)


def run_few(out: Path, model: Path, ends: Path, samples: Path) -> str:
    """To compare with the int8 graph: the first samples' outputs, and in steps.json the scale of each."""
    entry = read_json(ends) | {"file": model.name, "runtime": {"name": "litert"}}
    runtime = Runtime(model.parent, entry)
    outputs = [restore(entry, runtime.run(prepare(entry, each))) for each in islice(Records(samples), FEW)]
    write_records(out / "outputs.bin", list(outputs[0]), len(outputs), outputs)
    write_json(out / "steps.json", {each["name"]: each["quantization"]["scale"] for each in entry["outputs"]})
    return f"{len(outputs)} samples in LiteRT"
