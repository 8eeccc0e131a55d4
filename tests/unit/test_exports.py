"""Labels as annotation tools and data frames write them. Each gives the plain file's result, or names the cause."""

import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from kit.labels import COCO, NAMES, labels
from toolchain.data.workers.labels.class_files import class_entries
from toolchain.data.workers.labels.per_image import from_text
from toolchain.errors import BuildError

DOG = [40, 10, 20, 30, 1, False]
(ANNOTATION,) = COCO["annotations"]


def boxes(out, files, **more):
    return labels(out, files, task="detection", **more)


def names_in(out):
    return json.loads((out / "labels.json").read_text())["names"]


def coco(annotation=None, **parts):
    return {"a.json": json.dumps(COCO | {"annotations": [ANNOTATION | (annotation or {})]} | parts)}


def test_roboflows_first_category_is_no_class(out):
    categories = [
        {"id": number, "name": name, "supercategory": "dog" if number else "none"}
        for number, name in enumerate(["dog", "cat", "dog"])
    ]
    files = coco({"category_id": 2}, categories=categories)
    assert boxes(out, files) == [[], [DOG], []] and names_in(out) == ["cat", "dog"]
    assert boxes(out, files, offset=-1)[1] == boxes(out, files, classes="cat\ndog")[1] == [DOG]
    flat = [{"id": number, "name": name, "supercategory": "none"} for number, name in enumerate(["cat", "dog"])]
    assert boxes(out, coco({"category_id": 1}, categories=flat))[1] == [DOG]


def test_cvats_masks_are_no_crowds_and_its_boxes_turn(out):
    painted = {"iscrowd": 1, "segmentation": {"counts": [], "size": [50, 100]}}
    assert boxes(out, coco(painted))[1][0][5] is True
    assert boxes(out, coco(painted | {"attributes": {"occluded": False}}))[1] == [DOG]
    turned = {"bbox": [35, 15, 30, 20], "attributes": {"occluded": False, "rotation": 90.0}}
    assert boxes(out, coco(turned))[1][0] == pytest.approx(DOG)


@pytest.mark.parametrize("classes", [None, "cat\nNone"])
def test_a_category_without_a_name(out, classes):
    files = coco(categories=[{"id": 3, "name": "cat"}, {"id": 90, "name": None}])
    with pytest.raises(BuildError, match="no name for the category 90"):
        boxes(out, files, classes=classes)


def voc(*objects):
    corners = "<xmin>40</xmin><ymin>10.0</ymin><xmax>60</xmax><ymax>40</ymax>"
    drawn = (
        f"<object><part><name>paw</name></part><name>{name}</name>{more}<bndbox>{corners}</bndbox></object>"
        for name, more in objects
    )
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotation>{"".join(drawn)}</annotation>'


def test_pascal_voc(out):
    files = {"Annotations/a 1.xml": voc(("cat", "<difficult>1</difficult>")), "Annotations/b.xml": voc(("dog", ""))}
    files |= {"Annotations/é.xml": voc(), "ImageSets/Main/val.txt": "b"}
    names = ["a 1.jpg", "b.jpg", "é.png"]
    assert boxes(out, files, names=names, classes="cat\ndog") == [[[40, 10, 20, 30, 0, True]], [DOG], []]


@pytest.mark.parametrize(
    "shape",
    ['<box label="dog" xtl="40.0" ytl="10" xbr="60" ybr="40"/>', '<polygon label="dog" points="40,10;60,10;50,40"/>'],
)
def test_cvats_own_xml(out, shape):
    meta = "<meta><job><labels><label><name>zebra</name></label><label><name>dog</name></label></labels></job></meta>"
    images = "".join(f'<image name="{name}">{shape * (name == NAMES[1])}</image>' for name in NAMES)
    assert boxes(out, {"annotations.xml": f"<annotations>{meta}{images}</annotations>"}) == [[], [DOG], []]
    assert names_in(out) == ["zebra", "dog"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (coco({"bbox": [40, None, 20, 30]}), r"in annotation 1, the bbox is \[40, null, 20, 30\]"),
        (coco({"bbox": None}), "in annotation 1, the bbox is null"),
        (coco(images=[{"id": 8, "file_name": None}]), "image 1 lacks an `id` or a `file_name`"),
        ({"a.json": '[{"annotations": [{"result": [{"from_name": "label"}]}]}]'}, "is Label Studio's own JSON"),
        ({"b.json": '{"shapes": [], "imagePath": "b.jpg"}'}, "is LabelMe's JSON"),
        ({"a.json": "[" * 100_000}, "nested too deeply"),
        ({"b.xml": voc(("dog", ""))[:-4]}, "is not valid XML"),
        ({"b.xml": voc(("dog", "")).replace("60", "")}, "object 1 lacks"),
        ({"a.xml": "<annotations><track/></annotations>"}, "tracks of a video"),
    ],
)
def test_what_cannot_be_read_is_named(out, files, message):
    with pytest.raises(BuildError, match=message):
        boxes(out, files)


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(0, 99) | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["id", "rotation"]), inner),
    max_leaves=5,
)
FIELDS = [
    (part, key) for part, entries in COCO.items() for key in (*entries[0], "attributes", "supercategory", "width")
]


