"""A pipeline's gate makes a stage's answers of its stored outputs. They must be those that a bundle gives."""

from dataclasses import replace

import numpy as np
import pytest

from toolchain.board.interpreter import Interpreter
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.pipelines.requests import CUTS, OWN_VALIDATION, StageRun
from toolchain.pipelines.workers.replay import StoredStage
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract, Input, Output, Picture
from toolchain.records.files import OUTPUTS, REFERENCE, EvalFiles
from toolchain.records.reading import Decoding
from toolchain.release.requests import SettleDecoding
from toolchain.release.workers.decoding import settle_decoding

SIDE = 256
PICTURE = Picture(SIDE, SIDE, "rgb", "stretch", 1.0, "bilinear", False, "center", 0)


def stripes():
    """Gives a map with a stripe of each of four classes."""
    classes = np.arange(SIDE).repeat(SIDE).reshape(SIDE, SIDE) * 4 // SIDE
    return {"map": np.where(classes == np.arange(4)[:, None, None], 5, -5).astype(np.float32)[None]}


def disc():
    """Gives YOLOv8's table with one box, and prototypes of which the first is a small disc in it."""
    table = np.zeros((1, 4 + 1 + 32, 32**2 + 16**2 + 8**2), np.float32)
    table[0, :6, 0] = [128, 128, 100, 100, 0.9, 1]
    prototypes = np.zeros((1, 32, SIDE // 4, SIDE // 4), np.float32)
    prototypes[0, 0] = 6 - np.hypot(*(np.indices(prototypes.shape[2:]) - 31.5))
    return {"table": table, "prototypes": prototypes}


@pytest.mark.parametrize(
    ("task", "decoder", "outputs"), [("segmentation", None, stripes()), ("instance_segmentation", "yolov8", disc())]
)
def test_outputs_that_are_digested_give_the_bundles_masks(tmp_path, task, decoder, outputs):
    contract = Contract(
        inputs=[Input("x", [1, 3, SIDE, SIDE], "float32", False, PICTURE)],
        outputs=[Output(name, list(values.shape), "float32") for name, values in outputs.items()],
    )
    contract.save(tmp_path)
    stored = tmp_path / OUTPUTS
    write_tensors(stored, list(outputs), 1, [outputs])
    reading = replace(reading_of(task, decoder), digests=True)
    assert reading.digests_for(contract)
    exam = EvalFiles({Contract.FILE: tmp_path / Contract.FILE, REFERENCE: stored})
    answers = Symbol(installed_kinds()[task].answers)
    request = SettleDecoding(
        data=exam, reading=reading, answers=answers, decoder_code={}, private_functions=[], private_code={}
    )
    settle_decoding(tmp_path, request)
    decoding = Decoding.read(tmp_path / Decoding.FILE)

    files = {OWN_VALIDATION + name: path for name, path in exam.items()} | {OUTPUTS: stored, CUTS: stored}
    stage = StoredStage(StageRun(name="m", reading=reading, decoding=decoding, join=None), files)
    judged = stage.next_answers(SIDE, SIDE, min_score=0.25)
    shipped = Interpreter(decoding.to_json(), PICTURE, labels=[])(outputs, SIDE, SIDE)
    assert shipped
    assert [each["class_id"] for each in judged] == [each["class_id"] for each in shipped]
    for ours, theirs in zip(judged, shipped, strict=True):
        assert (ours["mask"] & theirs["mask"]).sum() > 0.93 * (ours["mask"] | theirs["mask"]).sum()
