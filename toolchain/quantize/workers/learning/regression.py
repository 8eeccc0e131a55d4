"""Fits the student to the float model one node at a time, from the first to the last, by least squares.

Each layer sees the inputs that it will really get, with all the rounding before it. So it can cancel the part of the
earlier error that shows in them. Nothing before it changes afterwards, which would shift those inputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from onnx import NodeProto
from torch import Tensor

from toolchain.engine.worker import tracked
from toolchain.onnx_graph.index import attribute
from toolchain.quantize.workers.layers import Layer
from toolchain.quantize.workers.learning.budget import size_of
from toolchain.quantize.workers.learning.program import Program, Step, Values, laid_out
from toolchain.quantize.workers.learning.rounding import fitted_grid
from toolchain.quantize.workers.learning.settings import UnlearnableError
from toolchain.quantize.workers.learning.student import Student
from toolchain.quantize.workers.swishes import live_ends

RIDGE = 8.0  # how firmly weights are held where they are, when a channel has as many of them as equations
MOST_INPUTS = 3072  # of a layer whose weights are fitted: the work grows with their cube
MOST_ROWS = 60_000  # of a layer's equations, about
SLACK = 0.25  # of a tensor's mean noise, which each may add in return for a wider range
BYTES_PER_VALUE = 16  # of a tensor that is held for both models, with the copies that fitting makes


def regress(student: Student, floats: Program, batches: Iterator[Values], *, at_once: int, memory: int) -> None:
    """Sets the student's ranges, biases and dense weights.

    The first layers have large tensors and few weights, and the last ones the reverse. So batches join as soon as
    `memory` has room for them, and the layers that need most samples get most.
    """
    regression = _Regression(student, floats)
    peaks = regression.peak_sizes()
    with torch.no_grad():
        for number in tracked(range(len(peaks)), "fitting layers", len(peaks)):
            room = max(1, memory // (BYTES_PER_VALUE * at_once * peaks[number]))
            while len(regression.batches) < room and (inputs := next(batches, None)):
                regression.join(inputs, number)
            regression.fit(number)


@dataclass(frozen=True, kw_only=True)
class _Batch:
    """The tensors that later nodes will read, in both models."""

    ours: Values
    theirs: Values


class _Regression:
    def __init__(self, student: Student, floats: Program) -> None:
        self._student = student
        self._floats = floats
        self._last_reader = {name: number for number, step in enumerate(floats.steps) for name in step.node.input}
        self._settled_grids: set[str] = set()
        self.batches: list[_Batch] = []

    def peak_sizes(self) -> list[int]:
        """Counts, for each step, the most values of one sample that are held from there on."""
        index = self._student.index
        held = {each.name for each in self._student.start.candidate.floats.graph.input}
        sizes = []
        for number, step in enumerate(self._floats.steps):
            held.update(step.node.output)
            sizes.append(sum(size_of(name, index) for name in held))
            held = {name for name in held if self._is_read_after(name, number)}
        return [max(sizes[number:]) for number in range(len(sizes))]

    def join(self, inputs: Values, steps_done: int) -> None:
        """Brings a new batch through the steps that are fitted already."""
        theirs = {name: laid_out(value) for name, value in inputs.items()}
        batch = _Batch(ours=dict(theirs), theirs=theirs)
        for number in range(steps_done):
            batch.theirs.update(self._floats.computed(self._floats.steps[number], batch.theirs))
            batch.ours.update(self._student.computed(self._student.steps[number], batch.ours))
            self._finish(batch, number)
        self.batches.append(batch)

    def fit(self, number: int) -> None:
        """Fits one step's layer and ranges, and brings every batch through it."""
        step = self._student.steps[number]
        for batch in self.batches:
            batch.theirs.update(self._floats.computed(self._floats.steps[number], batch.theirs))
        if step.node.name in self._student.layers:
            self._fit_layer(step)
        for batch in self.batches:
            batch.ours.update(self._student.computed(step, batch.ours))
        for name in step.node.output:
            self._fit_range(name)
        for batch in self.batches:
            self._finish(batch, number)

    def _finish(self, batch: _Batch, number: int) -> None:
        """Rounds a step's results, and drops what no later step reads."""
        for name in self._student.steps[number].node.output:
            batch.ours[name] = self._student.written(name, batch.ours[name])
        for name in [name for name in batch.ours if not self._is_read_after(name, number)]:
            del batch.ours[name]
            del batch.theirs[name]

    def _is_read_after(self, name: str, number: int) -> bool:
        return self._last_reader.get(name, -1) > number

    def _fit_layer(self, step: Step) -> None:
        student = self._student
        node = step.node
        before = student.kernels[node.name]
        is_dense = _is_dense(student.layers[node.name], before.exact) and before.exact.shape[1] <= MOST_INPUTS
        pixels = sum(batch.theirs[node.output[0]][:, 0].numel() for batch in self.batches)
        stride = pixels // MOST_ROWS | 1  # an odd one does not keep to a few columns
        inputs = []
        errors = []
        for batch in self.batches:
            operands = student.operands(node, batch.ours)
            errors.append(_some_rows(self._wanted(node, batch) - step.function(*operands), stride))
            if is_dense:
                inputs.append(_some_rows(operands[0], stride))
        error = torch.cat(errors)
        shift = error.mean(0)
        if not shift.isfinite().all():
            raise UnlearnableError(f"{node.name} gives values that are not finite")

        if is_dense:
            read = torch.cat(inputs)
            mean = read.mean(0)
            centred = read.sub_(mean)
            given = centred @ before.used.flatten(1).T
            # Errors before a layer fade its outputs. One factor mends that from few rows, which the ridge cannot.
            growth = (given * error).sum() / (given.square().sum() + 1e-30)
            change = _correction(centred, error - growth * given, rounding=(before.used - before.exact).flatten(1))
            change += growth * before.exact.flatten(1)
            student.set_kernel(node.name, before.exact + change.reshape(before.exact.shape))
            shift -= (student.kernels[node.name].used - before.used).flatten(1) @ mean
        student.biases[node.name] = student.biases[node.name] + shift

    def _wanted(self, node: NodeProto, batch: _Batch) -> Tensor:
        """Gives what a layer should compute. Before a residual sum, that makes up for the other operand's error."""
        name = node.output[0]
        wanted = self._student.as_stored(name, batch.theirs[name])
        reader = self._student.index.only_consumer(name)
        if reader is not None and reader.op_type == "Add":
            for other in reader.input:
                if other in batch.ours and batch.ours[other].shape == wanted.shape:
                    wanted = wanted + self._student.as_stored(other, batch.theirs[other]) - batch.ours[other]
        return wanted

    def _fit_range(self, name: str) -> None:
        student = self._student
        rounding = student.encodings.rounded.get(name)
        if rounding is None or rounding.owner in self._settled_grids:
            return
        self._settled_grids.add(rounding.owner)
        if rounding.owner != name or name in student.start.pinned or len(student.index.shape(name)) != 4:
            return
        grid = fitted_grid(
            [batch.ours[name] for batch in self.batches],
            live=live_ends(name, student.index),
            channels=student.start.channels[name],
            slack=SLACK * student.start.mean_noise,
            symmetric=student.encodings.scheme.symmetric,
        )
        student.set_grid(name, grid)


