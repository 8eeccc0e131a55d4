"""A bundle's README.md: how to check it, and a card for each model."""

import ast
from collections.abc import Iterator

from toolchain.records.manifest import BundledModel, Manifest
from toolchain.records.score import Validation
from toolchain.release import estimated_time
from toolchain.release.requests import Pack
from toolchain.release.wording import EVIDENCE, escaped, estimates, shape, source_of, table
from toolchain.release.workers.pipeline_card import about_pipeline
from toolchain.release.workers.tensor_card import inputs_table, outputs_table
from toolchain.release.workers.usage_card import about_usage, command_for, needs_of, takes_one_image

VERIFY = "sha256sum -c SHA256SUMS   # or `edgekiln verify .`, which also finds extra files and checks a signature"
SELF_TESTS = {
    "board": "python3 selftest.py       # on the board: checks chip and runtime, and replays known inputs",
    "pc": "python3 selftest.py       # on a PC, since the board runs no Python: replays known inputs",
}
FOR_IMAGES = (
    "From an image, a video or a camera to its answers. In your own program, `model = load(folder)` "
    'does that: `model(frame, color="bgr")` for one frame, and `model.stream(frames, color="bgr")` for many.'
)
FOR_OTHERS = 'Gives a model\'s answers, on the command line or in your own program. See "Running it" below.'


def model_card(manifest: Manifest, request: Pack) -> str:
    """Returns the text of README.md."""
    project = manifest.project
    parts = [
        f"# {escaped(project.name)} {escaped(project.version)} for {escaped(manifest.variant)}",
        *_commands(manifest),
        "\n".join(f"- {line}" for line in _contents(manifest, request)),
        *_pipelines(manifest),
    ]
    for model in manifest.models:
        output_format = request.models[model.name].output_format
        parts += _card(model, output_format=output_format, is_alone=len(manifest.models) == 1)
    return "\n\n".join(parts) + "\n"


def _contents(manifest: Manifest, request: Pack) -> Iterator[str]:
    runtime = ast.parse(request.script["toolchain/runtime.py"].read_bytes())
    how = (ast.get_docstring(runtime) or "").partition("\n")[0]
    yield f"`predict.py`: {FOR_IMAGES if any(map(takes_one_image, manifest.models)) else FOR_OTHERS}"
    yield f"`_code/`: The code behind both scripts, for Python 3.7 or newer. {escaped(how)}"
    if request.about_companion:
        yield request.about_companion
    yield "`manifest.json`: All that follows, for programs."
    yield f"`provenance.json`, `bom.cdx.json`: What went into this build by edgekiln {manifest.edgekiln}."


def _commands(manifest: Manifest) -> Iterator[str]:
    """Yields the first commands to run, of those that this variant can."""
    models = manifest.models
    place = models[0].scripts_run_on or "board"
    commands = [VERIFY]
    if place in SELF_TESTS:
        commands.append(SELF_TESTS[place])
        needs_no_name = len(models) == 1 or bool(manifest.pipelines)  # a pipeline's own section names it
        examples = [command_for(model, is_alone=needs_no_name) for model in models]
        commands += [each for each in examples if each][:1]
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
        has_labels = pipeline.validation.metric != "agreement"
        yield _accuracy(pipeline.validation, "pipeline", has_labels=has_labels, has_images=True)


def _card(model: BundledModel, *, output_format: str | None, is_alone: bool) -> Iterator[str]:
    yield f"## {escaped(model.name)}"
    if model.description:
        yield escaped(model.description)
    yield table(("", ""), (row for row in _facts(model) if row[1]))
    yield from about_usage(model, is_alone=is_alone)
    yield "### Accuracy"
    has_labels = bool(model.lineage.datasets["validation"].labels)
    has_images = any(each.image for each in model.inputs)
    yield _accuracy(model.validation, "model", has_labels=has_labels, has_images=has_images)
    yield from _time(model)
    if model.warnings:
        yield "### Warnings"
        yield "\n".join(f"- {escaped(warning)}" for warning in model.warnings)
    yield "### Inputs"
    yield inputs_table(model)
    if model.judged_on == "tensors":
        yield "The resizing and the colour order above are as declared. Validation did not check them."
    yield "### Outputs"
    yield outputs_table(model)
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
    yield "For predict.py", needs_of(model)
    yield "The compiler's estimates", estimates(model.estimates) if model.estimates else None
    yield "Source", source_of(model.lineage.source)
    yield "Licence", model.license.name if model.license else "not stated: ask before you pass the model on"
    yield "Licence text", model.license_file
    yield "Class names", model.labels
    yield "Tokenizer", model.tokenizer
    yield "For Frigate", model.frigate
    noun = "samples" if model.validation.windows is None else "recordings"
    for use, dataset in model.lineage.datasets.items():
        yield use.title(), f"{dataset.name}, {dataset.samples:,} {noun}"
    yield "Self-test", f"{test.samples} {test.inputs} samples, expected outputs from the {test.expected_from}"
    yield "Reproducible", None if model.reproducible else "no: the vendor's compiler gives other bytes each time"


def _accuracy(score: Validation, subject: str, *, has_labels: bool, has_images: bool) -> str:
    """Words a gate's result."""
    if score.value is None:
        return "**Unmeasured.** Nothing could run this file where it was built. Measure it before you rely on it."
    samples = "samples" if score.windows is None else "recordings"
    count = f"{score.samples:,} {samples}"
    if score.windows is not None:
        count += f" of {score.windows:,} steps in all"
    sentences = [
        f"{score.metric} is {score.figure(score.value)}, against {score.figure(score.reference)} for the float "
        f"{subject}, on {count}. The drop is from {score.interval} (95%), "
        f"and the gate allows {score.figure(score.max_drop, as_set=True)}.",
        f"Evidence: {EVIDENCE.get(score.evidence or '', score.evidence)}.",
    ]
    if score.note:
        sentences.append(score.note)
    if not has_labels:
        sentences.append(f"The {samples} had no labels, so this compares with the float {subject}, not with the truth.")
    if score.pictures not in (None, score.samples):
        if has_images:
            sentences.append(f"The {samples} are copies or crops of {score.pictures:,} pictures.")
        else:
            sentences.append(f"Without their copies, they are {score.pictures:,}.")
    if not score.decisive:
        sentences.append(f"The {samples} are too few to decide the gate.")
        if score.samples_to_decide:
            sentences.append(f"About {score.samples_to_decide:,} would.")
    if score.fallback:
        sentences.append(str(score.fallback))
    for key in score.overruled or ():
        sentences.append(f"The gate refused it, and was overruled by {key}.")
    if score.weak_reference:
        sentences.append(score.weak_reference)
    return escaped(" ".join(sentences))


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
