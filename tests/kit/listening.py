"""The real gate for a model of sound, on outputs that a test makes up."""

import contextlib
from dataclasses import replace

import numpy as np

from toolchain.data.workers.tensor_file import write_tensors
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.records.artifact import Artifact, Software
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract, Input, Output
from toolchain.records.dataset import QUIET, DatasetIndex, Labels, Sample
from toolchain.records.files import EvalFiles, FileSet
from toolchain.records.reading import Scoring
from toolchain.records.score import Score
from toolchain.records.sound import Sound
from toolchain.validate.requests import ApplyGate, DoubtFloatModel, Limits
from toolchain.validate.workers.doubting import doubt_float_model
from toolchain.validate.workers.gate import apply_gate

SOUND = Sound(rate=1000, window=100, hop=100)  # so each window lasts 0.1 s


class SoundGate:
    """Holds variants to one float model. Outputs are arrays of recordings by windows by values."""

    def __init__(self, folder, task, floats, *, labels=None, spans=None, metric=None):
        self._folder = folder
        folder.mkdir(exist_ok=True)
        count, windows, values = floats.shape
        self._recordings = [windows] * (2 * count)
        spec = Input(name="x", shape=[1, SOUND.window], dtype="float32", channels_last=False, sound=SOUND)
        Contract(inputs=[spec], outputs=[Output("y", [1, values], "float32")]).save(folder)
        samples = [Sample(f"{at}.wav", f"{at}.wav", str(at), seconds=windows / 10) for at in range(count)]
        DatasetIndex("sounds", samples + [replace(each, gain=QUIET) for each in samples]).save(folder)
        if labels or spans:
            Labels(labels=2 * (labels or spans), spans=bool(spans) or None).save(folder)
        self._store("reference.bin", floats, floats)
        self.files = EvalFiles({path.name: path for path in folder.iterdir()})
        if metric:
            self.files["code/own.py"] = folder / "own.py"
            self.files["code/own.py"].write_text(f"def score(ours, theirs, label):\n    return {metric}\n")
        usual = Symbol(installed_kinds()[task].metric)
        self.scoring = Scoring(reading=reading_of(task), metric=usual, own_metric=metric and "own:score")
        Artifact(file="m", runtime=Software("any"), inputs=[], outputs=[], precision="int8", float_mac_share=0).save(
            folder
        )
        request = DoubtFloatModel(data=self.files, model=FileSet(), samples=folder, images={}, scoring=self.scoring)
        with contextlib.chdir(folder):
            doubt_float_model(folder, request)

    def score(self, loud, quiet=None, **limits):
        """Judges a variant by its outputs at full volume, and at a tenth if they differ there."""
        request = ApplyGate(
            run={"outputs.bin": self._store("outputs.bin", loud, loud if quiet is None else quiet)},
            variant=FileSet({Artifact.FILE: self._folder / Artifact.FILE}),
            data=self.files,
            examined=self._folder / "examined.json",
            scoring=self.scoring,
            evidence="host",
            gate=Limits(**limits),
        )
        with contextlib.chdir(self._folder):
            apply_gate(self._folder, request)
        return Score.read(self._folder / Score.FILE)

    def _store(self, name, loud, quiet):
        rows = np.float32(np.concatenate([loud, quiet])).reshape(-1, 1, loud.shape[-1])
        records = ({"y": row} for row in rows)
        write_tensors(self._folder / name, ["y"], len(rows), records, recordings=self._recordings)
        return self._folder / name