@given(st.sampled_from(FIELDS), JSON)
def test_any_value_in_coco_is_read_or_refused(tmp_path_factory, place, value):
    part, key = place
    try:
        found = boxes(tmp_path_factory.mktemp("coco"), coco(**{part: [COCO[part][0] | {key: value}, *COCO[part][1:]]}))
    except BuildError as error:
        assert "labels" in str(error) or "a.json" in str(error)
    else:
        assert all(np.isfinite(box).all() for each in found for box in each)


def yolo(rows):
    return {"b.txt": "".join(f"1 {' '.join(f'{value:g}' for value in row)}\n" for row in rows)}


@pytest.mark.parametrize("points", [4, 5, 17])
@pytest.mark.parametrize("flag", [None, 1, 2])
def test_a_pose_gives_its_box(out, points, flag):
    random = np.random.default_rng(points)
    sides = random.uniform(0.1, 0.9, (20, 2))
    centres = random.uniform(sides / 2, 1 - sides / 2)
    spots = centres[:, None] + sides[:, None] * random.uniform(-0.5, 0.5, (20, points, 2))
    spots = spots if flag is None else np.dstack([spots, np.full((20, points), flag)])
    found = boxes(out, yolo(np.hstack([centres, sides, spots.reshape(20, -1)])))[1]
    assert np.allclose(np.array(found)[:, :4], np.hstack([centres - sides / 2, sides]) * [100, 50, 100, 50], atol=0.01)


@given(st.integers(3, 12), st.floats(0.01, 0.25), st.floats(0.25, 0.75), st.floats(0.25, 0.75), st.floats(0, 7))
def test_a_polygon_is_not_taken_for_a_pose(tmp_path_factory, corners, radius, x, y, turn):
    angles = turn + np.arange(corners) * 2 * np.pi / corners
    points = np.transpose([x + radius * np.cos(angles), y + radius * np.sin(angles)])
    (found,) = boxes(tmp_path_factory.mktemp("yolo"), yolo([points.ravel()]))[1]
    assert np.allclose(found[:4], np.hstack([points.min(0), np.ptp(points, 0)]) * [100, 50, 100, 50], atol=0.01)


@pytest.mark.parametrize("heading", [",id,label", "Unnamed: 0,id,label", "index,photo,species", '"","id","label"'])
def test_the_index_of_a_data_frame_names_no_file(heading):
    text = heading + "\n" + "".join(f"{row},{35 - row},{(35 - row) % 3}\n" for row in range(36))
    found = from_text(text, "t", [f"{number}.png" for number in range(36)], ordered=False)
    assert {name: label for name, (label, _) in found.items()} == {f"{n}.png": str(n % 3) for n in range(36)}


def test_columns_of_numbers(out):
    names = ["0.png", "1.png", "2.png"]
    assert labels(out, {"l.csv": ",label\n2,0\n0,1\n1,2"}, names=names) == [1, 2, 0]
    assert labels(out, {"l.csv": "label,id\n2,0\n0,1\n1,2"}, names=names) == [2, 0, 1]
    with pytest.raises(BuildError, match="two columns that could name the files"):
        labels(out, {"l.csv": "nr,id,label\n0,2,1\n1,1,1\n2,0,0"}, names=names)


@pytest.mark.parametrize(
    "text",
    [
        "path: ../pets\ntrain: images/train\nnc: 2\nnames: ['no', \"007\"]\nroboflow:\n  version: 3\n",
        "names:\n  0: no  # a comment\n  1: 007\n",
        "names:\n- no\n- '007'\n",
        "# label:color_rgb:parts:actions\nno:0,0,0::\n007:250,50,83::\n",
        "Pixel Value, Class\n0, no\n1, 007\n",
    ],
)
def test_files_of_classes(text):
    assert class_entries(text, "classes") == {0: "no", 1: "007"}


