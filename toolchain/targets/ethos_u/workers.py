"""Has Vela compile the plain file, and records where its operators run and what they need."""

import csv
import shutil
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

from toolchain.errors import BuildError
from toolchain.records.artifact import Artifact, Estimates, Software
from toolchain.records.codec import Record
from toolchain.targets.ethos_u.requests import Compile
from toolchain.targets.tflite.requests import Ends
from toolchain.targets.tflite.workers.flatbuffer import read_tflite
from toolchain.targets.workers.artifact import ship_tail
from toolchain.targets.workers.programs import run_program

ON_THE_NPU = "ethos-u"
USUAL_CACHE_KB = 384  # of a dedicated SRAM, for which Vela would assume a gigabyte
SETUP = (
    "Link the file into firmware with TensorFlow Lite Micro and Arm's Ethos-U driver. selftest.py and predict.py run "
    "the plain file on a PC, and need ai-edge-litert."
)


class Memory(Record):
    sram_bytes: int
    dram_bytes: int
    flash_bytes: int  # the whole file


class EthosArtifact(Artifact, Ends, kw_only=True):
    plain_file: str
    memory: Memory
    estimated_ms: float


def compile_model(out: Path, request: Compile) -> str:
    (dist := out / "dist").mkdir()
    plain = shutil.copyfile(request.model, dist / f"{request.name}_int8.tflite")
    figures = _run_vela(request)
    file = shutil.copyfile("vela/model_vela.tflite", dist / f"{request.name}_vela.tflite")

    before, after = read_tflite(plain).operators, read_tflite(file).operators
    on_cpu, cycles = [op for op in after if op.name != ON_THE_NPU], round(float(figures["cycles_total"]))
    sram, dram = (round(1024 * float(figures[f"{kind}_memory_used"])) for kind in ("sram", "dram"))
    memory, how = Memory(sram, dram, file.stat().st_size), ("system_config", "memory_mode", "optimise")
    EthosArtifact.of(
        Ends.read(request.ends),
        file=file.name,
        plain_file=plain.name,
        precision="int8",
        runtime=Software("ethos-u", None, {"chip": f"ethos-{request.chip}"}),
        float_mac_share=0.0,
        accelerated_mac_share=round(1 - sum(op.macs for op in on_cpu) / max(1, sum(op.macs for op in before)), 4),
        layers=len(before),
        cpu_layers=[op.name for op in on_cpu],
        estimates=Estimates(cycles, round(float(figures["total_npu_encoded_weights"])), sram),
        estimated_ms=round(1000 * float(figures["inference_time"]), 3),
        memory=memory,
        compilation={"vela": version("ethos-u-vela"), **{key: getattr(request, key) for key in how}},
        host_tail=ship_tail(dist, request.name, request.tail),
        unrunnable="\n".join(_excesses(memory, request)) or None,
        setup=SETUP,
    ).save(out)
    needs = f"{sram / 1024:,.0f} KB of SRAM, {memory.flash_bytes / 1024:,.0f} KB of flash"
    return f"{len(on_cpu)} of {len(before)} operators on the CPU, about {cycles:,} cycles, {needs}"


def _run_vela(request: Compile) -> dict[str, str]:
    """Its summary. Names are fixed, so that no path reaches the file."""
    shutil.copyfile(request.model, "model.tflite")
    config = str(shutil.copyfile(request.config, Path("own.ini").absolute())) if request.config else "Arm/vela.ini"
    cache = request.max_sram_kb or (USUAL_CACHE_KB if request.memory_mode == "Dedicated_Sram" else None)
    flags = {
        "accelerator-config": f"ethos-{request.chip}",
        "config": config,
        "system-config": request.system_config,
        "memory-mode": request.memory_mode,
        "optimise": request.optimise.title(),
        "arena-cache-size": cache and 1024 * cache,
        "output-dir": "vela",
    }
    words = [f"--{flag}={value}" for flag, value in flags.items() if value]
    ended = run_program([sys.executable, "-m", "ethosu.vela", "model.tflite", *words])
    if ended.status or not (summaries := list(Path("vela").glob("*_summary_*.csv"))):
        raise BuildError(
            f"Vela {ended} for {request.name} on the {request.chip}:\n{ended.last_words}",
            "Check `system_config` and `memory_mode` under [targets.ethos-u], or `cut` the model.",
        )
    return next(csv.DictReader(summaries[0].read_text().splitlines()))


def _excesses(memory: Memory, request: Compile) -> Iterator[str]:
    cures = {"sram": 'Use a smaller input, or set optimise = "size".', "flash": "Use a smaller model."}
    for kind, cure in cures.items():
        needed, most = getattr(memory, f"{kind}_bytes") / 1024, getattr(request, f"max_{kind}_kb")
        if most and needed > most:
            yield f"On the {request.chip} it needs {needed:,.1f} KB of {kind}, and `max_{kind}_kb` is {most:,}. {cure}"
