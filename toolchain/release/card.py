"""A bundle's README.md: how to check it, and a card for each model."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from toolchain.release.wording import EVIDENCE, escaped, estimates, shape, source_of, table

CHECKS = """\
```sh
sha256sum -c SHA256SUMS   # or `edgekiln verify .`, which also finds extra files and checks a signature
python3 selftest.py       # on the board: checks chip and runtime, and replays known inputs
```"""
DECODERS = {
    "yolox": "Each row is x and y offsets and log sizes in grid cells (strides 8, 16, 32), objectness, then classes.",
    "yolov5": "Each row is a box's centre and size, objectness, then classes.",
    "yolov8": "Each column is a box's centre and size, then classes.",
    "yolo11": "Each column is a box's centre and size, then classes.",
    "ssd": "They are finished detections: boxes (top, left, bottom, right, from 0 to 1), classes, scores and a count.",
}


def model_card(manifest: Mapping[str, Any], runtime: Path) -> str:
    project = manifest["project"]
    how = (ast.get_docstring(ast.parse(runtime.read_bytes())) or "").partition("\n")[0]
    parts = [
        f"# {escaped(project['name'])} {escaped(project['version'])} for {escaped(manifest['variant'])}",
        CHECKS,
        f"- `selftest.py`: {escaped(how)} Needs only that and numpy, and is the example of how to use a model.\n"
        "- `manifest.json`: All that follows, for programs.\n"
        f"- `provenance.json`, `bom.cdx.json`: What went into this build by edgekiln {manifest['edgekiln']}.",
        *(part for model in manifest["models"] for part in _card(model)),
    ]
    return "\n\n".join(parts) + "\n"


def _card(model: Mapping[str, Any]) -> Iterator[str]:
    yield f"## {escaped(model['name'])}"
    if model["description"]:
        yield escaped(model["description"])
    yield table(("", ""), _facts(model))
    yield "### Accuracy"
    yield _accuracy(model)
    if model["warnings"]:
        yield "### Warnings"
        yield "\n".join(f"- {escaped(warning)}" for warning in model["warnings"])
    yield "### Inputs"
    yield table(("Name", "Shape", "Type", "Values"), (_tensor(each, _feeding(each)) for each in model["inputs"]))
    yield "### Outputs"
    yield table(("Name", "Shape", "Type", "Values"), (_tensor(each, _reading(each)) for each in model["outputs"]))
    if "host_outputs" in model:
        results = ", ".join(f"{each['name']} ({shape(each['shape'])})" for each in model["host_outputs"])
        spelt = " The manifest's `join` lists its steps." if "join" in model else ""
        yield escaped(f"{model['host_tail']} takes these by name, and gives {results}.") + spelt
    if model["decoder"] in DECODERS:
        yield f"The model's final outputs are those of {model['decoder']}. {DECODERS[model['decoder']]}"


def _facts(model: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    runtime, licence, test = model["runtime"], model["license"], model["self_test"]
    yield "File", f"{', then '.join(model.get('segments') or [model['file']])}, {model['precision']}"
    if "holds" in model:
        yield "It holds", ", ".join(model["holds"])
    for key, when in (("host_pre", "before"), ("host_post", "after")):
        if key in model:
            yield f"On the host, {when} it", f"{model[key]}, which needs onnxruntime"
    yield "Task", model["task"]
    needs = (f"{key} {value}" for key, value in runtime.items() if key != "name" and isinstance(value, str | int))
    yield "Runtime", ", ".join([runtime["name"], *needs])
    if "setup" in model:
        yield "On the board", model["setup"]
    if "estimates" in model:
        yield "The compiler's estimates", estimates(model["estimates"])
    yield "Source", source_of(model["lineage"])
    yield "Licence", licence["name"] if licence else "not stated: ask before you pass the model on"
    for title, key in (("Licence text", "license_file"), ("Class names", "labels"), ("For Frigate", "frigate")):
        if key in model:
            yield title, model[key]
    for use, dataset in model["lineage"]["datasets"].items():
        yield use.title(), f"{dataset['name']}, {dataset['samples']:,} samples"
    yield "Self-test", f"{test['samples']} {test['inputs']} samples, expected outputs from the {test['expected_from']}"
    if not model["reproducible"]:
        yield "Reproducible", "no: the vendor's compiler gives other bytes each time"


def _accuracy(model: Mapping[str, Any]) -> str:
    score = model["validation"]
    if score["value"] is None:
        return "**Unmeasured.** Nothing could run this file where it was built. Measure it before you rely on it."
    text = (
        "{metric} is {value:.3f}, against {reference:.3f} for the float model, on {samples:,} samples. The drop is "
        "from {drop_interval[0]:.3f} to {drop_interval[1]:.3f} (95%), and the gate allows {max_drop:g}."
    ).format(**score)
    text += f" Evidence: {EVIDENCE.get(score['evidence'], score['evidence'])}."
    text += f" {score['note']}" if "note" in score else ""
    if "labels" not in model["lineage"]["datasets"]["validation"]:
        text += " The samples had no labels, so this compares with the float model, not with the truth."
    if not score["decisive"]:
        text += " The samples are too few to decide the gate."
        text += f" About {score['samples_to_decide']:,} would." if "samples_to_decide" in score else ""
    for key in score.get("overruled", ()):
        text += f" The gate refused it, and was overruled by {key}."
    return escaped(text + (f" {score['weak_reference']}" if "weak_reference" in score else ""))


def _tensor(spec: Mapping[str, Any], values: str) -> tuple[str, ...]:
    if native := spec.get("native"):
        values += " Inside, it is {dtype} with scale {scale:.9g} and zero point {zero_point}.".format(**native)
    return spec["name"], f"{shape(spec['shape'])} {spec.get('layout', '')}", spec["dtype"], values


def _feeding(spec: Mapping[str, Any]) -> str:
    steps = []
    if image := spec.get("image"):
        detail = {
            "stretch": "Stretch to {width} x {height}",
            "crop": "Resize, and crop {width} x {height} from the centre ({crop_fraction:g} of the shorter side)",
            "letterbox": "Letterbox to {width} x {height} at the {anchor}, padded with {pad}",
        }[image["resize"]].format(**image)
        smoothing = (
            "with antialiasing, as Pillow does" if image["antialias"] else "without antialiasing, as OpenCV does"
        )
        steps += [f"{detail}; {image['interpolation']} {smoothing}.", f"Colour: {image['color'].upper()}."]
        rule = spec["normalization"]
        if rule["baked_in"]:
            steps.append("Feed pixels from 0 to 255: the file normalises them.")
        else:
            mean, std = (", ".join(f"{each:g}" for each in rule[key]) for key in ("mean", "std"))
            steps.append(f"Normalise: (pixel x {rule['scale']:.9g} - ({mean})) / ({std}).")
    if grid := spec.get("quantization"):
        steps.append(f"Quantize: round(value / {grid['scale']:.9g}) + {grid['zero_point']}.")
    return " ".join(steps) or "As the source model takes them."


def _reading(spec: Mapping[str, Any]) -> str:
    steps = []
    if grid := spec.get("quantization"):
        steps.append(f"Dequantize: (value - {grid['zero_point']}) x {grid['scale']:.9g}.")
    if "transpose" in spec:
        steps.append(f"Put the axes in the order {', '.join(map(str, spec['transpose']))}.")
    return " ".join(steps) or "Ready to use."
