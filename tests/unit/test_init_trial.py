"""What `init` concludes about a model, and when it calls that a guess or says that it does not know."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from toolchain.config.presets import PRESETS
from toolchain.kinds.workers.metric import Measure
from toolchain.kinds.workers.views import FARTHER, MIRRORED, NEARER
from toolchain.records.contract import Output
from toolchain.records.dataset import DatasetIndex, Labels, Sample
from toolchain.records.files import MODEL, ModelFiles
from toolchain.records.source import Preprocessing, Signature, SourceInput
from toolchain.sources.shapes import Shapes
from toolchain.starter.guesses import fitting_tasks, possible_task, tasks_by_likelihood
from toolchain.starter.requests import AS_GIVEN, Finding, Try
from toolchain.starter.sizes import size_of_images
from toolchain.starter.workers import runs
from toolchain.starter.workers.comparison import ANY_LEAD, SURE, Margin, choose_best
from toolchain.starter.workers.feedings import Feedings
from toolchain.starter.workers.settling import with_gentler_scale
from toolchain.starter.workers.setups import Setups
from toolchain.starter.workers.trial import Trial

SIDE = 128
CELLS = sum((SIDE // stride) ** 2 for stride in (8, 16, 32))


def signature(*shapes, channels=3, dtype="float32"):
    shape = [1, channels, SIDE, SIDE]
    outputs = [Output(f"y{number}", list(each), "float32") for number, each in enumerate(shapes)]
    return Signature(
        [SourceInput("x", shape, dtype, False, shape, shape)], outputs, {}, 0, 0, False, 1, Preprocessing()
    )


def detector(size_code=lambda sides: np.log(sides / 8), white=255):
    """Stands in for a YOLOX that finds white rectangles, if white has this value. `size_code` writes their sides."""

    def network(feed):
        is_white = np.abs(feed["x"][0].mean(0) - white) <= 0.2 * white
        rows = np.zeros((1, CELLS, 6), np.float32)
        rows[0, :, :4] = [-0.2, 0.3, -0.4, 0.1]
        for left, top, width, height, _ in cv2.connectedComponentsWithStats(is_white.astype(np.uint8))[2][1:]:
            centre = np.array([left + width / 2, top + height / 2]) / 8
            column, row = centre.astype(int)
            rows[0, row * SIDE // 8 + column] = [*centre % 1, *size_code(np.array([width, height])), 0.95, 0.9]
        return {"y0": rows}

    return network


@pytest.fixture
def findings(tmp_path, monkeypatch):
    """Runs a trial of a stand-in network, on images of which every nth has a rectangle."""

    def run(network, *, images=10, nth=1, label_shift=None):
        monkeypatch.setattr(runs, "Session", lambda _: network)
        random = np.random.default_rng(0)
        files = {}
        boxes = []
        for number in range(images):
            pixels = np.full((SIDE, SIDE, 3), 40, np.uint8)
            left, top = random.integers(8, 60, 2).tolist()
            width, height = random.integers(44, 60, 2).tolist()
            if number % nth == 0:
                pixels[top : top + height, left : left + width] = 255
            boxes.append([[left + (label_shift or 0), top, width, height, 0, False]])
            files[f"{number}.png"] = tmp_path / f"{number}.png"
            Image.fromarray(pixels).save(files[f"{number}.png"])
        DatasetIndex("images", [Sample(name, name, name, (SIDE, SIDE)) for name in files]).save(tmp_path)
        Labels(boxes).save(tmp_path)
        model = signature([1, CELLS, 6])
        model.save(tmp_path)
        labellings = [] if label_shift is None else [AS_GIVEN]
        possible = possible_task("detection", model, decode={}, labellings=labellings, fits=True)
        request = Try(
            model=ModelFiles({MODEL: tmp_path, Signature.FILE: tmp_path / Signature.FILE}),
            image=files,
            index=tmp_path / DatasetIndex.FILE,
            labels={f"detection/{AS_GIVEN}/{Labels.FILE}": tmp_path / Labels.FILE},
            possible_tasks=[replace(possible, candidates=possible.candidates[:8])],
        )
        return Trial(Setups(request)).findings()

    return run


def bases(found):
    return {key: (each.chosen, each.basis) for key, each in found.settled.items()}


def test_a_head_and_a_scale_are_found_together_and_the_rest_is_marked(findings):
    found = findings(detector(white=1 / 0.226 * (1 - 0.449)))
    assert (found.task, found.task_basis) == ("detection", "evidence")
    assert bases(found) == {
        "decoder": ("yolox", "evidence"),
        "scale": ("torch", "evidence"),
        "color": ("bgr", "usual"),
        "resize": ("letterbox", "usual"),
    }


@pytest.mark.parametrize(
    ("size_code", "why"),
    [
        (lambda sides: np.log(sides / 4), "larger than their objects"),
        (lambda sides: np.log(sides / 16), "smaller than their objects"),
        (lambda _: np.log([6.5, 6.5]), "in a zoomed image"),
    ],
)
def test_right_centres_with_wrong_sizes_are_not_understood(findings, size_code, why):
    found = findings(detector(size_code), images=5)
    assert not found.is_understood and found.decoder is None
    assert any("yolox" in line and why in line for line in found.failures), found.failures


def test_boxes_that_ignore_the_image_are_not_understood(findings):
    rows = np.random.default_rng(0).uniform(0, 1, (1, CELLS, 6)).astype(np.float32) ** [1, 1, 1, 1, 20, 0.1]
    assert not findings(lambda _: {"y0": rows}, images=4).is_understood


def test_a_few_objects_among_many_images_are_enough(findings):
    assert bases(findings(detector(), images=100, nth=25))["decoder"] == ("yolox", "evidence")


def test_one_object_proves_nothing(findings):
    found = findings(detector(), images=4, nth=4)
    assert found.decoder == "yolox" and "only 1 of your images" in found.caveat
    assert {found.task_basis, *(each.basis for each in found.settled.values())} <= {"guess", "usual"}


def test_a_decoder_that_finds_nothing_is_not_taken(findings):
    found = findings(lambda _: {"y0": np.zeros((1, CELLS, 6), np.float32)}, images=3)
    assert not found.is_understood and "finds nothing" in found.failures[0]


def test_labels_decide_by_the_metric(findings):
    found = findings(detector(), label_shift=0)
    assert (found.decoder, found.metric, found.labels_problem) == ("yolox", "map", None)
    assert found.score == pytest.approx(1)


def test_labels_that_fit_no_decoder_are_reported(findings):
    found = findings(detector(), images=5, label_shift=50)
    assert found.decoder == "yolox" and "near chance" in found.labels_problem


@pytest.mark.parametrize("warp", [MIRRORED, NEARER, FARTHER])
def test_a_warp_moves_pixels_as_it_moves_points(warp):
    pixels = np.zeros((90, 120, 1), np.uint8)
    pixels[30:50, 40:70] = 255
    warped = warp.applied(cv2.GaussianBlur(pixels, (0, 0), 3)[..., None], fill=0)[..., 0]
    centre = [np.average(np.arange(len(sums)) + 0.5, weights=sums) for sums in (warped.sum(0), warped.sum(1))]
    assert centre == pytest.approx(warp.moved(np.array([55, 40]), (120, 90)), abs=0.05)


@pytest.mark.parametrize(
    ("gain", "is_usual", "expected"),
    [
        (0.01, False, ("tf", "best")),
        (0.01, True, ("unit", "usual")),
        (0.2, True, ("tf", "evidence")),
        (-0.2, True, ("unit", "evidence")),
    ],
)
def test_the_best_wins_unless_it_is_only_luck_against_a_custom(gain, is_usual, expected):
    def measure(name, rows):
        noise = np.random.default_rng(list(name.encode())).normal(0, 0.1, len(rows))
        return Measure.of_means(score=0.5 + gain * (name == "tf") + noise - noise.mean())

    sure = Margin(share=SURE)
    found = choose_best(
        ["unit", "tf"],
        measure,
        tuple(range(40)),
        to_overrule=sure if is_usual else ANY_LEAD,
        to_show=sure,
        is_first_usual=is_usual,
    )
    assert (found.chosen, found.basis) == expected


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({"caffe": 0.29, "raw": 0.28, "unit": 0.27, "tf": 0.25}, ("unit", "guess")),
        ({"raw": 0.5, "caffe": 0.45, "torch": 0.1}, ("raw", "best")),
        ({"torch": 0.3, "unit": 0.29}, ("torch", "best")),
    ],
)
def test_a_classifier_gets_the_pixels_own_contrast_only_if_it_needs_it(scores, expected):
    found = with_gentler_scale(Finding(chosen=next(iter(scores)), basis="best", scores=scores))
    assert (found.chosen, found.basis) == expected


def test_a_familys_scale_takes_the_place_of_its_twin_and_follows_the_colours():
    feedings = Feedings(signature([1, 10]))
    assert feedings.choices("scale", "nanodet") == ["nanodet", "raw", "unit", "tf", "caffe"]
    usual = feedings.usual("nanodet")
    assert feedings.preprocessing(usual).mean == PRESETS["nanodet"].mean
    assert feedings.preprocessing(replace(usual, color="rgb")).mean == PRESETS["nanodet"].mean[::-1]


def test_a_detectors_scores_are_not_tried_as_thousands_of_landmarks():
    possible = possible_task("pose", signature([1, 4420, 2], [1, 4420, 4]), decode={}, labellings=[], fits=False)
    assert not [each for each in possible.candidates if each.title.startswith("landmarks")]


def test_an_input_of_integers_takes_its_pixels_as_they_are():
    assert Feedings(signature([1, 10], dtype="uint8")).is_stated("scale")


@pytest.mark.parametrize(
    ("shape", "task"),
    [
        ([1, 1, 17, 3], "pose"),
        ([1, SIDE, SIDE], "segmentation"),
        ([1, 21, 16, 16], "segmentation"),
        ([1, 3, 2 * SIDE, 2 * SIDE], "image_to_image"),
        ([1, 2, 200, 9], None),
    ],
)
def test_shapes_suggest_a_task(shape, task):
    model = signature(shape)
    assert next(iter(fitting_tasks(model)), None) == task
    assert "detection" in tasks_by_likelihood(model)


@pytest.mark.parametrize(
    ("samples", "declared", "expected"),
    [
        ({"ids": (32,), "mask": (32,)}, [None, None], [1, 32]),
        ({"": (1, 32)}, [None, None], [1, 32]),
        ({"x": (49, 10), "label": ()}, [1, None, None, 1], [1, 49, 10, 1]),
        ({"": (7, 5)}, [1, None, 4], None),
    ],
)
def test_samples_close_an_open_shape(samples, declared, expected):
    assert Shapes(samples=samples).of_samples("ids", declared) == expected


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([(112, 112)] * 3, (112, 112)), ([(1920, 1080)] * 3, None), ([(200, 30), (90, 28)], (48, 320))],
)
def test_images_suggest_a_size(sizes, expected):
    assert size_of_images(DatasetIndex("images", [Sample("a", "a", "a", size) for size in sizes])) == expected
