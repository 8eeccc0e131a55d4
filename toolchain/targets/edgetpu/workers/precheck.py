"""Checks the full-integer file before the compiler sees it, and publishes it under a name of its own."""

import shutil
from pathlib import Path

from toolchain.engine.files import write_json
from toolchain.engine.worker import warn
from toolchain.errors import BuildError, abbreviate
from toolchain.records.artifact import Artifact, Software
from toolchain.targets.edgetpu.requests import Precheck
from toolchain.targets.edgetpu.workers.forecast import REFUSED_AT_SOME_SIZES, Prediction, forecast
from toolchain.targets.tflite.requests import Ends
from toolchain.targets.tflite.workers.flatbuffer import read_tflite
from toolchain.targets.tflite.workers.readability import faults
from toolchain.targets.workers.artifact import ship_tail

FIT = {"yes": "fit", "perhaps": "may just fit", "no": "overflow"}
SAFE_SIDE = 320  # YOLOv5s has been seen to fail at 352


class PlainArtifact(Artifact, Ends, kw_only=True):
    prediction: Prediction


def precheck(out: Path, request: Precheck) -> str:
    model = request.model
    name = request.name
    plain = read_tflite(request.model)
    if found := list(dict.fromkeys(faults(plain))):
        raise BuildError(
            f"edgetpu_compiler would refuse {name}: {abbreviate(found)}.",
            "Replace that operator, or `cut` the model before it.",
        )
    predicted = forecast(plain, several_parts=request.several_parts)
    stem = f"{name}_int8"
    dist = out / "dist"
    dist.mkdir()
    shutil.copyfile(model, dist / f"{stem}.tflite")
    ends = Ends.read(request.ends)
    artifact = PlainArtifact(
        inputs=ends.inputs,
        outputs=ends.outputs,
        stateful=ends.stateful,
        file=f"{stem}.tflite",
        precision="int8",
        runtime=Software("litert"),
        float_mac_share=0.0,
        host_tail=ship_tail(dist, stem, request.tail),
        prediction=predicted,
    )
    artifact.save(out)
    write_json(dist / f"{stem}.json", {"schema": 1, **artifact.to_json()})

    _warn_of(predicted, name)
    if any(len(each.shape) == 4 and each.shape[1] * each.shape[2] > SAFE_SIDE**2 for each in plain.inputs):
        warn(
            f"Prediction for {name} on the Edge TPU: above about {SAFE_SIDE}x{SAFE_SIDE} pixels, the compiler may find "
            "the activations too large, and map only a part. A smaller input avoids that."
        )
    total = len(plain.operators)
    weights = predicted.weight_bytes / 2**20
    return (
        f"prediction: {total - len(predicted.cpu_ops)} of {total} operators map, "
        f"{weights:.1f} MiB of weights {FIT[predicted.weights_fit]} the cache"
    )


def _warn_of(predicted: Prediction, name: str) -> None:
    if blockers := predicted.blockers:
        first = blockers[0]
        on_cpu = predicted.cpu_ops
        counted = (f"{on_cpu.count(op)} {op}" for op in dict.fromkeys(on_cpu))
        warn(
            f"Prediction for {name} on the Edge TPU: {abbreviate(counted, 12)} will stay on the CPU, with "
            f"{1 - predicted.accelerated_mac_share:.0%} of the multiply-adds. "
            f"The first blocker is the {first.op} that gives {first.output}: it {first.reason}."
        )
    if predicted.undocumented:
        warn(f"Prediction for {name} on the Edge TPU: {_doubt(predicted)}")
    if doubtful := dict.fromkeys(op for op in predicted.doubtful_ops if op in REFUSED_AT_SOME_SIZES):
        warn(f"Prediction for {name} on the Edge TPU: the compiler refuses {' and '.join(doubtful)} at some sizes.")
    if predicted.weights_fit == "no":
        warn(
            f"Prediction for {name} on the Edge TPU: its {predicted.weight_bytes / 2**20:.1f} MiB of weights exceed "
            "the chip's cache of about 7, so the rest is sent again for every inference. `segments` shares them out."
        )


def _doubt(predicted: Prediction) -> str:
    first = predicted.undocumented[0]
    lost = 1 - predicted.documented_mac_share
    has_attention = any(each.op == "BATCH_MATMUL" for each in predicted.undocumented)
    doubt = (
        f"the {first.op} that gives {first.output} {first.reason}, so it is doubtful, though compiler 16 is "
        f"reported to map such operators. If it does not, {lost:.0%} of the multiply-adds stay on the CPU."
    )
    if has_attention:
        doubt += " Models without attention, such as YOLOv8, YOLOX and MobileNet, avoid that."
    return doubt
