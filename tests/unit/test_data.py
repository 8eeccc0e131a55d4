"""Images, lists, arrays, and the way from them to a model's input."""

import io
import json
import os
import struct
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from toolchain.board.preprocess import to_pixels
from toolchain.config.front_ends.picture import InputSettings
from toolchain.data import finding, listing
from toolchain.data.finding import FileFinder
from toolchain.data.lists import read_list
from toolchain.data.requests import CheckArrays, CheckImages, MakeSamples, SettleContract
from toolchain.data.workers.arrays import check_arrays
from toolchain.data.workers.contract import settle_contract
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.images import check, decode
from toolchain.data.workers.inventory import check_images
from toolchain.data.workers.samples import make_samples
from toolchain.errors import BuildError
from toolchain.records.contract import Contract, Input, Picture
from toolchain.records.source import Preprocessing, Signature, SourceInput

PICTURE = Picture(8, 4, "rgb", "stretch", 1.0, "nearest", False, "center", 114)
ORANGE = (255, 102, 0)


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.new("L", (4, 2), 77), "gray.png", (77, 77, 77)),
        (Image.new("RGBA", (4, 2), (*ORANGE, 9)), "alpha.png", ORANGE),
        (Image.new("RGB", (4, 2), ORANGE).convert("P"), "palette.gif", ORANGE),
        (Image.new("RGB", (4, 2), ORANGE).convert("CMYK"), "print é.JPEG", ORANGE),
        (Image.new("I;16", (4, 2), 100 * 257), "deep.png", (100, 100, 100)),
        (Image.new("1", (4, 2), 1), "bits.tif", (255, 255, 255)),
    ],
)
def test_every_kind_of_image_becomes_rgb(tmp_path, image, name, expected):
    image.save(tmp_path / name)
    assert check(tmp_path / name, name)[:2] == (4, 2)
    assert decode(tmp_path / name, name).getpixel((1, 1)) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("name", ["turned.jpg", "turned.png", "turned.tif", "turned.webp"])
def test_exif_rotation(tmp_path, name):
    image = Image.new("RGB", (32, 16))
    exif = Image.Exif()
    image.paste(ORANGE, (0, 0, 16, 16))
    exif[274] = 6
    image.save(tmp_path / name, exif=exif)
    upright = decode(tmp_path / name, name)
    assert upright.size == check(tmp_path / name, name)[:2] == (16, 32)
    assert upright.getpixel((8, 4))[0] > 200 > upright.getpixel((8, 28))[0]


def test_cut_and_huge_images_are_refused_by_name(tmp_path):
    buffer = io.BytesIO()
    Image.effect_noise((99, 99), 50).save(buffer, "JPEG")
    (tmp_path / "cut").write_bytes(buffer.getvalue()[:-900])
    with pytest.raises(BuildError, match="cut is not a readable image"):
        check(tmp_path / "cut", "cut")
    header = b"IHDR" + struct.pack(">IIBBBBB", 10**5, 10**5, 8, 2, 0, 0, 0)
    (tmp_path / "huge").write_bytes(
        b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"
    )
    with pytest.raises(BuildError, match="huge is 100000 x 100000, over the limit"):
        check(tmp_path / "huge", "huge")


@pytest.mark.parametrize("shape", [(2, 4), (2, 4, 3)])
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_twelve_bits_in_a_sixteen_bit_file(out, name, shape):
    values = np.linspace(0, 4095, np.prod(shape)).astype(np.uint16).reshape(shape)
    files = {name: out / name}
    cv2.imwrite(str(out / name), values[..., ::-1] if values.ndim == 3 else values)
    for bits, message in ((None, "(?s)use only 12 bits.*Set `bits = 12`"), (10, "uses 12 bits, but")):
        with pytest.raises(BuildError, match=message):
            check_images(out, CheckImages(image=files, bits=bits))
    check_images(out, CheckImages(image=files, bits=12))
    (sample,) = json.loads((out / "index.json").read_text())["samples"]
    pixels = np.asarray(decode(out / name, name, sample["bits"]))
    assert np.array_equal(pixels, np.broadcast_to(np.atleast_3d(values / 4095 * 255).round(), (2, 4, 3)))


