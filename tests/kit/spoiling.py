"""For each task, a seeded model's good outputs and ways to spoil them. A new task adds a `Subject` to SUBJECTS."""

import contextlib
import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from PIL import Image

from toolchain.data.workers.tensor_file import write_tensors
from toolchain.kinds.base import installed_kinds, reading_of
from toolchain.records.artifact import Artifact, Software
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract, Input, Output, Picture
from toolchain.records.dataset import DatasetIndex, Sample
from toolchain.records.files import EvalFiles, FileSet
from toolchain.records.reading import Scoring
from toolchain.validate.requests import ApplyGate, DoubtFloatModel, Limits, Storing
from toolchain.validate.workers.doubting import doubt_float_model
from toolchain.validate.workers.gate import apply_gate
from toolchain.validate.workers.stored import store_outputs

SIDE = 256
SAMPLES = 60
CLASSES = 6
RARE = 5
FEWER = 16  # samples, for the tasks that are slow to score
STRIDES = (8, 16, 32)
STARTS = np.cumsum([0, *((SIDE // stride) ** 2 for stride in STRIDES)])


@dataclass
class Subject:
    """Outputs have the samples along their first axis. The task reads `y`, and `head` is a second output."""

    task: str
    y: np.ndarray
    labels: list | None
    spoilers: dict[str, Callable] = field(default_factory=dict)  # each changes a copy of `y` in place
    decoder: str | None = None
    side: int = SIDE
    beside: dict[str, np.ndarray] = field(default_factory=dict)  # further outputs that the task reads
    settings: dict = field(default_factory=dict)

    @property
    def outputs(self):
        return {"y": self.y, "head": 300 + np.random.default_rng(1).normal(size=(len(self.y), 4))} | self.beside

    def spoiled(self, how):
        outputs = {name: value.copy() for name, value in self.outputs.items()}
        if how in ANY_TASK:
            ANY_TASK[how](outputs)
        else:
            self.spoilers[how](outputs["y"])
        return outputs

    def rounded(self):
        """Noise of a step, then 8 bits for each channel."""
        random = np.random.default_rng(2)
        outputs = {}
        for name, value in self.outputs.items():
            others = tuple(axis for axis in range(value.ndim) if axis != 1)
            step = np.ptp(value, axis=others, keepdims=True).clip(min=1e-9) / 255
            outputs[name] = (value / step + random.uniform(-1, 1, value.shape)).round() * step
        return outputs


def _set(values, where, to):
    values[where] = to


def _swap(values, a, b):
    values[:, [a, b]] = values[:, [b, a]]


def _scale(values, where, factor):
    values[where] *= factor


ANY_TASK = {
    "all NaN": lambda outputs: outputs["y"].fill(np.nan),
    "one NaN": lambda outputs: outputs["y"].put(7, np.nan),
    "one infinity": lambda outputs: outputs["head"].put(7, np.inf),
    "constant": lambda outputs: _set(outputs["y"], ..., outputs["y"].mean(0)),
    "the last sample's answer": lambda outputs: _set(outputs["y"], ..., np.roll(outputs["y"], 1, 0)),
    "one head lost": lambda outputs: outputs["head"].fill(300),
    "one head's channels swapped": lambda outputs: _swap(outputs["head"], 0, 1),
}


def _classes():
    """One class is so rare that losing it costs less than any `max_drop` that these tests set."""
    labels = np.arange(SAMPLES) % RARE
    labels[::15] = RARE
    return labels


def _logits():
    return np.random.default_rng(0).normal(0, 0.7, (SAMPLES, CLASSES)) + 5 * np.eye(CLASSES)[_classes()]


def _softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


OF_SCORES = {
    "scaled scores": lambda y: _scale(y, ..., 0.6),
    "shifted": lambda y: _set(y, ..., np.roll(y, 1, 1)),
    "swapped channels": lambda y: _swap(y, 0, RARE),
    "one class lost": lambda y: _set(y, np.s_[:, RARE], y.min()),
    "clipped": lambda y: np.minimum(y, y.max() / 3, out=y),
}


def logits():
    return Subject("classification", _logits(), _classes().tolist(), OF_SCORES)


def probabilities():
    softer = {"less confident": lambda y: _set(y, ..., _softmax(np.log(y) / 2))}
    return Subject("classification", _softmax(_logits()), _classes().tolist(), OF_SCORES | softer)


def sigmoids():
    """The rare class is never the best, and always present beside another."""
    labels = _classes() % RARE
    y = 1 / (1 + np.exp(2.5 - _logits() - 8 * np.eye(CLASSES)[labels]))
    return Subject("classification", y, labels.tolist(), OF_SCORES)


def class_numbers():
    spoilers = {"shifted": lambda y: _set(y, ..., y + 1), "one class lost": lambda y: _set(y, y == RARE, 0)}
    return Subject("classification", _classes()[:, None].astype(float), _classes().tolist(), spoilers)


def boxes():
    """A YOLOv8 table, with one object at each stride of each image."""
    random = np.random.default_rng(0)
    labels = []
    places = random.uniform(8, SIDE, (SAMPLES, 4, STARTS[-1]))
    faint = random.uniform(0, 0.001005, (SAMPLES, CLASSES, STARTS[-1]))  # some 40 an image pass mAP's least score
    y = np.concatenate([places, faint], 1)
    for table, label in zip(y, _classes().tolist(), strict=True):
        labels.append([])
        for level, (least, most) in enumerate(((18, 30), (40, 80), (100, 140))):
            size = random.uniform(least, most, 2)
            cell = random.integers(*STARTS[level : level + 2])
            corner = random.uniform(0, SIDE - size)
            kind = label if level == 1 else int(random.integers(RARE))
            table[:4, cell] = [*(corner + size / 2), *size]
            table[4 + kind, cell] = random.uniform(0.45, 0.95)
            labels[-1].append([*(corner + size * random.normal(0, 0.05, 2)), *size, kind, False])
    small = np.s_[:, 4:, : STARTS[1]]
    spoilers = {
        "scaled scores": lambda y: _scale(y, np.s_[:, 4:], 0.75),
        "scores near zero": lambda y: _scale(y, np.s_[:, 4:], 0.03),
        "raised scores": lambda y: _set(y, np.s_[:, 4:], np.where(y[:, 4:] > 0.1, 1, 0)),
        "shifted boxes": lambda y: _set(y, np.s_[:, 0], y[:, 0] + 5),
        "grown boxes": lambda y: _scale(y, np.s_[:, 2:4], 1.15),
        "swapped channels": lambda y: _swap(y, 2, 3),
        "swapped classes": lambda y: _swap(y, 4, 4 + RARE),
        "one class lost": lambda y: _set(y, np.s_[:, 4 + RARE], 0),
        "one stride lost": lambda y: _set(y, small, 0),
        "one stride clipped": lambda y: _set(y, small, y[small].clip(max=0.6)),
        "false boxes": lambda y: _set(y, np.s_[:, 4, STARTS[2] - 1], 0.4),
    }
    return Subject("detection", y, labels, spoilers, "yolov8")


def _extended(task, more, shape_of, spoilers, **others):
    """The first images of `boxes`, with `more` columns for each object, and labels with the shape of those."""
    plain = boxes()
    random = np.random.default_rng(3)
    tables = []
    labels = []
    for table in plain.y[:FEWER]:
        cells = np.flatnonzero(table[4:].max(0) > 0.1)
        extra = np.column_stack([more(table[:4, cell], random) for cell in cells])
        tables.append(np.vstack([table[:4], table[4:] * (table[4:] > 0.1), np.tile(extra[:, :1], table.shape[1])]))
        tables[-1][4 + CLASSES :, cells] = extra
        labels.append([])
        for box, column, cell in zip(table[:4, cells].T, extra.T, cells, strict=True):
            kind = int(table[4:, cell].argmax())
            labels[-1].append([*(box[:2] - box[2:] / 2), *box[2:], kind, False, shape_of(box, column)])
    lost = {"one stride lost": lambda y: _set(y, np.s_[:, 4 : 4 + CLASSES, : STARTS[1]], 0)}
    return Subject(task, np.array(tables), labels, spoilers | lost, "yolov8", settings={"classes": CLASSES}, **others)


def poses():
    def keypoints(box, random):
        return np.column_stack(
            [box[:2] + box[2:] * random.uniform(-0.5, 0.5, (4, 2)), random.uniform(0.7, 1, 4)]
        ).ravel()

    first = 4 + CLASSES
    spoilers = {
        "left and right swapped": lambda y: _set(
            y, np.s_[:, first : first + 6], np.roll(y[:, first : first + 6], 3, 1)
        ),
        "one keypoint moved": lambda y: _set(y, np.s_[:, first], y[:, first] + y[:, 2]),
        "one keypoint unseen": lambda y: _set(y, np.s_[:, first + 2], 0),
        "keypoints at the centre": lambda y: (
            _set(y, np.s_[:, first::3], y[:, :1]) or _set(y, np.s_[:, first + 1 :: 3], y[:, 1:2])
        ),
    }
    subject = _extended("pose", keypoints, lambda _, column: {"keypoints": column.tolist()}, spoilers)
    return replace(subject, settings=subject.settings | {"sigmas": [0.08] * 4})


def rotated_boxes():
    def corners(box, column):
        offsets = (np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j]) / 2).view(float).reshape(4, 2) * box[2:]
        return {
            "polygons": [
                (offsets.view(complex) * np.exp(1j * column[0]) + complex(*box[:2])).view(float).ravel().tolist()
            ]
        }

    spoilers = {
        "angles lost": lambda y: _set(y, np.s_[:, -1], 0),
        "angles mirrored": lambda y: _scale(y, np.s_[:, -1], -1),
    }
    return _extended("obb", lambda _, random: [random.uniform(0.3, 0.5)], corners, spoilers)


def instances():
    """With prototypes 1, x and y, each mask is the part of its box that is right of the box's middle."""
    rows, columns = np.indices((SIDE // 4, SIDE // 4)) * 4.0 - SIDE / 2
    prototypes = np.broadcast_to([np.ones_like(rows), columns, rows], (FEWER, 3, *rows.shape))

    def right_half(box, _):
        (x, y) = box[:2]
        (across, down) = box[2:] / 2
        return {"polygons": [[x, y - down, x + across, y - down, x + across, y + down, x, y + down]]}

    spoilers = {
        "masks inverted": lambda y: _scale(y, np.s_[:, -3:], -1),
        "masks fill their boxes": lambda y: _set(y, np.s_[:, -3:], np.array([[1], [0], [0]])),
        "masks empty": lambda y: _set(y, np.s_[:, -3:], 0),
    }
    return _extended(
        "instance_segmentation",
        lambda box, _: [SIDE / 2 - box[0], 1, 0],
        right_half,
        spoilers,
        beside={"p": prototypes},
    )


def text_lines():
    random = np.random.default_rng(0)
    y = np.zeros((FEWER, 1, 128, 128))
    labels = []
    for page in y[:, 0]:
        labels.append([])
        for top in (10, 50, 90):
            left = random.integers(10, 30)
            top = top + random.integers(16)
            width = random.integers(40, 80)
            page[top : top + 9, left : left + width] = random.uniform(0.85, 0.95)
            labels[-1].append([int(left) - 5, int(top) - 5, int(width) + 9, 18, 0, False, {}])
    spoilers = {
        "faint": lambda y: _scale(y, ..., 0.6),
        "shifted": lambda y: _set(y, ..., np.roll(y, 4, 2)),
        "lines broken": lambda y: _set(y, np.s_[..., 44:48], 0),
        "the last line lost": lambda y: _set(y, np.s_[:, :, 90:], 0),
    }
    return Subject("text_detection", y, labels, spoilers, "db", side=128)


def texts():
    """Eight symbols, each followed by a blank. The digit is rare."""
    random = np.random.default_rng(0)
    alphabet = "abcdefgh7"
    symbols = random.integers(8, size=(SAMPLES, 8))
    symbols[::10, 3] = 8
    steps = np.stack([symbols + 1, np.zeros_like(symbols)], 2).reshape(SAMPLES, -1)
    y = random.normal(0, 0.5, (SAMPLES, 16, 10)) + 7 * np.eye(10)[steps]
    spoilers = {
        "one symbol misread": lambda y: _set(
            y, np.s_[..., [1, 9]], np.stack([y[..., [1, 9]].max(2), y[..., 9] * 0], 2)
        ),
        "the end cut off": lambda y: _set(y, np.s_[:, 12:, 0], 20),
        "less confident": lambda y: _scale(y, ..., 0.4),
    }
    labels = ["".join(alphabet[at] for at in each) for each in symbols]
    return Subject("text_recognition", y, labels, spoilers, "ctc", settings={"alphabet": "\n".join(alphabet)})


def tags():
    truth = np.eye(CLASSES)[_classes()] + np.eye(CLASSES)[np.random.default_rng(1).integers(RARE, size=SAMPLES)] > 0
    y = np.random.default_rng(0).normal(-3, 0.7, truth.shape) + 6 * truth
    spoilers = OF_SCORES | {"scaled scores": lambda y: _scale(y, ..., 0.4), "raised": lambda y: _set(y, ..., y + 3)}
    return Subject("multilabel", y, [np.flatnonzero(each).tolist() for each in truth], spoilers)


def masks():
    """A background, a large patch of a common class, and now and then a small one of the rare class."""
    random = np.random.default_rng(0)
    truth = np.zeros((SAMPLES, 32, 32), np.uint8)
    for mask, label in zip(truth, _classes(), strict=True):
        top, left = random.integers(0, 16, 2)
        mask[top : top + 16, left : left + 16] = 1 + label % (RARE - 1)
        mask[:3, :3] = RARE if label == RARE else 0
    y = random.normal(0, 0.7, (SAMPLES, CLASSES, 32, 32)) + 5 * np.eye(CLASSES)[truth].transpose(0, 3, 1, 2)
    moved = {
        "shifted masks": lambda y: _set(y, ..., np.roll(y, 3, 3)),
        "mirrored": lambda y: _set(y, ..., y[..., ::-1]),
    }
    return Subject("segmentation", y, list(truth), OF_SCORES | moved, side=32)


def _vectors(offset):
    random = np.random.default_rng(0)
    return offset + random.normal(size=(CLASSES, 32))[_classes()] + random.normal(0, 0.4, (SAMPLES, 32))


OF_VALUES = {
    "scaled": lambda y: _set(y, ..., y.mean(0) + 0.7 * (y - y.mean(0))),
    "shifted": lambda y: _set(y, ..., y + 1),
    "swapped channels": lambda y: _swap(y, 0, 1),
    "one channel lost": lambda y: _set(y, np.s_[:, 3], y[:, 3].mean()),
    "one class lost": lambda y: _set(y, _classes() == RARE, y[1]),
}


def embeddings():
    return Subject("embedding", _vectors(3), _classes().tolist(), OF_VALUES)


def values():
    return Subject("generic", _vectors(1000), None, OF_VALUES, side=32)


SUBJECTS = (
    *(logits, probabilities, sigmoids, class_numbers, tags, boxes, poses, rotated_boxes, instances),
    *(text_lines, texts, masks, embeddings, values),
)


def gate(
    folder,
    subject,
    outputs,
    *,
    labelled=True,
    floats=None,
    metric=None,
    classes=None,
    originals=0,
    digests=False,
    **limits,
):
    """score.json, from the real gate on stored outputs."""
    prepared = Gate(
        folder,
        subject,
        count=len(outputs["y"]),
        labelled=labelled,
        floats=floats,
        metric=metric,
        classes=classes,
        originals=originals,
        digests=digests,
    )
    return prepared.score(outputs, **limits)


class Gate:
    """The real gate for one float model, which is stored and doubted once for all the outputs that are scored."""

    def __init__(
        self,
        folder,
        subject,
        *,
        count=None,
        labelled=True,
        floats=None,
        metric=None,
        classes=None,
        originals=0,
        digests=False,
    ):
        self._folder = folder
        self._count = count or len(subject.y)
        self._reading = replace(reading_of(subject.task, subject.decoder, subject.settings), digests=digests)
        self._files = {name: Path(folder, name) for name in ("contract.json", "index.json", "reference.bin")}

        picture = Picture(subject.side, subject.side, "rgb", "stretch", 1.0, "bilinear", False, "center", 114)
        image = Input("image", [1, 3, subject.side, subject.side], "float32", False, picture)
        Contract([image], [Output("y", [10**6], "float32")] * digests, classes).write(self._files["contract.json"])
        size = subject.side, subject.side
        pictures = originals or self._count
        samples = [Sample(f"{at}.png", f"{at}.png", str(at % pictures), size) for at in range(self._count)]
        DatasetIndex("images", samples).write(self._files["index.json"])
        self._store(floats or subject.outputs).rename(self._files["reference.bin"])
        if labelled and subject.labels:
            self._write_labels(subject, samples)

        usual = Symbol(installed_kinds()[subject.task].metric)
        self._scoring = Scoring(self._reading, usual, metric and self._write_metric(metric))
        artifact = Artifact(
            file="m", runtime=Software("any"), inputs=[], outputs=[], precision="int8", float_mac_share=0
        )
        artifact.save(folder)
        pixels = Path(folder, "samples.bin")
        black = {"image": np.zeros((1, subject.side, subject.side, 3), np.uint8)}
        write_tensors(pixels, ["image"], self._count, [black] * self._count)
        request = DoubtFloatModel(
            data=EvalFiles(self._files), model=FileSet(), samples=pixels, images={}, scoring=self._scoring
        )
        with contextlib.chdir(folder):
            doubt_float_model(folder, request)

    def score(self, outputs, **limits):
        request = ApplyGate(
            run={"outputs.bin": self._store(outputs)},
            variant=FileSet({"artifact.json": self._folder / "artifact.json"}),
            data=EvalFiles(self._files),
            examined=self._folder / "examined.json",
            scoring=self._scoring,
            evidence="host",
            gate=Limits(**limits),
        )
        with contextlib.chdir(self._folder):
            apply_gate(self._folder, request)
        return json.loads((self._folder / "score.json").read_text())

    def _store(self, outputs):
        rows = range(self._count)
        records = ({key: np.float32(value[row : row + 1]) for key, value in outputs.items()} for row in rows)
        storing = Storing(reading=self._reading, read_with=self._files)
        store_outputs(self._folder, storing, list(outputs), self._count, records)
        return self._folder / "outputs.bin"

    def _write_labels(self, subject, samples):
        labels = subject.labels[: self._count]
        if subject.task == "segmentation":
            for sample, mask in zip(samples, labels, strict=True):
                self._files[f"masks/{sample.name}"] = self._folder / sample.name
                Image.fromarray(mask).save(self._folder / sample.name)
            labels = [sample.name for sample in samples]
        self._files["labels.json"] = self._folder / "labels.json"
        self._files["labels.json"].write_text(json.dumps({"labels": labels}))

    def _write_metric(self, expression):
        module = f"metric_{zlib.crc32(str(expression).encode())}"  # Python imports each name once
        path = self._folder / f"{module}.py"
        path.write_text(f"score = lambda outputs, reference, label: {expression}")
        self._files[f"code/{path.name}"] = path
        return f"{module}:score"
