"""Scores stored outputs and holds them to the gate. Runs no model but a cut-off tail."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from toolchain.data.records import Records
from toolchain.engine.files import read_json, write_json
from toolchain.errors import some
from toolchain.validate.judge import Judge

LABELLED_DROP = 0.02
UNLABELLED_DROP = 0.1  # changed answers are not all losses: one in twenty changes at no cost in accuracy


def apply_gate(
    out: Path,
    outputs: Path,
    artifact: Path,
    exam: Mapping[str, Path],
    rules: dict[str, Any],
    gate: dict[str, Any],
) -> str:
    judge = Judge(exam, **rules)
    floats, ours = judge.score(None), judge.score(Records(outputs))
    metric, *others = ours
    default = LABELLED_DROP if judge.labelled else UNLABELLED_DROP
    score = {
        "samples": len(judge),
        "metric": metric,
        "reference": floats[metric],
        "value": ours[metric],
        "max_drop": default if gate["max_drop"] is None else gate["max_drop"],
        "details": {name: {"reference": floats.get(name), "value": ours[name]} for name in others},
    }
    write_json(out / "score.json", score | {"objections": list(_objections(score, read_json(artifact), gate))})
    return f"{metric} {ours[metric]:.3f}, float {floats[metric]:.3f}"


def _objections(score: Mapping[str, Any], artifact: Mapping[str, Any], gate: Mapping[str, Any]) -> Iterator[str]:
    drop = round(score["reference"] - score["value"], 6)
    if drop > score["max_drop"]:
        worst = [f" The worst is the {name}." for name in score["details"] if name.startswith("error of")]
        yield (
            f"{score['metric']} is {score['value']:.3f}, against {score['reference']:.3f} in float: "
            f"a drop of {drop:.3f}, and `max_drop` is {score['max_drop']:g}.{''.join(worst[:1])}\n"
            "Check that the calibration images are like the real ones. Then try another `method`, `float_layers` or "
            "`tuning` under [models.NAME.quantize], or `cut` before outputs that join unlike values."
        )
    if artifact["precision"] == "int8" and artifact["float_mac_share"] > gate["max_float_share"]:
        yield (
            f"{artifact['float_mac_share']:.0%} of the multiply-adds are in float, "
            f"and `max_float_share` is {gate['max_float_share']:g}.\nLeave fewer layers in float, or raise it."
        )
    if artifact.get("accelerated_mac_share", 1) < gate["min_accelerated_share"]:
        yield (
            f"Only {artifact['accelerated_mac_share']:.0%} of the multiply-adds run on the accelerator, and "
            f"`min_accelerated_share` is {gate['min_accelerated_share']:g}. "
            f"On the CPU: {some(artifact['cpu_layers'])}.\nReplace those operators, or lower it."
        )
