"""Gives a YOLO the outputs that Frigate reads, and proves that Frigate's way of decoding them is the model's own."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, helper, numpy_helper

from toolchain.board.arrays import Array
from toolchain.data.workers.feed import normalised
from toolchain.errors import BuildError
from toolchain.integrations.frigate.detectors import BOX_BINS, JOIN, STRIDES, grids
from toolchain.integrations.frigate.requests import Cut
from toolchain.onnx_graph.files import read_model, write_parts
from toolchain.onnx_graph.index import Index, copy_of, replace_all, shape_of, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.records.contract import Contract
from toolchain.sources.workers.cutting import set_outputs, split

ARRANGING = ("Concat", "Reshape", "Transpose", "Flatten", "Identity")
HeadAndTail = tuple[ModelProto, ModelProto | None]  # a head, and a tail that gives the original outputs


def fit(out: Path, request: Cut) -> str:
    contract = request.model.contract
    yolo = Yolo(model=with_shapes(read_model(request.model.onnx)), contract=contract, decoder=request.decoder)
    head, tail = getattr(yolo, request.form)()
    for part in filter(None, (head, tail)):
        onnx.checker.check_model(part)
    write_parts(out, head, tail, contract)
    return ", ".join(" x ".join(map(str, shape_of(each))) for each in head.graph.output)


class Yolo:
    """A YOLO model that is to be cut. For each form of outputs, the method of that name makes the cut."""

    def __init__(self, model: ModelProto, contract: Contract, decoder: str | None) -> None:
        self._model = model
        self._index = Index(model.graph)
        self._decoder = decoder
        self._output = model.graph.output[0].name
        shape = self._index.shape(self._output)
        picture = contract.picture
        if picture is None or len(contract.inputs) != 1 or len(shape) != 3 or None in shape:
            raise self._misfit("it does not take one image and give one table of candidates")
        if contract.classes:
            raise self._misfit("key points, mask weights or an angle follow its classes, and would be read as classes")
        self._size = (picture.width, picture.height)
        self._grids = grids(picture.width, picture.height)
        self._shape = [size or 1 for size in shape]
        self._axis = 1 if self._shape[1] < self._shape[2] else 2  # along which a candidate's values lie
        self._values = self._shape[self._axis]
        pixels = np.random.RandomState(0).randint(0, 256, (1, picture.height, picture.width, picture.channels))
        self._probe = {spec.name: normalised(pixels.astype(np.uint8), spec) for spec in contract.inputs}
        answer = Session(model, optimize=False)(self._probe)[self._output][0]
        self._answer = answer if self._axis == 1 else answer.T
        has_relative_boxes = self._answer[:2].max() <= 2
        self._to_pixels = np.array(self._size * 2 if has_relative_boxes else (1, 1, 1, 1), np.float32)

    def table(self) -> HeadAndTail:
        """Cuts the model to one output: centre and size in pixels, then a score for each class."""
        head = copy_of(self._model)
        has_objectness = self._decoder == "yolov5"
        set_outputs(head, [self._output])
        _mark_joins(head)
        if not has_objectness and (self._to_pixels == 1).all():
            return head, None
        edit = _Editor(head, JOIN)
        axis = self._axis
        boxes = edit.slice(self._output, axis, 0, 4)
        if (self._to_pixels != 1).any():
            boxes = edit.add("Mul", boxes, self._to_pixels.reshape((4, 1) if axis == 1 else 4))
        first_class = 5 if has_objectness else 4
        scores = edit.slice(self._output, axis, first_class, self._values)
        if has_objectness:
            scores = edit.add("Mul", scores, edit.slice(self._output, axis, 4, 5))
        edit.add("Concat", boxes, scores, axis=axis, output="detections")
        edit.finish()
        set_outputs(head, ["detections"])

        # The gate and the bundle read every variant as they read the float model, so the tail undoes both changes.
        tail = _tail_of(head, self._index.values[self._output])
        edit = _Editor(tail, "frigate/tail/")
        parts: list[str | Array] = [edit.slice("detections", axis, 0, 4)]
        if (self._to_pixels != 1).any():
            parts = [edit.add("Div", *parts, self._to_pixels.reshape((4, 1) if axis == 1 else 4))]
        if has_objectness:
            parts.append(np.ones([1 if at == axis else size for at, size in enumerate(self._shape)], np.float32))
        class_count = self._values - first_class
        parts.append(edit.slice("detections", axis, 4, 4 + class_count))
        edit.add("Concat", *parts, axis=axis, output=self._output)
        edit.finish()
        return head, tail

    def maps(self) -> HeadAndTail:
        """Cuts the model at YOLOX's three maps, before they are flattened."""
        head, tail, maps = self._cut_at_maps((self._values,))
        self._prove(np.hstack([each.reshape(self._values, -1) for each in maps]), self._answer)
        _mark_joins(head)
        return head, tail

    def levels(self) -> HeadAndTail:
        """Cuts the model to give, at each stride, the distributions of the sides and then the classes' logits."""
        head, tail, maps = self._cut_at_maps((BOX_BINS, self._values - 4))
        bins, logits = (np.hstack([each.reshape(each.shape[1], -1) for each in maps[at::2]]) for at in (0, 1))
        odds = np.exp(bins.reshape(4, 16, -1) - bins.reshape(4, 16, -1).max(1, keepdims=True))
        sides = (odds * np.arange(16)[:, None]).sum(1) / odds.sum(1)
        centres = np.hstack([np.indices(grid)[::-1].reshape(2, -1) + 0.5 for grid in self._grids])
        strides = np.repeat(STRIDES, [rows * columns for rows, columns in self._grids])
        boxes = np.vstack([centres + (sides[2:] - sides[:2]) / 2, sides[:2] + sides[2:]]) * strides
        self._prove(boxes, self._answer[:4] * self._to_pixels[:, None])
        self._prove((1 + np.tanh(logits / 2)) / 2, self._answer[4:])
        return head, tail

    def distributions(self) -> HeadAndTail:
        """Cuts the model as `levels` does, and joins those values into two tables with a row for each candidate."""
        if any(node.op_type == "DequantizeLinear" for node in self._model.graph.node):
            raise self._misfit("it is already quantized, so no layer can be added to it")
        head, tail = self.levels()
        assert tail is not None
        maps = [(each.name, shape_of(each)) for each in head.graph.output]
        joining = _Editor(head, "frigate/head/")
        splitting = _Editor(tail, "frigate/tail/")
        for table, parts in (("box_distributions", maps[0::2]), ("class_logits", maps[1::2])):
            rows = []
            start = 0
            for (name, (_, channels, *_)), (down, across) in zip(parts, self._grids, strict=True):
                last = joining.add("Transpose", name, perm=(0, 2, 3, 1))
                rows.append(joining.add("Reshape", last, np.array([1, down * across, channels])))
                end = start + down * across
                own = splitting.slice(table, 1, start, end)
                start = end
                last = splitting.add("Reshape", own, np.array([1, down, across, channels]))
                splitting.add("Transpose", last, perm=(0, 3, 1, 2), output=name)
            joining.add("Concat", *rows, axis=1, output=table)
        joining.finish()
        splitting.finish(first=True)
        set_outputs(head, ["box_distributions", "class_logits"])
        replace_all(tail.graph.input, head.graph.output)
        return head, tail

    def _cut_at_maps(self, channels: tuple[int, ...]) -> tuple[ModelProto, ModelProto, list[Array]]:
        """Cuts the model at the last tensors that have these numbers of channels on the grid of each stride."""
        wanted: list[list[int | None]] = [[1, count, *grid] for grid in self._grids for count in channels]
        found = _last_tensors(
            self._index,
            self._output,
            lambda name: self._index.shape(name) in wanted and self._index.producer[name].op_type != "Sigmoid",
        )
        found.sort(key=lambda name: wanted.index(self._index.shape(name)))
        if [self._index.shape(name) for name in found] != wanted:
            raise self._misfit(f"its output is not made from maps of the shapes {', '.join(map(str, wanted))}")
        head, tail = split(self._model, found, [self._output])
        return head, tail, list(Session(head, optimize=False)(self._probe).values())

    def _prove(self, as_frigate_would: Array, own: Array) -> None:
        """Refuses the model unless Frigate's decoding gives nearly the model's own values."""
        if (
            as_frigate_would.shape != own.shape
            or np.abs(as_frigate_would - own).max() > 0.02 * np.abs(own).max() + 1e-4
        ):
            raise self._misfit("it decodes its maps in another way than Frigate does")

    def _misfit(self, why: str) -> BuildError:
        return BuildError(
            f"This {self._decoder} model cannot be cut for Frigate: {why}.",
            "Export a float detector with strides 8, 16 and 32 and no suppression built in, or set frigate = false.",
        )


