"""Checks the full-integer file before the compiler sees it, and publishes it under a name of its own."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolchain.engine.files import read_json, write_json
from toolchain.engine.worker import warn
from toolchain.errors import BuildError, some
from toolchain.targets.edgetpu.files.tflite import read_tflite
from toolchain.targets.edgetpu.forecast import faults, forecast
from toolchain.targets.interface import add_tail

FIT = {"yes": "fit", "perhaps": "may just fit", "no": "overflow"}


def check(out: Path, model: Path, ends: Path, tail: Path | None, name: str, several_parts: bool) -> str:
    plain = read_tflite(model)
    if found := list(dict.fromkeys(faults(plain))):
        raise BuildError(
            f"edgetpu_compiler would refuse {name}: {some(found)}.",
            "Replace that operator, or `cut` the model before it.",
        )
    predicted, stem, dist = forecast(plain, several_parts=several_parts), f"{name}_int8", out / "dist"
    dist.mkdir()
    shutil.copyfile(model, dist / f"{stem}.tflite")
    artifact = {
        "file": f"{stem}.tflite",
        "precision": "int8",
        "runtime": {"name": "litert"},
        "float_mac_share": 0.0,
        **read_json(ends),
        **add_tail(dist, stem, tail),
        "prediction": predicted,
    }
    write_json(out / "artifact.json", artifact)
    write_json(dist / f"{stem}.json", {"schema": 1, **artifact})

    _warn_of(predicted, name)
    total, weights = len(plain.operators), predicted["weight_bytes"] / 2**20
    return (
        f"prediction: {total - len(predicted['cpu_ops'])} of {total} operators map, "
        f"{weights:.1f} MiB of weights {FIT[predicted['weights_fit']]} the cache"
    )


def _warn_of(predicted: Mapping[str, Any], name: str) -> None:
    if blockers := predicted["blockers"]:
        first, on_cpu = blockers[0], predicted["cpu_ops"]
        counted = (f"{on_cpu.count(op)} {op}" for op in dict.fromkeys(on_cpu))
        warn(
            f"Prediction for {name} on the Edge TPU: {some(counted, 12)} will stay on the CPU, with "
            f"{1 - predicted['accelerated_mac_share']:.0%} of the multiply-adds. "
            f"The first blocker is the {first['op']} that gives {first['output']}: it {first['reason']}."
        )
    if doubtful := dict.fromkeys(predicted["doubtful_ops"]):
        warn(f"Prediction for {name} on the Edge TPU: the compiler refuses {' and '.join(doubtful)} at some sizes.")
    if predicted["weights_fit"] == "no":
        warn(
            f"Prediction for {name} on the Edge TPU: its {predicted['weight_bytes'] / 2**20:.1f} MiB of weights exceed "
            "the chip's cache of about 7, so the rest is sent again for every inference. `segments` shares them out."
        )
