"""However a frame lies in memory, the model gets the pixels that the gate would make of it, with little work."""

import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from toolchain.board.frames import as_frame
from toolchain.board.placement import place
from toolchain.board.preprocess import to_pixels
from toolchain.board.tensors import Outputs, Stored, prepare, restore
from toolchain.records.contract import Picture

LETTERBOX = Picture(64, 48, "rgb", "letterbox", 0.875, "bilinear", False, "center", 114)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def with_alpha(colours):
    return np.dstack([colours, noise(*colours.shape[:2])])


def swapped(rgb):
    return rgb[..., ::-1].copy()


# Each makes an array and its `color` of an RGB image. These need no copy.
IN_PLACE = {
    "rgb": lambda rgb: (rgb, "rgb"),
    "bgr": lambda rgb: (swapped(rgb), "BGR"),
    "reversed bgr": lambda rgb: (swapped(rgb)[..., ::-1], "rgb"),
    "rgba": lambda rgb: (with_alpha(rgb), "rgba"),
    "bgra": lambda rgb: (with_alpha(swapped(rgb)), "bgra"),
    "bgra called bgr": lambda rgb: (with_alpha(swapped(rgb)), "bgr"),
    "three of bgra": lambda rgb: (with_alpha(swapped(rgb))[..., :3], "bgr"),
    "three of bgra, reversed": lambda rgb: (with_alpha(swapped(rgb))[..., 2::-1], "rgb"),
    "a region": lambda rgb: (np.pad(swapped(rgb), ((2, 3), (5, 1), (0, 0)))[2:-3, 5:-1], "bgr"),
    "a read-only buffer": lambda rgb: (np.frombuffer(with_alpha(rgb).tobytes(), "u1").reshape(len(rgb), -1, 4), "rgba"),
}
COPIED = {
    "mirrored": lambda rgb: (rgb[:, ::-1].copy()[:, ::-1], "rgb"),
    "upside down": lambda rgb: (with_alpha(rgb)[::-1, ::-1].copy()[::-1, ::-1], "rgba"),
    "turned": lambda rgb: (np.rot90(np.rot90(rgb, -1).copy()), "rgb"),
    "planes": lambda rgb: (rgb.transpose(2, 0, 1).copy().transpose(1, 2, 0), "rgb"),
    "every other": lambda rgb: (rgb.repeat(2, 0).repeat(2, 1)[::2, ::2], "rgb"),
    "three of argb": lambda rgb: (np.dstack([rgb[..., 0], rgb])[..., 1:], "rgb"),
}


