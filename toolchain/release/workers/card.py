"""A bundle's README.md: how to check it, and a card for each model."""

import ast
from collections.abc import Iterator, Sequence

from toolchain.records.artifact import ImageSpec, TensorSpec
from toolchain.records.manifest import BundledModel, Manifest
from toolchain.records.score import Validation
from toolchain.release import estimated_time
from toolchain.release.requests import Pack
from toolchain.release.wording import EVIDENCE, escaped, estimates, shape, source_of, table
from toolchain.release.workers.pipeline_card import about_pipeline

VERIFY = "sha256sum -c SHA256SUMS   # or `edgekiln verify .`, which also finds extra files and checks a signature"
SELF_TESTS = {
    "board": "python3 selftest.py       # on the board: checks chip and runtime, and replays known inputs",
    "pc": "python3 selftest.py       # on a PC, since the board runs no Python: replays known inputs",
}
PREDICT = "python3 predict.py photo.jpg --draw answers.jpg"


def model_card(manifest: Manifest, request: Pack) -> str:
    project = manifest.project
    parts = [
        f"# {escaped(project.name)} {escaped(project.version)} for {escaped(manifest.variant)}",
        *_commands(manifest.models),
        "\n".join(f"- {line}" for line in _contents(manifest, request)),
        *_pipelines(manifest),
        *(part for model in manifest.models for part in _card(model, request.models[model.name].output_format)),
    ]
    return "\n\n".join(parts) + "\n"


def _contents(manifest: Manifest, request: Pack) -> Iterator[str]:
    runtime = ast.parse(request.script["toolchain/runtime.py"].read_bytes())
    how = (ast.get_docstring(runtime) or "").partition("\n")[0]
    yield (
        "`predict.py`: From an image, a video or a camera to its answers. In your own program, `model = load(folder)` "
        'does that: `model(frame, color="bgr")` for one frame, and `model.stream(frames, color="bgr")` for many.'
    )
    yield f"`_code/`: The code behind both scripts, for Python 3.7 or newer. {escaped(how)}"
    if request.about_companion:
        yield request.about_companion
    yield "`manifest.json`: All that follows, for programs."
    yield f"`provenance.json`, `bom.cdx.json`: What went into this build by edgekiln {manifest.edgekiln}."


def _commands(models: Sequence[BundledModel]) -> Iterator[str]:
    """Yields the first commands to run, of those that this variant can."""
    place = models[0].scripts_run_on or "board"
    commands = [VERIFY]
    if place in SELF_TESTS:
        commands.append(SELF_TESTS[place])
        if any(_image_of(model) and not model.judged_on for model in models):
            commands.append(PREDICT)
    yield "\n".join(["```sh", *commands, "```"])
    if place not in SELF_TESTS:
        yield (
            "This chip runs no Python, so the scripts below only show how a model is fed and read. "
            "Each model's table says how to run it."
        )


def _pipelines(manifest: Manifest) -> Iterator[str]:
    for pipeline in manifest.pipelines or ():
        yield from about_pipeline(pipeline, {each.name: each for each in manifest.models})
        yield "### Accuracy, from the picture to the last answer"
        yield _accuracy(pipeline.validation, "pipeline", has_labels=pipeline.validation.metric != "agreement")


def _card(model: BundledModel, output_format: str | None) -> Iterator[str]:
    yield f"## {escaped(model.name)}"
    if model.description:
        yield escaped(model.description)
    yield table(("", ""), (row for row in _facts(model) if row[1]))
    yield "### Accuracy"
    yield _accuracy(model.validation, "model", has_labels=bool(model.lineage.datasets["validation"].labels))
    yield from _time(model)
    if model.warnings:
        yield "### Warnings"
        yield "\n".join(f"- {escaped(warning)}" for warning in model.warnings)
    yield "### Inputs"
    yield table(("Name", "Shape", "Type", "Values"), (_tensor(each, _feeding(each)) for each in model.inputs))
    if model.judged_on == "tensors":
        yield "The resizing and the colour order above are as declared. Validation did not check them."
    yield "### Outputs"
    yield table(("Name", "Shape", "Type", "Values"), (_tensor(each, _reading(each)) for each in model.outputs))
    if model.host_outputs:
        results = ", ".join(f"{each.name} ({shape(each.shape)})" for each in model.host_outputs)
        spelt = " The manifest's `join` lists its steps." if model.join else ""
        yield escaped(f"{model.host_tail} takes these by name, and gives {results}.") + spelt
    if output_format:
        yield f"The model's final outputs are those of {model.decoder}. {output_format}"


def _facts(model: BundledModel) -> Iterator[tuple[str, str | None]]:
    runtime = model.runtime.to_json()
    test = model.self_test
    yield "File", f"{', then '.join(model.segments or [model.file])}, {model.precision}"
    yield "It holds", ", ".join(model.holds or ())
    tail = None if model.host_steps else model.host_tail
    for file, when in ((model.host_pre, "before"), (model.host_post, "after"), (tail, "after")):
        yield f"On the host, {when} it", file and f"{file}, which needs onnxruntime"
    yield "Task", model.task
    needs = (f"{key} {value}" for key, value in runtime.items() if key != "name" and isinstance(value, str | int))
    yield "Runtime", ", ".join([model.runtime.name, *needs])
    yield "On the board", model.setup
    yield "From C", model.companion_note
    yield "For predict.py", _for_predicting(model)
    yield "The compiler's estimates", estimates(model.estimates) if model.estimates else None
    yield "Source", source_of(model.lineage.source)
    yield "Licence", model.license.name if model.license else "not stated: ask before you pass the model on"
    yield from (("Licence text", model.license_file), ("Class names", model.labels), ("For Frigate", model.frigate))
    for use, dataset in model.lineage.datasets.items():
        yield use.title(), f"{dataset.name}, {dataset.samples:,} samples"
    yield "Self-test", f"{test.samples} {test.inputs} samples, expected outputs from the {test.expected_from}"
    yield "Reproducible", None if model.reproducible else "no: the vendor's compiler gives other bytes each time"


