"""Judges and scores one way to feed and read a model, on some of the user's images."""

import hashlib
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

import numpy as np

from toolchain.board.arrays import Array
from toolchain.data.numbering import renumbering
from toolchain.data.workers.picture_settings import TILES, as_picture, with_windows
from toolchain.engine.files import under
from toolchain.errors import BuildError, summarise
from toolchain.kinds.workers.metric import Case, Measure, MetricInput
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.kinds.workers.renumbering import renumbered
from toolchain.kinds.workers.verdict import Verdict
from toolchain.kinds.workers.views import Views
from toolchain.records.classes import LabelClasses
from toolchain.records.codec import Files
from toolchain.records.contract import Contract, Input
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.files import EvalFiles
from toolchain.records.reading import Decoder
from toolchain.records.source import Preprocessing, Signature
from toolchain.starter.requests import NO_LABELS, Candidate, Try
from toolchain.starter.workers.feedings import Feeding, Feedings
from toolchain.starter.workers.runs import Runs

FEWEST_SAMPLES = 8
MOST_SAMPLES = 64
MOST_VALUES = 10**8  # of the outputs for all samples
SEARCHED = 4  # times as many images are looked through, where few hold what the model finds
VERIFIED = 8  # samples, from whose outputs a reader learns what their shapes leave open

Rows = tuple[int, ...]  # of the dataset's index
Outcome = TypeVar("Outcome")


@dataclass(frozen=True, kw_only=True)
class Setup:
    """A task, with one way each to read the model, to feed it and to number the labels."""

    task: str
    candidate: str  # its title
    feeding: Feeding
    labels: str = NO_LABELS


