"""A pipeline's part of a bundle's README.md, with all that another program needs to cut the same crops."""

import shlex
from collections.abc import Iterator, Mapping

from toolchain.records.manifest import BundledModel, BundledPipeline
from toolchain.records.pipeline import Join
from toolchain.release import estimated_time
from toolchain.release.wording import escaped, table

BORDERS = {"black": "black", "edge": "the nearest pixel"}


def about_pipeline(pipeline: BundledPipeline, models: Mapping[str, BundledModel]) -> Iterator[str]:
    """Yields the paragraphs that say how a pipeline is run, and how each stage's crops are cut."""
    first = models[pipeline.stages[0]]
    yield f"## {escaped(pipeline.name)}"
    keys = " ".join(
        f"Each answer of {join.parent} has a key {stage}, which lists what {stage} found in it."
        for stage, join in pipeline.joins.items()
    )
    yield escaped(f"A pipeline of the models below. {keys} All places are in the whole picture's pixels.")
    if first.scripts_run_on is None:
        yield f"```sh\npython3 predict.py --model {shlex.quote(pipeline.name)} photo.jpg --draw answers.jpg\n```"
        yield "It needs numpy, pillow and opencv-python-headless."
    else:
        yield (
            "This chip runs no Python, so your program must run the stages. The C library cuts the crops, by the "
            "`ek_join` in a later stage's `model.h`."
        )
    rows = [(first.name, first.precision, _time(first, "picture"), "The whole picture", "")]
    for stage, join in pipeline.joins.items():
        rows.append((stage, models[stage].precision, _time(models[stage], "crop"), _objects(join), _crop(join)))
    yield table(("Stage", "Precision", "Est. ms", "It sees", "Its crop"), rows)


def _time(model: BundledModel, unit: str) -> str:
    return "" if model.estimated_ms is None else f"{estimated_time.milliseconds(model.estimated_ms)} for each {unit}"


def _objects(join: Join) -> str:
    limits = [f"from a score of {join.min_score:g}"]
    if join.classes is not None:
        limits.append(f"of class {' or '.join(map(str, join.classes))}")
    if join.min_size:
        limits.append(f"at least {join.min_size:g} pixels wide and high")
    if join.max_crops:
        limits.append(f"at most the {join.max_crops} best")
    return f"The objects of {join.parent}: {', '.join(limits)}"


def _crop(join: Join) -> str:
    steps = list(_shape(join))
    if any(join.shift):
        steps.append("Move it right by {:g} of its width, and down by {:g} of its height.".format(*join.shift))
    if join.keep_aspect:
        steps.append(f"Widen it to the shape of {join.width} x {join.height}.")
    if join.margin:
        measure = "shorter side" if join.crop == "outline" else "size"
        steps.append(f"Add {join.margin:g} of its {measure} on each side.")
    beyond = f"with {BORDERS[join.border]} beyond the picture"
    if join.crop != "box":
        interpolation = "bicubic" if join.is_text else "bilinear"
        steps.append(f"Warp it, {interpolation}, {beyond}.")
    elif join.keep_aspect:
        steps.append(f"Take whole pixels, {beyond}.")
    else:
        steps.append("Take the whole pixels that lie in the picture.")
    return " ".join(steps)


def _shape(join: Join) -> Iterator[str]:
    keypoints = f"keypoints {', '.join(map(str, join.keypoints))}" if join.keypoints else "keypoints"
    if join.crop == "box":
        yield "The box."
    elif join.crop == "rotated":
        yield f"The box, turned until the line through {keypoints} points {join.angle:g} degrees up from the right."
    elif join.crop == "outline":
        yield f"The parallelogram of the four {keypoints if join.keypoints else 'corners'}, straightened."
        if join.is_text:
            yield "A long line runs from left to right."
    else:
        points = "; ".join(f"{x:.6g}, {y:.6g}" for x, y in join.template or ())
        yield f"A crop of {join.width} x {join.height}, moved, turned and scaled to put the {keypoints} at {points}."
