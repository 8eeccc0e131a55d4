"""Runs Vela, and reads its reports."""

import csv
import shutil
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from toolchain.errors import BuildError
from toolchain.records.cost import LayerCost
from toolchain.targets.ethos_u.requests import Compile
from toolchain.targets.workers.programs import run_program

OUTPUT = Path("vela")
COMPILED = OUTPUT / "model_vela.tflite"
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


@dataclass(frozen=True, kw_only=True)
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


def compile_within_sram(request: Compile) -> Summary:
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
    """Compiles the model to COMPILED. The files' names are fixed, so that no path of the user's reaches it."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    shutil.copyfile(request.model, "model.tflite")
    config = "Arm/vela.ini"
    if request.config:
        config = str(shutil.copyfile(request.config, Path("own.ini").absolute()))
    flags = {
        "accelerator-config": f"ethos-{request.chip}",
        "config": config,
        "system-config": request.system_config,
        "memory-mode": request.memory_mode,
        "optimise": request.optimise.title(),
        "arena-cache-size": 1024 * sram_kb if sram_kb else None,
        "output-dir": OUTPUT,
    }
    words = [f"--{flag}={value}" for flag, value in flags.items() if value]
    ended = run_program([sys.executable, "-m", "ethosu.vela", "model.tflite", "--verbose-performance", *words])
    summaries = list(OUTPUT.glob("*_summary_*.csv"))
    if ended.status or not summaries:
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
                name=name.partition(";")[0],  # TensorFlow joins the names of all that it has fused.
                operator=operator,
                cost=1000 * totals["Op Cycles"] / hertz,
                reason=BOUNDS[max(BOUNDS, key=totals.__getitem__)],
                cycles=round(totals["Op Cycles"]),
            )
        )
    return costs
