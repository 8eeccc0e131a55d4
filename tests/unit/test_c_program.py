"""The example program of an RKNN bundle, over a stand-in for both of Rockchip's runtimes, and under the sanitizers."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from kit.arm import Program, Replay
from kit.bundles import laid_out
from kit.c import entry_for, image_input
from toolchain.board.interpreter import Interpreter
from toolchain.board.preprocess import to_pixels
from toolchain.engine.files import files_in
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.kinds.workers.reader import reader_for
from toolchain.records.artifact import Normalization, Quantization, Software, TensorSpec
from toolchain.records.contract import Contract, Input, Picture
from toolchain.records.manifest import SelfTest
from toolchain.records.packed import Packed
from toolchain.records.reading import Decoding
from toolchain.targets.rknn.target import TARGET
from toolchain.targets.rknn.workers.header_file import c_program

SIDE = 96
GRIDS = (12, 6, 3)
CELLS = sum(side**2 for side in GRIDS)
LABELS = ['say "hi"\\', "??/ é */", "%s%n"]
PICTURE = Picture(SIDE, SIDE, "bgr", "letterbox", 1.0, "bilinear", False, "center", 114)
PHOTO = (211, 157)
STEP = 1 / 16


def normal(random, shape, mean=0.0, spread=1.0):
    """On int8's grid."""
    return (random.normal(mean, spread, shape) / STEP).round().clip(-128, 127) * STEP


def maps(random):
    return [normal(random, (1, count, side, side), mean, 1.5) for side in GRIDS for count, mean in ((64, 0), (3, -4))]


def table(random, *more):
    """Ultralytics' table, which is not on int8's grid."""
    scores = random.random((CELLS, 3)) ** 12
    columns = [random.uniform(8, 88, (CELLS, 2)), random.uniform(10, 40, (CELLS, 2)), scores, *more]
    return np.hstack(columns).T[None]


def classes(random):
    return [normal(random, (1, 3), 0, 2)]


