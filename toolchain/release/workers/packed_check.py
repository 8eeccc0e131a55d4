"""Holds a packed bundle to its gate, on a few validation samples: the same pixels, outputs and answers."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import Settings
from toolchain.board.frames import as_frame
from toolchain.board.imaging import Pillow
from toolchain.board.interpreter import SHOWN
from toolchain.board.pieces import cut
from toolchain.data.tiling import kept_part
from toolchain.data.workers.images import check
from toolchain.data.workers.pieces import Pieces, by_sample, runs_of
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import read_json, under
from toolchain.errors import BuildError
from toolchain.kinds.workers.finals import Finals
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, Sample
from toolchain.records.files import OUTPUTS, SAMPLES, EvalFiles
from toolchain.records.manifest import BundledModel, JudgedOn
from toolchain.release.contents import MANIFEST
from toolchain.release.requests import ANSWERED, CHECKED, Member, Pack
from toolchain.release.workers.packed_run import NOT_RELEASED, cure_for, observe
from toolchain.release.workers.packed_script import Case, Observation, Trial

CLOSE = 1e-3  # numpy and onnxruntime round a tail differently
LOADER_SLACK = 1  # levels of a pixel, since a loader may resize in floats
STRAY_PIXELS = 1e-4  # the share of a mask's pixels whose logit is so near 0 that rounding decides


def judged_on(facts: Files) -> JudgedOn | None:
    """How much of predict.py's way from a file to the model's input the gate has not seen. None if it saw all."""
    contract = Contract.load(facts)
    index = _index(facts)
    kind = index.kind
    if kind == "images" or contract.picture is None or len(contract.inputs) > 1:
        return None
    files = _files(facts)
    if not files:  # arrays that were stored
        return "tensors" if kind == "arrays" else None
    if all(_is_read_alike(index.samples[row], files[row], fed, contract) for row, fed in _fed(facts) if row in files):
        return None
    return "tensors" if kind == "arrays" else "pixels"


def check_packed(bundle: Path, entries: list[BundledModel], request: Pack) -> None:
    facts = {each.name: under(request.facts, f"{each.name}/") for each in entries}
    trials = {each.name: _trial(each, facts[each.name], request.models[each.name], bundle) for each in entries}
    trials = {name: each for name, each in trials.items() if each["predicts"] or (each["runs"] and each["cases"])}
    observed = dict(zip(trials, observe(bundle, list(trials.values())), strict=True))
    for entry in entries:
        if entry.name in trials and trials[entry.name]["predicts"]:
            _check_pixels(trials[entry.name], observed[entry.name], facts[entry.name])
            reader = reader_for(
                Contract.load(facts[entry.name]),
                under(facts[entry.name], EvalFiles.CODE),
                request.models[entry.name].reading,
            )
            tail = bundle / entry.host_tail if entry.host_tail else None
            _check_answers(trials[entry.name], observed[entry.name], entry, reader, tail)


def _index(facts: Files) -> DatasetIndex:
    return DatasetIndex.read(facts[CHECKED + DatasetIndex.FILE])


def _files(facts: Files) -> dict[int, Path]:
    """The validation files that were chosen for the check, by their sample's row."""
    return {int(row): path for row, path in under(facts, CHECKED).items() if row.isdecimal()}


def _fed(facts: Files) -> Iterator[tuple[int, Tensors]]:
    """What the gate fed, by row, as far as any row is checked."""
    last = max([ANSWERED - 1, *_files(facts)])
    stored = TensorFile(facts[SAMPLES])
    return enumerate(islice(by_sample(stored, stored.cuts), last + 1))


def _is_read_alike(sample: Sample, file: Path, fed: Tensors, contract: Contract) -> bool:
    """Whether a `loader` made of this file what predict.py would."""
    assert contract.picture
    try:
        image = Pillow().read(file, contract.picture.bits or 16)
    except (OSError, SyntaxError, ValueError, EOFError):
        return False
    if isinstance(fed, Pieces):
        left, top, right, bottom = kept_part(sample, whole=(image.shape[1], image.shape[0]), largest=fed.size)
        image = image[top:bottom, left:right]
    return _largest_difference(np.stack(cut(image, contract.picture)), fed[contract.inputs[0].name]) <= LOADER_SLACK


def _largest_difference(ours: Array, theirs: Array) -> int:
    return int(np.abs(ours.astype(np.int16) - theirs).max()) if ours.shape == theirs.shape else 255


def _trial(entry: BundledModel, facts: Files, about: Member, bundle: Path) -> Trial:
    predicts = len(entry.inputs) == 1 and entry.inputs[0].image is not None and entry.judged_on != "tensors"
    files = _files(facts) if predicts and entry.judged_on is None else {}
    samples = _index(facts).samples
    is_measured = OUTPUTS in facts
    if is_measured:
        outputs = list(islice(by_sample(TensorFile(facts[OUTPUTS]), TensorFile(facts[SAMPLES]).cuts), ANSWERED))
    else:
        outputs = _expected_outputs(entry, bundle)
    cases = [
        Case(
            title=samples[row].name,
            file=str(files[row].absolute()) if row in files else None,
            crop=_part_seen(samples[row], files[row], fed) if row in files else None,
            size=fed.size if isinstance(fed, Pieces) else None,
            fed=list(runs_of(fed)),
            outputs=_outputs_for(fed, outputs[row]) if row < len(outputs) else None,
        )
        for row, fed in _fed(facts)
        if row < len(outputs) or row in files
    ]
    (written,) = (each for each in read_json(bundle / MANIFEST)["models"] if each["name"] == entry.name)
    return Trial(entry=written, predicts=predicts, runs=about.runs_here and is_measured, cases=cases)