def test_resizing_and_colour():
    square = Image.new("RGB", (6, 6), ORANGE)
    assert to_pixels(np.asarray(square.convert("RGB")), replace(PICTURE, color="bgr")).shape == (4, 8, 3)
    assert to_pixels(np.asarray(square.convert("RGB")), replace(PICTURE, color="bgr"))[0, 0].tolist() == [0, 102, 255]
    assert to_pixels(np.asarray(square.convert("RGB")), replace(PICTURE, color="gray"))[0, 0].tolist() == [136]
    boxed = replace(PICTURE, resize="letterbox")
    assert to_pixels(np.asarray(square.convert("RGB")), boxed)[0, :, 0].tolist() == [114] * 2 + [255] * 4 + [114] * 2
    assert (
        to_pixels(np.asarray(square.convert("RGB")), replace(boxed, anchor="top-left"))[0, :, 0].tolist()
        == [255] * 4 + [114] * 4
    )
    rows = Image.fromarray(np.arange(16, dtype=np.uint8).repeat(16).reshape(16, 16)).convert("RGB")
    assert to_pixels(np.asarray(rows.convert("RGB")), replace(PICTURE, resize="crop", crop_fraction=0.5))[
        :, 0, 0
    ].tolist() == [6, 7, 8, 9]


@pytest.fixture
def folder(tmp_path):
    for name in ("b/two words.JPG", "a/é,1.png", "a/bare", "a/._é,1.png", "Thumbs.db", ".git/x.png", "notes.txt"):
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (30, 20)).save(tmp_path / "set" / name, "PNG")
    (tmp_path / "set/b/loop").symlink_to("..")
    return tmp_path / "set"


def test_a_folder_gives_its_images_and_no_litter(folder):
    assert list(listing.usable(listing.walk(folder), "", anything=False)) == ["a/bare", "a/é,1.png", "b/two words.JPG"]


@pytest.mark.parametrize(
    "text",
    [
        "b/two words.JPG\na/é,1.png",
        "\ufeff# mine\r\n\r\nb\\two words.JPG  \r\n.\\a\\é,1.png\r\n",
        'Pictures\nfile;label\nb/two words.JPG;1\n"a/é,1.png";2\n;\n',
        "B/Two Words.jpg 3\na/e\u0301,1.png 4",
        "{folder}/b/two words.JPG\nset/a/é,1.png",
    ],
)
def test_lists_however_they_are_saved(folder, text):
    (folder / "list.txt").write_bytes(text.format(folder=folder).encode())
    entries = read_list(folder / "list.txt", "list.txt", FileFinder([folder, folder.parent])).entries
    assert list(listing.named_from_common_folder(entries)) == ["b/two words.JPG", "a/é,1.png"]


def test_a_list_never_shrinks_silently(folder):
    (folder / "list.txt").write_text("a/bare\n\na/gone.png\n")
    with pytest.raises(BuildError, match=r"list\.txt, line 3: there is no file 'a/gone\.png'"):
        read_list(folder / "list.txt", "list.txt", FileFinder([folder]))


@pytest.mark.parametrize("line", ["my b.png", "gone.png b.png", "gone.png,b.png"])
def test_no_other_cell_stands_in_for_a_missing_file(tmp_path, line):
    (tmp_path / "b.png").touch()
    (tmp_path / "list.txt").write_text(line)
    with pytest.raises(BuildError, match="line 1: there is no file"):
        read_list(tmp_path / "list.txt", "list.txt", FileFinder([tmp_path]))


def test_a_subset_is_seeded_and_steady():
    names = [f"{number}.jpg" for number in range(100)]
    chosen = listing.subset(names, 10, 0)
    assert len(chosen) == 10 and chosen != listing.subset(names, 10, 1)
    assert len(set(chosen) - set(listing.subset([*names, "new.jpg"], 10, 0))) <= 1


IMAGE = Input("x", [1, 3, 4, 8], "float32", False, PICTURE, 1 / 255, (0.5,) * 3, (0.25,) * 3)
PIXELS = np.random.default_rng(0).integers(0, 256, (5, 4, 8, 3), np.uint8)
NORMALISED = ((PIXELS / 255 - 0.5) / 0.25).transpose(0, 3, 1, 2)


def fed(out, specs, *, limit=None, **arrays):
    files = {"a.npz": out.parent / "a.npz"}
    np.savez_compressed(files["a.npz"], **arrays)
    check_arrays(out, CheckArrays(array=files, stacked=True, limit=limit))
    make_samples(out, MakeSamples(image=files, index=out / "index.json", inputs=specs))
    return list(Feed(out / "samples.bin", Contract(specs, [])))


@pytest.mark.parametrize(
    "array", [PIXELS, PIXELS.transpose(0, 3, 1, 2), np.asfortranarray(PIXELS), NORMALISED, NORMALISED[:, None]]
)
def test_arrays_of_images_are_normalised_exactly_once(out, array):
    samples = fed(out, [IMAGE], pictures=array, y=np.arange(5))
    np.testing.assert_allclose(np.concatenate([each["x"] for each in samples]), NORMALISED, atol=1e-5)


