"""The C library gives Python's answers and pixels, in one C++ program with many models, and under the sanitizers."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from PIL import Image

from kit import drawn_heads
from kit.c import COLORS, SMALL_ROOM, Driver, Stored, image_input
from toolchain.board import crops
from toolchain.board.frames import as_frame
from toolchain.board.interpreter import Interpreter
from toolchain.board.joining import follow
from toolchain.board.preprocess import to_pixels
from toolchain.board.windows import window_starts
from toolchain.kinds.base import installed_kinds
from toolchain.records.artifact import Normalization, Quantization, TensorSpec
from toolchain.records.contract import Picture
from toolchain.records.pipeline import Join
from toolchain.records.reading import Decoding
from toolchain.targets.c.workers.syntax import identifier
from toolchain.targets.c.workers.tensors import as_fed
from unit import test_heads, test_single_pose

LABELS = ['say "hi"\\', "??/ é */", "%s%n"]
FRAMINGS = (("letterbox", "center"), ("letterbox", "top-left"), ("stretch", "center"), ("crop", "center"))


def picture_of(width, height, number=0):
    resize, anchor = FRAMINGS[number % len(FRAMINGS)]
    return Picture(width, height, "rgb", resize, 0.875 if resize == "crop" else 1.0, "bilinear", False, anchor, 114)


class Comparison:
    """Asks C and Python the same questions."""

    def __init__(self, folder, objects):
        self._driver = Driver(folder, objects)
        self._labels = folder / "labels.txt"
        self._labels.write_text("".join(f"{each}\n" for each in LABELS), encoding="utf-8")
        self._expected = []
        self._dice = np.random.default_rng(0)

    def add(self, title, task, decoding, picture, outputs, *, scores=(0.25,), dtype=None, small=False):
        stored = [Stored(name, values, self._dice, dtype) for name, values in outputs.items()]
        decoding = replace(decoding, answers=installed_kinds()[task].answers)
        self._driver.add(
            {"labels": self._labels},
            task=task,
            decoding=decoding,
            inputs=[image_input(picture)],
            outputs=[each.spec for each in stored],
            labels="labels",
        )
        interpret = Interpreter(decoding.to_json(), picture, LABELS)
        for min_score in scores:
            width, height = self._dice.integers(40, 160, 2).tolist()
            self._driver.decode(stored, width, height, min_score, small=small)
            with np.errstate(all="ignore"):
                answers = interpret({each.spec.name: each.values for each in stored}, width, height, min_score)
            self._expected.append((f"{title}, from {min_score}", answers))

    def replies(self):
        both = zip(self._expected, self._driver.run(), strict=True)
        return [(title, reply, answers) for (title, answers), reply in both]

    def assert_same(self):
        """Gives the number of answers to each question."""
        replies = self.replies()
        tied = []
        for title, reply, answers in replies:
            assert (reply["count"], reply["ran_out_of_room"]) == (len(answers), False), title
            if missing := unmatched(title, reply["answers"], answers):
                tied.append((title, missing))
        # Python's float64 may tell apart two scores that are one in float32, and so keep the other box.
        assert len(tied) <= len(replies) // 500, tied
        return [len(answers) for _, _, answers in replies]


def unmatched(title, found, expected):
    """Holds the scores to Python's, and gives those of its answers that C lacks."""
    scores = [each.get("score", 1) for each in expected]
    np.testing.assert_allclose([each["score"] for each in found], scores, rtol=1e-4, atol=1e-6, err_msg=title)
    left = list(found)
    missing = []
    for answer in expected:
        if match := next((each for each in left if is_same(each, answer)), None):
            left.remove(match)
        else:
            missing.append(answer)
    return missing


def is_same(found, expected):
    label = LABELS[expected["class_id"]] if 0 <= expected["class_id"] < len(LABELS) else ""
    if (found["class_id"], bytes.fromhex(found["label"]).decode()) != (expected["class_id"], label):
        return False
    for key in ("score", "box", "corners", "keypoints"):
        if key in expected and not np.allclose(found[key], np.ravel(expected[key]), rtol=1e-4, atol=2e-3):
            return False
    if "mask" not in expected:
        return "mask" not in found
    mask = np.frombuffer(bytes.fromhex(found["mask"]), np.uint8)
    return found["area"] == mask.sum() and (mask != expected["mask"].ravel()).sum() <= 1 + mask.sum() // 1000


