from dataclasses import replace
from itertools import groupby, product

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as run_lengths
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import average_precision_score

from toolchain.board.decoding import Settings
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds
from toolchain.kinds.detection.workers import coco
from toolchain.kinds.detection.workers.objects import Box
from toolchain.kinds.multilabel.workers.metric import AveragePrecision
from toolchain.kinds.obb.board.decoders import probable_overlaps
from toolchain.kinds.text_recognition.workers.loss import log_likelihood
from toolchain.kinds.workers.metric import Case, Measure, MetricInput
from toolchain.records.codec import Symbol
from toolchain.records.contract import Picture
from toolchain.records.dataset import Sample
from toolchain.validate.workers.interval import drop_interval

PICTURE = Picture(64, 32, "rgb", "letterbox", 1.0, "bilinear", False, "center", 114)


def scores(task, ours, theirs, labels=None, size=None, **more):
    ours, theirs = ([{"y": np.asarray(value, float)} for value in side] for side in (ours, theirs))
    cases = [
        Case(a, b, Sample("x", "x", "", size), label)
        for a, b, label in zip(ours, theirs, labels or [None] * len(ours), strict=True)
    ]
    given = MetricInput(cases, lambda: iter(theirs), bool(labels), PICTURE, lambda outputs: outputs["y"], {})
    measure = Symbol(installed_kinds()[task].metric).load()(replace(given, **more))
    assert measure.weighted(np.ones(len(cases))) == pytest.approx(measure.headline)
    return measure.scores


def test_top1_top5_and_agreement():
    falling = -np.arange(8.0)
    ours = [np.roll(falling, by) for by in (0, 1, 2, 3)]
    theirs = [np.roll(falling, by) for by in (0, 1, 2, 4)]
    assert scores("classification", ours, theirs, [0, 1, 6, 2]) == {"top1": 0.5, "top5": 0.75, "agreement": 0.75}
    assert scores("classification", ours, theirs) == {"agreement": 0.75}
    assert scores("classification", [[0.4], [0.6]], [[0.4], [0.7]], [0, 1]) == {"top1": 1, "agreement": 1}
    assert scores("classification", [[-2.0], [0.2]], [[-2.0], [0.3]], [0, 1])["top1"] == 1
    with pytest.raises(BuildError, match="label_offset = -1"):
        scores("classification", ours, theirs, [0, 1, 6, 8])
    with pytest.raises(BuildError, match="name 4 classes and the model has 8"):
        scores("classification", ours, theirs, [0, 1, 2, 3], assumed_classes=4)


def test_boxes_are_scored_in_the_image_behind_the_letterbox():
    found = [[[20, 4, 28, 20, 0.9, 1]]]  # a 320 x 320 image lies at 16 to 48 of the input
    size = (320, 320)
    assert scores("detection", found, found, [[[40, 40, 80, 160, 1, False]]], size)["map"] == pytest.approx(1)
    assert scores("detection", found, found, [[[40, 40, 80, 160, 0, False]]], size)["map"] == 0
    assert scores("detection", [np.zeros((0, 6))], found) == {"agreement": 0}


def as_coco(rows, images):
    dataset = COCO()
    dataset.dataset = {
        "images": [{"id": image} for image in range(images)],
        "categories": [{"id": label} for label in range(7)],
        "annotations": [
            {"id": number, "image_id": image, "bbox": list(box), "area": box[2] * box[3], "category_id": label, **more}
            for number, (image, box, label, more) in enumerate(rows, 1)
        ],
    }
    dataset.createIndex()
    return dataset


