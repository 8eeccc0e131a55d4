"""Scores stored outputs and holds them to the gate. Runs no model but a cut-off tail."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from toolchain.data.records import Records, Tensors
from toolchain.engine.files import read_json, write_json
from toolchain.errors import some
from toolchain.validate.interval import drop_interval
from toolchain.validate.judge import Judge
from toolchain.validate.reader import through

LABELLED_DROP = 0.02
UNLABELLED_DROP = 0.1  # changed answers are not all losses: one in twenty changes at no cost in accuracy
UNMEASURED = dict.fromkeys(("evidence", "samples", "metric", "reference", "value"))


def apply_gate(
    out: Path,
    run: Mapping[str, Path],
    variant: Mapping[str, Path],
    exam: Mapping[str, Path],
    rules: dict[str, Any],
    evidence: str | None,
    gate: dict[str, Any],
) -> str:
    """`variant` has artifact.json, and the tail.onnx and recovery.json of the model that it was made from."""
    about = read_json(run["run.json"]) if "run.json" in run else {}
    score: dict[str, Any] = {"recovery": read_json(variant["recovery.json"]) if "recovery.json" in variant else None}
    if "outputs.bin" in run:
        outputs = through(variant.get("tail.onnx"), Records(run["outputs.bin"]))
        score |= {"evidence": about.get("evidence", evidence), **_figures(Judge(exam, **rules), outputs, gate)}
    else:
        score |= UNMEASURED
    score |= {"note": about["note"]} if "note" in about else {}
    objections = list(_objections(score, read_json(variant["artifact.json"]), gate))
    write_json(out / "score.json", score | {"objections": objections})
    if score["value"] is None:
        return "unmeasured"
    return f"{score['metric']} {score['value']:.3f}, float {score['reference']:.3f}"


def _figures(judge: Judge, outputs: Iterator[Tensors], gate: Mapping[str, Any]) -> dict[str, Any]:
    floats, ours = judge.score(None), judge.score(outputs)
    metric, *others = ours.scores
    default = LABELLED_DROP if judge.labelled else UNLABELLED_DROP
    max_drop = default if gate["max_drop"] is None else gate["max_drop"]
    low, high = drop_interval(floats, ours, len(judge))
    return {
        "samples": len(judge),
        "metric": metric,
        "reference": floats.headline,
        "value": ours.headline,
        "max_drop": max_drop,
        "drop_interval": [low, high],
        # Samples that all agree give an interval of no width. By the rule of three, the truth may still be 3 in n.
        "decisive": low > max_drop or max(high, 3 / len(judge) if low == high else 0) <= max_drop,
        "details": {name: {"reference": floats.scores.get(name), "value": ours.scores[name]} for name in others},
    }


def _objections(score: Mapping[str, Any], artifact: Mapping[str, Any], gate: Mapping[str, Any]) -> Iterator[str]:
    if score["value"] is None:
        if not gate["allow_unmeasured"]:
            yield (
                f"Its accuracy is unmeasured, so it is not released.\n{score.get('note', '')}\n"
                "To release it all the same, set `allow_unmeasured = true` in the model's `gate` table."
            )
    elif (drop := round(score["reference"] - score["value"], 6)) > score["max_drop"]:
        worst = [f" The worst is the {name}." for name in score["details"] if name.startswith("error of")]
        yield (
            f"{score['metric']} is {score['value']:.3f}, against {score['reference']:.3f} in float: "
            f"a drop of {drop:.3f}, and `max_drop` is {score['max_drop']:g}.{''.join(worst[:1])}\n"
            + "\n".join(_diagnosis(score["recovery"]))
        )
    if "unrunnable" in artifact and score["evidence"] != "device":
        yield artifact["unrunnable"]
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


def _diagnosis(recovery: Mapping[str, Any] | None) -> Iterator[str]:
    if recovery is None:
        yield "No accuracy recovery went into this variant. The default quantizer has it, given 12 images or more."
        return
    if recovery["worst_layers"]:
        yield f"The int8 layers that lose most: {some(recovery['worst_layers'], 5)}."
    if recovery["collapsed_channels"]:
        yield f"Output channels that int8 flattens to one value: {some(recovery['collapsed_channels'])}."
        yield "Next: `cut` the model before the node that gives them one scale with larger values."
    elif recovery["loss"] <= recovery["good_loss"]:
        yield "Next: it did well on calibration images held apart, so calibrate on images more like the validation set."
    elif recovery["float_budget"]:
        yield 'Next: name those layers in `float_layers`, raise `float_budget`, or build with precision = "float16".'
    else:
        yield "Next: calibrate on more images, or let it leave layers in float (`all_int8`, `float_budget`)."
