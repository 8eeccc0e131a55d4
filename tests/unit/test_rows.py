"""Samples that are rows of files: how they are listed, labelled, held apart and fed to each input."""

import random

import numpy as np
import pytest
from PIL import Image

from toolchain.board.rows import ArrayInput, PictureInput, by_input
from toolchain.board.tensors import prepare
from toolchain.config.feed import settings_by_input
from toolchain.config.schema import Model
from toolchain.data import listing
from toolchain.data.columns import Wanting, assign
from toolchain.data.finding import AddressFinder, FileFinder
from toolchain.data.lists import read_list
from toolchain.data.pictures.requests import KeepApart
from toolchain.data.pictures.workers.division import keep_apart
from toolchain.data.requests import CheckFiles, MakeSamples, ReadLabels, SettleContract
from toolchain.data.rows import in_rows, parallel_rows
from toolchain.data.workers.contract import settle_contract
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.file_index import check_files
from toolchain.data.workers.labels.reading import read_labels
from toolchain.data.workers.samples import make_samples
from toolchain.errors import BuildError
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract, nhwc
from toolchain.records.dataset import Column, DatasetIndex, Labels, Sample, SampleFile
from toolchain.records.source import Preprocessing, Signature, SourceInput
from toolchain.sources.shapes import PictureShape, Shapes
from toolchain.targets.workers.artifact import input_specs

PAIRS = [("l/a 1.png", "r/a 1.npy"), ("l/b.png", "r/b.npy")]


def listed(folder, text, files, **options):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "list.txt").write_bytes(text.encode())
    found = read_list(folder / "list.txt", "list.txt", FileFinder([folder]), **options)
    return found.headings, [tuple(str(each.relative_to(folder)) for each in row) for row in found.rows]


@pytest.mark.parametrize(
    ("text", "headings"),
    [
        ("l/a 1.png r/a 1.npy\nl/b.png r/b.npy\n", [None, None]),
        ("l\\a 1.png   r\\a 1.npy  7\r\nl\\b.png r\\b.npy 8\r\n\r\n", [None, None]),
        ('left right\n"l/a 1.png" "r/a 1.npy"\nl/b.png r/b.npy', ["left", "right"]),
        ("\ufeffSet 3\n,left,label,right\n0,l/a 1.png,cat,r/a 1.npy\n1,l/b.png,dog,r/b.npy\n", ["left", "right"]),
        ("label;x;y\ncat;L/A 1.PNG;r/a 1.npy\n#dog;l/c.png;r/c.npy\ndog;l/b.png;r/b.npy\n", ["x", "y"]),
        ("l/a 1.png\ta 1.png\tr/a 1.npy\tcat\nl/b.png\tb.png\tr/b.npy\tsee x.png\n", [None, None]),
    ],
)
def test_a_list_gives_its_columns_of_files_and_no_others(tmp_path, text, headings):
    assert listed(tmp_path, text, ["cat", *PAIRS[0], *PAIRS[1]]) == (headings, PAIRS)


@pytest.mark.parametrize("seed", range(20))
def test_any_list_is_read_back(tmp_path, seed):
    dice = random.Random(seed)
    separator = dice.choice([" ", "\t", ",", ";", "|", ", "])
    endings = dice.choices([".png", ".JPG", ".npy", ".wav"], k=dice.randint(1, 4))
    stems = [dice.choice(["{}", "shot {}", "é.{}", "a-{}_b c"]).format(number) for number in range(6)]
    rows = [tuple(f"{at}/{stem}{ending}" for at, ending in enumerate(endings)) for stem in stems]
    label = dice.choice([[], ["3"], ["cat"]])
    text = dice.choice(["\n", "\r\n"]).join(separator.join([*row, *label]) for row in rows)
    assert listed(tmp_path, text, [file for row in rows for file in row])[1] == rows


