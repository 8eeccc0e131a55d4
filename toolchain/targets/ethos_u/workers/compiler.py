"""Has Vela compile the plain file, and records where its operators run and what they need."""

import csv
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from toolchain.errors import BuildError, abbreviate
from toolchain.records.artifact import Artifact, Estimates, Software
from toolchain.records.cost import LayerCost, Timing, costliest
from toolchain.targets.ethos_u.requests import Compile, Memory
from toolchain.targets.ethos_u.workers.micro import ON_THE_NPU, MicroNeeds, micro_needs
from toolchain.targets.tflite.requests import Ends
from toolchain.targets.tflite.workers.flatbuffer import read_tflite
from toolchain.targets.workers.artifact import ship_tail
from toolchain.targets.workers.programs import run_program

OUTPUT = Path("vela")
FAST_SCRATCH = 3  # among the inputs of the operator that runs on the NPU
USUAL_CACHE_KB = 384  # of a dedicated SRAM whose size nobody has stated
UNSTATED_KB = 2**22  # Vela then reports all that the chip can address, which is at least this
# The columns of Vela's table of layers that count cycles. The largest of them bounds a layer.
BOUNDS = {
    "NPU": "computing",
    "SRAM AC": "traffic to SRAM",
    "DRAM AC": "traffic to DRAM",
    "OnFlash AC": "reading on-chip flash",
    "OffFlash AC": "reading off-chip flash",
}


@dataclass(frozen=True)
class Summary:
    """What Vela says of a compilation."""

    cycles: int
    seconds: float
    hertz: float
    layers: list[LayerCost]  # in milliseconds
    weight_bytes: int
    sram_bytes: int
    dram_bytes: int
    allowed_sram_kb: float | None  # by the memory mode, or by the flag that overrides it
    has_cache: bool  # the arena is in DRAM, and the SRAM is a cache beside it


class EthosArtifact(Artifact, Ends, kw_only=True):
    plain_file: str
    memory: Memory


def compile_model(out: Path, request: Compile) -> str:
    (dist := out / "dist").mkdir()
    plain = shutil.copyfile(request.model, dist / f"{request.name}_int8.tflite")
    summary = _compile(request)
    file = shutil.copyfile(OUTPUT / "model_vela.tflite", dist / f"{request.name}_vela.tflite")

    before = read_tflite(plain).operators
    after = read_tflite(file).operators
    on_cpu = [op for op in after if op.name != ON_THE_NPU]
    on_npu = [op for op in after if op.name == ON_THE_NPU]
    needs = micro_needs(file)
    memory = Memory(
        sram_bytes=summary.sram_bytes,
        dram_bytes=summary.dram_bytes,
        flash_bytes=file.stat().st_size,
        arena_bytes=needs.planned_bytes,
        fast_bytes=max((op.inputs[FAST_SCRATCH].size for op in on_npu if summary.has_cache), default=0),
    )
    ends = Ends.read(request.ends)
    EthosArtifact(
        inputs=ends.inputs,
        outputs=ends.outputs,
        stateful=ends.stateful,
        file=file.name,
        plain_file=plain.name,
        precision="int8",
        runtime=Software("ethos-u", None, {"chip": f"ethos-{request.chip}"}),
        float_mac_share=0.0,
        accelerated_mac_share=round(1 - sum(op.macs for op in on_cpu) / max(1, sum(op.macs for op in before)), 4),
        layers=len(before),
        cpu_layers=[op.name for op in on_cpu],
        estimates=Estimates(summary.cycles, summary.weight_bytes, memory.arena_bytes + memory.fast_bytes),
        estimated_ms=round(1000 * summary.seconds, 3),
        timing=_timing(summary, request, operators_on_cpu=len(on_cpu)),
        memory=memory,
        compilation={
            "vela": version("ethos-u-vela"),
            "system_config": request.system_config,
            "memory_mode": request.memory_mode,
            "optimise": request.optimise,
        },
        host_tail=ship_tail(dist, request.name, request.tail),
        unrunnable="\n".join([*_missing_kernels(needs), *_excesses(memory, summary, request)]) or None,
        setup=_setup(memory, request.memory_mode),
        scripts_run_on="pc",
    ).save(out)
    sizes = [f"{memory.sram_bytes / 1024:,.0f} KB of SRAM", f"{memory.flash_bytes / 1024:,.0f} KB of flash"]
    if summary.has_cache:
        sizes.append(f"an arena of {memory.arena_bytes / 1024:,.0f} KB in DRAM")
    return f"{len(on_cpu)} of {len(before)} operators on the CPU, about {summary.cycles:,} cycles, {', '.join(sizes)}"


def _compile(request: Compile) -> Summary:
    """Compiles for the least SRAM that the memory mode and `max_sram_kb` allow.

    Vela's flag would also raise the memory mode's size, so it is given only where the result is too large without it.
    """
    summary = _run_vela(request, sram_kb=None)
    limit = request.max_sram_kb
    if summary.allowed_sram_kb is not None:
        if limit is None or limit >= summary.allowed_sram_kb:
            return summary
    elif limit is None and summary.has_cache:
        limit = USUAL_CACHE_KB
    if limit is None or summary.sram_bytes <= 1024 * limit:
        return summary
    return _run_vela(request, sram_kb=limit)