class Setups:
    """The judge of a model's setups. It works each answer out once, and gives an error in place of one it cannot."""

    def __init__(self, request: Try) -> None:
        self._request = request
        self.model = Signature.load(request.model)
        assert self.model.image
        self.possible_tasks = {each.task: each for each in request.possible_tasks}
        self.feedings = Feedings(self.model)
        self._samples = DatasetIndex.read(request.index).samples
        values = max(1, sum(map(math.prod, self.model.final_shapes.values())))
        self._runs = Runs(request, self._samples, input_values=math.prod(self.model.image.shape), output_values=values)

        shuffled = sorted(range(len(self._samples)), key=self._shuffle_key)
        count = int(np.clip(MOST_VALUES // values, FEWEST_SAMPLES, MOST_SAMPLES))
        self.rows: Rows = tuple(shuffled[:count])
        self.spare_rows: Rows = tuple(shuffled[count : SEARCHED * count])

        self._readers = cache(lambda setup: _attempt(self._verified_reader, setup, self.rows[:VERIFIED]))
        self._labels = cache(self._renumbered_labels)
        self._evidences = cache(lambda setup, rows: _attempt(self._evidence, setup, rows))
        self._verdicts = cache(lambda setup, rows: _attempt(self._verdict, setup, rows))
        self._measures = cache(lambda setup, rows: _attempt(self._by_metric, setup, rows))

    def candidate(self, setup: Setup) -> Candidate:
        return next(each for each in self.possible_tasks[setup.task].candidates if each.title == setup.candidate)

    def preprocessing(self, setup: Setup) -> Preprocessing:
        """Gives all of a setup's `input` table. A letterbox lies where its decoder's makers put it."""
        settings = self.feedings.preprocessing(setup.feeding) | self.framing(setup)
        decoder = self._decoder(setup)
        if decoder and settings.resize == "letterbox" and decoder.anchor != "center":
            return Preprocessing(anchor=decoder.anchor) | settings
        return settings

    def framing(self, setup: Setup) -> Preprocessing:
        """Gives the resizing that a setup's decoder brings with it, as the build will take it. Most bring none."""
        decoder = self._decoder(setup)
        if decoder is None or decoder.resize is None:
            return Preprocessing()
        return TILES if decoder.resize == "tile" else Preprocessing(resize=decoder.resize)

    def verdict(self, setup: Setup, rows: Rows) -> Verdict | BuildError:
        """Judges a setup without labels. A task that has no way to finds nothing against any that can be read."""
        return self._verdicts(replace(setup, labels=NO_LABELS), rows)

    def evidence(self, setup: Setup, rows: Rows) -> Array | BuildError:
        """Gives how well the model sees each image."""
        return self._evidences(replace(setup, labels=NO_LABELS), rows)

    def measure(self, setup: Setup, rows: Rows) -> Measure | BuildError:
        """Scores a setup by its task's metric, or without labels by how well the model sees."""
        if setup.labels != NO_LABELS:
            return self._measures(setup, rows)
        evidence = self.evidence(setup, rows)
        return evidence if isinstance(evidence, BuildError) else Measure.of_means(consistency=evidence)

    def doubt(self, setup: Setup) -> str | None:
        """Says why a gate would give no verdict."""
        measure = self._measures(setup, self.rows)
        return str(measure) if isinstance(measure, BuildError) else measure.doubt

    def reads_alike(self, setup: Setup, other: Setup, rows: Rows) -> bool:
        """Tells whether two decoders give each image the same first answer, so that they differ only in name."""
        return _attempt(partial(self._have_same_answers, other), setup, rows) is True

    def _have_same_answers(self, other: Setup, setup: Setup, rows: Rows) -> bool:
        views = self._views(setup, rows)
        reader = self._reader(setup)
        other_reader = self._reader(other)
        for at in range(len(views)):
            ours = reader.decode(views.outputs(at))[:1]
            theirs = other_reader.decode(views.outputs(at))[:1]
            if ours.size and theirs.size and (ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=1e-3)):
                return False
        return True

    def _decoder(self, setup: Setup) -> Decoder | None:
        return self.possible_tasks[setup.task].reading.decoders.get(self.candidate(setup).decoder or "")

    def _verdict(self, setup: Setup, rows: Rows) -> Verdict:
        reader = self._reader(setup)
        if (judge := self.possible_tasks[setup.task].verdict) is None:
            return Verdict(agreements=[np.ones(1) for _ in rows])
        verdict: Verdict = judge.load()(reader, self._views(setup, rows))
        return verdict

    def _evidence(self, setup: Setup, rows: Rows) -> Array:
        reader = self._reader(setup)
        if (evidence := self.possible_tasks[setup.task].evidence) is None:
            return np.zeros(len(rows))
        return np.asarray(np.nan_to_num(evidence.load()(reader, self._views(setup, rows))))

    def _by_metric(self, setup: Setup, rows: Rows) -> Measure:
        reader = self._reader(setup)
        labels = self._labels(setup.task, setup.candidate, setup.labels)
        views = self._views(setup, rows)
        outputs = [views.whole(at) for at in range(len(views))]
        to_rgb = -1 if setup.feeding.color == "bgr" else 1
        cases = (
            Case(
                outputs=outputs[at],
                reference=outputs[at],
                sample=self._samples[row],
                label=labels.labels[row] if labels else None,
                pixels=[views.pixels(at)[..., ::to_rgb]] if self.possible_tasks[setup.task].gives_picture else None,
            )
            for at, row in enumerate(rows)
        )
        masks = under(self._label_files(setup.task, setup.labels), EvalFiles.MASKS)
        metric: Callable[[MetricInput], Measure] = self.possible_tasks[setup.task].metric.load()
        return metric(MetricInput.of(cases, lambda: iter(outputs), reader, labels, masks))

    def _reader(self, setup: Setup) -> OutputReader:
        reader = self._readers(replace(setup, labels=NO_LABELS))
        if isinstance(reader, BuildError):
            raise reader
        return reader

    def _verified_reader(self, setup: Setup, rows: Rows) -> OutputReader:
        candidate = self.candidate(setup)
        contract = Contract(
            inputs=[self._input(setup)],
            outputs=self.model.outputs,
            classes=self.model.classes,
            keypoints=self.model.noted.keypoints,
            alphabet=self.model.noted.alphabet,
        )
        reading = self.possible_tasks[setup.task].reading
        settings = {**reading.settings, **candidate.decode}
        # A reader that knew of other decoders would try them all, to name a cure with each refusal.
        own = {name: each for name, each in reading.decoders.items() if name == candidate.decoder}
        reading = replace(reading, decoder=candidate.decoder, decoders=own, settings=settings, rough=True)
        reader = reader_for(contract, {}, reading)
        views = self._views(setup, rows)
        reader.verify([views.outputs(at) for at in range(len(views))])
        return reader

    def _renumbered_labels(self, task: str, title: str, labelling: str) -> Labels | None:
        """Gives the labels with the model's class numbers, as a build will have them."""
        files = self._label_files(task, labelling)
        if (used := LabelClasses.find(files)) is None:
            return Labels.find(files)
        classes = next(each.classes for each in self.possible_tasks[task].candidates if each.title == title)
        numbers = renumbering(used, classes, has_class_file=False)
        return Labels.load(files) if numbers is None else renumbered(Labels.load(files), used.shape, numbers)

    def _label_files(self, task: str, labelling: str) -> Files:
        return under(self._request.labels, f"{task}/{labelling}/")

    def _views(self, setup: Setup, rows: Sequence[int]) -> Views:
        return self._runs.views(self._input(setup), rows)

    def _input(self, setup: Setup) -> Input:
        image = self.model.image
        assert image
        spec = Input(name=image.name, shape=image.shape, dtype=image.dtype, channels_last=image.channels_last)
        spec = as_picture(spec, Preprocessing(anchor="center") | self.preprocessing(setup), "input")
        return with_windows(spec, "input", reads_lines=self.possible_tasks[setup.task].reads_lines)

    def _shuffle_key(self, row: int) -> bytes:
        """Gives a sample's place in a shuffle that adding a file hardly changes."""
        return hashlib.sha256(os.fsencode(f"trial/{self._samples[row].name}")).digest()


def _attempt(work: Callable[[Setup, Rows], Outcome], setup: Setup, rows: Rows) -> Outcome | BuildError:
    """Does some work for a setup, and returns the error if the setup cannot read the model."""
    try:
        with np.errstate(all="ignore"):
            return work(setup, rows)
    except BuildError as error:
        return error
    except (ValueError, IndexError) as error:  # a decoder meets outputs here that it was never meant for
        return BuildError(f"It cannot read these outputs: {summarise(error)}")