@pytest.mark.parametrize("row", [("a.bin", "b.bin", "c.bin"), ("left/a.png", "a.png")])
def test_no_column_is_lost_for_its_ending_or_its_name(tmp_path, row):
    assert listed(tmp_path, " ".join(row), row)[1] == [row]


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("address", ["https://host/w_3,h_2/a.jpg", "https://host/get/17", "photos/a.jpg"])
def test_an_address_is_parted_from_its_label_and_nowhere_else(tmp_path, address, separator):
    written = f'"{address}"' if separator in address else address
    (tmp_path / "list.txt").write_text(f"{written}{separator}3")
    found = read_list(tmp_path / "list.txt", "list.txt", AddressFinder("https://host/list.txt"))
    assert found.entries == [address.replace("photos", "https://host/photos")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.png b.png\nb.png gone.png", "line 2: there is no file 'gone.png'"),
        ("a.png r/a.png\nb.png r/b.png", "line 1: there is no file 'r/a.png'"),
        ("x.png y.png", "line 1: there is no file 'x.png'"),
        ("a.png b.png\nb.png c.png\nc.png", "line 3 has no file in column 2"),
        ("a.png\nb.png\nc.png a.png", "line 3 names more files than the other lines"),
    ],
)
def test_a_row_that_is_not_whole_is_refused(tmp_path, text, message):
    with pytest.raises(BuildError, match=message):
        listed(tmp_path, text, ["a.png", "b.png", "c.png"])


@pytest.mark.parametrize(
    ("columns", "row"),
    [
        (["left", "right"], ("Left/{}.png", "right/{}.jpg")),
        (["cam/0", "cam/1"], ("day{}/cam/0/x.png", "day{}/cam/1/x.png")),
        (["im0", "im1"], ("{}/im0.png", "{}/im1.png")),
        (["left", "right"], ("left/{}_left.png", "right/{}_right.png")),
        (["png", "wav"], ("{}.png", "{}.wav")),
    ],
)
def test_parallel_files_are_matched_by_stem(columns, row):
    rows = [tuple(each.format(number) for each in row) for number in range(3)]
    names = sorted(["truth/0.pgm", *(file for each in rows for file in each)])
    assert parallel_rows(names, columns, "The dataset") == rows
    with pytest.raises(BuildError, match=f"no file in '{columns[0]}' to go with {rows[1][1]}"):
        parallel_rows([name for name in names if name != rows[1][0]], columns, "The dataset")


def assigned(inputs, headings, **named):
    wanting = [Wanting(name=name, front_end="picture", column=named.get(name)) for name in inputs]
    places = assign(wanting, [Column(name=each, kind="images") for each in headings], "The dataset")
    return [places[name] for name in inputs]


def test_an_input_takes_the_column_of_its_name_and_else_that_in_its_place():
    assert assigned(["left:0", "right:0"], ["Right", "Left"]) == [1, 0]
    assert assigned(["imageLeft", "imageRight"], ["right", "left"]) == [1, 0]
    assert assigned(["image", "image_2"], ["image_2", "image"]) == [1, 0]
    assert assigned(["a", "mask", "b"], ["mask", "x", "y"]) == [1, 0, 2]
    assert assigned(["a", "b"], [None, None]) == [0, 1]
    assert assigned(["a"], ["x", "y"], a="y") == [1]
    assert assigned(["a"], [None, None]) == [0]
    assert assigned(["image"], ["mask", "image"]) == [1]
    with pytest.raises(BuildError, match="has 3 files for each sample, but the model takes 2: a, b"):
        assigned(["a", "b"], ["a", "b", "c"])
    with pytest.raises(BuildError, match=r"(?s)no column 'rigth'.*Did you mean 'right'"):
        assigned(["a", "b"], ["left", "right"], b="rigth")


class Rows:
    """A dataset of rows, taken through the steps that a build runs."""

    def __init__(self, folder, rows, headings=(None, None), **options):
        self.folder = folder
        for row in rows:
            for name, value in row.items():
                path = folder / "data" / name
                path.parent.mkdir(parents=True, exist_ok=True)
                if name.endswith(".npy"):
                    np.save(path, value)
                else:
                    Image.fromarray(value).save(path)
        self.found = in_rows(listing.walk(folder / "data"), headings, list(map(tuple, rows)), has_loader=False)
        check_files(
            folder, CheckFiles(file=self.found.files, columns=self.found.columns, rows=self.found.rows, **options)
        )
        self.index = DatasetIndex.read(folder / DatasetIndex.FILE)

    def contract(self, shapes, *, channels_last=(), has_places=False, **table):
        inputs = [
            SourceInput(
                name=name,
                shape=shape,
                dtype="float32",
                channels_last=name in channels_last,
                source_shape=nhwc(shape) if name in channels_last else shape,
                declared=None,
            )
            for name, shape in shapes.items()
        ]
        signature = Signature(
            inputs=inputs,
            outputs=[],
            operators={},
            parameters=0,
            macs=0,
            quantized=False,
            float_mac_share=1,
            preprocessing=Preprocessing(),
        )
        signature.save(self.folder)
        model = Model(source="net.onnx", **table)
        request = SettleContract(
            model="net",
            signature=self.folder / Signature.FILE,
            chosen=model.input.preprocessing,
            feed=settings_by_input(model.feed),
            anchor="center",
            kinds=[],
            columns={"pairs": self.index.columns},
            has_places=has_places,
        )
        settle_contract(self.folder, request)
        return Contract.read(self.folder / Contract.FILE)

    def fed(self, contract):
        request = MakeSamples(image=self.found.files, index=self.folder / DatasetIndex.FILE, inputs=contract.inputs)
        make_samples(self.folder, request)
        return list(Feed(self.folder / "samples.bin", contract))

    def labels(self, text):
        (self.folder / "labels.txt").write_text(text)
        request = ReadLabels(
            reader=Symbol("toolchain.data.workers.labels.reading:read_class_numbers"),
            label={"labels.txt": self.folder / "labels.txt"},
            classes={},
            index=self.folder / DatasetIndex.FILE,
            title="labels.txt",
            names=self.found.leading_files,
            rows=dict(self.found.rows),
            ordered=True,
            pattern=None,
            offset=0,
            with_samples=False,
            whole_images=False,
        )
        read_labels(self.folder, request)
        return Labels.read(self.folder / Labels.FILE).labels