def _image_of(model: BundledModel) -> ImageSpec | None:
    """None unless it takes one image and nothing else, as predict.py needs."""
    return model.inputs[0].image if len(model.inputs) == 1 else None


def _for_predicting(model: BundledModel) -> str | None:
    image = _image_of(model)
    if image is None or model.scripts_run_on == "nothing":
        return None
    if model.judged_on == "tensors":
        return "It refuses this model, which was validated on ready-made float arrays. Use infer of selftest.py."
    gives_picture = model.decoding is not None and "meaning" in model.decoding.settings
    if image.antialias and not (image.bits or gives_picture):
        needs = "Install numpy and pillow with pip. A video or a camera also needs opencv-python-headless."
    else:
        needs = "Install numpy, pillow and opencv-python-headless with pip."
    if model.judged_on == "pixels":
        return f"{needs} It takes no files, only arrays such as the dataset's loader returns."
    return needs


def _accuracy(score: Validation, subject: str, *, has_labels: bool) -> str:
    if score.value is None:
        return "**Unmeasured.** Nothing could run this file where it was built. Measure it before you rely on it."
    text = (
        f"{score.metric} is {score.figure(score.value)}, against {score.figure(score.reference)} for the float "
        f"{subject}, on {score.samples:,} samples. The drop is from {score.interval} (95%), "
        f"and the gate allows {score.figure(score.max_drop, as_set=True)}."
    )
    text += f" Evidence: {EVIDENCE.get(score.evidence or '', score.evidence)}."
    text += f" {score.note}" if score.note else ""
    if not has_labels:
        text += f" The samples had no labels, so this compares with the float {subject}, not with the truth."
    if score.pictures not in (None, score.samples):
        text += f" The samples are copies or crops of {score.pictures:,} pictures."
    if not score.decisive:
        text += " The samples are too few to decide the gate."
        text += f" About {score.samples_to_decide:,} would." if score.samples_to_decide else ""
    text += f" {score.fallback}" if score.fallback else ""
    for key in score.overruled or ():
        text += f" The gate refused it, and was overruled by {key}."
    return escaped(text + (f" {score.weak_reference}" if score.weak_reference else ""))


def _time(model: BundledModel) -> Iterator[str]:
    if model.estimated_ms is None:
        return
    sentences = [estimated_time.summary(model, model.precision), estimated_time.basis(model.timing)]
    if estimated_time.chose_float16(model.validation):
        sentences.append(estimated_time.WHY_FLOAT16)
    yield "### Estimated time"
    yield escaped(" ".join(sentences))
    if model.timing and model.timing.costliest:
        rows = [
            (layer.name, layer.operator, estimated_time.milliseconds(layer.cost), layer.reason)
            for layer in model.timing.costliest
        ]
        yield table(("The layers that cost most", "Operator", "Est. ms", "Why"), rows)


def _tensor(spec: TensorSpec, values: str) -> tuple[str, ...]:
    if native := spec.native:
        values += f" Inside, it is {native.dtype} with scale {native.scale:.9g} and zero point {native.zero_point}."
    return spec.name, f"{shape(spec.shape)} {spec.layout or ''}", spec.dtype, values


def _feeding(spec: TensorSpec) -> str:
    steps = []
    if (image := spec.image) and (rule := spec.normalization):
        detail = {
            "tile": "Cut into tiles of {width} x {height} that share {overlap} pixels or more, as predict.py does",
            "stretch": "Stretch to {width} x {height}",
            "crop": "Resize, and crop {width} x {height} from the centre ({crop_fraction:g} of the shorter side)",
            "letterbox": "Letterbox to {width} x {height} at the {anchor}, padded with {pad}",
            "line": "Resize to a height of {height}, then squeeze to a width of {width} or pad on the right with {pad}",
        }[image.resize].format(**vars(image))
        smoothing = "with antialiasing, as Pillow does" if image.antialias else "without antialiasing, as OpenCV does"
        if image.resize == "letterbox":
            detail += ", with the resized sides " + ("rounded down" if image.anchor == "top-left" else "rounded")
        if image.overlap and image.resize != "tile":
            detail += f". Cut a longer line into windows that share {image.overlap} pixels or more, as predict.py does"
        if image.bits:
            steps.append(f"Of a 16-bit image, 0 to {2**image.bits - 1} become the pixels 0 to 255 ({image.bits} bits).")
        if image.resize != "tile":
            detail += f"; {image.interpolation} {smoothing}"
        steps += [f"{detail}.", f"Colour: {image.color.upper()}."]
        if rule.baked_in:
            steps.append("Feed pixels from 0 to 255: the file normalises them.")
        else:
            mean, std = (", ".join(f"{each:g}" for each in values) for values in (rule.mean, rule.std))
            steps.append(f"Normalise: (pixel x {rule.scale:.9g} - ({mean})) / ({std}).")
    if grid := spec.quantization:
        steps.append(f"Quantize: round(value / {grid.scale:.9g}) + {grid.zero_point}.")
    return " ".join(steps) or "As the source model takes them."


def _reading(spec: TensorSpec) -> str:
    steps = []
    if grid := spec.quantization:
        steps.append(f"Dequantize: (value - {grid.zero_point}) x {grid.scale:.9g}.")
    if spec.transpose:
        steps.append(f"Put the axes in the order {', '.join(map(str, spec.transpose))}.")
    return " ".join(steps) or "Ready to use."
