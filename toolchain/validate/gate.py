"""Scores stored outputs and holds them to the gate. Runs a model only to find why the float one is in doubt."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from toolchain.data.records import Records
from toolchain.engine.files import read_json, write_json
from toolchain.errors import some
from toolchain.validate.accuracy import Accuracy
from toolchain.validate.judge import Judge
from toolchain.validate.reader import through
from toolchain.validate.score import Limits, Rules

UNMEASURED = dict.fromkeys(("evidence", "samples", "metric", "reference", "value"))


def apply_gate(
    out: Path,
    run: Mapping[str, Path],
    variant: Mapping[str, Path],
    exam: Mapping[str, Path],
    source: Mapping[str, Path],
    rules: Rules,
    evidence: str | None,
    gate: dict[str, Any],
) -> str:
    """`variant` has artifact.json, and the tail.onnx and recovery.json of the model that it was made from."""
    limits, about = Limits(**gate), read_json(run["run.json"]) if "run.json" in run else {}
    recovery = read_json(variant["recovery.json"]) if "recovery.json" in variant else None
    score: dict[str, object] = {"recovery": recovery}
    if "outputs.bin" in run:
        outputs = Records(run["outputs.bin"])
        accuracy = Accuracy(Judge(exam, **rules), lambda: through(variant.get("tail.onnx"), outputs), limits)
        figures = accuracy.figures()
        score |= {"evidence": about.get("evidence", evidence), **figures}
        objections = list(accuracy.objections(source, recovery))
        summary = f"{figures['metric']} {figures['value']:.3f}, float {figures['reference']:.3f}"
    else:
        score |= UNMEASURED
        objections, summary = [] if limits.allow_unmeasured else [_unmeasured(about.get("note", ""))], "unmeasured"
    score |= {"note": about["note"]} if "note" in about else {}
    objections += _placement(read_json(variant["artifact.json"]), limits, on_device=score["evidence"] == "device")
    write_json(out / "score.json", score | {"objections": objections})
    return summary


def _unmeasured(note: str) -> str:
    return (
        f"Its accuracy is unmeasured, so it is not released.\n{note}\n"
        "To release it all the same, set `allow_unmeasured = true` in the model's `gate` table."
    )


def _placement(artifact: Mapping[str, Any], limits: Limits, *, on_device: bool) -> Iterator[str]:
    """Objections to where its layers run."""
    if "unrunnable" in artifact and not on_device:
        yield artifact["unrunnable"]
    if artifact["precision"] == "int8" and artifact["float_mac_share"] > limits.max_float_share:
        yield (
            f"{artifact['float_mac_share']:.0%} of the multiply-adds are in float, "
            f"and `max_float_share` is {limits.max_float_share:g}.\nLeave fewer layers in float, or raise it."
        )
    if artifact.get("accelerated_mac_share", 1) < limits.min_accelerated_share:
        yield (
            f"Only {artifact['accelerated_mac_share']:.0%} of the multiply-adds run on the accelerator, and "
            f"`min_accelerated_share` is {limits.min_accelerated_share:g}. "
            f"On the CPU: {some(artifact['cpu_layers'])}.\nReplace those operators, or lower it."
        )
