"""Puts together the validation samples on which a packed bundle is checked, as predict.py can be given them."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.board.imaging import Pillow
from toolchain.board.pieces import cut
from toolchain.board.text import Text, as_text
from toolchain.data.columns import inputs_by_file, places_of
from toolchain.data.tiling import kept_part
from toolchain.data.workers.images import check
from toolchain.engine.files import under
from toolchain.records.codec import Files
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, Sample, Texts
from toolchain.records.files import OUTPUTS
from toolchain.records.manifest import BundledModel, JudgedOn
from toolchain.release.requests import ANSWERED, CHECKED
from toolchain.release.sample_kinds import picture_kinds
from toolchain.release.workers.judged_samples import Judged, judged_samples
from toolchain.release.workers.packed_script import Case, Step

LOADER_SLACK = 1  # levels of a pixel, since a loader may resize in floats

Box = tuple[int, int, int, int]


def judged_on(facts: Files, *, has_loader: bool = False) -> JudgedOn | None:
    """Tells how much of predict.py's way from a file to a picture's input the gate has not seen. None if it saw all."""
    contract = Contract.load(facts)
    index = index_of(facts)
    kinds = picture_kinds(index, contract)
    if kinds <= {"images"}:
        return None
    files = _files(facts)
    if files and all(
        _is_read_alike(index.samples[row], files[row][0], judged, contract)
        for row, judged in _judged(facts)
        if row in files
    ):
        return None
    if "arrays" in kinds:
        return "tensors"
    return "pixels" if files or has_loader else None


def cases_of(entry: BundledModel, facts: Files, bundle: Path) -> list[Case]:
    """Returns the samples that have outputs, or files for predict.py."""
    contract = Contract.load(facts)
    index = index_of(facts)
    files = _files(facts) if entry.judged_on is None else {}
    places = places_of(contract.given_inputs, index.columns)
    stand_ins = [] if OUTPUTS in facts else _expected_outputs(entry, bundle)
    texts = Texts.find(under(facts, CHECKED))
    cases = []
    for row, judged in _judged(facts):
        sample = index.samples[row]
        steps = judged.steps
        if row < len(stand_ins):
            runs = steps[0]["fed"]
            steps = [Step(fed=runs, outputs=[stand_ins[row]] * len(runs)), *steps[1:]]
        if not (steps[0]["outputs"] or row in files):
            continue
        given: dict[str, Text] = {}
        if texts and (row in files or not sample.row):
            given["text"] = as_text(texts.by_sample[sample.name])
        crops = {}
        fed_by_files = [first for first, *_ in inputs_by_file(contract.given_inputs) if not first.tokens]
        for spec in fed_by_files if row in files else []:
            place = places[spec.name]
            file = files[row][place]
            given[spec.name] = _under_its_name(file, sample.files[place].file, stem=f"{entry.name}/{row}-{place}")
            if spec.picture and (crop := _part_seen(sample, place, file, judged)):
                crops[spec.name] = crop
        case = Case(
            title=sample.name,
            given=given or None,
            crops=crops,
            size=judged.size,
            steps=steps,
            is_whole=judged.is_whole and sample.excerpt is None,
            follows=judged.follows,
        )
        cases.append(case)
    return cases


def index_of(facts: Files) -> DatasetIndex:
    return DatasetIndex.read(facts[CHECKED + DatasetIndex.FILE])


def largest_difference(ours: Array, theirs: Array) -> int:
    """Returns by how many levels two arrays of pixels differ at most."""
    if ours.shape != theirs.shape:
        return 255
    return int(np.abs(ours.astype(np.int16) - theirs).max())


def _files(facts: Files) -> dict[int, dict[int, Path]]:
    """Returns the validation files that were chosen for the check, by their sample's row and their place in it."""
    files: dict[int, dict[int, Path]] = {}
    for name, path in under(facts, CHECKED).items():
        row, _, place = name.partition("/")
        if row.isdecimal():
            files.setdefault(int(row), {})[int(place)] = path
    return files


def _judged(facts: Files) -> Iterator[tuple[int, Judged]]:
    """Yields each sample with its row, as far as any is checked."""
    last = max([ANSWERED - 1, *_files(facts)])
    states = Contract.load(facts).state_outputs
    return enumerate(islice(judged_samples(facts, states=states), last + 1))


def _under_its_name(stored: Path, name: str, stem: str) -> str:
    """Links to a stored file under its own ending, by which predict.py knows a file of arrays."""
    link = Path("named", stem + PurePosixPath(name).suffix).absolute()
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(stored.absolute())
    return str(link)


def _is_read_alike(sample: Sample, file: Path, judged: Judged, contract: Contract) -> bool:
    """Tells whether a `loader` made of this file what predict.py would."""
    assert contract.picture
    try:
        image = Pillow().read(file, contract.picture.bits or 16)
    except (OSError, SyntaxError, ValueError, EOFError):
        return False
    if judged.size:
        left, top, right, bottom = kept_part(sample, whole=(image.shape[1], image.shape[0]), largest=judged.size)
        image = image[top:bottom, left:right]
    fed = np.concatenate([run[contract.inputs[0].name] for run in judged.steps[0]["fed"]])
    return largest_difference(np.stack(cut(image, contract.picture)), fed) <= LOADER_SLACK


def _part_seen(sample: Sample, place: int, file: Path, judged: Judged) -> Box | None:
    """Gives the part of an image that the gate saw: a dataset's crop, and of a tiled picture what was kept of that."""
    if judged.size is None:
        return sample.crop_of(sample.files[place])
    if sample.crop:
        x, y, right, bottom = sample.crop
        whole = (right - x, bottom - y)
    else:
        x = 0
        y = 0
        whole = sample.size or check(file, sample.name)[:2]  # an index of a loader's files has no sizes
    left, top, right, bottom = kept_part(sample, whole=whole, largest=judged.size)
    return x + left, y + top, x + right, y + bottom


def _expected_outputs(entry: BundledModel, bundle: Path) -> list[Tensors]:
    """Returns the self-test's outputs, on which to try the tail and the decoder of a variant that nothing has run."""
    with np.load(bundle / entry.self_test.file) as known:
        return [
            {each.name: known[f"output{at}_sample{sample}"] for at, each in enumerate(entry.outputs)}
            for sample in range(min(entry.self_test.samples, ANSWERED))
        ]