def test_floats_that_would_be_normalised_twice_or_never_are_refused(out):
    with pytest.raises(BuildError, match="do not make from pixels"):
        fed(out, [IMAGE], x=PIXELS.astype(float))
    with pytest.raises(BuildError, match="do not make from pixels"):
        fed(out, [replace(IMAGE, scale=1.0, mean=(0.0,), std=(1.0,))], x=PIXELS / 255)


def test_several_inputs_that_are_not_images(out):
    specs = [Input("a", [1, 2], "float32", False), Input("b:0", [1, 1], "int64", False)]
    samples = fed(out, specs, limit=3, b=np.arange(5), a=np.arange(10).reshape(5, 2))
    assert len(samples) == 3 and all(each["a"][0, 0] == 2 * each["b:0"][0, 0] for each in samples)
    for arrays, message in [
        ({"a": np.zeros((5, 3)), "b": np.zeros(5)}, "a sample has shape"),
        ({"a": np.zeros((5, 2)), "b": np.zeros(4)}, "differ in length"),
        ({"a": np.zeros((5, 2))}, "no array named 'b:0'"),
        ({"a": np.array([{}])}, "Python objects"),
        ({"a": np.full((1, 2), np.nan)}, "row 0 holds NaN"),
    ]:
        with pytest.raises(BuildError, match=message):
            fed(out, specs, **arrays)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"preset": "caffe"}, [0 - 103.939, 102 - 116.779, 255 - 123.68]),
        ({"preset": "tf"}, [1, -0.2, -1]),
        ({"preset": "torch"}, [0.515 / 0.229, (0.4 - 0.456) / 0.224, -0.406 / 0.225]),
        ({"preset": "unit", "mean": [1]}, [0, -0.6, -1]),
        ({"preset": None}, [510, 204, 0]),
    ],
)
def test_the_user_overrules_a_preset_and_a_preset_the_source(out, settings, expected):
    spec = SourceInput("x", [1, 3, 4, 8], "float32", False, [1, 3, 4, 8], None)
    Signature([spec], [], {}, 0, 0, False, 1, Preprocessing(scale=2)).write(out / "s.json")
    chosen = InputSettings(**settings).preprocessing
    settle_contract(
        out, SettleContract(model="m", signature=out / "s.json", chosen=chosen, anchor="center", kinds=["images"])
    )
    contract = Contract.read(out / "contract.json")
    files = {"a.png": out / "a.png"}
    Image.new("RGB", (9, 9), ORANGE).save(files["a.png"])
    check_images(out, CheckImages(image=files))
    make_samples(out, MakeSamples(image=files, index=out / "index.json", inputs=contract.inputs))
    (sample,) = Feed(out / "samples.bin", contract)
    assert sample["x"][0, :, 0, 0] == pytest.approx(expected, abs=1e-4)


def test_a_file_name_that_is_not_utf8(tmp_path, out):
    path = tmp_path / os.fsdecode(b"caf\xe9.png")
    Image.new("RGB", (3, 2)).save(path)
    (tmp_path / "list.txt").write_bytes(b"caf\xe9.png\n")
    assert read_list(tmp_path / "list.txt", "list.txt", FileFinder([tmp_path])).entries == [path]
    assert check_images(out, CheckImages(image={path.name: path}, crops=2)) == "1 images, 2 crops"


def test_a_list_reads_each_folder_once(tmp_path, monkeypatch):
    paths = [tmp_path / f"{number}.jpg" for number in range(200)]
    for path in paths:
        path.touch()
    title = "x" * 300 + "\\"  # too long for a file's name
    (tmp_path / "list.txt").write_text("\n".join([title, *(f"7,{path.name.upper()}" for path in paths)]))
    compared = []
    folded = finding.folded
    monkeypatch.setattr(finding, "folded", lambda name: compared.append(name) or folded(name))
    assert read_list(tmp_path / "list.txt", "list.txt", FileFinder([tmp_path])).entries == paths
    assert len(compared) < 10 * len(paths)


def test_pipes_are_passed_over_and_broken_links_refused(folder):
    os.mkfifo(folder / "pipe")
    assert "pipe" not in listing.walk(folder)
    (folder / "gone").symlink_to("nowhere")
    with pytest.raises(BuildError, match="gone is a link to nothing"):
        listing.walk(folder)