def pictures(seed, count):
    """Ways to frame an image, each with an image's height and width."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        picture = replace(
            LETTERBOX,
            color=random.choice(["rgb", "bgr", "gray"]),
            resize=random.choice(["letterbox", "crop", "stretch", "line"]),
            interpolation=random.choice(["bilinear", "bicubic", "lanczos", "nearest"]),
            antialias=bool(random.integers(2)),
        )
        yield picture, (2 * random.integers(12, 100, 2)).tolist()


def plainly(rgb, picture):
    """The recipe, applied to the whole image."""
    where = place(rgb.shape[1], rgb.shape[0], picture)
    size = (where.width, where.height)
    if picture.antialias:
        kernel = getattr(Image, picture.interpolation.upper())
        resized = Image.fromarray(rgb).resize((where.width, len(rgb)), kernel).resize(size, kernel)
    else:
        kernels = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC, "lanczos": cv2.INTER_LANCZOS4}
        kernel = kernels.get(picture.interpolation, cv2.INTER_NEAREST)
        resized = Image.fromarray(cv2.resize(rgb, size, interpolation=kernel))
    canvas = Image.new("RGB", (picture.width, picture.height), (picture.pad,) * 3)
    canvas.paste(resized, (where.left, where.top))
    if picture.color == "gray":
        return np.asarray(canvas.convert("L"))[..., None]
    return np.asarray(canvas)[..., :: -1 if picture.color == "bgr" else 1]


@pytest.mark.parametrize(("seed", "form"), list(enumerate([*IN_PLACE, *COPIED])))
def test_every_form_of_an_image_gives_the_same_pixels(seed, form):
    for picture, shape in pictures(seed, 25):
        rgb = noise(*shape, 3)
        pixels = to_pixels(as_frame(*(IN_PLACE | COPIED)[form](rgb)), picture)
        np.testing.assert_array_equal(pixels, plainly(rgb, picture), str(picture))
        assert pixels.flags.c_contiguous
    np.testing.assert_array_equal(as_frame(*(IN_PLACE | COPIED)[form](rgb)).rgb(), rgb)


@pytest.mark.parametrize("color", ["gray", "rgb", "bgr"])
def test_a_gray_frame_is_read_as_a_gray_file_is(color):
    for picture, shape in pictures(0, 25):
        gray = noise(*shape)
        np.testing.assert_array_equal(
            to_pixels(as_frame(gray, color), picture), plainly(np.dstack([gray] * 3), picture)
        )


@pytest.mark.parametrize("color", ["nv12", "nv21", "i420", "yv12", "yuyv", "uyvy"])
def test_yuv_has_its_planes_in_the_named_order(color):
    y, u, v = np.full((4, 6), 81), np.full((2, 3), 90), np.full((2, 3), 240)  # red, by ITU-R 601
    pairs = np.tile([90, 240], (4, 3))
    planes = {"nv12": [y, np.dstack([u, v])], "nv21": [y, np.dstack([v, u])], "i420": [y, u, v], "yv12": [y, v, u]}
    if color in planes:
        image = np.concatenate([each.ravel() for each in planes[color]]).reshape(6, 6)
    else:
        image = np.dstack([y, pairs] if color == "yuyv" else [pairs, y])
    rgb = as_frame(image.astype(np.uint8), color).rgb()
    np.testing.assert_allclose(rgb, np.full((4, 6, 3), [255, 0, 0]), atol=1)


@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("form", IN_PLACE)
def test_a_large_frame_is_not_copied(form, antialias):
    image, color = IN_PLACE[form](np.zeros((720, 1280, 3), np.uint8))
    for model_color in ("rgb", "gray"):
        picture = replace(LETTERBOX, antialias=antialias, color=model_color)
        tracemalloc.start()
        to_pixels(as_frame(image, color), picture)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 720 * 1280


@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (90, 1)])
@pytest.mark.parametrize("antialias", [False, True])
def test_an_image_may_be_one_pixel_wide_or_high(shape, antialias):
    rgb = noise(*shape, 3)
    picture = replace(LETTERBOX, antialias=antialias)
    np.testing.assert_array_equal(to_pixels(as_frame(swapped(rgb), "bgr"), picture), plainly(rgb, picture))


def test_the_pixels_are_never_the_cameras_own_buffer():
    frame = noise(48, 64, 3)
    assert not np.shares_memory(to_pixels(frame, LETTERBOX), frame)


def test_a_deep_frame_is_scaled_by_its_bits_and_not_by_its_alpha():
    deep = np.full((2, 2, 4), [0, 1023, 4095, 65535], np.uint16)
    assert as_frame(deep, "bgra", bits=12).rgb()[0, 0].tolist() == [255, 64, 0]


@pytest.mark.parametrize(
    ("image", "color", "message"),
    [
        (noise(4, 4, 3), "hsv", "one of rgb, bgr"),
        (noise(4, 4, 3) / 255, "rgb", r"height x width x 3 of uint8, and not \(4, 4, 3\) of float64"),
        (noise(4, 4, 3).astype(np.uint16), "rgb", "of uint16"),
        (noise(0, 4, 3), "rgb", r"not \(0, 4, 3\)"),
        (noise(1, 4, 4, 3), "bgr", r"not \(1, 4, 4, 3\)"),
        (noise(3, 8, 8), "rgb", r"not \(3, 8, 8\)"),
        (noise(4, 4, 4)[..., ::-1], "rgb", 'its fourth byte first. Give the frame itself, with color="bgr"'),
        (noise(4, 4, 3), "gray", "height x width x 1"),
        (noise(6, 4, 3), "nv12", "1.5 times its height"),
        (noise(4, 4), "nv12", "1.5 times its height"),
        (noise(4, 5, 2), "yuyv", "an even width x 2"),
    ],
)
def test_an_array_that_is_no_such_image_is_refused(image, color, message):
    with pytest.raises(ValueError, match=message):
        as_frame(image, color)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(
    ("scale", "mean", "std"),
    [(1 / 255, [0], [1]), (1, [127.5] * 3, [127.5] * 3), (1 / 255, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])],
)
@pytest.mark.parametrize(
    ("dtype", "grid"),
    [("float32", None), ("int8", (1 / 255, -128)), ("uint8", (1 / 255, 0)), ("int8", (0.02, -9)), ("int16", (1e-4, 0))],
)
def test_an_input_has_every_bit_of_the_plain_formula(layout, scale, mean, std, dtype, grid):
    rule = {"scale": scale, "mean": mean, "std": std, "baked_in": False}
    spec = {"name": "x", "dtype": dtype, "layout": layout, "normalization": rule}
    spec["shape"] = [1, 3, 30, 40] if layout == "NCHW" else [1, 30, 40, 3]
    pixels = noise(1, 30, 40, 3)
    expected = (pixels * np.float32(scale) - np.float32(mean)) / np.float32(std)
    if grid:
        spec["quantization"] = {"scale": grid[0], "zero_point": grid[1]}
        expected = (np.rint(expected / np.float32(grid[0])) + grid[1]).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    (fed,) = prepare({"inputs": [spec]}, {"x": pixels})
    assert fed.dtype == dtype and fed.flags.c_contiguous
    np.testing.assert_array_equal(fed, expected.transpose(0, 3, 1, 2) if layout == "NCHW" else expected)


@pytest.mark.parametrize(("dtype", "key"), [("int8", "quantization"), ("float32", "native")])
def test_outputs_keep_the_runtimes_integers_until_they_are_asked_for(dtype, key):
    spec = {"name": "y", "shape": [2, 3], "dtype": dtype, "transpose": [1, 0], key: {"scale": 0.5, "zero_point": -128}}
    given = np.array([-128, -127, -126, 0, 1, 127], np.int8)
    outputs = Outputs({"outputs": [spec]}, [given])
    assert np.shares_memory(outputs.stored("y").values, given)
    assert outputs["y"].tolist() == [[0, 64], [0.5, 64.5], [1, 127.5]]
    assert restore({"outputs": [spec]}, [given])["y"].tolist() == outputs["y"].tolist()


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_threshold_on_integers_misses_no_value_that_reaches_it(dtype):
    random = np.random.default_rng(0)
    levels = np.arange(256).astype(dtype)
    for _ in range(50):
        output = Stored(levels, scale=random.uniform(0.001, 0.3), zero_point=int(random.choice(levels)))
        real = output.real(levels)
        for threshold in (-np.inf, np.inf, random.normal(), float(random.choice(real))):
            passing = levels >= output.least(threshold)
            assert passing[real >= threshold].all() and passing.sum() <= (real >= threshold).sum() + 1
