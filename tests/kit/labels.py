import json

from toolchain.data.labels.arrays import as_text
from toolchain.data.labels.worker import read_labels

NAMES = ["cat/a 1.jpg", "dog/b.jpg", "dog/é.png"]
COCO = {
    "images": [{"id": 7 + number, "file_name": name.partition("/")[2]} for number, name in enumerate(NAMES)],
    "categories": [{"id": 90, "name": "dog"}, {"id": 3, "name": "cat"}],
    "annotations": [{"image_id": 8, "category_id": 90, "bbox": [40, 10, 20, 30], "iscrowd": 0}],
}


def labels(out, files, *, task="classification", names=NAMES, classes=None, pattern=None, offset=0, mixed=False):
    def written(contents):
        for name, text in contents.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return {name: out / name for name in contents}

    samples = [{"name": name, "width": 100, "height": 50} for name in names]
    (out / "index.json").write_text(json.dumps({"samples": samples}))
    known = written({"classes": classes} if classes else {})
    given = written(files)
    as_text(out, {name: path for name, path in given.items() if name.endswith(".npy")})
    read_labels(
        out,
        given,
        known,
        out / "index.json",
        names,
        False,
        task,
        "labels",
        pattern,
        offset,
        mixed or not files,
    )
    return json.loads((out / "labels.json").read_text())["labels"]