class _Editor:
    """Adds nodes to a graph. An array among a node's inputs becomes a constant."""

    def __init__(self, model: ModelProto, prefix: str) -> None:
        self._graph = model.graph
        self._prefix = prefix
        self._nodes = list[onnx.NodeProto]()

    def add(self, op: str, *inputs: str | Array, output: str | None = None, **attributes: Any) -> str:
        name = f"{self._prefix}{op}_{len(self._nodes)}"
        names = [each if isinstance(each, str) else f"{name}/{at}" for at, each in enumerate(inputs)]
        self._graph.initializer.extend(
            numpy_helper.from_array(each, own)
            for each, own in zip(inputs, names, strict=True)
            if not isinstance(each, str)
        )
        output = output or f"{name}/out"
        self._nodes.append(helper.make_node(op, names, [output], name, **attributes))
        return output

    def slice(self, tensor: str, axis: int, start: int, end: int) -> str:
        return self.add("Slice", tensor, *(np.array([each]) for each in (start, end, axis)))

    def finish(self, *, first: bool = False) -> None:
        known = list(self._graph.node)
        replace_all(self._graph.node, self._nodes + known if first else known + self._nodes)


def _last_tensors(index: Index, output: str, fits: Callable[[str], bool]) -> list[str]:
    """Finds the last tensors that fit.

    It goes depth first from the output, so that what is joined first comes first.
    """
    found = []
    seen = set()
    waiting = [output]
    while waiting:
        name = waiting.pop()
        if name not in seen and name in index.producer:
            seen.add(name)
            if fits(name):
                found.append(name)
            else:
                waiting += reversed(index.producer[name].input)
    return found


def _mark_joins(model: ModelProto) -> None:
    """Names the nodes that make each output, back to the first that computes, for the quantizer to leave in float."""
    index = Index(model.graph)
    waiting = [each.name for each in model.graph.output]
    for name in waiting:
        node = index.producer.get(name)
        if node and not node.name.startswith(JOIN) and (node.op_type in ARRANGING or name in index.outputs):
            node.name = f"{JOIN}{node.name}"
            if node.op_type in ARRANGING:
                waiting += node.input


def _tail_of(head: ModelProto, output: onnx.ValueInfoProto) -> ModelProto:
    graph = helper.make_graph([], "tail", head.graph.output, [output])
    return helper.make_model(graph, ir_version=head.ir_version, opset_imports=head.opset_import)