def _part_seen(sample: Sample, file: Path, fed: Tensors) -> tuple[int, int, int, int] | None:
    """Gives the part of a file that the gate saw: a dataset's crop, and of a tiled picture what was kept of that."""
    if not isinstance(fed, Pieces):
        return sample.crop
    if sample.crop:
        x, y, right, bottom = sample.crop
        whole = (right - x, bottom - y)
    else:
        x = y = 0
        whole = sample.size or check(file, sample.name)[:2]  # an index of a loader's files has no sizes
    left, top, right, bottom = kept_part(sample, whole=whole, largest=fed.size)
    return x + left, y + top, x + right, y + bottom


def _outputs_for(fed: Tensors, outputs: Tensors) -> list[Tensors]:
    """Gives outputs for each run of a sample. The self-test's are of one run, and stand in for all."""
    return list(outputs.runs) if isinstance(outputs, Pieces) else [outputs] * len(runs_of(fed))


def _expected_outputs(entry: BundledModel, bundle: Path) -> list[Tensors]:
    """The self-test's, on which to try the tail and the decoder of a variant that nothing has run."""
    with np.load(bundle / entry.self_test.file) as known:
        return [
            {each.name: known[f"output{at}_sample{sample}"] for at, each in enumerate(entry.outputs)}
            for sample in range(entry.self_test.samples)
        ]


def _check_pixels(trial: Trial, observations: list[Observation], facts: Files) -> None:
    allowed = 0 if _index(facts).kind == "images" else LOADER_SLACK
    for case, seen in zip(trial["cases"], observations, strict=True):
        fed = np.concatenate([pixels for run in case["fed"] for pixels in run.values()])
        if "pixels" in seen and (difference := _largest_difference(seen["pixels"], fed)) > allowed:
            raise BuildError(
                f"For {case['title']}, predict.py gives {trial['entry']['name']} other pixels than the gate did: they "
                f"differ by up to {difference} of 255.",
                f"{NOT_RELEASED} If it is a 16-bit file, give all the model's datasets their `bits`.",
            )


def _check_answers(
    trial: Trial, observations: list[Observation], entry: BundledModel, reader: OutputReader, tail: Path | None
) -> None:
    """The gate's decoder reads what the bundle's tail gave, so that no rounding there can turn a threshold."""
    answered = [(case, seen) for case, seen in zip(trial["cases"], observations, strict=True) if case["outputs"]]
    finals = run_tail(tail, [run for case, _ in answered for run in case["outputs"] or ()])
    for case, seen in answered:
        theirs = [dict(each) for each in islice(finals, len(seen["finals"]))]
        if not are_alike(seen["finals"], theirs):
            problem = (
                f"For {case['title']}, the tail of {entry.name} gives other values in predict.py than in the gate."
            )
            raise BuildError(problem, cure_for(trial))
        runs = [{name: each[name] for name in theirs[0]} for each in seen["finals"]]
        if tail:
            pairs = zip(runs, case["outputs"] or (), strict=True)
            runs = [Finals(each, given=given, tail=tail.read_bytes()) for each, given in pairs]
        ours = Pieces(runs, case["size"]) if case["size"] else runs[0]
        if not are_alike(seen["answers"], _gates_answers(ours, seen, entry, reader)):
            problem = f"For {case['title']}, predict.py gives other answers of {entry.name} than the gate judged."
            raise BuildError(problem, cure_for(trial))


def _gates_answers(finals: Tensors, seen: Observation, entry: BundledModel, reader: OutputReader) -> list[Answer]:
    assert entry.decoding and reader.picture
    if entry.decoding.answers is None:
        named = {"decoded": reader.decode(finals)} if entry.decoding.own_decoder else finals
        return [Answer(output=name, values=values) for name, values in named.items()]
    written: Mapping[str, Any] = entry.decoding.settings
    settings = Settings(**written)._replace(min_score=max(SHOWN, reader.settings.min_score))
    frame = as_frame(seen["image"]) if "image" in seen else None
    scene = Scene(*seen["size"], picture=reader.picture, settings=settings, frame=frame)
    answers: list[Answer] = entry.decoding.answers.load()(reader.decode(finals), scene)
    return answers


def are_alike(ours: object, theirs: object) -> bool:
    """Of answers, or of tensors by name. Class names are not the gate's, and are passed over."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(
            are_alike(each, theirs[key]) for key, each in ours.items() if not (key == "label" and "class_id" in ours)
        )
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(are_alike, ours, theirs))
    first = np.asarray(ours)
    second = np.asarray(theirs)
    if first.shape != second.shape:
        return False
    if first.dtype.kind == "b":
        return bool((first != second).sum() <= STRAY_PIXELS * first.size)
    if first.dtype.kind == "f":
        return bool(np.allclose(first, second, rtol=CLOSE, atol=CLOSE, equal_nan=True))
    return bool(np.array_equal(first, second))