@pytest.mark.parametrize(
    ("text", "title"), [("nc: 2", "data.yaml"), ("names: [a", "c"), ("[" * 100_000, "c")], ids=range(3)
)
def test_bad_files_of_classes(text, title):
    with pytest.raises(BuildError, match=r"is not (a list of classes|valid YAML)"):
        class_entries(text, title)


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("行人 汽车 自行车", "gbk"),
        ("行人 汽車 腳踏車", "big5"),
        ("ねこ いぬ 自転車", "cp932"),
        ("고양이 개 자전거", "cp949"),
        ("кошка собака птица", "cp1251"),
        ("kočka pes žába", "cp1250"),
        ("café bière thé", "cp1252"),
        ("猫 狗 鸟", "utf-16"),
    ],
)
def test_class_names_are_never_released_from_a_guessed_encoding(out, names, encoding):
    listed = names.split()
    files = {"l.txt": "\n".join(listed[::-1]).encode(encoding)}
    assert labels(out, files, classes="\r\n".join(listed)) == [2, 1, 0]  # `classes` bears the guess out
    for classes in (None, "\r\n".join(listed).encode(encoding)):
        if encoding == "utf-16":
            assert sorted(labels(out, files, classes=classes)) == [0, 1, 2]
            continue
        with pytest.raises(BuildError, match="is not in UTF-8, so it is only a guess"):
            labels(out, files, classes=classes)


TRUTH = np.repeat([0, 1, 2, 255], 25).astype(np.uint8) * np.ones((50, 1), np.uint8)
BINARY = (TRUTH == 1).astype(np.uint8)
LEGEND = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:250,50,83::\ndog:51,221,255::\n"


def coloured(mask, *colours):
    table = np.zeros((256, 3), np.uint8)
    table[[1, 2, 255][: len(colours)]] = colours
    return Image.fromarray(table[mask])


def indexed(mask, palette):
    image = Image.frombytes("P", (100, 50), mask.tobytes())
    image.putpalette(palette)
    return image


def masks(out, *images, beside=None, **more):
    """As the metric reads them."""
    files = dict(beside or {})
    for number, image in enumerate(images):
        image.save(data := io.BytesIO(), "PNG")
        files[f"SegmentationClass/{number}.png"] = files[f"SegmentationObject/{number}.png"] = data.getvalue()
    found = labels(out, files, task="segmentation", names=[f"{number}.jpg" for number in range(len(images))], **more)
    return [np.asarray(Image.open(out / "masks" / name if (out / "masks").exists() else out / name)) for name in found]


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        (Image.fromarray(TRUTH), TRUTH),
        (Image.fromarray(TRUTH).convert("RGBA"), TRUTH),
        (Image.fromarray(TRUTH.astype(np.uint16)), TRUTH),
        (indexed(TRUTH, [value * 7 % 256 for value in range(768)]), TRUTH),
        (coloured(TRUTH, (128, 0, 0), (0, 128, 0), (224, 224, 192)), TRUTH),
        (Image.fromarray(BINARY * 255), BINARY),
        (Image.fromarray(BINARY * 255).convert("RGB"), BINARY),
        (Image.fromarray(BINARY * 255).convert("P"), BINARY),
        (Image.fromarray(BINARY.astype(np.uint16) * 65535), BINARY),
        (Image.fromarray(BINARY.astype(bool)), BINARY),
        (Image.fromarray(np.where(BINARY, 255 - np.arange(100) % 9, np.arange(100) % 5).astype(np.uint8)), BINARY),
        (coloured(BINARY, (250, 50, 83)), BINARY),
    ],
)
def test_masks_come_to_hold_class_numbers(out, warnings, image, expected):
    assert np.array_equal(masks(out, image)[0], expected) and not warnings


def test_all_masks_decide_what_each_means(out):
    unlabelled = BINARY * 255
    assert np.array_equal(masks(out, Image.fromarray(unlabelled), Image.fromarray(TRUTH))[0], unlabelled)
    shrunk = indexed(BINARY, [0, 0, 0, 128, 0, 0]), indexed(BINARY, [0, 0, 0, 0, 128, 0])
    assert np.array_equal(masks(out, *shrunk), [BINARY, 2 * BINARY])


def test_cvats_colours(out):
    truth = TRUTH % 255
    image = coloured(truth, (250, 50, 83), (51, 221, 255))
    beside = {"labelmap.txt": LEGEND}
    with pytest.raises(BuildError, match=r"(?s)0\.png has the colour \(51, 221, 255\).*labelmap\.txt"):
        masks(out, image)
    assert np.array_equal(masks(out, image, beside=beside)[0], truth) and names_in(out) == ["background", "cat", "dog"]
    assert np.array_equal(masks(out, image, classes=LEGEND)[0], truth)
    assert np.array_equal(masks(out, image, beside=beside, classes="dog\ncat\nbackground")[0], 2 - truth)


def test_gray_levels_are_not_taken_for_classes(out):
    image = Image.fromarray(np.minimum(TRUTH.astype(int) * 128, 255).astype(np.uint8))
    with pytest.raises(BuildError, match=r"0\.png and the other masks hold 0, 128, 255, which look like gray levels"):
        masks(out, image)
    legend = "ground:0,0,0::\nroad:128,128,128::\nsky:255,255,255::\n"
    assert np.array_equal(masks(out, image, beside={"labelmap.txt": legend})[0], TRUTH.clip(max=2))