@pytest.mark.parametrize(("seed", "levels"), [(0, 8), (1, 8), (2, 8), (3, 10**9)])
def test_map_equals_pycocotools(seed, levels):
    """Boxes lie on a coarse grid, and scores may have few levels as in int8, so that ties abound."""
    random = np.random.default_rng(seed)
    ours = coco.CocoScore()
    truths = []
    results = []
    added = []
    for image in range(80):
        truth = [[*random.integers(5, 9, 4) * 4.0, random.integers(3), random.random() < 0.2] for _ in range(image % 7)]
        found = np.array(
            [[*(box[:4] + random.integers(-1, 2, 4)), random.integers(levels) / levels, box[4]] for box in truth * 2]
            + [[1, 1, 9, 9, random.integers(levels) / levels / 2, image % 7]] * (130 if image % 30 == 1 else image % 2)
        ).reshape(-1, 6)
        truths += [(image, box[:4], box[4], {"iscrowd": int(box[5])}) for box in truth]
        results += [(image, row[:4], int(row[5]), {"score": row[4]}) for row in found]
        added.append(
            (np.hstack([found[:, :2], found[:, :2] + found[:, 2:4], found[:, 4:]]), [Box(*each) for each in truth])
        )
        ours.add(*added[-1])
    whole = COCOeval(as_coco(truths, image + 1), as_coco(results, image + 1), "bbox")
    whole.params.maxDets = [1000]  # only a decoder limits the boxes
    whole.evaluate()
    whole.accumulate()
    precision = whole.eval["precision"][..., 0, 0].reshape(10, -1)
    expected = precision[:, precision[0] > -1].mean(1)
    assert 0.2 < expected.mean() < 0.9
    assert ours.by_overlap() == pytest.approx(expected, abs=1e-12)
    if levels == 8:  # where copies of an image tie, their order is arbitrary
        return
    times = random.integers(3, size=image + 1)
    redrawn = coco.CocoScore()
    for position in np.repeat(np.arange(image + 1), times):
        redrawn.add(*added[position])
    assert ours.resampled(times) == pytest.approx(redrawn.by_overlap(), abs=1e-12)


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_miou_passes_over_padding_and_unlabelled_pixels(tmp_path, axes):
    mask = np.zeros((64, 64), np.uint8)
    mask[:, 32:] = 1
    mask[:8] = 255
    Image.fromarray(mask).save(tmp_path / "m.png")
    logits = np.zeros((1, 2, 8, 16))
    logits[0, 1, :, 10:] = 1  # from input column 40, where the truth is 32 to 48
    outputs = [logits.transpose(axes)]
    assert scores("segmentation", outputs, outputs, ["m"], masks={"m": tmp_path / "m.png"}) == {
        "miou": pytest.approx((2 / 3 + 1 / 2) / 2)
    }
    assert scores("segmentation", outputs, outputs) == pytest.approx({"agreement": 1})


