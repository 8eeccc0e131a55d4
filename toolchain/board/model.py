"""One model of a bundle, from what it is given to its answers, by the steps that its gate judged."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toolchain.board import tensors
from toolchain.board.answers import Answer, as_truncated
from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import OwnDecoder
from toolchain.board.entries import ModelEntry
from toolchain.board.frames import Frame
from toolchain.board.front_ends import Pictures, PlainArrays, by_front_end, front_ends_of, given_inputs
from toolchain.board.host_spectrogram import HostSpectrogram
from toolchain.board.imaging import ImageLibrary, installed_library, library_for
from toolchain.board.interpreter import SHOWN, Interpreter
from toolchain.board.isolation import bundle_code
from toolchain.board.network import Network
from toolchain.board.own_decoder import has_data, load_decoder
from toolchain.board.placement import NO_PICTURE
from toolchain.board.state import Carrier
from toolchain.board.steps import Tail
from toolchain.board.stopwatch import Stopwatch
from toolchain.board.text import Tokenized


class Job(NamedTuple):
    """A sample that is ready for the network."""

    runs: list[Tensors]  # the inputs, but for state: once, or for each piece of a picture
    width: int = 0  # of the first picture, to which the answers' places refer
    height: int = 0
    frame: Frame | None = None  # a copy of that picture, where the answer is made from it
    is_truncated: bool = False  # its text had more tokens than the model takes


class Model:
    """The `Stages` of one entry of the manifest."""

    def __init__(self, folder: Path, entry: ModelEntry, network: Network) -> None:
        self.entry = entry
        self.front_ends = front_ends_of(folder, entry)
        self.tail = _tail_of(folder, entry)
        self._network = network
        steps = entry.get("host_spectrogram")
        self._spectrogram = HostSpectrogram.read(folder / steps) if steps else None
        self._stopwatch = Stopwatch()
        self._pictures = [each for each in self.front_ends if isinstance(each, Pictures)]
        self.picture = self._pictures[0].picture if self._pictures else NO_PICTURE
        code = entry["decoding"].get("code")
        self._changes_folder = code is not None and has_data(folder / code)
        self._interpret = self._interpreter(folder)

    @property
    def library(self) -> ImageLibrary:
        return library_for(self.picture) if self._pictures else installed_library()

    @property
    def cores(self) -> int:
        return self._network.cores

    @property
    def changes_folder(self) -> bool:
        return self._changes_folder

    @property
    def needs_frame(self) -> bool:
        """Whether its answer is made from the image's own pixels too."""
        return self._interpret.needs_frame

    def read(self, given: Any, color: str = "rgb") -> dict[str, Any]:
        parts = by_front_end(self.front_ends, given)
        return {each.name: each.read(parts[each.name], color) for each in self.front_ends}

    def frame_in(self, read: Mapping[str, Any]) -> Frame | None:
        return read[self._pictures[0].name] if self._pictures else None

    def check_takes_files(self) -> None:
        for each in self._pictures:
            each.check_takes_files()

    def prepare(self, read: Mapping[str, Any]) -> Job:
        with self._stopwatch.timing("prepare"):
            runs: list[Tensors] = [{}]
            for each in self.front_ends:
                runs = [{**before, **own} for before in runs for own in each.runs(read[each.name])]
            runs = [self._for_network(each) for each in runs]
            is_truncated = any(isinstance(each, Tokenized) and each.truncated for each in read.values())
            job = Job(runs=runs, is_truncated=is_truncated)
            frame = self.frame_in(read)
            if frame is None:
                return job
            kept = frame._replace(pixels=frame.pixels.copy()) if self.needs_frame else None
            return job._replace(width=frame.width, height=frame.height, frame=kept)

    def new_state(self) -> Carrier:
        return Carrier(self.entry["inputs"], self.tail if "host_tail" in self.entry else None)

    def infer(self, job: Job, state: Carrier | None = None) -> list[Mapping[str, Array]]:
        if state is None or not state.has_state:
            return self.outputs_for(job.runs)
        return [state.step(lambda sample: self.outputs_for([sample])[0], run) for run in job.runs]

    def infer_all(self, jobs: Sequence[Job]) -> list[list[Mapping[str, Array]]]:
        """Gives what `infer` would for each job of a model without state, with all the runs spread over the cores."""
        outputs = iter(self.outputs_for([run for job in jobs for run in job.runs]))
        return [[next(outputs) for _ in job.runs] for job in jobs]

    def outputs_for(self, samples: Sequence[Tensors]) -> list[Mapping[str, Array]]:
        """Runs the compiled file on each set of all its inputs, and returns its outputs by name."""
        with self._stopwatch.timing("prepare"):
            inputs = [tensors.prepare(self.entry, each) for each in samples]
        return [tensors.Outputs(self.entry, each) for each in self._network.run(inputs)]

    def finish(self, job: Job, outputs: Sequence[Mapping[str, Array]], min_score: float | None = None) -> list[Answer]:
        with self._stopwatch.timing("decode"):
            least = SHOWN if min_score is None else min_score
            answers = self._interpret.pieces(outputs, job.width, job.height, least, frame=job.frame, fed=job.runs)
        return as_truncated(answers) if job.is_truncated else answers

    def run(self, sample: Tensors) -> Tensors:
        """Gives the final outputs by name, for an array under each input's name. It keeps no state."""
        missing = [each["name"] for each in given_inputs(self.entry) if each["name"] not in sample]
        if missing:
            raise ValueError(f"`run` takes an array for every input, and has none for {', '.join(missing)}")
        plain = [each for each in self.front_ends if isinstance(each, PlainArrays)]
        arranged = {each.name: each.read(sample[each.name], "rgb") for each in plain}
        (outputs,) = self.outputs_for([self._for_network({**sample, **arranged})])
        return self.tail({name: values.copy() for name, values in outputs.items()})

    def seconds(self) -> dict[str, float]:
        measured = {**self._stopwatch.seconds(), **self._network.stopwatch.seconds()}
        return {part: measured.get(part, 0.0) for part in ("prepare", "network", "decode")}

    def close(self) -> None:
        self._network.close()

    def _for_network(self, sample: Tensors) -> Tensors:
        """Returns what the compiled file takes, for what the source model takes."""
        return self._spectrogram(sample) if self._spectrogram else sample

    def _interpreter(self, folder: Path) -> Interpreter:
        entry = self.entry
        labels = []
        if "labels" in entry:
            labels = (folder / entry["labels"]).read_text("utf-8").split("\n")[:-1]

        def load_own(reference: str) -> OwnDecoder:
            return load_decoder(bundle_code(folder, entry["decoding"]["code"]), reference)

        return Interpreter(
            entry["decoding"],
            self.picture,
            labels=labels,
            load_own=load_own,
            tail=self.tail if "host_tail" in entry else None,
            inputs=entry["inputs"],
        )


def _tail_of(folder: Path, entry: ModelEntry) -> Callable[[Tensors], Tensors]:
    """Returns the function that takes the compiled file's outputs to the model's final ones."""
    if "host_steps" in entry:
        return Tail(json.loads((folder / entry["host_steps"]).read_bytes()))
    if "host_tail" not in entry:
        return lambda outputs: outputs
    import onnxruntime

    session = onnxruntime.InferenceSession(str(folder / entry["host_tail"]), providers=["CPUExecutionProvider"])
    inputs = [each.name for each in session.get_inputs()]
    outputs = [each.name for each in session.get_outputs()]

    def run(given: Tensors) -> Tensors:
        values = session.run(outputs, {name: given[name] for name in inputs})
        return dict(zip(outputs, values))

    return run