def _is_dense(layer: Layer, kernel: Tensor) -> bool:
    """Tells whether a layer multiplies each pixel or row by one matrix, which has a row for each output channel."""
    node = layer.node
    is_pointwise = kernel.shape[2:].numel() == 1 and set(attribute(node, "strides", [1])) == {1}
    is_whole = attribute(node, "group", 1) == 1 and not any(attribute(node, "pads", ()))
    return layer.rescalable and layer.output_axis == 0 and is_pointwise and is_whole


def _correction(centred: Tensor, errors: Tensor, rounding: Tensor) -> Tensor:
    """Solves for the change of a layer's exact weights that best predicts its errors, by ridge regression."""
    gram = (centred.T @ centred).double()
    # The weights will be rounded afresh, so what their present rounding causes is left out.
    explained = (centred.T @ errors).double() + gram @ rounding.T.double()
    energy = gram.diagonal()
    ridge = RIDGE * centred.shape[1] / len(centred) * (energy + energy.mean()) / 2 + 1e-4 * energy.mean() + 1e-12
    return torch.linalg.solve(gram + ridge.diag(), explained).T.float()


def _some_rows(values: Tensor, stride: int) -> Tensor:
    return values.movedim(1, -1).reshape(-1, values.shape[1])[::stride].contiguous()