def flat(colour, size=(6, 8)):
    return np.full((*size, 3), colour, np.uint8)


def test_each_picture_has_its_own_size_and_values(tmp_path):
    rows = Rows(tmp_path, [{"t.png": flat(51), "c.png": flat((255, 0, 102))}], ["thermal", "colour"])
    shapes = {"colour": [1, 3, 4, 6], "thermal": [1, 1, 2, 2]}
    contract = rows.contract(shapes, input={"preset": "unit", "color": "bgr"}, feed={"thermal": {"preset": "tf"}})
    (sample,) = rows.fed(contract)
    assert {name: list(each.shape) for name, each in sample.items()} == shapes
    assert sample["colour"][0, :, 0, 0] == pytest.approx([0.4, 0, 1])
    assert sample["thermal"] == pytest.approx(-0.6)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("source_layout", [True, False])
def test_an_array_beside_a_picture_keeps_the_layout_that_the_user_knows(tmp_path, channels, source_layout):
    array = np.random.default_rng(0).normal(size=(4, 4, channels)).astype(np.float32)
    rows = Rows(tmp_path, [{"a.png": flat(9), "a.npy": array}])
    contract = rows.contract(
        {"x": [1, 3, 2, 2], "map": [1, channels, 4, 4]}, channels_last=["map"], input={"preset": "raw"}
    )
    (sample,) = rows.fed(contract)
    assert contract.inputs[1].front_end == "array"
    np.testing.assert_array_equal(sample["map"][0], array.transpose(2, 0, 1))

    # A bundle makes the same of the files, whichever layout its compiled file has.
    picture, values = (each.to_json() for each in input_specs(contract, source_layout=source_layout))
    files = by_input(["x", "map"], [tmp_path / "data/a.png", tmp_path / "data/a.npy"])
    pictures = PictureInput(picture)
    read = {"x": pictures.values(pictures.read(files["x"])), "map": ArrayInput(values).read(files["map"])}
    pixels, laid_out = prepare({"inputs": [picture, values]}, read)
    np.testing.assert_array_equal(pixels, sample["x"])
    np.testing.assert_array_equal(laid_out, array[None] if source_layout else sample["map"])


def test_bytes_are_a_picture_unless_an_empty_table_says_otherwise(tmp_path):
    rows = Rows(tmp_path, [{"a.png": flat(9), "a.npy": np.ones((4, 4), np.uint8)}])
    shapes = {"x": [1, 3, 2, 2], "mask": [1, 1, 4, 4]}
    (sample,) = rows.fed(rows.contract(shapes, input={"preset": "unit"}))
    assert sample["mask"] == pytest.approx(1 / 255)
    (sample,) = rows.fed(rows.contract(shapes, input={"preset": "unit"}, feed={"mask": {}}))
    assert sample["mask"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"feed": {"rigth": {}}}, "feed names 'rigth', which is no input. Did you mean 'right'"),
        ({"feed": {"left": {"preset": "tf"}, "right": {"preset": "tf"}}}, "are both for the same picture"),
        ({"feed": {"right": {}}}, "has image files for the input 'right', but its table .* is for an array"),
        ({"has_places": True}, "first image of each row.*feeds 'right', and not 'left'"),
    ],
)
def test_tables_that_do_not_fit_the_rows_are_refused(tmp_path, table, message):
    rows = Rows(tmp_path, [{"a.png": flat(1), "b.png": flat(2)}], ["right", "left"])
    with pytest.raises(BuildError, match=f"(?s){message}"):
        rows.contract({"left": [1, 3, 2, 2], "right": [1, 3, 2, 2]}, input={"preset": "unit"}, **table)


