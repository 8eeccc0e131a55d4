"""When there is no verdict, what the gate says of the cause, and the keys that bear on it."""

import json
from dataclasses import replace

import numpy as np
import pytest

from kit import spoiling
from kit.bundles import members
from kit.spoiling import CLASSES, gate
from toolchain.errors import BuildError
from toolchain.validate.interval import samples_to_decide
from toolchain.validate.numbering import renumberings


def refusal(folder, subject, **more):
    """Of a variant that equals the float model."""
    score = gate(folder, subject, subject.outputs, floats=subject.outputs, **more)
    assert score["accuracy"] == "unknown"
    return score["objections"][0]


def with_scores(subject, factor):
    return replace(subject, y=np.concatenate([subject.y[:, :4], subject.y[:, 4:] * factor], 1))


def test_a_float_model_that_says_nothing_gets_no_verdict(tmp_path):
    logits, masks, values = spoiling.logits(), spoiling.masks(), spoiling.values()
    assert "'y' holds NaN or infinity for 60 of 60" in refusal(tmp_path, replace(values, y=values.y * np.nan))
    assert "class 0 for every sample" in refusal(tmp_path, replace(logits, y=logits.y + 99 * np.eye(CLASSES)[0]))
    assert "class 0 for every pixel" in refusal(tmp_path, replace(masks, y=masks.y * 0), labelled=False)
    assert "finds nothing" in refusal(tmp_path, with_scores(spoiling.boxes(), 0.2), labelled=False)
    assert "scores 0.000 by score" in refusal(tmp_path, logits, metric="0")
    same = {"y": values.y * 0 + 7}
    assert "the same outputs for every sample" in gate(tmp_path, values, same, floats=same)["objections"][0]


@pytest.mark.parametrize("make", [spoiling.logits, spoiling.masks, spoiling.embeddings, spoiling.boxes])
def test_a_float_model_near_chance_gets_no_verdict_unless_that_is_overruled(tmp_path, make, warnings):
    subject = make()
    subject = replace(subject, y=np.random.default_rng(0).permutation(subject.y))
    if subject.task == "segmentation":  # whose background is in the middle of no image
        subject = replace(subject, y=np.random.default_rng(0).normal(size=subject.y.shape))
    assert "chance" in refusal(tmp_path, subject)
    score = gate(tmp_path, subject, subject.outputs, allow_weak_reference=True)
    assert (score["objections"], score["overruled"]) == ([], ["allow_weak_reference"])
    assert "chance" in score["weak_reference"] and "allow_weak_reference" in warnings[0]


def test_a_detector_with_low_scores_is_judged_where_labels_show_it_good(tmp_path):
    faint = with_scores(spoiling.boxes(), 0.2)
    assert gate(tmp_path, faint, faint.outputs)["accuracy"] == "kept"
    assert gate(tmp_path, faint, with_scores(faint, 0.5).outputs)["accuracy"] == "lost"


def test_other_class_numbers_are_told_from_the_answers(tmp_path):
    boxes, logits = spoiling.boxes(), spoiling.logits()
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
    with pytest.raises(BuildError, match="key points"):
        gate(tmp_path, pose, pose.outputs)
    assert gate(tmp_path, pose, pose.outputs, classes=CLASSES)["accuracy"] == "kept"
    assert "output y from column 10" in gate(tmp_path, pose, flat.outputs, classes=CLASSES)["objections"][0]


def test_a_users_metric_does_not_replace_the_checks(tmp_path):
    subject = spoiling.logits()
    lost = subject.spoiled("one class lost")
    assert "class 5" in gate(tmp_path, subject, lost, metric="1")["objections"][0]
    score = gate(tmp_path, subject, lost, metric="1", min_agreement=0)
    assert (score["objections"], score["overruled"]) == ([], ["min_agreement"])
    assert gate(tmp_path, subject, subject.spoiled("one NaN"), metric="1", min_agreement=0)["accuracy"] == "lost"


def test_five_samples_are_the_fewest_and_more_may_be_demanded(tmp_path):
    subject = spoiling.logits()

    def first(count, **limits):
        return gate(tmp_path, subject, {name: value[:count] for name, value in subject.rounded().items()}, **limits)

    assert "no verdict on 4 validation samples" in first(4, allow_weak_reference=True)["objections"][0]
    assert "no verdict on 1 validation samples" in first(1)["objections"][0]
    assert (first(5)["objections"], first(5)["decisive"], first(5)["samples_to_decide"]) == ([], False, 150)
    assert "About 150 would" in first(60, require_decisive=True)["objections"][0]
    assert first(60, require_decisive=True, max_drop=0.05)["objections"] == []
    assert samples_to_decide(0.01, [-0.02, 0.04], 0.02, 100) == 900
    assert samples_to_decide(0.02, [0, 0.04], 0.02, 100) is None


def test_the_input_setting_that_would_mend_the_score_is_found(colours):
    text = colours.append('color = "bgr"').doit("build", ok=False).text
    assert 'With `color = "rgb"` in its `input` table, it scores 1.000 on 12 samples, not 0.333' in text
    assert "no verdict" in text and colours.bundles() == []

    colours.append("[models.net.gate]\nallow_weak_reference = true").doit("build")
    files = members(colours)
    assert json.loads(files["manifest.json"])["models"][0]["validation"]["overruled"] == ["allow_weak_reference"]
    assert b"was overruled by allow" in files["README.md"]
    assert "Overruled by allow_weak_reference" in (colours / "artifacts/report.html").read_text()


def test_copies_of_a_sample_count_once(tmp_path):
    subject = spoiling.logits()
    (objection,) = gate(tmp_path, subject, subject.rounded(), originals=4, require_decisive=True)["objections"]
    assert "4 different samples do not decide the gate" in objection
    scores = (gate(tmp_path, subject, subject.rounded(), labelled=False, originals=each) for each in (20, 60))
    assert [each["decisive"] for each in scores] == [False, True]


def test_probabilities_that_never_leave_zero_get_no_verdict(tmp_path):
    faint = {"y": 1e-4 * np.random.default_rng(0).random((20, 8))}
    (objection,) = gate(tmp_path, spoiling.values(), faint, floats=faint)["objections"]
    assert "The float model finds nothing" in objection
