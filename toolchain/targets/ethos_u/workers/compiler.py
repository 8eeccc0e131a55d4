"""Has Vela compile the plain file, and records where its operators run and what they need."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from toolchain.errors import abbreviate
from toolchain.records.artifact import Artifact, Estimates, Software
from toolchain.records.cost import Timing, costliest
from toolchain.targets.ethos_u.requests import Compile, Memory
from toolchain.targets.ethos_u.workers.micro import ON_THE_NPU, MicroNeeds, micro_needs
from toolchain.targets.ethos_u.workers.vela import COMPILED, Summary, compile_within_sram
from toolchain.targets.tflite.requests import Ends
from toolchain.targets.tflite.workers.flatbuffer import read_tflite
from toolchain.targets.workers.artifact import ship_tail

FAST_SCRATCH = 3  # among the inputs of the operator that runs on the NPU
SMALLER_INPUT = 'Use a smaller input, or set optimise = "size".'


@dataclass(frozen=True, kw_only=True)
class Limit:
    """A bound on one kind of memory, and what the file needs of it."""

    name: str
    memory: str
    most_kb: float | None
    needed_bytes: int
    cure: str = SMALLER_INPUT


class EthosArtifact(Artifact, kw_only=True):
    stateful: bool | None = None  # as in Ends
    plain_file: str
    memory: Memory


def compile_model(out: Path, request: Compile) -> str:
    dist = out / "dist"
    dist.mkdir()
    plain = shutil.copyfile(request.model, dist / f"{request.name}_int8.tflite")
    summary = compile_within_sram(request)
    file = shutil.copyfile(COMPILED, dist / f"{request.name}_vela.tflite")

    before = read_tflite(plain).operators
    after = read_tflite(file).operators
    on_cpu = [op for op in after if op.name != ON_THE_NPU]
    on_npu = [op for op in after if op.name == ON_THE_NPU]
    needs = micro_needs(file)
    fast_bytes = 0
    if summary.has_cache:
        fast_bytes = max((op.inputs[FAST_SCRATCH].size for op in on_npu), default=0)
    memory = Memory(
        sram_bytes=summary.sram_bytes,
        dram_bytes=summary.dram_bytes,
        flash_bytes=file.stat().st_size,
        arena_bytes=needs.planned_bytes,
        fast_bytes=fast_bytes,
    )
    cpu_mac_share = sum(op.macs for op in on_cpu) / max(1, sum(op.macs for op in before))
    obstacles = [*_missing_kernels(needs), *_excesses(memory, summary, request)]
    ends = Ends.read(request.ends)
    EthosArtifact(
        inputs=ends.inputs,
        outputs=ends.outputs,
        stateful=ends.stateful,
        file=file.name,
        plain_file=plain.name,
        precision="int8",
        runtime=Software(name="ethos-u", extra={"chip": f"ethos-{request.chip}"}),
        float_mac_share=0.0,
        accelerated_mac_share=round(1 - cpu_mac_share, 4),
        layers=len(before),
        cpu_layers=[op.name for op in on_cpu],
        estimates=Estimates(
            cycles=summary.cycles,
            weight_bytes=summary.weight_bytes,
            internal_bytes=memory.arena_bytes + memory.fast_bytes,
        ),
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
        unrunnable="\n".join(obstacles) or None,
        setup=_setup(memory, request.memory_mode),
        scripts_run_on="pc",
    ).save(out)
    sizes = [f"{memory.sram_bytes / 1024:,.0f} KB of SRAM", f"{memory.flash_bytes / 1024:,.0f} KB of flash"]
    if summary.has_cache:
        sizes.append(f"an arena of {memory.arena_bytes / 1024:,.0f} KB in DRAM")
    return f"{len(on_cpu)} of {len(before)} operators on the CPU, about {summary.cycles:,} cycles, {', '.join(sizes)}"


def _timing(summary: Summary, request: Compile, *, operators_on_cpu: int) -> Timing:
    basis = (
        f"Vela's estimate for the system {request.system_config}, with the NPU at {summary.hertz / 1e6:,g} MHz. "
        "It was never compared with a board."
    )
    if operators_on_cpu:
        basis += f" It leaves out what runs on the CPU, which is {operators_on_cpu} of the operators."
    return Timing(basis=basis, costliest=costliest(summary.layers))


def _setup(memory: Memory, mode: str) -> str:
    """Says, for the card, what the firmware must provide."""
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
    """Yields a complaint for each limit on memory that the file exceeds."""
    limits = [
        Limit(name="`max_sram_kb`", memory="sram", most_kb=request.max_sram_kb, needed_bytes=memory.sram_bytes),
        Limit(name="`max_arena_kb`", memory="arena", most_kb=request.max_arena_kb, needed_bytes=memory.arena_bytes),
        Limit(
            name="`max_flash_kb`",
            memory="flash",
            most_kb=request.max_flash_kb,
            needed_bytes=memory.flash_bytes,
            cure="Use a smaller model.",
        ),
    ]
    if summary.allowed_sram_kb != request.max_sram_kb:  # Vela only aims at the memory mode's size.
        name = f"that of {request.memory_mode}"
        limits.append(Limit(name=name, memory="sram", most_kb=summary.allowed_sram_kb, needed_bytes=memory.sram_bytes))
    for limit in limits:
        if limit.most_kb and limit.needed_bytes > 1024 * limit.most_kb:
            yield (
                f"On the {request.chip} it needs {limit.needed_bytes / 1024:,.1f} KB of {limit.memory}, "
                f"and {limit.name} is {limit.most_kb:,g}. {limit.cure}"
            )