def test_the_keys_of_two_front_ends_are_refused():
    with pytest.raises(ValueError, match="`rate` is for sound, but `resize` is for a picture"):
        Model(source="net.onnx", feed={"x": {"rate": 16000, "resize": "crop"}})


def test_each_table_closes_its_own_input():
    shapes = Shapes(size=(64, 96), pictures={"heat": PictureShape(size=(8, 12), gray=True)}, arrays=("mel",))
    assert shapes.close("colour", [None, 3, None, None]) == [1, 3, 64, 96]
    assert shapes.close("heat:0", [None, None, None, None], "nhwc") == [1, 8, 12, 1]
    assert shapes.close("mel", [None, 1, 40, 100]) == [1, 1, 40, 100]


def test_a_crop_is_the_same_part_of_each_picture(tmp_path):
    small = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    rows = Rows(tmp_path, [{"small.png": small, "large.png": small.repeat(2, 0).repeat(2, 1)}], crops=4)
    contract = rows.contract({"a": [1, 3, 1, 1], "b": [1, 3, 1, 1]}, input={"preset": "raw", "antialias": True})
    samples = rows.fed(contract)
    assert len({each["a"].tobytes() for each in samples}) == 4
    for each in samples:
        np.testing.assert_allclose(each["a"], each["b"], atol=1)


@pytest.mark.parametrize(
    "text",
    [
        "a.png b.png 1\nb.png c.png 0\na.png c.png 2",
        "same,second,first\n2,c.png,a.png\n1,b.png,a.png\n0,c.png,b.png",
        "1\n0\n2",
    ],
)
def test_rows_that_share_their_first_picture_have_labels_of_their_own(tmp_path, text):
    pictures = {"a.png": flat(1), "b.png": flat(2), "c.png": flat(3)}
    rows = Rows(tmp_path, [{f"{name}.png": pictures[f"{name}.png"] for name in pair} for pair in ("ab", "bc", "ac")])
    assert rows.labels(text) == [1, 0, 2]
    assert rows.labels("b.png,5\na.png,4") == [4, 5, 4]


def divided(folder, rows):
    """Returns the rows that calibrate, and the samples that validate. Each file is named by its content."""
    samples = [
        Sample(
            name=" ".join(row),
            file=row[0],
            sha256=" ".join(row),
            row=tuple(SampleFile(file=name, sha256=name) for name in row),
        )
        for row in rows
    ]
    DatasetIndex(kind="rows", samples=samples, columns=[Column(name=None, kind="arrays")] * 2).save(folder)
    keep_apart(
        folder, KeepApart(indexes={"calibration": folder / "index.json"}, images={}, datasets={"calibration": "d"})
    )
    return [DatasetIndex.read(folder / f"{use}.json").samples for use in ("calibration", "validation")]


def files_of(samples):
    return {file.file for each in samples for file in each.files}


@pytest.mark.parametrize("seed", range(5))
def test_no_file_both_calibrates_and_validates(tmp_path, seed):
    dice = random.Random(seed)
    chain = [(f"frame{number}", f"frame{number + 1}") for number in range(60)]
    faces = [(f"face{dice.randrange(80)}", f"face{dice.randrange(80)}") for _ in range(80)]
    for rows in (chain, faces):
        calibration, validation = divided(tmp_path, list(dict.fromkeys(rows)))
        assert len(calibration) >= 10
        assert len(validation) >= 10
        assert files_of(calibration).isdisjoint(files_of(validation))


def test_a_prompt_in_every_row_joins_none_and_a_reversed_pair_counts_once(tmp_path):
    calibration, validation = divided(tmp_path, [("prompt", f"picture{number}") for number in range(30)])
    assert (len(calibration), len({each.group for each in validation})) == (20, 10)
    pairs = [(f"l{number}", f"r{number}") for number in range(30)]
    calibration, validation = divided(tmp_path, pairs + [pair[::-1] for pair in pairs])
    assert (len(calibration), len(validation), len({each.group for each in validation})) == (40, 20, 10)