class Bundled:
    """A model's folder of a bundle, with the replay for its stand-in, some outputs, and Python's reading of them."""

    def __init__(self, folder, chip, form, task="classification", decoder=None, *, tolerance=0.02, **fields):
        random = np.random.default_rng(0)
        self.folder = folder
        self.samples = [{f"y{at}": np.float32(each) for at, each in enumerate(form(random))} for _ in range(4)]
        shape = [1, SIDE, SIDE, 3]
        vectors = {f"input0_sample{n}": random.integers(0, 255, shape, np.uint8) for n in range(3)}
        vectors |= {f"output{at}_sample{n}": each for n in range(3) for at, each in enumerate(self.samples[n].values())}
        np.savez(folder / "selftest.npz", **vectors)
        laid_out({"m.rknn": b"RKNN", "labels.txt": "".join(f"{each}\n" for each in LABELS).encode()}, folder)

        contract = Contract([Input("x", [1, 3, SIDE, SIDE], "float32", False, PICTURE)], [], classes=3)
        reader = reader_for(contract, {}, reading_of(task, decoder, {}))
        decoding = Decoding(
            reader.settings_for(self.samples)._asdict(),
            decoder=reader.built_in and reader.built_in.function,
            head=reader.written_head(self.samples),
            answers=installed_kinds()[task].answers,
        )
        self.interpret = Interpreter(decoding.to_json(), PICTURE, LABELS)
        outputs = [
            TensorSpec(
                name, list(each.shape), "float32", native=None if (each % STEP).any() else Quantization(STEP, 0, "int8")
            )
            for name, each in self.samples[0].items()
        ]
        usual = {
            "task": task,
            "runtime": Software("rknn", "2.3.2", {"chip": chip}),
            "inputs": [image_input(PICTURE, layout="NHWC", normalization=Normalization(1, (0,), (1,), baked_in=True))],
            "outputs": outputs,
            "self_test": SelfTest("selftest.npz", "synthetic", 3, "host", dict.fromkeys(self.samples[0], tolerance)),
            "decoding": decoding,
            "labels": "labels.txt",
        }
        entry = entry_for("m", **usual | fields)
        texts = c_program(Packed(entry, files_in(folder), None, TARGET.companion.files()))
        self.note = texts.pop(Packed.NOTE)
        laid_out({name: text.encode() for name, text in texts.items()}, folder)
        ends = {side: [each.to_json() for each in getattr(entry, side)] for side in ("inputs", "outputs")}
        self.replay = Replay(folder / "replay", ends)
        self.replay.answer(self.samples[3])

    def program(self, objects, *flags):
        return Program(self.folder / "c", "host", self.replay, *flags, objects=objects)

    def answers(self, *min_score):
        return self.interpret(self.samples[3], *PHOTO, *min_score)

    def photo(self, name="photo.ppm"):
        pixels = np.random.default_rng(1).integers(0, 256, (PHOTO[1] // 4, PHOTO[0] // 4, 3), np.uint8)
        Image.fromarray(pixels).resize(PHOTO).save(self.folder / name)
        return self.folder / name


@pytest.mark.parametrize(
    ("chip", "model"),
    [
        ("rk3588", (maps, "detection", "yolov8-maps")),
        ("rv1106", (maps, "detection", "yolov8-maps")),
        ("rv1106", [classes]),
    ],
)
def test_it_passes_the_self_test_and_answers_as_python_does(tmp_path, c_library, chip, model):
    bundled = Bundled(tmp_path, chip, *model)
    program = bundled.program(c_library)
    assert len(bundled.answers()) >= 3
    program.assert_answers(bundled.photo(), bundled.answers())
    pixels = to_pixels(np.asarray(Image.open(bundled.photo())), PICTURE)
    assert np.abs(bundled.replay.last_input - pixels.ravel().astype(int)).max() <= 1

    assert "The self-test FAILED" in program.run().stdout
    bundled.replay.pass_self_test(tmp_path / "selftest.npz", swapped=True)
    assert "with red and blue swapped" in program.run().stdout
    bundled.replay.pass_self_test(tmp_path / "selftest.npz")
    ended = program.run()
    assert (ended.returncode, ended.stdout.splitlines()[-1]) == (0, "The self-test passed.")


@pytest.mark.parametrize(
    ("task", "form", "key"),
    [
        ("pose", lambda random: [table(random, random.uniform(3, 90, (CELLS, 6)))], "keypoints"),
        ("obb", lambda random: [table(random, random.random((CELLS, 1)))], "corners"),
        ("instance_segmentation", lambda r: [table(r, r.normal(size=(CELLS, 4))), normal(r, (1, 4, 24, 24))], "mask"),
    ],
)
def test_it_prints_what_follows_a_box(tmp_path, c_library, task, form, key):
    bundled = Bundled(tmp_path, "rk3588", form, task, "yolov8")
    expected = bundled.answers(0.6)
    said = bundled.program(c_library).assert_answers(bundled.photo(), expected, 0.6)
    printed = [np.float64(line.split()[1:]) for line in said.splitlines() if line.startswith(f"  {key} ")]
    wanted = [[each[key].sum()] if key == "mask" else np.ravel(each[key]) for each in expected]
    np.testing.assert_allclose(printed, wanted, atol=1 if key == "mask" else 0.02)


def test_padded_maps_of_the_small_runtime_are_read_rightly(tmp_path, c_library):
    shapes = [(1, 40, 13, 13), (2, 20, 7, 7), (3, 5, 4, 4), (1, 20, 49, 1), (1, 20, 49), (1, 33, 1, 1)]
    bundled = Bundled(tmp_path, "rv1106", lambda random: [normal(random, shape) for shape in shapes], "generic")
    bundled.replay.pass_self_test(tmp_path / "selftest.npz")
    program = bundled.program(c_library)
    assert program.run().stdout.count(" is 0.0% from the expected values") == len(shapes)
    assert "runs only its self-test" in program.run(bundled.photo()).stderr


def test_the_self_test_fails_where_it_shows_nothing(tmp_path, c_library):
    bundled = Bundled(tmp_path, "rk3588", classes, tolerance=None)
    bundled.replay.pass_self_test(tmp_path / "selftest.npz")
    program = bundled.program(c_library)
    ended = program.run()
    assert ended.returncode == 1 and "no output could be compared" in ended.stdout

    tensors = bundled.replay.folder / "tensors.txt"
    tensors.write_text(tensors.read_text().replace("2 1 3", "2 1 4"))
    assert "is not the model that model.c describes" in program.run().stderr


@pytest.mark.parametrize(
    ("chip", "model", "fields", "note"),
    [
        ("rk3588", (maps, "detection", "yolov8-maps"), {}, "aarch64-linux-gnu-gcc. ./predict runs the self-test, and"),
        ("rv1106", [classes], {}, "./predict IMAGE prints the classes"),
        ("rv1106", [classes], {"judged_on": "pixels"}, "./predict IMAGE refuses"),
        ("rv1106", (classes, "embedding"), {}, "The library has no decoder"),
        (
            "rv1106",
            [classes],
            {"inputs": [TensorSpec("x", [1, 40], "float32")]},
            "no program, since the example cannot feed",
        ),
        ("rk2118", [classes], {}, "no program, since this chip's runtime is not published"),
    ],
)
def test_the_card_is_told_the_compiler_and_what_c_does(tmp_path, chip, model, fields, note):
    bundled = Bundled(tmp_path, chip, *model, **fields)
    assert note in bundled.note
    assert (tmp_path / "c/model.c").exists()
    if "no program" in note:
        assert not (tmp_path / "c/Makefile").exists()
    else:
        assert (tmp_path / "c/chip.mk").read_text().split()[-1] in bundled.note


def test_images_that_it_reads_and_refuses(tmp_path, c_library):
    bundled = Bundled(tmp_path, "rk3588", lambda random: [table(random)], "detection", "yolov8")
    program = bundled.program(c_library)
    whole = bundled.photo().read_bytes()
    (tmp_path / "gimp.ppm").write_bytes(whole.replace(b"P6\n", b"P6\n# by GIMP 2.10\n", 1))
    program.assert_answers(tmp_path / "gimp.ppm", bundled.answers(0.6), 0.6)
    for content, message in (
        (whole[:999], "cannot be read"),
        (b"P6\n# x", "cut short"),
        (b"P6 99999 9 255 ", "at most"),
    ):
        (tmp_path / "bad.ppm").write_bytes(content)
        assert message in program.run(tmp_path / "bad.ppm").stderr
    assert "0,5: is no score" in program.run(tmp_path / "gimp.ppm", "0,5").stderr
    assert "For JPEG, build with STB=" in program.run(bundled.photo("photo.jpg")).stderr

    if not Path("/usr/include/stb/stb_image.h").exists():
        pytest.skip("libstb-dev is not installed")
    with_stb = bundled.program((), "STB=/usr/include/stb")
    with_stb.assert_answers(bundled.photo("photo.jpg"), bundled.answers())