def _run_vela(request: Compile, *, sram_kb: int | None) -> Summary:
    """Names are fixed, so that no path reaches the file."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    shutil.copyfile(request.model, "model.tflite")
    config = str(shutil.copyfile(request.config, Path("own.ini").absolute())) if request.config else "Arm/vela.ini"
    flags = {
        "accelerator-config": f"ethos-{request.chip}",
        "config": config,
        "system-config": request.system_config,
        "memory-mode": request.memory_mode,
        "optimise": request.optimise.title(),
        "arena-cache-size": sram_kb and 1024 * sram_kb,
        "output-dir": OUTPUT,
    }
    words = [f"--{flag}={value}" for flag, value in flags.items() if value]
    ended = run_program([sys.executable, "-m", "ethosu.vela", "model.tflite", "--verbose-performance", *words])
    if ended.status or not (summaries := list(OUTPUT.glob("*_summary_*.csv"))):
        raise BuildError(
            f"Vela {ended} for {request.name} on the {request.chip}:\n{ended.last_words}",
            "Check `system_config` and `memory_mode` under [targets.ethos-u], or `cut` the model.",
        )
    row = next(csv.DictReader(summaries[0].read_text().splitlines()))
    allowed = float(row["arena_cache_size"])
    hertz = float(row["core_clock"])
    return Summary(
        cycles=round(float(row["cycles_total"])),
        seconds=float(row["inference_time"]),
        hertz=hertz,
        layers=_layer_costs(hertz),
        weight_bytes=round(float(row["total_npu_encoded_weights"])),
        sram_bytes=round(1024 * float(row["sram_memory_used"])),
        dram_bytes=round(1024 * float(row["dram_memory_used"])),
        allowed_sram_kb=allowed if allowed < UNSTATED_KB else None,
        has_cache=row["feature_map_storage_area"] != "SRAM",
    )


def _layer_costs(hertz: float) -> list[LayerCost]:
    """Reads Vela's table of layers. The steps into which it has broken one operator count as one layer."""
    steps: defaultdict[tuple[str, str], list[dict[str, str]]] = defaultdict(list)
    for table in OUTPUT.glob("*_per-layer.csv"):
        for row in csv.DictReader(table.read_text(errors="replace").splitlines()):
            if row["Target"] == "NPU":
                steps[row["Name"], row["Original Operator"]].append(row)
    costs = []
    for (name, operator), rows in steps.items():
        totals = {column: sum(float(row[column]) for row in rows) for column in ("Op Cycles", *BOUNDS)}
        costs.append(
            LayerCost(
                name=name.partition(";")[0],  # TensorFlow joins the names of all that it has fused
                operator=operator,
                cost=1000 * totals["Op Cycles"] / hertz,
                reason=BOUNDS[max(BOUNDS, key=totals.__getitem__)],
                cycles=round(totals["Op Cycles"]),
            )
        )
    return costs


def _timing(summary: Summary, request: Compile, *, operators_on_cpu: int) -> Timing:
    basis = (
        f"Vela's estimate for the system {request.system_config}, with the NPU at {summary.hertz / 1e6:,g} MHz. "
        "It was never compared with a board."
    )
    if operators_on_cpu:
        basis += f" It leaves out what runs on the CPU, which is {operators_on_cpu} of the operators."
    return Timing(basis=basis, costliest=costliest(summary.layers))


def _setup(memory: Memory, mode: str) -> str:
    """What the firmware must provide, for the card."""
    sentences = [
        "Link the file into firmware with TensorFlow Lite Micro and Arm's Ethos-U driver.",
        f"It is compiled for the memory mode {mode}.",
        f"Its tensor arena needs {memory.arena_bytes:,} bytes, and some more for the interpreter's own use.",
    ]
    if memory.fast_bytes:
        sentences.append(
            f"Besides, give ethosu_init {memory.fast_bytes:,} bytes of SRAM as its fast memory. Without that, the "
            "driver lays the cache over the arena, and the answers can be wrong with no error."
        )
    sentences.append("selftest.py and predict.py run the plain file on a PC, and need ai-edge-litert.")
    return " ".join(sentences)


def _missing_kernels(needs: MicroNeeds) -> Iterator[str]:
    if not needs.missing:
        return
    cure = "Replace that operator, or `cut` the model before it, so that the rest runs in the bundle's C."
    if any(name.endswith("uint8") for name in needs.missing):
        cure = 'Set io_type = "int8" under [targets.ethos-u], so that the source is converted anew.'
    operators = abbreviate(needs.missing)
    yield f"Vela has left {operators} to the CPU, and TensorFlow Lite Micro has no kernel for that.\n{cure}"


def _excesses(memory: Memory, summary: Summary, request: Compile) -> Iterator[str]:
    smaller = 'Use a smaller input, or set optimise = "size".'
    limits: list[tuple[str, int, str, float | None, str]] = [
        ("sram", memory.sram_bytes, "`max_sram_kb`", request.max_sram_kb, smaller),
        ("arena", memory.arena_bytes, "`max_arena_kb`", request.max_arena_kb, smaller),
        ("flash", memory.flash_bytes, "`max_flash_kb`", request.max_flash_kb, "Use a smaller model."),
    ]
    if summary.allowed_sram_kb != request.max_sram_kb:  # Vela only aims at the memory mode's size
        limits.append(("sram", memory.sram_bytes, f"that of {request.memory_mode}", summary.allowed_sram_kb, smaller))
    for kind, needed, limit, most, cure in limits:
        if most and needed > 1024 * most:
            yield f"On the {request.chip} it needs {needed / 1024:,.1f} KB of {kind}, and {limit} is {most:,g}. {cure}"
