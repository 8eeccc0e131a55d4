"""Draws a detector's head by lot from all that can be described, with outputs for it in any usual layout."""

import math

import numpy as np

from toolchain.board.decoding import sigmoid, softmax
from toolchain.kinds.detection.board.head import (
    AngleCoding,
    BoxCoding,
    Head,
    KeypointCoding,
    Level,
    Place,
    Prototypes,
    ScoreRule,
)

WIDTH = 96
HEIGHT = 64
TASKS = ("detection", "pose", "obb", "instance_segmentation")
# Each is the order of a level's axes (rows, columns, anchors, values), and which neighbours are one axis of the output.
LAYOUTS = (("av", "r", "c"), ("r", "c", "av"), ("rca", "v"), ("v", "rca"), ("a", "r", "c", "v"), ("v", "arc"))


class DrawnHead:
    def __init__(self, seed):
        self._dice = np.random.default_rng(seed)
        self.task = TASKS[seed % len(TASKS)]
        self._is_list = self._maybe(0.2)
        self._box = self._drawn_box()
        self._score = self._drawn_score()
        self._keypoints = self._drawn_keypoints() if self.task == "pose" else None
        self._widths = self._drawn_widths()
        self._layout = LAYOUTS[2] if self._is_list else self._pick(*LAYOUTS)
        self._groups = self._drawn_groups()
        self._outputs = {}  # by name, its level's sizes and its parts

        if self._is_list:
            levels = [self._level(0, rows=1, columns=150, stride=0)]
        else:
            strides = self._pick((8, 16), (4, 32), (8, 16, 32))
            levels = [self._level(at, HEIGHT // each, WIDTH // each, each) for at, each in enumerate(strides)]
        suppressions = (
            ("rotated", "rotated", "none") if self.task == "obb" else ("greedy", "averaged", "greedy", "none")
        )
        self.head = Head(
            levels=tuple(levels),
            box=self._box,
            score=self._score,
            suppression=self._pick(*suppressions),
            keypoints=self._keypoints,
            angle=AngleCoding(self._pick("none", "sigmoid"), -0.25, math.pi) if self.task == "obb" else None,
            prototypes=self._drawn_prototypes() if self.task == "instance_segmentation" else None,
            is_list=self._is_list,
            count_output="count" if self._is_list and self._maybe() else None,
        )
        self.settings = {
            "min_score": self._pick(0.0, 0.001, 0.05),
            "max_overlap": self._pick(0.3, 0.65, 1.0),
            "max_boxes": self._pick(4, 12) if self.head.prototypes else self._pick(4, 40, 300),
            "multi_label": self._maybe(),
        }

    def outputs(self):
        drawn = {}
        for name, (sizes, parts) in self._outputs.items():
            candidates = (sizes["r"], sizes["c"], sizes["a"])
            table = np.concatenate([self._values(part, candidates) for part in parts], axis=-1)
            arranged = table.transpose(["rcav".index(axis) for axis in "".join(self._layout)])
            drawn[name] = arranged.reshape(1, *(math.prod(sizes[axis] for axis in each) for each in self._layout))
        if about := self.head.prototypes:
            maps = self._dice.normal(size=(1, about.channels, about.rows, about.columns))
            drawn[about.output] = maps.transpose(0, 2, 3, 1) if about.channels_last else maps
        if self.head.count_output:
            drawn[self.head.count_output] = np.array([self._dice.integers(100, 170)])
        return drawn

    def _pick(self, *choices):
        return choices[self._dice.integers(len(choices))]

    def _maybe(self, chance=0.5):
        return bool(self._dice.random() < chance)

    def _drawn_box(self):
        codings = ("centre", "corners") if self._is_list else ("distances", "offsets", "yolov5", "yolov3", "corners")
        coding = self._pick(*codings)
        return BoxCoding(
            coding=coding,
            cell_offset=self._pick(0.0, 0.5),
            bins=self._pick(1, 16, 35) if coding == "distances" else 1,
            variances=self._pick((1.0, 1.0), (0.1, 0.2)),
            activation=self._pick("none", "sigmoid") if coding.startswith("yolo") else "none",
            y_first=self._maybe(0.3),
        )

    def _drawn_score(self):
        return ScoreRule(
            activation=self._pick("none", "sigmoid", "sigmoid", "softmax"),
            background=self._pick("none", "none", "first", "last"),
            objectness_activation=self._pick("none", "sigmoid"),
            root=self._maybe(0.2),
        )

    def _drawn_keypoints(self):
        return KeypointCoding(
            coding="absolute" if self._is_list else self._pick("absolute", "stride", "anchor"),
            values=self._pick(2, 3),
            scale=self._pick((1.0, 1.0), (2.0, 0.5)),
            cell_offset=self._pick(0.0, 0.5),
            activation=self._pick("none", "sigmoid"),
        )

    def _drawn_widths(self):
        classes = self._pick(1, 3, 37) + (self._score.background != "none")
        if self._score.activation == "softmax":
            classes = max(classes, 2)
        widths = {"box": 4 * self._box.bins, "scores": classes}
        if self._is_list and self._maybe():
            self._score = ScoreRule()
            widths |= {"scores": 1, "class_id": 1}
        elif self._maybe():
            widths["objectness"] = 1
        if self._keypoints:
            widths["keypoints"] = self._keypoints.values * self._pick(1, 5)
        if self.task == "obb":
            widths["angle"] = 1
        if self.task == "instance_segmentation":
            widths["mask_weights"] = 3
        return widths

    def _drawn_groups(self):
        """Shares the parts out among outputs. A list's pixels would leave no steps for its scores."""
        parts = self._dice.permutation(list(self._widths)).tolist()
        if self._is_list or self._maybe():
            return [[part] for part in parts]
        cut = self._dice.integers(len(parts))
        return [group for group in (parts[:cut], parts[cut:]) if group]

    def _drawn_prototypes(self):
        stride = self._pick(2, 4)
        return Prototypes("prototypes", 3, HEIGHT // stride, WIDTH // stride, channels_last=self._maybe())

    def _level(self, number, rows, columns, stride):
        count = 1 if self._is_list else self._pick(1, 2, 3)
        anchors = [(1.0, 1.0)] if self._is_list else (stride * self._dice.uniform(0.5, 2, (count, 2))).tolist()
        places = {}
        for parts in self._groups:
            name = f"{'_'.join(parts)}{number}"
            sizes = {"r": rows, "c": columns, "a": count, "v": sum(self._widths[part] for part in parts)}
            self._outputs[name] = (sizes, parts)
            order = "".join(self._layout)
            steps = {axis: math.prod(sizes[later] for later in order[at + 1 :]) for at, axis in enumerate(order)}
            first = 0
            for part in parts:
                places[part] = Place(name, first * steps["v"], self._widths[part], steps["c"], steps["a"], steps["v"])
                first += self._widths[part]
        return Level(rows, columns, (float(stride), float(stride)), tuple(map(tuple, anchors)), **places)

    def _values(self, part, candidates):
        values = self._dice.normal(size=(*candidates, self._widths[part]))
        if part == "box":
            return self._box_values(values)
        if part == "class_id":
            return self._dice.integers(0, 5, values.shape)
        if part == "objectness":
            return 2 * values if self._score.objectness_activation == "sigmoid" else sigmoid(2 * values)
        if part != "scores":
            return values
        if self._score.activation != "none":
            return 1.5 * values - 3
        return softmax(2 * values) if self._score.background != "none" else sigmoid(1.5 * values - 3)

    def _box_values(self, values):
        coding = self._box.coding
        if coding in ("centre", "corners"):
            near = values[..., :2] * (15 if self._is_list else 1) + 30 * self._is_list
            size = (0.5 + np.abs(values[..., 2:])) * (20 if self._is_list else 2)
            return np.concatenate([near, size + near * (coding == "corners")], axis=-1)
        if coding == "distances" and self._box.bins == 1:
            return 0.3 + np.abs(values)
        return sigmoid(values) if self._box.activation == "none" and coding.startswith("yolo") else values
