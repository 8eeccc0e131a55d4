"""Looks for the setting that is to blame for a doubtful float model, by trying others on a few samples."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from toolchain.board.arrays import Tensors
from toolchain.config.presets import PRESETS, SCALES
from toolchain.data.workers.feed import Feed, normalised
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.worker import tracked
from toolchain.errors import BuildError
from toolchain.kinds.workers.metric import Measure
from toolchain.kinds.workers.reader import OutputReader
from toolchain.onnx_graph.runtime import Session, run_tail
from toolchain.records.contract import Input
from toolchain.records.files import MODEL, SAMPLES, FileSet
from toolchain.validate.workers.evaluator import Evaluator

TRIED_SAMPLES, LISTED = 16, 3
JUMP = 0.1  # in the metric


def better_settings(evaluator: Evaluator, source: FileSet) -> Iterator[str]:
    """`source` has samples.bin, and the float model.onnx and its tail.onnx if there are any."""
    rows = set(np.random.default_rng(0).permutation(len(evaluator))[:TRIED_SAMPLES].tolist())
    floats = {row: each for row, each in enumerate(evaluator.whole_references()) if row in rows}
    if len(floats) < len(rows):  # only their digests are stored
        feed = Feed(source[SAMPLES], evaluator.contract, rows)
        floats = dict(zip(sorted(rows), run_tail(source.tail, Session(source[MODEL]).outputs_for(feed)), strict=True))
    try:
        before = evaluator.baseline_of(floats, evaluator.reader)
    except BuildError:  # these few hold no labelled object
        return
    trials = [*_with_other_decoders(evaluator, floats), *_with_other_inputs(evaluator, source, rows)]
    mended = [(change, after) for change, after in trials if after and not after.doubt]
    if evaluator.labels:
        change, after = max(mended, key=lambda trial: trial[1].headline, default=("", before))
        if after.headline >= before.headline + JUMP:
            yield f"With {change}, it scores {after.headline:.3f} on {len(rows)} samples, not {before.headline:.3f}."
    elif before.doubt:  # without labels, nothing says which of several is right
        yield from (f"With {change}, that is not so on {len(rows)} samples." for change, _ in mended[:LISTED])


def _with_other_decoders(evaluator: Evaluator, floats: Mapping[int, Tensors]) -> Iterator[tuple[str, Measure | None]]:
    if present := (reader := evaluator.reader).built_in:
        others = {each.function: name for name, each in reversed(reader.reading.decoders.items())}
        del others[present.function]
        for name in others.values():
            yield f'`decoder = "{name}"`', _tried(evaluator, floats, reader.reading_as(name))


def _with_other_inputs(evaluator: Evaluator, source: FileSet, rows: set[int]) -> Iterator[tuple[str, Measure | None]]:
    if MODEL not in source or evaluator.contract.picture is None:
        return
    session, inputs = Session(source[MODEL]), evaluator.contract.inputs
    samples = {row: each for row, each in enumerate(TensorFile(source[SAMPLES])) if row in rows}
    image = next(each for each in inputs if each.picture)
    others = list(_other_inputs(image))
    for change, other, swapped in tracked(others, "trying other settings", len(others)):
        feed = (
            {spec.name: normalised(sample[spec.name], spec) for spec in inputs}
            | {image.name: normalised(sample[image.name][..., :: -1 if swapped else 1], other)}
            for sample in samples.values()
        )
        floats = dict(zip(samples, run_tail(source.tail, session.outputs_for(feed)), strict=True))
        yield f"{change} in its `input` table", _tried(evaluator, floats, evaluator.reader)


def _other_inputs(image: Input) -> Iterator[tuple[str, Input, bool]]:
    """Each change, the input after it, and whether it swaps red and blue. The smallest changes come first."""
    assert image.picture
    channels, colour = image.picture.channels, {"rgb": "bgr", "bgr": "rgb"}.get(image.picture.color)
    scaled = {}
    for name in SCALES:
        scale, mean, std = (getattr(PRESETS[name], key) for key in ("scale", "mean", "std"))
        if np.size(mean) <= channels:
            words = f"`scale = {scale:.9g}, mean = {np.array(mean).tolist()}, std = {np.array(std).tolist()}`"
            mean, std = (tuple(np.broadcast_to(each, channels).tolist()) for each in (mean, std))
            scaled[words] = replace(image, scale=scale, mean=mean, std=std)
    scaled = {words: each for words, each in scaled.items() if each != image}
    if colour:
        yield f'`color = "{colour}"`', image, True
    yield from ((words, each, False) for words, each in scaled.items())
    if colour:
        yield from ((f'{words} and `color = "{colour}"`', each, True) for words, each in scaled.items())


def _tried(evaluator: Evaluator, floats: Mapping[int, Tensors], reader: OutputReader) -> Measure | None:
    try:
        reader.verify(floats.values())
        return evaluator.baseline_of(floats, reader)
    except BuildError:
        return None
