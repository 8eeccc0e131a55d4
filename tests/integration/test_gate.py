"""When there is no verdict and what the gate says of the cause; segmentation and embedding, from files to report."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from kit import models, spoiling
from kit.bundles import members
from kit.project import VALIDATING
from kit.spoiling import CLASSES, gate
from toolchain.errors import BuildError
from toolchain.validate.workers.numbering import renumberings


@pytest.fixture
def colours(colours, plain_build):
    """No test here asks whether the steps of a plain build run."""
    return colours.warmed_by(plain_build)


def refusal(folder, subject, **more):
    """Of a variant that equals the float model."""
    score = gate(folder, subject, subject.outputs, floats=subject.outputs, **more)
    assert score["accuracy"] == "unknown"
    return score["failures"][0]


def with_scores(subject, factor):
    return replace(subject, y=np.concatenate([subject.y[:, :4], subject.y[:, 4:] * factor], 1))


def test_a_float_model_that_says_nothing_gets_no_verdict(tmp_path):
    logits = spoiling.logits()
    masks = spoiling.masks()
    values = spoiling.values()
    assert "'y' holds NaN or infinity for 60 of 60" in refusal(tmp_path, replace(values, y=values.y * np.nan))
    assert "class 0 for every sample" in refusal(tmp_path, replace(logits, y=logits.y + 99 * np.eye(CLASSES)[0]))
    assert "class 0 for every pixel" in refusal(tmp_path, replace(masks, y=masks.y * 0), labelled=False)
    assert "finds nothing" in refusal(tmp_path, with_scores(spoiling.boxes(), 0.2), labelled=False)
    assert "scores 0.000 by score" in refusal(tmp_path, logits, metric="0")
    same = {"y": values.y * 0 + 7}
    assert "the same outputs for every sample" in gate(tmp_path, values, same, floats=same)["failures"][0]


@pytest.mark.parametrize("make", [spoiling.logits, spoiling.masks, spoiling.embeddings, spoiling.boxes])
def test_a_float_model_near_chance_gets_no_verdict_unless_that_is_overruled(tmp_path, make, warnings):
    subject = make()
    subject = replace(subject, y=np.random.default_rng(0).permutation(subject.y))
    if subject.task == "segmentation":  # whose background is in the middle of no image
        subject = replace(subject, y=np.random.default_rng(0).normal(size=subject.y.shape))
    assert "chance" in refusal(tmp_path, subject)
    score = gate(tmp_path, subject, subject.outputs, allow_weak_reference=True)
    assert (score["failures"], score["overruled"]) == ([], ["allow_weak_reference"])
    assert "chance" in score["weak_reference"] and "allow_weak_reference" in warnings[0]


def test_a_detector_with_low_scores_is_judged_where_labels_show_it_good(tmp_path):
    faint = with_scores(spoiling.boxes(), 0.2)
    assert gate(tmp_path, faint, faint.outputs)["accuracy"] == "kept"
    assert gate(tmp_path, faint, with_scores(faint, 0.5).outputs)["accuracy"] == "lost"


def test_other_class_numbers_are_told_from_the_answers(tmp_path):
    boxes = spoiling.boxes()
    logits = spoiling.logits()
    from_one = [[[*box[:4], box[4] + 1, False] for box in image] for image in boxes.labels]
    assert "`label_offset = -1` would fit 100%" in refusal(tmp_path, replace(boxes, labels=from_one))
    reordered = [[0, 1, 4, 5, 2, 3][label] for label in logits.labels]  # a third still fit, which is far from chance
    assert "100%: 2 is its 4, 3 is its 5" in refusal(tmp_path, replace(logits, labels=reordered))
    assert list(renumberings([(0, 0)] * 90 + [(1, 0)] * 10, 0)) == []  # a weak model, and no other numbering


def test_the_wrong_decoder_is_refused_or_named(tmp_path):
    boxes = spoiling.boxes()
    assert '`decoder = "yolov8"`, it scores 0.' in refusal(tmp_path, replace(boxes, decoder="yolov5"))
    with pytest.raises(BuildError, match=r"a score of 1[0-9.]+, where scores end at 1"):
        refusal(tmp_path, with_scores(boxes, 20))


def test_key_points_after_the_classes_are_no_scores_but_are_judged(tmp_path):
    boxes = spoiling.boxes()
    points = np.random.default_rng(0).uniform(0, 256, (len(boxes.y), 6, boxes.y.shape[2]))
    pose, flat = (replace(boxes, y=np.concatenate([boxes.y, each], 1)) for each in (points, points * 0 + 128))
    with pytest.raises(BuildError, match="keypoints"):
        gate(tmp_path, pose, pose.outputs)
    assert gate(tmp_path, pose, pose.outputs, classes=CLASSES)["accuracy"] == "kept"
    assert "output y from column 10" in gate(tmp_path, pose, flat.outputs, classes=CLASSES)["failures"][0]


def test_the_input_setting_that_would_mend_the_score_is_found(colours):
    text = colours.append('color = "bgr"').doit("build", ok=False).text
    assert 'With `color = "rgb"` in its `input` table, it scores 1.000 on 27 samples, not 0.333' in text
    assert "no verdict" in text and colours.bundles() == []

    colours.append("[models.net.gate]\nallow_weak_reference = true").doit("build")
    files = members(colours)
    assert json.loads(files["manifest.json"])["models"][0]["validation"]["overruled"] == ["allow_weak_reference"]
    assert b"was overruled by allow" in files["README.md"]
    assert "Overruled by allow_weak_reference" in (colours / "artifacts/report.html").read_text()


def test_segmentation_with_masks(colours):
    nodes = [("Conv", "image w", "classes")]
    weights = {"w": np.eye(3).reshape(3, 3, 1, 1)}
    models.save(
        models.graph(nodes, {"image": [1, 3, 32, 32]}, {"classes": [1, 3, 32, 32]}, weights), colours / "net.onnx"
    )
    (colours / "masks").mkdir()
    for number in range(VALIDATING):
        Image.new("L", (40, 30), number % 3).save(colours / f"masks/{number:02}.png")
    colours.edit("classification", "segmentation").edit("labels.csv", "masks").doit("build")
    before = colours.results()["net", "onnx-int8"]
    assert before["metric"] == "miou" and before["value"] > 0.98

    Image.new("L", (40, 30), 1).save(colours / "masks/00.png")
    assert not any(task.startswith(("infer", "reference")) for task in colours.doit("build").built)
    assert colours.results()["net", "onnx-int8"]["value"] < 0.95


def test_an_inner_tensor_as_an_embedding(colours):
    colours.edit('"classification"', '"embedding"\noutputs = "flat"').doit("build")
    result = colours.results()["net", "onnx-int8"]
    assert (result["metric"], result["value"]) == ("recall1", 1) and result["details"]["agreement"]["value"] > 0.99