def head_decoding(task, head, settings):
    function = installed_kinds()[task].decoders["yolov8"].function
    return Decoding(settings, decoder=function, head=head.to_json())


@pytest.fixture
def comparison(tmp_path, c_library):
    return Comparison(tmp_path, c_library)


@pytest.mark.parametrize("seeds", [range(120), pytest.param(range(120, 400), marks=pytest.mark.thorough)])
def test_any_head_in_any_layout(comparison, seeds):
    for seed in seeds:
        drawn = drawn_heads.DrawnHead(seed)
        decoding = head_decoding(drawn.task, drawn.head, drawn.settings)
        picture = picture_of(drawn_heads.WIDTH, drawn_heads.HEIGHT, seed // 4)
        comparison.add(f"seed {seed}", drawn.task, decoding, picture, drawn.outputs(), scores=(0.02, 0.31, 0.73))
    counts = comparison.assert_same()
    assert np.count_nonzero(counts) > 0.7 * len(counts)


def test_the_families_of_detectors(comparison):
    for family, (decoder, _, _) in test_heads.FAMILIES.items():
        outputs, _, _, keypoints = test_heads.made(family)
        task = "detection" if keypoints is None else "pose"
        reader = test_heads.reader(decoder, task)
        decoding = head_decoding(task, reader.head_for([outputs]), reader.settings._asdict())
        comparison.add(family, task, decoding, picture_of(test_heads.WIDTH, test_heads.HEIGHT), outputs, scores=[0.61])
    assert all(comparison.assert_same())


def test_the_families_of_single_poses(comparison):
    picture = picture_of(test_single_pose.WIDTH, test_single_pose.HEIGHT)
    noise = np.random.default_rng(0)
    for decoder in test_single_pose.FAMILIES:
        samples = test_single_pose.samples_of(decoder)
        reader = test_single_pose.reader(decoder)
        decoding = Decoding(reader.settings_for(samples)._asdict(), decoder=reader.built_in.function)
        comparison.add(decoder, "pose", decoding, picture, samples[0], scores=(0.25, 1.01))
        anywhere = {name: noise.permutation(each.ravel()).reshape(each.shape) for name, each in samples[1].items()}
        comparison.add(f"{decoder}, shuffled", "pose", decoding, picture, anywhere, scores=[0])
    counts = comparison.assert_same()
    assert set(counts[::3]) == {1} and set(counts[1::3]) == {0}


def test_classes_in_every_form(comparison):
    dice = np.random.default_rng(0)
    for task, count in product(("classification", "multilabel"), (1, 3, 1000)):
        logits = 3 * dice.normal(size=(1, count, 1, 1))
        forms = {"LOGITS": logits, "SIGMOIDS": 1 / (1 + np.exp(-logits))}
        forms["SOFTMAX"] = np.exp(logits) / np.exp(logits).sum()
        for form, scores in forms.items():
            decoding = Decoding({"form": form})
            comparison.add(f"{task} {form}", task, decoding, picture_of(8, 8), {"y": scores}, scores=(0, 0.51))
    comparison.add("numbers", "classification", Decoding({"form": "NUMBERS"}), picture_of(8, 8), {"y": [2.0]})
    assert max(comparison.assert_same()) > 500


def test_values_that_are_not_finite_give_no_answer_and_no_fault(comparison):
    dice = np.random.default_rng(0)
    for seed in range(16):
        drawn = drawn_heads.DrawnHead(seed)
        outputs = {name: np.float32(each) for name, each in drawn.outputs().items()}
        for each in outputs.values():
            each.flat[dice.integers(each.size, size=each.size // 4 + 1)] = dice.choice([np.nan, np.inf, -np.inf, 3e38])
        decoding = head_decoding(drawn.task, drawn.head, drawn.settings)
        comparison.add(seed, drawn.task, decoding, picture_of(96, 64), outputs, dtype="float32")
    answers = [answer for _, reply, _ in comparison.replies() for answer in reply["answers"]]
    assert answers and all(np.isfinite([each["score"], *each["box"]]).all() for each in answers)


def test_a_small_workspace_gives_the_best_answers_and_says_so(comparison):
    for seed in range(12):
        drawn = drawn_heads.DrawnHead(seed)
        head = drawn.head._replace(suppression=drawn.head.suppression.replace("averaged", "greedy"))
        decoding = head_decoding(drawn.task, head, drawn.settings)
        comparison.add(seed, drawn.task, decoding, picture_of(96, 64), drawn.outputs(), scores=[0.05], small=True)
    for title, reply, answers in comparison.replies():
        assert reply["ran_out_of_room"] and 0 < reply["count"] <= SMALL_ROOM
        assert not unmatched(title, reply["answers"], answers[: reply["count"]])


def test_its_pixels_are_pythons_but_for_rounding(tmp_path, c_library):
    dice = np.random.default_rng(0)
    driver = Driver(tmp_path, c_library)
    expected = []
    framings = (*FRAMINGS, ("line", "center"))
    for (resize, anchor), interpolation, antialias in product(
        framings, ("nearest", "bilinear", "bicubic", "lanczos"), (False, True)
    ):
        color = str(dice.choice(["rgb", "bgr", "gray"]))
        picture = Picture(
            44, 27, color, resize, 0.875 if resize == "crop" else 1.0, interpolation, antialias, anchor, 7
        )
        spec = image_input(picture, layout="NHWC")
        if dice.random() < 0.4:  # as a source that came as TFLite may want it
            rule = Normalization(1 / 255, (0.3, 0.5, 0.6)[: picture.channels], (0.5,), baked_in=False)
            if dice.choice(["NHWC", "NCHW"]) == "NCHW":
                spec = image_input(picture, layout="NCHW", shape=[1, picture.channels, picture.height, picture.width])
            spec = replace(spec, dtype="int8", normalization=rule, quantization=Quantization(0.011, 3))
        else:
            spec = replace(spec, normalization=Normalization(1, (0,), (1,), baked_in=True))
        driver.add(inputs=[spec], outputs=[TensorSpec("y", [1], "float32")])
        for size in ((211, 157), (19, 31), (1, 1), (307, 17)):
            order = str(dice.choice(COLORS))
            coarse = dice.integers(0, 256, (size[1] // 3 + 1, size[0] // 3 + 1, 3), np.uint8)
            image = np.asarray(Image.fromarray(coarse).resize(size).convert({3: "RGB"}.get(len(order), "RGBA")))
            image = image[..., :1] if order == "gray" else image
            rows = np.pad(image.reshape(size[1], -1), [(0, 0), (0, dice.integers(3))])
            fed = as_fed(spec, to_pixels(as_frame(image, order), picture)[None])
            driver.fill_input(rows, size[0], order, fed.nbytes)
            expected.append((f"{picture} of {size} in {order}", fed))
    for reply, (title, fed) in zip(driver.run(), expected, strict=True):
        errors = np.abs(np.frombuffer(bytes.fromhex(reply["input"]), fed.dtype).astype(int) - fed.ravel())
        assert errors.max() <= 2 and errors.mean() < 0.3, title


def drawn_join(dice, shape):
    keypoints = {"rotated": [3, 1], "outline": [0, 4, 2, 1], "aligned": [4, 0, 1], "box": None}[shape]
    if shape != "rotated" and dice.random() < 0.5:
        keypoints = None
    return Join(
        parent="finder",
        crop=shape,
        width=24,
        height=20,
        min_score=0.2,
        classes=[0, 2] if dice.random() < 0.3 else None,
        min_size=float(dice.choice([0, 8])),
        margin=float(dice.choice([0, 0.15])),
        shift=(0.0, float(dice.choice([0, -0.5]))),
        keep_aspect=bool(dice.random() < 0.5),
        keypoints=keypoints,
        angle=float(dice.choice([0, 90])),
        template=dice.uniform(2, 20, (len(keypoints or range(5)), 2)).tolist() if shape == "aligned" else None,
        border=str(dice.choice(["black", "edge"])),
        is_text=bool(dice.random() < 0.5),
    )


def drawn_object(dice):
    near = dice.uniform(0, 50, 2)
    places = {"box": [*near, *(near + dice.uniform(2, 30, 2))], "keypoints": dice.uniform(-5, 65, (5, 3))}
    if dice.random() < 0.5:
        places["corners"] = dice.uniform(0, 60, (4, 2))
    rounded = {key: np.float32(each).tolist() for key, each in places.items()}
    return {"class_id": int(dice.integers(3)), "score": dice.random(), **rounded}


def test_its_crops_are_those_of_a_pipelines_gate(tmp_path, c_library):
    dice = np.random.default_rng(0)
    driver = Driver(tmp_path, c_library)
    rgb = np.asarray(Image.fromarray(dice.integers(0, 256, (8, 10, 3), np.uint8)).resize((80, 64)))
    expected = []
    for shape in ("box", "outline", "rotated", "aligned") * 8:
        join = drawn_join(dice, shape)
        driver.add(join=join, outputs=[TensorSpec("y", [1], "float32")])
        for _ in range(5):
            answer = drawn_object(dice)
            driver.crop(rgb, answer)
            expected.append((crops.Join(**join.to_json()), answer))

    taken = 0
    for reply, (join, answer) in zip(driver.run(), expected, strict=True):
        seen = []

        def look(stage, given, answer=answer, seen=seen):
            seen += given
            return [[answer] for _ in given]

        (found,) = follow([dict(answer)], {"next": join}, look, width=80, height=64)
        assert ("pixels" in reply) == bool(seen), (join, answer)
        for crop in seen:
            taken += 1
            assert reply["size"] == [crop.width, crop.height]
            pixels = crops.cut_out(as_frame(rgb), crop, join).pixels.ravel()
            errors = np.abs(np.frombuffer(bytes.fromhex(reply["pixels"]), np.uint8).astype(int) - pixels)
            assert errors.max() <= (0 if join.crop == "box" else 6) and errors.mean() < 0.3, join
            for key in answer.keys() - {"class_id"}:
                np.testing.assert_allclose(reply["moved"][key], np.ravel(found["next"][0][key]), rtol=1e-4, atol=2e-3)
    assert taken > len(expected) / 2


def test_it_refuses_what_the_gate_never_judged(tmp_path, c_library):
    driver = Driver(tmp_path, c_library)
    output = Stored("y", [[0.2, 0.8]], np.random.default_rng(0))
    decoding = Decoding({}, own_decoder="mine:decode", answers=installed_kinds()["detection"].answers)
    spec = image_input(picture_of(8, 8))
    model = driver.add(inputs=[spec], outputs=[output.spec], judged_on="pixels", task="detection", decoding=decoding)
    driver.fill_input(np.zeros((4, 12), np.uint8), 4, "rgb", 8 * 8 * 3)
    driver.decode([output], 4, 4, 0.25)
    driver.run_tail([output])
    filled, decoded, results = driver.run()
    assert ("input" in filled, decoded["count"], results["y"]) == (False, -1, pytest.approx(output.values[0]))
    note = model.files({}, "")["note"]
    assert "Your decoder is in Python" in note and "not validated on image files" in note


def test_it_squeezes_no_image_that_the_gate_cut_into_pieces(tmp_path, c_library):
    driver = Driver(tmp_path, c_library)
    rule = Normalization(1, (0,), (1,), baked_in=True)
    for resize in ("tile", "line"):
        picture = Picture(8, 4, "gray", resize, 1.0, "bicubic", False, "center", 0, overlap=2)
        driver.add(
            inputs=[image_input(picture, layout="NHWC", normalization=rule)], outputs=[TensorSpec("y", [1], "int8")]
        )
        for width in (8, 9):
            driver.fill_input(np.arange(4 * width, dtype=np.uint8).reshape(4, width), width, "gray", 8 * 4)
    assert [reply.get("input") for reply in driver.run()] == [bytes(range(32)).hex(), None] * 2


@pytest.mark.parametrize("resize", ["line", "stretch"])
def test_it_takes_every_line_that_the_gate_squeezed_into_one_run(tmp_path, c_library, resize):
    driver = Driver(tmp_path, c_library)
    picture = Picture(20, 4, "gray", resize, 1.0, "bicubic", False, "center", 0, overlap=8)
    spec = image_input(picture, layout="NHWC", normalization=Normalization(1, (0,), (1,), baked_in=True))
    driver.add(inputs=[spec], outputs=[TensorSpec("y", [1], "int8")])
    widths = range(28, 64)
    for width in widths:
        driver.fill_input(np.zeros((6, width), np.uint8), width, "gray", 20 * 4)
    is_one_run = [len(window_starts(width, 6, picture)) == 1 for width in widths]
    assert ["input" in reply for reply in driver.run()] == is_one_run


@pytest.mark.parametrize(
    ("name", "prefix"),
    [("YOLO-11.n+", "yolo_11_n_"), ("2d", "model_2d"), ("ek", "model_ek"), ("café", "cafe"), ("人", "u4eba")],
)
def test_a_models_name_becomes_one_that_c_takes(name, prefix):
    assert identifier(name) == prefix