def test_embeddings_are_not_flattered_by_what_they_share():
    random = np.random.default_rng(0)
    theirs = 100 + np.repeat(random.normal(size=(10, 64)), 2, 0) + random.normal(0, 0.1, (20, 64))
    assert scores("embedding", theirs, theirs, [number // 2 for number in range(20)]) == pytest.approx(
        {"recall1": 1, "agreement": 1}
    )
    assert scores("embedding", 100 + random.normal(size=(20, 64)), theirs)["agreement"] < 0.2


def test_generic_judges_small_channels_alone_but_not_rare_classes():
    joined = np.array([[[600, 300, 0.9], [500, 400, 0.4]]])
    assert scores("generic", [joined * [1, 1, 0]], [joined])["agreement"] == 0
    assert scores("generic", [joined * 1.05], [joined])["agreement"] == pytest.approx(0.95)
    assert scores("generic", [[0.99, 0, 0]], [[0.99, 0.005, 0.005]])["agreement"] > 0.99
    assert scores("generic", [[np.nan, 1]], [[1.0, 1]])["agreement"] == 0


def test_the_interval_is_paired_and_narrows_with_more_samples():
    def interval(count):
        floats = np.arange(count) % 2
        ours = np.where(np.arange(count) % 20 == 1, 0, floats)  # loses one sample in twenty
        found = drop_interval(Measure.of_means(top1=floats), Measure.of_means(top1=ours), list(range(count)))
        return [found.low, found.high]

    for count in (400, 6400):
        half_width = 1.96 * np.sqrt(0.05 * 0.95 / count)
        assert interval(count) == pytest.approx([0.05 - half_width, 0.05 + half_width], abs=half_width / 4)


SIZE = (64, 32)  # as the input


def test_keypoint_map_equals_pycocotools():
    random = np.random.default_rng(0)
    found = []
    labels = []
    truths = []
    results = []
    for image in range(20):
        found.append([]), labels.append([])
        for _ in range(3):
            points = np.column_stack([random.uniform(5, 30, (17, 2)), 2 * (random.random(17) < 0.7)])
            guess = np.column_stack([points[:, :2] + random.normal(0, random.uniform(0.5, 3), (17, 2)), np.ones(17)])
            shape = {"keypoints": points.ravel().tolist(), "area": random.uniform(200, 600)}
            score = random.random()
            labels[-1].append([5, 5, 25, 25, 0, False, shape])
            found[-1].append([5, 5, 30, 30, score, 0, *guess.ravel()])
            both = {"image_id": image, "category_id": 0, "id": len(truths) + 1, "bbox": [5, 5, 25, 25]}
            truths.append(both | shape | {"iscrowd": 0, "num_keypoints": 1})
            results.append(both | {"keypoints": guess.ravel().tolist(), "score": score, "area": 1})
    sides = [COCO(), COCO()]
    for side, annotations in zip(sides, (truths, results), strict=True):
        side.dataset = {"images": [{"id": n} for n in range(20)], "categories": [{"id": 0}], "annotations": annotations}
        side.createIndex()
    theirs = COCOeval(*sides, "keypoints")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert 0.2 < theirs.stats[0] < 0.8
    assert scores("pose", found, found, labels, SIZE)["keypoint_map"] == pytest.approx(theirs.stats[0])
    with pytest.raises(BuildError, match="labels have 17 keypoints for each object, and the model has 1"):
        scores("pose", *[[[row[:9] for row in found[0]]]] * 2, labels[:1], SIZE)


def test_masks_are_scored_by_their_pixels_and_not_by_their_boxes():
    left = np.zeros((32, 64), np.uint8)
    left[8:24, 8:24] = 1
    found = [[[8, 8, 40, 24, 0.9, 0, *(2.0 * left[2::4, 2::4] - 1).ravel()]]]
    packed = run_lengths.encode(np.asfortranarray(left))
    counts = [len(list(run)) for _, run in groupby(left.ravel("F"))]
    for shape, expected in (
        ({"polygons": [[8, 8, 23, 8, 23, 23, 8, 23]]}, 1),
        ({"runs": packed | {"counts": packed["counts"].decode()}}, 1),
        ({"runs": {"size": [32, 64], "counts": counts}}, 1),
        ({"polygons": [[24, 8, 39, 8, 39, 23, 24, 23]]}, 0),
    ):
        given = scores("instance_segmentation", found, found, [[[8, 8, 32, 16, 0, False, shape]]], SIZE)
        assert (given["mask_map"], given["box_map"]) == pytest.approx((expected, 1))
    with pytest.raises(BuildError, match="another size than its image"):
        scores(
            "instance_segmentation",
            found,
            found,
            [[[8, 8, 32, 16, 0, False, {"runs": {"size": [32, 64], "counts": [9]}}]]],
            SIZE,
        )


def test_probable_overlap_is_that_of_two_gaussians():
    flat = [-6, -1, 6, -1, 6, 1, -6, 1]
    upright = [1, -6, 1, 6, -1, 6, -1, -6]
    moved = np.add(flat, [3, 0] * 4)
    coefficients = [1, 2 * 2 / (12 + 1 / 3), np.exp(-9 / (8 * 12))]  # Bhattacharyya's, with variances 12 and 1/3
    found = probable_overlaps(np.array([flat], float), np.array([flat, upright, moved], float))
    assert found[0] == pytest.approx(1 - np.sqrt(1 - np.array(coefficients)), abs=1e-3)


def test_lines_of_text_match_one_to_one_and_illegible_ones_do_not_count():
    def line(left, right):
        return [left, 0, right, 10, 0.9, 0, left, 0, right, 0, right, 10, left, 10]

    found = [[line(0, 10), line(1, 10), line(22, 25), line(50, 60)]]
    labels = [[[0, 0, 10, 10, 0, False, {}], [20, 0, 10, 10, 0, True, {}], [35, 0, 10, 10, 0, False, {}]]]
    expected = {"f_score": 0.4, "precision": 1 / 3, "recall": 0.5}
    assert scores("text_detection", found, found, labels, SIZE) == pytest.approx(expected)


def test_characters_are_counted_over_all_lines_without_spaces():
    read = [[[at, 1] for at in each] for each in ([0, 1, 2, 3, 0], [2])]
    given = scores("text_recognition", read, read, ["ab ca", "bc"], settings=Settings(alphabet="a\nb\nc"))
    assert given == pytest.approx({"char_accuracy": 5 / 6, "line_accuracy": 0.5})
    with pytest.raises(BuildError, match="Set `alphabet`"):
        scores("text_recognition", read, read, ["abca", "bc"])


@pytest.mark.parametrize("text", [(), (1,), (1, 2), (1, 1)])
def test_a_texts_likelihood_is_the_sum_over_its_paths(text):
    steps = np.random.default_rng(0).dirichlet(np.ones(3), 5)
    paths = (path for path in product(range(3), repeat=5) if tuple(at for at, _ in groupby(path) if at) == text)
    total = sum(steps[range(5), path].prod() for path in paths)
    assert log_likelihood(steps, np.insert(np.array(text, int), range(len(text) + 1), 0)) == pytest.approx(
        np.log(total)
    )


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_equals_scikit_learns(seed):
    random = np.random.default_rng(seed)
    truth = random.random((40, 4)) < 0.4
    times = random.integers(0, 3, 40)
    chances = (random.random(truth.shape) + 0.3 * truth).round(1)  # with ties, as int8 gives
    assert AveragePrecision(chances, truth)(times) == pytest.approx(
        average_precision_score(truth, chances, sample_weight=times)
    )
